//! Ends a player's handles once their `leaving` handlers have ended, waits and all.

use std::collections::BTreeMap;
use std::time::Duration;

use mlua::Lua;
use outrigger_tree::InstanceId;

use super::{openings, saves, sessions};
use crate::tasks::{ThreadId, scheduler};
use crate::vm::state;
use crate::{output, tick};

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

#[derive(Default)]
struct Departures(BTreeMap<InstanceId, Stage>);

pub fn install(lua: &Lua) {
    lua.set_app_data(Departures::default());
}

/// `announce` fires the player's `leaving`.
pub fn see_off(lua: &Lua, player: InstanceId, announce: impl FnOnce()) {
    let handlers = scheduler::handlers_left_waiting(lua, announce);
    let stage = Stage::Leaving { handlers, deadline: tick::now(lua) + HANDLER_TIME };
    state::<Departures>(lua).0.insert(player, stage);
}

/// Whether a player's sessions have ended, and the database has yet to get them.
pub fn is_saving(lua: &Lua, player: InstanceId) -> bool {
    matches!(state::<Departures>(lua).0.get(&player), Some(Stage::Saving))
}

/// Whether the player's `leaving` handlers may still open sessions for them.
pub fn is_leaving(lua: &Lua, player: InstanceId) -> bool {
    matches!(state::<Departures>(lua).0.get(&player), Some(Stage::Leaving { .. }))
}

pub fn is_idle(lua: &Lua) -> bool {
    state::<Departures>(lua).0.values().all(|stage| !matches!(stage, Stage::Leaving { .. }))
}

pub fn advance(lua: &Lua) {
    state::<Departures>(lua).0.retain(|&player, stage| {
        let Stage::Leaving { handlers, deadline } = stage else { return true };
        handlers.retain(|&thread| scheduler::is_waiting(lua, thread));
        if !handlers.is_empty() && tick::now(lua) < *deadline {
            return true;
        }
        let has_sessions = sessions::has_any(lua, player);
        if has_sessions && !handlers.is_empty() {
            let why = format!("a leaving handler is still waiting after {HANDLER_TIME:?}, so the player's sessions end without it");
            output::error(lua, why);
        }
        *stage = Stage::Saving;
        sessions::end_player(lua, player);
        openings::end_player(lua, player);
        if has_sessions {
            saves::after_save(lua, move |lua, _| drop(state::<Departures>(lua).0.remove(&player)));
        }
        has_sessions
    });
}
