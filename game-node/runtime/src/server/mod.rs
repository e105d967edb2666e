//! One running place: its scripts, its tree and its players.

pub(crate) mod admission;
pub(crate) mod closing;
mod delivery;
mod entrance;
pub(crate) mod fleet;
mod fullness;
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

use crate::events::{self, BuiltIn};
use crate::instances::tree;
use crate::output::{self, DropReason, Report};
use crate::players::{Parting, bodies};
use crate::side::{Fault, Role, Side};
use crate::tasks::signal::{self, Source};
use crate::tick::{self, Clock, Stint};
use crate::vm::memory;
use crate::{Game, Place, PublishRoom, TopicChanges, store, topics};
use delivery::Delivery;
use entrance::Entrance;
pub use entrance::StartUp;
use fleet::{FleetAnswer, FleetCall, FleetRequest};
use fullness::Fullness;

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
    /// Reads the CPU time of the server's thread, by which messages and saves are budgeted.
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

/// How a server is doing, as of its last tick.
#[derive(Clone, Copy, Debug)]
pub struct Condition {
    pub start_up: StartUp,
    /// The bytes that count against the memory limit.
    pub memory: usize,
    pub is_out_of_memory: bool,
    /// Whether joiners have to wait for earlier ones to get the world.
    pub is_backed_up: bool,
    /// Whether a script has called `game:close`.
    pub wants_to_close: bool,
}

enum Arrival {
    Message { topic: Arc<str>, json: Bytes, from: Arc<str> },
    Gap(Arc<str>),
    Answer(FleetCall, Result<FleetAnswer, String>),
    Store(saved::Event),
    Draining,
}

impl Arrival {
    fn deliver(self, lua: &Lua) {
        let heard = match self {
            Self::Message { topic, json, from } => topics::hear(lua, &topic, &json, &from),
            Self::Gap(topic) => topics::gap(lua, &topic),
            Self::Draining => signal::fire(lua, &Source::Draining, ()),
            Self::Store(event) => return store::hear(lua, event),
            Self::Answer(call, answer) => return fleet::answer(lua, call, answer),
        };
        output::or_log(lua, heard);
    }
}

/// Inputs are kept until the next [`Server::tick`], which is the only call that runs scripts.
pub struct Server {
    lua: Lua,
    entrance: Entrance,
    fullness: Fullness,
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
        let side = Side { role, server_id, place: place.name.clone(), data_json, game, cpu_time };
        let delivery = Delivery::new(&side, &place, run);
        let lua = side.start(seed, clock)?;
        roster::install(&lua);
        admission::install(&lua);
        turns::install(&lua);
        closing::install(&lua);
        store::install(&lua, cpu_time)?;
        fleet::install(&lua)?;
        Ok(Self {
            lua,
            entrance: Entrance::new(place),
            fullness: Fullness::default(),
            arrivals: Vec::new(),
            delivery,
            closing: None,
        })
    }

    pub fn join(&mut self, admission: Admission) {
        roster::seat(&self.lua, &admission);
        self.entrance.joining.push(admission);
    }

    /// The player's connection has ended. What they sent before still runs.
    pub fn leave(&mut self, session: SessionId, why: Parting) {
        roster::hang_up(&self.lua, session, why);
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

    /// Whether the last tick had no time for some of what it was given to [`Server::hear`].
    pub fn has_unheard(&self) -> bool {
        self.arrivals.iter().any(|arrival| matches!(arrival, Arrival::Message { .. }))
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

    /// Helps a sick server to close in good order: handlers no longer run on each tick, and there is a
    /// little more memory for those that save.
    pub fn relieve(&mut self) {
        signal::forget(&self.lua, &Source::Stepped);
        events::forget(&self.lua, BuiltIn::PreTick);
        events::forget(&self.lua, BuiltIn::PostTick);
        memory::grant_more(&self.lua);
    }

    pub fn condition(&self) -> Condition {
        Condition {
            start_up: self.entrance.start_up,
            memory: memory::used(&self.lua),
            is_out_of_memory: self.fullness.is_full,
            is_backed_up: entrance::is_backed_up(&self.lua),
            wants_to_close: closing::is_requested(&self.lua),
        }
    }

    /// Runs what was given to `game:bindToClose`. Tick on until [`Server::is_closed`].
    pub fn close(&mut self) {
        self.closing.get_or_insert(tick::now(&self.lua));
    }

    pub fn is_closed(&self) -> bool {
        let lua = &self.lua;
        let has_settled = |since| store::is_settled(lua) || tick::now(lua) > since + SETTLING_TIME;
        self.closing.is_some_and(has_settled) && self.entrance.has_run() && closing::is_done(lua)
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
        self.entrance.run_scripts(lua);
        roster::remove_departed(lua);
        admission::advance(lua);
        self.entrance.let_in(lua);
        turns::run(lua);
        // Answers are taken whatever the time, so that no flood on a topic holds up a save.
        let mut stint = Stint::new(lua);
        let has_turn = |arrival: &mut Arrival| {
            !matches!(arrival, Arrival::Message { .. } | Arrival::Gap(_)) || stint.has_time()
        };
        self.arrivals.extract_if(.., has_turn).for_each(|arrival| arrival.deliver(lua));
        store::run(lua);
        bodies::respawn_due(lua);
        if self.closing.is_some() {
            closing::run(lua);
        }
        tick::finish(lua);
        self.entrance.review(lua);
        self.fullness.review(lua);
        let (fleet, info) = fleet::take(lua);
        let batches = self.delivery.flush(lua);
        self.entrance.prepare(lua);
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
