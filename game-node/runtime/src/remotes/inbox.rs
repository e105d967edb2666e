//! Checks a message from the other side, which may ignore every rule, and runs its handlers.
//!
//! `from` is the sending player on a server, and `None` on a client.

use bytes::Bytes;
use mlua::{IntoLua, Lua, MultiValue};
use outrigger_proto::{self as pb, message::Kind};
use outrigger_tree::codec::{self, Direction};
use outrigger_tree::{Class, InstanceId, Value};

use super::outbox::{self, To};
use super::{calls, count_drop};
use crate::Result;
use crate::events::{self, BuiltIn, chat, net};
use crate::instances::{Lazy, tree};
use crate::output::DropReason;
use crate::players::bodies;
use crate::tasks::signal::{self, InstanceSignal, Source};
use crate::values::fresh_all;

pub fn deliver(lua: &Lua, from: Option<InstanceId>, message: Kind) -> Result<()> {
    match (message, from) {
        (Kind::Fire(fire), Some(player)) => fire_on_server(lua, player, fire),
        (Kind::Fire(fire), None) => {
            let remote = InstanceId(fire.remote);
            super::release_early(lua);
            let is_there = usable(lua, None, remote).is_some();
            let args = if is_there {
                super::hold_if_early(lua, remote, fire.args)
            } else {
                Some(fire.args)
            };
            args.map_or(Ok(()), |args| fire_on_client(lua, remote, args))
        }
        (Kind::Call(call), from) => calls::on_call(lua, from, call),
        (Kind::Answer(answer), from) => calls::on_answer(lua, from, answer),
        (Kind::NetEvent(event), from) => net::receive(lua, from, event),
        (Kind::Chat(line), from) => chat::receive(lua, from, line),
        (Kind::Echo(number), from) => {
            from.into_iter().for_each(|player| {
                outbox::send_anyway(lua, To::Player(player), Kind::Echo(number))
            });
            Ok(())
        }
        (Kind::ScriptError(text), None) => events::raise(lua, BuiltIn::ScriptError, text).map(drop),
        (Kind::ScriptError(_), Some(_)) => {
            count_drop(lua, None, DropReason::Refused);
            Ok(())
        }
    }
}

/// The class of `id`, if it is a remote that the sender may use.
pub fn usable(lua: &Lua, from: Option<InstanceId>, id: InstanceId) -> Option<Class> {
    let tree = tree(lua);
    let class = tree.get(id)?.class();
    (class.is_remote() && from.is_none_or(|player| tree.can_see(player, id))).then_some(class)
}

/// Decodes arguments. A reference to what is gone, or hidden from the sender, becomes `nil`.
pub fn decode(lua: &Lua, from: Option<InstanceId>, args: Bytes) -> Result<Vec<Value>, String> {
    let direction = if from.is_some() { Direction::ToServer } else { Direction::ToClient };
    let mut values = codec::decode(args, direction).map_err(|error| error.to_string())?;
    let tree = tree(lua);
    let resolves = |reference: &Value| {
        let Some(id) = reference.as_id() else { return false };
        let is_there = match reference {
            Value::Player(_) => tree.get(id).is_some_and(|node| node.class() == Class::Player),
            _ => tree.is_in_world(id),
        };
        is_there && from.is_none_or(|player| tree.can_see(player, id))
    };
    values.iter_mut().for_each(|value| value.retain_references(&resolves));
    Ok(values)
}

/// The arguments of a message on a remote, if the remote takes them. If not, it is counted.
pub(super) fn accept(
    lua: &Lua,
    from: Option<InstanceId>,
    remote: InstanceId,
    is_call: bool,
    args: Bytes,
) -> Result<Vec<Value>, String> {
    let accepted = match usable(lua, from, remote) {
        Some(class) if is_call == (class == Class::RemoteFunction) => decode(lua, from, args)
            .and_then(|values| super::check_accepts(lua, remote, &values).map(|()| values)),
        _ => Err(calls::REMOTE_DESTROYED.to_owned()),
    };
    accepted.inspect_err(|_| count_drop(lua, Some(remote), DropReason::Refused))
}

pub(super) fn fire_on_client(lua: &Lua, remote: InstanceId, args: Bytes) -> Result<()> {
    let Ok(values) = accept(lua, None, remote, false, args) else { return Ok(()) };
    let source = Source::Of(remote, InstanceSignal::OnClient);
    if !signal::is_heard(lua, &source) {
        count_drop(lua, Some(remote), DropReason::Unheard);
        return Ok(());
    }
    signal::fire(lua, &source, fresh_all(lua, &values)?)
}

fn fire_on_server(lua: &Lua, player: InstanceId, fire: pb::Fire) -> Result<()> {
    let remote = InstanceId(fire.remote);
    let Ok(values) = accept(lua, Some(player), remote, false, fire.args) else { return Ok(()) };
    let senders = [
        (InstanceSignal::OnServer, bodies::of(lua, player)),
        (InstanceSignal::OnServerPlayer, Some(player)),
    ];
    let mut heard = false;
    for (signal, sender) in senders {
        let source = Source::Of(remote, signal);
        if signal::is_heard(lua, &source) {
            heard = true;
            signal::fire(lua, &source, with_sender(lua, sender, &values)?)?;
        }
    }
    if !heard {
        count_drop(lua, Some(remote), DropReason::Unheard);
    }
    Ok(())
}

pub(super) fn with_sender(
    lua: &Lua,
    sender: Option<InstanceId>,
    values: &[Value],
) -> Result<MultiValue> {
    let mut args = fresh_all(lua, values)?;
    args.push_front(sender.map(Lazy).into_lua(lua)?);
    Ok(args)
}
