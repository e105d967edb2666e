//! The math types that glam does not have.

use std::ops::Mul;

use glam::{DVec4, Mat3, Quat, Vec3};

/// A position and a rotation.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CFrame {
    pub position: Vec3,
    pub rotation: Quat,
}

/// Red, green, blue and alpha, from 0 to 1.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Color(pub DVec4);

/// X scale, x offset, y scale and y offset.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct UDim2(pub DVec4);

impl CFrame {
    /// A frame at `position` whose -Z axis points at `target`.
    pub fn look_at(position: Vec3, target: Vec3, up: Vec3) -> Self {
        let rotation = (position - target).try_normalize().map_or(Quat::IDENTITY, |back| {
            let right =
                up.cross(back).try_normalize().unwrap_or_else(|| back.any_orthonormal_vector());
            Quat::from_mat3(&Mat3::from_cols(right, back.cross(right), back))
        });
        Self { position, rotation }
    }

    pub fn inverse(self) -> Self {
        let rotation = self.rotation.conjugate();
        Self { position: rotation * -self.position, rotation }
    }

    pub fn lerp(self, other: Self, t: f32) -> Self {
        Self {
            position: self.position.lerp(other.position, t),
            rotation: self.rotation.slerp(other.rotation, t),
        }
    }
}

impl Mul for CFrame {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        Self { position: self * other.position, rotation: self.rotation * other.rotation }
    }
}

impl Mul<Vec3> for CFrame {
    type Output = Vec3;

    fn mul(self, point: Vec3) -> Vec3 {
        self.position + self.rotation * point
    }
}
