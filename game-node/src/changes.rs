//! What has happened on a node that other tasks of it are waiting to hear.

use outrigger_node_core::Change;
use outrigger_proto as pb;
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

/// Past this many between two reports, no more are kept. The node is then cut off, and will list all its
/// players once it is back.
const MAX_UNREPORTED: usize = 100_000;

#[derive(Default)]
pub struct Changes {
    /// Is notified of whatever belongs in the next report.
    pub unreported: Notify,
    /// Is marked when a server's phase changes.
    pub phases: watch::Sender<()>,
    arrived: Mutex<Vec<pb::Presence>>,
    departed: Mutex<Vec<pb::Presence>>,
}

impl Changes {
    pub fn note(&self, change: Change) {
        self.unreported.notify_one();
        if change == Change::Phase {
            self.phases.send_replace(());
        }
    }

    pub fn note_arrival(&self, presence: pb::Presence) {
        add(&self.arrived, presence);
    }

    pub fn note_departure(&self, presence: pb::Presence) {
        add(&self.departed, presence);
        self.note(Change::Details);
    }

    pub fn take_arrivals(&self) -> Vec<pb::Presence> {
        std::mem::take(&mut self.arrived.lock())
    }

    pub fn take_departures(&self) -> Vec<pb::Presence> {
        std::mem::take(&mut self.departed.lock())
    }
}

fn add(list: &Mutex<Vec<pb::Presence>>, presence: pb::Presence) {
    let mut list = list.lock();
    if list.len() < MAX_UNREPORTED {
        list.push(presence);
    }
}
