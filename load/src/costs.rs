//! What each fault has cost.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use crate::Fault;
use crate::tally::{Absence, Mishap, Tally};
use crate::times::Times;

/// What was sent this little before a fault may have been on its way.
const PROBE_GRAIN: Duration = Duration::from_millis(100);

/// A fault that has struck.
pub struct Blow {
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
pub struct Cost {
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
pub fn reckon(
    blows: &[Blow],
    tally: &Tally,
    probe_delays: &BTreeMap<Instant, u32>,
    started: Instant,
    ended: Instant,
) -> Vec<Cost> {
    let last_before = |time: Instant| blows.iter().rposition(|blow| blow.at <= time);
    // A game moves players too, so a move counts only if it is away from a victim.
    let culprit = |absence: &Absence| match absence.mishap {
        Mishap::Moved => blows.iter().rposition(|it| {
            it.at <= absence.began && it.fault.makes_moves() && it.victim.had(&absence.server)
        }),
        _ => last_before(absence.began),
    };
    let cost = |(index, blow): (usize, &Blow)| {
        let absences = || tally.absences.iter().filter(|it| culprit(it) == Some(index));
        let bots = |mishap| {
            BTreeSet::from_iter(absences().filter(|it| it.mishap == mishap).map(|it| it.bot)).len()
        };
        let mut out_ms = Times::default();
        absences().for_each(|it| {
            out_ms.record(it.ended.unwrap_or(ended).saturating_duration_since(it.began))
        });
        let is_ours = |time: Instant| last_before(time + PROBE_GRAIN) == Some(index);
        let stalls = tally.stalls.iter().filter(|(due, _)| is_ours(*due));
        Cost {
            fault: blow.fault.name().to_owned(),
            second: (blow.at - started).as_secs_f64(),
            victim: blow.victim.describe(),
            dropped: bots(Mishap::Dropped),
            resumed: bots(Mishap::Resumed),
            moved: bots(Mishap::Moved),
            out_ms,
            stall_ms: stalls.map(|(_, took)| took.as_secs_f64() * 1e3).reduce(f64::max),
            topic_delay_ms: probe_delays
                .iter()
                .filter(|(at, _)| is_ours(**at))
                .map(|it| *it.1)
                .max(),
        }
    };
    blows.iter().enumerate().map(cost).collect()
}

#[test]
fn each_absence_and_delay_goes_to_the_fault_that_caused_it() {
    let start = Instant::now();
    let at = |second| start + Duration::from_secs(second);
    let blow = |fault, second, node: &str| Blow {
        fault,
        at: at(second),
        victim: Victim::Node(node.into()),
    };
    let absence = |bot, mishap, server: &str, second| Absence {
        bot,
        mishap,
        server: server.into(),
        began: at(second),
        ended: Some(at(second + bot as u64)),
    };
    let absences = vec![
        absence(1, Mishap::Dropped, "a-1", 1),
        absence(2, Mishap::Moved, "a-1", 12),
        absence(3, Mishap::Moved, "c-1", 6),
        absence(4, Mishap::Dropped, "b-1", 10),
        absence(4, Mishap::Dropped, "b-2", 15),
    ];
    let blows = [blow(Fault::DrainNode, 5, "a"), blow(Fault::KillNode, 10, "b")];
    let costs = reckon(
        &blows,
        &Tally { absences, ..Tally::default() },
        &[(at(2), 900), (at(6), 70)].into(),
        start,
        at(30),
    );
    let seen = costs.iter().map(|it| {
        (it.dropped, it.moved, it.out_ms.percentiles().max as u64 / 1000, it.topic_delay_ms)
    });
    assert_eq!(Vec::from_iter(seen), [(0, 1, 2, Some(70)), (1, 0, 4, None)]);
}
