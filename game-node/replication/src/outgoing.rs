//! Cuts what leaves a backlog into updates.
//!
//! A client applies an update's additions before its removals, and its changes before its messages. So a
//! new update begins wherever the order has to be another.

use std::sync::Arc;

use outrigger_tree::{Audience, InstanceId, Value};

use crate::frames::{Fragment, Stamp, TickFrames};
use crate::packer::{Heading, Move, Packer};
use crate::poses::Grid;

/// All the viewers who are owed it share one.
pub struct Written {
    pub id: InstanceId,
    pub heading: Heading<'static>,
    pub value: Value,
}

pub struct Outgoing {
    /// How many more bytes the link takes.
    pub room: usize,
    updates: Vec<TickFrames>,
    frames: TickFrames,
    stamp: Stamp,
    grid: Option<Grid>,
    has_messages: bool,
}

impl Outgoing {
    pub fn new(room: usize, stamp: Stamp, grid: Option<Grid>) -> Self {
        Self {
            room,
            updates: Vec::new(),
            frames: TickFrames::new(stamp),
            stamp,
            grid,
            has_messages: false,
        }
    }

    pub fn structure(&mut self, fragments: Vec<Fragment>) {
        self.seal();
        fragments.into_iter().for_each(|fragment| self.push(fragment));
    }

    pub fn message(&mut self, fragment: Fragment) {
        self.has_messages = true;
        self.push(fragment);
    }

    pub fn values(&mut self, mut values: Vec<Arc<Written>>) {
        if values.is_empty() {
            return;
        }
        self.has_messages.then(|| self.seal());
        values.sort_by_key(|it| it.id);
        let (mut packer, to) = (Packer::new(self.grid), &Audience::EVERYONE);
        for own in values.chunk_by(|a, b| a.id == b.id) {
            let mut pose = Move::default();
            for Written { id, heading, value } in own.iter().map(Arc::as_ref) {
                match (heading, value) {
                    (Heading::Property("position"), Value::Vec3(it)) => pose.position = Some(*it),
                    (Heading::Property("rotation"), Value::Quat(it)) => pose.rotation = Some(*it),
                    _ => packer.value(to, *id, heading, value),
                }
            }
            packer.pose(to, own[0].id, pose);
        }
        packer.finish().into_iter().for_each(|parcel| self.push(Fragment::reliable(parcel.bytes)));
    }

    pub fn finish(mut self) -> Vec<TickFrames> {
        self.seal();
        self.updates
    }

    fn push(&mut self, fragment: Fragment) {
        self.room = self.room.saturating_sub(fragment.bytes.len());
        self.frames.push(fragment);
    }

    fn seal(&mut self) {
        let frames = std::mem::replace(&mut self.frames, TickFrames::new(self.stamp));
        self.updates.extend((!frames.is_empty()).then_some(frames));
        self.has_messages = false;
    }
}
