//! One server as the node's tasks reach it: its listing, its visits, and a way to its thread.

mod visits;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Instant;

use outrigger_node_core::{Input, Listing};
use outrigger_proto::{self as pb, VisitNumber};
use outrigger_runtime::{Arrival, Profiler};
use outrigger_transport::Wakes;
use parking_lot::Mutex;
use tokio::sync::mpsc::UnboundedSender;
use tokio::sync::oneshot;

use crate::changes::Changes;
use crate::recent::Traffic;
use crate::visit_link::SharedLink;
use visits::VisitEntry;
pub use visits::{Player, STALL_TIME};

/// What a server's thread is sent.
pub enum Command {
    Input(Input),
    Join(Arrival, Player, SharedLink),
    Browse(pb::BrowseRequest, oneshot::Sender<Option<pb::Browsed>>),
}

pub struct ServerHandle {
    pub listing: Arc<Listing>,
    pub traffic: Arc<Traffic>,
    /// The profiler of the scripts that are running.
    pub profiler: Mutex<Option<Arc<Profiler>>>,
    /// The visits whose links want attention.
    pub wakes: Wakes,
    /// When the thread last went round all the links.
    pub swept: Mutex<Instant>,
    /// Seats bound the joins in here, and each caller of the fleet its answers.
    commands: UnboundedSender<Command>,
    changes: Arc<Changes>,
    visits: Mutex<HashMap<VisitNumber, VisitEntry>>,
    last_visit: AtomicU64,
}

impl ServerHandle {
    pub fn new(
        listing: Arc<Listing>,
        commands: UnboundedSender<Command>,
        changes: Arc<Changes>,
    ) -> Self {
        let (traffic, profiler, wakes, visits, last_visit) = Default::default();
        let swept = Instant::now().into();
        Self { listing, traffic, profiler, wakes, swept, commands, changes, visits, last_visit }
    }

    pub fn post(&self, commands: Command) {
        // If the thread has ended, dropping the command is all that there is to do.
        let _ = self.commands.send(commands);
    }

    pub fn send(&self, input: Input) {
        self.post(Command::Input(input));
    }
}
