//! Sessions that the database will not take as they come, and that are saved all the same.

use super::run_script;
use crate::fleet::harness::*;

const ROWS: &str =
    "SELECT (SELECT count(*) FROM outrigger_overflow), (SELECT count(*) FROM outrigger_pieces)";

/// Runs the script to its end, and gives what it printed after `done`.
async fn outcome_of(script: &str, database: &Database) -> String {
    let script = format!(
        "local s = store('s')
        local function save(session) repeat until pcall(session.save, session) end
        {script}"
    );
    let mut node = run_script(&script, &database.url).await;
    let line = node.process.line("] done").await;
    node.process.signal("TERM");
    assert_eq!(node.process.exit_code().await, 0);
    line.split_once("] done").unwrap().1.trim().to_owned()
}

/// On a database that refuses any value of 1,000 bytes or more.
async fn refused_sessions_are_saved_and_used_as_any_other(database: &Database) {
    database.ask("set s old 7").await.unwrap();
    let trade = "local new, old, other = s:session('new'), s:session('old'), s:session('other')
        new.data, old.data, other.data = string.rep('x', 1000), `<{string.rep('y', 5e6)}>`, 1
        save(other); print('done')";
    outcome_of(trade, database).await;
    assert_eq!(database.ask("list s").await.unwrap(), "new\nold\nother");
    assert_eq!(database.ask("get s other").await.unwrap(), "1");
    assert_eq!(database.ask("get s new").await.unwrap(), format!("\"{}\"", "x".repeat(1000)));

    let reuse = "local old = s:session('old')
        print('done', old.data == `<{string.rep('y', 5e6)}>`, s:update('new', string.len))
        old.data, s:session('other').data = 2, 2";
    assert_eq!(outcome_of(reuse, database).await, "true 1000");
    assert_eq!(database.ask("get s old").await.unwrap(), "2");
    assert_eq!(database.ask("get s new").await.unwrap(), "1000");
}

#[tokio::test]
async fn a_session_that_postgres_refuses_holds_up_nobody_and_leaves_nothing_behind() {
    let postgres = Postgres::start().await;
    let database = Database::at(postgres.url());
    database.ask("list").await.unwrap();
    postgres.sql("ALTER TABLE outrigger_entries ADD CHECK (length(value) < 1000)").await;
    refused_sessions_are_saved_and_used_as_any_other(&database).await;
    assert_eq!(postgres.sql(ROWS).await, "0|0");
}

#[tokio::test]
async fn a_session_that_sqlite_refuses_holds_up_nobody() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("store.db");
    let database = Database::at(format!("sqlite:{}", file.display()));
    database.ask("set s old 0").await.unwrap();
    let refuse = "CREATE TRIGGER small BEFORE UPDATE ON outrigger_entries
        WHEN length(new.value) >= 1000 BEGIN SELECT raise(ABORT, 'too long'); END";
    let run = "import sqlite3, sys; sqlite3.connect(sys.argv[1]).executescript(sys.argv[2])";
    let mut python = std::process::Command::new("python3");
    assert_eq!(Process::run(python.args(["-c", run]).arg(&file).arg(refuse)).await.1, 0);
    refused_sessions_are_saved_and_used_as_any_other(&database).await;
}

#[tokio::test]
async fn an_update_does_not_take_an_outdated_entry_for_the_value() {
    let postgres = Postgres::start().await;
    let database = Database::at(postgres.url());
    database.ask("set s key 7").await.unwrap();
    let script = "local s = store('s'); s:set('ready', true); print('ready')
        repeat task.wait(0.1) until s:get('go')
        pcall(s.update, s, 'key', function(old) print('saw', old); return old + 1 end)";
    let node = run_script(script, &database.url).await;
    node.process.line("] ready").await;
    // This lets the update read, and keeps it from committing.
    let mut holder = Process::start(&mut psql(&postgres.url()));
    holder.type_in("BEGIN; LOCK outrigger_leases IN EXCLUSIVE MODE; SELECT 'holding';\n");
    holder.line("holding").await;
    postgres.sql("INSERT INTO outrigger_entries VALUES ('s', 'go', 'true')").await;
    node.process.line("saw 7").await;
    holder.type_in(
        "INSERT INTO outrigger_overflow VALUES ('s', 'key', 99, sha256('12'));
        INSERT INTO outrigger_pieces VALUES (99, sha256('12'), 0, '12'); COMMIT;\n",
    );
    until("the write", async || {
        postgres.sql(ROWS).await == "0|0" && node.process.stdout().contains("saw 12")
    })
    .await;
    assert_eq!(database.ask("get s key").await.unwrap(), "13");
}

#[tokio::test]
async fn a_row_that_can_no_longer_be_changed_at_all_holds_up_no_save() {
    let postgres = Postgres::start().await;
    let database = Database::at(postgres.url());
    let script = "local s = store('s')
        local frozen, other = s:session('frozen', 0), s:session('other', 0)
        other:save(); print('open')
        repeat task.wait(0.1) until s:get('go')
        frozen.data, other.data = 1, 2
        pcall(frozen.release, frozen); other.data = 3
        repeat until pcall(other.release, other); print('released')";
    let node = run_script(script, &database.url).await;
    node.process.line("] open").await;
    postgres.sql("ALTER TABLE outrigger_entries ADD CHECK (key <> 'frozen') NOT VALID").await;
    database.ask("set s go true").await.unwrap();
    node.process.line("] released").await;
    node.process.line("the database refuses one of its rows").await;
    assert_eq!(database.ask("get s frozen").await.unwrap(), "1");
    assert_eq!(database.ask("get s other").await.unwrap(), "3");
    until("the unlocking", async || database.ask("set s other 4").await.is_ok()).await;
    assert!(database.ask("set s frozen 4").await.unwrap_err().contains("locked"));
    postgres.sql("ALTER TABLE outrigger_entries DROP CONSTRAINT outrigger_entries_key_check").await;
    until("the unlocking", async || database.ask("set s frozen 4").await.is_ok()).await;
}

#[tokio::test]
async fn rows_that_another_program_has_locked_hold_up_no_save_and_deliver_no_letter_twice() {
    let postgres = Postgres::start().await;
    let database = Database::at(postgres.url());
    let script = "local s, sessions = store('s'), {}
        for n = 1, 40 do task.spawn(function() sessions[n] = s:session(tostring(n), 0) end) end
        local box = s:session('box', 0)
        s:send('box', 1); print('open')
        repeat task.wait(0.1) until s:get('go')
        local function count(session) session.onMail = function(n) session.data += n end end
        count(box); repeat task.wait() until box.data == 1
        for _, session in sessions do session.data = nil; task.spawn(pcall, session.release, session) end
        repeat until pcall(box.release, box)
        box = s:session('box'); count(box); s:send('box', 10)
        repeat task.wait() until box.data > 1
        print('received', box.data)
        repeat task.wait(0.1) until s:get('again')
        s:send('box', 100); task.wait(1); box:save()";
    let node = run_script(script, &database.url).await;
    node.process.line("] open").await;
    let mut holder = Process::start(&mut psql(&postgres.url()));
    holder.type_in(
        "BEGIN; SELECT FROM outrigger_entries FOR UPDATE; SELECT FROM outrigger_mail FOR UPDATE; SELECT 'holding';\n",
    );
    holder.line("holding").await;
    database.ask("set s go true").await.unwrap();
    assert!(node.process.line("] received").await.ends_with("received 11"));
    assert_eq!(database.ask("list s").await.unwrap(), "box\ngo");
    holder.type_in("COMMIT;\n");
    until("the unlocking", async || database.ask("set s 40 0").await.is_ok()).await;
    database.ask("set s again true").await.unwrap();
    let letters =
        "SELECT (SELECT count(*) FROM outrigger_mail) + (SELECT count(*) FROM outrigger_taken)";
    until("the last save", async || database.ask("get s box").await.unwrap() == "111").await;
    until("the sweep", async || postgres.sql(letters).await == "0").await;
}

#[tokio::test]
async fn an_error_of_any_code_that_comes_as_the_transaction_ends_fails_only_its_own_write() {
    let postgres = Postgres::start().await;
    let database = Database::at(postgres.url());
    database.ask("list").await.unwrap();
    let refuse = "CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql
            AS $$ BEGIN RAISE insufficient_privilege; END $$;
        CREATE CONSTRAINT TRIGGER late AFTER UPDATE ON outrigger_entries INITIALLY DEFERRED
            FOR EACH ROW WHEN (new.value = '13') EXECUTE FUNCTION refuse()";
    postgres.sql(refuse).await;
    let script = "s:session('purse').data = 13
        task.spawn(s.set, s, 'good', 1)
        print('done', select(2, pcall(s.set, s, 'bad', 13)))";
    assert!(outcome_of(script, &database).await.starts_with("failed:"));
    assert_eq!(database.ask("list s").await.unwrap(), "good\npurse");
}

#[tokio::test]
async fn what_does_not_fit_in_one_message_is_sent_ahead() {
    let postgres = Postgres::start().await;
    let database = Database::at(postgres.url());
    let script = "local sessions = {}
        for n = 1, 9 do sessions[n] = s:session(tostring(n)) end
        for n, session in sessions do session.data = string.rep('x', 4e6 + n) end
        print('done')";
    outcome_of(script, &database).await;
    assert_eq!(postgres.sql(ROWS).await, "1|1");
    assert_eq!(database.ask("list s").await.unwrap().lines().count(), 9);
    assert_eq!(database.ask("get s 9").await.unwrap().len(), 4_000_011);
    database.ask("remove s 9").await.unwrap();
    assert_eq!(postgres.sql(ROWS).await, "0|0");
}
