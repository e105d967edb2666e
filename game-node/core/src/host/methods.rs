//! Gives each key its turn in the VM, and keeps the VM within its memory.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use outrigger_proto::{envelope, outcome::Kind};
use outrigger_runtime::{
    CallError, Clock, KeyNumber, Machine, MethodCall, MethodEnding, ServiceCall,
};

use super::calls::Origin;
use super::chains::{Made, waiters_of};
use super::endings::Ending;
use super::owner::{Now, Owner};
use super::scripts::Scripts;
use crate::calls::CallKey;
use crate::exchange::{Post, message_for};
use crate::settings::LoadedGame;

/// How long methods are run before what they have done is sent to be saved.
const TURN_TIME: Duration = Duration::from_millis(5);
const IDLE_TIME: Duration = Duration::from_secs(60);
const SWEEP_INTERVAL: Duration = Duration::from_secs(10);

pub struct Methods {
    pub game: Arc<LoadedGame>,
    pub scripts: Scripts,
    cpu_time: fn() -> Duration,
    started: Instant,
    next_sweep: Instant,
    /// For each key whose method has called a service, the calls that it has made.
    nested: BTreeMap<KeyNumber, (Made, BTreeSet<CallKey>)>,
}

impl Methods {
    pub fn new(address: &str, game: Arc<LoadedGame>, machine: Machine, now: Instant) -> Self {
        let (scripts, cpu_time) =
            (Scripts::new(address, game.game.clone(), machine), machine.cpu_time);
        Self { game, scripts, cpu_time, started: now, next_sweep: now, nested: BTreeMap::new() }
    }

    pub fn clock(&self, now: Now) -> Clock {
        Clock { elapsed: now.instant - self.started, unix: now.unix }
    }

    pub fn tick(&mut self, owner: &mut Owner, now: Now, post: &mut Post) {
        self.scripts.tick(self.clock(now));
        self.take_endings(owner, now, post);
        self.relieve_memory(owner, now, post);
        if now.instant >= self.next_sweep {
            self.next_sweep = now.instant + SWEEP_INTERVAL;
            self.put_away_idle(owner, |_, used| now.instant >= used + IDLE_TIME);
        }
    }

    /// The methods that were running begin again, with the new code.
    pub fn reload(&mut self, game: Arc<LoadedGame>, owner: &mut Owner) {
        self.game = game;
        self.restart(owner).into_iter().for_each(|key| owner.repeat_turn(key));
    }

    /// Runs calls until none is ready, or for a moment.
    pub fn run_turns(&mut self, owner: &mut Owner, now: Now, post: &mut Post) {
        let (until, clock) = ((self.cpu_time)() + TURN_TIME, self.clock(now));
        while (self.cpu_time)() < until
            && owner.has_turns(post)
            && let Some((number, id)) = owner.begin_turn(now)
        {
            let Some((key, call)) = owner.keys.get(number).zip(owner.calls.get(&id)) else {
                continue;
            };
            let (name, data) = (&key.name, key.data.as_ref());
            let ending = if call.origin == Origin::Schedule {
                let schedule = self.game.schedules.get(&name.key);
                let (effects, other) =
                    schedule.map(|it| it.check(&name.key, data, now.unix)).unwrap_or_default();
                Some(Ending { effects, other, ..Kind::Results(Default::default()).into() })
            } else {
                let call = MethodCall {
                    number,
                    key: name,
                    data,
                    id: &id,
                    method: &call.method,
                    arguments: &call.arguments,
                };
                self.scripts.start(call, clock).err().map(|fault| Ending::mishap(fault.to_string()))
            };
            ending
                .into_iter()
                .for_each(|it| owner.end_turn(number, it, self.game.version(), now, post));
            self.take_endings(owner, now, post);
            self.relieve_memory(owner, now, post);
        }
    }

    pub fn take_endings(&mut self, owner: &mut Owner, now: Now, post: &mut Post) {
        for MethodEnding { number, outcome, effects, for_log, is_mishap } in
            self.scripts.take_endings()
        {
            self.nested.remove(&number);
            let has_failed = for_log.is_some();
            owner.end_turn(
                number,
                Ending { outcome, effects, other: None, for_log, is_mishap },
                self.game.version(),
                now,
                post,
            );
            // The VM has dropped the key, so its data would no longer count against the memory limit.
            if has_failed
                && owner
                    .keys
                    .get(number)
                    .is_some_and(|it| it.is_idle() && !owner.unsaved.has(&it.name))
            {
                owner.keys.remove(number);
                self.forget(number, false);
            }
        }
    }

    /// The message for a call that a script makes, which may be in a method of `key`.
    pub fn message_for(
        &mut self,
        (call, mut made): (CallKey, ServiceCall),
        key: Option<KeyNumber>,
        owner: &Owner,
        now: Now,
    ) -> Result<envelope::Call, CallError> {
        let id = key.and_then(|key| owner.keys.get(key)?.running.as_ref());
        let Some(((key, id), parent)) = key.zip(id).zip(id.and_then(|id| owner.calls.get(id)))
        else {
            return Ok(message_for(made, self.game.version(), now.unix));
        };
        let (so_far, calls) = self.nested.entry(key).or_default();
        calls.insert(call);
        let (chain, keep_seconds) = (so_far.adopt(&mut made, id, parent)?, parent.keep_seconds);
        Ok(envelope::Call {
            parent: Some(chain),
            keep_seconds,
            ..message_for(made, self.game.version(), now.unix)
        })
    }

    /// Each call that a running method has made, with the keys that now wait for it.
    pub fn waiters(&self, owner: &Owner) -> Vec<(CallKey, Vec<u64>)> {
        let keys =
            self.nested.iter().filter_map(|(key, (_, calls))| Some((owner.keys.get(*key)?, calls)));
        Vec::from_iter(keys.flat_map(|(key, calls)| {
            let waiters = waiters_of(key, &owner.calls);
            calls.iter().map(move |call| (*call, waiters.clone()))
        }))
    }

    pub fn forget(&mut self, key: KeyNumber, is_running: bool) {
        self.nested.remove(&key);
        self.scripts.put_away(key, is_running);
    }

    /// `is_unwanted` is given each idle key's last use, and the share of them that were used before it.
    fn put_away_idle(&mut self, owner: &mut Owner, is_unwanted: impl Fn(f64, Instant) -> bool) {
        let idle = owner.keys.idle();
        for (index, &(used, key)) in idle.iter().enumerate() {
            if is_unwanted(index as f64 / idle.len() as f64, used)
                && owner.keys.get(key).is_some_and(|it| !owner.unsaved.has(&it.name))
            {
                owner.keys.remove(key);
                self.forget(key, false);
            }
        }
    }

    /// Puts keys away early. If that is not enough, the modules or the methods have the memory, and start over.
    fn relieve_memory(&mut self, owner: &mut Owner, now: Now, post: &mut Post) {
        if !self.scripts.is_short_of_memory() {
            return;
        }
        for share in [0.5, 1.0] {
            self.put_away_idle(owner, |earlier, _| earlier < share);
            if self.scripts.collect_garbage() {
                return;
            }
        }
        let why = "the services have stayed at the memory_limit, and have been started over";
        owner.log_error(why.to_owned());
        for key in self.restart(owner) {
            owner.end_turn(key, Ending::mishap(why.to_owned()), self.game.version(), now, post);
        }
    }

    /// Gives the keys whose methods it has ended.
    fn restart(&mut self, owner: &mut Owner) -> Vec<KeyNumber> {
        let report = self.scripts.restart(self.game.game.clone());
        owner.report.logs.extend(report.logs);
        owner.report.errors += report.errors;
        self.nested.clear();
        owner.keys.running().map(|(number, _)| number).collect()
    }
}
