//! Resumes threads, parks them, and ends them with the script that owns them.
//!
//! Scripts only ever run inside [`Threads::run`], which times them and deals with their errors.

mod due;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use mlua::{Function, IntoLuaMulti, Lua, MultiValue, RegistryKey, Thread, Value, WeakLua};

use super::endings::Endings;
use super::engine_errors::EngineErrors;
use super::errors::{Failure, message};
use super::lineage::Lineages;
use super::log::Logger;
use super::memory::Memory;
use super::owners::{Owner, Owners};
use super::pool::ThreadPool;
use super::time::Time;
use super::waits::{Awaited, Context, Due, ThreadId, Wait, WaitId, Waits};
use super::watchdog::Watchdog;
use crate::Result;

/// About how many bytes a wait takes outside the VM.
const WAIT_BYTES: usize = 640;

pub enum Outcome {
    Returned(MultiValue),
    /// The error has not been logged yet.
    Failed(Failure),
    /// It was cancelled, or its script ended.
    Stopped,
}

type Continuation = Box<dyn FnOnce(Outcome)>;

/// Hears how a thread ends.
struct Watcher {
    /// Keeps the thread's id from being reused, once its first resume has returned.
    _thread: Option<RegistryKey>,
    owner: Owner,
    then: Continuation,
}

#[derive(Default)]
struct State {
    /// The threads inside `run`, outermost first.
    running: Vec<(ThreadId, Context)>,
    /// How often an outermost thread has been resumed.
    stretch: u64,
    waits: Waits,
    watchers: BTreeMap<ThreadId, Watcher>,
    /// Threads that were cancelled while they ran, and end at their next wait.
    doomed: BTreeMap<ThreadId, RegistryKey>,
    /// The last tick in which a script ran out of time. Threads that are due in it wait for the next,
    /// so that many such scripts cannot hold up one tick for long.
    timed_out_in: u64,
    /// During [`Threads::threads_begun`], the threads that had been waiting and were woken.
    woken: Option<Vec<ThreadId>>,
}

pub struct Threads {
    lua: WeakLua,
    time: Rc<Time>,
    log: Rc<Logger>,
    memory: Rc<Memory>,
    watchdog: Rc<Watchdog>,
    owners: Rc<Owners>,
    lineages: Rc<Lineages>,
    pub(super) pool: ThreadPool,
    pub(super) engine_errors: Rc<EngineErrors>,
    pub endings: Endings,
    state: RefCell<State>,
}

impl Threads {
    pub fn new(
        lua: &Lua,
        time: &Rc<Time>,
        log: &Rc<Logger>,
        memory: &Rc<Memory>,
        watchdog: &Rc<Watchdog>,
        owners: &Rc<Owners>,
        lineages: &Rc<Lineages>,
    ) -> Result<Self> {
        let engine_errors = Rc::default();
        Ok(Self {
            lua: lua.weak(),
            time: time.clone(),
            log: log.clone(),
            memory: memory.clone(),
            watchdog: watchdog.clone(),
            owners: owners.clone(),
            lineages: lineages.clone(),
            pool: ThreadPool::default(),
            endings: Endings::new(lua, memory, &engine_errors)?,
            engine_errors,
            state: RefCell::default(),
        })
    }

    pub fn context(&self) -> Context {
        self.state
            .borrow_mut()
            .running
            .last()
            .map_or(Context::of(Owner::ENGINE), |(_, context)| *context)
    }

    /// The thread that the engine resumed last, and that has not yet waited or ended.
    pub fn running(&self) -> Option<ThreadId> {
        self.state.borrow_mut().running.last().map(|(thread, _)| *thread)
    }

    /// A number that stays the same from when the engine resumes a thread until that waits or ends. The threads
    /// that it starts or wakes meanwhile share it.
    pub fn stretch(&self) -> u64 {
        self.state.borrow().stretch
    }

    /// Runs `function` in a new thread, until it waits or ends. Its errors are logged.
    pub fn spawn(
        &self,
        context: Context,
        function: Function,
        args: impl IntoLuaMulti,
    ) -> Result<()> {
        self.watchdog.check()?;
        self.pool.lend(&self.lua(), function, |thread| self.run(thread, context, Ok(args)))
    }

    /// Runs `thread` as [`Threads::spawn`] does, and calls `then` once when it ends, however much later.
    pub fn supervise(
        &self,
        thread: &Thread,
        context: Context,
        args: MultiValue,
        then: impl FnOnce(Outcome) + 'static,
    ) {
        let (id, watcher) = (
            ThreadId::of(thread),
            Watcher { _thread: None, owner: context.owner, then: Box::new(then) },
        );
        self.state.borrow_mut().watchers.insert(id, watcher);
        self.run(thread, context, Ok(args));
        if let Some(watcher) = self.state.borrow_mut().watchers.get_mut(&id) {
            watcher._thread =
                self.memory.beyond_limit(|| self.lua().create_registry_value(thread)).ok();
        }
    }

    /// As [`Threads::supervise`], for a function that needs no thread of its own.
    pub fn supervise_call(
        &self,
        context: Context,
        function: Function,
        args: MultiValue,
        then: impl FnOnce(Outcome) + 'static,
    ) -> Result<()> {
        self.pool.lend(&self.lua(), function, |thread| self.supervise(thread, context, args, then))
    }

    /// Resumes any suspended thread. One that was waiting stops waiting, and keeps its own context.
    pub fn resume(&self, thread: &Thread, context: Context, args: MultiValue) -> Result<()> {
        self.watchdog.check()?;
        let own = self.unpark_thread(ThreadId::of(thread)).map(|wait| wait.context);
        self.run(thread, own.unwrap_or(context), Ok(args));
        Ok(())
    }

    /// Parks the calling thread, which must then yield. `None` means that it will never be resumed.
    pub fn park(&self, timeout: Option<(Duration, Due)>) -> Result<Option<WaitId>> {
        self.pool.note_escape();
        let (after, due) = timeout.map_or((None, Due::Nil), |(after, due)| (Some(after), due));
        self.hold(&self.lua().current_thread(), self.context(), after, due)
    }

    /// As [`Threads::park`], for something other than [`Awaited::Play`].
    pub fn park_for(
        &self,
        awaited: Awaited,
        timeout: Option<(Duration, Due)>,
    ) -> Result<Option<WaitId>> {
        Ok(self.park(timeout)?.inspect(|&id| self.amend(id, |wait| wait.awaited = awaited)))
    }

    /// Resumes `thread` after `delay`, or with none once the scripts now running have waited.
    pub fn schedule(
        &self,
        thread: &Thread,
        context: Context,
        delay: Option<Duration>,
        args: MultiValue,
    ) -> Result<()> {
        let due = self.stash(args)?;
        if delay.is_some() {
            return self.hold(thread, context, delay, due).map(drop);
        }
        let lineage = self.lineages.deferred()?;
        if let Some(id) = self.hold(thread, context, None, Due::Nil)? {
            self.amend(id, |wait| wait.lineage = lineage);
            self.wake_soon(id, due);
        }
        Ok(())
    }

    /// Keeps values for a later resume.
    pub fn stash(&self, args: MultiValue) -> Result<Due> {
        let _charge = self.memory.charge(args.len() * size_of::<RegistryKey>());
        let values = args
            .into_iter()
            .map(|arg| self.lua().create_registry_value(arg))
            .collect::<Result<_>>()?;
        Ok(Due::Values { values, _charge })
    }

    pub fn on_unpark(&self, id: WaitId, cleanup: impl FnOnce(()) + 'static) {
        self.amend(id, |wait| wait.cleanup = Some(Box::new(cleanup)));
    }

    /// Resumes a parked thread now, with values or with an error to raise.
    pub fn wake(&self, id: WaitId, input: Result<MultiValue, String>) {
        if let Some(wait) = self.unpark(id) {
            self.continue_wait(&wait, input.map_err(mlua::Error::RuntimeError));
        }
    }

    /// As [`Threads::wake`], unless the tick has no time for the thread. It is then resumed as soon as there is.
    pub fn wake_in_turn(&self, id: WaitId, values: MultiValue) {
        if self.is_turn_of(id) {
            return self.wake(id, Ok(values));
        }
        let due = self.memory.beyond_limit(|| self.stash(values));
        self.wake_soon(id, due.unwrap_or_else(|error| Due::Error(message(&error))));
    }

    /// Resumes a parked thread once the scripts now running have waited.
    pub fn wake_soon(&self, id: WaitId, due: Due) {
        self.state.borrow_mut().waits.defer(id, due);
    }

    /// Says that what a thread waits for will never happen. Unless it has a timeout, it ends.
    pub fn strand(&self, id: WaitId) {
        let endless =
            self.state.borrow_mut().waits.get_mut(id).is_some_and(|w| w.deadline.is_none());
        if endless {
            self.abandon(id);
        }
    }

    pub fn cancel(&self, thread: &Thread) -> Result<()> {
        if thread.is_running() || thread.is_normal() {
            let key = self.lua().create_registry_value(thread)?;
            self.state.borrow_mut().doomed.insert(ThreadId::of(thread), key);
        } else {
            self.close(thread);
            self.finish(ThreadId::of(thread), Outcome::Stopped);
        }
        Ok(())
    }

    pub(super) fn end_owner(&self, owner: Owner) {
        let waits = self.state.borrow_mut().waits.of_owner(owner);
        waits.into_iter().for_each(|id| self.abandon(id));
        let watchers: Vec<_> = (self.state.borrow_mut().watchers)
            .extract_if(.., |_, watcher| watcher.owner == owner)
            .collect();
        watchers.into_iter().for_each(|(_, watcher)| (watcher.then)(Outcome::Stopped));
    }

    /// The threads of the handlers that `fire` sets off and that are waiting when it returns.
    pub fn handlers_left_waiting(&self, fire: impl FnOnce()) -> Vec<ThreadId> {
        let mark = self.state.borrow_mut().waits.mark();
        fire();
        let state = self.state.borrow_mut();
        state
            .waits
            .since(mark)
            .filter(|(_, wait)| wait.context.is_handler)
            .map(|(_, wait)| wait.thread_id)
            .collect()
    }

    /// Runs `action`, and gives the waits of the threads that it started.
    pub fn threads_begun<T>(&self, action: impl FnOnce() -> T) -> (T, Vec<WaitId>) {
        let mark = self.state.borrow_mut().waits.mark();
        self.state.borrow_mut().woken = Some(Vec::new());
        let result = action();
        let state = &mut *self.state.borrow_mut();
        let woken = state.woken.take().unwrap_or_default();
        let begun = state.waits.since(mark).filter(|(_, wait)| !woken.contains(&wait.thread_id));
        (result, begun.map(|(id, _)| id).collect())
    }

    pub fn has_waits(&self, owner: Owner) -> bool {
        !self.state.borrow_mut().waits.of_owner(owner).is_empty()
    }

    pub fn is_parked(&self, id: WaitId) -> bool {
        self.state.borrow_mut().waits.get_mut(id).is_some()
    }

    /// Whether no thread is due, now or at any later time.
    pub fn is_idle(&self) -> bool {
        self.state.borrow().waits.is_idle()
    }

    pub fn is_waiting(&self, thread: ThreadId) -> bool {
        self.state.borrow_mut().waits.of_thread(thread).is_some()
    }

    /// What a thread is waiting for, whether that has come, and whose thread it is.
    pub fn wait_of(&self, thread: ThreadId) -> Option<(Awaited, bool, Owner)> {
        let waits = &mut self.state.borrow_mut().waits;
        let id = waits.of_thread(thread)?;
        let has_come = waits.is_deferred(id);
        waits.get_mut(id).map(|wait| (wait.awaited, has_come, wait.context.owner))
    }

    /// Hears of a thread that ended in a script's own `coroutine.resume` or `coroutine.close`.
    pub(super) fn ended_elsewhere(
        &self,
        (thread, ok, results): (Thread, bool, MultiValue),
    ) -> Result<()> {
        let id = ThreadId::of(&thread);
        self.unpark_thread(id);
        if self.state.borrow_mut().watchers.contains_key(&id) {
            let outcome = match results.front() {
                _ if ok => Outcome::Returned(results),
                Some(Value::Error(error)) => Outcome::Failed(Failure::new(error)),
                error => {
                    let text = error.unwrap_or(&Value::Nil).to_string()?;
                    Outcome::Failed(Failure::new(&mlua::Error::runtime(text)))
                }
            };
            self.finish(id, outcome);
        }
        Ok(())
    }

    fn hold(
        &self,
        thread: &Thread,
        context: Context,
        after: Option<Duration>,
        due: Due,
    ) -> Result<Option<WaitId>> {
        let thread_id = ThreadId::of(thread);
        self.unpark_thread(thread_id);
        if !self.owners.is_alive(context.owner)
            || self.state.borrow_mut().doomed.contains_key(&thread_id)
        {
            return Ok(None);
        }
        // A timeout says nothing of how long the wait will be.
        let delay = after.filter(|_| matches!(due, Due::Elapsed | Due::Values { .. }));
        let (since, lineage) =
            (self.time.now(), self.lineages.after_wait(delay.unwrap_or_default()));
        let wait = Wait {
            thread: self.lua().create_registry_value(thread)?,
            thread_id,
            context: Context { may_cancel: false, ..context },
            since,
            deadline: after.map(|after| since.saturating_add(after)),
            due,
            cleanup: None,
            awaited: Awaited::Play,
            lineage,
            _charge: self.memory.charge_briefly(WAIT_BYTES)?,
        };
        Ok(Some(self.state.borrow_mut().waits.insert(wait)))
    }

    fn amend(&self, id: WaitId, change: impl FnOnce(&mut Wait)) {
        self.state.borrow_mut().waits.get_mut(id).map(change);
    }

    fn unpark(&self, id: WaitId) -> Option<Wait> {
        let mut wait = self.state.borrow_mut().waits.remove(id)?;
        self.state.borrow_mut().woken.iter_mut().for_each(|woken| woken.push(wait.thread_id));
        if let Some(cleanup) = wait.cleanup.take() {
            cleanup(());
        }
        Some(wait)
    }

    fn unpark_thread(&self, thread: ThreadId) -> Option<Wait> {
        let id = self.state.borrow_mut().waits.of_thread(thread)?;
        self.unpark(id)
    }

    /// Ends a thread that is waiting.
    pub fn abandon(&self, id: WaitId) {
        if let Some(wait) = self.unpark(id) {
            self.log.or_log(
                self.lua().registry_value(&wait.thread).and_then(|thread| self.cancel(&thread)),
            );
        }
    }

    fn close(&self, thread: &Thread) {
        self.unpark_thread(ThreadId::of(thread));
        self.endings.close(thread);
    }

    fn continue_wait(&self, wait: &Wait, input: Result<MultiValue>) {
        // A script may have resumed the thread by itself in the meantime.
        let thread = self.log.or_log(self.lua().registry_value::<Thread>(&wait.thread));
        if let Some(thread) = thread.filter(Thread::is_resumable) {
            self.lineages.apply(wait.lineage.clone(), || self.run(&thread, wait.context, input));
        }
    }

    fn run(&self, thread: &Thread, context: Context, input: Result<impl IntoLuaMulti>) {
        let (id, outermost) = (ThreadId::of(thread), self.running().is_none());
        self.state.borrow_mut().running.push((id, context));
        let timing = self.watchdog.enter(outermost);
        if outermost {
            self.state.borrow_mut().stretch += 1;
            self.memory.enforce();
        }
        let result = match input {
            Ok(args) => thread.resume::<MultiValue>(args),
            Err(failure @ mlua::Error::ExternalError(_)) => thread.resume_error(failure),
            Err(error) => thread.resume_error(message(&error)),
        };
        if outermost {
            self.memory.relax();
        }
        self.state.borrow_mut().running.pop();
        if self.watchdog.leave(timing) {
            self.state.borrow_mut().timed_out_in = self.time.tick();
            self.lineages.note_timeout();
        }
        match result {
            Ok(results) if thread.is_finished() => self.finish(id, Outcome::Returned(results)),
            Ok(_) => {}
            Err(error) => self.finish(id, Outcome::Failed(self.endings.failure_of(thread, &error))),
        }
        if outermost && !self.state.borrow().doomed.is_empty() {
            let doomed = std::mem::take(&mut self.state.borrow_mut().doomed);
            for key in doomed.values() {
                self.log
                    .or_log(self.lua().registry_value(key).and_then(|thread| self.cancel(&thread)));
            }
        }
    }

    fn finish(&self, thread: ThreadId, outcome: Outcome) {
        let watcher = self.state.borrow_mut().watchers.remove(&thread);
        match (watcher, outcome) {
            (Some(watcher), outcome) => (watcher.then)(outcome),
            (None, Outcome::Failed(failure)) => self.log.error(failure.for_log()),
            (None, _) => {}
        }
    }

    fn lua(&self) -> Lua {
        self.lua.upgrade()
    }
}
