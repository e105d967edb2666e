//! One server's task, which takes its locks, renews their lease and saves its sessions.
//!
//! What cannot be saved is kept, merged with later checkpoints, and tried again. The merge is still
//! the sessions at one instant: the latest.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use outrigger_runtime::saved::{Answer, Call, Checkpoint, Event, Key};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender};
use tokio::time::{Instant, sleep, timeout_at};

use crate::link::Losses;
use crate::locks::{Fence, GRACE, Lease};
use crate::{Database, StoreError};

const RENEWAL: Duration = Duration::from_secs(2);
/// How soon a failure, or a lock that somebody has, is tried again.
const RETRY: Duration = Duration::from_millis(250);
const LOCK_WAIT: Duration = Duration::from_secs(20);

/// One tick's requests.
#[derive(Default)]
pub(crate) struct Orders {
    pub saves: Vec<(Call, Checkpoint)>,
    pub locks: Vec<(Call, Key)>,
}

pub(crate) struct Keeper {
    database: Arc<Database>,
    events: UnboundedSender<Event>,
    losses: Losses,
    /// There is a lease only while it is needed.
    fence: Option<Fence>,
    renewed: Instant,
    held: BTreeSet<Key>,
    unsaved: Checkpoint,
    savers: Vec<Call>,
    /// Each key that is wanted, by whom, and until when.
    wanted: BTreeMap<Key, (Call, Instant)>,
    /// When each lease that is in the way was first found expired, with no failure since.
    expired: BTreeMap<Fence, Instant>,
}

impl Keeper {
    pub fn new(database: Arc<Database>, events: UnboundedSender<Event>, losses: Losses) -> Self {
        let (held, unsaved, savers, wanted, expired) = Default::default();
        Self {
            database,
            events,
            losses,
            fence: None,
            renewed: Instant::now(),
            held,
            unsaved,
            savers,
            wanted,
            expired,
        }
    }

    /// Ends once the server has, and everything is saved or lost.
    pub async fn run(mut self, mut orders: UnboundedReceiver<Orders>) {
        let mut due = Instant::now() + RENEWAL;
        loop {
            match timeout_at(due, orders.recv()).await {
                Ok(Some(first)) => self.take(first),
                Ok(None) => return self.finish().await,
                Err(_is_due) => {}
            }
            while let Ok(more) = orders.try_recv() {
                self.take(more);
            }
            let has_worked = self.work().await.inspect_err(|error| self.fail(error)).is_ok();
            due = match self.fence {
                _ if !has_worked || !self.wanted.is_empty() => Instant::now() + RETRY,
                Some(_) => self.renewed + RENEWAL,
                None => Instant::now() + RENEWAL,
            };
        }
    }

    /// Locks with nothing to save are not worth waiting for, since they end with the lease.
    async fn finish(mut self) {
        while !self.unsaved.changed.is_empty() {
            if let Err(error) = self.save().await {
                self.fail(&error);
                sleep(RETRY).await;
            }
        }
        self.retire().await;
    }

    fn take(&mut self, orders: Orders) {
        for (call, Checkpoint { changed, released, spoilt }) in orders.saves {
            self.losses.add(spoilt);
            // The server may have made this before it heard that its locks were lost.
            self.unsaved
                .changed
                .extend(changed.into_iter().filter(|(key, _)| self.held.contains(key)));
            self.unsaved.released.extend(released.into_iter().filter(|key| self.held.remove(key)));
            self.savers.push(call);
        }
        self.wanted.extend(
            orders.locks.into_iter().map(|(call, key)| (key, (call, Instant::now() + LOCK_WAIT))),
        );
    }

    /// Saving comes first, so that a key which is released and wanted again is read as it was left.
    async fn work(&mut self) -> Result<(), StoreError> {
        self.save().await?;
        if !self.wanted.is_empty() {
            self.lock().await?;
        }
        if self.held.is_empty() && self.wanted.is_empty() {
            self.retire().await;
        }
        Ok(())
    }

    async fn save(&mut self) -> Result<(), StoreError> {
        let is_due = !self.unsaved.changed.is_empty()
            || !self.unsaved.released.is_empty()
            || self.renewed.elapsed() >= RENEWAL;
        if let Some(fence) = self.fence.filter(|_| is_due) {
            let began = Instant::now();
            self.database.save(fence, &self.unsaved).await?;
            self.renewed = began;
        }
        self.unsaved = Checkpoint::default();
        for call in std::mem::take(&mut self.savers) {
            self.answer(call, Ok(Answer::Done));
        }
        Ok(())
    }

    async fn lock(&mut self) -> Result<(), StoreError> {
        let fence = match self.fence {
            Some(fence) => fence,
            None => *self.fence.insert(self.database.new_lease().await?),
        };
        let grants = self.database.lock(fence, self.wanted.keys().cloned().collect()).await?;
        let (now, seen) = (Instant::now(), std::mem::take(&mut self.expired));
        for (key, grant) in grants {
            let answer = match grant {
                Ok(value) => {
                    self.held.insert(key.clone());
                    Ok(Answer::Value(value))
                }
                Err(_) if now >= self.wanted[&key].1 => {
                    Err(StoreError::Locked(key.clone()).for_scripts())
                }
                Err(Lease { fence, has_expired }) => {
                    self.expired.extend(
                        has_expired.then(|| (fence, seen.get(&fence).copied().unwrap_or(now))),
                    );
                    continue;
                }
            };
            if let Some((call, _)) = self.wanted.remove(&key) {
                self.answer(call, answer);
            }
        }
        for (&fence, _) in self.expired.iter().filter(|(_, since)| now >= **since + GRACE) {
            self.database.revoke(fence).await?;
        }
        Ok(())
    }

    /// The server hears this before any answer that follows it.
    fn lose(&mut self) {
        let sessions =
            self.held.iter().chain(self.unsaved.changed.keys()).collect::<BTreeSet<_>>().len();
        if sessions > 0 {
            tracing::error!(
                sessions,
                "another server has taken this one's locks; its changes since the last save are not kept"
            );
            self.losses.add(sessions);
        }
        (self.fence, self.held, self.unsaved) = Default::default();
        let _ = self.events.send(Event::Lost);
    }

    fn fail(&mut self, error: &StoreError) {
        let mut calls = std::mem::take(&mut self.savers);
        if let StoreError::Revoked = error {
            self.lose();
        } else {
            self.expired.clear();
            for (key, (call, _)) in std::mem::take(&mut self.wanted) {
                calls.push(call);
                // The lock may have been taken though the answer never came.
                self.unsaved.released.insert(key);
            }
        }
        calls.into_iter().for_each(|call| self.answer(call, Err(error.for_scripts())));
    }

    /// If this fails, the lease runs out by itself.
    async fn retire(&mut self) {
        if let Some(fence) = self.fence.take() {
            let _ = self.database.retire(fence).await;
        }
    }

    fn answer(&self, call: Call, answer: Result<Answer, String>) {
        let _ = self.events.send(Event::Answered(call, answer));
    }
}
