//! What calls have done, from when they end until it is durable.
//!
//! There is one commit at a time, and all that ends meanwhile goes in the next. So the slower the
//! database is, the more calls share a commit.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Unbounded};

use bytes::Bytes;
use outrigger_proto::outcome::Kind;
use outrigger_store_core::{
    BoardChange, Commit, KeyChanges, OutgoingLetter, Refusal, ServiceCallId, ServiceKey,
};

/// A commit takes no more keys once it has this many bytes, and no call begins while so many wait.
const COMMIT_BYTES: usize = 16 << 20;

/// One key's share of a commit.
#[derive(Default)]
pub struct Share {
    pub changes: KeyChanges,
    /// A schedule's timer, which is on another key.
    pub others: Vec<(ServiceKey, KeyChanges)>,
    pub mail: Vec<OutgoingLetter>,
    pub boards: Vec<BoardChange>,
    /// These go out once the commit is made.
    pub published: Vec<(String, Bytes)>,
    pub answers: Vec<(ServiceCallId, Kind)>,
}

#[derive(Default)]
pub struct Unsaved {
    waiting: BTreeMap<ServiceKey, Share>,
    waiting_bytes: usize,
    committing: BTreeMap<ServiceKey, Share>,
    /// A commit begins where the last left off, so that a backlog starves no key.
    last_taken: Option<ServiceKey>,
}

impl Share {
    pub fn has_changes(&self) -> bool {
        self.changes.sizes().next().is_some()
    }

    fn bytes(&self) -> usize {
        let mail = self.mail.iter().map(|letter| letter.json.len());
        let published = self.published.iter().map(|(_, json)| json.len());
        let boards = self.boards.iter().map(BoardChange::size);
        let answers = self.answers.iter().map(|(_, outcome)| outcome.encoded_len());
        self.changes.sizes().chain(mail).chain(published).chain(boards).chain(answers).sum()
    }

    fn append(&mut self, mut later: Self) {
        self.changes.data = later.changes.data.or(self.changes.data.take());
        self.changes.answers.extend(later.changes.answers);
        self.changes.timers.extend(later.changes.timers);
        self.others.append(&mut later.others);
        self.mail.append(&mut later.mail);
        self.boards.append(&mut later.boards);
        self.published.append(&mut later.published);
        self.answers.append(&mut later.answers);
    }
}

impl Unsaved {
    pub fn is_backed_up(&self) -> bool {
        self.waiting_bytes > COMMIT_BYTES
    }

    pub fn has(&self, key: &ServiceKey) -> bool {
        self.waiting.contains_key(key) || self.committing.contains_key(key)
    }

    pub fn has_changes_to(&self, key: &ServiceKey) -> bool {
        self.shares_of(key).any(Share::has_changes)
    }

    /// Whether a call has cancelled this timer, which the database may still have.
    pub fn cancels(&self, key: &ServiceKey, timer: &ServiceCallId) -> bool {
        self.shares_of(key).any(|share| matches!(share.changes.timers.get(timer), Some(None)))
    }

    pub fn keys(&self) -> impl Iterator<Item = &ServiceKey> {
        self.waiting.keys().chain(self.committing.keys())
    }

    /// Gives the share back if its answers can go out now. That takes a host that `is_sure` of its lease,
    /// and a key with nothing unsaved. A host that is not sure has a commit show that it still is the owner.
    pub fn add(&mut self, key: &ServiceKey, share: Share, is_sure: bool) -> Option<Share> {
        if is_sure && !share.has_changes() && !self.waiting.contains_key(key) {
            let Some(earlier) = self.committing.get_mut(key) else { return Some(share) };
            self.waiting_bytes += share.bytes();
            earlier.append(share);
            return None;
        }
        let earlier = self.waiting.entry(key.clone()).or_default();
        let replaced = earlier.changes.data.as_ref().filter(|_| share.changes.data.is_some());
        self.waiting_bytes =
            self.waiting_bytes + share.bytes() - replaced.map_or(0, |data| data.size());
        earlier.append(share);
        None
    }

    /// Adds what waits to a commit that is about to begin. Returns whether there was anything.
    pub fn begin_commit(&mut self, commit: &mut Commit) -> bool {
        let mut bytes = 0;
        while bytes < COMMIT_BYTES
            && let Some((key, share)) = self.take_next()
        {
            bytes += share.bytes();
            for (key, changes) in
                share.others.iter().map(|(key, it)| (key, it)).chain([(&key, &share.changes)])
            {
                let all = commit.services.keys.entry(key.clone()).or_default();
                all.data = changes.data.clone().or(all.data.take());
                all.answers.extend(changes.answers.clone());
                all.timers.extend(changes.timers.clone());
            }
            commit.mail.extend_from_slice(&share.mail);
            commit.boards.extend_from_slice(&share.boards);
            self.committing.insert(key, share);
        }
        self.waiting_bytes = self.waiting.values().map(Share::bytes).sum();
        !self.committing.is_empty()
    }

    pub fn end_commit(&mut self) -> BTreeMap<ServiceKey, Share> {
        std::mem::take(&mut self.committing)
    }

    /// Has the commit made again without the keys that the database refuses, and gives all that is unsaved of those.
    pub fn hear_refusal(&mut self, refusal: &Refusal) -> Vec<(ServiceKey, Share)> {
        let mut refused = Vec::new();
        for (key, mut share) in self.end_commit() {
            let is_refused = refusal.rejected_services.contains(&key)
                || share.others.iter().any(|(key, _)| refusal.rejected_services.contains(key))
                || share.boards.iter().any(|it| refusal.of_board(&it.board).is_some())
                || share.mail.iter().any(|letter| refusal.rejected_mail.contains(&letter.to));
            self.waiting.remove(&key).into_iter().for_each(|later| share.append(later));
            match is_refused {
                true => refused.push((key, share)),
                false => drop(self.waiting.insert(key, share)),
            }
        }
        self.waiting_bytes = self.waiting.values().map(Share::bytes).sum();
        refused
    }

    /// Gives the topics of the commit that was under way, which may have been made.
    pub fn abandon(&mut self) -> Vec<String> {
        let shares = std::mem::take(self).committing.into_values();
        shares.flat_map(|share| share.published).map(|(topic, _)| topic).collect()
    }

    fn take_next(&mut self) -> Option<(ServiceKey, Share)> {
        let later = self
            .last_taken
            .as_ref()
            .and_then(|last| self.waiting.range((Excluded(last), Unbounded)).next());
        self.last_taken = Some(later.or(self.waiting.first_key_value())?.0.clone());
        self.waiting.remove_entry(self.last_taken.as_ref()?)
    }

    fn shares_of(&self, key: &ServiceKey) -> impl Iterator<Item = &Share> {
        self.waiting.get(key).into_iter().chain(self.committing.get(key))
    }
}
