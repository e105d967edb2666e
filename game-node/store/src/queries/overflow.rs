//! Values that are kept beside their entries: those that do not fit in their commit's one message, and
//! the sessions of a commit in which the database refuses a row.
//!
//! Such a value is sent ahead in pieces, which mean nothing until a commit points a key at them. So
//! the commit stays small and touches no refused row, and still saves all its sessions or none.

use std::collections::BTreeMap;

use bytes::Bytes;
use outrigger_store_core::{Fence, Key};
use sha2::{Digest as _, Sha256};

use crate::script::{Dialect, Literal, Script};

pub const PIECE_BYTES: usize = 4 << 20;

/// Whether the value of the entry `e` is in pieces.
pub const HAS_OVERFLOWED: &str =
    "EXISTS (SELECT 1 FROM outrigger_overflow o WHERE o.store = e.store AND o.key = e.key)";

/// Whether the entry `e` has a value, in its row or in pieces.
pub const HAS_VALUE: &str = "coalesce(
    (SELECT length(p.bytes) > 0 FROM outrigger_overflow o JOIN outrigger_pieces p USING (writer, digest)
        WHERE o.store = e.store AND o.key = e.key AND p.number = 0),
    e.value IS NOT NULL)";

pub type Digest = [u8; 32];

/// The keys of a commit whose values have been sent ahead.
pub type Overflow = BTreeMap<Key, Digest>;

pub struct Piece {
    digest: Digest,
    number: i64,
    pub bytes: Bytes,
}

/// No JSON is empty, so no bytes can stand for no value.
pub fn digest(value: Option<&[u8]>) -> Digest {
    Sha256::digest(value.unwrap_or_default()).into()
}

/// There is always at least one piece.
pub fn split(value: Option<Bytes>) -> (Digest, Vec<Piece>) {
    let (digest, value) = (digest(value.as_deref()), value.unwrap_or_default());
    let starts = (0..value.len().max(1)).step_by(PIECE_BYTES);
    let pieces = (0..).zip(starts).map(|(number, start)| Piece {
        digest,
        number,
        bytes: value.slice(start..value.len().min(start + PIECE_BYTES)),
    });
    (digest, pieces.collect())
}

/// Stores the pieces if `condition` holds.
pub fn send(dialect: Dialect, Fence(writer): Fence, pieces: &[Piece], condition: &str) -> Script {
    let mut script = Script::writing(dialect);
    script.add_with(
        "sent (digest, number, bytes)",
        pieces.iter().map(|Piece { digest, number, bytes }| {
            [Literal::Bytes(Some(digest)), Literal::Number(*number), Literal::Bytes(Some(bytes))]
        }),
        &format!(
            "INSERT INTO outrigger_pieces (writer, digest, number, bytes)
            SELECT {writer}, digest, number, bytes FROM sent WHERE {condition} ON CONFLICT DO NOTHING
            RETURNING 'piece'"
        ),
    );
    script.add("COMMIT");
    script
}

/// If `condition` holds, takes the `changed` keys off their old pieces, and points some at new ones.
/// Each key comes with the fence that its entry must have.
pub fn point<'a>(
    script: &mut Script,
    writer: i64,
    changed: impl Iterator<Item = (&'a Key, i64)> + Clone,
    overflow: &Overflow,
    condition: &str,
) {
    let held =
        format!("changed JOIN outrigger_entries USING (store, key, fence) WHERE {condition}");
    script.add_with(
        "changed (store, key, fence)",
        changed.clone().map(|(key, fence)| [Literal::Key(key), Literal::Number(fence)]),
        &format!(
            "DELETE FROM outrigger_overflow WHERE (store, key) IN (SELECT store, key FROM {held})"
        ),
    );
    script.add_with(
        "changed (store, key, fence, digest)",
        changed.filter_map(|(key, fence)| {
            Some([Literal::Key(key), Literal::Number(fence), Literal::Bytes(Some(overflow.get(key)?))])
        }),
        &format!(
            "INSERT INTO outrigger_overflow (store, key, writer, digest) SELECT store, key, {writer}, digest FROM {held}"
        ),
    );
}

/// If `condition` holds, deletes the pieces that no key points at. Those of other leases that still
/// exist stay, since a commit may be about to.
pub fn sweep(script: &mut Script, writer: i64, condition: &str) {
    script.add(&format!(
        "DELETE FROM outrigger_pieces WHERE (writer, digest, number) IN (
            SELECT writer, digest, number FROM outrigger_pieces p WHERE {condition}
            AND (writer = {writer} OR NOT EXISTS (SELECT 1 FROM outrigger_leases l WHERE l.fence = p.writer))
            AND NOT EXISTS (SELECT 1 FROM outrigger_overflow o WHERE o.writer = p.writer AND o.digest = p.digest)
            {})",
        script.skipping_locked("p")
    ));
}
