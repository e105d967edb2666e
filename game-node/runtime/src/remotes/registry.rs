//! What one side knows about each remote, beyond its properties.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::{Rc, Weak};

use bytes::Bytes;
use mlua::Function;
use outrigger_tree::{Accepts, Class, InstanceId};
use rustc_hash::FxHashMap;

use crate::Result;
use crate::instances::Instances;
use crate::kernel::{Charge, Hook, Kernel, Owner};
use crate::report::DropReason;
use crate::side::Side;

pub const REMOTE_DESTROYED: &str = "the remote function was destroyed";

#[derive(Default)]
pub(super) struct Remote {
    dropped: Rc<Cell<u64>>,
    pub handler: Hook,
    /// The text of `accepts` when it was last used, and what that means.
    pub accepts: (String, Accepts),
    /// Whether anything has ever connected to `onClient`.
    pub was_connected: bool,
    /// The messages that wait for that first connection.
    pub early: VecDeque<(Bytes, Charge)>,
}

pub struct Registry {
    kernel: Rc<Kernel>,
    side: Rc<Side>,
    instances: Rc<Instances>,
    all: RefCell<FxHashMap<InstanceId, Remote>>,
    /// The counts of destroyed remotes that scripts can still read.
    destroyed: RefCell<FxHashMap<InstanceId, Weak<Cell<u64>>>>,
}

impl Registry {
    pub fn new(kernel: &Rc<Kernel>, side: &Rc<Side>, instances: &Rc<Instances>) -> Rc<Self> {
        let (all, destroyed) = Default::default();
        Rc::new(Self {
            kernel: kernel.clone(),
            side: side.clone(),
            instances: instances.clone(),
            all,
            destroyed,
        })
    }

    /// Counts a message that was not delivered, in the metrics and on its remote.
    pub fn count_drop(&self, remote: Option<InstanceId>, reason: DropReason) {
        self.side.drops.count(reason);
        let count = match remote {
            Some(id) if self.instances.class(id).is_some_and(Class::is_remote) => {
                Some(self.with(id, |remote| remote.dropped.clone()))
            }
            _ => remote.and_then(|id| self.destroyed.borrow().get(&id)?.upgrade()),
        };
        count.inspect(|count| count.set(count.get() + 1));
    }

    pub(super) fn dropped(&self, id: InstanceId) -> u64 {
        self.all.borrow().get(&id).map_or(0, |remote| remote.dropped.get())
    }

    /// The count of a remote that is being destroyed. It goes on rising for as long as it is held.
    pub(super) fn keep_count(&self, id: InstanceId) -> Rc<Cell<u64>> {
        let (count, mut destroyed) =
            (self.with(id, |remote| remote.dropped.clone()), self.destroyed.borrow_mut());
        // Before the table grows, it loses the counts that nobody holds.
        if destroyed.len() == destroyed.capacity() {
            destroyed.retain(|_, count| count.strong_count() > 0);
        }
        destroyed.insert(id, Rc::downgrade(&count));
        count
    }

    pub(super) fn handler(&self, id: InstanceId) -> Result<Option<(Owner, Function)>> {
        self.all.borrow().get(&id).map_or(Ok(None), |remote| remote.handler.get(&self.kernel))
    }

    pub(super) fn take_early(&self, id: InstanceId) -> VecDeque<(Bytes, Charge)> {
        self.all
            .borrow_mut()
            .get_mut(&id)
            .map(|it| std::mem::take(&mut it.early))
            .unwrap_or_default()
    }

    pub(super) fn forget(&self, id: InstanceId) {
        let early = self.take_early(id);
        self.all.borrow_mut().remove(&id);
        early.iter().for_each(|_| self.count_drop(Some(id), DropReason::Gone));
    }

    pub(super) fn with<T>(&self, id: InstanceId, use_it: impl FnOnce(&mut Remote) -> T) -> T {
        use_it(self.all.borrow_mut().entry(id).or_default())
    }
}
