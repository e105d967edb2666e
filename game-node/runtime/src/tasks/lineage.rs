//! Where the running code came from: which player's message set it off, and by how many deferrals.
//!
//! That tells who is to blame for a timeout, and which threads belong to a `task.defer` that forks.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::Duration;

use mlua::Lua;
use outrigger_tree::InstanceId;

use crate::vm::{refuse, state};
use crate::{Result, tick};

/// What a message sets off stays its sender's doing for this long, and is the game's own after that.
const BLAME_TIME: Duration = Duration::from_secs(5);
/// A family that is both this many deferrals deep and this large is taken to grow for ever.
const FORK_DEPTH: u32 = 8;
const FORK_THREADS: usize = 10_000;

#[derive(Clone, Default)]
pub struct Lineage {
    /// With until when.
    sender: Option<(InstanceId, Duration)>,
    /// Shared by the threads that stem from one `task.defer` with no wait in between. It says whether
    /// they have been stopped.
    family: Option<Rc<Cell<bool>>>,
    deferrals: u32,
}

#[derive(Default)]
struct Lineages {
    current: Lineage,
    blamed: BTreeSet<InstanceId>,
}

impl Lineage {
    pub fn of_message(lua: &Lua, sender: InstanceId) -> Self {
        Self { sender: Some((sender, tick::now(lua) + BLAME_TIME)), ..Self::default() }
    }

    /// For the running thread, or one that it starts, after a wait.
    pub fn after_wait(lua: &Lua) -> Self {
        Self { sender: state::<Lineages>(lua).current.sender, ..Self::default() }
    }

    /// For a thread that the running one defers.
    pub fn deferred(lua: &Lua) -> Result<Self> {
        let Self { sender, family, deferrals } = state::<Lineages>(lua).current.clone();
        let family = family.unwrap_or_default();
        if family.get() || (deferrals > FORK_DEPTH && Rc::strong_count(&family) > FORK_THREADS) {
            family.set(true);
            return refuse!(
                "task.defer forks without end: its {FORK_THREADS} waiting threads have been stopped"
            );
        }
        Ok(Self { sender, family: Some(family), deferrals: deferrals.saturating_add(1) })
    }

    pub fn is_stopped(&self) -> bool {
        self.family.as_ref().is_some_and(|family| family.get())
    }

    /// Does `action`, and has whatever that runs descend from this.
    pub fn apply<T>(self, lua: &Lua, action: impl FnOnce() -> T) -> T {
        let outer = std::mem::replace(&mut state::<Lineages>(lua).current, self);
        let result = action();
        state::<Lineages>(lua).current = outer;
        result
    }
}

pub fn install(lua: &Lua) {
    lua.set_app_data(Lineages::default());
}

/// Hears that the running code has run out of time.
pub fn blame(lua: &Lua) {
    let Lineages { current, blamed } = &mut *state::<Lineages>(lua);
    blamed.extend(current.sender.filter(|(_, until)| tick::now(lua) < *until).map(|it| it.0));
}

/// The players whose messages have led to a timeout since the last call.
pub fn take_blamed(lua: &Lua) -> BTreeSet<InstanceId> {
    std::mem::take(&mut state::<Lineages>(lua).blamed)
}
