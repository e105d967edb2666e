//! The tree's values on their way into Luau.

use mlua::{AnyUserData, IntoLua, Lua, MultiValue};
use outrigger_tree::Value;

use super::{Instance, Instances, Player};
use crate::{Result, values};

/// Makes a fresh Luau copy of a value. An instance that is not in the tree becomes `nil`.
pub struct Fresh<'a>(pub &'a Instances, pub &'a Value);

impl Fresh<'_> {
    pub fn one(instances: &Instances, value: &Value) -> Result<mlua::Value> {
        Fresh(instances, value).into_lua(&instances.kernel.lua())
    }

    pub fn all(instances: &Instances, values: &[Value]) -> Result<MultiValue> {
        values.iter().map(|value| Self::one(instances, value)).collect()
    }
}

impl IntoLua for Fresh<'_> {
    fn into_lua(self, lua: &Lua) -> Result<mlua::Value> {
        let Self(instances, value) = self;
        match value {
            Value::Nil => Ok(mlua::Nil),
            Value::Bool(flag) => flag.into_lua(lua),
            Value::Number(number) => number.into_lua(lua),
            Value::Text(text) => text.as_str().into_lua(lua),
            Value::Buffer(bytes) => lua.create_buffer(bytes)?.into_lua(lua),
            Value::Instance(id) | Value::Player(id) => instances.userdata(*id),
            Value::List(items) => {
                lua.create_sequence_from(items.iter().map(|it| Fresh(instances, it)))?.into_lua(lua)
            }
            Value::Table(entries) => {
                let entries = entries.iter().map(|(key, it)| (key.as_str(), Fresh(instances, it)));
                lua.create_table_from(entries)?.into_lua(lua)
            }
            math => values::math_to_lua(lua, math),
        }
    }
}

/// The math type, instance or player that `data` is.
pub fn of_userdata(data: &AnyUserData) -> Option<Value> {
    (data.borrow::<Instance>().ok().map(|instance| Value::Instance(instance.0.current_id())))
        .or_else(|| data.borrow::<Player>().ok().map(|player| Value::Player(player.0.current_id())))
        .or_else(|| values::math_of_userdata(data))
}
