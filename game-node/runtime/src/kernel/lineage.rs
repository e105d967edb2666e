//! Where the running code came from: which sender's message set it off, and by how many deferrals.
//!
//! That tells whose time it takes, who is to blame for a timeout, and which threads belong to a `task.defer` that forks.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use outrigger_tree::InstanceId;

use super::bind::refuse;
use super::budget::Budget;
use super::time::Time;
use crate::Result;

/// What a message sets off stays its sender's doing for this long, and is the game's own after that.
const BLAME_TIME: Duration = Duration::from_secs(5);
/// A family that is both this many deferrals deep and this large is taken to grow for ever.
const FORK_DEPTH: u32 = 8;
const FORK_THREADS: usize = 10_000;

#[derive(Clone, Default)]
pub struct Lineage {
    /// The sender, and the time after which a wait makes this the game's own.
    sender: Option<(InstanceId, Duration)>,
    /// Shared by the threads that stem from one `task.defer` with no wait in between. It says whether
    /// they have been stopped.
    family: Option<Rc<Cell<bool>>>,
    deferrals: u32,
}

pub struct Lineages {
    time: Rc<Time>,
    pub budget: RefCell<Budget>,
    current: RefCell<Lineage>,
    has_timed_out: Cell<bool>,
    blamed: RefCell<Vec<InstanceId>>,
}

impl Lineage {
    pub fn is_stopped(&self) -> bool {
        self.family.as_ref().is_some_and(|family| family.get())
    }
}

impl Lineages {
    pub fn new(time: &Rc<Time>) -> Self {
        let (budget, current, has_timed_out, blamed) = Default::default();
        Self { time: time.clone(), budget, current, has_timed_out, blamed }
    }

    /// Does `action` for a sender's message, and charges them for whatever that runs.
    pub fn for_message<T>(&self, sender: InstanceId, action: impl FnOnce() -> T) -> T {
        let sender = Some((sender, self.time.now() + BLAME_TIME));
        self.apply(Lineage { sender, ..Lineage::default() }, action)
    }

    /// Whose message has set the running code off.
    pub fn sender(&self) -> Option<InstanceId> {
        self.current.borrow().sender.map(|(sender, _)| sender)
    }

    /// The sender behind each timeout that a message has led to since the last call.
    pub fn take_blamed(&self) -> Vec<InstanceId> {
        self.blamed.take()
    }

    /// The lineage of the running thread, or of one that it starts, after a wait of at least `delay`.
    pub(super) fn after_wait(&self, delay: Duration) -> Lineage {
        let is_theirs = |(_, until): &_| self.time.now().saturating_add(delay) < *until;
        Lineage { sender: self.current.borrow().sender.filter(is_theirs), ..Lineage::default() }
    }

    /// The lineage of a thread that the running one defers.
    pub(super) fn deferred(&self) -> Result<Lineage> {
        let Lineage { family, deferrals, .. } = self.current.borrow().clone();
        let family = family.unwrap_or_default();
        if family.get() || (deferrals > FORK_DEPTH && Rc::strong_count(&family) > FORK_THREADS) {
            family.set(true);
            return refuse!(
                "task.defer forks without end: its {FORK_THREADS} waiting threads have been stopped"
            );
        }
        let deferrals = deferrals.saturating_add(1);
        Ok(Lineage { family: Some(family), deferrals, ..self.after_wait(Duration::ZERO) })
    }

    /// Whether a thread may run now, as far as its sender's share of the tick goes.
    pub(super) fn has_time(&self, lineage: &Lineage) -> bool {
        lineage.sender.is_none_or(|(sender, _)| self.budget.borrow_mut().allows_thread(sender))
    }

    /// Does `action`, and has whatever that runs descend from `lineage`. Its sender pays for it, unless
    /// it is part of what another sender is paying for.
    pub(super) fn apply<T>(&self, lineage: Lineage, action: impl FnOnce() -> T) -> T {
        let sender = lineage.sender;
        let outer = self.current.replace(lineage);
        let result = match (sender, outer.sender) {
            (Some((id, _)), None) => self.on_behalf_of(id, action),
            _ => action(),
        };
        self.current.replace(outer);
        result
    }

    /// Hears that the running code has run out of time.
    pub(super) fn note_timeout(&self) {
        self.has_timed_out.set(true);
    }

    fn on_behalf_of<T>(&self, sender: InstanceId, action: impl FnOnce() -> T) -> T {
        self.has_timed_out.set(false);
        let (began, result) = (self.time.cpu(), action());
        self.budget.borrow_mut().charge(sender, self.time.cpu() - began);
        self.blamed.borrow_mut().extend(self.has_timed_out.get().then_some(sender));
        result
    }
}
