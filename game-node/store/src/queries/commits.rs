//! A commit: sessions, writes, mail and scores in one transaction.
//!
//! It first finds out whether all of it can be made, and notes that as `accepted` in its lease's row.
//! Every change depends on that note, and a repeat reads its outcome there. The keys to be written are
//! claimed with the negative of the fence, which no lease has and which is gone before the end.

use std::collections::BTreeSet;

use outrigger_store_core::{
    Commit, Expected, Fence, MAILBOX_SIZE, Obstacle, Outcome, Refusal, Turn,
};

use super::overflow::{self, Overflow, Piece};
use super::{Ending, boards, entries, mail, services};
use crate::script::{Dialect, Literal, Rows, Script, numbered};

pub const LETTERS_WAITING: &str =
    "(SELECT count(*) FROM outrigger_mail m WHERE m.store = boxes.store AND m.key = boxes.key
    AND NOT EXISTS (SELECT 1 FROM outrigger_taken t WHERE t.id = m.id))";

/// How a commit is made.
#[derive(Clone, Copy, PartialEq)]
pub enum Route {
    InPlace,
    /// It changes no row of a session or of a letter that was taken. All its sessions are in the
    /// overflow, its letters are hidden, and its keys are left for the keeper to unlock.
    Beside,
    /// As [`Ending::Rehearsal`].
    Rehearsal,
}

pub fn commit(
    dialect: Dialect,
    turn: Turn,
    commit: &Commit,
    overflow: &Overflow,
    route: Route,
) -> Script {
    let (mut script, Fence(fence)) = (Script::writing(dialect), turn.fence);
    let own_row = own_row(turn);
    script.add(&format!("UPDATE outrigger_leases SET accepted = 1 WHERE {own_row}"));
    let boards = boards::Changes::new(&commit.boards);
    decide(&mut script, turn, commit, &boards);
    let is_accepted =
        format!("EXISTS (SELECT 1 FROM outrigger_leases WHERE {own_row} AND accepted = 1)");
    apply(&mut script, fence, commit, overflow, &is_accepted);
    services::apply(&mut script, turn.fence, &commit.services, &is_accepted);
    boards.apply(&mut script, &is_accepted);
    if route == Route::Beside {
        mail::hide(&mut script, &commit.taken, &is_accepted);
    } else {
        entries::release(&mut script, fence, commit.released.iter(), &is_accepted);
        mail::delete(&mut script, &commit.taken, &is_accepted);
    }
    entries::release(&mut script, -fence, commit.writes.keys(), "TRUE");
    conclude(
        &mut script,
        turn,
        if route == Route::Rehearsal { Ending::Rehearsal } else { Ending::Commit },
    );

    entries::check_released(&mut script, fence, &commit.released);
    let was_refused =
        format!("EXISTS (SELECT 1 FROM outrigger_leases WHERE fence = {fence} AND accepted = 0)");
    entries::describe(&mut script, commit.writes.keys(), "TRUE", &was_refused);
    script.add_with(
        "boxes (n, store, key)",
        numbered(commit.room_needed().into_keys()),
        &format!("SELECT 'mailbox', n, {LETTERS_WAITING} FROM boxes WHERE {was_refused}"),
    );
    script
}

/// Sends pieces ahead of a commit, unless an earlier try has settled it.
pub fn send_ahead(dialect: Dialect, turn: Turn, pieces: &[Piece]) -> Script {
    overflow::send(dialect, turn.fence, pieces, &is_turn(turn))
}

/// Uses up the turn with no change, unless an earlier try has made the commit.
pub fn forfeit(dialect: Dialect, turn: Turn, commit: &Commit) -> Script {
    let mut script = Script::writing(dialect);
    script.add(&format!("UPDATE outrigger_leases SET accepted = 0 WHERE {}", own_row(turn)));
    conclude(&mut script, turn, Ending::Commit);
    entries::check_released(&mut script, turn.fence.0, &commit.released);
    script
}

pub fn outcome(rows: &Rows, commit: &Commit) -> Outcome {
    match rows.labelled("accepted").next().map(|row| row.number(1)) {
        None => Outcome::Revoked,
        Some(Some(1)) => {
            Outcome::Committed { still_locked: entries::still_locked(rows, &commit.released) }
        }
        Some(_) => Outcome::Refused(refusal(rows, commit)),
    }
}

/// Picks the lease's row, for as long as the turn has not been taken.
fn own_row(Turn { fence: Fence(fence), number }: Turn) -> String {
    format!("fence = {fence} AND last_commit < {number}")
}

fn is_turn(turn: Turn) -> String {
    format!("EXISTS (SELECT 1 FROM outrigger_leases WHERE {})", own_row(turn))
}

fn decide(script: &mut Script, turn: Turn, commit: &Commit, boards: &boards::Changes) {
    let (own_row, claim) = (own_row(turn), -turn.fence.0);
    let writes = commit.writes.iter().map(|(key, write)| (key, &write.expected));
    entries::claim(script, claim, writes, &is_turn(turn));

    let refuse_if = |rows: &str| {
        format!(
            "UPDATE outrigger_leases SET accepted = 0 WHERE {own_row} AND EXISTS (SELECT 1 FROM {rows})"
        )
    };
    let unclaimed = format!(
        "wanted w WHERE NOT EXISTS (SELECT 1 FROM outrigger_entries e
            WHERE e.store = w.store AND e.key = w.key AND e.fence = {claim})"
    );
    for statement in [format!("SELECT 'unclaimed', n FROM {unclaimed}"), refuse_if(&unclaimed)] {
        script.add_with("wanted (n, store, key)", numbered(commit.writes.keys()), &statement);
    }
    let boxes = commit.room_needed().into_iter();
    script.add_with(
        "boxes (store, key, needed)",
        boxes.map(|(key, needed)| [Literal::Key(key), Literal::Number(needed as i64)]),
        &refuse_if(&format!("boxes WHERE needed + {LETTERS_WAITING} > {MAILBOX_SIZE}")),
    );
    boards.decide(script, &is_turn(turn), refuse_if);
}

fn apply(script: &mut Script, fence: i64, commit: &Commit, overflow: &Overflow, is_accepted: &str) {
    let sessions = commit.sessions.keys().map(|key| (key, fence));
    let changed = sessions.chain(commit.writes.keys().map(|key| (key, -fence)));
    overflow::point(script, fence, changed.clone(), overflow, is_accepted);
    let inline = changed.filter(|(key, _)| !overflow.contains_key(key));
    let values = Vec::from_iter(inline.map(|(key, fence)| (key, fence, commit.value_of(key))));
    script.add_with(
        "changed (store, key, fence, value)",
        values.iter().map(|(key, fence, value)| {
            [Literal::Key(key), Literal::Number(*fence), Literal::Bytes(value.as_deref())]
        }),
        &format!(
            "UPDATE outrigger_entries AS e SET value = c.value FROM changed c
            WHERE e.store = c.store AND e.key = c.key AND e.fence = c.fence AND {is_accepted}"
        ),
    );
    script.add_with(
        "sent (n, store, key, message)",
        (0..).zip(&commit.mail).map(|(n, letter)| {
            [Literal::Number(n), Literal::Key(&letter.to), Literal::Bytes(Some(&letter.json))]
        }),
        &format!(
            "INSERT INTO outrigger_mail (store, key, sender, message)
            SELECT store, key, {fence}, message FROM sent WHERE {is_accepted} ORDER BY n"
        ),
    );
}

fn conclude(script: &mut Script, turn: Turn, ending: Ending) {
    let Turn { fence: Fence(fence), number } = turn;
    overflow::sweep(script, fence, &is_turn(turn));
    script.add(&format!(
        "UPDATE outrigger_leases SET last_commit = {number} WHERE {}",
        own_row(turn)
    ));
    script.add(&format!("SELECT 'accepted', accepted FROM outrigger_leases WHERE fence = {fence}"));
    ending.add_to(script);
}

fn refusal(rows: &Rows, commit: &Commit) -> Refusal {
    let unclaimed: BTreeSet<_> =
        rows.about("unclaimed", commit.writes.keys()).map(|it| it.0).collect();
    let writes = entries::found(rows, commit.writes.keys()).filter(|it| unclaimed.contains(it.0));
    let writes = writes.map(|(key, entry)| {
        let obstacle = match (entry.holder, &commit.writes[key].expected, entry.value) {
            (Some(lease), ..) => Obstacle::Held(lease),
            (None, Expected::Value(expected), value) if *expected != value => {
                Obstacle::Changed(value)
            }
            (None, ..) => Obstacle::Busy,
        };
        (key.clone(), obstacle)
    });
    let full = rows.about("mailbox", commit.room_needed()).filter_map(|((key, needed), row)| {
        let room = MAILBOX_SIZE.saturating_sub(row.number(2)? as usize);
        (needed > room).then(|| (key.clone(), room))
    });
    let misordered = boards::Changes::new(&commit.boards).misordered(rows);
    Refusal { writes: writes.collect(), full: full.collect(), misordered, ..Refusal::default() }
}
