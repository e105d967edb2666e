//! What every feature stands on: the VM, its limits, threads, owners and signals.
//!
//! The kernel names no feature. A feature is a struct that holds the kernel and the features below it.
//! Its bindings in the VM hold it in turn, and whatever it registers with something below it holds it
//! weakly. So dropping the VM frees everything. No `RefCell` stays borrowed while a script runs.

mod bind;
mod budget;
mod cpu;
mod endings;
mod engine_errors;
mod errors;
pub mod hints;
mod hook;
mod lineage;
mod log;
mod memory;
mod owners;
mod pool;
mod prefetch;
mod profiler;
mod sandbox;
pub mod shortcut;
pub mod show;
mod signal_objects;
mod signals;
mod task_library;
mod threads;
mod time;
mod waits;
mod watchdog;
mod wrappers;

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use mlua::{FromLuaMulti, Function, IntoLuaMulti, Lua, MultiValue, Table, WeakLua};

pub(crate) use bind::refuse;
pub use bind::{
    Members, Text, a_type_name, define, library, read_options, receiver, refuse_other_members,
    type_name, weakly,
};
pub use cpu::thread_cpu_time;
pub use engine_errors::EngineErrors;
pub use errors::{Failure, MAX_TOLD_BYTES, message, without_locations};
pub use hook::Hook;
pub use log::{Level, Log};
pub use memory::Charge;
pub use owners::{Owner, Run};
pub use prefetch::prefetch;
pub use profiler::{Profiler, Samples};
pub use sandbox::{STACK_BYTES, compiler, engine_script, parked};
pub use signal_objects::Signal;
pub use signals::{ListenerId, Mode, SignalKind, SignalRules, Source, Subject};
pub use task_library::Seconds;
pub use threads::Outcome;
pub use time::{Clock, TimeSlice};
pub use waits::{Awaited, Context, Due, ThreadId, WaitId};
pub use wrappers::without_waiting;

use crate::Result;
use crate::game::Game;
use lineage::Lineages;
use log::Logger;
use memory::Memory;
use owners::Owners;
use sandbox::Sandbox;
use signals::Signals;
use threads::Threads;
use time::Time;
use watchdog::Watchdog;

/// What a VM takes from the world around it, and a simulation replaces.
#[derive(Clone, Copy)]
pub struct Machine {
    /// For `math.random`.
    pub seed: i32,
    /// Reads the thread's CPU time, by which work is budgeted. If it stands still, none is put off.
    pub cpu_time: fn() -> Duration,
    /// Whether the `os` library tells the time of the ticks, and not the real time.
    pub has_virtual_time: bool,
}

impl Machine {
    pub fn real(seed: i32) -> Self {
        Self { seed, cpu_time: thread_cpu_time, has_virtual_time: false }
    }

    pub fn simulated(seed: i32) -> Self {
        Self { seed, cpu_time: Duration::default, has_virtual_time: true }
    }
}

pub struct Kernel {
    lua: WeakLua,
    pub sandbox: Sandbox,
    pub time: Rc<Time>,
    pub log: Rc<Logger>,
    pub engine_errors: Rc<EngineErrors>,
    pub memory: Rc<Memory>,
    pub watchdog: Rc<Watchdog>,
    pub owners: Rc<Owners>,
    pub lineages: Rc<Lineages>,
    pub threads: Rc<Threads>,
    pub signals: Rc<Signals>,
    /// What each script's own globals start from. Features add to it.
    pub globals: Table,
}

impl Kernel {
    /// The caller must keep `lua` for as long as it uses the kernel.
    pub fn new(lua: &Lua, game: &Arc<Game>, machine: Machine, clock: Clock) -> Result<Rc<Self>> {
        let limits = &game.limits;
        let time = Rc::new(Time::new(clock, machine.cpu_time));
        let (log, owners) = (Rc::new(Logger::new(game)), Rc::new(Owners::default()));
        let memory = Rc::new(Memory::new(lua, limits.memory));
        let watchdog = Watchdog::new(lua, limits.script_timeout);
        let lineages = Rc::new(Lineages::new(&time));
        let threads =
            Rc::new(Threads::new(lua, &time, &log, &memory, &watchdog, &owners, &lineages)?);
        let signals = Signals::new(lua, &memory, &watchdog, &owners, &threads);
        let virtual_time = machine.has_virtual_time.then_some(&time);
        let sandbox = Sandbox::new(
            lua,
            machine.seed,
            virtual_time,
            &memory,
            &threads.engine_errors,
            &threads,
        )?;
        memory.enforce();
        let globals = lua.create_table()?;
        log.add_globals(lua, &sandbox.export("printer")?, &globals)?;
        task_library::add_globals(lua, &sandbox, &time, &threads, &globals)?;
        signal_objects::define(lua, &sandbox, &threads, &signals)?;
        let lua = lua.weak();
        Ok(Rc::new(Self {
            lua,
            sandbox,
            engine_errors: threads.engine_errors.clone(),
            time,
            log,
            memory,
            watchdog,
            owners,
            lineages,
            threads,
            signals,
            globals,
        }))
    }

    pub fn lua(&self) -> Lua {
        self.lua.upgrade()
    }

    /// Makes a function for scripts that holds `feature`.
    pub fn function<F: 'static, A: FromLuaMulti, R: IntoLuaMulti>(
        &self,
        feature: &Rc<F>,
        function: impl Fn(&F, A) -> Result<R> + 'static,
    ) -> Result<Function> {
        bind::function(&self.lua(), feature, function)
    }

    /// As [`Kernel::function`], for one that may park its thread and then return [`parked`].
    pub fn waiting<F: 'static, A: FromLuaMulti>(
        &self,
        feature: &Rc<F>,
        function: impl Fn(&F, A) -> Result<MultiValue> + 'static,
    ) -> Result<Function> {
        self.sandbox.waiting(self.function(feature, function)?, None)
    }

    /// Ends one script, with its threads and its listeners.
    pub fn end_owner(&self, owner: Owner) {
        self.owners.end(owner);
        self.threads.end_owner(owner);
        self.signals.end_owner(owner);
    }

    /// Ends all the scripts of a run.
    pub fn end_run(&self, run: Run) {
        self.owners.end_run(run).into_iter().for_each(|owner| self.end_owner(owner));
    }

    /// Has the run take on no new work: its assigned handlers give way, and so do those that it
    /// connected before `mark`.
    pub fn retire_run(&self, run: Run, mark: ListenerId) {
        self.owners.retire(run).into_iter().for_each(|owner| self.signals.mute(owner, mark));
    }
}
