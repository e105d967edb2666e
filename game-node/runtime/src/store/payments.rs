//! Which players may have paid for a write or a call that has yet to be answered.
//!
//! A script pays with no wait between using a player's session and asking. So whoever's session has been used
//! since that script last waited may have paid, and may have to be paid back.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use outrigger_store_core::Failure;
use outrigger_tree::InstanceId;

use crate::kernel::{Due, Kernel, WaitId};
use crate::outside::Caller;

#[derive(Clone, Copy, PartialEq)]
pub enum Purchase {
    /// It cannot be refused once its script has stopped waiting.
    Letter,
    Other,
}

pub struct Payments {
    kernel: Rc<Kernel>,
    /// The players whose sessions were used in the stretch of script that `used_in` numbers.
    used: RefCell<BTreeSet<InstanceId>>,
    used_in: Cell<u64>,
    /// Some of these have ended.
    waits: RefCell<BTreeMap<InstanceId, Vec<(WaitId, Purchase)>>>,
}

impl Payments {
    pub fn new(kernel: &Rc<Kernel>) -> Rc<Self> {
        let (used, used_in, waits) = Default::default();
        Rc::new(Self { kernel: kernel.clone(), used, used_in, waits })
    }

    pub fn hear_use(&self, player: InstanceId) {
        self.forget_earlier_uses();
        self.used.borrow_mut().insert(player);
    }

    pub fn is_paying(&self, player: InstanceId) -> bool {
        let is_waiting = |(wait, _): &(WaitId, _)| self.kernel.threads.is_parked(*wait);
        self.waits.borrow().get(&player).is_some_and(|waits| waits.iter().any(is_waiting))
    }

    /// For when nobody can pay the player back any more. Their letters go on without their scripts, as in an
    /// outage. Gives whether anything else is still unanswered.
    pub fn end(&self, player: InstanceId) -> bool {
        self.used.borrow_mut().remove(&player);
        let mut waits = self.waits.borrow_mut().remove(&player).unwrap_or_default();
        waits.retain(|(wait, _)| self.kernel.threads.is_parked(*wait));
        for (wait, _) in waits.extract_if(.., |(_, it)| *it == Purchase::Letter) {
            self.kernel.threads.wake_soon(wait, Due::Error(Failure::Unreachable.to_string()));
        }
        !waits.is_empty()
    }

    pub fn hear_wait(&self, caller: &Caller, purchase: Purchase) {
        self.forget_earlier_uses();
        let mut all = self.waits.borrow_mut();
        for player in self.used.borrow().iter() {
            let waits = all.entry(*player).or_default();
            // Before the list grows, it loses those that have ended.
            if waits.len() == waits.capacity() {
                waits.retain(|(wait, _)| self.kernel.threads.is_parked(*wait));
            }
            waits.extend(caller.wait().map(|it| (it, purchase)));
        }
    }

    fn forget_earlier_uses(&self) {
        let stretch = self.kernel.threads.stretch();
        if self.used_in.replace(stretch) != stretch {
            self.used.borrow_mut().clear();
        }
    }
}
