//! Resumes threads, parks them, and ends them with the script that owns them.
//!
//! Scripts only ever run inside [`run`], which times them and deals with their errors.

use std::collections::BTreeMap;
use std::time::Duration;

use mlua::{Function, IntoLuaMulti, Lua, MultiValue, RegistryKey, Thread, Value};
use outrigger_tree::InstanceId;

use super::lineage::{self, Lineage};
use super::spares;
use super::waits::{Awaited, Cleanup, Due, ThreadId, Wait, WaitId, Waits};
use crate::scripts::{self, Owner};
use crate::tick::{self, Stint};
use crate::vm::{self, Failure, memory, state, watchdog};
use crate::{Result, output};

/// About how many bytes a wait takes outside the VM.
const WAIT_BYTES: usize = 640;

/// On whose behalf a thread runs.
#[derive(Clone, Copy, Debug)]
pub struct Context {
    pub owner: Owner,
    /// The player whose `Net` message is being handled.
    pub sender: Option<InstanceId>,
    /// Whether `Event.Cancel` reaches the innermost dispatch. Waiting ends that.
    pub may_cancel: bool,
    pub is_handler: bool,
}

impl Context {
    pub fn of(owner: Owner) -> Self {
        Self { owner, sender: None, may_cancel: false, is_handler: false }
    }

    pub fn handler(owner: Owner) -> Self {
        Self { is_handler: true, ..Self::of(owner) }
    }
}

pub enum Outcome {
    Returned(MultiValue),
    /// Not yet logged.
    Failed(Failure),
    /// It was cancelled, or its script ended.
    Stopped,
}

type Continuation = Box<dyn FnOnce(&Lua, Outcome)>;

/// Hears how a thread ends.
struct Watcher {
    /// Keeps the thread's id from being reused, once its first resume has returned.
    _thread: Option<RegistryKey>,
    owner: Owner,
    then: Continuation,
}

#[derive(Default)]
struct Scheduler {
    /// The threads inside `run`, outermost first.
    running: Vec<(ThreadId, Context)>,
    waits: Waits,
    watchers: BTreeMap<ThreadId, Watcher>,
    /// Threads that were cancelled while they ran, and end at their next wait.
    doomed: BTreeMap<ThreadId, RegistryKey>,
    /// The last tick in which a script ran out of time. Threads that are due in it wait for the next,
    /// so that many such scripts cannot hold up one tick for long.
    timed_out_in: u64,
    /// During [`threads_begun`], the threads that had been waiting and were woken.
    woken: Option<Vec<ThreadId>>,
}

pub fn install(lua: &Lua) {
    lua.set_app_data(Scheduler::default());
    spares::install(lua);
}

pub fn context(lua: &Lua) -> Context {
    state::<Scheduler>(lua)
        .running
        .last()
        .map_or(Context::of(Owner::ENGINE), |(_, context)| *context)
}

/// The thread that the engine resumed last, and that has not yet waited or ended.
pub fn running(lua: &Lua) -> Option<ThreadId> {
    state::<Scheduler>(lua).running.last().map(|(thread, _)| *thread)
}

/// Runs `function` in a new thread, until it waits or ends. Its errors are logged.
pub fn spawn(lua: &Lua, context: Context, function: Function, args: MultiValue) -> Result<()> {
    watchdog::check(lua)?;
    spares::lend(lua, function, |thread| run(lua, thread, context, Ok(args)))
}

/// Runs `thread` as [`spawn`] does, and calls `then` once when it ends, however much later.
pub fn supervise(
    lua: &Lua,
    thread: &Thread,
    context: Context,
    args: MultiValue,
    then: impl FnOnce(&Lua, Outcome) + 'static,
) {
    let (id, watcher) = (
        ThreadId::of(thread),
        Watcher { _thread: None, owner: context.owner, then: Box::new(then) },
    );
    state::<Scheduler>(lua).watchers.insert(id, watcher);
    run(lua, thread, context, Ok(args));
    if let Some(watcher) = state::<Scheduler>(lua).watchers.get_mut(&id) {
        watcher._thread = memory::beyond_limit(lua, || lua.create_registry_value(thread)).ok();
    }
}

/// Resumes any suspended thread. One that was waiting stops waiting, and keeps its own context.
pub fn resume(lua: &Lua, thread: &Thread, context: Context, args: MultiValue) -> Result<()> {
    watchdog::check(lua)?;
    let own = unpark_thread(lua, ThreadId::of(thread)).map(|wait| wait.context);
    run(lua, thread, own.unwrap_or(context), Ok(args));
    Ok(())
}

/// Parks the calling thread, which must then yield. `None` means that it will never be resumed.
pub fn park(lua: &Lua, timeout: Option<(Duration, Due)>) -> Result<Option<WaitId>> {
    spares::note_escape(lua);
    let (after, due) = timeout.map_or((None, Due::Nil), |(after, due)| (Some(after), due));
    hold(lua, &lua.current_thread(), context(lua), after, due)
}

/// As [`park`], with no timeout, for something other than [`Awaited::Play`].
pub fn park_for(lua: &Lua, awaited: Awaited) -> Result<Option<WaitId>> {
    Ok(park(lua, None)?.inspect(|&id| amend(lua, id, |wait| wait.awaited = awaited)))
}

/// Resumes `thread` after `delay`, or with none once the scripts now running have waited.
pub fn schedule(
    lua: &Lua,
    thread: &Thread,
    context: Context,
    delay: Option<Duration>,
    args: MultiValue,
) -> Result<()> {
    let due = stash(lua, args)?;
    if delay.is_some() {
        return hold(lua, thread, context, delay, due).map(drop);
    }
    let lineage = Lineage::deferred(lua)?;
    if let Some(id) = hold(lua, thread, context, None, Due::Nil)? {
        amend(lua, id, |wait| wait.lineage = lineage);
        wake_soon(lua, id, due);
    }
    Ok(())
}

/// Keeps values for a later resume.
pub fn stash(lua: &Lua, args: MultiValue) -> Result<Due> {
    let _charge = memory::charge(lua, args.len() * size_of::<RegistryKey>());
    let values =
        args.into_iter().map(|arg| lua.create_registry_value(arg)).collect::<Result<_>>()?;
    Ok(Due::Values { values, _charge })
}

pub fn on_unpark(lua: &Lua, id: WaitId, cleanup: Cleanup) {
    amend(lua, id, |wait| wait.cleanup = Some(cleanup));
}

/// Resumes a parked thread now, with values or with an error to raise.
pub fn wake(lua: &Lua, id: WaitId, input: Result<MultiValue, String>) {
    if let Some(wait) = unpark(lua, id) {
        continue_wait(lua, &wait, input);
    }
}

/// As [`wake`], unless the tick has no time for the thread. It is then resumed as soon as there is.
pub fn wake_in_turn(lua: &Lua, id: WaitId, values: MultiValue) {
    if is_turn_of(lua, id) {
        return wake(lua, id, Ok(values));
    }
    let due = memory::beyond_limit(lua, || stash(lua, values));
    wake_soon(lua, id, due.unwrap_or_else(|error| Due::Error(vm::message(&error))));
}

/// Resumes a parked thread once the scripts now running have waited.
pub fn wake_soon(lua: &Lua, id: WaitId, due: Due) {
    state::<Scheduler>(lua).waits.defer(id, due);
}

/// Says that what a thread waits for will never happen. Unless it has a timeout, it ends.
pub fn strand(lua: &Lua, id: WaitId) {
    let endless = state::<Scheduler>(lua).waits.get_mut(id).is_some_and(|w| w.deadline.is_none());
    if endless {
        abandon(lua, id);
    }
}

pub fn cancel(lua: &Lua, thread: &Thread) -> Result<()> {
    if thread.is_running() || thread.is_normal() {
        let key = lua.create_registry_value(thread)?;
        state::<Scheduler>(lua).doomed.insert(ThreadId::of(thread), key);
    } else {
        close(lua, thread);
        finish(lua, ThreadId::of(thread), Outcome::Stopped);
    }
    Ok(())
}

pub fn end_owner(lua: &Lua, owner: Owner) {
    let waits = state::<Scheduler>(lua).waits.of_owner(owner);
    waits.into_iter().for_each(|id| abandon(lua, id));
    let watchers: Vec<_> = (state::<Scheduler>(lua).watchers)
        .extract_if(.., |_, watcher| watcher.owner == owner)
        .collect();
    watchers.into_iter().for_each(|(_, watcher)| (watcher.then)(lua, Outcome::Stopped));
}

/// The threads of the handlers that `fire` sets off and that are waiting when it returns.
pub fn handlers_left_waiting(lua: &Lua, fire: impl FnOnce()) -> Vec<ThreadId> {
    let mark = state::<Scheduler>(lua).waits.mark();
    fire();
    let scheduler = state::<Scheduler>(lua);
    scheduler
        .waits
        .since(mark)
        .filter(|(_, wait)| wait.context.is_handler)
        .map(|(_, wait)| wait.thread_id)
        .collect()
}

/// Runs `action`, and gives the waits of the threads that it started.
pub fn threads_begun<T>(lua: &Lua, action: impl FnOnce() -> T) -> (T, Vec<WaitId>) {
    let mark = state::<Scheduler>(lua).waits.mark();
    state::<Scheduler>(lua).woken = Some(Vec::new());
    let result = action();
    let scheduler = &mut *state::<Scheduler>(lua);
    let woken = scheduler.woken.take().unwrap_or_default();
    let begun = scheduler.waits.since(mark).filter(|(_, wait)| !woken.contains(&wait.thread_id));
    (result, begun.map(|(id, _)| id).collect())
}

pub fn is_parked(lua: &Lua, id: WaitId) -> bool {
    state::<Scheduler>(lua).waits.get_mut(id).is_some()
}

pub fn is_waiting(lua: &Lua, thread: ThreadId) -> bool {
    state::<Scheduler>(lua).waits.of_thread(thread).is_some()
}

/// What a thread is waiting for, whether that has come, and whose thread it is.
pub fn wait_of(lua: &Lua, thread: ThreadId) -> Option<(Awaited, bool, Owner)> {
    let waits = &mut state::<Scheduler>(lua).waits;
    let id = waits.of_thread(thread)?;
    let has_come = waits.is_deferred(id);
    waits.get_mut(id).map(|wait| (wait.awaited, has_come, wait.context.owner))
}

pub fn run_due(lua: &Lua) {
    let due = state::<Scheduler>(lua).waits.due(tick::now(lua));
    run_in_turn(lua, due);
}

/// What these threads defer in turn waits for the next call, so that no chain can hold up a tick.
pub fn run_deferred(lua: &Lua) {
    let deferred = state::<Scheduler>(lua).waits.deferred();
    run_in_turn(lua, deferred);
}

/// Hears of a thread that ended in a script's own `coroutine.resume` or `coroutine.close`.
pub fn ended_elsewhere(lua: &Lua, (thread, ok, results): (Thread, bool, MultiValue)) -> Result<()> {
    let id = ThreadId::of(&thread);
    unpark_thread(lua, id);
    if state::<Scheduler>(lua).watchers.contains_key(&id) {
        let outcome = match results.front() {
            _ if ok => Outcome::Returned(results),
            Some(Value::Error(error)) => Outcome::Failed(Failure::new(error)),
            error => {
                let text = error.unwrap_or(&Value::Nil).to_string()?;
                Outcome::Failed(Failure::new(&mlua::Error::runtime(text)))
            }
        };
        finish(lua, id, outcome);
    }
    Ok(())
}

fn hold(
    lua: &Lua,
    thread: &Thread,
    context: Context,
    after: Option<Duration>,
    due: Due,
) -> Result<Option<WaitId>> {
    let thread_id = ThreadId::of(thread);
    unpark_thread(lua, thread_id);
    if !scripts::is_alive(lua, context.owner)
        || state::<Scheduler>(lua).doomed.contains_key(&thread_id)
    {
        return Ok(None);
    }
    // A timeout says nothing of how long the wait will be.
    let delay = after.filter(|_| matches!(due, Due::Elapsed | Due::Values { .. }));
    let (since, lineage) = (tick::now(lua), Lineage::after_wait(lua, delay.unwrap_or_default()));
    let wait = Wait {
        thread: lua.create_registry_value(thread)?,
        thread_id,
        context: Context { may_cancel: false, ..context },
        since,
        deadline: after.map(|after| since.saturating_add(after)),
        due,
        cleanup: None,
        awaited: Awaited::Play,
        lineage,
        _charge: memory::borrow(lua, WAIT_BYTES)?,
    };
    Ok(Some(state::<Scheduler>(lua).waits.insert(wait)))
}

fn amend(lua: &Lua, id: WaitId, change: impl FnOnce(&mut Wait)) {
    state::<Scheduler>(lua).waits.get_mut(id).map(change);
}

fn unpark(lua: &Lua, id: WaitId) -> Option<Wait> {
    let mut wait = state::<Scheduler>(lua).waits.remove(id)?;
    state::<Scheduler>(lua).woken.iter_mut().for_each(|woken| woken.push(wait.thread_id));
    if let Some(cleanup) = wait.cleanup.take() {
        cleanup(lua);
    }
    Some(wait)
}

fn unpark_thread(lua: &Lua, thread: ThreadId) -> Option<Wait> {
    let id = state::<Scheduler>(lua).waits.of_thread(thread)?;
    unpark(lua, id)
}

/// Ends a thread that is waiting.
pub fn abandon(lua: &Lua, id: WaitId) {
    if let Some(wait) = unpark(lua, id) {
        output::or_log(
            lua,
            lua.registry_value(&wait.thread).and_then(|thread| cancel(lua, &thread)),
        );
    }
}

fn close(lua: &Lua, thread: &Thread) {
    unpark_thread(lua, ThreadId::of(thread));
    // If this fails for want of memory, the thread is still never resumed.
    let _ = vm::prelude(lua, "close").and_then(|close| close.call::<()>(thread));
}

/// Those that there is no time for stay due.
fn run_in_turn(lua: &Lua, due: Vec<WaitId>) {
    let mut stint = Stint::new(lua);
    let due = due.into_iter().filter(|&id| is_turn_of(lua, id));
    due.take_while(|_| stint.has_time()).for_each(|id| run_when_due(lua, id));
}

fn is_turn_of(lua: &Lua, id: WaitId) -> bool {
    let Scheduler { waits, timed_out_in, .. } = &mut *state::<Scheduler>(lua);
    let has_share = waits.get_mut(id).is_some_and(|wait| wait.lineage.has_time(lua));
    has_share && *timed_out_in != tick::count(lua)
}

fn run_when_due(lua: &Lua, id: WaitId) {
    if state::<Scheduler>(lua).waits.get_mut(id).is_some_and(|wait| wait.lineage.is_stopped()) {
        return abandon(lua, id);
    }
    let Some(wait) = unpark(lua, id) else { return };
    let values = match &wait.due {
        Due::Elapsed => (tick::now(lua) - wait.since).as_secs_f64().into_lua_multi(lua),
        Due::Nil => Value::Nil.into_lua_multi(lua),
        Due::Values { values, .. } => values.iter().map(|key| lua.registry_value(key)).collect(),
        Due::Error(message) => Err(mlua::Error::runtime(message)),
    };
    continue_wait(lua, &wait, values.map_err(|error| vm::message(&error)));
}

fn continue_wait(lua: &Lua, wait: &Wait, input: Result<MultiValue, String>) {
    // A script may have resumed the thread by itself in the meantime.
    let thread = output::or_log(lua, lua.registry_value::<Thread>(&wait.thread));
    if let Some(thread) = thread.filter(Thread::is_resumable) {
        wait.lineage.clone().apply(lua, || run(lua, &thread, wait.context, input));
    }
}

fn run(lua: &Lua, thread: &Thread, context: Context, input: Result<MultiValue, String>) {
    let (id, outermost) = (ThreadId::of(thread), running(lua).is_none());
    state::<Scheduler>(lua).running.push((id, context));
    let timing = watchdog::enter(lua, outermost);
    if outermost {
        memory::enforce(lua);
    }
    let result = match input {
        Ok(args) => thread.resume::<MultiValue>(args),
        Err(message) => thread.resume_error(message),
    };
    if outermost {
        memory::relax(lua);
    }
    state::<Scheduler>(lua).running.pop();
    if watchdog::leave(lua, timing) {
        state::<Scheduler>(lua).timed_out_in = tick::count(lua);
        lineage::note_timeout(lua);
    }
    match result {
        Ok(results) if thread.is_finished() => finish(lua, id, Outcome::Returned(results)),
        Ok(_) => {}
        Err(error) => finish(lua, id, Outcome::Failed(Failure::of_thread(lua, thread, &error))),
    }
    if outermost {
        let doomed = std::mem::take(&mut state::<Scheduler>(lua).doomed);
        for key in doomed.values() {
            output::or_log(lua, lua.registry_value(key).and_then(|thread| cancel(lua, &thread)));
        }
    }
}

fn finish(lua: &Lua, thread: ThreadId, outcome: Outcome) {
    let watcher = state::<Scheduler>(lua).watchers.remove(&thread);
    match (watcher, outcome) {
        (Some(watcher), outcome) => (watcher.then)(lua, outcome),
        (None, Outcome::Failed(failure)) => output::error(lua, failure.for_log()),
        (None, _) => {}
    }
}
