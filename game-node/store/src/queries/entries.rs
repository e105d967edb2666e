//! Statements on the rows of keys, of which lockings and commits are made.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use outrigger_store_core::{Expected, Fence, Key, Lease};

use super::leases::has_lapsed;
use super::overflow::{self, HAS_OVERFLOWED};
use crate::script::{Dialect, Literal, Row, Rows, Script, numbered};

/// A snapshot or a value that is larger than this goes in pieces.
pub const LARGEST_INLINE: usize = 4 << 20;
/// As JSON, a snapshot can take six times its size. So a longer value than this is always in pieces.
pub const LARGEST_ENTRY: usize = 6 * LARGEST_INLINE;
/// How many bytes of snapshots and values one commit's message may hold, and how many of the old values
/// that its updates expect. As JSON and then as SQL, they stay under the gigabyte that either database takes.
pub const INLINE_BYTES: usize = 32 << 20;
pub const EXPECTED_BYTES: usize = 256 << 20;

/// What [`describe`] has found of a key.
pub struct Entry {
    pub value: Option<Bytes>,
    pub holder: Option<Lease>,
}

pub fn read(dialect: Dialect, keys: &BTreeSet<Key>) -> Script {
    let mut script = Script::reading(dialect);
    describe(&mut script, keys.iter(), "TRUE", "TRUE");
    script
}

/// Keys that have no value are left out.
pub fn values(rows: &Rows, keys: &BTreeSet<Key>) -> BTreeMap<Key, Bytes> {
    found(rows, keys).filter_map(|(key, entry)| Some((key.clone(), entry.value?))).collect()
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
    let (entry_lock, overflow_lock) = (script.skipping_locked("e"), script.skipping_locked("o"));
    let keys = Vec::from_iter(keys.map(|(key, expected)| (key, expected, digest_of(expected))));
    script.add_with(
        "wanted (store, key, digest, expected)",
        keys.iter().map(|(key, expected, digest)| {
            let value = match expected {
                // No entry holds this, or the empty value that stands for it.
                Expected::Value(Some(value)) if value.len() > LARGEST_ENTRY => Some(&[][..]),
                Expected::Value(value) => value.as_deref(),
                Expected::Anything => None,
            };
            [Literal::Key(key), Literal::Bytes(digest.as_ref().map(|it| &it[..])), Literal::Bytes(value)]
        }),
        &format!(
            ", unheld AS MATERIALIZED (
                SELECT store, key, e.fence, digest, expected FROM wanted JOIN outrigger_entries e USING (store, key)
                WHERE {condition} AND e.fence IS DISTINCT FROM {fence}
                AND NOT EXISTS (SELECT 1 FROM outrigger_leases l WHERE l.fence = e.fence)
            ), taken AS MATERIALIZED (
                SELECT store, key FROM unheld u JOIN outrigger_entries e USING (store, key)
                WHERE e.fence IS NOT DISTINCT FROM u.fence AND (digest IS NULL OR e.value IS NOT DISTINCT FROM expected
                    OR EXISTS (SELECT 1 FROM outrigger_overflow o
                        WHERE o.store = u.store AND o.key = u.key AND o.digest = u.digest {overflow_lock}))
                {entry_lock}
            ) UPDATE outrigger_entries SET fence = {fence} WHERE (store, key) IN (SELECT store, key FROM taken)"
        ),
    );
    // An entry that is out of date may hold the expected value. Now that the row is locked, that shows.
    script.add_with(
        "wanted (store, key, digest)",
        keys.iter().filter_map(|(key, _, digest)| {
            Some([Literal::Key(key), Literal::Bytes(Some(digest.as_ref()?))])
        }),
        &format!(
            "UPDATE outrigger_entries SET fence = NULL WHERE fence = {fence} AND (store, key) IN (
                SELECT store, key FROM wanted w JOIN outrigger_overflow o USING (store, key) WHERE o.digest <> w.digest)"
        ),
    );
}

fn digest_of(expected: &Expected) -> Option<overflow::Digest> {
    match expected {
        Expected::Value(value) => Some(overflow::digest(value.as_deref())),
        Expected::Anything => None,
    }
}

/// If `condition` holds, takes `fence` off these keys. A row that has no value goes with it. One that
/// another transaction has just then is passed over.
pub fn release<'a>(
    script: &mut Script,
    fence: i64,
    keys: impl Iterator<Item = &'a Key> + Clone,
    condition: &str,
) {
    let rows = format!(
        "(store, key) IN (SELECT store, key FROM done JOIN outrigger_entries r USING (store, key)
            WHERE r.fence = {fence} AND {condition} {})",
        script.skipping_locked("r")
    );
    for statement in [
        format!(
            "DELETE FROM outrigger_entries AS e WHERE {rows} AND value IS NULL AND NOT {HAS_OVERFLOWED}"
        ),
        format!("UPDATE outrigger_entries SET fence = NULL WHERE {rows}"),
    ] {
        script.add_with(
            "done (store, key)",
            keys.clone().map(|key| [Literal::Key(key)]),
            &statement,
        );
    }
}

/// Gives rows that [`still_locked`] can read.
pub fn check_released<'a>(
    script: &mut Script,
    fence: i64,
    keys: impl IntoIterator<Item = &'a Key>,
) {
    script.add_with(
        "done (n, store, key)",
        numbered(keys),
        &format!("SELECT 'locked', n FROM done JOIN outrigger_entries USING (store, key) WHERE fence = {fence}"),
    );
}

/// Takes the keys that [`check_released`] was given.
pub fn still_locked(rows: &Rows, keys: &BTreeSet<Key>) -> BTreeSet<Key> {
    rows.about("locked", keys).map(|(key, _)| key.clone()).collect()
}

/// If `condition` holds, gives rows for each key that [`found`] can read. They have the value where
/// `is_value_wanted` holds of the entry `e`.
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
            "SELECT 'entry', n, CASE WHEN {is_value_wanted} THEN coalesce(p.bytes, e.value) END, p.number,
                outrigger_leases.fence, CASE WHEN {} THEN 1 ELSE 0 END
            FROM wanted w LEFT JOIN outrigger_entries e ON e.store = w.store AND e.key = w.key
            LEFT JOIN outrigger_overflow o ON o.store = w.store AND o.key = w.key AND {is_value_wanted}
            LEFT JOIN outrigger_pieces p ON p.writer = o.writer AND p.digest = o.digest
            LEFT JOIN outrigger_leases ON outrigger_leases.fence = e.fence WHERE {condition}",
            has_lapsed()
        ),
    );
}

/// Takes the keys that [`describe`] was given.
pub fn found<'a>(
    rows: &Rows,
    keys: impl IntoIterator<Item = &'a Key>,
) -> impl Iterator<Item = (&'a Key, Entry)> {
    let mut by_key: BTreeMap<&Key, Vec<&Row>> = BTreeMap::new();
    rows.about("entry", keys).for_each(|(key, row)| by_key.entry(key).or_default().push(row));
    by_key.into_iter().map(|(key, mut rows)| {
        rows.sort_by_key(|row| row.number(3));
        let value = match &Vec::from_iter(rows.iter().filter_map(|row| row.bytes(2)))[..] {
            [whole] => whole.clone(),
            pieces => pieces.concat().into(),
        };
        let has_lapsed = rows[0].number(5) == Some(1);
        let holder = rows[0].number(4).map(|fence| Lease { fence: Fence(fence), has_lapsed });
        (key, Entry { value: (!value.is_empty()).then_some(value), holder })
    })
}
