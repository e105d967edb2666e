//! One running place: its scripts, its tree and its players.

pub(crate) mod admission;
pub(crate) mod closing;
mod delivery;
pub(crate) mod fleet;
mod intake;
pub(crate) mod roster;
mod turns;

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use mlua::Lua;
use outrigger_proto as pb;
use outrigger_store_core as saved;
use outrigger_tree::{Batch, InstanceId};

use crate::instances::tree;
use crate::output::{self, DropReason, Report};
use crate::players::bodies;
use crate::scripts::{self, resources};
use crate::side::{Fault, Role, Side};
use crate::tasks::signal::{self, Source};
use crate::tick::{self, Clock};
use crate::vm::memory;
use crate::{Game, Place, PublishRoom, TopicChanges, store, topics};
use delivery::Delivery;
use fleet::{FleetAnswer, FleetCall, FleetRequest};

/// A world may change faster than it is encoded, so joiners wait only this long.
const MAX_HELD_TICKS: u32 = 40;

/// How long closing waits for writes to stores, which a script may never stop making.
const SETTLING_TIME: Duration = Duration::from_secs(15);

/// The host's name for one player's stay on a server.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct SessionId(pub u64);

/// A player who has a seat, and whom the game has yet to admit.
#[derive(Debug)]
pub struct Admission {
    pub session: SessionId,
    pub identity: pb::Identity,
    /// For `player.transferData`, or empty.
    pub data_json: String,
}

#[derive(Clone)]
pub struct ServerConfig {
    pub game: Arc<Game>,
    pub place: Place,
    pub server_id: String,
    /// Whether `messaging:publish` reaches other servers.
    pub in_fleet: bool,
    /// Whether players are sent uncaught errors, files and lines included.
    pub shares_errors: bool,
    pub has_store: bool,
    /// For `game.reservedData`, or empty.
    pub data_json: String,
    /// For `math.random`.
    pub seed: i32,
    /// How often this server's game has been reloaded.
    pub run: u32,
    /// Reads the CPU time of the server's thread, by which saving is kept within its budget.
    pub cpu_time: fn() -> Duration,
}

/// What a tick gives out.
#[derive(Debug, Default)]
pub struct ServerTick {
    /// One for each player to whom there is something to say.
    pub batches: Vec<(SessionId, Batch)>,
    /// The players who are gone, each with why unless they hung up.
    pub departures: Vec<(SessionId, Option<pb::Goodbye>)>,
    pub fleet: Vec<(FleetCall, FleetRequest)>,
    /// The JSON that `game.fleet:setInfo` was given.
    pub info: Option<String>,
    pub topics: TopicChanges,
    pub store: Vec<(saved::Call, saved::Request)>,
    pub report: Report,
}

enum Arrival {
    Message { topic: Arc<str>, json: Bytes, from: Arc<str> },
    Gap(Arc<str>),
    Answer(FleetCall, Result<FleetAnswer, String>),
    Store(saved::Event),
    Draining,
}

/// Inputs are kept until the next [`Server::tick`], which is the only call that runs scripts.
pub struct Server {
    lua: Lua,
    /// `None` once its scripts have started.
    unstarted: Option<Place>,
    joining: Vec<Admission>,
    /// How many ticks they have waited for a large world to be encoded.
    held_for: u32,
    arrivals: Vec<Arrival>,
    delivery: Delivery,
    /// Since when.
    closing: Option<Duration>,
}

impl Server {
    pub fn new(config: ServerConfig, clock: Clock) -> Result<Self, Fault> {
        let ServerConfig {
            game,
            place,
            server_id,
            in_fleet,
            shares_errors,
            has_store,
            data_json,
            seed,
            run,
            cpu_time,
        } = config;
        let role = Role::Server { in_fleet, shares_errors, has_store };
        let side = Side { role, server_id, place: place.name.clone(), data_json, game };
        let delivery = Delivery::new(&side, &place, run);
        let lua = side.start(seed, clock)?;
        roster::install(&lua);
        admission::install(&lua);
        closing::install(&lua);
        store::install(&lua, cpu_time)?;
        fleet::install(&lua)?;
        Ok(Self {
            lua,
            unstarted: Some(place),
            joining: Vec::new(),
            held_for: 0,
            arrivals: Vec::new(),
            delivery,
            closing: None,
        })
    }

    pub fn join(&mut self, admission: Admission) {
        roster::seat(&self.lua, &admission);
        self.joining.push(admission);
    }

    /// The player's connection has ended. What they sent before still runs.
    pub fn leave(&mut self, session: SessionId) {
        roster::hang_up(&self.lua, session);
    }

    pub fn kick(&mut self, session: SessionId, goodbye: pb::Goodbye) {
        if let Some(player) = roster::player_of(&self.lua, session) {
            roster::dismiss(&self.lua, player, goodbye);
        }
    }

    pub fn set_latency(&mut self, session: SessionId, round_trip: Duration) {
        if let Some(player) = roster::player_of(&self.lua, session) {
            roster::with(&self.lua, player, |member| member.latency = round_trip);
        }
    }

    /// Takes messages that a client has stamped with its tick.
    pub fn receive(&mut self, session: SessionId, stamp: u64, messages: Vec<pb::Message>) {
        let Some(player) = roster::player_of(&self.lua, session) else { return };
        for message in messages {
            match message.kind {
                Some(message) => turns::queue(&self.lua, player, stamp, message),
                None => output::count_drop(&self.lua, DropReason::Refused),
            }
        }
    }

    /// Takes a message that another server has published.
    pub fn hear(&mut self, topic: Arc<str>, json: Bytes, from: Arc<str>) {
        self.arrivals.push(Arrival::Message { topic, json, from });
    }

    /// Says that messages on a topic may have been lost.
    pub fn gap(&mut self, topic: Arc<str>) {
        self.arrivals.push(Arrival::Gap(topic));
    }

    /// An error is raised in the script that asked, so it must hold no address or credential.
    pub fn answer(&mut self, call: FleetCall, answer: Result<FleetAnswer, String>) {
        self.arrivals.push(Arrival::Answer(call, answer));
    }

    pub fn hear_store(&mut self, event: saved::Event) {
        self.arrivals.push(Arrival::Store(event));
    }

    /// Ends the server's scripts, whether or not it has closed, and saves what they leave. From now
    /// on, call this in place of [`Server::tick`] until [`Server::has_saved`].
    pub fn end(&mut self, clock: Clock) -> ServerTick {
        let lua = &self.lua;
        tick::advance(lua, clock);
        store::end(lua);
        for arrival in self.arrivals.drain(..) {
            if let Arrival::Store(event) = arrival {
                store::hear(lua, event);
            }
        }
        store::run(lua);
        ServerTick { store: store::take(lua), report: output::take(lua), ..ServerTick::default() }
    }

    /// Whether a server that has ended has nothing left to save.
    pub fn has_saved(&self) -> bool {
        store::has_saved(&self.lua)
    }

    /// Sends each player a digest of what their mirror should hold.
    pub fn audit(&mut self) {
        self.delivery.audit = true;
    }

    /// Fires `game.draining`.
    pub fn announce_draining(&mut self) {
        self.arrivals.push(Arrival::Draining);
    }

    /// Runs what was given to `game:bindToClose`. Tick on until [`Server::is_closed`].
    pub fn close(&mut self) {
        self.closing.get_or_insert(tick::now(&self.lua));
    }

    pub fn is_closed(&self) -> bool {
        let lua = &self.lua;
        let has_settled = |since| store::is_settled(lua) || tick::now(lua) > since + SETTLING_TIME;
        self.closing.is_some_and(has_settled) && self.unstarted.is_none() && closing::is_done(lua)
    }

    /// Whether every player has gone. Their `leaving` handlers may still be waiting.
    pub fn is_empty(&self) -> bool {
        roster::is_empty(&self.lua)
    }

    pub fn browse(&self, request: &pb::BrowseRequest) -> Option<pb::Browsed> {
        tree(&self.lua).browse(InstanceId(request.instance), request.skip as usize)
    }

    /// Says how much may be published from now on. Past that, `publish` raises an error.
    pub fn set_publish_room(&mut self, room: PublishRoom) {
        topics::set_room(&self.lua, room);
    }

    /// The bytes that count against the memory limit, after a whole collection. For finding leaks.
    pub fn live_memory(&self) -> usize {
        memory::collect(&self.lua);
        memory::used(&self.lua)
    }

    pub fn tick(&mut self, clock: Clock) -> ServerTick {
        let lua = &self.lua;
        tick::begin(lua, clock);
        if let Some(place) = self.unstarted.take() {
            scripts::run_main(lua, place.server_script.as_deref());
            // A failure has been logged, and the rest still start.
            place.resources.iter().for_each(|name| drop(resources::start(lua, name)));
            tick::settle(lua);
        }
        roster::remove_departed(lua);
        admission::advance(lua);
        let may_join = self.joining.is_empty()
            || self.held_for >= MAX_HELD_TICKS
            || tree(lua).is_snapshot_cheap();
        self.held_for = if may_join { 0 } else { self.held_for + 1 };
        if may_join {
            self.joining.drain(..).for_each(|joining| admission::begin(lua, &joining));
        }
        roster::players(lua).into_iter().for_each(|player| turns::run(lua, player));
        for input in self.arrivals.drain(..) {
            let heard = match input {
                Arrival::Message { topic, json, from } => topics::hear(lua, &topic, &json, &from),
                Arrival::Gap(topic) => topics::gap(lua, &topic),
                Arrival::Draining => signal::fire(lua, &Source::Draining, ()),
                Arrival::Store(event) => {
                    store::hear(lua, event);
                    Ok(())
                }
                Arrival::Answer(call, answer) => {
                    fleet::answer(lua, call, answer);
                    Ok(())
                }
            };
            output::or_log(lua, heard);
        }
        store::run(lua);
        bodies::respawn_due(lua);
        if self.closing.is_some() {
            closing::run(lua);
        }
        tick::finish(lua);
        let (fleet, info) = fleet::take(lua);
        let batches = self.delivery.flush(lua);
        if !may_join {
            tree(lua).prepare_snapshot();
        }
        ServerTick {
            batches,
            store: store::take(lua),
            departures: roster::take_departures(lua),
            fleet,
            info,
            topics: topics::take_changes(lua),
            report: output::take(lua),
        }
    }
}
