//! A script's `rank`, on boards of two sizes and in both databases.

use std::sync::Arc;

use anyhow::{Result, ensure};
use outrigger_harness::Postgres;
use outrigger_store::Database;
use outrigger_store_core::{
    Board, BoardChange, BoardEdit, Commit, Fence, KeeperId, Mode, Operation, Outcome, Submission,
    Turn,
};
use rand::seq::SliceRandom;
use serde_json::json;

use crate::fleet::{self, Fleet};
use crate::{Method, compare, state};

const SIZES: [u32; 2] = [100_000, 1_000_000];

pub async fn all(method: Method) -> Result<()> {
    let (folder, servers) =
        (tempfile::tempdir()?, [Postgres::launch().await?, Postgres::launch().await?]);
    let files = SIZES.map(|rows| format!("sqlite:{}/{rows}.db", folder.path().display()));
    for (name, [small, large]) in
        [("SQLite", files), ("PostgreSQL", servers.each_ref().map(Postgres::url))]
    {
        let boards = [(small, SIZES[0]), (large, SIZES[1])];
        for (url, rows) in &boards {
            fill(url, *rows).await?;
        }
        let measure = async |(url, rows): &(String, u32)| {
            let game = fleet::game(&json!({ "workload": "boards", "rows": rows }), 1)?;
            let fleet =
                Fleet::with_node_flags(game, 1, false, &[&format!("--store={url}")]).await?;
            fleet::tally(&fleet.parts.nodes[0].process).await
        };
        let [[few, _], [many, step]] = method.figures(boards, measure).await?;
        compare(
            &format!("rank among a million rows, on {name}"),
            "ms",
            many,
            ("among 100,000", few),
            Some(2.0),
        );
        let step = step.median();
        state(
            "the longest time between two ticks meanwhile",
            &format!("{step:.0} ms"),
            "no tick missed",
            step < 100.0,
        );
    }
    Ok(())
}

/// Each key's score is its number, and they come in no order.
async fn fill(url: &str, rows: u32) -> Result<()> {
    let (database, mut keys) = (Database::new(url.parse()?), Vec::from_iter(0..rows));
    keys.shuffle(&mut rand::rng());
    database.execute(&Operation::Open(KeeperId(1), 1)).await?;
    for (number, keys) in (1..).zip(keys.chunks(10_000)) {
        let boards = Vec::from_iter(keys.iter().map(|&key| BoardChange {
            board: Board { name: "bench".to_owned(), order: None },
            edit: BoardEdit::Row(
                key.to_string(),
                Some(Submission { mode: Mode::Best, score: key.into(), data: None }),
            ),
        }));
        let commit = Arc::new(Commit { boards, ..Commit::default() });
        let outcome =
            database.execute(&Operation::Commit(Turn { fence: Fence(1), number }, commit)).await?;
        ensure!(matches!(outcome, Outcome::Committed { .. }), "the scores were refused");
    }
    Ok(())
}
