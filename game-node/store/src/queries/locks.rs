//! Locking keys for sessions.

use std::collections::BTreeSet;

use outrigger_store_core::{Expected, Fence, Grants, Key, Obstacle, Turn};

use super::{Ending, entries};
use crate::script::{Dialect, Rows, Script};

pub fn lock(
    dialect: Dialect,
    Turn { fence: Fence(fence), number }: Turn,
    take: &BTreeSet<Key>,
    free: &BTreeSet<Key>,
    ending: Ending,
) -> Script {
    let mut script = Script::writing(dialect);
    let turn = format!("fence = {fence} AND last_lock < {number}");
    let is_turn = format!("EXISTS (SELECT 1 FROM outrigger_leases WHERE {turn})");
    script.add(&format!("UPDATE outrigger_leases SET last_lock = last_lock WHERE {turn}"));
    entries::release(&mut script, fence, free.iter(), &is_turn);
    entries::claim(&mut script, fence, take.iter().map(|key| (key, &Expected::Anything)), &is_turn);
    script.add(&format!("UPDATE outrigger_leases SET last_lock = {number} WHERE {turn}"));
    ending.add_to(&mut script);
    if let Ending::Commit = ending {
        entries::describe(&mut script, take.iter(), &format!("e.fence = {fence}"), "TRUE");
        entries::check_released(&mut script, fence, free);
        script.add(&format!("SELECT 'lease' FROM outrigger_leases WHERE fence = {fence}"));
    }
    script
}

/// Gives `None` if the lease has ended.
pub fn grants(rows: &Rows, turn: Turn, take: &BTreeSet<Key>) -> Option<Grants> {
    rows.labelled("lease").next()?;
    let grants = entries::found(rows, take).map(|(key, entry)| {
        let grant = match entry.holder {
            Some(lease) if lease.fence == turn.fence => Ok(entry.value),
            Some(lease) => Err(Obstacle::Held(lease)),
            None => Err(Obstacle::Busy),
        };
        (key.clone(), grant)
    });
    Some(grants.collect())
}
