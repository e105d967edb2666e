//! Reads leaderboards. Each reading is one statement, so it sees one instant.
//!
//! A row's rank is the sum of the bands before its own, and its position in that. So a reading looks at
//! one number for several hundred rows, and at the rows of one band.
//!
//! The column `place` is a score times its board's sign, so that the least always ranks first.

use outrigger_store_core::{BoardSummary, Order, PAGE, RankedRow, Window};

use crate::script::{Dialect, Literal, Row, Script};

const ON_BOARD: &str = "board = (SELECT id FROM board)";

pub fn ask_list(script: &mut Script, from: &str) {
    script.add_with(
        "start (name)",
        [[Literal::text(from)]],
        &format!(
            "SELECT 'board', name, sign, (SELECT CAST(sum(size) AS BIGINT) FROM outrigger_bands WHERE board = b.id)
            FROM outrigger_boards b WHERE name >= (SELECT name FROM start) ORDER BY name LIMIT {PAGE}"
        ),
    );
}

pub fn summary(row: &Row) -> Option<BoardSummary> {
    Some(BoardSummary { name: row.text(1)?, order: order(row, 2)?, rows: row.number(3)? as u64 })
}

pub fn ask_rows(script: &mut Script, name: &str, window: &Window) {
    let (key, tail) = match window {
        Window::Top { skip, count } => ("", rows_from(&format!("SELECT {skip}"), *count)),
        Window::At(key) => {
            let own = "SELECT 'row', key, place, (SELECT sign FROM board), (SELECT n FROM ahead), data FROM own";
            (&**key, format!("{} {own}", ahead()))
        }
        Window::Around(key, count) => {
            let (least, most) = match script.dialect {
                Dialect::Postgres => ("least", "greatest"),
                Dialect::Sqlite => ("min", "max"),
            };
            let all = format!("(SELECT sum(size) FROM outrigger_bands WHERE {ON_BOARD})");
            let skip = format!(
                "SELECT CAST({most}(0, {least}(n - {}, {all} - {count})) AS BIGINT) FROM ahead",
                count / 2
            );
            (&**key, ahead() + &rows_from(&skip, *count))
        }
    };
    // Whatever the server's settings, a float's text then has all its digits.
    script.add_for(Dialect::Postgres, "SET LOCAL extra_float_digits = 3");
    script.add_with(
        "wanted (name, key)",
        [[name, key].map(Literal::text)],
        &format!(", board AS MATERIALIZED (SELECT id, sign FROM outrigger_boards JOIN wanted USING (name)) {tail}"),
    );
}

/// Each row has the number of rows that are ahead of the first.
pub fn ranked((index, row): (usize, &Row)) -> Option<RankedRow> {
    Some(RankedRow {
        key: row.text(1)?,
        score: order(row, 3)?.turn(row.real(2)?),
        rank: row.number(4)? as u64 + index as u64 + 1,
        data: row.bytes(5),
    })
}

/// Defines `own`, the wanted key's row, and `ahead`, with the number of rows before it.
fn ahead() -> String {
    format!(
        ", own AS MATERIALIZED (
            SELECT key, place, seq, data FROM outrigger_scores WHERE key = (SELECT key FROM wanted) AND {ON_BOARD}
        ), band AS MATERIALIZED (
            SELECT place, seq, size FROM outrigger_bands WHERE {ON_BOARD} AND (place, seq) <= {own}
            ORDER BY place DESC, seq DESC LIMIT 1
        ), ahead (n) AS MATERIALIZED (SELECT
            (SELECT CAST(coalesce(sum(size), 0) AS BIGINT) FROM outrigger_bands WHERE {ON_BOARD} AND (place, seq) < {band})
            + (SELECT count(*) FROM (
                SELECT place, seq FROM outrigger_scores WHERE {ON_BOARD} AND (place, seq) >= {band}
                AND place <= (SELECT place FROM own) ORDER BY place, seq LIMIT coalesce((SELECT size FROM band), 0)
            ) s WHERE (place, seq) < {own})
        FROM own)",
        own = position_of("own"),
        band = position_of("band"),
    )
}

/// The rows that follow as many as `skip` gives. There are none if it gives nothing.
fn rows_from(skip: &str, count: u32) -> String {
    format!(
        ", skipped (n) AS MATERIALIZED ({skip}), opening AS MATERIALIZED (
            SELECT place, seq, earlier FROM (
                SELECT place, seq, sum(size) OVER (ORDER BY place, seq) - size AS earlier FROM outrigger_bands WHERE {ON_BOARD}
            ) k WHERE earlier <= (SELECT n FROM skipped) ORDER BY place DESC, seq DESC LIMIT 1
        ) SELECT 'row', key, place, (SELECT sign FROM board), (SELECT n FROM skipped), data FROM outrigger_scores
        WHERE {ON_BOARD} AND (place, seq) >= {} ORDER BY place, seq
        LIMIT {count} OFFSET coalesce((SELECT CAST(n - earlier AS BIGINT) FROM skipped, opening), 0)",
        position_of("opening")
    )
}

fn position_of(table: &str) -> String {
    format!("((SELECT place FROM {table}), (SELECT seq FROM {table}))")
}

fn order(row: &Row, column: usize) -> Option<Order> {
    Some(if row.number(column)? == Order::Lowest as i64 { Order::Lowest } else { Order::Highest })
}
