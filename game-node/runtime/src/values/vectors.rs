//! The math types that are a few numbers side by side: `vec2`, `vec4`, `color` and `udim2`.

use glam::{DVec2, DVec4};
use mlua::{FromLua, Lua, Table, UserData, UserDataFields, UserDataMethods};
use outrigger_tree::Value;

use super::math_type;
use crate::Result;

pub fn add_globals(lua: &Lua, globals: &Table) -> Result<()> {
    let vec2 = |_: &Lua, (x, y)| Ok(Vector2(DVec2::new(x, y)));
    let vec4 = |_: &Lua, (x, y, z, w)| Ok(Vector4(DVec4::new(x, y, z, w)));
    let udim2 = |_: &Lua, (x, y, z, w)| Ok(UDim2(DVec4::new(x, y, z, w)));
    let color = |_: &Lua, (r, g, b, a): (_, _, _, Option<f64>)| {
        Ok(Color(DVec4::new(r, g, b, a.unwrap_or(1.0))))
    };
    globals.raw_set("vec2", lua.create_function(vec2)?)?;
    globals.raw_set("vec4", lua.create_function(vec4)?)?;
    globals.raw_set("udim2", lua.create_function(udim2)?)?;
    globals.raw_set("color", lua.create_function(color)?)
}

/// Declares a type with named components, arithmetic and `lerp`, and with `geometry` also
/// `magnitude`, `unit` and `dot`.
macro_rules! vector_type {
    ($name:ident($inner:ty) $components:tt geometry: $geometry:literal) => {
        #[derive(Clone, Copy)]
        pub struct $name(pub $inner);

        math_type!($name);

        impl $name {
            fn numbers(self) -> [f64; $components.len()] {
                self.0.to_array()
            }

            /// One side of `*` or `/`, where a number stands for each component.
            fn factor(lua: &Lua, value: mlua::Value) -> Result<$inner> {
                match value.as_f64().or(value.as_i64().map(|whole| whole as f64)) {
                    Some(number) => Ok(<$inner>::splat(number)),
                    None => Self::from_lua(value, lua).map(|it| it.0),
                }
            }
        }

        impl UserData for $name {
            fn add_fields<F: UserDataFields<Self>>(fields: &mut F) {
                for (index, name) in $components.into_iter().enumerate() {
                    fields.add_field_method_get(name, move |_, this| Ok(this.0[index]));
                }
                if $geometry {
                    fields.add_field_method_get("magnitude", |_, this| Ok(this.0.length()));
                    fields.add_field_method_get("unit", |_, this| {
                        Ok(Self(this.0.normalize_or_zero()))
                    });
                }
            }

            fn add_methods<M: UserDataMethods<Self>>(methods: &mut M) {
                Self::add_basics(methods);
                methods.add_meta_function("__add", |_, (a, b): (Self, Self)| Ok(Self(a.0 + b.0)));
                methods.add_meta_function("__sub", |_, (a, b): (Self, Self)| Ok(Self(a.0 - b.0)));
                methods.add_meta_method("__unm", |_, this, ()| Ok(Self(-this.0)));
                methods.add_meta_function("__mul", |lua, (a, b)| {
                    Ok(Self(Self::factor(lua, a)? * Self::factor(lua, b)?))
                });
                methods.add_meta_function("__div", |lua, (a, b)| {
                    Ok(Self(Self::factor(lua, a)? / Self::factor(lua, b)?))
                });
                methods.add_method("lerp", |_, this, (to, t): (Self, f64)| {
                    Ok(Self(this.0.lerp(to.0, t)))
                });
                if $geometry {
                    methods.add_method("dot", |_, this, other: Self| Ok(this.0.dot(other.0)));
                }
            }
        }
    };
}

vector_type!(Vector2(DVec2) ["x", "y"] geometry: true);
vector_type!(Vector4(DVec4) ["x", "y", "z", "w"] geometry: true);
vector_type!(Color(DVec4) ["r", "g", "b", "a"] geometry: false);
vector_type!(UDim2(DVec4) ["xScale", "xOffset", "yScale", "yOffset"] geometry: false);

impl Color {
    pub fn value(self) -> Value {
        Value::Color(outrigger_tree::Color(self.0))
    }
}

impl UDim2 {
    pub fn value(self) -> Value {
        Value::UDim2(outrigger_tree::UDim2(self.0))
    }
}
