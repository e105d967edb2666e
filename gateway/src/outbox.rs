//! What this gateway's own nodes have reported and the directory has yet to hear, with no I/O.

use std::collections::{HashMap, VecDeque};
use std::time::{Duration, Instant};

use outrigger_broker::{Changes, Claim};
use outrigger_proto::{self as pb, NodeId, VisitId};
use prost::Message;

use crate::feed;
use crate::view::LEASE;

/// Keeps each write from holding Redis up.
const CLAIMS_PER_WRITE: usize = 500;
/// So many departures are kept through an outage. The claims of any others expire.
const KEPT_RELEASES: usize = 100_000;
/// The pause between writes grows with the nodes, so that Redis's work grows only with what they say.
const PAUSE_PER_NODE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);

pub struct Outbox {
    writer: String,
    number: u64,
    nodes: HashMap<NodeId, Reporting>,
    claims: VecDeque<Claim>,
    releases: VecDeque<Claim>,
    has_failed: bool,
}

struct Reporting {
    heard: Instant,
    unwritten: Option<pb::NodeReport>,
    encoder: feed::Encoder,
    next_ack: pb::ReportAck,
}

impl Outbox {
    pub fn new(writer: String) -> Self {
        let (nodes, claims, releases) = Default::default();
        Self { writer, number: 0, nodes, claims, releases, has_failed: false }
    }

    /// Takes the players out of the report, and keeps them and a copy of the rest. The first report of a
    /// node's stream lists all its players.
    pub fn hear(
        &mut self,
        now: Instant,
        report: &mut pb::NodeReport,
        is_first: bool,
    ) -> pb::ReportAck {
        self.claims.extend(std::mem::take(&mut report.players).into_iter().map(claim));
        self.releases.extend(std::mem::take(&mut report.departed).into_iter().map(claim));
        let node = self.nodes.entry(report.id()).or_insert_with(|| {
            // A node that has been silent for long may have missed that a visit was superseded.
            let next_ack = pb::ReportAck { wants_players: !is_first, ..Default::default() };
            Reporting { heard: now, unwritten: None, encoder: feed::Encoder::default(), next_ack }
        });
        if is_first {
            // Another gateway may have had its last report.
            node.encoder = feed::Encoder::default();
        }
        (node.heard, node.unwritten) = (now, Some(report.clone()));
        pb::ReportAck {
            unshared: self.has_failed,
            revision: pb::FLEET_REVISION,
            ..std::mem::take(&mut node.next_ack)
        }
    }

    /// Has a visit ended, if its node reports to this gateway.
    pub fn supersede(&mut self, visit: String) {
        if let Some(node) = self.nodes.get_mut(&VisitId::new(&visit).server().node()) {
            node.next_ack.superseded.push(visit);
        }
    }

    /// Follow it with [`Outbox::written`].
    pub fn next_changes(&mut self, now: Instant) -> Option<Changes> {
        let mut entry = pb::FeedEntry::default();
        self.nodes.retain(|_, node| now < node.heard + LEASE);
        for node in self.nodes.values_mut() {
            node.unwritten.take().into_iter().for_each(|it| node.encoder.add(now, it, &mut entry));
        }
        let claims = Vec::from_iter(self.claims.drain(..self.claims.len().min(CLAIMS_PER_WRITE)));
        // A release must not get ahead of its claim.
        let room = if self.claims.is_empty() { CLAIMS_PER_WRITE } else { 0 };
        let releases = Vec::from_iter(self.releases.drain(..self.releases.len().min(room)));
        let entry = entry.encode_to_vec();
        if entry.is_empty() && claims.is_empty() && releases.is_empty() {
            return None;
        }
        self.number += 1;
        Some(Changes {
            writer: self.writer.clone(),
            number: self.number,
            entry: entry.into(),
            claims,
            releases,
        })
    }

    /// Takes the directory's answer, if it gave one. Returns how long to wait before the next write.
    pub fn written(&mut self, changes: Changes, was_whole: Option<bool>) -> Duration {
        self.has_failed = was_whole.is_none();
        if self.has_failed {
            // The next write that works will find a number missing, and ask for all the players. That
            // restores the claims, but would not say who has left.
            self.number += 1;
            self.claims.clear();
            self.releases.extend(changes.releases);
            self.releases.truncate(KEPT_RELEASES);
        }
        for node in self.nodes.values_mut().filter(|_| was_whole != Some(true)) {
            node.encoder = feed::Encoder::default();
            node.next_ack.wants_players = !self.has_failed;
        }
        match self.claims.len().max(self.releases.len()) {
            _ if self.has_failed => LONGEST_PAUSE,
            CLAIMS_PER_WRITE.. => Duration::ZERO,
            _ => LONGEST_PAUSE.min(PAUSE_PER_NODE * self.nodes.len() as u32),
        }
    }
}

pub fn claim(presence: pb::Presence) -> Claim {
    Claim { key: presence.player_id, holder: presence.visit, since: presence.since }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hear(outbox: &mut Outbox, now: Instant, departed: &[&str], is_first: bool) -> pb::ReportAck {
        let presence = |id: &&str| pb::Presence { player_id: id.to_string(), ..Default::default() };
        let departed = departed.iter().map(presence).collect();
        outbox.hear(
            now,
            &mut pb::NodeReport { node_id: "a".into(), departed, ..Default::default() },
            is_first,
        )
    }

    #[test]
    fn a_node_that_was_silent_past_its_lease_is_asked_for_its_players() {
        let (mut outbox, now) = (Outbox::new(String::new()), Instant::now());
        assert!(!hear(&mut outbox, now, &[], true).wants_players);
        assert!(!hear(&mut outbox, now, &[], false).wants_players);
        outbox.next_changes(now + LEASE);
        assert!(hear(&mut outbox, now + LEASE, &[], false).wants_players);
    }

    #[test]
    fn after_a_failed_write_departures_are_written_again_and_the_players_are_asked_for() {
        let (mut outbox, now) = (Outbox::new(String::new()), Instant::now());
        hear(&mut outbox, now, &["ann"], true);
        let failed = outbox.next_changes(now).unwrap();
        outbox.written(failed, None);
        let next = outbox.next_changes(now).unwrap();
        assert_eq!((next.number, &*next.releases[0].key), (3, "ann"));
        outbox.written(next, Some(false));
        assert!(hear(&mut outbox, now, &[], false).wants_players);
    }
}
