//! Runs the methods of the services that a node hosts.
//!
//! It is told when a key's turn has come, and gives back what the method did. It holds nothing that its
//! host lacks, so it can be thrown away at any time.

mod effects;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use mlua::{Function, MultiValue, RegistryKey, Table, Value};
use outrigger_proto::{ServerId, outcome::Kind};
use outrigger_storable::{Size, Snapshot};
use outrigger_store_core::{ServiceCallId, ServiceKey};
use outrigger_tree::Tree;
use rustc_hash::FxHashMap;

use crate::Result;
use crate::features::Features;
use crate::game::Game;
use crate::kernel::{self, Charge, Clock, Context, Failure, Machine, Outcome, Owner, Run, refuse};
use crate::outside::{CallError, CallId, Reply, Request};
use crate::report::Report;
use crate::side::{Fault, Role, Side};
use crate::store::{self, Store};
pub use effects::Effects;
use effects::PendingEffects;

/// How long a method may hold its key. It is less than its caller waits.
const METHOD_TIME: Duration = Duration::from_secs(20);
/// About how many bytes a key that is awake takes outside the VM, besides its name and its data.
const KEY_BYTES: usize = 640;
/// A service has no tree and no players.
const SERVER_GLOBALS: [&str; 4] = ["world", "Chat", "Resources", "World"];

/// Stands for a key from when it wakes until it is put away.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct KeyNumber(pub u64);

/// A key's data, as it was read or as a method has left it.
#[derive(Clone, Debug)]
pub enum Data {
    Json(Bytes),
    Snapshot(Snapshot),
}

impl Data {
    pub fn json(&self) -> Bytes {
        match self {
            Self::Json(json) => json.clone(),
            Self::Snapshot(snapshot) => snapshot.to_json(),
        }
    }
}

pub struct MethodCall<'a> {
    pub number: KeyNumber,
    pub key: &'a ServiceKey,
    /// It is read only if the runner does not have the key awake.
    pub data: Option<&'a Data>,
    pub id: &'a ServiceCallId,
    pub method: &'a str,
    pub arguments: &'a [u8],
}

pub struct MethodEnding {
    pub number: KeyNumber,
    pub outcome: Kind,
    /// There are none unless the method has returned.
    pub effects: Effects,
    /// If it has failed, the error with its traceback.
    pub for_log: Option<String>,
    /// Whether it has failed through no decision of the method's: its module is broken, or it waited too long.
    pub is_mishap: bool,
}

struct Module {
    methods: Table,
    /// For each key's `self`.
    metatable: Table,
    default: Bytes,
}

struct Awake {
    /// The key's `self`.
    table: RegistryKey,
    /// Its data as the last call left it.
    before: Snapshot,
    _charge: Charge,
}

pub struct ServiceRunner {
    effects: Rc<PendingEffects>,
    metatable_for: Function,
    modules: BTreeMap<String, Module>,
    awake: FxHashMap<KeyNumber, Awake>,
    /// Each method that is running, by the owner of its threads, with when it began.
    running: BTreeMap<Owner, (KeyNumber, Duration)>,
    ended: Rc<RefCell<Vec<(Owner, Outcome)>>>,
    endings: Vec<MethodEnding>,
    /// It has the VM, and so is dropped last.
    features: Features,
}

impl ServiceRunner {
    /// With `run`, `address` tells this runner's calls from any other's.
    pub fn new(
        game: Arc<Game>,
        address: &str,
        run: u32,
        machine: Machine,
        clock: Clock,
    ) -> Result<Self, Fault> {
        let (server_id, (place, data_json, drops)) = (ServerId::new(address), Default::default());
        let side = Side { role: Role::Services, server_id, run, place, data_json, game, drops };
        let features = Features::new(side, Tree::server(), machine, clock)?;
        let (kernel, effects) =
            (&features.kernel, PendingEffects::new(&features.kernel, &features.storable));
        let servers =
            kernel.lua().create_table_from(kernel.globals.pairs::<Value, Value>().flatten())?;
        let (globals, metatable_for): (Table, _) =
            kernel::engine_script(&kernel.lua(), include_str!("globals.luau"))
                .call((effects.natives()?, servers))?;
        globals.for_each(|name: Value, value: Value| kernel.globals.raw_set(name, value))?;
        let pending = effects.clone();
        let write =
            move |_: &Store, change, _| pending.change_board(change).map(|()| MultiValue::new());
        store::set_leaderboard(&features.store, Rc::new(write))?;
        SERVER_GLOBALS.into_iter().try_for_each(|name| kernel.globals.raw_remove(name))?;
        features.begin_tick(clock);
        features.queues.connect()?;
        let (modules, awake, running, ended, endings) = Default::default();
        Ok(Self { effects, metatable_for, modules, awake, running, ended, endings, features })
    }

    /// Moves the time on with no tick.
    pub fn pass(&self, clock: Clock) {
        self.features.kernel.time.pass(clock);
    }

    /// Wakes the methods that wait for time, and ends those that have waited too long.
    pub fn tick(&mut self, clock: Clock) {
        self.features.begin_tick(clock);
        self.features.step();
        let overdue =
            self.running.iter().take_while(|(_, (_, began))| clock.elapsed >= *began + METHOD_TIME);
        let why = format!("the method was still waiting after {} s", METHOD_TIME.as_secs());
        let failure = || Outcome::Failed(Failure::new(&mlua::Error::runtime(&why)));
        self.ended.borrow_mut().extend(overdue.map(|(owner, _)| (*owner, failure())));
        self.conclude_ended();
    }

    /// Runs a method until it first waits. The key must have none running.
    pub fn start(&mut self, call: MethodCall) {
        let (outcome, for_log) = match self.try_start(&call) {
            Ok(None) => return self.conclude_ended(),
            Ok(Some(lack)) => (Kind::Unknown(lack.clone()), lack),
            Err(error) => {
                self.put_away(call.number);
                (Kind::Failed(Failure::new(&error).for_caller()), Failure::new(&error).for_log())
            }
        };
        let (number, for_log) = (call.number, Some(for_log));
        self.endings.push(MethodEnding {
            number,
            outcome,
            effects: Effects::default(),
            for_log,
            is_mishap: true,
        });
    }

    pub fn answer(&mut self, call: CallId, reply: Result<Reply, CallError>) {
        self.features.run_between_ticks(|| self.features.outside.answer(call, reply));
        self.conclude_ended();
    }

    /// Forgets a key that has no method running.
    pub fn put_away(&mut self, number: KeyNumber) {
        self.awake.remove(&number);
    }

    /// Ends a key's method, which then has no ending, and forgets the key.
    pub fn stop(&mut self, number: KeyNumber) {
        self.put_away(number);
        for (owner, _) in self.running.extract_if(.., |_, (key, _)| *key == number) {
            self.effects.end(owner);
            self.features.kernel.end_owner(owner);
        }
    }

    pub fn take_endings(&mut self) -> Vec<MethodEnding> {
        std::mem::take(&mut self.endings)
    }

    /// Each comes with the key whose method has made it, if one has.
    pub fn take_requests(&self) -> Vec<(CallId, Request, Option<KeyNumber>)> {
        let outside = &self.features.outside;
        let key = |call| Some(self.running.get(&outside.owner_of(call)?)?.0);
        outside
            .take_requests()
            .into_iter()
            .map(|(call, request)| (call, request, key(call)))
            .collect()
    }

    pub fn take_report(&self) -> Report {
        self.features.take_report()
    }

    /// The bytes that count against the memory limit, garbage included.
    pub fn memory(&self) -> usize {
        self.features.kernel.memory.used()
    }

    pub fn collect_garbage(&self) {
        self.features.kernel.memory.collect();
    }

    /// Gives what the game lacks, if it has no such service or method.
    fn try_start(&mut self, call: &MethodCall) -> Result<Option<String>> {
        let (service, method) = (&call.key.service, call.method);
        if !self.modules.contains_key(service) {
            let Some(path) = self.features.side.game.find_service(service) else {
                return Ok(Some(format!("there is no service {service:?}")));
            };
            self.modules.insert(service.clone(), self.load(path)?);
        }
        let Value::Function(function) = self.modules[service].methods.raw_get(method)? else {
            return Ok(Some(format!("the service {service:?} has no method {method:?}")));
        };
        if !self.awake.contains_key(&call.number) {
            self.awake.insert(call.number, self.wake(call)?);
        }
        let Features { kernel, storable, .. } = &self.features;
        let own: Table = kernel.lua().registry_value(&self.awake[&call.number].table)?;
        own.raw_set("callId", &*call.id.0)?;
        let mut args = storable.decode_list(call.arguments)?;
        args.push_front(Value::Table(own));
        let (owner, ended) = (kernel.owners.begin(Run::MAIN), self.ended.clone());
        self.effects.begin(owner, call.id.clone());
        self.running.insert(owner, (call.number, kernel.time.now()));
        let then = move |outcome| ended.borrow_mut().push((owner, outcome));
        let started = kernel.threads.supervise_call(Context::of(owner), function, args, then);
        self.ended
            .borrow_mut()
            .extend(started.err().map(|error| (owner, Outcome::Failed(Failure::new(&error)))));
        Ok(None)
    }

    fn load(&self, path: &str) -> Result<Module> {
        let Features { scripts, storable, .. } = &self.features;
        let methods = match scripts.modules.value_of(path).map_err(mlua::Error::external)? {
            Some(Value::Table(methods)) => methods,
            Some(_) => return refuse!("{path} must return a table of methods"),
            None => return refuse!("{path} cannot wait at its top level"),
        };
        let default = match methods.raw_get("default")? {
            Value::Nil => "[]".into(),
            default => storable.encode(&default, "default", Size::Stored)?,
        };
        Ok(Module { metatable: self.metatable_for.call(&methods)?, methods, default })
    }

    fn wake(&self, call: &MethodCall) -> Result<Awake> {
        let (Features { kernel, storable, .. }, module) =
            (&self.features, &self.modules[&call.key.service]);
        let data = storable.decode_stored(&call.data.map_or(module.default.clone(), Data::json))?;
        let before = storable.snapshot(&data, "data", Size::Stored)?;
        let own = kernel.lua().create_table_from([("data", data)])?;
        own.raw_set("key", &*call.key.key)?;
        own.set_metatable(Some(module.metatable.clone()))?;
        let _charge = self.charge_for(&before);
        Ok(Awake { table: kernel.lua().create_registry_value(own)?, before, _charge })
    }

    /// The host has a copy of the data too.
    fn charge_for(&self, data: &Snapshot) -> Charge {
        self.features.kernel.memory.charge(KEY_BYTES + 2 * data.size())
    }

    fn conclude_ended(&mut self) {
        for (owner, outcome) in self.ended.take() {
            let Some((number, began)) = self.running.remove(&owner) else { continue };
            let (kernel, mut effects) = (self.features.kernel.clone(), self.effects.end(owner));
            let results = match outcome {
                Outcome::Returned(_) if kernel.threads.has_waits(owner) => {
                    refuse!(
                        "the method returned while a thread of its own was waiting; use self:after for later work"
                    )
                }
                Outcome::Returned(results) => {
                    self.features.storable.encode_list(&results, "result")
                }
                Outcome::Failed(failure) => Err(mlua::Error::external(failure)),
                Outcome::Stopped => refuse!("the method's thread was cancelled"),
            };
            kernel.end_owner(owner);
            let changed = results.and_then(|results| Ok((results, self.changed_data(number)?)));
            self.endings.push(match changed {
                Ok((results, data)) => {
                    effects.data = data;
                    MethodEnding {
                        number,
                        outcome: Kind::Results(results),
                        effects,
                        for_log: None,
                        is_mishap: false,
                    }
                }
                Err(error) => {
                    // The next call wakes it again, with the data that it had before this one.
                    self.awake.remove(&number);
                    let (failure, effects) = (Failure::new(&error), Effects::default());
                    let (outcome, for_log) =
                        (Kind::Failed(failure.for_caller()), Some(failure.for_log()));
                    let is_mishap = self.features.kernel.time.now() >= began + METHOD_TIME;
                    MethodEnding { number, outcome, effects, for_log, is_mishap }
                }
            });
        }
    }

    /// A key whose data is now `nil` starts afresh at its next call.
    fn changed_data(&mut self, number: KeyNumber) -> Result<Option<Snapshot>> {
        let Features { kernel, storable, .. } = &self.features;
        let Some(awake) = self.awake.remove(&number) else { return Ok(None) };
        let data = kernel.lua().registry_value::<Table>(&awake.table)?.raw_get("data")?;
        let now = storable.snapshot(&data, "data", Size::Stored)?;
        let changed = (now != awake.before).then(|| now.clone());
        if !now.is_nil() {
            let before = changed.clone().unwrap_or(awake.before);
            self.awake.insert(
                number,
                Awake { _charge: self.charge_for(&now), before, table: awake.table },
            );
        }
        Ok(changed)
    }
}
