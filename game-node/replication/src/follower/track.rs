//! The poses that one part has lately had.

use std::collections::VecDeque;

use glam::{Quat, Vec3};

/// Longer than the drawn time is ever behind.
const KEPT_SECONDS: f64 = 2.0;
/// A part that has not moved for this many ticks has been at rest.
const RESTING_TICKS: f64 = 1.5;

#[derive(Clone, Copy)]
pub struct Sample {
    time: f64,
    pub position: Vec3,
    pub rotation: Quat,
    pub is_jump: bool,
}

/// Oldest first, and never empty.
pub struct Track(VecDeque<Sample>);

impl Track {
    pub fn new(time: f64, position: Vec3, rotation: Quat) -> Self {
        Self([Sample { time, position, rotation, is_jump: false }].into())
    }

    /// The sample for this time, to be filled in. It starts as a copy of the last.
    pub fn sample_at(&mut self, time: f64, period: f64) -> &mut Sample {
        let last = Sample { is_jump: false, ..self.0[self.0.len() - 1] };
        if time - last.time > RESTING_TICKS * period {
            self.0.push_back(Sample { time: time - period, ..last });
        }
        if time > last.time {
            self.0.push_back(Sample { time, ..last });
        }
        while self.0.get(1).is_some_and(|next| next.time < time - KEPT_SECONDS) {
            self.0.pop_front();
        }
        let newest = self.0.len() - 1;
        &mut self.0[newest]
    }

    pub fn pose_at(&self, time: f64) -> (Vec3, Quat) {
        let next = self.0.partition_point(|it| it.time <= time);
        let from = self.0[next.saturating_sub(1)];
        match self.0.get(next).filter(|to| next > 0 && !to.is_jump) {
            Some(to) => {
                let share = ((time - from.time) / (to.time - from.time)) as f32;
                (from.position.lerp(to.position, share), from.rotation.lerp(to.rotation, share))
            }
            None => (from.position, from.rotation),
        }
    }
}
