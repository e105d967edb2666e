//! The host's runner, which is made when it is first needed and replaced by a reload.

use std::collections::BTreeMap;
use std::sync::Arc;

use outrigger_runtime::{
    CallError, Clock, Fault, Game, KeyNumber, Machine, MethodCall, MethodEnding, Reply, Report,
    Request, ServiceRunner,
};

use crate::calls::{CallKey, Run};

pub struct Scripts {
    address: String,
    game: Arc<Game>,
    machine: Machine,
    run: Run,
    runner: Option<ServiceRunner>,
    /// What methods have asked, and that waits for their keys' earlier changes to be saved.
    held: BTreeMap<CallKey, (Request, Option<KeyNumber>)>,
    /// How many bytes were in use after the last collection.
    collected: usize,
}

impl Scripts {
    pub fn new(address: &str, game: Arc<Game>, machine: Machine) -> Self {
        Self {
            address: address.to_owned(),
            game,
            machine,
            run: Run(0),
            runner: None,
            held: BTreeMap::new(),
            collected: 0,
        }
    }

    /// Ends every method, and gives what the old runner has yet to report.
    pub fn restart(&mut self, game: Arc<Game>) -> Report {
        let machine = Machine { seed: self.machine.seed.wrapping_add(1), ..self.machine };
        let (run, report) = (Run(self.run.0 + 1), self.take_report());
        *self = Self { run, ..Self::new(&self.address, game, machine) };
        report
    }

    pub fn pass(&self, clock: Clock) {
        self.runner.iter().for_each(|runner| runner.pass(clock));
    }

    pub fn tick(&mut self, clock: Clock) {
        self.runner.iter_mut().for_each(|runner| runner.tick(clock));
    }

    pub fn start(&mut self, call: MethodCall, clock: Clock) -> Result<(), Fault> {
        let runner = match &mut self.runner {
            Some(runner) => runner,
            none => none.insert(ServiceRunner::new(
                self.game.clone(),
                &self.address,
                self.run.0,
                self.machine,
                clock,
            )?),
        };
        runner.start(call);
        Ok(())
    }

    pub fn answer(&mut self, CallKey(run, call): CallKey, reply: Result<Reply, CallError>) {
        if let Some(runner) = self.runner.as_mut().filter(|_| run == self.run) {
            runner.answer(call, reply);
        }
    }

    pub fn put_away(&mut self, key: KeyNumber, is_running: bool) {
        match &mut self.runner {
            Some(runner) if is_running => runner.stop(key),
            Some(runner) => runner.put_away(key),
            None => {}
        }
    }

    pub fn take_endings(&mut self) -> Vec<MethodEnding> {
        self.runner.as_mut().map(ServiceRunner::take_endings).unwrap_or_default()
    }

    /// What methods ask of the outside, each with the method's key. Nothing leaves a key while it
    /// `has_unsaved` changes, since it could rest on them and they could yet be lost.
    pub fn take_requests(
        &mut self,
        has_unsaved: impl Fn(KeyNumber) -> bool,
    ) -> Vec<(CallKey, Request, Option<KeyNumber>)> {
        for (call, request, key) in self.runner.iter().flat_map(ServiceRunner::take_requests) {
            self.held.insert(CallKey(self.run, call), (request, key));
        }
        let free = self.held.extract_if(.., |_, (_, key)| !key.is_some_and(&has_unsaved));
        free.map(|(call, (request, key))| (call, request, key)).collect()
    }

    pub fn take_report(&self) -> Report {
        self.runner.as_ref().map(ServiceRunner::take_report).unwrap_or_default()
    }

    pub fn memory(&self) -> usize {
        self.runner.as_ref().map_or(0, ServiceRunner::memory)
    }

    /// Whether keys should be put away early. It is not said again until more memory has been taken.
    pub fn is_short_of_memory(&self) -> bool {
        let limit = self.game.limits.memory;
        self.memory() > (limit / 2).max(self.collected + limit / 16)
    }

    /// Returns whether there is now room enough to go on.
    pub fn collect_garbage(&mut self) -> bool {
        self.runner.iter().for_each(ServiceRunner::collect_garbage);
        self.collected = self.memory();
        self.collected < self.game.limits.memory / 4 * 3
    }
}
