//! A database in memory, for simulations. Tests check that the real ones do just as it does.

mod boards;
mod services;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use bytes::Bytes;

use crate::{
    Commit, Expected, Fence, Found, KeeperId, Key, LEASE_TIME, Lease, Letter, MAILBOX_SIZE, MailId,
    MailQuery, Obstacle, Operation, Outcome, Query, Refusal, Turn,
};
use boards::Boards;
use services::ServiceTables;

#[derive(Default)]
pub struct MemoryDatabase {
    pub values: BTreeMap<Key, Bytes>,
    pub mail: Vec<(Key, Letter)>,
    pub leases: BTreeMap<Fence, LeaseRow>,
    pub services: ServiceTables,
    boards: Boards,
    holders: BTreeMap<Key, Fence>,
    nodes: BTreeMap<KeeperId, Duration>,
    last_fence: i64,
    last_letter: i64,
}

pub struct LeaseRow {
    node: KeeperId,
    last_lock: i64,
    pub last_commit: i64,
    was_accepted: bool,
}

impl MemoryDatabase {
    pub fn execute(&mut self, operation: &Operation, now: Duration) -> Outcome {
        match operation {
            Operation::Open(node, count) => {
                self.nodes.insert(*node, now + LEASE_TIME);
                let fences: BTreeSet<_> =
                    (1..=*count as i64).map(|n| Fence(self.last_fence + n)).collect();
                self.last_fence += *count as i64;
                let row =
                    || LeaseRow { node: *node, last_lock: 0, last_commit: 0, was_accepted: false };
                self.leases.extend(fences.iter().map(|fence| (*fence, row())));
                Outcome::Leases(fences)
            }
            Operation::Renew(node, lasts) => {
                self.nodes.insert(*node, now + *lasts);
                Outcome::Leases(
                    self.leases.iter().filter(|it| it.1.node == *node).map(|it| *it.0).collect(),
                )
            }
            Operation::Retire(_, fences) => {
                self.leases.retain(|fence, _| !fences.contains(fence));
                Outcome::Done
            }
            Operation::Revoke(fences) => {
                self.leases
                    .retain(|fence, it| !fences.contains(fence) || self.nodes[&it.node] >= now);
                Outcome::Done
            }
            Operation::Read(keys) => {
                let value = |key: &Key| Some((key.clone(), self.values.get(key)?.clone()));
                Outcome::Values(keys.iter().filter_map(value).collect())
            }
            Operation::Lock { turn, take, free } => self.lock(*turn, take, free, now),
            Operation::Commit(turn, commit) => self.commit(*turn, commit, now),
            Operation::FindMail(queries) => {
                let find = |query: &MailQuery| {
                    let letters =
                        self.mail.iter().filter(|(to, _)| *to == query.key).map(|it| it.1.clone());
                    letters
                        .filter(|it| {
                            !query.taken.contains(&it.id)
                                && !query.held_senders.contains(&it.sender)
                        })
                        .collect()
                };
                Outcome::Mail(queries.iter().map(find).collect())
            }
            Operation::Query(fence, queries) => {
                Outcome::Found(queries.iter().map(|it| self.find(it, *fence, now)).collect())
            }
        }
    }

    /// The key's JSON, or `nil`.
    pub fn get(&self, store: &str, key: &str) -> &str {
        let key = Key { store: store.to_owned(), key: key.to_owned() };
        self.values.get(&key).and_then(|json| str::from_utf8(json).ok()).unwrap_or("nil")
    }

    pub fn holder(&self, key: &Key, now: Duration) -> Option<Lease> {
        let fence = *self.holders.get(key)?;
        Some(Lease { fence, has_lapsed: self.nodes[&self.leases.get(&fence)?.node] < now })
    }

    pub fn put(&mut self, key: &Key, value: Option<Bytes>) {
        match value {
            Some(value) => drop(self.values.insert(key.clone(), value)),
            None => drop(self.values.remove(key)),
        }
    }

    pub fn post(&mut self, to: &Key, sender: Fence, json: Bytes) {
        self.last_letter += 1;
        self.mail.push((to.clone(), Letter { id: MailId(self.last_letter), sender, json }));
    }

    fn lock(
        &mut self,
        turn: Turn,
        take: &BTreeSet<Key>,
        free: &BTreeSet<Key>,
        now: Duration,
    ) -> Outcome {
        let Some(lease) = self.leases.get_mut(&turn.fence) else { return Outcome::Revoked };
        if lease.last_lock < turn.number {
            lease.last_lock = turn.number;
            self.holders.retain(|key, fence| *fence != turn.fence || !free.contains(key));
            for key in take {
                if self.holder(key, now).is_none() {
                    self.holders.insert(key.clone(), turn.fence);
                }
            }
        }
        let grant = |key| match self.holder(key, now) {
            Some(lease) if lease.fence == turn.fence => Ok(self.values.get(key).cloned()),
            other => Err(other.map_or(Obstacle::Busy, Obstacle::Held)),
        };
        let grants = take.iter().map(|key| (key.clone(), grant(key))).collect();
        Outcome::Grants { grants, still_locked: self.held_of(free, turn.fence) }
    }

    fn commit(&mut self, turn: Turn, commit: &Commit, now: Duration) -> Outcome {
        let Some(lease) = self.leases.get(&turn.fence) else { return Outcome::Revoked };
        let is_repeat = lease.last_commit >= turn.number;
        if is_repeat && lease.was_accepted {
            return Outcome::Committed { still_locked: self.held_of(&commit.released, turn.fence) };
        }
        let mut refusal = Refusal::default();
        for (key, write) in &commit.writes {
            let value = self.values.get(key).cloned();
            let obstacle = match (self.holder(key, now), &write.expected) {
                (Some(lease), _) => Obstacle::Held(lease),
                (None, Expected::Value(expected)) if *expected != value => Obstacle::Changed(value),
                _ if is_repeat => Obstacle::Busy,
                _ => continue,
            };
            refusal.writes.insert(key.clone(), obstacle);
        }
        for (key, needed) in commit.room_needed() {
            let room =
                MAILBOX_SIZE.saturating_sub(self.mail.iter().filter(|it| it.0 == *key).count());
            refusal.full.extend((needed > room).then(|| (key.clone(), room)));
        }
        // A database makes no new board for a repeat, so it has no order to hold one to.
        refusal.misordered = self.boards.misordered(&commit.boards, !is_repeat);
        let is_accepted = !is_repeat && refusal == Refusal::default();
        if let Some(lease) = self.leases.get_mut(&turn.fence).filter(|_| !is_repeat) {
            (lease.last_commit, lease.was_accepted) = (turn.number, is_accepted);
        }
        if !is_accepted {
            return Outcome::Refused(refusal);
        }
        for (key, data) in &commit.sessions {
            if self.holders.get(key) == Some(&turn.fence) {
                self.put(key, (!data.is_nil()).then(|| data.to_json()));
            }
        }
        self.holders.retain(|key, fence| *fence != turn.fence || !commit.released.contains(key));
        commit.writes.iter().for_each(|(key, write)| self.put(key, write.value.clone()));
        self.mail.retain(|(_, letter)| !commit.taken.contains(&letter.id));
        commit
            .mail
            .iter()
            .for_each(|letter| self.post(&letter.to, turn.fence, letter.json.clone()));
        self.services.apply(&commit.services, turn.fence, now);
        self.boards.apply(&commit.boards);
        Outcome::Committed { still_locked: BTreeSet::new() }
    }

    fn find(&self, query: &Query, asker: Fence, now: Duration) -> Found {
        let services = &self.services;
        match query {
            Query::Survey => {
                let expiry = |fence| self.leases.get(&fence).map(|lease| self.nodes[&lease.node]);
                Found::Survey(services.survey(asker, &expiry, now))
            }
            Query::Due { after, until } => Found::Due(services.due(after, *until, asker)),
            Query::Data(keys) => {
                Found::Data(keys.iter().map(|it| services.data.get(it).cloned()).collect())
            }
            Query::Recall(ids) => {
                Found::Recalled(ids.iter().map(|id| services.recall(id)).collect())
            }
            Query::ServiceKeys(from) => Found::Names(services.keys(from)),
            Query::Timers(key) => Found::Timers(services.timers_of(key)),
            Query::Keys { from, prefix, limit } => {
                let later = self.values.range(from..).map(|(key, _)| key);
                let keys = later.filter(|it| it.store == from.store && it.key.starts_with(prefix));
                Found::Names(keys.take(*limit as usize).map(|it| it.key.clone()).collect())
            }
            Query::Boards(from) => Found::Boards(self.boards.list(from)),
            Query::Rows(name, window) => Found::Rows(self.boards.read(name, window)),
        }
    }

    fn held_of(&self, keys: &BTreeSet<Key>, fence: Fence) -> BTreeSet<Key> {
        keys.iter().filter(|key| self.holders.get(key) == Some(&fence)).cloned().collect()
    }
}
