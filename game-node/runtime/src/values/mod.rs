//! The values that Luau lacks, which are the math types, and the storable ones as JSON.

mod frames;
pub mod storable;
mod vectors;

use glam::Vec3;
use mlua::{AnyUserData, IntoLua, Lua, Table, Vector};
use outrigger_tree::Value;

use crate::Result;

/// Adds the math types' constructors.
pub fn add_globals(lua: &Lua, globals: &Table) -> Result<()> {
    vectors::add_globals(lua, globals)?;
    frames::add_globals(lua, globals)
}

/// Any value that is not a math type becomes `nil`.
pub fn math_to_lua(lua: &Lua, value: &Value) -> Result<mlua::Value> {
    match value {
        Value::Vec2(vector) => vectors::Vector2(*vector).into_lua(lua),
        Value::Vec3(vector) => native(*vector).into_lua(lua),
        Value::Vec4(vector) => vectors::Vector4(*vector).into_lua(lua),
        Value::Quat(quat) => frames::Quat(*quat).into_lua(lua),
        Value::CFrame(frame) => frames::CFrame(*frame).into_lua(lua),
        Value::Color(color) => vectors::Color(color.0).into_lua(lua),
        Value::UDim2(udim) => vectors::UDim2(udim.0).into_lua(lua),
        _ => Ok(mlua::Nil),
    }
}

/// The math type that `data` is, if it is one.
pub fn math_of_userdata(data: &AnyUserData) -> Option<Value> {
    (data.borrow().ok().map(|it: Ref<frames::Quat>| Value::Quat(it.0)))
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
                        let got = $crate::kernel::type_name(&value);
                        $crate::kernel::refuse!("expected a {}, got {got}", stringify!($name))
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
                $crate::kernel::refuse_other_members(methods, stringify!($name));
            }
        }
    };
}
use math_type;
