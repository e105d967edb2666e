//! Leaderboards, on real databases.

use std::collections::BTreeMap;
use std::sync::Arc;

use outrigger_store_core::*;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::{on_both, run_script};
use crate::fleet::harness::*;

on_both! {
    a_board_agrees_with_a_sorted_list
    scripts_and_staff_share_boards
    adds_from_many_leases_are_neither_lost_nor_doubled
}

const KEYS: u32 = 6000;

fn change(key: String, submission: Option<(Mode, f64)>) -> BoardChange {
    let submission = submission.map(|(mode, score)| Submission { mode, score, data: None });
    BoardChange {
        board: Board { name: "b".into(), order: None },
        edit: BoardEdit::Row(key, submission),
    }
}

async fn open(database: &Database, leases: usize) -> Arc<outrigger_store::Database> {
    let real = Arc::new(outrigger_store::Database::new(database.url.parse().unwrap()));
    real.execute(&Operation::Open(KeeperId(1), leases)).await.unwrap();
    real
}

async fn commit(
    real: &outrigger_store::Database,
    fence: i64,
    number: i64,
    boards: Vec<BoardChange>,
) {
    let commit = Arc::new(Commit { boards, ..Commit::default() });
    let outcome =
        real.execute(&Operation::Commit(Turn { fence: Fence(fence), number }, commit)).await;
    assert!(matches!(outcome, Ok(Outcome::Committed { .. })), "{outcome:?}");
}

/// It has enough rows, ties and removals for bands to be cut and joined.
async fn a_board_agrees_with_a_sorted_list(database: Database) {
    let (real, mut random) = (open(&database, 1).await, StdRng::seed_from_u64(1));
    // Each key's score, and when it got that.
    let (mut scores, mut time) = (BTreeMap::<String, (f64, u32)>::new(), 0);
    for round in 1..=24 {
        let (mut changes, is_clearing) = (Vec::new(), round % 8 == 6);
        for index in 0..if round % 8 == 1 || is_clearing { KEYS } else { 300 } {
            let key = if is_clearing { index } else { random.random_range(0..KEYS) }.to_string();
            let given =
                f64::from(random.random_range(-2..6)) * if index % 4 == 0 { 0.1 } else { 1.0 };
            let (mode, old) =
                ([Mode::Best, Mode::Set, Mode::Add][random.random_range(0..3)], scores.get(&key));
            if random.random_bool(if is_clearing { 0.95 } else { 0.05 }) {
                scores.remove(&key);
                changes.push(change(key, None));
                continue;
            }
            let score = match (mode, old) {
                (Mode::Best, Some((old, _))) => given.max(*old),
                (Mode::Add, Some((old, _))) => old + given,
                _ => given,
            };
            time += 1;
            if old.is_none_or(|(old, _)| *old != score) {
                scores.insert(key.clone(), (score, time));
            }
            changes.push(change(key, Some((mode, given))));
        }
        commit(&real, 1, round, changes).await;

        let mut sorted = Vec::from_iter(&scores);
        sorted.sort_by(|(_, a), (_, b)| b.0.partial_cmp(&a.0).unwrap().then(a.1.cmp(&b.1)));
        let row = |(rank, (key, (score, _))): (u64, (&String, &(f64, u32)))| RankedRow {
            key: key.clone(),
            score: *score,
            rank,
            data: None,
        };
        let sorted = Vec::from_iter((1..).zip(sorted).map(row));
        let read = async |window| real.rows("b".into(), window).await.unwrap();
        for (page, rows) in (0..).zip(sorted.chunks(1000)) {
            assert!(
                read(Window::Top { skip: page * 1000, count: 1000 }).await == rows,
                "round {round}, page {page}"
            );
        }
        for index in [
            0,
            sorted.len() - 1,
            random.random_range(0..sorted.len()),
            random.random_range(0..sorted.len()),
        ] {
            let (key, first) = (&sorted[index].key, index.saturating_sub(2).min(sorted.len() - 5));
            assert_eq!(read(Window::At(key.clone())).await, sorted[index..=index]);
            assert_eq!(read(Window::Around(key.clone(), 5)).await, sorted[first..first + 5]);
        }
    }
    real.clone().delete_board("b".into()).await.unwrap();
    assert_eq!(real.boards(String::new()).await.unwrap(), []);
}

/// Bands are cut and joined meanwhile, and each commit also changes a second board, which some delete.
async fn adds_from_many_leases_are_neither_lost_nor_doubled(database: Database) {
    let real = &open(&database, 4).await;
    let writers = (1..=4).map(async |fence| {
        for number in 1..=10 {
            let mut changes = Vec::from_iter(
                (0..300).map(|key| change((key * number).to_string(), Some((Mode::Add, 1.0)))),
            );
            let board = Board { name: ["a", "c"][number as usize % 2].into(), order: None };
            let edit =
                if number % 5 == fence { BoardEdit::Delete } else { changes[0].edit.clone() };
            changes.insert(fence as usize % 2 * 300, BoardChange { board, edit });
            // As after an answer that was lost.
            tokio::join!(
                commit(real, fence, number, changes.clone()),
                commit(real, fence, number, changes)
            );
        }
    });
    futures_util::future::join_all(writers).await;
    let read = async |window| real.rows("b".into(), window).await.unwrap();
    let rows = [
        read(Window::Top { skip: 0, count: 1000 }).await,
        read(Window::Top { skip: 1000, count: 1000 }).await,
    ]
    .concat();
    assert_eq!(rows.iter().map(|row| row.score).sum::<f64>(), 4.0 * 10.0 * 300.0);
    for row in rows.iter().step_by(100) {
        assert_eq!(read(Window::At(row.key.clone())).await, std::slice::from_ref(row));
    }
}

#[tokio::test]
async fn a_score_outwaits_a_lock_on_its_board() {
    let postgres = Postgres::start().await;
    let script = "local board = leaderboard('b')
        board:submit('ann', 1)
        print('made')
        repeat task.wait(0.1) until store('s'):get('go')
        task.wait(1)
        print('added', pcall(board.submit, board, 'ann', 1, 'add'))";
    let (node, database) =
        (run_script(script, &postgres.url()).await, Database::at(postgres.url()));
    node.process.line("made").await;
    database.ask("set s go 1").await.unwrap();
    postgres
        .sql("BEGIN; UPDATE outrigger_boards SET sign = sign; SELECT pg_sleep(5.5); COMMIT")
        .await;
    node.process.line("added").await;
    eventually("the score", async || {
        (database.ask("board b").await.ok()? == "1\tann\t2").then_some(())
    })
    .await;
}

async fn scripts_and_staff_share_boards(database: Database) {
    let script = "local laps = leaderboard('laps', { order = 'lowest' })
        laps:submit('ann', 61.5, nil, { car = 'red' })
        laps:submit('cheat\\27[2J', 0.1)
        laps:submit('bob', 70)
        print('submitted', laps:rank('bob'))";
    run_script(script, &database.url).await.process.line("submitted 3").await;
    for (args, printed) in [
        ("board", "laps\t3 rows, lowest first"),
        ("board laps --count 2", "1\tcheat\\u{1b}[2J\t0.1\n2\tann\t61.5\t{\"car\":\"red\"}"),
        ("board laps --remove cheat\u{1b}[2J", ""),
        (
            "board laps --around bob --count 1 --json",
            r#"{"rank":2,"key":"bob","score":70,"data":null}"#,
        ),
    ] {
        assert_eq!(database.ask(args).await.as_deref(), Ok(printed), "{args}");
    }
    assert!(database.ask("board laps --remove cat").await.unwrap_err().contains("has no row"));
    database.ask("board laps --delete").await.unwrap();
    assert!(database.ask("board laps").await.unwrap_err().contains("there is no board"));
}
