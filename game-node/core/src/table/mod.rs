//! The servers that a node hosts: opening them, finding them, and seeing them out.

mod reserving;
mod standing;

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use outrigger_proto::{self as pb, NodeId, ServerId, server_info::State};
use tonic::Status;

use crate::lifecycle::IDLE_TIME;
use crate::listing::{Change, Listing, Phase, Purpose};
use crate::seats::Door;
use crate::settings::{LoadedGame, PlaceSettings};
use standing::{Record, Slot};

/// How long a call of `Node.Start` should wait for the server to open. A gateway gives it two seconds.
pub const START_WAIT: Duration = Duration::from_secs(1);

/// How many servers that failed to start are remembered, for whoever is about to ask after one.
const REMEMBERED_FAILURES: usize = 256;

pub struct Capacity {
    pub standing_servers: usize,
    pub max_servers: usize,
    /// Whether, after so many promised bytes have been taken, a server could still grow to this limit.
    pub has_memory: Box<dyn FnMut(usize, usize) -> bool + Send>,
}

pub enum TableOutput {
    Opened(Arc<Listing>),
    /// The server is to be run, and its end told to [`ServerTable::end`].
    Launch(Launch),
    Closed(ServerId),
}

pub struct Launch {
    pub listing: Arc<Listing>,
    pub game: Arc<LoadedGame>,
}

/// After each call, each [`Change::Phase`] and each [`next_deadline`](Self::next_deadline), call
/// [`poll_output`](Self::poll_output) until it gives `None`.
pub struct ServerTable {
    node: NodeId,
    game: Arc<LoadedGame>,
    capacity: Capacity,
    on_change: Arc<dyn Fn(Change) + Send + Sync>,
    all: BTreeMap<ServerId, Arc<Listing>>,
    /// The servers that have not been launched, each with when it is given up.
    held: Vec<(Launch, Instant)>,
    slots: Vec<Slot>,
    opened: u64,
    reports: u64,
    is_draining: bool,
    /// When a server that was opened for joiners last failed to start, by its place.
    failures: HashMap<String, Instant>,
    failed_ids: VecDeque<ServerId>,
    outputs: VecDeque<TableOutput>,
}

impl ServerTable {
    pub fn new(
        node: NodeId,
        game: Arc<LoadedGame>,
        capacity: Capacity,
        on_change: Arc<dyn Fn(Change) + Send + Sync>,
        now: Instant,
    ) -> Self {
        let slots = (0..capacity.standing_servers).map(|_| Slot::new(now)).collect();
        let (all, held, opened, reports, is_draining, failures, failed_ids, outputs) =
            Default::default();
        Self {
            node,
            game,
            capacity,
            on_change,
            all,
            held,
            slots,
            opened,
            reports,
            is_draining,
            failures,
            failed_ids,
            outputs,
        }
    }

    pub fn poll_output(&mut self, now: Instant) -> Option<TableOutput> {
        if self.outputs.is_empty() {
            self.keep_slots_filled(now);
            self.launch_held(now);
        }
        self.outputs.pop_front()
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        let slots = self.slots.iter().filter_map(Slot::next_try).filter(|_| !self.is_draining);
        slots.chain(self.held.iter().map(|(_, deadline)| *deadline)).min()
    }

    /// Sets a private server aside, until [`ServerTable::start`] or its first seat is reserved.
    pub fn open(
        &mut self,
        now: Instant,
        request: pb::OpenRequest,
    ) -> Result<pb::ServerInfo, Status> {
        Ok(self.add(now, &request.place.clone(), Purpose::Private(request))?.describe(now))
    }

    /// Has a server run its scripts, unless it has, and says how far it is. Ask again after each
    /// change of phase for as long as it is starting, but for no more than [`START_WAIT`].
    pub fn start(&mut self, now: Instant, id: &ServerId) -> Result<pb::ServerInfo, Status> {
        let closed = || Status::failed_precondition("the server closed before it could open");
        let Some(server) = self.all.get(id) else {
            return Err(if self.failed_ids.contains(id) { failed_start() } else { closed() });
        };
        server.enter(Phase::Starting);
        let state = match server.phase() {
            Phase::Starting => State::Starting,
            _ if server.has_opened() => State::Open,
            _ => return Err(closed()),
        };
        Ok(pb::ServerInfo { state: state.into(), ..server.describe(now) })
    }

    /// Hears that a server has ended.
    pub fn end(&mut self, now: Instant, id: &ServerId, has_failed: bool) {
        let Some(server) = self.all.remove(id) else { return };
        server.seats().close(Door::Shut);
        if has_failed {
            let is_on_demand = matches!(server.purpose, Purpose::OnDemand);
            self.failures.extend(is_on_demand.then(|| (server.place.clone(), now)));
            self.failed_ids.push_front(id.clone());
            self.failed_ids.truncate(REMEMBERED_FAILURES);
        }
        server.enter(if has_failed { Phase::Failed } else { Phase::Ended });
        self.outputs.push_back(TableOutput::Closed(id.clone()));
    }

    /// Takes no more players. The caller tells each server to drain.
    pub fn drain(&mut self) {
        self.is_draining = true;
        self.all.values().for_each(|server| server.seats().close(Door::OwnPlayers));
        (self.on_change)(Change::Phase);
    }

    pub fn is_draining(&self) -> bool {
        self.is_draining
    }

    pub fn game(&self) -> &LoadedGame {
        &self.game
    }

    /// Opens servers of `game` from now on. The caller tells each server to reload.
    pub fn reload(&mut self, now: Instant, game: Arc<LoadedGame>) {
        self.game = game;
        self.slots.iter_mut().for_each(|slot| slot.retry_now(now));
        (self.on_change)(Change::Phase);
    }

    /// Says why the standing servers are not all open, if they are not.
    pub fn readiness(&self) -> Result<(), &'static str> {
        if self.has_slot(Record::Failed) {
            Err("a standing server has failed to start")
        } else if self.has_slot(Record::Untried) {
            Err("a standing server is starting")
        } else {
            Ok(())
        }
    }

    /// The parts of a report that are about the servers.
    pub fn report(&mut self, now: Instant) -> pb::NodeReport {
        let place = |(name, settings): (&String, &PlaceSettings)| pb::PlaceInfo {
            name: name.clone(),
            public: settings.public,
            spread: settings.spread,
        };
        self.reports += 1;
        pb::NodeReport {
            node_id: self.node.to_string(),
            sequence: self.reports,
            game_version: self.game.version().to_owned(),
            places: self.game.places.iter().map(place).collect(),
            servers: self.all.values().map(|server| server.describe(now)).collect(),
            spare_servers: self.spare() as u32,
            draining: self.is_draining,
            ..Default::default()
        }
    }

    fn keep_slots_filled(&mut self, now: Instant) {
        for index in 0..self.slots.len() {
            if self.slots[index].review(now) {
                (self.on_change)(Change::Phase);
            }
            if !self.is_draining && self.slots[index].next_try().is_some_and(|at| now >= at) {
                match self.add(now, pb::MAIN_PLACE, Purpose::Standing) {
                    Ok(server) => self.slots[index].fill(now, server),
                    Err(status) => {
                        tracing::error!("cannot open a standing server: {}", status.message());
                        self.slots[index].back_off(now);
                    }
                }
            }
        }
    }

    fn launch_held(&mut self, now: Instant) {
        for (launch, deadline) in std::mem::take(&mut self.held) {
            match launch.listing.phase() {
                Phase::Held if self.is_draining || now >= deadline => {
                    self.end(now, &launch.listing.id, false)
                }
                Phase::Held => self.held.push((launch, deadline)),
                _ => self.outputs.push_back(TableOutput::Launch(launch)),
            }
        }
    }

    fn has_slot(&self, record: Record) -> bool {
        self.slots.iter().any(|slot| slot.record == record)
    }

    /// Whether the game has been seen to start here, if that is ever to be seen.
    fn is_proven(&self) -> bool {
        // A slot hears that its server has opened a moment after reports can say so.
        let has_opened = || self.all.values().any(|it| it.is_standing() && it.has_opened());
        self.slots.is_empty() || self.has_slot(Record::Opened) || has_opened()
    }

    /// How many more servers the node offers to open. It offers none until its game is seen to start.
    fn spare(&mut self) -> usize {
        if self.is_proven() && self.has_memory(pb::MAIN_PLACE) { self.free_slots() } else { 0 }
    }

    /// A standing server's slot is its own even while it is being replaced.
    fn free_slots(&self) -> usize {
        let others =
            self.all.values().filter(|it| !it.is_standing() && it.phase() < Phase::Retiring);
        self.capacity.max_servers.saturating_sub(self.slots.len() + others.count())
    }

    /// Each server of `place` that is starting is expected to grow as large as the largest. A node with
    /// no server always has the memory, since it would otherwise be of no use.
    fn has_memory(&mut self, place: &str) -> bool {
        let alike = || self.all.values().filter(|it| it.place == place);
        let largest = alike().map(|it| it.health().memory).max().unwrap_or_default();
        let promised = largest * alike().filter(|it| it.phase() == Phase::Starting).count();
        self.all.is_empty() || (self.capacity.has_memory)(self.game.game.limits.memory, promised)
    }

    fn add(&mut self, now: Instant, place: &str, purpose: Purpose) -> Result<Arc<Listing>, Status> {
        let game = self.game.clone();
        let settings = settings_of(&game, place)?;
        if self.is_draining {
            return Err(Status::unavailable("the node is draining"));
        }
        let is_standing = matches!(purpose, Purpose::Standing);
        if !is_standing && self.free_slots() == 0 {
            return Err(Status::resource_exhausted("the node has no room for another server"));
        }
        // A full server gives its memory back only once its players have somewhere to go.
        let is_relief = is_standing && self.all.values().any(|it| it.phase() == Phase::Retiring);
        if !is_relief && !self.has_memory(place) {
            return Err(Status::resource_exhausted("the node has no memory for another server"));
        }
        self.opened += 1;
        let listing = Arc::new(Listing::new(
            self.node.server(self.opened),
            settings,
            purpose,
            self.on_change.clone(),
        ));
        self.all.insert(listing.id.clone(), listing.clone());
        self.held.push((Launch { listing: listing.clone(), game }, now + IDLE_TIME));
        self.outputs.push_back(TableOutput::Opened(listing.clone()));
        listing.announce(Change::Phase);
        Ok(listing)
    }
}

fn failed_start() -> Status {
    Status::aborted("the server's scripts did not start")
}

fn settings_of<'a>(game: &'a LoadedGame, place: &str) -> Result<&'a PlaceSettings, Status> {
    game.places.get(place).ok_or_else(|| Status::not_found(format!("there is no place {place:?}")))
}
