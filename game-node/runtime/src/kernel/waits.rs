//! The threads that are waiting, indexed by thread, by owner and by when they are due.

use std::collections::BTreeSet;
use std::time::Duration;

use mlua::{RegistryKey, Thread};
use outrigger_tree::InstanceId;
use rustc_hash::FxHashMap;

use super::lineage::Lineage;
use super::memory::Charge;
use super::owners::Owner;

/// Absorbs rounding, so that a wait of a whole number of ticks takes just that many.
const TOLERANCE: Duration = Duration::from_micros(100);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct WaitId(u64);

/// Identifies a thread for as long as something keeps it alive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ThreadId(usize);

impl ThreadId {
    pub fn of(thread: &Thread) -> Self {
        Self(thread.to_pointer().addr())
    }
}

/// On whose behalf a thread runs.
#[derive(Clone, Copy, Debug)]
pub struct Context {
    pub owner: Owner,
    /// The sender of the message that is being handled.
    pub sender: Option<InstanceId>,
    /// Whether the thread may cancel the innermost dispatch. Waiting ends that.
    pub may_cancel: bool,
    pub is_handler: bool,
}

impl Context {
    pub fn of(owner: Owner) -> Self {
        Self { owner, sender: None, may_cancel: false, is_handler: false }
    }

    pub fn handler(owner: Owner) -> Self {
        Self { is_handler: true, ..Self::of(owner) }
    }
}

/// What a thread is resumed with when its time comes.
pub enum Due {
    /// The seconds that it waited.
    Elapsed,
    Nil,
    Values {
        values: Vec<RegistryKey>,
        _charge: Charge,
    },
    Error(String),
    /// Another thread's error, to be raised again with its frames.
    Failure(Box<super::errors::Failure>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Awaited {
    /// An answer from outside the server.
    Outside,
    /// A module that is loading.
    Module,
    /// Time, a signal or a player.
    Play,
}

/// Undoes whatever was set up to end a wait, however the wait ends.
type Cleanup = Box<dyn FnOnce(())>;

pub struct Wait {
    pub thread: RegistryKey,
    pub thread_id: ThreadId,
    pub context: Context,
    pub since: Duration,
    pub deadline: Option<Duration>,
    pub due: Due,
    pub cleanup: Option<Cleanup>,
    pub awaited: Awaited,
    pub lineage: Lineage,
    pub _charge: Charge,
}

#[derive(Default)]
pub struct Waits {
    last_id: u64,
    all: FxHashMap<WaitId, Wait>,
    by_thread: FxHashMap<ThreadId, WaitId>,
    by_owner: BTreeSet<(Owner, WaitId)>,
    by_deadline: BTreeSet<(Duration, WaitId)>,
    deferred: BTreeSet<WaitId>,
}

impl Waits {
    pub fn insert(&mut self, wait: Wait) -> WaitId {
        self.last_id += 1;
        let id = WaitId(self.last_id);
        self.by_thread.insert(wait.thread_id, id);
        self.by_owner.insert((wait.context.owner, id));
        self.by_deadline.extend(wait.deadline.map(|deadline| (deadline, id)));
        self.all.insert(id, wait);
        id
    }

    pub fn remove(&mut self, id: WaitId) -> Option<Wait> {
        let wait = self.all.remove(&id)?;
        self.by_thread.remove(&wait.thread_id);
        self.by_owner.remove(&(wait.context.owner, id));
        self.by_deadline.remove(&(wait.deadline.unwrap_or_default(), id));
        self.deferred.remove(&id);
        Some(wait)
    }

    pub fn get_mut(&mut self, id: WaitId) -> Option<&mut Wait> {
        self.all.get_mut(&id)
    }

    pub fn defer(&mut self, id: WaitId, due: Due) {
        if let Some(wait) = self.all.get_mut(&id) {
            wait.due = due;
            self.deferred.insert(id);
        }
    }

    /// Marks this moment, for [`Waits::since`].
    pub fn mark(&self) -> WaitId {
        WaitId(self.last_id)
    }

    pub fn since(&self, mark: WaitId) -> impl Iterator<Item = (WaitId, &Wait)> {
        (mark.0 + 1..=self.last_id).map(WaitId).filter_map(|id| Some((id, self.all.get(&id)?)))
    }

    pub fn of_thread(&self, thread: ThreadId) -> Option<WaitId> {
        self.by_thread.get(&thread).copied()
    }

    pub fn is_idle(&self) -> bool {
        self.by_deadline.is_empty() && self.deferred.is_empty()
    }

    pub fn is_deferred(&self, id: WaitId) -> bool {
        self.deferred.contains(&id)
    }

    pub fn of_owner(&self, owner: Owner) -> Vec<WaitId> {
        let range = (owner, WaitId(0))..=(owner, WaitId(u64::MAX));
        self.by_owner.range(range).map(|&(_, id)| id).collect()
    }

    /// Those whose time has come, earliest first. A wait never ends in the tick in which it began.
    pub fn due(&self, now: Duration) -> Vec<WaitId> {
        let due = self.by_deadline.range(..=(now + TOLERANCE, WaitId(u64::MAX)));
        due.map(|&(_, id)| id).filter(|id| self.all[id].since < now).collect()
    }

    pub fn deferred(&self) -> Vec<WaitId> {
        self.deferred.iter().copied().collect()
    }

    /// Those that began after `mark`, or were waiting for the outside.
    pub fn deferred_since(&self, mark: WaitId) -> Vec<WaitId> {
        let is_new = |id: &WaitId| *id > mark || self.all[id].awaited != Awaited::Play;
        self.deferred.iter().copied().filter(is_new).collect()
    }
}
