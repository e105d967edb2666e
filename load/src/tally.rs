//! What the bots have seen, added up.

use std::collections::BTreeMap;
use std::time::Instant;

use crate::peaks::Peaks;
use crate::times::Times;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum AbsenceKind {
    /// The link broke, and nothing was lost.
    Resumed,
    /// The bot had a seat on another server.
    Moved,
    /// The visit was lost, and the bot had to join again or gave up.
    Dropped,
}

/// A time for which one bot was out of the game.
pub struct Absence {
    pub bot: usize,
    pub kind: AbsenceKind,
    /// Where it had been.
    pub server: String,
    pub began: Instant,
    /// `None` until it is back.
    pub ended: Option<Instant>,
}

#[derive(Default)]
pub struct Tally {
    /// How many bots have a link to a server now, and the fewest since the last sample.
    pub playing: u64,
    pub fewest_playing: u64,
    pub absences: Vec<Absence>,
    /// The round trips that were slow, by when each was due.
    pub stalls: Peaks,
    pub join_times: Times,
    pub round_trips: Times,
    /// Since the last sample.
    pub recent_round_trips: Times,
    /// Bots that gave up, by reason.
    pub failures: BTreeMap<String, u64>,
    pub script_errors: u64,
    pub first_script_error: Option<String>,
    pub mirrors_checked: u64,
    pub mirrors_wrong: u64,
    /// The most players that any bot has seen on each server.
    pub crowds: BTreeMap<String, u32>,
}

impl Absence {
    /// A broken link counts as a resume only once it has been one.
    pub fn counts_as(&self, kind: AbsenceKind) -> bool {
        self.kind == kind && (kind != AbsenceKind::Resumed || self.ended.is_some())
    }
}

impl Tally {
    pub fn count(&self, kind: AbsenceKind) -> u64 {
        self.absences.iter().filter(|it| it.counts_as(kind)).count() as u64
    }
}
