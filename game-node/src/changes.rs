//! What has happened on a node that other tasks of it are waiting to hear.

use outrigger_node_core::Change;
use outrigger_proto as pb;
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

/// Past this, departures go unreported, and their presence expires by itself.
const MAX_DEPARTED: usize = 10_000;

#[derive(Default)]
pub struct Changes {
    /// Is notified of whatever belongs in the next report.
    pub unreported: Notify,
    /// Is marked when a server's phase changes.
    pub phases: watch::Sender<()>,
    departed: Mutex<Vec<pb::Presence>>,
}

impl Changes {
    pub fn note(&self, change: Change) {
        self.unreported.notify_one();
        if change == Change::Phase {
            self.phases.send_replace(());
        }
    }

    pub fn note_departure(&self, presence: pb::Presence) {
        let mut departed = self.departed.lock();
        if departed.len() < MAX_DEPARTED {
            departed.push(presence);
        }
        self.note(Change::Details);
    }

    pub fn take_departures(&self) -> Vec<pb::Presence> {
        std::mem::take(&mut self.departed.lock())
    }
}
