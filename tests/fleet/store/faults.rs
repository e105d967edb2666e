//! What is durable when a node or the database fails.

use outrigger_tree::Value;

use super::{on_both, run_script};
use crate::fleet::harness::*;

on_both! {
    a_stalled_servers_late_save_is_refused_and_lost_fires
    sigterm_saves_a_hundred_sessions_and_a_write_that_returned_survives_sigkill
    a_slip_in_a_trade_and_a_crash_after_a_deposit_make_no_coins
}

async fn trader(fleet: &Fleet, node: usize) -> Bot {
    let bot = fleet.bot_on("trader", node).await;
    fleet.nodes[node].process.line("loaded trader").await;
    bot
}

async fn a_stalled_servers_late_save_is_refused_and_lost_fires(database: Database) {
    let fleet = Fleet::start(&[&database.flag()]).await;
    let (bot, node) = (trader(&fleet, 0).await, &fleet.nodes[0]);
    bot.ask("hold", &[Value::Number(1.0)]).await.unwrap();
    bot.ask("earn", &[Value::Number(1.0)]).await.unwrap();
    bot.ask("save", &[]).await.unwrap();
    bot.ask("earn", &[Value::Number(5.0)]).await.unwrap();
    node.process.signal("STOP");
    assert!(database.ask("set wallets trader 99").await.unwrap_err().contains("locked"));
    until("the lock to be taken", async || database.ask("set wallets trader 99").await.is_ok())
        .await;
    bot.order("save", &[]);
    node.process.signal("CONT");

    node.process.line("lost trader false").await;
    assert_eq!(node.metric("outrigger_store_sessions_lost_total").await, 2.0);
    node.process.signal("TERM");
    node.process.line("closed").await;
    assert_eq!(database.ask("get wallets trader").await.unwrap(), "99");
}

async fn sigterm_saves_a_hundred_sessions_and_a_write_that_returned_survives_sigkill(
    database: Database,
) {
    let mut fleet = Fleet::start(&[&*database.flag(); 2]).await;
    let [ann, bob] = [fleet.bot_on("ann", 0).await, fleet.bot_on("bob", 1).await];
    ann.ask("hold", &[Value::Number(100.0)]).await.unwrap();
    fleet.nodes[0].process.signal("TERM");
    assert_eq!(fleet.nodes[0].process.exit_code().await, 0);
    assert_eq!(database.ask("list things").await.unwrap().lines().count(), 100);
    assert_eq!(bob.ask("store", &[text("get"), text("key 100")]).await, Ok(Value::Number(100.0)));

    bob.ask("store", &[text("set"), text("last"), text("words")]).await.unwrap();
    fleet.nodes[1].process.kill();
    assert_eq!(database.ask("get things last").await.unwrap(), r#""words""#);
}

#[tokio::test]
async fn while_the_database_is_away_calls_fail_and_play_goes_on_and_sessions_save_on_its_return() {
    let mut postgres = Postgres::start().await;
    let (database, proxy) = (
        Database::at(Postgres::url_at(postgres.port)),
        Proxy::to(&postgres.port.to_string()).await,
    );
    database.ask("set wallets trader-2 500").await.unwrap();
    let fleet = Fleet::start(&[&format!("--store {}", Postgres::url_at(proxy.port))]).await;
    let (bot, node) = (trader(&fleet, 0).await, &fleet.nodes[0]);
    for (is_crash, total) in [(true, "11"), (false, "12")] {
        if is_crash {
            postgres.crash().await
        } else {
            proxy.set(Line::Silent)
        }
        bot.ask("earn", &[Value::Number(1.0)]).await.unwrap();
        let unreachable = Err("unreachable: the store's database does not answer".to_owned());
        assert_eq!(bot.ask("save", &[]).await, unreachable);
        assert_eq!(bot.ask("store", &[text("get"), text("a")]).await, unreachable);
        assert_eq!(bot.ask("store", &[text("session"), text("a")]).await, unreachable);
        if is_crash {
            let _newcomer = fleet.bot(login("trader-2")).await;
            assert!(
                node.process
                    .line("loaded trader-2")
                    .await
                    .contains("not loaded trader-2 unreachable")
            );
            postgres.relaunch().await.unwrap();
        }
        proxy.set(Line::Working);
        until("the save", async || {
            database.ask("get wallets trader").await.as_deref() == Ok(total)
        })
        .await;
    }
    assert_eq!(database.ask("get wallets trader-2").await.unwrap(), "500");
    assert_eq!((bot.seen().servers.len(), node.process.stdout().contains("lost")), (1, false));
    node.process.line("is unavailable").await;
    assert!(!node.process.stderr().contains("hunter2"));
}

#[tokio::test]
async fn a_node_that_cannot_save_as_it_stops_exits_with_1() {
    let mut postgres = Postgres::start().await;
    let mut fleet = Fleet::start(&[&format!("--store {}", Postgres::url_at(postgres.port))]).await;
    let _bot = trader(&fleet, 0).await;
    postgres.crash().await;
    fleet.nodes[0].process.signal("TERM");
    assert_eq!(fleet.nodes[0].process.exit_code().await, 1);
    assert!(fleet.nodes[0].process.stderr().contains("some sessions could not be saved"));
}

#[tokio::test]
async fn one_nodes_failed_drain_does_not_cost_anothers_saves() {
    let script = "local is_first = store('s'):update('count', function(count) return (count or 0) + 1 end) == 1
        local session = store('s'):session(tostring(is_first), 0)
        game:bindToClose(function() task.wait(1); session.data = if is_first then 13 else 7 end)
        print('ready', is_first)";
    let (game, postgres) = (folder_with(&[("server/main.luau", script)]), Postgres::start().await);
    let database = Database::at(postgres.url());
    let mut running =
        Part::start(outrigger(&format!("dev {}", database.flag())).arg(game.path())).await;
    until("both servers", async || running.process.stdout().matches("ready").count() == 2).await;
    postgres.sql("ALTER TABLE outrigger_entries ADD CHECK (value <> '13')").await;
    postgres.sql("ALTER TABLE outrigger_pieces ADD CHECK (bytes <> '13')").await;
    running.process.signal("TERM");
    assert_eq!(running.process.exit_code().await, 1);
    assert_eq!(database.ask("get s false").await.unwrap(), "7");
}

async fn a_slip_in_a_trade_and_a_crash_after_a_deposit_make_no_coins(database: Database) {
    let script = "local giver, taker = store('s'):session('giver', { coins = 100 }), store('s'):session('taker', { coins = 0 })
        giver:save()
        giver.data.junk = { [2] = ('🐕'):sub(1, 2), print }
        giver.data.coins -= 10; taker.data.coins += 10
        giver.data.coins -= 30; store('s'):update('bank', function(held) return (held or 0) + 30 end)
        print('deposited')";
    let mut running = run_script(script, &database.url).await;
    running.process.line("deposited").await;
    running.process.kill();
    let giver = r#"{"coins":60,"junk":[null,"table",2,[null,"bytes","8J8="]]}"#;
    for (key, value) in [("giver", giver), ("taker", r#"{"coins":10}"#), ("bank", "30")] {
        assert_eq!(database.ask(&format!("get s {key}")).await.unwrap(), value);
    }
    // What the command prints, it also takes.
    database.ask(&format!("set s copy {giver}")).await.unwrap();
}
