//! Values on their way into and out of Luau.

pub mod capture;
mod frames;
pub mod storable;
mod vectors;

use glam::Vec3;
use mlua::{AnyUserData, IntoLua, Lua, MultiValue, Table, Vector};
use outrigger_tree::Value;

use crate::{Result, instances};

pub fn install(lua: &Lua, globals: &Table) -> Result<()> {
    storable::install(lua)?;
    vectors::install(lua, globals)?;
    frames::install(lua, globals)
}

/// Makes a fresh Luau copy of a value. An instance that is not in the tree becomes `nil`.
pub struct Fresh<'a>(pub &'a Value);

impl IntoLua for Fresh<'_> {
    fn into_lua(self, lua: &Lua) -> Result<mlua::Value> {
        match self.0 {
            Value::Nil => Ok(mlua::Nil),
            Value::Bool(flag) => flag.into_lua(lua),
            Value::Number(number) => number.into_lua(lua),
            Value::Text(text) => text.as_str().into_lua(lua),
            Value::Buffer(bytes) => lua.create_buffer(bytes)?.into_lua(lua),
            Value::Vec2(vector) => vectors::Vector2(*vector).into_lua(lua),
            Value::Vec3(vector) => native(*vector).into_lua(lua),
            Value::Vec4(vector) => vectors::Vector4(*vector).into_lua(lua),
            Value::Quat(quat) => frames::Quat(*quat).into_lua(lua),
            Value::CFrame(frame) => frames::CFrame(*frame).into_lua(lua),
            Value::Color(color) => vectors::Color(color.0).into_lua(lua),
            Value::UDim2(udim) => vectors::UDim2(udim.0).into_lua(lua),
            Value::Instance(id) | Value::Player(id) => instances::handle(lua, *id),
            Value::List(items) => lua.create_sequence_from(items.iter().map(Fresh))?.into_lua(lua),
            Value::Table(entries) => {
                let entries = entries.iter().map(|(key, item)| (key.as_str(), Fresh(item)));
                lua.create_table_from(entries)?.into_lua(lua)
            }
        }
    }
}

pub fn fresh_all(lua: &Lua, values: &[Value]) -> Result<MultiValue> {
    values.iter().map(|value| Fresh(value).into_lua(lua)).collect()
}

/// The math type, instance or player that `data` is.
pub fn of_userdata(data: &AnyUserData) -> Option<Value> {
    instances::reference(data)
        .or_else(|| data.borrow().ok().map(|it: Ref<frames::Quat>| Value::Quat(it.0)))
        .or_else(|| data.borrow().ok().map(|it: Ref<frames::CFrame>| Value::CFrame(it.0)))
        .or_else(|| data.borrow().ok().map(|it: Ref<vectors::Vector2>| Value::Vec2(it.0)))
        .or_else(|| data.borrow().ok().map(|it: Ref<vectors::Vector4>| Value::Vec4(it.0)))
        .or_else(|| data.borrow().ok().map(|it: Ref<vectors::Color>| it.value()))
        .or_else(|| data.borrow().ok().map(|it: Ref<vectors::UDim2>| it.value()))
}

type Ref<T> = mlua::UserDataRef<T>;

fn native(vector: Vec3) -> Vector {
    Vector::new(vector.x, vector.y, vector.z)
}

pub fn of_native(vector: Vector) -> Vec3 {
    Vec3::new(vector.x(), vector.y(), vector.z())
}

/// Gives a math type its name, its equality and its text, and lets it be an argument.
macro_rules! math_type {
    ($name:ident) => {
        impl mlua::FromLua for $name {
            fn from_lua(value: mlua::Value, _: &mlua::Lua) -> mlua::Result<Self> {
                let found = value.as_userdata().and_then(|data| data.borrow::<Self>().ok());
                match found {
                    Some(found) => Ok(*found),
                    None => {
                        let got = $crate::vm::type_name(&value);
                        $crate::vm::refuse!("expected a {}, got {got}", stringify!($name))
                    }
                }
            }
        }

        impl $name {
            fn add_basics(methods: &mut impl mlua::UserDataMethods<Self>) {
                methods.add_meta_method("__eq", |_, this, other: Self| Ok(this.0 == other.0));
                methods.add_meta_method("__tostring", |_, this, ()| {
                    Ok(this.numbers().map(|number| number.to_string()).join(", "))
                });
                $crate::vm::refuse_other_members(methods, stringify!($name));
            }
        }
    };
}
use math_type;
