//! `Net`: events that cross between a server and its clients.

use mlua::{Function, Lua, MultiValue, Table, Value};
use outrigger_proto::{self as pb, message::Kind};
use outrigger_tree::InstanceId;

use super::BUILT_IN;
use crate::instances::Lazy;
use crate::output::{self, DropReason};
use crate::remotes::arguments;
use crate::remotes::outbox::{self, To};
use crate::scripts::resources;
use crate::side::{client_only, server_only};
use crate::tasks::scheduler::{self, Context};
use crate::tasks::signal::Mode;
use crate::values::fresh_all;
use crate::vm::{self, Text, refuse, state};
use crate::{Result, players};

const MAX_NAME_CHARS: usize = 1024;

/// The functions of `Net` that are the same for every file.
struct Senders([(&'static str, Function); 5]);

pub fn install(lua: &Lua) -> Result<()> {
    let to_server = |lua: &Lua, (name, args)| {
        client_only(lua, "Net.Send")?;
        send(lua, To::Server, name, &args)
    };
    let to_player = |lua: &Lua, (player, name, args): (Value, _, _)| {
        server_only(lua, "Net.SendToPlayer")?;
        let player = players::named_by(lua, &player)?;
        if player.is_none() {
            output::count_drop(lua, DropReason::Gone);
        }
        send(lua, To::Players(Vec::from_iter(player)), name, &args)
    };
    let to_players = |lua: &Lua, (list, name, args): (Value, _, _)| {
        server_only(lua, "Net.SendToPlayers")?;
        send(lua, To::Players(players::list_of(lua, &list)?), name, &args)
    };
    let to_everyone = |lua: &Lua, (name, args)| {
        server_only(lua, "Net.Broadcast")?;
        send(lua, To::Everyone, name, &args)
    };
    lua.set_app_data(Senders([
        ("Send", lua.create_function(to_server)?),
        ("SendToPlayer", lua.create_function(to_player)?),
        ("SendToPlayers", lua.create_function(to_players)?),
        ("Broadcast", lua.create_function(to_everyone)?),
        ("Sender", lua.create_function(|lua, ()| Ok(scheduler::context(lua).sender.map(Lazy)))?),
    ]));
    Ok(())
}

pub fn library(lua: &Lua, add: Function, remove: Function) -> Result<Table> {
    let senders = state::<Senders>(lua).0.clone();
    vm::library(lua, senders.into_iter().chain([("AddEvent", add), ("RemoveEvent", remove)]))
}

/// Runs the handlers that were added with `Net.AddEvent`, and no others.
pub fn receive(lua: &Lua, sender: Option<InstanceId>, event: pb::NetEvent) -> Result<()> {
    let (Ok(()), Ok(values)) =
        (check_name(&event.name), arguments::decode(lua, sender, event.args))
    else {
        output::count_drop(lua, DropReason::Refused);
        return Ok(());
    };
    let mut heard = false;
    let successor = resources::other_run(lua, &event.resource, InstanceId(event.resource_run));
    super::dispatch(lua, &event.name, |context, mode| {
        if mode != Mode::Net || Some(context.owner.run) == successor {
            return Ok(None);
        }
        heard = true;
        Ok(Some((Context { sender, ..context }, fresh_all(lua, &values)?)))
    })?;
    if !heard {
        output::count_drop(lua, DropReason::Unheard);
    }
    Ok(())
}

fn send(lua: &Lua, to: To, Text(name): Text, args: &MultiValue) -> Result<()> {
    check_name(&name)?;
    let arguments = arguments::capture(lua, args)?;
    let (resource, marker) = resources::identify(lua, scheduler::context(lua).owner.run).unzip();
    let (resource, resource_run) = (resource.unwrap_or_default(), marker.map_or(0, |it| it.0));
    let event = pb::NetEvent { name, args: arguments.encoded, resource, resource_run };
    outbox::send(lua, to, Kind::NetEvent(event), arguments.values)
}

fn check_name(name: &str) -> Result<()> {
    if BUILT_IN.contains(&name) {
        return refuse!("'{name}' is a built-in event, which cannot be sent to the other side");
    }
    match name.chars().nth(MAX_NAME_CHARS) {
        Some(_) => refuse!("an event's name is too long: the limit is {MAX_NAME_CHARS} characters"),
        None => Ok(()),
    }
}
