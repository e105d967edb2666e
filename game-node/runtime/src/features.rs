//! Puts a VM together from the kernel and the features, and gives the order of a tick on either side.

use std::rc::Rc;

use mlua::{AnyUserData, Lua, MultiValue, Value};
use outrigger_proto::message::Kind;
use outrigger_tree::{InstanceId, Tree};

use crate::admission::Admission;
use crate::chat::Chat;
use crate::closing::Closing;
use crate::events::{BuiltIn, Events};
use crate::fleet::Fleet;
use crate::instances::Instances;
use crate::kernel::{self, Clock, Context, Kernel, Machine, Members, Signal, Source};
use crate::net::Net;
use crate::outside::Outside;
use crate::players::{self, Players, PlayersObject};
use crate::queues::Queues;
use crate::remotes::{Remotes, To};
use crate::replication::Replication;
use crate::report::{DropReason, Report};
use crate::requests::Requests;
use crate::scripts::Scripts;
use crate::side::{Role, Side};
use crate::snippets::Snippets;
use crate::store::Store;
use crate::topics::Topics;
use crate::values::storable::Storable;
use crate::{Result, codecs, http, logging, secrets, services, values};

/// Each feature uses only those that are listed before it.
pub struct Features {
    pub kernel: Rc<Kernel>,
    pub side: Rc<Side>,
    pub outside: Rc<Outside>,
    pub storable: Rc<Storable>,
    pub instances: Rc<Instances>,
    pub events: Rc<Events>,
    pub scripts: Scripts,
    pub players: Rc<Players>,
    pub replication: Rc<Replication>,
    pub remotes: Rc<Remotes>,
    pub net: Rc<Net>,
    pub chat: Rc<Chat>,
    pub admission: Rc<Admission>,
    pub topics: Rc<Topics>,
    pub requests: Rc<Requests>,
    pub store: Rc<Store>,
    pub queues: Rc<Queues>,
    pub fleet: Rc<Fleet>,
    pub closing: Rc<Closing>,
    pub snippets: Rc<Snippets>,
    stepped: Source,
    /// This is the only strong hold on the VM.
    _lua: Lua,
}

struct GameObject;

struct Messaging;

impl Features {
    pub fn new(side: Side, tree: Tree, machine: Machine, clock: Clock) -> Result<Self> {
        let (lua, side) = (Lua::new(), Rc::new(side));
        let kernel = Kernel::new(&lua, &side.game, machine, clock)?;
        values::add_globals(&lua, &kernel.globals)?;
        let (outside, storable) = (Outside::new(&kernel), Storable::new(&kernel)?);
        let (instances, events) = (Instances::new(&kernel, tree)?, Events::new(&kernel));
        let scripts = Scripts::new(&kernel, &side, &instances, &events)?;
        let players = Players::new(&kernel, &side, &storable, &instances, &events)?;
        let replication = Replication::new(&kernel, &side, &instances, &players)?;
        let remotes = Remotes::new(&kernel, &side, &outside, &instances, &players, &replication)?;
        let queues = Queues::new(&kernel, &side, &storable, &scripts.modules, &players);
        let features = Self {
            net: Net::new(
                &kernel,
                &side,
                &instances,
                &events,
                &scripts,
                &players.directory,
                &remotes,
            )?,
            chat: Chat::new(&kernel, &side, &instances, &events, &remotes.outbox)?,
            admission: Admission::new(&kernel, &side, &instances, &players, &remotes.outbox),
            topics: Topics::new(&kernel, &side, &storable)?,
            requests: Requests::new(&kernel, &side, &outside, &storable, &instances, &players),
            store: Store::new(&kernel, &side, &outside, &storable, &instances)?,
            fleet: Fleet::new(&kernel, &side, &outside, &storable, &players, &queues)?,
            closing: Closing::new(&kernel, &side, &scripts.resources),
            snippets: Snippets::new(&kernel, &storable, &scripts.modules),
            stepped: kernel.signals.register().source(),
            kernel,
            side,
            outside,
            storable,
            instances,
            events,
            scripts,
            players,
            replication,
            remotes,
            queues,
            _lua: lua,
        };
        if let Role::Server { shares_errors: true, .. } = features.side.role {
            let outbox = Rc::downgrade(&features.remotes.outbox);
            features.kernel.log.watch_errors(move |text| {
                if let Some(outbox) = outbox.upgrade() {
                    outbox.send_anyway(To::Everyone, Kind::ScriptError(text));
                }
            });
        }
        let Self { kernel, side, outside, storable, store, .. } = &features;
        secrets::add_global(kernel, side, machine.has_virtual_time)?;
        codecs::add_globals(kernel, storable, machine)?;
        http::add_global(kernel, side, outside, storable)?;
        services::add_global(kernel, side, outside, storable, store)?;
        features.define_shared_objects().map(|()| features)
    }

    pub fn take_report(&self) -> Report {
        let (logs, errors) = self.kernel.log.take();
        Report { logs, errors, dropped: self.side.drops.take(), queues: self.queues.take_events() }
    }

    pub fn begin_tick(&self, clock: Clock) {
        self.kernel.time.advance(clock);
        self.kernel.watchdog.begin_tick();
        self.kernel.log.or_log(self.events.raise(BuiltIn::PreTick, ()));
    }

    /// Runs the handlers of a message from a player, or with `None` from the server.
    pub fn deliver(&self, from: Option<InstanceId>, message: Kind) {
        let Remotes { inbox, calls, outbox, .. } = &*self.remotes;
        let delivered = match (message, from) {
            (Kind::Fire(fire), _) => inbox.on_fire(from, fire),
            (Kind::NetEvent(event), _) => self.net.receive(from, event),
            (Kind::Chat(line), _) => self.chat.receive(from, line),
            (Kind::ScriptError(text), None) => {
                self.events.raise(BuiltIn::ScriptError, text).map(drop)
            }
            (Kind::Call(call), _) => return calls.on_call(from, call),
            (Kind::Answer(answer), _) => return calls.on_answer(from, answer),
            (echo @ Kind::Echo(_), Some(player)) => {
                return outbox.send_anyway(To::Player(player), echo);
            }
            (Kind::Echo(_), None) => return,
            (Kind::ScriptError(_), Some(_)) => {
                return self.side.drops.count(DropReason::Refused);
            }
        };
        self.kernel.log.or_log(delivered);
    }

    /// The part of a tick that follows its messages.
    pub fn step(&self) {
        let Kernel { log, threads, memory, .. } = &*self.kernel;
        self.snippets.start_waiting();
        threads.run_due();
        self.settle();
        log.or_log(self.fire_stepped());
        log.or_log(self.events.raise(BuiltIn::PostTick, ()));
        self.settle();
        memory.tidy();
        memory.relax();
    }

    /// Does what scripts have asked to be done soon, but not inside their own call.
    pub fn settle(&self) {
        self.kernel.threads.run_deferred();
        self.scripts.settle();
        self.remotes.inbox.release_early();
    }

    /// Runs inputs between two ticks, and settles after them. Threads that were deferred earlier wait for
    /// the tick, so that no stream of messages can hurry them.
    pub fn run_between_ticks<T>(&self, inputs: impl FnOnce() -> T) -> T {
        let result = self.kernel.threads.run_with_deferred(inputs);
        self.scripts.settle();
        self.remotes.inbox.release_early();
        result
    }

    /// Disconnects the handlers that run in every tick.
    pub fn silence_ticks(&self) {
        self.kernel.signals.forget(&self.stepped);
        self.events.forget(BuiltIn::PreTick);
        self.events.forget(BuiltIn::PostTick);
    }

    /// However many slow handlers `game.stepped` has, the tick ends, so the server can be closed.
    fn fire_stepped(&self) -> Result<()> {
        let seconds = Value::Number(self.kernel.time.step().as_secs_f64());
        self.kernel.signals.dispatch(&self.stepped, |owner, _| {
            let call = || (Context::handler(owner), MultiValue::from_iter([seconds.clone()]));
            Ok((!self.kernel.watchdog.is_tick_overdue()).then(call))
        })
    }

    /// Defines the objects to which several features add members.
    fn define_shared_objects(&self) -> Result<()> {
        let lua = self.kernel.lua();
        kernel::define(&lua, "Player", |registry| {
            players::add_player_members(&self.players, registry);
            self.replication.add_player_members(registry);
            self.store.add_player_members(registry)
        })?;
        kernel::define(&lua, "game.players", |registry| {
            players::add_players_members(&self.players, registry);
            self.replication.add_players_members(registry);
            self.admission.add_members(registry);
            Ok(())
        })?;
        kernel::define::<Messaging>(&lua, "messaging", |registry| {
            self.topics.add_members(registry);
            self.requests.add_members(registry)
        })?;
        self.kernel.globals.raw_set("messaging", AnyUserData::wrap(Messaging))?;
        kernel::define::<GameObject>(&lua, "game", |registry| {
            self.fleet.add_members(registry);
            self.closing.add_members(registry);
            logging::add_members(&self.kernel, &self.players, registry);
            Members::new(&self.replication, registry)
                .method("serverTime", |replication, _, ()| Ok(replication.server_time()));
            let mut members = Members::new(&self.kernel.time, registry);
            members.getter("tick", |time, _| Ok(time.tick()));
            members.method("now", |time, _, ()| Ok(time.unix().as_secs_f64()));
            members.constant("players", AnyUserData::wrap(PlayersObject));
            members.constant("stepped", Signal(self.stepped.clone()));
            members.constant("world", self.instances.userdata(InstanceId::WORLD)?);
            members.constant("isServer", self.side.is_server());
            members.constant("isClient", !self.side.is_server());
            members.constant("serverId", self.side.server_id.to_string());
            members.constant("place", self.side.place.clone());
            Ok(())
        })?;
        self.kernel.globals.raw_set("game", AnyUserData::wrap(GameObject))
    }
}
