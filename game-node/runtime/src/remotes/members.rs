//! The members of the three remote classes: their verbs, signals and handlers.

use std::cell::{Cell, OnceCell};
use std::rc::Rc;

use mlua::{AnyUserData, Function, IntoLua, MultiValue, UserDataRef, Value};
use outrigger_proto::{self as pb, message::Kind};
use outrigger_tree::codec::MOST_VALUES;
use outrigger_tree::{Class, InstanceId};

use super::Remotes;
use super::calls::PLAYER_LEFT;
use super::outbox::To;
use crate::Result;
use crate::instances::capture::Captured;
use crate::instances::{ClassRules, Handle, Live};
use crate::kernel::{self, Signal, SignalKind, refuse};
use crate::replication::{Point, Radius};
use crate::report::DropReason;

pub type Verbs = OnceCell<[(&'static str, Function); 6]>;

/// A destroyed remote's `dropped`.
struct LastCount(Rc<Cell<u64>>);

pub fn define(remotes: &Rc<Remotes>) -> Result<()> {
    let kernel = &remotes.kernel;
    let verbs = [
        ("fireServer", kernel.function(remotes, fire_server)?),
        ("fireClient", kernel.function(remotes, fire_client)?),
        ("fireAllClients", kernel.function(remotes, fire_all_clients)?),
        ("fireNear", kernel.function(remotes, fire_near)?),
        ("invokeServer", kernel.waiting(remotes, invoke_server)?),
        ("invokeClient", kernel.waiting(remotes, invoke_client)?),
    ];
    remotes.verbs.get_or_init(|| verbs);
    remotes
        .instances
        .set_rules(&[Class::Remote, Class::UnreliableRemote, Class::RemoteFunction], remotes);
    Ok(())
}

impl ClassRules for Remotes {
    fn member(
        &self,
        data: &AnyUserData,
        this: &Handle,
        class: Class,
        name: &str,
    ) -> Result<Option<Value>> {
        let (lua, id, asks) =
            (&self.kernel.lua(), this.current_id(), class == Class::RemoteFunction);
        let signal = |kind: SignalKind| Signal(kind.of(id)).into_lua(lua);
        let member = match name {
            "dropped" if this.is_destroyed() => {
                data.user_value::<UserDataRef<LastCount>>()?.0.get().into_lua(lua)
            }
            "dropped" => self.registry.dropped(id).into_lua(lua),
            "onServerInvoke" | "onClientInvoke" if asks => {
                check_handler_side(self, name)?;
                self.registry.handler(id)?.map(|(_, handler)| handler).into_lua(lua)
            }
            "onServer" if !asks => self.side.server_only(name).and(signal(self.inbox.on_server)),
            "onServerPlayer" if !asks => {
                self.side.server_only(name).and(signal(self.inbox.on_server_player))
            }
            "onClient" if !asks => self.side.client_only(name).and(signal(self.inbox.on_client)),
            _ if asks != name.starts_with("invoke") => return Ok(None),
            _ => {
                let verb = self.verbs.get().into_iter().flatten().find(|(it, _)| *it == name);
                return Ok(verb.map(|(_, function)| Value::Function(function.clone())));
            }
        };
        member.map(Some)
    }

    fn assign(&self, id: InstanceId, class: Class, name: &str, value: &Value) -> Result<bool> {
        if class != Class::RemoteFunction || !matches!(name, "onServerInvoke" | "onClientInvoke") {
            return Ok(false);
        }
        check_handler_side(self, name)?;
        if !value.is_nil() && !value.is_function() {
            return refuse!("{name} must be a function or nil, got {}", kernel::type_name(value));
        }
        self.registry
            .with(id, |remote| remote.handler.assign(&self.kernel, value.as_function().cloned()))?;
        Ok(true)
    }

    fn write(
        &self,
        _: InstanceId,
        _: Class,
        property: &str,
        value: &outrigger_tree::Value,
    ) -> Result<bool> {
        let count = value.as_number();
        if property == "maxValues"
            && (count.fract() != 0.0 || !(1.0..=MOST_VALUES as f64).contains(&count))
        {
            return refuse!(
                "maxValues must be a whole number from 1 to {MOST_VALUES}, got {count}"
            );
        }
        Ok(false)
    }

    fn keepsake(&self, id: InstanceId, _: Class) -> Result<Value> {
        self.kernel
            .lua()
            .create_any_userdata(LastCount(self.registry.keep_count(id)))
            .map(Value::UserData)
    }

    fn destroyed(&self, id: InstanceId) {
        self.registry.forget(id);
        self.calls.fail_on_remote(id);
    }
}

fn check_handler_side(Remotes { side, .. }: &Remotes, name: &str) -> Result<()> {
    if name == "onServerInvoke" { side.server_only(name) } else { side.client_only(name) }
}

fn fire_server(remotes: &Remotes, (Live(remote), args): (Live, MultiValue)) -> Result<()> {
    remotes.side.client_only("fireServer")?;
    fire(remotes, remote, Some(To::Server), &args)
}

fn fire_client(
    remotes: &Remotes,
    (Live(remote), player, args): (Live, Value, MultiValue),
) -> Result<()> {
    remotes.side.server_only("fireClient")?;
    fire(remotes, remote, remotes.players.directory.named_by(&player)?.map(To::Player), &args)
}

fn fire_all_clients(remotes: &Remotes, (Live(remote), args): (Live, MultiValue)) -> Result<()> {
    remotes.side.server_only("fireAllClients")?;
    fire(remotes, remote, Some(To::Everyone), &args)
}

fn fire_near(
    remotes: &Remotes,
    (Live(remote), centre, radius, args): (Live, Point, Radius, MultiValue),
) -> Result<()> {
    remotes.side.server_only("fireNear")?;
    let mut players = remotes.replication.players_near(centre, radius);
    players.retain(|player| remotes.instances.tree().can_see(*player, remote));
    fire(remotes, remote, Some(To::Players(players)), &args)
}

fn invoke_server(
    remotes: &Remotes,
    (Live(remote), args): (Live, MultiValue),
) -> Result<MultiValue> {
    remotes.side.client_only("invokeServer")?;
    remotes.calls.ask(remote, None, checked(remotes, remote, true, &args)?)
}

fn invoke_client(
    remotes: &Remotes,
    (Live(remote), player, args): (Live, Value, MultiValue),
) -> Result<MultiValue> {
    remotes.side.server_only("invokeClient")?;
    let Some(player) = remotes.players.directory.named_by(&player)? else {
        return refuse!("{PLAYER_LEFT}");
    };
    remotes.calls.ask(remote, Some(player), checked(remotes, remote, true, &args)?)
}

/// `to` is `None` for a player who has left, which is an ordinary race and no error.
fn fire(remotes: &Remotes, remote: InstanceId, to: Option<To>, args: &MultiValue) -> Result<()> {
    let arguments = checked(remotes, remote, false, args)?;
    let Some(to) = to else {
        remotes.registry.count_drop(Some(remote), DropReason::Gone);
        return Ok(());
    };
    let fire = pb::Fire { remote: remote.0, args: arguments.encoded };
    remotes.outbox.send(to, Kind::Fire(fire), arguments.values)
}

fn checked(
    remotes: &Remotes,
    remote: InstanceId,
    asks: bool,
    args: &MultiValue,
) -> Result<Captured> {
    let class = remotes.instances.class(remote);
    if !class.is_some_and(|class| class.is_remote() && asks == (class == Class::RemoteFunction)) {
        return refuse!("call a remote's verbs on that remote, with a colon");
    }
    if remote.is_local() && !remotes.side.is_server() {
        return refuse!("this remote was made locally, so the server has never heard of it");
    }
    let arguments = remotes.arguments.capture(args, remotes.arguments.max_values(remote))?;
    remotes.arguments.check_accepts(remote, &arguments.values).map_err(mlua::Error::runtime)?;
    Ok(arguments)
}
