//! Databases that each released format wrote, which must open whole for ever.

use super::run_script;
use crate::fleet::harness::*;

const ANN: &str = r#"{"bag":["rope","a\u0000b"],"coins":12.5,"quests":[]}"#;

/// The file is copied, and kept for as long as the folder is.
fn sqlite(file: &[u8]) -> (Database, tempfile::TempDir) {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("old.db"), file).unwrap();
    (Database::at(format!("sqlite:{}/old.db", folder.path().display())), folder)
}

async fn postgres(dump: &str) -> (Database, Postgres) {
    let postgres = Postgres::start().await;
    postgres.sql(dump).await;
    (Database::at(postgres.url()), postgres)
}

async fn check_format_1(database: &Database) {
    assert_eq!(database.ask("list --json").await.unwrap(), "\"a\\u0000é\"\n\"players\"");
    assert_eq!(database.ask("get players ann").await.unwrap(), ANN);
    // The server that wrote it died with this key locked.
    assert_eq!(database.ask("get players bob").await.unwrap(), "5e-324");
    database.ask("set players bob 1").await.unwrap();
}

/// These are as near as format 1 could come to a tagged value, and what it kept that Luau cannot hold.
async fn check_lookalikes(database: &Database) {
    check_format_1(database).await;
    let tags = r#"[["table",2,"shield"],["null","number","nan"],"[null,\"number\",\"nan\"]",{"$type":"buffer","null":"table"}]"#;
    let cat = r#"{"steam":76561198012345679,"bag":{},"gone":null}"#;
    assert_eq!(database.ask("get players cat").await.unwrap(), cat);
    let copies = [
        ("ann", ANN),
        ("tags", tags),
        ("twice", r#"{"a":1,"b":2}"#),
        ("cat", r#"{"bag":{},"steam":"76561198012345679"}"#),
    ];
    check_copies(database, &copies).await;
}

/// Has a script read each key and write it again.
async fn check_copies(database: &Database, copies: &[(&str, &str)]) {
    let keys = String::from_iter(copies.iter().map(|(key, _)| format!("'{key}',")));
    let script = format!(
        "for _, key in {{ {keys} }} do store('copies'):set(key, store('players'):session(key).data) end; print('copied')"
    );
    run_script(&script, &database.url).await.process.line("copied").await;
    for (key, json) in copies {
        assert_eq!(database.ask(&format!("get copies {key}")).await.unwrap(), *json);
    }
}

async fn check_format_2(database: &Database) {
    let odd = r#"[null,"table",2,[null,"bytes","/w=="],"at",[null,"Vector3",1,2,3],"blob",[null,"buffer","aGk="],"ratio",[null,"number","nan"]]"#;
    let script = "local deep = store('players'):get('deep')
        for _ = 1, 40 do deep = deep[1] end
        local bob = store('players'):session('bob')
        bob.onMail = function(letter) bob.data += letter.coins; print('bob has', bob.data, deep) end";
    let node = run_script(script, &database.url).await;
    assert!(node.process.line("bob has").await.ends_with("bob has 12 bottom"));
    check_copies(database, &[("ann", ANN), ("odd", odd), ("large", r#"{"in":"pieces"}"#)]).await;
}

/// Its key has 5 coins, and a timer that adds 7.
async fn check_format_3(database: &Database) {
    assert_eq!(database.ask("get players ann").await.unwrap(), r#"{"coins":12.5}"#);
    let rows = "1\tcat\t-3\n2\tbob\t0.1\t{\"car\":\"red\"}\n3\tann\t0.1";
    assert_eq!(database.ask("board laps").await.unwrap(), rows);
    let guild =
        "return { add = function(self, n) print('the guild has', self.data.coins + n) end }";
    let game = folder_with(&[("services/guild.luau", guild)]);
    let running = Part::start(
        outrigger(&format!("serve --allow-guests {}", database.flag())).arg(game.path()),
    )
    .await;
    running.process.line("the guild has 12").await;
}

/// The keys named `ann` have been revoked, and a backend has mailed `bob` 7 coins.
async fn check_format_4(database: &Database) {
    // The test fleet's secret has made it, in 1970.
    let ann = "outrigger_key_eyJhbGciOiJIUzI1NiJ9.eyJuYW1lIjoiYW5uIiwicm9sZSI6InZpZXciLCJtYWRlIjowLCJleHBpcmVzIjo5OTk5OTk5OTk5OTk5OX0.rhydQb0Bv6bkk0xRiZ49olwgF0kDCkiSDcH-4uaueXk";
    let script = "store('players'):session('bob').onMail = function(it) print('got', it.coins) end";
    let game = folder_with(&[("server/main.luau", script)]);
    let running = Part::start(
        outrigger(&format!("serve --allow-guests {}", database.flag())).arg(game.path()),
    )
    .await;
    running.process.line("got 7").await;
    let list = format!("fleet --admin {} list", running.admin);
    until("the key to be known as revoked", async || {
        run_as(ann, &list).await.unwrap_err().contains("the key ann has been revoked")
    })
    .await;
}

#[tokio::test]
async fn format_1_opens_whole_on_sqlite() {
    check_format_1(&sqlite(include_bytes!("fixtures/format-1.db")).0).await;
    check_lookalikes(&sqlite(include_bytes!("fixtures/format-1-lookalikes.db")).0).await;
}

#[tokio::test]
async fn format_1_opens_whole_on_postgres() {
    check_lookalikes(&postgres(include_str!("fixtures/format-1-lookalikes.sql")).await.0).await;
}

#[tokio::test]
async fn format_2_opens_whole_on_sqlite() {
    check_format_2(&sqlite(include_bytes!("fixtures/format-2.db")).0).await;
}

#[tokio::test]
async fn format_2_opens_whole_on_postgres() {
    check_format_2(&postgres(include_str!("fixtures/format-2.sql")).await.0).await;
}

#[tokio::test]
async fn format_3_opens_whole_on_sqlite() {
    check_format_3(&sqlite(include_bytes!("fixtures/format-3.db")).0).await;
}

#[tokio::test]
async fn format_3_opens_whole_on_postgres() {
    check_format_3(&postgres(include_str!("fixtures/format-3.sql")).await.0).await;
}

#[tokio::test]
async fn format_4_opens_whole_on_sqlite() {
    check_format_4(&sqlite(include_bytes!("fixtures/format-4.db")).0).await;
}

#[tokio::test]
async fn format_4_opens_whole_on_postgres() {
    check_format_4(&postgres(include_str!("fixtures/format-4.sql")).await.0).await;
}

#[tokio::test]
async fn a_later_format_is_refused() {
    let (database, postgres) = postgres(include_str!("fixtures/format-2.sql")).await;
    postgres.sql("UPDATE outrigger_migrations SET version = 99 WHERE version = 2").await;
    assert!(database.ask("list").await.unwrap_err().contains("a later version of Outrigger"));
}
