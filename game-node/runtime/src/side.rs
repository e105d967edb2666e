//! Which side a VM is, and how it is put together.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use mlua::Lua;
use outrigger_tree::{InstanceId, Tree};

use crate::game_object::GameObject;
use crate::vm::{self, refuse};
use crate::{
    Clock, Game, Result, events, instances, output, players, remotes, scripts, tasks, tick, topics,
    values,
};

/// Why a server or a client cannot go on. A script's error is never one.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Fault(pub(crate) String);

impl From<mlua::Error> for Fault {
    fn from(error: mlua::Error) -> Self {
        Self(vm::message(&error))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Server { in_fleet: bool, shares_errors: bool, has_store: bool },
    Client { player: InstanceId },
}

/// What stays the same for the life of a VM.
pub(crate) struct Side {
    pub role: Role,
    pub server_id: String,
    pub place: String,
    /// For `game.reservedData`, or empty.
    pub data_json: String,
    pub game: Arc<Game>,
    /// What work is budgeted by. If it stands still, as on a client, nothing is ever put off.
    pub cpu_time: fn() -> Duration,
}

impl Side {
    pub fn of(lua: &Lua) -> Rc<Self> {
        vm::state::<Rc<Self>>(lua).clone()
    }

    pub fn is_server(&self) -> bool {
        matches!(self.role, Role::Server { .. })
    }

    pub fn start(self, seed: i32, clock: Clock) -> Result<Lua> {
        let lua = vm::create(&self.game.limits, seed)?;
        lua.set_app_data(if self.is_server() { Tree::server() } else { Tree::mirror() });
        lua.set_app_data(Rc::new(self));
        tick::install(&lua, clock);
        // What each script's own globals start from.
        let globals = lua.create_table()?;
        output::install(&lua, &globals)?;
        tasks::install(&lua, &globals)?;
        values::install(&lua, &globals)?;
        instances::install(&lua, &globals)?;
        players::install(&lua, &globals)?;
        remotes::install(&lua)?;
        events::install(&lua, &globals)?;
        topics::install(&lua, &globals)?;
        crate::store::install_global(&lua, &globals)?;
        globals.raw_set("game", GameObject)?;
        scripts::install(&lua, globals)?;
        Ok(lua)
    }
}

pub(crate) fn is_server(lua: &Lua) -> bool {
    Side::of(lua).is_server()
}

pub(crate) fn server_only(lua: &Lua, what: &str) -> Result<()> {
    if is_server(lua) { Ok(()) } else { refuse!("{what} can only be used on the server") }
}

pub(crate) fn client_only(lua: &Lua, what: &str) -> Result<()> {
    if is_server(lua) { refuse!("{what} can only be used on a client") } else { Ok(()) }
}
