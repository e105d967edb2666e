//! What the keeper knows of one server: its lease, and the calls that it has yet to answer.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;

use super::RETRY;
use crate::{
    Answer, Call, Commit, Event, Failure, Fence, Found, Grants, Key, MailQuery, Obstacle,
    Operation, Query, Refusal, Request, Turn,
};

/// How long a lock that another server has is asked for.
const LOCK_WAIT: Duration = Duration::from_secs(20);
/// How soon a row that would not be unlocked is tried again.
const UNLOCK_RETRY: Duration = Duration::from_secs(2);

/// How many queries one operation takes.
const MAX_QUERIES: usize = 64;

/// A server has at most one operation of each kind under way, and never a locking beside a commit,
/// since one would only wait for the other in the database.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Work {
    Read,
    Query,
    Lock,
    Commit,
}

impl Work {
    pub fn uses_lease(self) -> bool {
        matches!(self, Self::Lock | Self::Commit)
    }
}

struct PendingCommit {
    call: Call,
    number: i64,
    commit: Arc<Commit>,
}

#[derive(Default)]
pub struct Server {
    pub fence: Option<Fence>,
    /// Whether the server has ended, so that its lease is to be retired.
    pub is_closed: bool,
    /// For the server, in order.
    pub events: Vec<Event>,
    pub mail: BTreeMap<Call, MailQuery>,
    losses: u64,
    last_turn: i64,
    /// How many keys it has locked.
    held: usize,
    /// When each kind of work may next start, if there is any to do.
    due: BTreeMap<Work, Duration>,
    /// When each kind of work that has failed may be tried again, whatever is asked meanwhile.
    retry_at: BTreeMap<Work, Duration>,
    running: BTreeSet<Work>,
    unread: Vec<(Call, Key)>,
    being_read: Vec<(Call, Key)>,
    unasked: Vec<(Call, Query)>,
    being_asked: Vec<Call>,
    /// Each key that is wanted, by whom, and until when.
    wanted: BTreeMap<Key, (Call, Duration)>,
    /// Keys that may be locked, though the server has not been told that they are or has let go of them.
    unclaimed: BTreeSet<Key>,
    commit: Option<PendingCommit>,
}

impl Server {
    pub fn request(&mut self, call: Call, request: Request, now: Duration) {
        let work = match request {
            Request::Read(key) => {
                self.unread.push((call, key));
                Work::Read
            }
            Request::Query(query) => {
                self.unasked.push((call, query));
                Work::Query
            }
            Request::Lock(key) => {
                self.wanted.insert(key, (call, now + LOCK_WAIT));
                Work::Lock
            }
            Request::Commit(commit) if commit.losses == self.losses => {
                let (number, commit) = (self.next_turn(), Arc::new(commit));
                self.commit = Some(PendingCommit { call, number, commit });
                Work::Commit
            }
            Request::Commit(_) => return,
            Request::Mail(query) => return drop(self.mail.insert(call, query)),
            Request::Cancel => return drop(self.mail.remove(&call)),
        };
        self.schedule(work, now);
    }

    pub fn close(&mut self) {
        self.is_closed = true;
        self.due.clear();
        self.mail.clear();
    }

    pub fn is_running(&self) -> bool {
        !self.running.is_empty()
    }

    pub fn has_work(&self) -> bool {
        !self.due.is_empty()
    }

    pub fn needs_lease(&self) -> bool {
        self.fence.is_none() && self.due.keys().any(|work| work.uses_lease())
    }

    pub fn is_using_lease(&self) -> bool {
        self.running.iter().any(|work| work.uses_lease())
    }

    /// The work that has been due for longest, of what nothing but the time keeps from starting.
    pub fn next_work(&self) -> Option<(Duration, Work)> {
        let can_start = |work: &Work| match work {
            Work::Read | Work::Query => !self.running.contains(work),
            Work::Lock | Work::Commit => self.fence.is_some() && !self.is_using_lease(),
        };
        self.due.iter().filter(|(work, _)| can_start(work)).map(|(work, due)| (*due, *work)).min()
    }

    /// Gives `None` if the work's calls have been answered in the meantime.
    pub fn start(&mut self, work: Work) -> Option<Operation> {
        self.due.remove(&work);
        let operation = match work {
            Work::Read if !self.unread.is_empty() => {
                self.being_read = std::mem::take(&mut self.unread);
                Operation::Read(self.being_read.iter().map(|(_, key)| key.clone()).collect())
            }
            Work::Query if !self.unasked.is_empty() => {
                let queries;
                (self.being_asked, queries) =
                    self.unasked.drain(..self.unasked.len().min(MAX_QUERIES)).unzip();
                Operation::Query(self.fence.unwrap_or(Fence(0)), queries)
            }
            Work::Lock if self.has_keys_to_settle() => {
                let take = BTreeSet::from_iter(self.wanted.keys().cloned());
                let free = &self.unclaimed - &take;
                self.unclaimed.extend(take.iter().cloned());
                let turn = Turn { fence: self.fence?, number: self.next_turn() };
                Operation::Lock { turn, take, free }
            }
            Work::Commit => {
                let PendingCommit { number, commit, .. } = self.commit.as_ref()?;
                Operation::Commit(Turn { fence: self.fence?, number: *number }, commit.clone())
            }
            Work::Read | Work::Query | Work::Lock => return None,
        };
        self.running.insert(work);
        Some(operation)
    }

    pub fn finish_read(&mut self, values: &BTreeMap<Key, Bytes>) {
        self.running.remove(&Work::Read);
        for (call, key) in self.being_read.drain(..) {
            self.events.push(Event::Answered(call, Ok(Answer::Value(values.get(&key).cloned()))));
        }
    }

    pub fn finish_query(&mut self, found: Vec<Found>, now: Duration) {
        self.running.remove(&Work::Query);
        let answers = self.being_asked.drain(..).zip(found);
        self.events.extend(answers.map(|(call, it)| Event::Answered(call, Ok(Answer::Found(it)))));
        if !self.unasked.is_empty() {
            self.schedule(Work::Query, now);
        }
    }

    pub fn finish_lock(&mut self, grants: Grants, still_locked: BTreeSet<Key>, now: Duration) {
        self.running.remove(&Work::Lock);
        self.unclaimed.clear();
        for (key, grant) in grants {
            let Some(&(call, deadline)) = self.wanted.get(&key) else {
                self.unclaimed.extend(grant.is_ok().then_some(key));
                continue;
            };
            let answer = match grant {
                Ok(value) => Ok(Answer::Value(value)),
                Err(Obstacle::Rejected) => Err(Failure::Rejected(key.clone())),
                Err(_) if now >= deadline => Err(Failure::Locked(key.clone())),
                Err(_) => continue,
            };
            self.held += usize::from(answer.is_ok());
            self.wanted.remove(&key);
            self.events.push(Event::Answered(call, answer));
        }
        if self.has_keys_to_settle() {
            self.schedule(Work::Lock, now + RETRY);
        }
        self.unlock_later(still_locked, now + UNLOCK_RETRY);
    }

    /// Takes the keys that are still locked, or the refusal.
    pub fn finish_commit(&mut self, outcome: Result<BTreeSet<Key>, Refusal>, now: Duration) {
        self.running.remove(&Work::Commit);
        let Some(PendingCommit { call, commit, .. }) = self.commit.take() else { return };
        let answer = outcome.map_or_else(
            |it| Answer::Refused(it.into()),
            |still_locked| {
                self.held = self.held.saturating_sub(commit.released.len());
                self.unlock_later(still_locked, now);
                Answer::Committed
            },
        );
        self.events.push(Event::Answered(call, Ok(answer)));
    }

    /// Hears that an operation has ended with no outcome. A commit is tried again as it was.
    pub fn fail(&mut self, work: Work, now: Duration) {
        self.running.remove(&work);
        self.report_unreachable(work);
        self.retry_at.insert(work, now + RETRY);
        self.due.remove(&work);
        self.schedule(work, now);
    }

    /// Tells those who wait for this kind of work that the database does not answer.
    pub fn report_unreachable(&mut self, work: Work) {
        let calls: Vec<_> = match work {
            Work::Read => {
                self.being_read.drain(..).chain(self.unread.drain(..)).map(|it| it.0).collect()
            }
            Work::Query => {
                self.being_asked.drain(..).chain(self.unasked.drain(..).map(|it| it.0)).collect()
            }
            Work::Lock => std::mem::take(&mut self.wanted).into_values().map(|it| it.0).collect(),
            Work::Commit => {
                return self.events.extend(self.commit.as_ref().map(|_| Event::CommitDelayed));
            }
        };
        let refuse = |call| Event::Answered(call, Err(Failure::Unreachable));
        self.events.extend(calls.into_iter().map(refuse));
    }

    /// Hears that the lease has been revoked, and gives how many sessions end with it. The keys that
    /// are still wanted are asked for under a new lease.
    pub fn lose(&mut self, now: Duration) -> usize {
        (self.fence, self.commit) = (None, None);
        self.losses += 1;
        self.running.retain(|work| !work.uses_lease());
        self.due.retain(|work, _| !work.uses_lease());
        self.unclaimed.clear();
        self.mail.clear();
        self.events.push(Event::Lost);
        if self.has_keys_to_settle() {
            self.schedule(Work::Lock, now);
        }
        std::mem::take(&mut self.held)
    }

    fn unlock_later(&mut self, keys: BTreeSet<Key>, at: Duration) {
        if !keys.is_empty() {
            self.unclaimed.extend(keys);
            self.schedule(Work::Lock, at);
        }
    }

    fn has_keys_to_settle(&self) -> bool {
        !self.wanted.is_empty() || !self.unclaimed.is_empty()
    }

    fn schedule(&mut self, work: Work, at: Duration) {
        let at = self.retry_at.get(&work).map_or(at, |retry_at| at.max(*retry_at));
        if !self.is_closed {
            self.due.entry(work).and_modify(|due| *due = at.min(*due)).or_insert(at);
        }
    }

    fn next_turn(&mut self) -> i64 {
        self.last_turn += 1;
        self.last_turn
    }
}
