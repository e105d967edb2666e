//! Resources: folders of scripts that start and stop together.
//!
//! A server keeps a `Resource` instance for each one that runs. Clients start and stop their half
//! as those instances come and go.

use std::collections::{BTreeMap, VecDeque};

use mlua::{Lua, Table, UserData, UserDataMethods};
use outrigger_tree::{Class, InstanceId, Value};

use super::{Run, modules, owners};
use crate::events::{self, BuiltIn, Verdict};
use crate::instances::tree;
use crate::side::{self, Side};
use crate::tasks::{scheduler, signal};
use crate::vm::{self, Text, state};
use crate::{Result, output};

#[derive(Clone, Copy, PartialEq)]
enum Request {
    Start,
    Stop,
    Restart,
}

#[derive(Clone, Copy, PartialEq)]
enum Status {
    Starting,
    Running,
    Stopping,
}

#[derive(Default)]
struct Resources {
    /// Those that are not here are stopped.
    active: BTreeMap<String, (Run, Status)>,
    /// What handlers have asked for.
    queue: VecDeque<(Request, String)>,
}

/// How many requests may wait for the next update.
const MAX_QUEUED: usize = 1024;

pub fn install(lua: &Lua, globals: &Table) -> Result<()> {
    lua.set_app_data(Resources::default());
    let function = |request, what: &'static str| {
        lua.create_function(move |lua, Text(name)| -> Result<Verdict> {
            side::server_only(lua, what)?;
            let refusal = ask(lua, request, name).err();
            Ok((refusal.is_none(), refusal))
        })
    };
    let get_all = lua.create_function(|lua, ()| {
        side::server_only(lua, "Resources.GetAll")?;
        Ok(Vec::from_iter(Side::of(lua).game.resources().into_iter().map(|it| Resource(it.into()))))
    })?;
    let library = vm::library(
        lua,
        [
            ("Start", function(Request::Start, "Resources.Start")?),
            ("Stop", function(Request::Stop, "Resources.Stop")?),
            ("Restart", function(Request::Restart, "Resources.Restart")?),
            ("GetAll", get_all),
        ],
    );
    globals.raw_set("Resources", library?)
}

pub fn run_of(lua: &Lua, name: &str) -> Option<Run> {
    state::<Resources>(lua).active.get(name).map(|(run, _)| *run)
}

/// Runs a resource's files for this side. If one fails before it first waits, the error is logged
/// and nothing of the resource is left.
pub fn start(lua: &Lua, name: &str) -> Result<(), String> {
    if status(lua, name).is_some() {
        return Err(format!("the resource '{name}' is already running"));
    }
    let (side, run) = (Side::of(lua), owners::begin_run(lua, name));
    state::<Resources>(lua).active.insert(name.to_owned(), (run, Status::Starting));
    if let Err(failure) = files(&side, name).try_for_each(|path| modules::run_file(lua, run, path))
    {
        output::error(lua, failure.for_log());
        remove(lua, name, run);
        return Err(format!("the resource '{name}' failed to start: {}", failure.message));
    }
    state::<Resources>(lua).active.insert(name.to_owned(), (run, Status::Running));
    if side.is_server() {
        let mut tree = tree(lua);
        let marker = tree.create(Class::Resource);
        let named = tree.set(marker, "name", Value::Text(name.to_owned()));
        named
            .and(tree.set_parent(marker, Some(InstanceId::RESOURCES)))
            .map_err(|it| it.to_string())?;
    }
    output::or_log(lua, events::raise(lua, BuiltIn::ResourceStart, name));
    Ok(())
}

/// The resource's own handlers still hear `OnResourceStop`.
pub fn stop(lua: &Lua, name: &str) -> Result<(), String> {
    let run = match state::<Resources>(lua).active.get_mut(name) {
        Some((run, status @ Status::Running)) => {
            *status = Status::Stopping;
            *run
        }
        _ => return Err(format!("the resource '{name}' is not running")),
    };
    output::or_log(lua, events::raise(lua, BuiltIn::ResourceStop, name));
    remove(lua, name, run);
    if side::is_server(lua) {
        let mut tree = tree(lua);
        tree.find(InstanceId::RESOURCES, name).map(|marker| tree.remove(marker));
    }
    Ok(())
}

/// What these requests queue in turn waits for the next call.
pub fn run_queue(lua: &Lua) {
    let queue = std::mem::take(&mut state::<Resources>(lua).queue);
    for (request, name) in queue {
        // A failed start has been logged, and any other refusal means that it is as was asked.
        let _ = carry_out(lua, request, &name);
    }
}

fn ask(lua: &Lua, request: Request, name: String) -> Result<(), String> {
    if !Side::of(lua).game.resources().contains(name.as_str()) {
        return Err(format!("there is no resource '{name}'"));
    }
    if !signal::is_dispatching(lua) && !scheduler::context(lua).is_handler {
        return carry_out(lua, request, &name);
    }
    let is_running = matches!(status(lua, &name), Some(Status::Starting | Status::Running));
    let queue = &mut state::<Resources>(lua).queue;
    let last = queue.iter().rev().find(|(_, queued)| *queued == name);
    match (request, last.map_or(is_running, |(last, _)| *last != Request::Stop)) {
        (Request::Start, true) => Err(format!("the resource '{name}' is already running")),
        (Request::Stop, false) => Err(format!("the resource '{name}' is not running")),
        _ if queue.len() == MAX_QUEUED => Err("too many requests are queued".to_owned()),
        _ => {
            queue.push_back((request, name));
            Ok(())
        }
    }
}

fn carry_out(lua: &Lua, request: Request, name: &str) -> Result<(), String> {
    match request {
        Request::Stop => stop(lua, name),
        Request::Restart if status(lua, name).is_some() => {
            stop(lua, name).and_then(|()| start(lua, name))
        }
        Request::Start | Request::Restart => start(lua, name),
    }
}

fn remove(lua: &Lua, name: &str, run: Run) {
    owners::end_run(lua, run);
    modules::forget_run(lua, run);
    state::<Resources>(lua).active.remove(name);
}

fn status(lua: &Lua, name: &str) -> Option<Status> {
    state::<Resources>(lua).active.get(name).map(|(_, status)| *status)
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

struct Resource(String);

impl UserData for Resource {
    fn add_methods<M: UserDataMethods<Self>>(methods: &mut M) {
        methods.add_method("GetName", |_, this, ()| Ok(this.0.clone()));
        methods.add_method("GetStatus", |lua, this, ()| {
            Ok(match status(lua, &this.0) {
                None => "stopped",
                Some(Status::Starting) => "starting",
                Some(Status::Running) => "running",
                Some(Status::Stopping) => "stopping",
            })
        });
        vm::refuse_other_members(methods, "a resource");
    }
}
