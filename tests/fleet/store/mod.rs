//! Saved data, on real databases.

mod boards;
mod faults;
mod formats;
mod operations;
mod overflow;
mod postgres;
mod slow;
mod trades;

use outrigger_tree::Value;

use super::harness::*;

/// Runs each test on SQLite and on PostgreSQL.
macro_rules! on_both {
    ($($test:ident)*) => {$(
        mod $test {
            #[tokio::test]
            async fn sqlite() {
                super::$test(super::Database::sqlite().await).await;
            }

            #[tokio::test]
            async fn postgres() {
                super::$test(super::Database::postgres().await).await;
            }
        }
    )*};
}
use on_both;

on_both! {
    scripts_get_what_the_manual_promises
    updates_from_several_nodes_lose_no_increment
    support_staff_can_get_set_remove_and_list
    support_staff_can_read_and_discard_mail
}

/// Runs one server of a game that is only this script.
async fn run_script(script: &str, url: &str) -> Part {
    let game =
        folder_with(&[("server/main.luau", script), ("game.toml", "script_timeout = '60s'")]);
    let running =
        Part::start(outrigger(&format!("serve --allow-guests --store {url}")).arg(game.path()))
            .await;
    // By then it has read the folder.
    running.process.line("a node has started").await;
    running
}

async fn scripts_get_what_the_manual_promises(database: Database) {
    let prelude = include_str!("../../luau/prelude.luau");
    let game = folder_with(&[
        ("server/main.luau", include_str!("contract.luau")),
        ("shared/prelude.luau", prelude),
        // A debug build on a busy machine takes over a second to encode the largest value.
        ("game.toml", "script_timeout = '60s'"),
    ]);
    let running = Part::start(
        outrigger(&format!("dev --nodes 1 --bots 1 {}", database.flag())).arg(game.path()),
    )
    .await;
    let outcome = running.process.line("failures: ").await;
    assert!(outcome.ends_with("failures: []"), "{outcome}");
    running.process.line("is saved without").await;
    let log = running.process.stderr();
    let errors: Vec<_> = log.lines().filter(|line| line.contains("ERROR")).collect();
    assert!(
        matches!(errors[..], [only] if only.contains(r#""bad" in the store "mixed" is saved without data.bag[1]"#)),
        "{log}"
    );
}

async fn updates_from_several_nodes_lose_no_increment(database: Database) {
    let fleet = Fleet::start(&[&*database.flag(); 3]).await;
    let bots =
        [fleet.bot_on("ann", 0).await, fleet.bot_on("bob", 1).await, fleet.bot_on("cat", 2).await];
    let counts =
        bots.iter().map(|bot| bot.ask("count", &[Value::Number(20.0), Value::Number(15.0)]));
    futures_util::future::try_join_all(counts).await.unwrap();
    assert_eq!(database.ask("get things count").await.unwrap(), "900");
    fleet.assert_no_script_errors();
}

async fn support_staff_can_get_set_remove_and_list(database: Database) {
    for (args, printed) in [
        (r#"set things b {"coins":-1.5}"#, ""),
        ("set things a\u{1b}[2J \"\u{9b}\"", ""),
        ("set other c 1", ""),
        ("get things b", r#"{"coins":-1.5}"#),
        ("get things a\u{1b}[2J", r#""\u009b""#),
        ("list", "other\nthings"),
        ("list things", "a\\u{1b}[2J\nb"),
        ("remove other c", ""),
        ("list --json", "\"things\""),
    ] {
        assert_eq!(database.ask(args).await.as_deref(), Ok(printed), "{args}");
    }
    let fleet = Fleet::start(&[&database.flag()]).await;
    let bot = fleet.bot(login("ann")).await;
    bot.ask("hold", &[Value::Number(1500.0)]).await.unwrap();
    assert_eq!(bot.ask("store", &[text("get"), text("a\u{1b}[2J")]).await, Ok(text("\u{9b}")));
    let locked =
        Process::run(outrigger(&format!("store {} remove things", database.flag())).arg("key 7"))
            .await;
    assert!(locked.1 == 1 && locked.0.stderr().contains("locked"));
    for (args, why) in [
        ("get other c", "there is no"),
        ("remove other c", "there is no"),
        ("set a b {x", "not JSON"),
        ("set a b [null]", "cannot hold null"),
        (r#"set a b {"steam":76561198012345679}"#, "cannot hold the number 76561198012345679"),
        ("mail a b --discard 1", "no letter numbered 1"),
    ] {
        assert!(database.ask(args).await.unwrap_err().contains(why), "{args}");
    }
    fleet.nodes[0].process.signal("TERM");
    until("every key to be listed", async || {
        database.ask("list things").await.unwrap().lines().count() == 1502
    })
    .await;
}

async fn support_staff_can_read_and_discard_mail(database: Database) {
    let script = "store('s'):send('k', { n = 1 }); store('s'):send('k', '\\27'); print('sent')";
    run_script(script, &database.url).await.process.line("sent").await;
    assert_eq!(database.ask("mail s k").await.unwrap(), "1 {\"n\":1}\n2 \"\\u001b\"");
    database.ask("mail s k --discard 2").await.unwrap();
    assert_eq!(database.ask("mail s k --json").await.unwrap(), r#"{"number":1,"message":{"n":1}}"#);
}

#[tokio::test]
async fn a_missing_or_mistyped_store_is_named_with_no_password() {
    let fleet = Fleet::start(&[""]).await;
    let refusal = fleet.bot(login("ann")).await.ask("store", &[text("get"), text("a")]).await;
    assert!(refusal.unwrap_err().contains("start it with --store"));
    let nobody = Postgres::url_at(free_port());
    for (url, why) in [
        (&*nobody, "refused"),
        ("mysql://a:hunter2@b/c", "not valid"),
        ("sqlite:nowhere.db", "no database at"),
    ] {
        let error = Database::at(url.to_owned()).ask("list").await.unwrap_err();
        assert!(error.contains(why) && !error.contains("hunter2"), "{error}");
    }
}

#[tokio::test]
async fn the_market_sends_gifts_between_servers_and_keeps_coins_from_one_run_to_the_next() {
    let game = tempfile::tempdir().unwrap();
    for part in ["server", "client", "shared"] {
        std::os::unix::fs::symlink(
            format!("{}/examples/market/{part}", env!("CARGO_MANIFEST_DIR")),
            game.path().join(part),
        )
        .unwrap();
    }
    let mut first = Part::start(outrigger("dev --bots 2").arg(game.path())).await;
    first.process.line("[bot-1] bought a rope").await;
    first.process.line("[bot-1] got a gift of 1 from bot-2, on another server").await;
    first.process.signal("TERM");
    assert_eq!(first.process.exit_code().await, 0);
    assert!(
        !first.process.stderr().contains("ERROR")
            && game.path().join(".outrigger/store.db").exists()
    );
    let second = Part::start(outrigger("dev --bots 1").arg(game.path())).await;
    assert!(second.process.line("[bot-1] arrived with").await.contains("rope"));
}
