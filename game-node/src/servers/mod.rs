//! The servers that a node hosts: opening them, finding them, and seeing them out.

mod memory;
mod reserving;
mod standing;

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use outrigger_proto::{self as pb, server_info::State};
use outrigger_store::Store;
use parking_lot::Mutex;
use tokio::sync::mpsc::{self, UnboundedReceiver};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tonic::Status;

use crate::host::{self, IDLE_TIME, Input, Pace, Purpose};
use crate::hosted::{Hosted, Phase};
use crate::meters::METERS;
use crate::seats::Door;
use crate::services::Services;
use crate::{LoadedGame, PlaceSettings};
use memory::Memory;
use standing::Slots;

/// How long [`Servers::start`] waits. A gateway gives a node two seconds to answer.
const START_WAIT: Duration = Duration::from_secs(1);

/// How many servers that failed to start are remembered, for whoever is about to ask after one.
const REMEMBERED_FAILURES: usize = 256;

pub struct Capacity {
    pub standing_servers: usize,
    pub max_servers: usize,
    /// The most bytes that the process may take, if not as many as its container or machine has.
    pub memory: Option<u64>,
}

pub struct Servers {
    pub node_id: String,
    pub services: Arc<Services>,
    /// Cancelled once the node takes no more players.
    pub draining: CancellationToken,
    /// One task for each server, which ends with it.
    pub running: TaskTracker,
    pub standing: Slots,
    max_servers: usize,
    table: Mutex<Table>,
}

struct Table {
    game: Arc<LoadedGame>,
    all: BTreeMap<String, Arc<Hosted>>,
    opened: u64,
    memory: Memory,
    /// When a server that was opened for joiners last failed to start, by its place.
    failures: HashMap<String, Instant>,
    failed_ids: VecDeque<String>,
}

impl Servers {
    /// Opens the standing servers too.
    pub fn new(game: Arc<LoadedGame>, services: Services, capacity: Capacity) -> Arc<Self> {
        let (memory, (all, failures, failed_ids)) =
            (Memory::new(capacity.memory), Default::default());
        let servers = Arc::new(Self {
            node_id: format!("{:012x}", rand::random::<u64>() >> 16),
            services: Arc::new(services),
            draining: CancellationToken::new(),
            running: TaskTracker::new(),
            standing: Slots::new(capacity.standing_servers),
            max_servers: capacity.max_servers,
            table: Mutex::new(Table { game, all, opened: 0, memory, failures, failed_ids }),
        });
        standing::keep_open(&servers);
        servers
    }

    pub fn get(&self, server_id: &str) -> Option<Arc<Hosted>> {
        self.table.lock().all.get(server_id).cloned()
    }

    pub fn all(&self) -> Vec<Arc<Hosted>> {
        self.table.lock().all.values().cloned().collect()
    }

    /// How many more servers the node offers to open. It offers none until its game is seen to start.
    pub fn spare(&self) -> usize {
        let mut table = self.table.lock();
        // A slot hears that its server has opened a moment after reports can say so.
        let has_opened = table.all.values().any(|it| it.is_standing && it.has_opened());
        if (has_opened || self.standing.is_proven()) && table.has_memory(pb::MAIN_PLACE) {
            self.free_slots(&table)
        } else {
            0
        }
    }

    /// A private server waits for [`Servers::start`], or for its first seat to be reserved.
    pub fn open(self: &Arc<Self>, place: &str, purpose: Purpose) -> Result<Arc<Hosted>, Status> {
        self.open_in(&mut self.table.lock(), place, purpose)
    }

    /// Has a server run its scripts, unless it has, and gives it a moment to open.
    pub async fn start(&self, server_id: &str) -> Result<pb::ServerInfo, Status> {
        let closed = || Status::failed_precondition("the server closed before it could open");
        let Some(server) = self.get(server_id) else {
            let has_failed = self.table.lock().failed_ids.iter().any(|id| id == server_id);
            return Err(if has_failed { failed_start() } else { closed() });
        };
        server.enter(Phase::Starting);
        match timeout(START_WAIT, server.reached(Phase::Open)).await {
            Ok(Phase::Failed) => Err(failed_start()),
            Ok(_) if server.has_opened() => {
                Ok(pb::ServerInfo { state: State::Open.into(), ..server.describe() })
            }
            Ok(_) => Err(closed()),
            Err(_) => Ok(pb::ServerInfo { state: State::Starting.into(), ..server.describe() }),
        }
    }

    /// It may be called again with a quicker pace.
    pub fn drain(&self, pace: Pace) {
        let table = self.table.lock();
        self.draining.cancel();
        self.services.store.iter().for_each(Store::begin_drain);
        self.running.close();
        for server in table.all.values() {
            server.seats.lock().close(Door::OwnPlayers);
            server.send(Input::Drain(pace));
        }
        self.services.news.changed();
    }

    pub fn game(&self) -> Arc<LoadedGame> {
        self.table.lock().game.clone()
    }

    /// Has each server start over with `game`. One whose place is no longer in it closes.
    pub fn reload(&self, game: Arc<LoadedGame>) {
        let mut table = self.table.lock();
        for server in table.all.values() {
            server.send(match game.places.contains_key(&server.place) {
                true => Input::Reload(game.clone()),
                false => Input::Drain(Pace::Hurried),
            });
        }
        table.game = game;
        self.standing.retry_now();
        self.services.news.changed();
    }

    /// A standing server's slot is its own even while it is being replaced.
    fn free_slots(&self, table: &Table) -> usize {
        let others =
            table.all.values().filter(|it| !it.is_standing && it.phase() < Phase::Retiring);
        self.max_servers.saturating_sub(self.standing.count() + others.count())
    }

    fn open_in(
        self: &Arc<Self>,
        table: &mut Table,
        place: &str,
        purpose: Purpose,
    ) -> Result<Arc<Hosted>, Status> {
        let game = table.game.clone();
        let settings = settings_of(&game, place)?;
        if self.draining.is_cancelled() {
            return Err(Status::unavailable("the node is draining"));
        }
        let is_standing = matches!(purpose, Purpose::Standing);
        if !is_standing && self.free_slots(table) == 0 {
            return Err(Status::resource_exhausted("the node has no room for another server"));
        }
        // A full server gives its memory back only once its players have somewhere to go.
        let is_relief = is_standing && table.all.values().any(|it| it.phase() == Phase::Retiring);
        if !is_relief && !table.has_memory(place) {
            return Err(Status::resource_exhausted("the node has no memory for another server"));
        }
        table.opened += 1;
        let id = pb::server_id(&self.node_id, table.opened);
        let (inputs, receiver) = mpsc::unbounded_channel();
        let news = self.services.news.clone();
        let server = Arc::new(Hosted::new(id.clone(), settings, &purpose, inputs, news));
        if !server.private {
            server.enter(Phase::Starting);
        }
        table.all.insert(id, server.clone());
        METERS.servers.increment(1);
        self.services.news.changed();
        self.running.spawn(self.clone().see_out(server.clone(), game, purpose, receiver));
        Ok(server)
    }

    async fn see_out(
        self: Arc<Self>,
        server: Arc<Hosted>,
        game: Arc<LoadedGame>,
        purpose: Purpose,
        inputs: UnboundedReceiver<Input>,
    ) {
        let asked = timeout(IDLE_TIME, server.reached(Phase::Starting));
        self.draining.run_until_cancelled(asked).await;
        let is_on_demand = matches!(purpose, Purpose::OnDemand);
        let ending = match server.phase() {
            Phase::Held => Phase::Ended,
            _ => host::run(server.clone(), self.services.clone(), game, purpose, inputs).await,
        };
        server.seats.lock().close(Door::Shut);
        let mut table = self.table.lock();
        table.all.remove(&server.id);
        if ending == Phase::Failed {
            table.failures.extend(is_on_demand.then(|| (server.place.clone(), Instant::now())));
            table.failed_ids.push_front(server.id.clone());
            table.failed_ids.truncate(REMEMBERED_FAILURES);
        }
        server.enter(ending);
        METERS.servers.decrement(1);
    }
}

impl Table {
    /// Each server of `place` that is starting is expected to grow as large as the largest. A node with
    /// no server always has the memory, since it would otherwise be of no use.
    fn has_memory(&mut self, place: &str) -> bool {
        let alike = || self.all.values().filter(|it| it.place == place);
        let largest = alike().map(|it| it.pulse.lock().memory).max().unwrap_or_default();
        let promised = largest * alike().filter(|it| it.phase() == Phase::Starting).count();
        self.all.is_empty() || self.memory.has_room(self.game.game.limits.memory, promised)
    }
}

fn failed_start() -> Status {
    Status::aborted("the server's scripts did not start")
}

fn settings_of<'a>(game: &'a LoadedGame, place: &str) -> Result<&'a PlaceSettings, Status> {
    game.places.get(place).ok_or_else(|| Status::not_found(format!("there is no place {place:?}")))
}
