//! The math types as the lists of numbers that they are stored as.

use glam::{DVec2, DVec4, Quat, Vec3};
use mlua::AnyUserData;
use outrigger_storable::Math;
use outrigger_tree::{CFrame, Color, UDim2, Value};

pub type Components = [f64; Math::MAX_COMPONENTS];

pub fn of_vector([x, y, z]: [f32; 3]) -> Components {
    padded(&[x, y, z].map(f64::from))
}

/// Gives `None` for a userdata that is not a math type.
pub fn of_userdata(data: &AnyUserData) -> Option<(Math, Components)> {
    Some(match crate::values::math_of_userdata(data)? {
        Value::Vec2(vector) => (Math::Vector2, padded(&vector.to_array())),
        Value::Vec4(vector) => (Math::Vector4, padded(&vector.to_array())),
        Value::Color(color) => (Math::Color, padded(&color.0.to_array())),
        Value::UDim2(udim) => (Math::UDim2, padded(&udim.0.to_array())),
        Value::Quat(quat) => (Math::Quat, padded(&quat.to_array().map(f64::from))),
        Value::CFrame(CFrame { position: p, rotation: r }) => {
            (Math::CFrame, [p.x, p.y, p.z, r.x, r.y, r.z, r.w].map(f64::from))
        }
        _ => return None,
    })
}

pub fn value(kind: Math, doubles: &Components) -> Value {
    let singles = doubles.map(|it| it as f32);
    match kind {
        Math::Vector2 => Value::Vec2(DVec2::from_slice(doubles)),
        Math::Vector3 => Value::Vec3(Vec3::from_slice(&singles)),
        Math::Vector4 => Value::Vec4(DVec4::from_slice(doubles)),
        Math::Color => Value::Color(Color(DVec4::from_slice(doubles))),
        Math::UDim2 => Value::UDim2(UDim2(DVec4::from_slice(doubles))),
        Math::Quat => Value::Quat(Quat::from_slice(&singles)),
        Math::CFrame => Value::CFrame(CFrame {
            position: Vec3::from_slice(&singles),
            rotation: Quat::from_slice(&singles[3..]),
        }),
    }
}

fn padded(numbers: &[f64]) -> Components {
    std::array::from_fn(|index| numbers.get(index).copied().unwrap_or_default())
}
