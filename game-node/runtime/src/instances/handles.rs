//! What an instance's userdata holds.

use mlua::{AnyUserData, FromLua, Lua};
use outrigger_tree::{Class, InstanceId, Node};

use crate::Result;
use crate::kernel::{self, Charge, refuse};

pub struct Instance(pub Handle);

/// An instance of the class `Player`, which has members of its own in place of the usual ones.
pub struct Player(pub Handle);

pub struct Handle {
    pub id: InstanceId,
    remains: Option<Box<(Node, Charge)>>,
}

/// An argument that must be an instance that is not destroyed.
pub struct Live(pub InstanceId);

impl Handle {
    pub(super) fn new(id: InstanceId) -> Self {
        Self { id, remains: None }
    }

    /// Moves a destroyed instance's data into its userdata.
    pub(super) fn bury(data: &AnyUserData, node: Node, charge: Charge) -> Result<()> {
        let is_player = node.class() == Class::Player;
        let remains = Some(Box::new((node, charge)));
        match is_player {
            true => data.borrow_mut::<Player>()?.0.remains = remains,
            false => data.borrow_mut::<Instance>()?.0.remains = remains,
        }
        Ok(())
    }

    pub(super) fn remains(&self) -> Option<&Node> {
        self.remains.as_ref().map(|remains| &remains.0)
    }

    pub fn is_destroyed(&self) -> bool {
        self.remains.is_some()
    }

    /// The id, unless the instance is destroyed.
    pub fn live(&self) -> Result<InstanceId> {
        match self.remains() {
            Some(node) => refuse!("\"{}\" has been destroyed", node.name()),
            None => Ok(self.id),
        }
    }

    /// The id, or once the instance is destroyed one that is never in the tree. A mirror may get the
    /// same id again after hiding it, but what was destroyed stays so.
    pub fn current_id(&self) -> InstanceId {
        if self.is_destroyed() { InstanceId(0) } else { self.id }
    }
}

impl FromLua for Live {
    fn from_lua(value: mlua::Value, _: &Lua) -> Result<Self> {
        match value.as_userdata().and_then(|data| data.borrow::<Instance>().ok()) {
            Some(instance) => instance.0.live().map(Self),
            None => refuse!("expected an Instance, got {}", kernel::type_name(&value)),
        }
    }
}
