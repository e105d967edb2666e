//! `task` and `Timer`.

use std::rc::Rc;
use std::time::Duration;

use mlua::{FromLua, Lua, MultiValue, Table, Thread, Value};

use super::bind::{self, refuse, type_name};
use super::sandbox::{Sandbox, parked};
use super::threads::Threads;
use super::time::Time;
use super::waits::{Context, Due};
use crate::Result;

pub fn add_globals(
    lua: &Lua,
    sandbox: &Sandbox,
    time: &Rc<Time>,
    threads: &Rc<Threads>,
    globals: &Table,
) -> Result<()> {
    let wait = |threads: &Threads, Seconds(seconds)| {
        threads.park(Some((seconds.unwrap_or_default(), Due::Elapsed))).map(|_| parked())
    };
    let defer = |threads: &Threads, (task, args)| later(threads, None, task, args);
    let delay = |threads: &Threads, (Seconds(seconds), task, args)| {
        later(threads, Some(seconds.unwrap_or_default()), task, args)
    };
    let cancel = |threads: &Threads, thread: Thread| threads.cancel(&thread);
    let task = bind::library(
        lua,
        [
            ("spawn", bind::function(lua, threads, spawn)?),
            ("defer", bind::function(lua, threads, defer)?),
            ("delay", bind::function(lua, threads, delay)?),
            ("cancel", bind::function(lua, threads, cancel)?),
            ("wait", sandbox.waiting(bind::function(lua, threads, wait)?, None)?),
        ],
    )?;
    let now = bind::function(lua, time, |time, ()| Ok(time.now().as_secs_f64()))?;
    globals.raw_set("Timer", sandbox.export("timers")?.call::<Table>((&task, now))?)?;
    globals.raw_set("task", task)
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
            other => refuse!("expected a function or a thread, got {}", type_name(&other)),
        }
    }
}

fn spawn(threads: &Threads, (Task(thread), args): (Task, MultiValue)) -> Result<Thread> {
    if !thread.is_resumable() {
        return refuse!("the thread is not suspended");
    }
    threads.resume(&thread, threads.context(), args)?;
    Ok(thread)
}

fn later(
    threads: &Threads,
    delay: Option<Duration>,
    Task(thread): Task,
    args: MultiValue,
) -> Result<Thread> {
    threads.schedule(&thread, Context::of(threads.context().owner), delay, args)?;
    Ok(thread)
}
