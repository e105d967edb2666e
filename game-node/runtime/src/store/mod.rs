//! `store`: saved data, as a server's scripts see it. The node's keeper talks to the database.
//!
//! Each module uses only those that are listed before it:
//!
//! | Module | Job |
//! |---|---|
//! | `calls` | Requests to the keeper, and the scripts' threads that wait |
//! | `callbacks` | Running a script's function where it cannot wait |
//! | `sessions` | The data of the keys that this server has locked, and the handles on it |
//! | `openings` | Waiting for a key's lock |
//! | `writes` | `set`, `update` and `send`, until they are committed or refused |
//! | `saves` | When a commit is made, and what is in it |
//! | `undo`, `mail` | Taking back a failed handler's changes, and `onMail` |
//! | `departures` | The sessions of a player who leaves |
//! | `objects` | The Luau API |

mod callbacks;
mod calls;
mod departures;
mod mail;
mod objects;
mod openings;
mod saves;
mod sessions;
mod undo;
mod writes;

use std::time::Duration;

use mlua::Lua;
use outrigger_store_core::{Call, Event, Failure, Request};

use crate::Result;
pub use departures::{is_saving, see_off};
pub use objects::{install as install_global, player_session};
pub use saves::has_saved;
pub use sessions::{StoreSessionId, is_open};

pub fn install(lua: &Lua, cpu_time: fn() -> Duration) -> Result<()> {
    calls::install(lua);
    sessions::install(lua);
    openings::install(lua);
    writes::install(lua);
    saves::install(lua, cpu_time);
    mail::install(lua, cpu_time);
    departures::install(lua);
    undo::install(lua)
}

pub fn hear(lua: &Lua, event: Event) {
    match event {
        Event::Answered(call, answer) => calls::answer(lua, call, answer),
        Event::CommitDelayed => {
            saves::report_delay(lua);
            openings::report_delay(lua);
        }
        Event::Lost => {
            // Nothing that was asked for before the loss may outlive it, whatever scripts then do.
            let waiting = saves::abandon(lua);
            sessions::lose_all(lua);
            waiting.fail(lua, &Failure::Lost);
        }
    }
}

/// Acts on what has been heard in this tick. It runs scripts.
pub fn run(lua: &Lua) {
    saves::proceed(lua);
    departures::advance(lua);
    openings::advance(lua);
    mail::deliver(lua);
}

/// This tick's requests. No script is running, so no trade is half done.
pub fn take(lua: &Lua) -> Vec<(Call, Request)> {
    departures::advance(lua);
    sessions::sweep(lua);
    saves::start(lua);
    mail::listen(lua);
    calls::take(lua)
}

/// Ends every handle, and wakes no script from now on. What is unsaved is still saved.
pub fn end(lua: &Lua) {
    calls::stop_waking(lua);
    sessions::end_all(lua);
}

/// Whether closing now would cut short no script that waits for a write, and no `leaving` handler that
/// may be about to make one.
pub fn is_settled(lua: &Lua) -> bool {
    !saves::has_writes(lua) && departures::is_idle(lua)
}
