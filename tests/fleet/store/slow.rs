//! PostgreSQL behind a network that is slow, or that forgets its connections.

use std::time::Duration;

use super::run_script;
use crate::fleet::harness::*;

/// Each way.
const DELAY: Duration = Duration::from_millis(100);
const LEAST_TIME_LEFT: &str = "SELECT min(outrigger_nodes.expires - now) FROM outrigger_nodes JOIN outrigger_leases USING (node), outrigger_clock";

/// Opens 1,000 sessions, prints their sum, and adds 1 to each as it closes.
const COUNTERS: &str = "local sessions, sum = {}, 0
    for n = 1, 1000 do
        task.spawn(function()
            local session = store('s'):session(`{n}`, { count = 0, padding = string.rep('x', 500) })
            sum += session.data.count; table.insert(sessions, session)
        end)
    end
    game:bindToClose(function() for _, it in sessions do it.data.count += 1 end end)
    repeat task.wait() until #sessions == 1000
    print('opened with', sum)";

#[tokio::test]
async fn a_thousand_sessions_drain_whole_and_open_on_the_next_node_in_a_few_round_trips() {
    let postgres = Postgres::start().await;
    let proxy = Proxy::delaying(&postgres.port.to_string(), DELAY).await;
    let started = std::time::Instant::now();
    let mut old = run_script(COUNTERS, &Postgres::url_at(proxy.port)).await;
    assert!(old.process.line("opened with").await.ends_with(" 0"));
    let new = run_script(COUNTERS, &Postgres::url_at(proxy.port)).await;
    old.process.signal("TERM");
    assert_eq!(old.process.exit_code().await, 0);
    assert!(new.process.line("opened with").await.ends_with(" 1000"));
    // Each second has two renewals, and at most four tries at the locks.
    let allowed = 50 + 7 * started.elapsed().as_secs();
    assert!(proxy.round_trips() < allowed, "{} round trips", proxy.round_trips());
}

#[tokio::test]
async fn two_hundred_busy_servers_keep_every_lease() {
    let script = "local session = store('s'):session(game.serverId, 0)
        session.lost:connect(function() print('LOST') end)
        for _ = 1, 2 do session.data += 1; session:save() end
        print('saved'); game:bindToClose(function() session.data = 'closed' end)";
    let game = folder_with(&[
        ("server/main.luau", script),
        ("game.toml", "tick_rate = 2\nscript_timeout = '60s'"),
    ]);
    let postgres = Postgres::start().await;
    let proxy = Proxy::delaying(&postgres.port.to_string(), DELAY / 2).await;
    let (mut fleet, flags) = (
        Fleet::start(&[]).await,
        format!("--servers 200 --store {}", Postgres::url_at(proxy.port)),
    );
    fleet.add_node_of(game.path().to_str().unwrap(), &flags).await;
    let node = &mut fleet.nodes[0];
    let (rival, key) = (Database::at(postgres.url()), node.server().await);
    node.process.line(&format!("[{key}] saved")).await;
    until("every server to save", async || {
        assert!(postgres.sql(LEAST_TIME_LEFT).await.parse::<i64>().unwrap() > 0);
        assert!(rival.ask(&format!("set s {key} 0")).await.unwrap_err().contains("locked"));
        node.process.stdout().matches("saved").count() == 200
    })
    .await;
    node.process.signal("TERM");
    assert_eq!(node.process.exit_code().await, 0);
    assert!(!node.process.stdout().contains("LOST") && !node.process.stderr().contains("ERROR"));
    let closed = postgres.sql(
        r#"SELECT count(*) FROM outrigger_entries WHERE value = '"closed"' AND fence IS NULL"#,
    );
    assert_eq!(closed.await, "200");
    assert_eq!(postgres.sql("SELECT count(*) FROM outrigger_leases").await, "0");
}

#[tokio::test]
async fn when_open_connections_go_silent_no_lease_lapses_and_no_call_fails() {
    let script = "local wanted, bystander = store('s'):session('wanted', 0), store('s'):session('bystander', 0)
        while true do
            bystander.data += 1; bystander:save(); store('s'):get('other')
            print('saved', bystander.data); task.wait(0.2)
        end";
    let postgres = Postgres::start().await;
    let proxy = Proxy::delaying(&postgres.port.to_string(), DELAY / 10).await;
    let node = run_script(script, &Postgres::url_at(proxy.port)).await;
    node.process.line("saved 3").await;
    proxy.forget_connections();
    let rival = Database::at(postgres.url());
    // That many saves take longer than a lease and its grace.
    until("the saves to go on", async || {
        assert!(postgres.sql(LEAST_TIME_LEFT).await.parse::<i64>().unwrap() > 0);
        assert!(rival.ask("set s wanted 1").await.unwrap_err().contains("locked"));
        assert!(!node.process.stderr().contains("ERROR"), "{}", node.process.stderr());
        node.process.stdout().contains("saved 25")
    })
    .await;
}
