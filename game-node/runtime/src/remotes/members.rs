//! The members of the three remote classes: their verbs, signals and handlers.

use mlua::{Function, IntoLua, Lua, MultiValue, Value};
use outrigger_proto::{self as pb, message::Kind};
use outrigger_tree::{Class, InstanceId};
use rustc_hash::FxHashMap;

use super::outbox::{self, To};
use super::{Remotes, arguments, calls};
use crate::instances::{self, Live};
use crate::output::DropReason;
use crate::scripts::Owner;
use crate::side::{client_only, is_server, server_only};
use crate::tasks::Signal;
use crate::tasks::signal::{InstanceSignal, Source};
use crate::values::capture::Arguments;
use crate::vm::{self, refuse, state};
use crate::{Result, players};

struct Verbs(FxHashMap<&'static str, Function>);

pub fn install(lua: &Lua) -> Result<()> {
    let verbs = [
        ("fireServer", lua.create_function(fire_server)?),
        ("fireClient", lua.create_function(fire_client)?),
        ("fireAllClients", lua.create_function(fire_all_clients)?),
        ("invokeServer", vm::waiting(lua, invoke_server)?),
        ("invokeClient", vm::waiting(lua, invoke_client)?),
    ];
    lua.set_app_data(Verbs(verbs.into_iter().collect()));
    Ok(())
}

/// `None` if `class` has no such member as a remote.
pub fn get(lua: &Lua, id: InstanceId, class: Class, name: &str) -> Result<Option<Value>> {
    let asks = class == Class::RemoteFunction;
    let signal = |signal| Signal(Source::Of(id, signal)).into_lua(lua);
    let member = match name {
        _ if !class.is_remote() => return Ok(None),
        "dropped" => {
            state::<Remotes>(lua).all.get(&id).map_or(0, |it| it.dropped.get()).into_lua(lua)
        }
        "onServerInvoke" | "onClientInvoke" if asks => {
            check_handler_side(lua, name)?;
            handler(lua, id)?.map(|(_, handler)| handler).into_lua(lua)
        }
        "onServer" if !asks => server_only(lua, name).and(signal(InstanceSignal::OnServer)),
        "onServerPlayer" if !asks => {
            server_only(lua, name).and(signal(InstanceSignal::OnServerPlayer))
        }
        "onClient" if !asks => client_only(lua, name).and(signal(InstanceSignal::OnClient)),
        _ if asks != name.starts_with("invoke") => return Ok(None),
        _ => return Ok(state::<Verbs>(lua).0.get(name).cloned().map(Value::Function)),
    };
    member.map(Some)
}

/// Returns whether `name` is a handler of `class`, and so has been set.
pub fn set(lua: &Lua, id: InstanceId, class: Class, name: &str, value: &Value) -> Result<bool> {
    if class != Class::RemoteFunction || !matches!(name, "onServerInvoke" | "onClientInvoke") {
        return Ok(false);
    }
    check_handler_side(lua, name)?;
    if !value.is_nil() && !value.is_function() {
        return refuse!("{name} must be a function or nil, got {}", vm::type_name(value));
    }
    super::with(lua, id, |remote| remote.handler.assign(lua, value.as_function().cloned()))?;
    Ok(true)
}

pub(super) fn handler(lua: &Lua, id: InstanceId) -> Result<Option<(Owner, Function)>> {
    state::<Remotes>(lua).all.get(&id).map_or(Ok(None), |remote| remote.handler.get(lua))
}

fn check_handler_side(lua: &Lua, name: &str) -> Result<()> {
    if name == "onServerInvoke" { server_only(lua, name) } else { client_only(lua, name) }
}

fn fire_server(lua: &Lua, (Live(remote), args): (Live, MultiValue)) -> Result<()> {
    client_only(lua, "fireServer")?;
    fire(lua, remote, Some(To::Server), &args)
}

fn fire_client(lua: &Lua, (Live(remote), args): (Live, MultiValue)) -> Result<()> {
    server_only(lua, "fireClient")?;
    let (player, args) = split_player(lua, args)?;
    fire(lua, remote, player.map(To::Player), &args)
}

fn fire_all_clients(lua: &Lua, (Live(remote), args): (Live, MultiValue)) -> Result<()> {
    server_only(lua, "fireAllClients")?;
    fire(lua, remote, Some(To::Everyone), &args)
}

fn invoke_server(lua: &Lua, (Live(remote), args): (Live, MultiValue)) -> Result<MultiValue> {
    client_only(lua, "invokeServer")?;
    calls::ask(lua, remote, None, checked(lua, remote, true, &args)?)
}

fn invoke_client(lua: &Lua, (Live(remote), args): (Live, MultiValue)) -> Result<MultiValue> {
    server_only(lua, "invokeClient")?;
    let (player, args) = split_player(lua, args)?;
    let Some(player) = player else { return refuse!("{}", calls::PLAYER_LEFT) };
    calls::ask(lua, remote, Some(player), checked(lua, remote, true, &args)?)
}

fn split_player(lua: &Lua, mut args: MultiValue) -> Result<(Option<InstanceId>, MultiValue)> {
    Ok((players::named_by(lua, &args.pop_front().unwrap_or_default())?, args))
}

/// `to` is `None` for a player who has left, which is an ordinary race and no error.
fn fire(lua: &Lua, remote: InstanceId, to: Option<To>, args: &MultiValue) -> Result<()> {
    let arguments = checked(lua, remote, false, args)?;
    let Some(to) = to else {
        super::count_drop(lua, Some(remote), DropReason::Gone);
        return Ok(());
    };
    let fire = pb::Fire { remote: remote.0, args: arguments.encoded };
    outbox::send(lua, to, Kind::Fire(fire), arguments.values)
}

fn checked(lua: &Lua, remote: InstanceId, asks: bool, args: &MultiValue) -> Result<Arguments> {
    let class = instances::class(lua, remote);
    if !class.is_some_and(|class| class.is_remote() && asks == (class == Class::RemoteFunction)) {
        return refuse!("call a remote's verbs on that remote, with a colon");
    }
    if remote.is_local() && !is_server(lua) {
        return refuse!("this remote was made locally, so the server has never heard of it");
    }
    let arguments = arguments::capture(lua, args)?;
    arguments::check_accepts(lua, remote, &arguments.values).map_err(mlua::Error::runtime)?;
    Ok(arguments)
}
