//! A player whom the runtime has been told of, and the way back to their socket.

use outrigger_proto as pb;
use outrigger_runtime::Arrival;
use outrigger_tree::Batch;

use crate::hosted::Seat;
use crate::session::{Command, Outlet};

pub struct Guest {
    pub seat: Seat,
    pub has_hung_up: bool,
    outlet: Outlet,
    /// For `player.transferData`.
    data_json: String,
}

impl Guest {
    pub fn new(seat: Seat, outlet: Outlet, data_json: String) -> Self {
        Self { seat, has_hung_up: false, outlet, data_json }
    }

    pub fn admission(&self) -> Arrival {
        let Seat { session, identity, .. } = &self.seat;
        Arrival { visit: *session, identity: identity.clone(), data_json: self.data_json.clone() }
    }

    /// Writes from this thread, or leaves that to the player's task if it is busy.
    pub fn send(&self, batch: Batch) {
        if let Err(batch) = self.outlet.try_send(batch) {
            self.seat.send(Command::Send(Box::new(batch)));
        }
    }

    /// Tells the player why they have left, and frees the seat.
    pub fn see_off(self, goodbye: pb::Goodbye) {
        self.seat.send(Command::End(Box::new(goodbye)));
    }
}
