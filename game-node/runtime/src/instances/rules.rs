//! What features that are built on the tree register with it.

use mlua::AnyUserData;
use outrigger_tree::{Class, InstanceId, Value};

use super::Handle;
use crate::Result;

/// What instances of some class do beyond holding their properties. Writes of `position`, `size` and
/// `value` may skip these rules; see `plain.rs`.
pub trait ClassRules {
    /// A member that is neither a property nor a method, or `None` if there is no such member. Of a
    /// destroyed instance, the userdata's user value is what [`ClassRules::keepsake`] gave.
    fn member(
        &self,
        _: &AnyUserData,
        _: &Handle,
        _: Class,
        _name: &str,
    ) -> Result<Option<mlua::Value>> {
        Ok(None)
    }

    /// Assigns a member that is not a property. Returns whether there is such a member.
    fn assign(&self, _: InstanceId, _: Class, _name: &str, _: &mlua::Value) -> Result<bool> {
        Ok(false)
    }

    /// Sees a script's write of a property first. Returns whether it has made the write itself.
    fn write(&self, _: InstanceId, _: Class, _property: &str, _: &Value) -> Result<bool> {
        Ok(false)
    }

    /// Hears that a property has changed. Returns whether scripts are to hear it too.
    fn changed(&self, _: InstanceId, _: Class, _property: &str) -> bool {
        true
    }

    /// What a script that holds an instance will need of it after it has been destroyed.
    fn keepsake(&self, _: InstanceId, _: Class) -> Result<mlua::Value> {
        Ok(mlua::Nil)
    }

    fn destroyed(&self, _: InstanceId) {}
}

/// Hears of changes to instances of any class.
pub trait TreeWatcher {
    /// The running script has made this instance.
    fn added(&self, id: InstanceId);

    fn moved(&self, id: InstanceId, from: Option<InstanceId>);

    fn destroyed(&self, id: InstanceId);
}
