//! Positions on a grid, rotations in two to four bytes, and the runs in which they are sent.
//!
//! A difference is always between two points of the grid, so no error builds up on a client.

use std::f64::consts::{FRAC_1_SQRT_2, PI};

use bytes::Buf;
use glam::{DVec3, IVec3, Quat, Vec3};
use outrigger_tree::InstanceId;
use prost::encoding::{decode_varint, encode_varint};

/// Further out, a float could not tell one point of the grid from the next, and is sent as it is.
const MAX_STEPS: f64 = (1 << 22) as f64;
/// The steps of a rotation's smaller components, on each side of 0.
const TILT_STEPS: f64 = 511.0;
const YAW_STEPS: f64 = 65_536.0;

/// The distance between its points.
#[derive(Clone, Copy, Debug)]
pub struct Grid(pub f64);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum GridMove {
    By(IVec3),
    At(IVec3),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Turn {
    /// About the Y axis.
    Yaw(u16),
    /// Which component is the largest, in two bits, and the others in ten each.
    Any(u32),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum GridTurn {
    To(Turn),
    /// Steps to add to the three smaller components.
    By([i8; 3]),
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Pose {
    pub place: Option<GridMove>,
    pub turn: Option<GridTurn>,
}

/// Poses in the order of their instances' ids.
#[derive(Default)]
pub struct PoseRun {
    pub bytes: Vec<u8>,
    last: u64,
}

/// A pose as a run has it, apart from its instance.
pub struct Encoded {
    form: u64,
    bytes: Vec<u8>,
}

impl Grid {
    pub fn steps(self, position: Vec3) -> Option<IVec3> {
        let steps = position.as_dvec3() / self.0;
        // With the cast, this rounds. `round` would be a call into the C library.
        let steps = steps + DVec3::splat(0.5).copysign(steps);
        steps.abs().cmplt(DVec3::splat(MAX_STEPS + 1.0)).all().then(|| steps.as_ivec3())
    }

    pub fn point(self, steps: IVec3) -> Vec3 {
        (steps.as_dvec3() * self.0).as_vec3()
    }

    /// The position as players have it.
    pub fn snap(self, position: Vec3) -> Vec3 {
        self.steps(position).map_or(position, |steps| self.point(steps))
    }
}

impl Turn {
    /// `None` for a quaternion that is no rotation, which is sent as it is.
    pub fn of(rotation: Quat) -> Option<Self> {
        let parts = rotation.is_normalized().then(|| rotation.as_dquat().to_array())?;
        if let [0.0, y, 0.0, w] = parts {
            return Some(Self::Yaw((y.atan2(w) / PI * YAW_STEPS).round() as i32 as u16));
        }
        let largest = (0..4).max_by(|&a, &b| parts[a].abs().total_cmp(&parts[b].abs()))?;
        let step = |index: usize| tilt_steps(parts[index] * parts[largest].signum());
        let others = (0..4).filter(|index| *index != largest);
        Some(Self::Any(others.fold(largest as u32, |bits, index| bits << 10 | step(index))))
    }

    pub fn rotation(self) -> Quat {
        match self {
            Self::Yaw(steps) => {
                let (y, w) = (f64::from(steps) / YAW_STEPS * PI).sin_cos();
                Quat::from_xyzw(0.0, y as f32, 0.0, w as f32)
            }
            Self::Any(bits) => {
                let part = |shift: u32| {
                    (f64::from(bits >> shift & 1023) / TILT_STEPS - 1.0) * FRAC_1_SQRT_2
                };
                let [a, b, c] = [20, 10, 0].map(part);
                let largest = (1.0 - a * a - b * b - c * c).max(0.0).sqrt();
                let parts = match bits >> 30 {
                    0 => [largest, a, b, c],
                    1 => [a, largest, b, c],
                    2 => [a, b, largest, c],
                    _ => [a, b, c, largest],
                };
                Quat::from_array(parts.map(|it| it as f32))
            }
        }
    }

    /// The rotation as players have it.
    pub fn snap(rotation: Quat) -> Quat {
        Self::of(rotation).map_or(rotation, Self::rotation)
    }

    /// The shorter way to send it to players who have `from`.
    pub fn since(self, from: Option<Self>) -> GridTurn {
        let difference = || {
            let (Self::Any(new), from @ Self::Any(old)) = (self, from?) else { return None };
            // Whatever floats a client has, it must find the same component to be the largest.
            let parts = from.rotation().to_array();
            let rivals = parts.iter().filter(|it| **it > parts[old as usize >> 30] - 0.001).count();
            let step = |shift: u32| {
                i8::try_from((new >> shift & 1023) as i32 - (old >> shift & 1023) as i32).ok()
            };
            (rivals == 1 && new >> 30 == old >> 30).then_some([step(20)?, step(10)?, step(0)?])
        };
        difference().map_or(GridTurn::To(self), GridTurn::By)
    }
}

impl GridTurn {
    /// `last` is the rotation that the server last gave.
    pub fn after(self, last: Quat) -> Quat {
        let steps = match self {
            Self::To(turn) => return turn.rotation(),
            Self::By(steps) => steps,
        };
        let parts = last.as_dquat().to_array();
        let largest = (0..4).max_by(|&a, &b| parts[a].total_cmp(&parts[b])).unwrap_or_default();
        let others = (0..4).filter(|index| *index != largest).zip(steps);
        let bits = others.fold(largest as u32, |bits, (index, by)| {
            bits << 10 | tilt_steps(parts[index]).wrapping_add_signed(by.into()) & 1023
        });
        Turn::Any(bits).rotation()
    }
}

fn tilt_steps(component: f64) -> u32 {
    (((component / FRAC_1_SQRT_2).clamp(-1.0, 1.0) + 1.0) * TILT_STEPS).round() as u32
}

impl Encoded {
    pub fn new() -> Self {
        Self { form: 0, bytes: Vec::new() }
    }

    pub fn set(&mut self, Pose { place, turn }: Pose) {
        let bytes = &mut self.bytes;
        bytes.clear();
        let mut put = |steps: IVec3| {
            steps
                .to_array()
                .into_iter()
                .for_each(|it| encode_varint((it << 1 ^ it >> 31) as u32 as u64, bytes));
        };
        let place = match place {
            None => 0,
            Some(GridMove::By(IVec3 { x: x @ -128..=127, y: 0, z: z @ -128..=127 })) => {
                bytes.extend([x as u8, z as u8]);
                1
            }
            Some(GridMove::By(steps)) => (put(steps), 2).1,
            Some(GridMove::At(steps)) => (put(steps), 3).1,
        };
        let turn = match turn {
            None => 0,
            Some(GridTurn::To(Turn::Yaw(steps))) => (bytes.extend(steps.to_le_bytes()), 1).1,
            Some(GridTurn::To(Turn::Any(bits))) => (bytes.extend(bits.to_le_bytes()), 2).1,
            Some(GridTurn::By(steps)) => (bytes.extend(steps.map(|it| it as u8)), 3).1,
        };
        self.form = place << 2 | turn;
    }
}

impl PoseRun {
    /// With room for what most players get in a tick.
    pub fn roomy() -> Self {
        Self { bytes: Vec::with_capacity(512), last: 0 }
    }

    pub fn push(&mut self, id: InstanceId, pose: &Encoded) {
        encode_varint(
            (id.0 - std::mem::replace(&mut self.last, id.0)) << 4 | pose.form,
            &mut self.bytes,
        );
        self.bytes.extend_from_slice(&pose.bytes);
    }
}

/// Gives `None` if the run is malformed.
pub fn read_run(mut run: &[u8], mut take: impl FnMut(InstanceId, Pose)) -> Option<()> {
    let steps = |run: &mut &[u8]| {
        let mut next = || decode_varint(run).ok().map(|it| (it >> 1) as i32 ^ -((it & 1) as i32));
        Some(IVec3::new(next()?, next()?, next()?))
    };
    let mut id = 0_u64;
    while !run.is_empty() {
        let head = decode_varint(&mut run).ok()?;
        id = id.checked_add(head >> 4)?;
        let place = match head >> 2 & 3 {
            0 => None,
            1 => Some(GridMove::By(IVec3::new(
                run.try_get_i8().ok()?.into(),
                0,
                run.try_get_i8().ok()?.into(),
            ))),
            2 => Some(GridMove::By(steps(&mut run)?)),
            _ => Some(GridMove::At(steps(&mut run)?)),
        };
        let turn = match head & 3 {
            0 => None,
            1 => Some(GridTurn::To(Turn::Yaw(run.try_get_u16_le().ok()?))),
            2 => Some(GridTurn::To(Turn::Any(run.try_get_u32_le().ok()?))),
            _ => Some(GridTurn::By([
                run.try_get_i8().ok()?,
                run.try_get_i8().ok()?,
                run.try_get_i8().ok()?,
            ])),
        };
        take(InstanceId(id), Pose { place, turn });
    }
    Some(())
}
