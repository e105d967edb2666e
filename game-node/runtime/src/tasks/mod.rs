//! Threads and signals, and their faces in Luau: `task`, `Timer`, signals and connections.

pub mod budget;
pub mod lineage;
pub mod scheduler;
pub mod signal;
pub mod spares;
mod waits;

use std::time::Duration;

use mlua::{
    AnyUserData, FromLua, Function, Lua, MetaMethod, MultiValue, Table, Thread, UserData,
    UserDataFields, UserDataMethods, UserDataRef, Value,
};

use crate::Result;
use crate::tick;
use crate::vm::{self, refuse};
use scheduler::Context;
use signal::{ListenerId, Mode, Source};
pub use waits::{Awaited, Due, ThreadId, WaitId};

pub fn install(lua: &Lua, globals: &Table) -> Result<()> {
    scheduler::install(lua);
    budget::install(lua);
    lineage::install(lua);
    signal::install(lua);
    let wait = vm::waiting(lua, |lua, Seconds(seconds)| {
        scheduler::park(lua, Some((seconds.unwrap_or_default(), Due::Elapsed)))?;
        vm::parked(lua)
    })?;
    let defer = |lua: &Lua, (task, args)| later(lua, None, task, args);
    let delay = |lua: &Lua, (Seconds(seconds), task, args)| {
        later(lua, Some(seconds.unwrap_or_default()), task, args)
    };
    let task = vm::library(
        lua,
        [
            ("spawn", lua.create_function(spawn)?),
            ("defer", lua.create_function(defer)?),
            ("delay", lua.create_function(delay)?),
            ("cancel", lua.create_function(|lua, thread: Thread| scheduler::cancel(lua, &thread))?),
            ("wait", wait),
        ],
    )?;
    let now = lua.create_function(|lua, ()| Ok(tick::now(lua).as_secs_f64()))?;
    globals.raw_set("Timer", vm::prelude(lua, "timers")?.call::<Table>((&task, now))?)?;
    globals.raw_set("task", task)?;
    lua.set_app_data(SignalWait(vm::waiting(lua, wait_for_signal)?));
    Ok(())
}

/// An optional time to wait. A negative one is no time, and an infinite one never passes.
pub struct Seconds(pub Option<Duration>);

impl Seconds {
    pub fn duration(seconds: f64) -> Duration {
        Duration::try_from_secs_f64(seconds.max(0.0)).unwrap_or(Duration::MAX)
    }
}

impl FromLua for Seconds {
    fn from_lua(value: Value, lua: &Lua) -> Result<Self> {
        match Option::<f64>::from_lua(value, lua)? {
            Some(seconds) if seconds.is_nan() => refuse!("a time in seconds cannot be NaN"),
            seconds => Ok(Self(seconds.map(Self::duration))),
        }
    }
}

/// A function to run in a new thread, or a thread to resume.
struct Task(Thread);

impl FromLua for Task {
    fn from_lua(value: Value, lua: &Lua) -> Result<Self> {
        match value {
            Value::Function(function) => lua.create_thread(function).map(Self),
            Value::Thread(thread) if !thread.is_finished() => Ok(Self(thread)),
            Value::Thread(_) => refuse!("the thread has ended"),
            other => refuse!("expected a function or a thread, got {}", vm::type_name(&other)),
        }
    }
}

fn spawn(lua: &Lua, (Task(thread), args): (Task, MultiValue)) -> Result<Thread> {
    if !thread.is_resumable() {
        return refuse!("the thread is not suspended");
    }
    scheduler::resume(lua, &thread, scheduler::context(lua), args)?;
    Ok(thread)
}

fn later(
    lua: &Lua,
    delay: Option<Duration>,
    Task(thread): Task,
    args: MultiValue,
) -> Result<Thread> {
    let context = Context::of(scheduler::context(lua).owner);
    scheduler::schedule(lua, &thread, context, delay, args)?;
    Ok(thread)
}

#[derive(Clone)]
pub struct Signal(pub Source);

struct SignalWait(Function);

fn wait_for_signal(lua: &Lua, (signal, timeout): (AnyUserData, Seconds)) -> Result<MultiValue> {
    let source = signal.borrow::<Signal>()?.0.clone();
    signal::wait(lua, source, timeout.0)
}

impl UserData for Signal {
    fn add_fields<F: UserDataFields<Self>>(fields: &mut F) {
        fields.add_field_function_get("wait", |lua, _| Ok(vm::state::<SignalWait>(lua).0.clone()));
    }

    fn add_methods<M: UserDataMethods<Self>>(methods: &mut M) {
        for (name, mode) in [("connect", Mode::Always), ("once", Mode::Once)] {
            methods.add_method(name, move |lua, this, handler: Function| {
                let owner = scheduler::context(lua).owner;
                signal::connect(lua, this.0.clone(), owner, handler, mode).map(Connection)
            });
        }
        methods.add_meta_method(MetaMethod::Eq, |_, this, other: UserDataRef<Self>| {
            Ok(this.0 == other.0)
        });
        vm::refuse_other_members(methods, "a signal");
    }
}

struct Connection(ListenerId);

impl UserData for Connection {
    fn add_fields<F: UserDataFields<Self>>(fields: &mut F) {
        fields.add_field_method_get("connected", |lua, this| Ok(signal::is_connected(lua, this.0)));
    }

    fn add_methods<M: UserDataMethods<Self>>(methods: &mut M) {
        methods.add_method("disconnect", |lua, this, ()| {
            signal::disconnect(lua, this.0);
            Ok(())
        });
        vm::refuse_other_members(methods, "a connection");
    }
}
