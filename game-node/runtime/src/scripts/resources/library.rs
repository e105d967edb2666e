//! `Resources`, through which a server's scripts start and stop them.

use std::collections::VecDeque;

use mlua::{Lua, Table, UserData, UserDataMethods};

use super::{Status, start, status, stop};
use crate::Result;
use crate::events::Verdict;
use crate::side::{self, Side};
use crate::tasks::{scheduler, signal};
use crate::vm::{self, Text, state};

/// How many requests may wait for the next update.
const MAX_QUEUED: usize = 1024;

#[derive(Clone, Copy, PartialEq)]
enum Request {
    Start,
    Stop,
    Restart,
}

/// What handlers have asked for.
#[derive(Default)]
struct Queue(VecDeque<(Request, String)>);

pub fn install(lua: &Lua, globals: &Table) -> Result<()> {
    lua.set_app_data(Queue::default());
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

/// What these requests queue in turn waits for the next call.
pub fn run_queue(lua: &Lua) {
    let queue = std::mem::take(&mut state::<Queue>(lua).0);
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
    let is_running = super::is_wanted(lua, &name);
    let queue = &mut state::<Queue>(lua).0;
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
        Request::Restart if super::is_wanted(lua, name) => {
            stop(lua, name).and_then(|()| start(lua, name))
        }
        Request::Start | Request::Restart => start(lua, name),
    }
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
