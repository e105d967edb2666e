//! The servers that a node hosts: opening them, finding them, and picking one for a party.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use outrigger_proto as pb;
use outrigger_store::Store;
use parking_lot::Mutex;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tonic::Status;

use crate::host::{self, Input, Pace, Purpose};
use crate::hosted::Hosted;
use crate::meters::METERS;
use crate::seats::Refusal;
use crate::services::Services;
use crate::{LoadedGame, PlaceSettings};

/// Keeps a server that fails at once from being reopened in a tight loop.
const REOPEN_DELAY: Duration = Duration::from_secs(1);

pub const CLOSING: &str = "the server is closing";

pub struct Servers {
    pub node_id: String,
    pub services: Arc<Services>,
    /// Cancelled once the node takes no more players.
    pub draining: CancellationToken,
    /// One task for each server, which ends with its thread.
    pub running: TaskTracker,
    max_servers: usize,
    table: Mutex<Table>,
}

struct Table {
    game: Arc<LoadedGame>,
    all: BTreeMap<String, Arc<Hosted>>,
    opened: u64,
}

impl Servers {
    pub fn new(game: Arc<LoadedGame>, services: Services, max_servers: usize) -> Self {
        Self {
            node_id: format!("{:012x}", rand::random::<u64>() >> 16),
            services: Arc::new(services),
            draining: CancellationToken::new(),
            running: TaskTracker::new(),
            max_servers,
            table: Mutex::new(Table { game, all: BTreeMap::new(), opened: 0 }),
        }
    }

    pub fn get(&self, server_id: &str) -> Option<Arc<Hosted>> {
        self.table.lock().all.get(server_id).cloned()
    }

    pub fn all(&self) -> Vec<Arc<Hosted>> {
        self.table.lock().all.values().cloned().collect()
    }

    pub fn spare(&self) -> usize {
        self.max_servers.saturating_sub(self.table.lock().all.len())
    }

    pub fn open(self: &Arc<Self>, place: &str, purpose: Purpose) -> Result<Arc<Hosted>, Status> {
        self.open_in(&mut self.table.lock(), place, purpose)
    }

    /// Holds seats on the server that the request names, or on one of its place.
    pub fn reserve(
        self: &Arc<Self>,
        request: &pb::ReserveRequest,
    ) -> Result<pb::ReserveResponse, Status> {
        if !request.server_id.is_empty() {
            let unknown =
                || Status::not_found(format!("there is no server {:?}", request.server_id));
            return reserve_on(&*self.get(&request.server_id).ok_or_else(unknown)?, request);
        }
        let game = self.game();
        let settings = settings_of(&game, &request.place)?;
        if !settings.public {
            return Err(Status::permission_denied(format!(
                "the place {:?} is private",
                request.place
            )));
        }
        if request.party.len() > settings.max_players as usize {
            return Err(Status::resource_exhausted(
                "the party is larger than a server of that place",
            ));
        }
        // The table stays locked, so that a rush of joins opens one server and not one each.
        let mut table = self.table.lock();
        let will_do = |it: &&Arc<Hosted>| {
            it.place == request.place && it.id != request.from_server_id && !it.private
        };
        let mut candidates: Vec<_> = table.all.values().filter(will_do).collect();
        candidates.sort_by_cached_key(|it| {
            it.seats.lock().taken() as i64 * if settings.spread { 1 } else { -1 }
        });
        match candidates.into_iter().find_map(|server| reserve_on(server, request).ok()) {
            Some(response) => Ok(response),
            None => {
                reserve_on(&*self.open_in(&mut table, &request.place, Purpose::OnDemand)?, request)
            }
        }
    }

    /// It may be called again with a quicker pace.
    pub fn drain(&self, pace: Pace) {
        let table = self.table.lock();
        self.draining.cancel();
        self.services.store.iter().for_each(Store::begin_drain);
        self.running.close();
        for server in table.all.values() {
            server.seats.lock().close();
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
        self.services.news.changed();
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
        if !is_standing && table.all.len() >= self.max_servers {
            return Err(Status::resource_exhausted("the node has no room for another server"));
        }
        table.opened += 1;
        let id = pb::server_id(&self.node_id, table.opened);
        let (inputs, receiver) = mpsc::unbounded_channel();
        let news = self.services.news.clone();
        let server = Arc::new(Hosted::new(id.clone(), settings, purpose.invited(), inputs, news));
        let ended = host::spawn(server.clone(), self.services.clone(), game, purpose, receiver)
            .map_err(|error| {
                Status::unavailable(format!("the node cannot start a server: {error}"))
            })?;
        table.all.insert(id.clone(), server.clone());
        METERS.servers.increment(1);
        self.services.news.changed();

        let servers = self.clone();
        self.running.spawn(async move {
            let has_failed = ended.await.is_err();
            servers.table.lock().all.remove(&id);
            METERS.servers.decrement(1);
            servers.services.news.changed();
            if has_failed && is_standing {
                tokio::time::sleep(REOPEN_DELAY).await;
                let _ = servers.open(pb::MAIN_PLACE, Purpose::Standing);
            }
        });
        Ok(server)
    }
}

fn settings_of<'a>(game: &'a LoadedGame, place: &str) -> Result<&'a PlaceSettings, Status> {
    game.places.get(place).ok_or_else(|| Status::not_found(format!("there is no place {place:?}")))
}

fn reserve_on(
    server: &Hosted,
    request: &pb::ReserveRequest,
) -> Result<pb::ReserveResponse, Status> {
    let secrets =
        server.seats.lock().reserve(Instant::now(), request).map_err(|refusal| match refusal {
            Refusal::Full => Status::resource_exhausted("the server is full"),
            Refusal::NotInvited => Status::permission_denied("the server is private"),
            Refusal::Closing => Status::unavailable(CLOSING),
        })?;
    server.news.changed();
    let tickets = secrets.into_iter().map(|secret| pb::ticket(&server.id, &secret)).collect();
    Ok(pb::ReserveResponse { tickets, server: Some(server.describe()) })
}
