//! The attributes that instances and players have.

use outrigger_tree::codec::Direction;
use outrigger_tree::{InstanceId, Value};

use super::{Fresh, Handle, Instances, capture, refusal};
use crate::Result;
use crate::kernel::Signal;

impl Instances {
    pub fn set_attribute(&self, id: InstanceId, name: &str, value: &mlua::Value) -> Result<()> {
        let value = capture::one(value, Direction::ToClient, &format!("attribute {name}"))?;
        if value != Value::Nil {
            self.kernel.memory.make_room(name.len() + value.heap_size())?;
        }
        let changed = self.tree_mut().set_attribute(id, name, value).map_err(refusal)?;
        if changed { self.announce_attribute(id, name) } else { Ok(()) }
    }

    pub fn attribute(&self, of: &Handle, name: &str) -> Result<mlua::Value> {
        let value = self.read(of, |node| node.attributes().get(name).cloned())?;
        Fresh::one(self, &value.unwrap_or_default())
    }

    pub fn attributes(&self, of: &Handle) -> Result<mlua::Value> {
        Fresh::one(self, &Value::Table(self.read(of, |node| node.attributes().clone())?))
    }

    pub fn attribute_changed(&self, of: &Handle) -> Signal {
        Signal(self.signals.attribute_changed.of(of.current_id()))
    }
}
