//! Drives the node's table of servers, and gives each server a handle and a thread.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use outrigger_node_core::{
    Capacity, Input, Launch, Listing, LoadedGame, Pace, START_WAIT, ServerTable, TableOutput,
};
use outrigger_proto::{self as pb, NodeId, ServerId, VisitId, server_info::State};
use outrigger_store::Store;
use parking_lot::Mutex;
use tokio::sync::mpsc::{self, UnboundedReceiver};
use tokio::time::{sleep, timeout, timeout_at};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tokio_util::task::task_tracker::TaskTrackerToken;
use tonic::Status;

use crate::facilities::Facilities;
use crate::handle::{Command, STALL_TIME, ServerHandle};
use crate::host::Host;
use crate::meters::METERS;
use crate::thread;

pub struct Servers {
    pub node_id: NodeId,
    pub facilities: Arc<Facilities>,
    pub host: Host,
    /// It has a token for each server, and is closed once the node drains.
    pub running: TaskTracker,
    state: Mutex<(ServerTable, BTreeMap<ServerId, Entry>)>,
}

struct Entry {
    handle: Arc<ServerHandle>,
    /// The server's thread takes it.
    commands: Option<UnboundedReceiver<Command>>,
    _running: TaskTrackerToken,
}

impl Servers {
    /// Opens the standing servers too.
    pub fn new(game: Arc<LoadedGame>, facilities: Facilities, capacity: Capacity) -> Arc<Self> {
        let (node_id, changes) = (NodeId::from_random(rand::random()), facilities.changes.clone());
        let facilities = Arc::new(facilities);
        let host = Host::new(node_id.clone(), facilities.clone(), game.clone());
        let table = ServerTable::new(
            node_id.clone(),
            game,
            capacity,
            Arc::new(move |it| changes.note(it)),
            Instant::now(),
        );
        let state = Mutex::new((table, BTreeMap::new()));
        let servers =
            Arc::new(Self { node_id, facilities, host, running: TaskTracker::new(), state });
        servers.with_table(|_, _| ());
        tokio::spawn(servers.clone().keep_time());
        // Tokio's budget would end a round after 128 players.
        tokio::spawn(tokio::task::unconstrained(servers.clone().cover_for_threads()));
        servers
    }

    /// Uses the table, and carries out whatever that leads to.
    pub fn with_table<T>(
        self: &Arc<Self>,
        use_it: impl FnOnce(&mut ServerTable, Instant) -> T,
    ) -> T {
        let ((table, entries), now) = (&mut *self.state.lock(), Instant::now());
        let result = use_it(table, now);
        while let Some(output) = table.poll_output(now) {
            self.carry_out(output, entries);
        }
        result
    }

    pub fn get(&self, id: &ServerId) -> Option<Arc<ServerHandle>> {
        self.state.lock().1.get(id).map(|entry| entry.handle.clone())
    }

    pub fn all(&self) -> Vec<Arc<ServerHandle>> {
        self.state.lock().1.values().map(|entry| entry.handle.clone()).collect()
    }

    /// As [`ServerHandle::evict`].
    pub fn evict(&self, visit: &VisitId, goodbye: pb::Goodbye) -> Option<CancellationToken> {
        self.get(&visit.server())?.evict(visit, goodbye)
    }

    pub fn version(&self) -> String {
        self.state.lock().0.game().version().to_owned()
    }

    pub fn is_draining(&self) -> bool {
        self.state.lock().0.is_draining()
    }

    pub fn readiness(&self) -> Result<(), &'static str> {
        self.state.lock().0.readiness()
    }

    /// Waits until `get` gives something. It is asked again whenever a server's phase changes.
    pub async fn until<T>(&self, mut get: impl FnMut() -> Option<T>) -> T {
        let mut phases = self.facilities.changes.phases.subscribe();
        loop {
            if let Some(found) = get() {
                return found;
            }
            let _ = phases.changed().await;
        }
    }

    /// Has a server run its scripts, unless it has, and gives it a moment to open.
    pub async fn start(self: &Arc<Self>, id: &ServerId) -> Result<pb::ServerInfo, Status> {
        let ask = || self.with_table(|table, now| table.start(now, id));
        let settled = self.until(|| {
            Some(ask()).filter(|it| !it.as_ref().is_ok_and(|it| it.state() == State::Starting))
        });
        timeout(START_WAIT, settled).await.unwrap_or_else(|_| ask())
    }

    /// Stops being a canary.
    pub fn promote(&self) {
        self.facilities.canary.lock().take();
        self.host.promote();
        self.facilities.changes.unreported.notify_one();
    }

    /// It may be called again with a quicker pace.
    pub fn drain(self: &Arc<Self>, pace: Pace) {
        self.facilities.store.iter().for_each(Store::begin_drain);
        self.host.drain();
        self.with_table(|table, _| table.drain());
        self.running.close();
        self.all().iter().for_each(|server| server.send(Input::Drain(pace)));
    }

    /// Has each server start over with `game`.
    pub fn reload(self: &Arc<Self>, game: Arc<LoadedGame>) {
        self.host.reload(game.clone());
        let (table, entries) = &mut *self.state.lock();
        entries.values().for_each(|entry| entry.handle.send(Input::Reload(game.clone())));
        table.reload(Instant::now(), game);
    }

    /// Attends to the table when a server's phase changes and at its deadlines, until the node has drained.
    async fn keep_time(self: Arc<Self>) {
        let mut phases = self.facilities.changes.phases.subscribe();
        while !(self.running.is_closed() && self.running.is_empty()) {
            self.with_table(|_, _| ());
            let deadline = self.state.lock().0.next_deadline();
            match deadline {
                Some(deadline) => drop(timeout_at(deadline.into(), phases.changed()).await),
                None => drop(phases.changed().await),
            }
        }
    }

    async fn cover_for_threads(self: Arc<Self>) {
        while !(self.running.is_closed() && self.running.is_empty()) {
            sleep(STALL_TIME / 2).await;
            self.all().iter().for_each(|server| server.cover_for_thread(Instant::now()));
        }
    }

    fn carry_out(self: &Arc<Self>, output: TableOutput, entries: &mut BTreeMap<ServerId, Entry>) {
        match output {
            TableOutput::Opened(listing) => {
                let ((sender, commands), id) = (mpsc::unbounded_channel(), listing.id.clone());
                let handle =
                    Arc::new(ServerHandle::new(listing, sender, self.facilities.changes.clone()));
                entries.insert(
                    id,
                    Entry { handle, commands: Some(commands), _running: self.running.token() },
                );
                METERS.servers.increment(1);
            }
            TableOutput::Launch(Launch { listing, game }) => {
                if let Some(Entry { handle, commands, .. }) = entries.get_mut(&listing.id)
                    && let Some(commands) = commands.take()
                {
                    let running =
                        thread::run(handle.clone(), commands, self.facilities.clone(), game);
                    tokio::spawn(self.clone().see_out(listing, running));
                }
            }
            TableOutput::Closed(id) => {
                entries.remove(&id);
                METERS.servers.decrement(1);
            }
        }
    }

    async fn see_out(
        self: Arc<Self>,
        listing: Arc<Listing>,
        running: impl Future<Output = Result<(), String>>,
    ) {
        let ending = running.await.inspect_err(|why| {
            tracing::error!(
                server = listing.id.as_str(),
                place = listing.place,
                "the server has ended: {why}"
            );
            METERS.failed_starts.increment(1);
        });
        self.with_table(|table, now| table.end(now, &listing.id, ending.is_err()));
    }
}
