//! Resources: folders of scripts that start and stop together.
//!
//! A server keeps a `Resource` instance, its marker, for each one that runs. Clients start and stop
//! their half as those instances come and go.

mod library;

use std::collections::BTreeMap;
use std::time::Duration;

use mlua::{Lua, Table};
use outrigger_tree::{Class, InstanceId, Value};

use super::{Run, modules, owners};
use crate::events::{self, BuiltIn};
use crate::instances::tree;
use crate::side::{self, Side};
use crate::tasks::{ThreadId, scheduler, signal};
use crate::vm::state;
use crate::{Result, output, tick};

/// How long a resource's own `OnResourceStop` handlers may go on waiting.
const STOPPING_TIME: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, PartialEq)]
enum Status {
    Starting,
    Running,
    Stopping,
}

#[derive(Clone, Copy)]
struct Active {
    run: Run,
    marker: InstanceId,
    status: Status,
}

/// A run that has been stopped, and whose handlers are still waiting.
struct Lingering {
    name: String,
    was: Active,
    handlers: Vec<ThreadId>,
    deadline: Duration,
    /// Whether the resource is to start again afterwards.
    is_wanted: bool,
}

#[derive(Default)]
struct Resources {
    active: BTreeMap<String, Active>,
    lingering: Vec<Lingering>,
}

pub fn install(lua: &Lua, globals: &Table) -> Result<()> {
    lua.set_app_data(Resources::default());
    library::install(lua, globals)
}

pub fn run_of(lua: &Lua, name: &str) -> Option<Run> {
    state::<Resources>(lua).active.get(name).map(|active| active.run)
}

/// The name and the marker by which the other side knows a resource's run.
pub fn identify(lua: &Lua, run: Run) -> Option<(String, InstanceId)> {
    let Resources { active, lingering } = &*state::<Resources>(lua);
    let mut all = active.iter().chain(lingering.iter().map(|it| (&it.name, &it.was)));
    all.find(|(_, it)| it.run == run).map(|(name, it)| (name.clone(), it.marker))
}

/// The run that a resource is in, unless that is the one with this marker.
pub fn other_run(lua: &Lua, name: &str, marker: InstanceId) -> Option<Run> {
    state::<Resources>(lua).active.get(name).filter(|it| it.marker != marker).map(|it| it.run)
}

/// Starts a resource on a server. If its last run is still stopping, it starts after that, so that it
/// finds whatever that run saves.
pub fn start(lua: &Lua, name: &str) -> Result<(), String> {
    if is_wanted(lua, name) || run_of(lua, name).is_some() {
        return Err(format!("the resource '{name}' is already running"));
    }
    if let Some(old) = state::<Resources>(lua).lingering.iter_mut().find(|it| it.name == name) {
        old.is_wanted = true;
        return Ok(());
    }
    let marker = tree(lua).create(Class::Resource);
    run_files(lua, name, marker).inspect_err(|_| drop(tree(lua).remove(marker)))?;
    let named = tree(lua).set(marker, "name", Value::Text(name.to_owned()));
    let placed = named.and(tree(lua).set_parent(marker, Some(InstanceId::RESOURCES)));
    placed.map_err(|it| it.to_string())?;
    output::or_log(lua, events::raise(lua, BuiltIn::ResourceStart, name));
    Ok(())
}

/// Starts a client's half, at once, since the server's new run may be sending to it already.
pub fn follow(lua: &Lua, name: &str, marker: InstanceId) -> Result<(), String> {
    run_files(lua, name, marker)?;
    output::or_log(lua, events::raise(lua, BuiltIn::ResourceStart, name));
    Ok(())
}

/// The resource's own handlers still hear `OnResourceStop`, and it ends when they have.
pub fn stop(lua: &Lua, name: &str) -> Result<(), String> {
    let mut resources = state::<Resources>(lua);
    if let Some(old) = resources.lingering.iter_mut().find(|it| it.name == name && it.is_wanted) {
        old.is_wanted = false;
        return Ok(());
    }
    let Some(was) = resources.active.get(name).copied().filter(|it| it.status == Status::Running)
    else {
        return Err(format!("the resource '{name}' is not running"));
    };
    drop(resources);
    let mark = signal::mark(lua);
    let mut handlers = announce_stop(lua, name);
    handlers.retain(|&it| scheduler::wait_of(lua, it).is_some_and(|(.., by)| by.run == was.run));
    if handlers.is_empty() {
        end(lua, was.run);
    } else {
        owners::retire(lua, was.run, mark);
        let (name, deadline) = (name.to_owned(), tick::now(lua) + STOPPING_TIME);
        let lingering = Lingering { name, was, handlers, deadline, is_wanted: false };
        state::<Resources>(lua).lingering.push(lingering);
    }
    state::<Resources>(lua).active.remove(name);
    if side::is_server(lua) {
        let _ = tree(lua).remove(was.marker);
    }
    Ok(())
}

/// Fires `OnResourceStop` for each running resource of a server that is closing, and gives the handlers
/// that are left waiting. The resources end with the server, so `bindToClose` can still use them.
pub fn announce_close(lua: &Lua) -> Vec<ThreadId> {
    state::<Resources>(lua).lingering.iter_mut().for_each(|it| it.is_wanted = false);
    let names = Vec::from_iter(state::<Resources>(lua).active.keys().cloned());
    let running = names.iter().filter(|name| status(lua, name) == Some(Status::Running));
    running.flat_map(|name| announce_stop(lua, name)).collect()
}

pub fn is_any_lingering(lua: &Lua) -> bool {
    !state::<Resources>(lua).lingering.is_empty()
}

/// Whether a resource is between two runs, and so has none of its handlers in place.
pub fn is_any_restarting(lua: &Lua) -> bool {
    state::<Resources>(lua).lingering.iter().any(|it| it.is_wanted)
}

/// Whether the top level of one of a running resource's files has failed, after a wait.
pub fn has_failed(lua: &Lua, name: &str) -> bool {
    let has_failed = |run| files(&Side::of(lua), name).any(|it| modules::has_failed(lua, run, it));
    run_of(lua, name).is_some_and(has_failed)
}

/// Ends the runs that have finished stopping, and does what handlers have asked for.
pub fn advance(lua: &Lua) {
    let is_over = |it: &mut Lingering| {
        it.handlers.retain(|&thread| scheduler::is_waiting(lua, thread));
        it.handlers.is_empty() || tick::now(lua) >= it.deadline
    };
    let over: Vec<_> = state::<Resources>(lua).lingering.extract_if(.., is_over).collect();
    for Lingering { name, was, handlers, is_wanted, .. } in over {
        if !handlers.is_empty() {
            let why = format!("OnResourceStop was still waiting after {STOPPING_TIME:?}");
            output::error(lua, format!("the resource '{name}' has been ended: {why}"));
        }
        end(lua, was.run);
        if is_wanted {
            // A failure has been logged.
            let _ = start(lua, &name);
        }
    }
    library::run_queue(lua);
}

/// If a file fails before it first waits, the error is logged and nothing of the run is left.
fn run_files(lua: &Lua, name: &str, marker: InstanceId) -> Result<(), String> {
    let (side, run) = (Side::of(lua), owners::begin_run(lua, name));
    let active = Active { run, marker, status: Status::Starting };
    state::<Resources>(lua).active.insert(name.to_owned(), active);
    if let Err(failure) = files(&side, name).try_for_each(|path| modules::run_file(lua, run, path))
    {
        output::error(lua, failure.for_log());
        end(lua, run);
        state::<Resources>(lua).active.remove(name);
        return Err(format!("the resource '{name}' failed to start: {}", failure.message));
    }
    set_status(lua, name, Status::Running);
    Ok(())
}

/// Gives the handlers that are left waiting.
fn announce_stop(lua: &Lua, name: &str) -> Vec<ThreadId> {
    set_status(lua, name, Status::Stopping);
    scheduler::handlers_left_waiting(lua, || {
        output::or_log(lua, events::raise(lua, BuiltIn::ResourceStop, name));
    })
}

fn end(lua: &Lua, run: Run) {
    owners::end_run(lua, run);
    modules::forget_run(lua, run);
}

fn set_status(lua: &Lua, name: &str, status: Status) {
    state::<Resources>(lua).active.entry(name.to_owned()).and_modify(|it| it.status = status);
}

/// `None` if it is stopped.
fn status(lua: &Lua, name: &str) -> Option<Status> {
    let Resources { active, lingering } = &*state::<Resources>(lua);
    let is_lingering = lingering.iter().any(|it| it.name == name);
    active.get(name).map(|it| it.status).or(is_lingering.then_some(Status::Stopping))
}

/// Whether it is running, or will be without being asked again.
fn is_wanted(lua: &Lua, name: &str) -> bool {
    matches!(status(lua, name), Some(Status::Starting | Status::Running))
        || state::<Resources>(lua).lingering.iter().any(|it| it.name == name && it.is_wanted)
}

/// The files of a resource that run by themselves on this side, in order of path.
fn files<'a>(side: &'a Side, name: &str) -> impl Iterator<Item = &'a String> {
    let prefix = format!("resources/{name}/");
    let own = if side.is_server() { "server" } else { "client" };
    side.game.files.keys().filter(move |path| {
        let folders = path.strip_prefix(&prefix).and_then(|inside| inside.rsplit_once('/'));
        let mut folders = folders.into_iter().flat_map(|(folders, _)| folders.split('/'));
        folders.next().is_some_and(|top| top == own || top == "shared")
            && folders.all(|folder| folder != "modules")
    })
}
