//! What servers and clients have in common: how a VM is put together, and the `game` object.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use mlua::{IntoLua, Lua, UserData, UserDataFields, UserDataMethods};
use outrigger_tree::{InstanceId, Tree};

use crate::events::{self, BuiltIn};
use crate::server::closing;
use crate::server::fleet::FleetObject;
use crate::tasks::signal::{self, Source};
use crate::tasks::{self, Signal, scheduler};
use crate::vm::{self, refuse};
use crate::{Game, Result, instances, output, players, remotes, scripts, topics, values};

/// The time of a tick.
#[derive(Clone, Copy, Debug, Default)]
pub struct Clock {
    /// Since any fixed moment. It never goes back.
    pub elapsed: Duration,
    /// Since the Unix epoch.
    pub unix: Duration,
}

impl Clock {
    /// A tick at `elapsed` that runs now.
    pub fn at(elapsed: Duration) -> Self {
        Self { elapsed, unix: std::time::UNIX_EPOCH.elapsed().unwrap_or_default() }
    }
}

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
    Server { in_fleet: bool, shares_errors: bool },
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
        lua.set_app_data(Ticks { count: 0, clock, step: Duration::ZERO });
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

struct Ticks {
    count: u64,
    clock: Clock,
    /// Since the tick before.
    step: Duration,
}

pub(crate) fn tick(lua: &Lua) -> u64 {
    vm::state::<Ticks>(lua).count
}

pub(crate) fn now(lua: &Lua) -> Duration {
    vm::state::<Ticks>(lua).clock.elapsed
}

pub(crate) fn begin_tick(lua: &Lua, clock: Clock) {
    let mut ticks = vm::state::<Ticks>(lua);
    let step = clock.elapsed.saturating_sub(ticks.clock.elapsed);
    *ticks = Ticks { count: ticks.count + 1, clock, step };
    drop(ticks);
    output::or_log(lua, events::raise(lua, BuiltIn::PreTick, ()));
}

/// The part of a tick that follows its messages.
pub(crate) fn finish_tick(lua: &Lua) {
    scheduler::run_due(lua);
    settle(lua);
    let step = vm::state::<Ticks>(lua).step.as_secs_f64();
    output::or_log(lua, signal::fire(lua, &Source::Stepped, step));
    output::or_log(lua, events::raise(lua, BuiltIn::PostTick, ()));
    settle(lua);
    vm::memory::tidy(lua);
}

/// Does what scripts have asked to be done soon, but not inside their own call.
pub(crate) fn settle(lua: &Lua) {
    scheduler::run_deferred(lua);
    scripts::settle(lua);
    remotes::release_early(lua);
}

struct GameObject;

impl UserData for GameObject {
    fn add_fields<F: UserDataFields<Self>>(fields: &mut F) {
        fields.add_field("players", players::Players);
        fields.add_field("stepped", Signal(Source::Stepped));
        fields.add_field_method_get("world", |lua, _| instances::handle(lua, InstanceId::WORLD));
        fields.add_field_method_get("isServer", |lua, _| Ok(is_server(lua)));
        fields.add_field_method_get("isClient", |lua, _| Ok(!is_server(lua)));
        fields.add_field_method_get("serverId", |lua, _| Ok(Side::of(lua).server_id.clone()));
        fields.add_field_method_get("place", |lua, _| Ok(Side::of(lua).place.clone()));
        fields.add_field_method_get("tick", |lua, _| Ok(tick(lua)));
        fields.add_field_method_get("fleet", |lua, _| {
            server_only(lua, "game.fleet").map(|()| FleetObject)
        });
        fields.add_field_method_get("draining", |lua, _| {
            server_only(lua, "game.draining").map(|()| Signal(Source::Draining))
        });
        fields.add_field_method_get("reservedData", |lua, _| {
            server_only(lua, "game.reservedData")?;
            let data = values::json::decode(Side::of(lua).data_json.as_bytes());
            values::Fresh(&data.unwrap_or_default()).into_lua(lua)
        });
    }

    fn add_methods<M: UserDataMethods<Self>>(methods: &mut M) {
        methods
            .add_method("now", |lua, _, ()| Ok(vm::state::<Ticks>(lua).clock.unix.as_secs_f64()));
        methods.add_method("bindToClose", |lua, _, function| {
            server_only(lua, "game:bindToClose").and_then(|()| closing::bind(lua, function))
        });
        vm::refuse_other_members(methods, "game");
    }
}
