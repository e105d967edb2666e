//! Requests and services, on real processes, Redis and databases.

use std::collections::BTreeMap;
use std::time::Duration;

use outrigger_proto as pb;
use tokio::time::sleep;

use super::harness::*;
use crate::history::{KEYS, check};

const GAME: &str = "tests/games/services";

/// What `outrigger fleet` prints, or its error.
async fn staff(admin: &Part, words: &[&str]) -> Result<String, String> {
    let (process, code) =
        Process::run(outrigger(&format!("fleet --admin {}", admin.admin)).args(words)).await;
    if code == 0 { Ok(process.stdout()) } else { Err(process.stderr()) }
}

async fn publish(fleet: &Fleet, topic: &str, json: &str) {
    let request = pb::PublishRequest { topic: topic.into(), json: json.into(), wait: false };
    fleet.gateways[0].admin().publish(request).await.unwrap();
}

fn log_of(fleet: &Fleet) -> String {
    String::from_iter(fleet.nodes.iter().map(|node| node.process.stdout() + "\n"))
}

/// Waits until this node has had so many more answers.
async fn until_answered(node: &Part, more: usize) {
    let before = node.process.stdout().matches(" call ").count();
    node.process.stdout_with(before + more, " call ").await;
}

async fn until_shared(nodes: &[&Part]) {
    for node in nodes {
        let share = async || node.metric("outrigger_service_partitions").await * nodes.len() as f64;
        until("a fair share of the partitions", async || (240.0..270.0).contains(&share().await))
            .await;
    }
}

async fn rest(fleet: &Fleet, nodes: &[usize]) {
    publish(fleet, "work", "null").await;
    for &node in nodes {
        fleet.nodes[node].process.stdout_with(3, "rested").await;
    }
}

#[tokio::test]
async fn each_key_has_one_order_through_a_kill_a_pause_a_drain_an_empty_redis_and_a_slow_database()
{
    let postgres = Postgres::start().await;
    let line =
        Proxy::delaying(&format!("127.0.0.1:{}", postgres.port), Duration::from_millis(10)).await;
    let (mut fleet, store) =
        (Fleet::start(&[]).await, format!("--store {}", Postgres::url_at(line.port)));
    for _ in 0..4 {
        fleet.add_node_of(GAME, &store).await;
    }
    until_shared(&Vec::from_iter(&fleet.nodes)).await;
    publish(&fleet, "save", "1").await;
    publish(&fleet, "work", r#""services""#).await;
    until_answered(&fleet.nodes[0], 20).await;

    fleet.nodes[3].process.kill();
    fleet.nodes[2].process.signal("STOP");
    until_shared(&[&fleet.nodes[0], &fleet.nodes[1]]).await;
    until_answered(&fleet.nodes[0], 20).await;
    fleet.nodes[2].process.signal("CONT");
    fleet.nodes[2].process.line("has taken this one's services").await;
    until_answered(&fleet.nodes[2], 20).await;

    fleet.nodes[1].process.signal("TERM");
    assert_eq!(fleet.nodes[1].process.exit_code().await, 0);
    fleet.redis.process.kill();
    fleet.redis.relaunch().await.unwrap();
    until_answered(&fleet.nodes[0], 20).await;
    line.set(Line::Stalled);
    sleep(Duration::from_secs(4)).await;
    line.set(Line::Working);
    until_answered(&fleet.nodes[0], 20).await;
    rest(&fleet, &[0, 2]).await;

    let mut lists = BTreeMap::new();
    for key in KEYS {
        let json = staff(&fleet.gateways[0], &["read", "log", key]).await.unwrap();
        lists.insert(key, serde_json::from_str(&json).unwrap());
    }
    let (answered, in_doubt) = check(&log_of(&fleet), &lists).unwrap();
    assert!(answered > 100 && in_doubt < answered / 10, "{answered} and {in_doubt}");
}

#[tokio::test]
async fn the_same_lists_with_no_owner_fail_the_check() {
    let (database, mut fleet) = (Database::sqlite().await, Fleet::start(&[]).await);
    for _ in 0..2 {
        fleet.add_node_of(GAME, &database.flag()).await;
    }
    publish(&fleet, "work", r#""careless""#).await;
    // Sooner or later, two servers answer with the same position in one list.
    until("a clash", async || {
        let log = log_of(&fleet);
        let ends = log.lines().filter_map(|it| {
            Some((it.split(" call ").nth(1)?.split(' ').next()?, it.rsplit(' ').next()?))
        });
        std::collections::BTreeSet::from_iter(ends.clone()).len() < ends.count()
    })
    .await;
    rest(&fleet, &[0, 1]).await;
    let mut lists = BTreeMap::new();
    for key in KEYS {
        let json = database.ask(&format!("get log {key}")).await.unwrap_or("[]".into());
        lists.insert(key, serde_json::from_str(&json).unwrap());
    }
    assert!(check(&log_of(&fleet), &lists).unwrap_err().contains("not borne out"));
}

#[tokio::test]
async fn staff_can_list_read_and_call_and_a_refused_row_fails_only_its_key() {
    let (postgres, mut fleet) = (Postgres::start().await, Fleet::start(&[""]).await);
    let error = staff(&fleet.gateways[0], &["services"]).await.unwrap_err();
    assert!(error.contains("no node runs services"), "{error}");
    fleet.add_node_of(GAME, &format!("--store {}", postgres.url())).await;
    let ask = async |words: &[&str]| staff(&fleet.gateways[1], words).await;

    assert_eq!(ask(&["services"]).await.unwrap(), "bank\nlog\nodd");
    assert_eq!(
        ask(&["call", "odd", "k", "echo", "-1", "null", r#"{"a":"é"}"#]).await.unwrap(),
        "-1\nnull\n{\"a\":\"é\"}"
    );
    for _ in 0..2 {
        assert_eq!(ask(&["call", "log", "a", "add", "7", "--id", "once"]).await.unwrap(), "1");
    }
    ask(&["call", "log", "b", "later", "3600", r#""add""#, "8"]).await.unwrap();
    assert_eq!(ask(&["services", "log"]).await.unwrap(), "a");
    assert_eq!(ask(&["read", "log", "a"]).await.unwrap(), "[7]");
    assert!(ask(&["read", "log", "b", "--json"]).await.unwrap().contains(r#""arguments":[8]"#));
    for (words, why) in [
        (&["call", "log", "a", "addAndFail", "1"][..], "failed: services/log.luau"),
        (&["call", "log", "a", "nothing"], "has no method"),
        (&["call", "log", "a", "add", "ann"], "argument 1 is not JSON"),
        (&["read", "nothing", "a"], "there is no service"),
    ] {
        assert!(ask(words).await.unwrap_err().contains(why), "{words:?}");
    }

    postgres.sql("ALTER TABLE outrigger_services ADD CHECK (data <> '[7,13]')").await;
    assert!(
        ask(&["call", "log", "a", "add", "13"]).await.unwrap_err().contains("the database refuses")
    );
    assert_eq!(ask(&["call", "log", "a", "add", "14"]).await.unwrap(), "2");

    let writes = async || postgres.sql("SELECT sum(last_commit) FROM outrigger_leases").await;
    let before = writes().await;
    assert_eq!(ask(&["call", "log", "never used", "count"]).await.unwrap(), "0");
    assert_eq!(writes().await, before, "a reading has written");
    let reads =
        async || fleet.nodes[1].metric("outrigger_service_calls_total{outcome=\"read\"}").await;
    until("the metrics", async || reads().await == 2.0).await;
}

#[tokio::test]
async fn requests_follow_a_player_through_a_drain_and_run_once_through_an_empty_redis() {
    let script = "local count = 0
        messaging:handle('where', function(number) print(`handled <{number}>`); return game.serverId end)
        messaging:subscribe('ask', function(id)
            if id ~= game.serverId then return end
            print(pcall(messaging.request, messaging, { serverId = `{id}0` }, 'where'))
            while task.wait(0.02) do
                count += 1
                task.spawn(function(number) print('answered by', messaging:request({ playerId = 'ann' }, 'where', number, 60)) end, count)
            end
        end)";
    let (game, mut fleet) = (
        folder_with(&[("server/main.luau", script), ("game.toml", "drain_grace = '0s'")]),
        Fleet::start(&[]).await,
    );
    for _ in 0..3 {
        fleet.add_node_of(game.path().to_str().unwrap(), "").await;
    }
    let (asker, first) = (fleet.nodes[0].server().await, fleet.nodes[1].server().await);
    let ann = fleet.bot_on("ann", 1).await;
    publish(&fleet, "ask", &format!("{asker:?}")).await;
    fleet.nodes[0].process.line("false unknown: there is no server").await;
    fleet.nodes[0].process.stdout_with(20, &format!("answered by {first}")).await;
    fleet.nodes[1].process.signal("TERM");
    let second = format!("answered by {}", ann.server(1).await);
    fleet.nodes[0].process.stdout_with(20, &second).await;
    fleet.redis.process.kill();
    sleep(Duration::from_millis(500)).await;
    fleet.redis.relaunch().await.unwrap();
    fleet.nodes[0].process.stdout_with(150, &second).await;

    fleet.assert_no_script_errors();
    let runs = |number| log_of(&fleet).matches(&format!("handled <{number}>")).count();
    until("every request to have run", async || (1..=150).all(|number| runs(number) > 0)).await;
    assert!((1..=150).all(|number| runs(number) == 1));
}

#[tokio::test]
async fn a_refund_comes_once_for_a_call_that_fails_or_that_the_database_refuses() {
    let postgres = Postgres::start().await;
    let database = Database::at(postgres.url());
    database.ask("set purses ann 100").await.unwrap();
    postgres.sql("ALTER TABLE outrigger_timers ADD CHECK (key <> 'refused')").await;
    let script = "local purse = store('purses'):session('ann')
        purse.onMail = function(coins) purse.data += coins end
        for key, coins in { refused = 1, raises = 2, takes = 4 } do
            local till = service('till', key, { refund = { store = 'purses', key = 'ann', letter = coins } })
            purse.data -= coins
            assert(pcall(till.take, till) == (key == 'takes'))
        end
        local shelves = store('shelves', { refund = { store = 'purses', key = 'ann', letter = 8 } })
        store('shelves'):session('held', 0)
        purse.data -= 8
        assert(not pcall(shelves.set, shelves, 'held', 8))
        repeat task.wait() until purse.data >= 96
        print('paid back')";
    let till = "return { take = function(self) assert(self.key ~= 'raises') end }";
    let game = folder_with(&[("server/main.luau", script), ("services/till.luau", till)]);
    let command = format!("serve --allow-guests {}", database.flag());
    let mut running = Part::start(outrigger(&command).arg(game.path())).await;
    running.process.line("paid back").await;
    running.process.signal("TERM");
    assert_eq!(running.process.exit_code().await, 0);
    assert_eq!(database.ask("get purses ann").await.unwrap(), "96");
    let left = "SELECT (SELECT count(*) FROM outrigger_mail), count(*) FROM outrigger_timers";
    assert_eq!(postgres.sql(left).await, "0|0");
}
