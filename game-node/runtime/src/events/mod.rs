//! `Event`: named events on one side, with one handler for each file, that can be cancelled.
//!
//! Handlers are listeners on a signal, so they share its order, nesting limit and lifetime.

pub mod chat;
mod copy;
pub mod net;

use std::rc::Rc;

use mlua::{Function, IntoLuaMulti, Lua, MultiValue, Table};

use crate::Result;
use crate::scripts::Owner;
use crate::tasks::scheduler::{self, Context};
use crate::tasks::signal::{self, Mode, Source};
use crate::vm::{self, Text, refuse, state};

#[derive(Clone, Copy)]
pub enum BuiltIn {
    PlayerJoin,
    PlayerQuit,
    ClientJoin,
    Chat,
    PlayerDamage,
    ResourceStart,
    ResourceStop,
    PreTick,
    PostTick,
    ScriptError,
}

/// In the order of [`BuiltIn`]'s variants.
const BUILT_IN: [&str; 10] = [
    "OnPlayerJoin",
    "OnPlayerQuit",
    "OnClientJoin",
    "OnChat",
    "OnPlayerDamage",
    "OnResourceStart",
    "OnResourceStop",
    "OnPreTick",
    "OnPostTick",
    "OnScriptError",
];

struct Dispatch {
    name: Rc<str>,
    cancelled: bool,
}

struct Events {
    /// Outermost first.
    under_way: Vec<Dispatch>,
    fire: Function,
    cancel: Function,
}

/// `true` and `nil`, or `false` and why not.
pub type Verdict = (bool, Option<String>);

pub fn install(lua: &Lua, globals: &Table) -> Result<()> {
    let (fire, cancel) = (lua.create_function(fire)?, lua.create_function(cancel)?);
    lua.set_app_data(Events { under_way: Vec::new(), fire, cancel });
    net::install(lua)?;
    chat::install(lua, globals)
}

/// Adds `Event` and `Net` to one file's globals. Their handlers belong to that file, whichever
/// thread adds them.
pub fn bind(lua: &Lua, globals: &Table, file: Owner) -> Result<()> {
    let adder =
        |mode| lua.create_function(move |lua, (Text(name), f)| add(lua, file, &name, f, mode));
    let remove = lua.create_function(move |lua, Text(name)| remove(lua, file, &name))?;
    let (fire, cancel) = {
        let events = state::<Events>(lua);
        (events.fire.clone(), events.cancel.clone())
    };
    globals.raw_set("Net", net::library(lua, adder(Mode::Net)?, remove.clone())?)?;
    let event =
        [("Add", adder(Mode::Always)?), ("Remove", remove), ("Fire", fire), ("Cancel", cancel)];
    globals.raw_set("Event", vm::library(lua, event)?)
}

/// Fires a built-in event, whose arguments are never tables. Returns `false` if it was cancelled.
pub fn raise(lua: &Lua, event: BuiltIn, args: impl IntoLuaMulti) -> Result<bool> {
    let name = BUILT_IN[event as usize];
    if !signal::is_heard(lua, &Source::Event(name.into())) {
        return Ok(true);
    }
    let args = args.into_lua_multi(lua)?;
    let is_on_every_tick = matches!(event, BuiltIn::PreTick | BuiltIn::PostTick);
    let is_skipped = || is_on_every_tick && vm::watchdog::is_tick_overdue(lua);
    dispatch(lua, name, |context, _| Ok((!is_skipped()).then(|| (context, args.clone()))))
}

/// Disconnects the handlers of a built-in event.
pub fn forget(lua: &Lua, event: BuiltIn) {
    signal::forget(lua, &Source::Event(BUILT_IN[event as usize].into()));
}

fn add(lua: &Lua, file: Owner, name: &str, handler: Function, mode: Mode) -> Result<Verdict> {
    let source = idle(lua, name, "add")?;
    if signal::find(lua, &source, file).is_some() {
        return Ok((false, Some("Event already registered in this script".to_owned())));
    }
    let added = signal::is_connected(lua, signal::connect(lua, source, file, handler, mode)?);
    Ok((added, (!added).then(|| "This script has stopped".to_owned())))
}

fn remove(lua: &Lua, file: Owner, name: &str) -> Result<Verdict> {
    let Some(listener) = signal::find(lua, &idle(lua, name, "remove")?, file) else {
        return Ok((false, Some(format!("Event '{name}' does not exist"))));
    };
    signal::disconnect(lua, listener);
    Ok((true, None))
}

/// The event's signal, unless it is being dispatched.
fn idle(lua: &Lua, name: &str, verb: &str) -> Result<Source> {
    if state::<Events>(lua).under_way.iter().any(|dispatch| &*dispatch.name == name) {
        return refuse!(
            "cannot {verb} a handler of the event '{name}' while it is being dispatched"
        );
    }
    Ok(Source::Event(name.into()))
}

fn fire(lua: &Lua, (Text(name), args): (Text, MultiValue)) -> Result<bool> {
    // Each handler's copy is made from this one, which no script can reach.
    let original = copy::deeply(lua, &args)?;
    dispatch(lua, &name, |context, _| Ok(Some((context, copy::deeply(lua, &original)?))))
}

fn cancel(lua: &Lua, (): ()) -> Result<()> {
    let may_cancel = scheduler::context(lua).may_cancel;
    if let (true, Some(innermost)) = (may_cancel, state::<Events>(lua).under_way.last_mut()) {
        innermost.cancelled = true;
    }
    Ok(())
}

/// Returns `false` if a handler cancelled the event.
fn dispatch(
    lua: &Lua,
    name: &str,
    mut prepare: impl FnMut(Context, Mode) -> Result<Option<(Context, MultiValue)>>,
) -> Result<bool> {
    let name: Rc<str> = name.into();
    state::<Events>(lua).under_way.push(Dispatch { name: name.clone(), cancelled: false });
    let result = signal::dispatch(lua, &Source::Event(name), |owner, mode| {
        prepare(Context { may_cancel: true, ..Context::handler(owner) }, mode)
    });
    let dispatch = state::<Events>(lua).under_way.pop();
    result.map(|()| !dispatch.is_some_and(|dispatch| dispatch.cancelled))
}
