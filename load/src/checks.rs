//! Judges what the nodes report of themselves, and what the bots have seen. It does no I/O.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use outrigger_proto as pb;
use serde::{Deserialize, Serialize};

use crate::tally::Tally;

/// After an outage, a player's older visit may take this long to end.
const OVERLAP: Duration = Duration::from_secs(10);

/// Of several generators' verdicts, the greatest holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// There was nothing to judge by.
    Skipped,
    Passed,
    Failed,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Check {
    pub name: String,
    pub verdict: Verdict,
    pub detail: String,
}

impl Check {
    /// It passes, with `evidence`, if there is no fault.
    pub fn new(name: &str, fault: Option<String>, evidence: String) -> Self {
        let verdict = if fault.is_some() { Verdict::Failed } else { Verdict::Passed };
        Self { name: name.to_owned(), verdict, detail: fault.unwrap_or(evidence) }
    }
}

pub const FLEET_CHECKS: [&str; 4] = [
    "every mirror equals its server's tree",
    "probes across nodes arrive once and in order",
    "no server is over its seats",
    "no player is on two servers",
];

#[derive(Default)]
pub struct Judge {
    /// Each node's latest inspection, whether or not it still answers.
    pub nodes: BTreeMap<String, pb::Inspection>,
    answering: BTreeSet<String>,
    /// The nodes that listened before any probe was sent.
    founders: Option<BTreeSet<String>>,
    seats: BTreeMap<String, u32>,
    crowded: Option<String>,
    /// When each set of visits that share a player was first seen together.
    overlaps: BTreeMap<Vec<String>, Duration>,
    doubled: Option<String>,
}

impl Judge {
    pub fn take(&mut self, at: Duration, nodes: Vec<pb::Inspection>) {
        self.answering = nodes.iter().map(|node| node.node_id.clone()).collect();
        if nodes.iter().all(|node| node.probes_published == 0) || self.founders.is_none() {
            self.founders = Some(self.answering.clone());
        }
        for server in nodes.iter().flat_map(|node| &node.servers) {
            self.seats.insert(server.server_id.clone(), server.max_players);
            self.crowded = self.crowded.take().or(crowding(
                &server.server_id,
                server.players + server.reserved,
                server.max_players,
            ));
        }
        let mut visits = BTreeMap::<&str, Vec<String>>::new();
        for (visit, player) in nodes.iter().flat_map(|node| &node.visits) {
            visits.entry(player).or_default().push(visit.clone());
        }
        let before = std::mem::take(&mut self.overlaps);
        for (player, visits) in visits.into_iter().filter(|(_, visits)| visits.len() > 1) {
            let since = before.get(&visits).copied().unwrap_or(at);
            if at - since > OVERLAP {
                self.doubled = Some(format!("{player} had the visits {}", visits.join(" and ")));
            }
            self.overlaps.insert(visits, since);
        }
        self.nodes.extend(nodes.into_iter().map(|node| (node.node_id.clone(), node)));
    }

    /// Whether there is nothing left to wait for: every probe has arrived and no visits overlap.
    pub fn is_settled(&self) -> bool {
        self.overlaps.is_empty() && self.missing_probes().is_none()
    }

    pub fn is_deserted(&self) -> bool {
        self.answering.is_empty()
    }

    pub fn checks(&self, tally: &Tally) -> [Check; 4] {
        let mirrors = match (tally.mirrors_wrong, tally.mirrors_checked) {
            (_, 0) => Some("no mirror could be checked".to_owned()),
            (0, _) => None,
            (wrong, checked) => Some(format!("{wrong} of {checked} audits found a difference")),
        };
        let heard = self.nodes.values().flat_map(|node| node.probes_heard.values());
        let heard: u64 = heard.map(|heard| (heard.last + 1).saturating_sub(heard.first)).sum();
        let gaps: u64 = self.nodes.values().map(|node| node.gaps).sum();
        let mut probes = Check::new(
            FLEET_CHECKS[1],
            self.broken_probes().or(self.missing_probes()),
            format!("{heard} deliveries, {gaps} gaps"),
        );
        if heard == 0 && probes.verdict == Verdict::Passed {
            (probes.verdict, probes.detail) = (Verdict::Skipped, "it needs two nodes".to_owned());
        }
        let seen_crowded = tally
            .crowds
            .iter()
            .find_map(|(id, &players)| crowding(id, players, *self.seats.get(id)?));
        let lasting = self
            .overlaps
            .keys()
            .next()
            .map(|it| format!("the visits {} did not end", it.join(" and ")));
        [
            Check::new(FLEET_CHECKS[0], mirrors, format!("{} audits", tally.mirrors_checked)),
            probes,
            Check::new(
                FLEET_CHECKS[2],
                self.crowded.clone().or(seen_crowded),
                format!("servers seen: {}", self.seats.len()),
            ),
            Check::new(
                FLEET_CHECKS[3],
                self.doubled.clone().or(lasting),
                format!("nodes seen: {}", self.nodes.len()),
            ),
        ]
    }

    fn is_founder(&self, node_id: &str) -> bool {
        self.founders.iter().any(|founders| founders.contains(node_id))
    }

    fn broken_probes(&self) -> Option<String> {
        self.nodes.iter().find_map(|(listener, node)| {
            let is_founder = self.is_founder(listener);
            let (from, _) = node
                .probes_heard
                .iter()
                .find(|(_, it)| it.out_of_step > 0 || (is_founder && it.first != 1))?;
            Some(format!("{listener} lost, repeated or reordered probes from {from}"))
        })
    }

    fn missing_probes(&self) -> Option<String> {
        // A node that drained owes all that it published. One that crashed does not.
        let has_drained = |id: &&String| self.nodes[*id].is_draining;
        let owing =
            || self.nodes.keys().filter(|id| self.answering.contains(*id) || has_drained(id));
        let mut pairs = self.answering.iter().flat_map(|a| owing().map(move |b| (a, b)));
        pairs.find_map(|(listener, from)| {
            let last = self.nodes[listener].probes_heard.get(from).map_or(0, |heard| heard.last);
            let published = self.nodes[from].probes_published;
            // A node that came after the last probe has missed nothing.
            let was_there = match self.answering.contains(from) {
                true => self.nodes[listener].probes_published > 0,
                false => last > 0 || self.is_founder(listener),
            };
            (listener != from && was_there && last < published)
                .then(|| format!("{listener} heard {last} of the {published} probes from {from}"))
        })
    }
}

fn crowding(server_id: &str, players: u32, seats: u32) -> Option<String> {
    (players > seats).then(|| format!("{server_id} had {players} players in {seats} seats"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn healthy() -> (Vec<pb::Inspection>, Tally) {
        let node = |id: &str, other: &str| pb::Inspection {
            node_id: id.into(),
            servers: vec![pb::ServerInfo {
                server_id: format!("{id}-1"),
                players: 2,
                max_players: 2,
                ..Default::default()
            }],
            visits: [(format!("{id}-1.1"), format!("player of {id}"))].into(),
            probes_published: 9,
            probes_heard: [(other.into(), pb::ProbesHeard { first: 1, last: 9, out_of_step: 0 })]
                .into(),
            ..Default::default()
        };
        (vec![node("a", "b"), node("b", "a")], Tally { mirrors_checked: 4, ..Tally::default() })
    }

    /// The positions of the checks that fail after `fault` has lasted for some seconds of a run.
    fn failing(seconds: u64, fault: fn(&mut pb::Inspection, &mut Tally)) -> Vec<usize> {
        let (mut judge, (mut nodes, mut tally)) = (Judge::default(), healthy());
        fault(&mut nodes[0], &mut tally);
        (0..=seconds).for_each(|at| judge.take(Duration::from_secs(at), nodes.clone()));
        if seconds > 0 {
            judge.take(Duration::from_secs(seconds + 1), healthy().0);
        }
        (0..4).filter(|&index| judge.checks(&tally)[index].verdict == Verdict::Failed).collect()
    }

    fn probes(node: &mut pb::Inspection) -> &mut pb::ProbesHeard {
        node.probes_heard.get_mut("b").unwrap()
    }

    #[test]
    fn each_check_fails_when_its_thing_is_broken_and_only_then() {
        assert_eq!(failing(0, |_, _| {}), [0; 0]);
        assert_eq!(failing(0, |_, tally| tally.mirrors_wrong = 1), [0]);
        assert_eq!(failing(0, |_, tally| tally.mirrors_checked = 0), [0]);
        assert_eq!(failing(0, |node, _| probes(node).out_of_step = 1), [1]);
        assert_eq!(failing(0, |node, _| probes(node).first = 2), [1]);
        assert_eq!(failing(0, |node, _| probes(node).last = 8), [1]);
        assert_eq!(failing(0, |node, _| node.probes_heard.clear()), [1]);
        assert_eq!(failing(1, |node, _| node.servers[0].reserved = 1), [2]);
        assert_eq!(failing(0, |_, tally| tally.crowds = [("b-1".into(), 3)].into()), [2]);
    }

    #[test]
    fn the_last_probes_of_a_node_that_has_gone_are_owed_only_if_it_drained() {
        for (is_draining, verdict) in [(true, Verdict::Failed), (false, Verdict::Passed)] {
            let (mut judge, (mut nodes, tally)) = (Judge::default(), healthy());
            (nodes[1].probes_published, nodes[1].is_draining) = (10, is_draining);
            judge.take(Duration::ZERO, nodes.clone());
            judge.take(Duration::from_secs(1), nodes[..1].into());
            assert_eq!(judge.checks(&tally)[1].verdict, verdict);
        }
    }

    #[test]
    fn two_sessions_of_one_player_fail_only_if_they_last() {
        let double: fn(&mut pb::Inspection, &mut Tally) =
            |node, _| drop(node.visits.insert("a-1.2".into(), "player of b".into()));
        assert_eq!(
            [failing(5, double), failing(11, double), failing(0, double)],
            [vec![], vec![3], vec![3]]
        );
    }
}
