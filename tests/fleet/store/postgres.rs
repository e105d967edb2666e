//! PostgreSQL as studios run it: behind a pooler, with a narrow role, and beside their own programs.

use futures_util::future::join_all;

use super::run_script;
use crate::fleet::harness::*;

/// Uses every kind of operation, and prints `done 3`.
const EVERYTHING: &str = "local things = store('things')
    things:update('count', function(count) return (count or 0) + 1 end)
    local session = things:session(game.serverId, 0)
    session.onMail = function(n) session.data += n end
    things:send(game.serverId, 3)
    repeat task.wait() until session.data > 0
    session:release(); print('done', things:get(game.serverId))";

#[tokio::test]
async fn nodes_that_start_together_behind_pgbouncer_work_and_leave_nothing_on_its_connection() {
    let postgres = Postgres::start().await;
    postgres.sql("ALTER DATABASE postgres SET synchronous_commit = off").await;
    let (_pooler, url) = postgres.pooler().await;
    let nodes = join_all([(); 3].map(|()| run_script(EVERYTHING, &url))).await;
    for node in &nodes {
        assert!(node.process.line("done").await.ends_with("done 3"));
    }
    assert_eq!(Database::at(url.clone()).ask("get things count").await.unwrap(), "3");
    let leftovers = "SELECT current_setting('lock_timeout'), current_setting('synchronous_commit'),
        (SELECT count(*) FROM pg_settings WHERE source = 'session' AND name NOT IN ('application_name', 'client_encoding', 'DateStyle', 'TimeZone')),
        (SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'), (SELECT count(*) FROM pg_prepared_statements)";
    let (psql, _) = Process::run(psql(&url).args(["--command", leftovers])).await;
    assert_eq!(psql.stdout(), "0|off|0|0|0");
}

#[tokio::test]
async fn a_role_that_cannot_make_tables_works_once_they_exist() {
    let postgres = Postgres::start().await;
    postgres.sql("REVOKE CREATE ON SCHEMA public FROM PUBLIC; CREATE ROLE narrow LOGIN").await;
    let narrow = Database::at(postgres.url().replace("game:", "narrow:"));
    assert!(narrow.ask("list").await.unwrap_err().contains("once as the role that owns them"));
    Database::at(postgres.url()).ask("list").await.unwrap();
    postgres
        .sql("GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public TO narrow")
        .await;
    let mut node = run_script(EVERYTHING, &narrow.url).await;
    assert!(node.process.line("done").await.ends_with("done 3"));
    node.process.signal("TERM");
    assert_eq!(node.process.exit_code().await, 0);
    let rows =
        "SELECT (SELECT count(*) FROM outrigger_mail) + (SELECT count(*) FROM outrigger_leases)";
    assert_eq!(postgres.sql(rows).await, "0");
}

#[tokio::test]
async fn a_row_that_is_refused_or_held_by_another_program_fails_only_its_own_call() {
    let postgres = Postgres::start().await;
    let database = Database::at(postgres.url());
    for key in ["held", "held-too"] {
        database.ask(&format!("set s {key} 0")).await.unwrap();
    }
    let refuse = "ADD CHECK (position('bad' IN key) = 0)";
    postgres
        .sql(&format!(
            "ALTER TABLE outrigger_entries {refuse}; ALTER TABLE outrigger_mail {refuse}"
        ))
        .await;
    let mut holder = Process::start(&mut psql(&postgres.url()));
    holder.type_in("BEGIN; UPDATE outrigger_entries SET value = '5'; SELECT 'holding';\n");
    holder.line("holding").await;

    let script = "local s = store('s')
        local purse = s:session('purse', 0); purse.data = 1
        local function try(verb, key)
            local ok, why = pcall(s[verb], s, key, 1)
            print(verb, key, if ok then 'ok' else string.match(why, '%a+'))
        end
        for _, key in { 'a', 'bad', 'b', 'held' } do task.spawn(try, 'set', key) end
        for _, key in { 'c', 'bad-too', 'd', 'held-too' } do task.spawn(try, 'session', key) end
        for _, key in { 'bad', 'e' } do task.spawn(try, 'send', key) end";
    let node = run_script(script, &postgres.url()).await;
    for line in [
        "set a ok",
        "set bad failed",
        "set b ok",
        "set held busy",
        "send bad failed",
        "send e ok",
        "session c ok",
        "session bad-too failed",
        "session d ok",
    ] {
        let (call, _) = line.rsplit_once(' ').unwrap();
        assert!(
            node.process.line(&format!("{call} ")).await.ends_with(line),
            "{}",
            node.process.stdout()
        );
    }
    assert_eq!(database.ask("get s purse").await.unwrap(), "1");
    holder.type_in("COMMIT;\n");
    assert!(node.process.line("session held-too").await.ends_with("ok"));
}

/// The variables are those that the chart sets for `trustedCa`.
#[tokio::test]
async fn a_database_with_a_private_authority_is_trusted_only_when_told() {
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let (mut postgres, folder) =
        (Postgres::start().await, folder_with(&[("ca.pem", &identity.cert.pem())]));
    postgres.secure(&identity.cert.pem(), &identity.signing_key.serialize_pem()).await;
    let list = || outrigger(&format!("store --store {}?sslmode=verify-full list", postgres.url()));
    let (process, code) = Process::run(&mut list()).await;
    assert!(code == 1 && process.stderr().contains("certificate"), "{}", process.stderr());
    let trust = [
        ("SSL_CERT_FILE", folder.path().join("ca.pem")),
        ("SSL_CERT_DIR", "/etc/ssl/certs".into()),
    ];
    let (process, code) = Process::run(list().envs(trust)).await;
    assert_eq!(code, 0, "{}", process.stderr());
}
