//! A message's arguments: captured on one side, and checked and rebuilt on the other.
//!
//! `from` is the sending player on a server, and `None` on a client.

use bytes::Bytes;
use mlua::{IntoLua, Lua, MultiValue};
use outrigger_tree::codec::{self, Direction};
use outrigger_tree::{Class, InstanceId, Value};

use super::{REMOTE_DESTROYED, count_drop, with};
use crate::instances::{Lazy, tree};
use crate::output::DropReason;
use crate::values::capture::{self, Arguments};
use crate::values::fresh_all;
use crate::{Result, side};

/// Captures arguments for the other side.
pub fn capture(lua: &Lua, args: &MultiValue) -> Result<Arguments> {
    let to_clients = side::is_server(lua);
    capture::arguments(args, if to_clients { Direction::ToClient } else { Direction::ToServer })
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
            .and_then(|values| check_accepts(lua, remote, &values).map(|()| values)),
        _ => Err(REMOTE_DESTROYED.to_owned()),
    };
    accepted.inspect_err(|_| count_drop(lua, Some(remote), DropReason::Refused))
}

/// Says why a remote does not take these arguments, if it does not.
pub(super) fn check_accepts(lua: &Lua, id: InstanceId, arguments: &[Value]) -> Result<(), String> {
    let tree = tree(lua);
    let text = tree.property(id, "accepts").as_text();
    let checked = with(lua, id, |remote| {
        if remote.accepts.0 != text {
            remote.accepts = (text.to_owned(), text.parse().map_err(|error| format!("{error}"))?);
        }
        remote.accepts.1.check(arguments)
    });
    let name = || tree.get(id).map_or("", |node| node.name());
    checked.map_err(|why| format!("the remote \"{}\" refuses the message: {why}", name()))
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
