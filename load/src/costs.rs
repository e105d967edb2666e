//! What each fault has cost.

use std::collections::BTreeSet;
use std::time::Instant;

use serde::{Deserialize, Serialize};

use crate::Fault;
use crate::peaks::{GRAIN, Peaks};
use crate::tally::{Absence, AbsenceKind, Tally};
use crate::times::Times;

/// A fault that has struck.
pub struct StruckFault {
    pub fault: Fault,
    pub at: Instant,
    pub victim: Victim,
}

pub enum Victim {
    Node(String),
    Server(String),
    Other(String),
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct FaultCost {
    pub fault: String,
    pub second: f64,
    pub victim: String,
    /// Each is a number of bots.
    pub dropped: usize,
    pub resumed: usize,
    pub moved: usize,
    /// How long those were out of the game.
    pub out_ms: Times,
    /// The longest round trip, if any took over 250 ms.
    pub stall_ms: Option<f64>,
    /// How late the latest probe between two nodes was, if any crossed.
    pub topic_delay_ms: Option<u32>,
}

impl Victim {
    fn had(&self, server: &str) -> bool {
        match self {
            Self::Node(node) => outrigger_proto::ServerId::new(server).node().as_str() == node,
            Self::Server(id) => id == server,
            Self::Other(_) => false,
        }
    }

    fn describe(&self) -> String {
        match self {
            Self::Node(id) => format!("node {id}"),
            Self::Server(id) => format!("server {id}"),
            Self::Other(what) => what.clone(),
        }
    }
}

/// What happens is put down to the last fault before it. `probe_delays` are by when each was published.
pub fn fault_costs(
    struck: &[StruckFault],
    tally: &Tally,
    probe_delays: &Peaks,
    started: Instant,
    ended: Instant,
) -> Vec<FaultCost> {
    let last_before = |time: Instant| struck.iter().rposition(|hit| hit.at <= time);
    // A game moves players too, so a move counts only if it is away from a victim.
    let culprit = |absence: &Absence| match absence.kind {
        AbsenceKind::Moved => struck.iter().rposition(|it| {
            it.at <= absence.began && it.fault.makes_moves() && it.victim.had(&absence.server)
        }),
        _ => last_before(absence.began),
    };
    let cost = |(index, hit): (usize, &StruckFault)| {
        let absences = || tally.absences.iter().filter(|it| culprit(it) == Some(index));
        let bots = |kind| {
            BTreeSet::from_iter(absences().filter(|it| it.counts_as(kind)).map(|it| it.bot)).len()
        };
        let mut out_ms = Times::default();
        absences().for_each(|it| {
            out_ms.record(it.ended.unwrap_or(ended).saturating_duration_since(it.began))
        });
        // A probe's time has been rounded down twice, and one that was sent just before a fault may
        // still have been on its way.
        let is_ours = |time: Instant| last_before(time + 3 * GRAIN) == Some(index);
        FaultCost {
            fault: hit.fault.name().to_owned(),
            second: (hit.at - started).as_secs_f64(),
            victim: hit.victim.describe(),
            dropped: bots(AbsenceKind::Dropped),
            resumed: bots(AbsenceKind::Resumed),
            moved: bots(AbsenceKind::Moved),
            out_ms,
            stall_ms: tally.stalls.longest(is_ours).map(|it| it.as_secs_f64() * 1e3),
            topic_delay_ms: probe_delays.longest(is_ours).map(|it| it.as_millis() as u32),
        }
    };
    struck.iter().enumerate().map(cost).collect()
}

#[test]
fn each_absence_and_delay_goes_to_the_fault_that_caused_it() {
    let start = Instant::now();
    let at = |second| start + std::time::Duration::from_secs(second);
    let hit = |fault, second, node: &str| StruckFault {
        fault,
        at: at(second),
        victim: Victim::Node(node.into()),
    };
    let absence = |bot, kind, server: &str, second| Absence {
        bot,
        kind,
        server: server.into(),
        began: at(second),
        ended: Some(at(second + bot as u64)),
    };
    let absences = vec![
        absence(1, AbsenceKind::Dropped, "a-1", 1),
        absence(2, AbsenceKind::Moved, "a-1", 12),
        absence(3, AbsenceKind::Moved, "c-1", 6),
        absence(4, AbsenceKind::Dropped, "b-1", 10),
        absence(4, AbsenceKind::Dropped, "b-2", 15),
    ];
    let struck = [hit(Fault::DrainNode, 5, "a"), hit(Fault::KillNode, 10, "b")];
    let mut delays = Peaks::default();
    for (second, ms) in [(2, 900), (6, 70), (6, 20)] {
        delays.record(at(second), std::time::Duration::from_millis(ms));
    }
    delays.record(at(10) - 2 * GRAIN, std::time::Duration::from_secs(2));
    let costs =
        fault_costs(&struck, &Tally { absences, ..Tally::default() }, &delays, start, at(30));
    let seen = costs.iter().map(|it| {
        (it.dropped, it.moved, it.out_ms.percentiles().max as u64 / 1000, it.topic_delay_ms)
    });
    assert_eq!(Vec::from_iter(seen), [(0, 1, 2, Some(70)), (1, 0, 4, Some(2000))]);
}
