//! Finds seats elsewhere for players, when a script transfers them and when the server drains.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use outrigger_proto::{self as pb, VisitNumber};
use tonic::{Code, Status};

use super::protocol::MoveId;
use crate::calls::CallKey;

/// How long a drain waits before it looks again for seats that it did not find.
const RETRY_DELAY: Duration = Duration::from_secs(1);

/// One request for seats.
pub struct Move {
    pub party: Vec<VisitNumber>,
    /// Where the party is to go. It does not list them.
    pub target: pb::ReserveRequest,
    /// The script that asked. With none, the server is being emptied.
    pub call: Option<CallKey>,
    /// The groups that are to be moved after this one, last first.
    later: Vec<Vec<VisitNumber>>,
}

#[derive(Default)]
pub struct Moves {
    last_id: u64,
    asked: BTreeMap<MoveId, Move>,
    unasked: Vec<Move>,
    /// The players for whom seats are being found, or have been.
    moving: BTreeSet<VisitNumber>,
    retry_at: Option<Instant>,
}

impl Moves {
    pub fn is_moving(&self, visit: VisitNumber) -> bool {
        self.moving.contains(&visit)
    }

    pub fn forget(&mut self, visit: VisitNumber) {
        self.moving.remove(&visit);
    }

    pub fn begin(
        &mut self,
        party: Vec<VisitNumber>,
        target: pb::ReserveRequest,
        call: Option<CallKey>,
    ) {
        self.moving.extend(&party);
        self.unasked.push(Move { party, target, call, later: Vec::new() });
    }

    /// Looks for seats for all of `players` who are not on their way yet.
    pub fn evacuate(
        &mut self,
        now: Instant,
        players: impl Iterator<Item = VisitNumber>,
        target: pb::ReserveRequest,
    ) {
        let party = Vec::from_iter(players.filter(|it| !self.is_moving(*it)));
        if !party.is_empty() && self.retry_at.is_none_or(|at| now >= at) {
            self.begin(party, target, None);
        }
    }

    /// The next request to make. It leaves out those who have no identity, since they have left.
    pub fn poll_request(
        &mut self,
        identity: impl Fn(&VisitNumber) -> Option<pb::Identity>,
    ) -> Option<(MoveId, pb::TransferRequest)> {
        loop {
            let mut next = self.unasked.pop()?;
            let party;
            (next.party, party) =
                next.party.iter().filter_map(|it| Some((*it, identity(it)?))).unzip();
            if next.party.is_empty() && next.call.is_none() {
                self.go_on(next.target, next.later);
                continue;
            }
            let seats = Some(pb::ReserveRequest { party, ..next.target.clone() });
            let request =
                pb::TransferRequest { seats, draining: next.call.is_none(), ..Default::default() };
            self.last_id += 1;
            self.asked.insert(MoveId(self.last_id), next);
            return Some((MoveId(self.last_id), request));
        }
    }

    /// Hears how a request went, and gives it back. In a drain, a group that fits nowhere is halved.
    pub fn conclude(&mut self, now: Instant, id: MoveId, failure: Option<&Status>) -> Option<Move> {
        let mut done = self.asked.remove(&id)?;
        let mut later = std::mem::take(&mut done.later);
        match failure.map(Status::code) {
            None => {}
            Some(Code::ResourceExhausted) if done.call.is_none() && done.party.len() > 1 => {
                let (first, second) = done.party.split_at(done.party.len() / 2);
                later.extend([second.to_vec(), first.to_vec()]);
            }
            Some(_) => {
                let staying = later.drain(..).flatten().chain(done.party.iter().copied());
                staying.for_each(|visit| self.forget(visit));
                self.retry_at = done.call.is_none().then_some(now + RETRY_DELAY).or(self.retry_at);
            }
        }
        self.go_on(done.target.clone(), later);
        Some(done)
    }

    fn go_on(&mut self, target: pb::ReserveRequest, mut later: Vec<Vec<VisitNumber>>) {
        if let Some(party) = later.pop() {
            self.unasked.push(Move { party, target, call: None, later });
        }
    }
}
