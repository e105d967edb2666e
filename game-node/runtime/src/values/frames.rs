//! The math types for rotations: `quat` and `cframe`.

use glam::Vec3;
use mlua::{
    FromLua, FromLuaMulti, Function, IntoLua, Lua, MultiValue, Table, UserData, UserDataFields,
    UserDataMethods, Value, Vector,
};

use super::{math_type, native, of_native};
use crate::Result;

#[derive(Clone, Copy)]
pub struct Quat(pub glam::Quat);

#[derive(Clone, Copy)]
pub struct CFrame(pub outrigger_tree::CFrame);

math_type!(Quat);
math_type!(CFrame);

pub fn add_globals(lua: &Lua, globals: &Table) -> Result<()> {
    let new =
        |_: &Lua, (_, x, y, z, w): (Value, _, _, _, _)| Ok(Quat(glam::Quat::from_xyzw(x, y, z, w)));
    let axis_angle = |_: &Lua, (axis, angle): (Vector, f32)| {
        let axis = of_native(axis).try_normalize();
        Ok(Quat(axis.map_or(glam::Quat::IDENTITY, |axis| glam::Quat::from_axis_angle(axis, angle))))
    };
    let quat = callable(
        lua,
        lua.create_function(new)?,
        [
            ("identity", lua.create_function(|_, ()| Ok(Quat(glam::Quat::IDENTITY)))?),
            ("axisAngle", lua.create_function(axis_angle)?),
        ],
    )?;
    globals.raw_set("quat", quat)?;

    let look_at = |_: &Lua, (from, to, up): (Vector, Vector, Option<Vector>)| {
        let up = up.map_or(Vec3::Y, of_native);
        Ok(CFrame(outrigger_tree::CFrame::look_at(of_native(from), of_native(to), up)))
    };
    let cframe = callable(
        lua,
        lua.create_function(new_cframe)?,
        [
            ("identity", lua.create_function(|_, ()| Ok(CFrame::new(Vec3::ZERO, None)))?),
            ("lookAt", lua.create_function(look_at)?),
        ],
    )?;
    globals.raw_set("cframe", cframe)
}

/// A frozen table of functions that can also be called.
fn callable(lua: &Lua, call: Function, members: [(&str, Function); 2]) -> Result<Table> {
    let table = lua.create_table_from(members)?;
    table.set_metatable(Some(crate::kernel::library(lua, [("__call", call)])?))?;
    table.set_readonly(true);
    Ok(table)
}

fn new_cframe(lua: &Lua, (_, args): (Value, MultiValue)) -> Result<CFrame> {
    if let Some(Value::Vector(_)) = args.front() {
        let (position, rotation) = FromLuaMulti::from_lua_multi(args, lua)?;
        return Ok(CFrame::new(of_native(position), rotation));
    }
    let (x, y, z) = FromLuaMulti::from_lua_multi(args, lua)?;
    Ok(CFrame::new(Vec3::new(x, y, z), None))
}

impl Quat {
    fn numbers(self) -> [f32; 4] {
        self.0.to_array()
    }

    fn unit(self) -> glam::Quat {
        glam::Vec4::from(self.0).try_normalize().map_or(glam::Quat::IDENTITY, glam::Quat::from_vec4)
    }
}

impl UserData for Quat {
    fn add_fields<F: UserDataFields<Self>>(fields: &mut F) {
        for (index, name) in ["x", "y", "z", "w"].into_iter().enumerate() {
            fields.add_field_method_get(name, move |_, this| Ok(this.numbers()[index]));
        }
        fields.add_field_method_get("magnitude", |_, this| Ok(this.0.length()));
        fields.add_field_method_get("unit", |_, this| Ok(Self(this.unit())));
    }

    fn add_methods<M: UserDataMethods<Self>>(methods: &mut M) {
        Self::add_basics(methods);
        methods.add_meta_function("__mul", |lua, (this, other): (Self, Value)| match other {
            Value::Vector(vector) => native(this.unit() * of_native(vector)).into_lua(lua),
            other => Self(this.0 * Self::from_lua(other, lua)?.0).into_lua(lua),
        });
        methods.add_method("dot", |_, this, other: Self| Ok(this.0.dot(other.0)));
        methods.add_method("inverse", |_, this, ()| {
            Ok(Self(this.0.conjugate() / this.0.length_squared()))
        });
        for name in ["lerp", "slerp"] {
            methods.add_method(name, |_, this, (to, t): (Self, f32)| {
                Ok(Self(this.unit().slerp(to.unit(), t)))
            });
        }
    }
}

impl CFrame {
    fn new(position: Vec3, rotation: Option<Quat>) -> Self {
        // A rotation of unit length is kept as it is, so that it reads back equal.
        let unit = |quat: Quat| if quat.0.is_normalized() { quat.0 } else { quat.unit() };
        Self(outrigger_tree::CFrame {
            position,
            rotation: rotation.map_or(glam::Quat::IDENTITY, unit),
        })
    }

    fn numbers(self) -> [f32; 7] {
        let (p, r) = (self.0.position, self.0.rotation);
        [p.x, p.y, p.z, r.x, r.y, r.z, r.w]
    }

    fn moved(self, by: Vec3) -> Self {
        Self(outrigger_tree::CFrame { position: self.0.position + by, ..self.0 })
    }
}

impl UserData for CFrame {
    fn add_fields<F: UserDataFields<Self>>(fields: &mut F) {
        fields.add_field_method_get("position", |_, this| Ok(native(this.0.position)));
        fields.add_field_method_get("rotation", |_, this| Ok(Quat(this.0.rotation)));
        for (index, name) in ["x", "y", "z"].into_iter().enumerate() {
            fields.add_field_method_get(name, move |_, this| Ok(this.0.position[index]));
        }
        for (name, axis) in
            [("lookVector", -Vec3::Z), ("rightVector", Vec3::X), ("upVector", Vec3::Y)]
        {
            fields.add_field_method_get(name, move |_, this| Ok(native(this.0.rotation * axis)));
        }
    }

    fn add_methods<M: UserDataMethods<Self>>(methods: &mut M) {
        Self::add_basics(methods);
        methods.add_meta_function("__mul", |lua, (this, other): (Self, Value)| match other {
            Value::Vector(point) => native(this.0 * of_native(point)).into_lua(lua),
            other => Self(this.0 * Self::from_lua(other, lua)?.0).into_lua(lua),
        });
        methods.add_meta_function("__add", |_, (this, by): (Self, Vector)| {
            Ok(this.moved(of_native(by)))
        });
        methods.add_meta_function("__sub", |_, (this, by): (Self, Vector)| {
            Ok(this.moved(-of_native(by)))
        });
        methods.add_method("inverse", |_, this, ()| Ok(Self(this.0.inverse())));
        methods.add_method("lerp", |_, this, (to, t): (Self, f32)| Ok(Self(this.0.lerp(to.0, t))));
    }
}
