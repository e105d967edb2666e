//! Where the running code came from: which player's message set it off, and by how many deferrals.
//!
//! That tells whose time it takes, who is to blame for a timeout, and which threads belong to a `task.defer` that forks.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use mlua::Lua;
use outrigger_tree::InstanceId;

use super::budget::budget;
use crate::side::Side;
use crate::vm::{refuse, state};
use crate::{Result, tick};

/// What a message sets off stays its sender's doing for this long, and is the game's own after that.
const BLAME_TIME: Duration = Duration::from_secs(5);
/// A family that is both this many deferrals deep and this large is taken to grow for ever.
const FORK_DEPTH: u32 = 8;
const FORK_THREADS: usize = 10_000;

#[derive(Clone, Default)]
pub struct Lineage {
    /// The player, and the time after which a wait makes this the game's own.
    sender: Option<(InstanceId, Duration)>,
    /// Shared by the threads that stem from one `task.defer` with no wait in between. It says whether
    /// they have been stopped.
    family: Option<Rc<Cell<bool>>>,
    deferrals: u32,
}

#[derive(Default)]
struct Lineages {
    current: Lineage,
    has_timed_out: bool,
    blamed: Vec<InstanceId>,
}

impl Lineage {
    pub fn of_message(lua: &Lua, sender: InstanceId) -> Self {
        Self { sender: Some((sender, tick::now(lua) + BLAME_TIME)), ..Self::default() }
    }

    /// For the running thread, or one that it starts, after a wait of at least `delay`.
    pub fn after_wait(lua: &Lua, delay: Duration) -> Self {
        let sender = state::<Lineages>(lua).current.sender;
        let is_theirs = |(_, until): &_| tick::now(lua).saturating_add(delay) < *until;
        Self { sender: sender.filter(is_theirs), ..Self::default() }
    }

    /// For a thread that the running one defers.
    pub fn deferred(lua: &Lua) -> Result<Self> {
        let Self { family, deferrals, .. } = state::<Lineages>(lua).current.clone();
        let family = family.unwrap_or_default();
        if family.get() || (deferrals > FORK_DEPTH && Rc::strong_count(&family) > FORK_THREADS) {
            family.set(true);
            return refuse!(
                "task.defer forks without end: its {FORK_THREADS} waiting threads have been stopped"
            );
        }
        let deferrals = deferrals.saturating_add(1);
        Ok(Self { family: Some(family), deferrals, ..Self::after_wait(lua, Duration::ZERO) })
    }

    pub fn is_stopped(&self) -> bool {
        self.family.as_ref().is_some_and(|family| family.get())
    }

    /// Whether the thread may run now, as far as its player's share of the tick goes.
    pub fn has_time(&self, lua: &Lua) -> bool {
        self.sender.is_none_or(|(player, _)| budget(lua).allows_thread(player))
    }

    /// Does `action`, and has whatever that runs descend from this. Its player pays for it, unless it
    /// is part of what another player is paying for.
    pub fn apply<T>(self, lua: &Lua, action: impl FnOnce() -> T) -> T {
        let sender = self.sender;
        let outer = std::mem::replace(&mut state::<Lineages>(lua).current, self);
        let result = match (sender, outer.sender) {
            (Some((player, _)), None) => on_behalf_of(lua, player, action),
            _ => action(),
        };
        state::<Lineages>(lua).current = outer;
        result
    }
}

pub fn install(lua: &Lua) {
    lua.set_app_data(Lineages::default());
}

/// Hears that the running code has run out of time.
pub fn note_timeout(lua: &Lua) {
    state::<Lineages>(lua).has_timed_out = true;
}

/// The player behind each timeout that a message has led to since the last call.
pub fn take_blamed(lua: &Lua) -> Vec<InstanceId> {
    std::mem::take(&mut state::<Lineages>(lua).blamed)
}

fn on_behalf_of<T>(lua: &Lua, player: InstanceId, action: impl FnOnce() -> T) -> T {
    state::<Lineages>(lua).has_timed_out = false;
    let cpu_time = Side::of(lua).cpu_time;
    let (began, result) = (cpu_time(), action());
    budget(lua).charge(player, cpu_time() - began);
    let Lineages { has_timed_out, blamed, .. } = &mut *state::<Lineages>(lua);
    blamed.extend(has_timed_out.then_some(player));
    result
}
