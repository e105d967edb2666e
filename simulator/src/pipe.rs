//! Stands in for a link between a player and a server.

use std::sync::mpsc::{Receiver, Sender, TryRecvError, channel};

use bytes::Bytes;

/// One end. Dropping it closes the link, though what it has sent can still be read.
pub struct Pipe {
    outgoing: Sender<Bytes>,
    incoming: Receiver<Bytes>,
}

pub struct Closed;

impl Pipe {
    pub fn pair() -> (Self, Self) {
        let ((up, from_below), (down, from_above)) = (channel(), channel());
        (Self { outgoing: up, incoming: from_above }, Self { outgoing: down, incoming: from_below })
    }

    pub fn send(&self, frame: Bytes) {
        let _ = self.outgoing.send(frame);
    }

    /// The next frame, if one has come.
    pub fn receive(&self) -> Option<Result<Bytes, Closed>> {
        match self.incoming.try_recv() {
            Err(TryRecvError::Empty) => None,
            received => Some(received.map_err(|_| Closed)),
        }
    }
}
