//! A message's arguments: captured on one side, and checked and rebuilt on the other.

use std::rc::Rc;

use bytes::Bytes;
use mlua::MultiValue;
use outrigger_tree::codec::{self, Direction};
use outrigger_tree::{Class, InstanceId, Value};

use super::registry::{REMOTE_DESTROYED, Registry};
use crate::Result;
use crate::instances::capture::{self, Captured};
use crate::instances::{Fresh, Instances};
use crate::report::DropReason;
use crate::side::Side;

pub struct Arguments {
    /// The way in which this side's own messages go.
    outwards: Direction,
    instances: Rc<Instances>,
    registry: Rc<Registry>,
}

impl Arguments {
    pub fn new(side: &Side, instances: &Rc<Instances>, registry: &Rc<Registry>) -> Rc<Self> {
        let outwards = if side.is_server() { Direction::ToClient } else { Direction::ToServer };
        Rc::new(Self { outwards, instances: instances.clone(), registry: registry.clone() })
    }

    /// Captures arguments for the other side.
    pub fn capture(&self, args: &MultiValue, max_values: usize) -> Result<Captured> {
        capture::arguments(args, self.outwards, max_values)
    }

    /// How many values a message on this remote may have.
    pub(super) fn max_values(&self, remote: InstanceId) -> usize {
        self.instances.tree().max_values(remote)
    }

    /// The class of `id`, if it is a remote that the sender may use.
    pub fn usable(&self, from: Option<InstanceId>, id: InstanceId) -> Option<Class> {
        let tree = self.instances.tree();
        let class = tree.get(id)?.class();
        (class.is_remote() && from.is_none_or(|player| tree.can_see(player, id))).then_some(class)
    }

    /// Decodes arguments. A reference to what is gone, or hidden from the sender, becomes `nil`.
    pub fn decode(
        &self,
        from: Option<InstanceId>,
        args: Bytes,
        max_values: usize,
    ) -> Result<Vec<Value>, String> {
        let decoded = match from {
            Some(_) => codec::decode_within(args, Direction::ToServer, max_values),
            // The server has held it to the limit as that was then.
            None => codec::decode(args, Direction::ToClient),
        };
        let mut values = decoded.map_err(|error| error.to_string())?;
        let tree = self.instances.tree();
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
        &self,
        from: Option<InstanceId>,
        remote: InstanceId,
        is_call: bool,
        args: Bytes,
    ) -> Result<Vec<Value>, String> {
        let accepted = match self.usable(from, remote) {
            Some(class) if is_call == (class == Class::RemoteFunction) => self
                .decode(from, args, self.max_values(remote))
                .and_then(|values| self.check_accepts(remote, &values).map(|()| values)),
            _ => Err(REMOTE_DESTROYED.to_owned()),
        };
        accepted.inspect_err(|_| self.registry.count_drop(Some(remote), DropReason::Refused))
    }

    /// Says why a remote does not take these arguments, if it does not.
    pub(super) fn check_accepts(&self, id: InstanceId, arguments: &[Value]) -> Result<(), String> {
        let tree = self.instances.tree();
        let text = tree.property(id, "accepts").as_text();
        let checked = self.registry.with(id, |remote| {
            if remote.accepts.0 != text {
                remote.accepts =
                    (text.to_owned(), text.parse().map_err(|error| format!("{error}"))?);
            }
            remote.accepts.1.check(arguments)
        });
        let name = || tree.get(id).map_or("", |node| node.name());
        checked.map_err(|why| format!("the remote \"{}\" refuses the message: {why}", name()))
    }

    pub(super) fn with_sender(
        &self,
        sender: Option<InstanceId>,
        values: &[Value],
    ) -> Result<MultiValue> {
        let mut args = Fresh::all(&self.instances, values)?;
        args.push_front(self.instances.userdata(sender)?);
        Ok(args)
    }
}
