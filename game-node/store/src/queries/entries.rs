//! Statements on the rows of keys, of which lockings and commits are made.

use std::collections::BTreeSet;

use outrigger_store_core::{Expected, Fence, Key, Lease, Outcome};

use super::leases::has_lapsed;
use crate::script::{Dialect, Literal, Row, Rows, Script, numbered};

pub fn read(dialect: Dialect, keys: &BTreeSet<Key>) -> Script {
    let mut script = Script::reading(dialect);
    script.add_with(
        "wanted (n, store, key)",
        numbered(keys),
        "SELECT 'value', n, value FROM wanted JOIN outrigger_entries USING (store, key)",
    );
    script
}

pub fn values(rows: &Rows, keys: &BTreeSet<Key>) -> Outcome {
    let found =
        rows.about("value", keys).filter_map(|(key, row)| Some((key.clone(), row.bytes(2)?)));
    Outcome::Values(found.collect())
}

/// If `condition` holds, puts `fence` on each key that no lease has and whose value is as expected.
///
/// A row that another transaction has just then is passed over, so that one row holds up no other. A
/// row is taken only if its fence is still the one that was found to have no lease.
pub fn claim<'a>(
    script: &mut Script,
    fence: i64,
    keys: impl Iterator<Item = (&'a Key, &'a Expected)> + Clone,
    condition: &str,
) {
    let may_be_missing = keys.clone().filter(|(_, it)| !matches!(it, Expected::Value(Some(_))));
    // An insert does wait for another of the same key. Making them in order prevents a deadlock.
    script.add_with(
        "wanted (store, key)",
        may_be_missing.map(|(key, _)| [Literal::Key(key)]),
        &format!(
            "INSERT INTO outrigger_entries (store, key, fence) SELECT store, key, {fence} FROM wanted w
            WHERE {condition} AND NOT EXISTS (SELECT 1 FROM outrigger_entries e WHERE e.store = w.store AND e.key = w.key)
            ORDER BY store, key ON CONFLICT DO NOTHING"
        ),
    );
    let skipping =
        if script.dialect == Dialect::Postgres { "FOR UPDATE OF e SKIP LOCKED" } else { "" };
    script.add_with(
        "wanted (store, key, is_checked, expected)",
        keys.map(|(key, expected)| match expected {
            Expected::Anything => [Literal::Key(key), Literal::Number(0), Literal::Bytes(None)],
            Expected::Value(it) => [Literal::Key(key), Literal::Number(1), Literal::Bytes(it.as_deref())],
        }),
        &format!(
            ", unheld AS MATERIALIZED (
                SELECT store, key, e.fence, is_checked, expected FROM wanted JOIN outrigger_entries e USING (store, key)
                WHERE {condition} AND e.fence IS DISTINCT FROM {fence}
                AND NOT EXISTS (SELECT 1 FROM outrigger_leases l WHERE l.fence = e.fence)
            ), taken AS MATERIALIZED (
                SELECT store, key FROM unheld u JOIN outrigger_entries e USING (store, key)
                WHERE e.fence IS NOT DISTINCT FROM u.fence AND (is_checked = 0 OR e.value IS NOT DISTINCT FROM expected)
                {skipping}
            ) UPDATE outrigger_entries SET fence = {fence} WHERE (store, key) IN (SELECT store, key FROM taken)"
        ),
    );
}

/// If `condition` holds, takes `fence` off these keys. A row that has no value goes with it.
pub fn release<'a>(
    script: &mut Script,
    fence: i64,
    keys: impl Iterator<Item = &'a Key> + Clone,
    condition: &str,
) {
    let rows = format!(
        "(store, key) IN (SELECT store, key FROM done) AND fence = {fence} AND {condition}"
    );
    for statement in [
        format!("DELETE FROM outrigger_entries WHERE {rows} AND value IS NULL"),
        format!("UPDATE outrigger_entries SET fence = NULL WHERE {rows}"),
    ] {
        script.add_with(
            "done (store, key)",
            keys.clone().map(|key| [Literal::Key(key)]),
            &statement,
        );
    }
}

/// If `condition` holds, gives a row labelled `entry` for each key, which [`holder`] can read. Its
/// third column is the value, where `is_value_wanted` holds of the entry `e`.
pub fn describe<'a>(
    script: &mut Script,
    keys: impl Iterator<Item = &'a Key>,
    is_value_wanted: &str,
    condition: &str,
) {
    script.add_with(
        "wanted (n, store, key)",
        numbered(keys),
        &format!(
            "SELECT 'entry', n, CASE WHEN {is_value_wanted} THEN e.value END,
                outrigger_leases.fence, CASE WHEN {} THEN 1 ELSE 0 END
            FROM wanted LEFT JOIN outrigger_entries e USING (store, key)
            LEFT JOIN outrigger_leases ON outrigger_leases.fence = e.fence WHERE {condition}",
            has_lapsed()
        ),
    );
}

pub fn holder(row: &Row) -> Option<Lease> {
    Some(Lease { fence: Fence(row.number(3)?), has_lapsed: row.number(4) == Some(1) })
}
