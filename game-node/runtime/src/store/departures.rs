//! Ends a player's handles once their `leaving` handlers have ended, waits and all.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::{Rc, Weak};
use std::time::Duration;

use outrigger_tree::InstanceId;

use super::openings::Openings;
use super::saves::Saves;
use super::sessions::Sessions;
use crate::kernel::{Kernel, ThreadId, weakly};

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
    saves: Rc<Saves>,
    stages: RefCell<BTreeMap<InstanceId, Stage>>,
}

impl Departures {
    pub fn new(
        kernel: &Rc<Kernel>,
        sessions: &Rc<Sessions>,
        openings: &Rc<Openings>,
        saves: &Rc<Saves>,
    ) -> Rc<Self> {
        Rc::new_cyclic(|me| Self {
            me: me.clone(),
            kernel: kernel.clone(),
            sessions: sessions.clone(),
            openings: openings.clone(),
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

    /// Whether a player's sessions have ended, and the database has yet to get them.
    pub fn is_saving(&self, player: InstanceId) -> bool {
        matches!(self.stages.borrow().get(&player), Some(Stage::Saving))
    }

    /// Whether the player's `leaving` handlers may still open sessions for them.
    pub fn is_leaving(&self, player: InstanceId) -> bool {
        matches!(self.stages.borrow().get(&player), Some(Stage::Leaving { .. }))
    }

    pub fn is_idle(&self) -> bool {
        self.stages.borrow().values().all(|stage| !matches!(stage, Stage::Leaving { .. }))
    }

    pub fn advance(&self) {
        self.stages.borrow_mut().retain(|&player, stage| {
        let Stage::Leaving { handlers, deadline } = stage else { return true };
        handlers.retain(|&thread| self.kernel.threads.is_waiting(thread));
        if !handlers.is_empty() && self.kernel.time.now() < *deadline {
            return true;
        }
        let has_sessions = self.sessions.has_any(player);
        if has_sessions && !handlers.is_empty() {
            let why = format!("a leaving handler is still waiting after {HANDLER_TIME:?}, so the player's sessions end without it");
            self.kernel.log.error(why);
        }
        *stage = Stage::Saving;
        self.sessions.end_player(player);
        self.openings.end_player(player);
        if has_sessions {
            self.saves.after_save(weakly(&self.me, move |this, _| drop(this.stages.borrow_mut().remove(&player))));
        }
        has_sessions
    });
    }
}
