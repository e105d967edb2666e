//! `Resources`, through which a server's scripts start and stop them.

use std::rc::Rc;

use mlua::AnyUserData;

use super::{Resources, Status};
use crate::Result;
use crate::events::Verdict;
use crate::kernel::{self, Members, Text};

/// How many requests may wait for the next update.
const MAX_QUEUED: usize = 1024;

#[derive(Clone, Copy, PartialEq)]
pub enum Request {
    Start,
    Stop,
    Restart,
}

struct Resource(String);

pub fn add_global(resources: &Rc<Resources>) -> Result<()> {
    let (kernel, lua) = (&resources.kernel, resources.kernel.lua());
    kernel::define::<Resource>(&lua, "a resource", |registry| {
        let mut members = Members::new(resources, registry);
        members.method("GetName", |_, this, ()| Ok(this.0.clone()));
        members.method("GetStatus", |resources, this, ()| {
            Ok(match resources.status(&this.0) {
                None => "stopped",
                Some(Status::Starting) => "starting",
                Some(Status::Running) => "running",
                Some(Status::Stopping) => "stopping",
            })
        });
        Ok(())
    })?;
    let function = |request, what: &'static str| {
        kernel.function(resources, move |resources, Text(name)| -> Result<Verdict> {
            resources.side.server_only(what)?;
            let refusal = ask(resources, request, name).err();
            Ok((refusal.is_none(), refusal))
        })
    };
    let get_all = kernel.function(resources, |Resources { side, .. }, ()| {
        side.server_only("Resources.GetAll")?;
        let names = side.game.resources().into_iter().map(str::to_owned);
        Ok(Vec::from_iter(names.map(Resource).map(AnyUserData::wrap)))
    })?;
    let functions = [
        ("Start", function(Request::Start, "Resources.Start")?),
        ("Stop", function(Request::Stop, "Resources.Stop")?),
        ("Restart", function(Request::Restart, "Resources.Restart")?),
        ("GetAll", get_all),
    ];
    kernel.globals.raw_set("Resources", kernel::library(&lua, functions)?)
}

/// What these requests queue in turn waits for the next call.
pub fn run_queue(resources: &Resources) {
    for (request, name) in resources.queue.take() {
        // A failed start has been logged, and any other refusal means that it is as was asked.
        let _ = carry_out(resources, request, &name);
    }
}

fn ask(resources: &Resources, request: Request, name: String) -> Result<(), String> {
    let Resources { kernel, side, .. } = resources;
    if !side.game.resources().contains(name.as_str()) {
        return Err(format!("there is no resource '{name}'"));
    }
    if !kernel.signals.is_dispatching() && !kernel.threads.context().is_handler {
        return carry_out(resources, request, &name);
    }
    let (is_running, mut queue) = (resources.is_wanted(&name), resources.queue.borrow_mut());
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

fn carry_out(resources: &Resources, request: Request, name: &str) -> Result<(), String> {
    match request {
        Request::Stop => resources.stop(name),
        Request::Restart if resources.is_wanted(name) => {
            resources.stop(name).and_then(|()| resources.start(name))
        }
        Request::Start | Request::Restart => resources.start(name),
    }
}
