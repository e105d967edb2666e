//! What this gateway's own nodes have reported and the directory has yet to hear, with no I/O.

use std::collections::{HashMap, VecDeque};
use std::time::{Duration, Instant};

use outrigger_broker::{Changes, Claim, Written};
use outrigger_proto::{self as pb, NodeId, VisitId};
use prost::Message;

use crate::feed;
use crate::view::LEASE;

/// Keeps each write from holding Redis up.
const CLAIMS_PER_WRITE: usize = 500;
/// The pause between writes grows with the nodes, so that Redis's work grows only with what they say.
const PAUSE_PER_NODE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);

pub struct Outbox {
    writer: String,
    number: u64,
    nodes: HashMap<NodeId, Reporting>,
    claims: VecDeque<Claim>,
    releases: VecDeque<Claim>,
    superseded: Vec<String>,
    has_failed: bool,
}

struct Reporting {
    heard: Instant,
    unwritten: Option<pb::NodeReport>,
    written: feed::Written,
    next_ack: pb::ReportAck,
}

impl Outbox {
    pub fn new(writer: String) -> Self {
        let (nodes, claims, releases, superseded) = Default::default();
        Self { writer, number: 0, nodes, claims, releases, superseded, has_failed: false }
    }

    /// Takes the players out of the report, and keeps them and a copy of the rest.
    pub fn hear(&mut self, now: Instant, report: &mut pb::NodeReport) -> pb::ReportAck {
        self.claims.extend(std::mem::take(&mut report.players).into_iter().map(claim));
        self.releases.extend(std::mem::take(&mut report.departed).into_iter().map(claim));
        let node = self.nodes.entry(report.id()).or_insert_with(|| {
            let (written, next_ack) = Default::default();
            Reporting { heard: now, unwritten: None, written, next_ack }
        });
        (node.heard, node.unwritten) = (now, Some(report.clone()));
        pb::ReportAck {
            unshared: self.has_failed,
            revision: pb::FLEET_REVISION,
            ..std::mem::take(&mut node.next_ack)
        }
    }

    /// Makes the node's next report go into the feed whole, as another gateway may have had its last.
    pub fn start_afresh(&mut self, node: &NodeId) {
        self.nodes.entry(node.clone()).and_modify(|it| it.written = feed::Written::default());
    }

    /// Has a visit ended, whichever gateway its node reports to.
    pub fn supersede(&mut self, visit: String) {
        self.tell_node(&visit);
        self.superseded.push(visit);
    }

    /// Has a visit ended, if its node reports to this gateway.
    pub fn tell_node(&mut self, visit: &str) {
        if let Some(node) = self.nodes.get_mut(&VisitId::new(visit).server().node()) {
            node.next_ack.superseded.push(visit.to_owned());
        }
    }

    /// Follow it with [`Outbox::written`].
    pub fn next_changes(&mut self, now: Instant) -> Option<Changes> {
        let mut entry = pb::FeedEntry {
            superseded: std::mem::take(&mut self.superseded),
            ..Default::default()
        };
        self.nodes.retain(|_, node| now < node.heard + LEASE);
        for node in self.nodes.values_mut() {
            node.unwritten.take().into_iter().for_each(|it| node.written.add(now, it, &mut entry));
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
    pub fn written(&mut self, answer: Option<Written>) -> Duration {
        self.has_failed = answer.is_none();
        let Written { was_whole, losers } =
            answer.unwrap_or(Written { was_whole: false, losers: Vec::new() });
        losers.into_iter().for_each(|visit| self.supersede(visit));
        if self.has_failed {
            // The next write that works will find a number missing, and ask for all the players.
            self.number += 1;
            (self.claims, self.releases) = Default::default();
        }
        for node in self.nodes.values_mut().filter(|_| !was_whole) {
            node.written = feed::Written::default();
            node.next_ack.wants_players = !self.has_failed;
        }
        match self.claims.len().max(self.releases.len()) {
            CLAIMS_PER_WRITE.. => Duration::ZERO,
            _ => LONGEST_PAUSE.min(PAUSE_PER_NODE * self.nodes.len() as u32),
        }
    }
}

pub fn claim(presence: pb::Presence) -> Claim {
    Claim { key: presence.player_id, holder: presence.visit, since: presence.since }
}
