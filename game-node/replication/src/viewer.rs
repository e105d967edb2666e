//! What one player is about to be sent.

use crate::backlog::Backlog;
use crate::frames::{Part, Stamp, TickFrames};
use crate::ranges::Sight;

#[derive(Default)]
pub struct Viewer {
    /// Until their first update has left, the serial of the first message to everyone that they hear.
    pub joined_at: Option<u64>,
    /// Updates that are complete. A client applies each by itself.
    pub sealed: Vec<TickFrames>,
    pub frames: TickFrames,
    pub sight: Sight,
    /// How many bytes their link takes just now, if it does not keep up.
    pub room: Option<usize>,
    /// They have one for as long as that lasts, and until it is empty. It follows `frames`.
    pub backlog: Option<Box<Backlog>>,
}

impl Viewer {
    /// Returns whether it is sent. An unreliable message is not kept waiting.
    pub fn push_message(&mut self, part: &Part) -> bool {
        match &mut self.backlog {
            Some(backlog) if backlog.is_late && !part.reliable => return false,
            Some(backlog) => backlog.push_message(part.clone()),
            None => self.frames.push(part.clone()),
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
