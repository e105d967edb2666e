//! The JSON calls of the admin port, and the example that takes payments through them.

use std::process::Command;
use std::time::Duration;

use futures_util::future::join_all;
use serde_json::json;

use super::harness::*;

async fn office(database: &Database) -> (Fleet, Backend) {
    let mut fleet = Fleet::start(&[]).await;
    fleet.add_node_of(OFFICE, &database.flag()).await;
    let backend = Backend::new(&fleet.gateways[1], &key("shop", "backend").await);
    (fleet, backend)
}

#[tokio::test]
async fn a_backend_calls_requests_and_publishes() {
    let database = Database::sqlite().await;
    let (fleet, backend) = office(&database).await;
    let add = "POST /v1/services/till/a%2Fb%20%C3%A9/add";
    let repeats =
        join_all([(); 5].map(async |()| backend.once("r1").send(add, "\u{feff}[5]\r\n").await));
    assert_eq!(repeats.await, [r#"200 [5,"a/b é",null]"#; 5]);
    assert_eq!(backend.ask(add, r#"[1, {"a": [2]}]"#).await, json!([6, "a/b é", { "a": [2] }]));
    backend.once("r2").fails(add, "[-1]", 422, "that is no payment").await;
    assert_eq!(backend.once("r2").ask(add, "[1]").await[0], 7);
    assert_eq!(
        backend.once("r1").ask("POST /v1/services/till//add", "[2]").await,
        json!([2, "", null])
    );
    // A new try reads afresh, and does not repeat what the failed one has changed in another service.
    backend.once("r3").fails("POST /v1/services/till/a/tip", "[4]", 422, "too few").await;
    backend.ask("POST /v1/services/till/float/add", "[4]").await;
    assert_eq!(backend.once("r3").ask("POST /v1/services/till/a/tip", "[4]").await, json!([4, 1]));
    backend.fails("POST /v1/stores/purses//mail", "1", 400, "not empty").await;
    backend.fails("GET /v1/topics/news", "", 404, "no such call").await;
    let large = format!("[\"{}\"]", "x".repeat(600_000));
    for (body, text) in [
        ("{}", "not a JSON list"),
        ("[76561198012345679]", "76561198012345679"),
        (&large, "256 KB"),
    ] {
        backend.fails(add, body, 400, text).await;
    }
    backend.once("").fails(add, "[1]", 400, "Idempotency-Key").await;
    backend.fails("POST /v1/services/till/a/misspelt", "", 404, "unknown:").await;
    backend.fails("POST /v1/services/till/%FF/add", "", 400, "UTF-8").await;

    let (_ann, node) = (fleet.bot(login("ann")).await, &fleet.nodes[0].process);
    let (ann, server) = (
        "POST /v1/players/ann/requests",
        format!("POST /v1/servers/{}/requests", fleet.nodes[0].server().await),
    );
    assert_eq!(
        backend.ask(&format!("{ann}/echo"), "[1]").await,
        json!([[1], "gateway", "ann", null])
    );
    assert_eq!(
        backend.ask(&format!("{server}/echo"), "").await,
        json!([null, "gateway", null, null])
    );
    backend.fails(&format!("{ann}/fail"), "", 422, "no such luck").await;
    backend.fails(&format!("{server}/outrigger%20queues"), "", 404, "matchmaker").await;
    backend.fails("POST /v1/services/.queues/duel/sync", "", 404, "matchmaker").await;
    backend.fails(&format!("{ann}/misspelt"), "", 404, "no handler").await;
    backend.fails(&format!("{ann}/wait?timeout=0.2"), "60", 504, "timeout:").await;
    backend.fails(&format!("{ann}/wait?timeout=NaN"), "1", 400, "timeout must be").await;
    backend.fails(&format!("{ann}/wait?time=1"), "1", 400, "unknown field").await;
    backend.fails(&format!("{ann}/echo"), "{", 400, "the message").await;
    backend.once("r").fails(&format!("{ann}/echo"), "", 400, "call a service").await;
    backend.fails("POST /v1/players/bob/requests/echo", "", 404, "on no server").await;
    backend.fails("POST /v1/servers/gone-1/requests/echo", "", 404, "no such server").await;

    assert_eq!(backend.ask("POST /v1/topics/news", r#""hello""#).await, json!({ "stored": true }));
    node.line("hello gateway").await;
    backend.ask(&format!("{server}/score"), r#"{"ann": 3, "bob": 5, "cat": 1}"#).await;
    let row = json!([{ "key": "ann", "score": 3.0, "rank": 2, "data": { "note": "ann" } }]);
    assert_eq!(backend.ask("GET /v1/boards/wins?count=1&skip=1", "").await, row);
    assert_eq!(backend.ask("GET /v1/boards/wins", "").await.as_array().unwrap().len(), 3);

    let killed = async {
        node.stdout_with(2, "waiting").await;
        node.signal("KILL");
    };
    let wait = format!("{ann}/wait");
    tokio::join!(backend.fails(&wait, "60", 504, "may or may not"), killed);
}

async fn mail_is_sent_once_and_saved_data_is_read(database: Database) {
    let (fleet, backend) = office(&database).await;
    let mail = "POST /v1/stores/purses/ann/mail";
    let repeats = join_all([(); 8].map(async |()| backend.once("r1").send(mail, "5").await));
    assert_eq!(repeats.await, ["200 {}"; 8]);
    backend.once("r1").ask("POST /v1/stores/purses/bob/mail", "1").await;
    assert_eq!(database.ask("mail purses bob").await.unwrap().lines().count(), 1);
    backend.fails(mail, "", 400, "the letter").await;
    backend.fails(mail, &format!("\"{}\"", "x".repeat(70_000)), 400, "64 KB").await;
    backend.fails("GET /v1/stores/purses/ann", "", 404, "no value").await;

    let ann = fleet.bot(login("ann")).await;
    fleet.nodes[0].process.line("ann has 5").await;
    backend.once("r1").ask(mail, "5").await;
    backend.ask(mail, r#""what the handler cannot add""#).await;
    backend.ask(mail, "2").await;
    fleet.nodes[0].process.line("ann has 7").await;
    drop(ann);
    until("the save", async || backend.send("GET /v1/stores/purses/ann", "").await == "200 7")
        .await;

    let save = format!("POST /v1/servers/{}/requests/save", fleet.nodes[0].server().await);
    backend.ask(&save, "101").await;
    let support = Backend::new(&fleet.gateways[0], &key("sue", "support").await);
    let first = support.ask("POST /console/api/look-up", r#"{"key": "ann"}"#).await;
    assert_eq!(first["values"].as_array().unwrap().len(), 100);
    assert_eq!(
        [&first["values"][0], &first["next"]],
        [&json!(["purses", "7"]), &json!("store 100")]
    );
    let rest =
        support.ask("POST /console/api/look-up", r#"{"key": "ann", "from": "store 100"}"#).await;
    assert_eq!(
        rest,
        json!({ "values": [["store 100", "100"], ["store 101", "101"]], "next": null })
    );
}

#[tokio::test]
async fn mail_and_saved_data_on_sqlite() {
    mail_is_sent_once_and_saved_data_is_read(Database::sqlite().await).await;
}

#[tokio::test]
async fn mail_and_saved_data_on_postgres() {
    mail_is_sent_once_and_saved_data_is_read(Database::postgres().await).await;
}

#[tokio::test]
async fn a_letter_is_sent_once_through_a_full_mailbox_and_a_stalled_database() {
    let postgres = Postgres::start().await;
    let line =
        Proxy::delaying(&format!("127.0.0.1:{}", postgres.port), Duration::from_millis(5)).await;
    let (_fleet, backend) = office(&Database::at(Postgres::url_at(line.port))).await;
    let (mail, count) = ("POST /v1/stores/purses/ann/mail", "SELECT count(*) FROM outrigger_mail");
    let crowd =
        join_all((0..60).map(async |_| backend.send("GET /v1/stores/purses/ann", "").await));
    assert!(crowd.await.iter().all(|it| it.starts_with("404") || it.starts_with("429")));
    let connections = postgres
        .sql("SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'client backend'")
        .await;
    assert!(connections.parse::<u32>().unwrap() <= 9, "{connections}");
    backend.once("first").ask(mail, "1").await;
    line.set(Line::Stalled);
    backend.once("late").fails(mail, "1", 504, "may or may not").await;
    line.set(Line::Working);
    until("a retry", async || backend.once("late").send(mail, "1").await == "200 {}").await;
    assert_eq!(postgres.sql(count).await, "2");

    let fill = "INSERT INTO outrigger_mail (store, key, sender, message) SELECT 'purses', 'ann', 1, '1' FROM generate_series(1, 998)";
    postgres.sql(fill).await;
    backend.once("refused").fails(mail, "1", 429, "full:").await;
    backend.once("first").ask(mail, "1").await;
    postgres.sql("DELETE FROM outrigger_mail; UPDATE outrigger_receipts SET expires = 0").await;
    backend.once("refused").ask(mail, "1").await;
    assert_eq!(
        postgres.sql(&format!("{count} UNION ALL SELECT count(*) FROM outrigger_receipts")).await,
        "1\n1"
    );
}

#[tokio::test]
async fn the_shop_grants_each_purchase_once_through_retries_and_a_killed_node() {
    let (port, database, mut fleet) =
        (free_port(), Database::postgres().await, Fleet::start(&[]).await);
    let paths = ["game.toml", "server/main.luau", "services/receipt.luau"];
    let read = |path| std::fs::read_to_string(format!("examples/shop/{path}")).unwrap();
    let texts = paths.map(|path| read(path).replace("8080", &port.to_string()));
    let game =
        folder_with(&Vec::from_iter(paths.into_iter().zip(texts.iter().map(String::as_str))));
    let start_node = async |fleet: &Fleet| {
        let (redis, gateway) = (fleet.redis.url(), &fleet.gateways[0].admin);
        let mut command =
            outrigger(&format!("node --redis {redis} --gateway {gateway} {}", database.flag()));
        Part::start(command.arg(game.path()).env("OUTRIGGER_GAME_SECRET_SHOP", "letmein")).await
    };
    fleet.push(start_node(&fleet).await);
    let admin = fleet.gateways[0].admin.trim_start_matches("http://");
    let flags = format!("examples/shop/mock_shop.py --port {port} --admin {admin} --delay 1");
    let variables =
        [("SHOP_TOKEN", "letmein".to_owned()), ("FLEET_KEY", key("shop", "backend").await)];
    let shop = Process::start(Command::new("python3").args(flags.split(' ')).envs(variables));
    shop.line("the shop is open").await;
    let buy = async |player: &str, gems: u32| {
        let sale = json!({ "playerId": player, "gems": gems }).to_string();
        let response = http().post(format!("http://127.0.0.1:{port}/buy")).body(sale).send().await;
        assert_eq!(response.unwrap().status(), 200);
    };
    let hears = async |bot: &Bot, gems: f64| {
        let wanted = ("gems".to_owned(), vec![outrigger_tree::Value::Number(gems)]);
        until("the gems", async || bot.seen().events.last() == Some(&wanted)).await;
    };

    let ann = fleet.bot(login("ann")).await;
    buy("ann", 100).await;
    hears(&ann, 100.0).await;
    // The node dies while it is checking these two, and perhaps before it has saved the first.
    buy("ann", 10).await;
    buy("bob", 7).await;
    shop.stdout_with(3, "checking").await;
    fleet.nodes[0].process.kill();
    fleet.push(start_node(&fleet).await);
    let log = shop.stdout_with(6, r#"200 ["granted"]"#).await;
    assert!(log.matches("checking").count() > 3 && log.contains(": 504 "), "{log}");

    let backend = Backend::new(&fleet.gateways[0], SECRET);
    let receipt = log.split("checking ").nth(1).unwrap().lines().next().unwrap();
    assert_eq!(
        backend.ask(&format!("POST /v1/services/receipt/{receipt}/redeem"), "").await[0],
        "granted"
    );
    backend.fails("POST /v1/services/receipt/forged/redeem", "", 422, "has not been paid").await;
    let bob = fleet.bot(login("bob")).await;
    tokio::join!(hears(&ann, 110.0), hears(&bob, 7.0));
    drop((ann, bob));
    for (player, gems) in [("ann", "110"), ("bob", "7")] {
        until("the mail to be taken", async || {
            database.ask(&format!("mail gems {player}")).await.unwrap().is_empty()
        })
        .await;
        assert_eq!(database.ask(&format!("get gems {player}")).await.unwrap(), gems);
    }
}
