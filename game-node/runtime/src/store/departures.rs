//! Ends a player's handles once their `leaving` handlers have ended, waits and all.
//!
//! It also waits for the answer to whatever they may have paid for with no refund, since only its script can pay
//! them back.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::{Rc, Weak};
use std::time::Duration;

use outrigger_tree::InstanceId;

use super::openings::Openings;
use super::payments::Payments;
use super::saves::Saves;
use super::sessions::Sessions;
use crate::kernel::{Kernel, Level, Log, ThreadId, weakly};

/// Half of the time for which the player's next server waits for the lock.
const HANDLER_TIME: Duration = Duration::from_secs(10);

enum Stage {
    /// The handlers that are waiting.
    Leaving {
        handlers: Vec<ThreadId>,
        deadline: Duration,
    },
    Saving,
}

pub struct Departures {
    me: Weak<Self>,
    kernel: Rc<Kernel>,
    sessions: Rc<Sessions>,
    openings: Rc<Openings>,
    payments: Rc<Payments>,
    saves: Rc<Saves>,
    stages: RefCell<BTreeMap<InstanceId, Stage>>,
}

impl Departures {
    pub fn new(
        kernel: &Rc<Kernel>,
        sessions: &Rc<Sessions>,
        openings: &Rc<Openings>,
        payments: &Rc<Payments>,
        saves: &Rc<Saves>,
    ) -> Rc<Self> {
        Rc::new_cyclic(|me| Self {
            me: me.clone(),
            kernel: kernel.clone(),
            sessions: sessions.clone(),
            openings: openings.clone(),
            payments: payments.clone(),
            saves: saves.clone(),
            stages: RefCell::default(),
        })
    }

    /// `announce` fires the player's `leaving`.
    pub fn see_off(&self, player: InstanceId, announce: impl FnOnce()) {
        let handlers = self.kernel.threads.handlers_left_waiting(announce);
        let stage = Stage::Leaving { handlers, deadline: self.kernel.time.now() + HANDLER_TIME };
        self.stages.borrow_mut().insert(player, stage);
    }

    /// Whether a player's handlers have ended, and the database has yet to get their sessions.
    pub fn is_saving(&self, player: InstanceId) -> bool {
        self.stages.borrow().get(&player).is_some_and(|stage| match stage {
            Stage::Leaving { handlers, .. } => handlers.is_empty(),
            Stage::Saving => true,
        })
    }

    /// Whether the player's `leaving` handlers may still open sessions for them.
    pub fn is_leaving(&self, player: InstanceId) -> bool {
        matches!(self.stages.borrow().get(&player), Some(Stage::Leaving { .. }))
    }

    pub fn is_idle(&self) -> bool {
        self.stages.borrow().values().all(|stage| !matches!(stage, Stage::Leaving { .. }))
    }

    pub fn advance(&self) {
        self.stages.borrow_mut().retain(|&player, stage| self.advance_one(player, stage));
    }

    /// Returns whether there is more to come.
    fn advance_one(&self, player: InstanceId, stage: &mut Stage) -> bool {
        let Stage::Leaving { handlers, deadline } = stage else { return true };
        self.sessions.hear_leaving(player);
        handlers.retain(|&thread| self.kernel.threads.is_waiting(thread));
        let is_paying = self.payments.is_paying(player);
        if (is_paying || !handlers.is_empty()) && self.kernel.time.now() < *deadline {
            return true;
        }
        let has_sessions = self.sessions.has_any(player);
        let has_unanswered = self.payments.end(player);
        if has_sessions && !handlers.is_empty() {
            self.kernel.log.error(format!(
                "a leaving handler is still waiting after {HANDLER_TIME:?}, so the player's sessions end without it"
            ));
        } else if has_sessions && has_unanswered {
            let why = format!(
                "a write or a call is still unanswered {HANDLER_TIME:?} after a player has left, who can no longer be paid back for it: give it a refund"
            );
            self.kernel.log.write(Log::new(Level::Warn, why));
        }
        *stage = Stage::Saving;
        self.sessions.end_player(player);
        self.openings.end_player(player);
        if has_sessions {
            let forget = move |this: &Self, _| drop(this.stages.borrow_mut().remove(&player));
            self.saves.after_save(weakly(&self.me, forget));
        }
        has_sessions
    }
}
