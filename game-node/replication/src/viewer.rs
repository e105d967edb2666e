//! What one player is about to be sent.

use crate::backlog::Backlog;
use crate::frames::{Fragment, Stamp, TickFrames};
use crate::ranges::Sight;

/// How much a player's link takes just now.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Room {
    /// It keeps up.
    #[default]
    Plenty,
    Bytes(usize),
}

#[derive(Default)]
pub struct Viewer {
    /// Until their first update has left, the serial of the first message to everyone that they hear.
    pub joined_at: Option<u64>,
    /// Updates that are complete. A client applies each by itself.
    pub sealed: Vec<TickFrames>,
    pub frames: TickFrames,
    pub sight: Sight,
    pub room: Room,
    /// They have one while their room is limited. What is in it is sent after `frames`.
    pub backlog: Option<Box<Backlog>>,
}

impl Viewer {
    /// Returns whether it is sent. An unreliable message is not kept waiting.
    pub fn push_message(&mut self, fragment: &Fragment) -> bool {
        match &mut self.backlog {
            Some(backlog) if backlog.is_late && !fragment.reliable => return false,
            Some(backlog) => backlog.push_message(fragment.clone()),
            None => self.frames.push(fragment.clone()),
        }
        true
    }
}

/// Completes the update that each of them has begun.
pub fn seal(viewers: &mut [&mut Viewer], stamp: Stamp) {
    TickFrames::complete(viewers, stamp, |it| &mut it.frames);
    for viewer in viewers.iter_mut().filter(|it| !it.frames.is_empty()) {
        viewer.sealed.push(std::mem::take(&mut viewer.frames));
    }
}
