//! When a server commits, and what is in each commit.
//!
//! A commit holds all the sessions as they stood at the end of one tick, and every write that scripts
//! had asked for by then. There is one at a time, and it is tried until it is made. So a payment that
//! is taken from a session is never saved without the write that it paid for, nor the other way round.
//!
//! A write that turns out not to be made is reported before the commit goes on without it. If its
//! script then changes a session, as it does to give the payment back, the commit takes that in too.
//! The same goes for what an update's function changes.

use std::rc::Rc;
use std::time::Duration;

use mlua::Lua;
use outrigger_store_core::{Answer, Call, Commit, Failure, Key, Request};

use super::calls::{self, Caller};
use super::sessions::{self, Checkpoint, Shared};
use super::writes::{self, Unmade, Writes};
use crate::vm::state;
use crate::{output, tick};

const AUTOSAVE_INTERVAL: Duration = Duration::from_secs(5);
/// After reading through its sessions, a server does not do so again for this many times as long.
/// That keeps saving under a tenth of its time, however often scripts ask for it.
const REST_FACTOR: u32 = 12;
/// How often one commit takes in scripts' answers to writes that were not made. Without a limit, an
/// endless run of such writes would keep everything else unsaved.
const MAX_RETAKES: u32 = 8;

type Continuation = Box<dyn FnOnce(&Lua, Result<(), Failure>)>;

/// Waits for a commit.
enum Waiter {
    /// A script's `save` or `release`.
    Saver(Caller),
    /// A `release` of a session whose last checkpoint had been taken already.
    LateSaver(Caller, Rc<Shared>),
    Other(Continuation),
}

struct Saves {
    cpu_time: fn() -> Duration,
    /// They wait for a commit that has yet to begin.
    waiters: Vec<Waiter>,
    is_asked_for: bool,
    current: Option<Attempt>,
    last_save: Duration,
    rested_at: Duration,
    losses: u64,
    /// Whether the server has ended with only keys to release, and the database is away. The keys are
    /// freed with its lease.
    has_given_up: bool,
}

/// The commit that is under way.
#[derive(Default)]
struct Attempt {
    checkpoint: Checkpoint,
    writes: Writes,
    waiters: Vec<Waiter>,
    /// Writes that have been taken out, and whose scripts have yet to be told.
    unmade: Vec<Unmade>,
    first_refused: Option<Duration>,
    retakes: u32,
    /// The request, while the keeper has it.
    sent: Option<Call>,
}

/// All who wait for a commit or for a write.
pub struct Waiting {
    waiters: Vec<Waiter>,
    callers: Vec<Caller>,
}

pub fn install(lua: &Lua, cpu_time: fn() -> Duration) {
    lua.set_app_data(Saves {
        cpu_time,
        waiters: Vec::new(),
        is_asked_for: false,
        current: None,
        last_save: tick::now(lua),
        rested_at: Duration::ZERO,
        losses: 0,
        has_given_up: false,
    });
}

/// Has the sessions saved as soon as the budget allows.
pub fn ask(lua: &Lua) {
    state::<Saves>(lua).is_asked_for = true;
}

/// Has the sessions saved, and tells `caller` once that is done or has failed.
pub fn save_for(lua: &Lua, caller: Caller, session: Rc<Shared>) {
    let saves = &mut *state::<Saves>(lua);
    let is_late = saves.current.as_ref().is_some_and(|it| it.checkpoint.releases(session.id));
    saves.waiters.push(if is_late {
        Waiter::LateSaver(caller, session)
    } else {
        Waiter::Saver(caller)
    });
}

/// Has the sessions saved, and runs `then` once that is done or has failed.
pub fn after_save(lua: &Lua, then: impl FnOnce(&Lua, Result<(), Failure>) + 'static) {
    state::<Saves>(lua).waiters.push(Waiter::Other(Box::new(then)));
}

/// Runs `then` once the commit that is under way has ended, or now unless it writes to `key`. An update
/// can be told that it wrote nothing before the writes ahead of it are made, and its script must then
/// not read an older value than its function saw.
pub fn after_write(lua: &Lua, key: &Key, then: impl FnOnce(&Lua, Result<(), Failure>) + 'static) {
    if let Some(attempt) = state::<Saves>(lua).current.as_mut().filter(|it| it.writes.has_line(key))
    {
        return attempt.waiters.push(Waiter::Other(Box::new(then)));
    }
    then(lua, Ok(()));
}

pub fn has_writes(lua: &Lua) -> bool {
    let is_writing = |it: &Attempt| !it.writes.is_empty() || !it.unmade.is_empty();
    writes::queue_length(lua) > 0 || state::<Saves>(lua).current.as_ref().is_some_and(is_writing)
}

/// Whether a server whose scripts have ended has nothing left to save.
pub fn has_saved(lua: &Lua) -> bool {
    !has_writes(lua) && (sessions::is_empty(lua) || state::<Saves>(lua).has_given_up)
}

/// Begins a commit if one is wanted and the budget allows. It runs no script.
pub fn start(lua: &Lua) {
    let (now, saves) = (tick::now(lua), state::<Saves>(lua));
    let is_wanted = saves.is_asked_for
        || !saves.waiters.is_empty()
        || writes::queue_length(lua) > 0
        || (now >= saves.last_save + AUTOSAVE_INTERVAL && !sessions::is_empty(lua))
        || sessions::is_any_closing(lua);
    let can_begin = saves.current.is_none() && now >= saves.rested_at;
    drop(saves);
    if is_wanted
        && can_begin
        && let Some(checkpoint) = take_checkpoint(lua)
    {
        state::<Saves>(lua).current = Some(Attempt::default());
        take_in(lua, checkpoint);
    }
    send(lua);
}

/// Runs the updates whose values have been read, and tells scripts of the writes that are not made.
pub fn proceed(lua: &Lua) {
    let can_go_on = |it: &mut Attempt| it.sent.is_none() && !it.writes.is_reading();
    if with_attempt(lua, can_go_on) != Some(true) {
        return;
    }
    // A function that has changed no session the first time is trusted not to when it runs again.
    let may_pay = !sessions::is_empty(lua)
        && with_attempt(lua, |it| it.writes.has_new_updates()) == Some(true);
    if !may_pay {
        evaluate(lua);
    }
    let Some((may_change, retakes)) = with_attempt(lua, |it| {
        let may_pay_back =
            it.checkpoint.has_changes() && it.unmade.iter().any(|it| it.is_awaited(lua));
        (may_pay || may_pay_back, it.retakes)
    }) else {
        return;
    };
    let run_scripts = || {
        evaluate(lua);
        let unmade = with_attempt(lua, |attempt| std::mem::take(&mut attempt.unmade));
        unmade.into_iter().flatten().for_each(|write| write.report(lua));
    };
    if may_change && retakes < MAX_RETAKES {
        if tick::now(lua) >= state::<Saves>(lua).rested_at {
            retake_after(lua, run_scripts);
        }
    } else {
        run_scripts();
        if may_change {
            with_attempt(lua, |attempt| attempt.checkpoint.keep_keys());
            ask(lua);
        }
    }
    if with_attempt(lua, |it| it.unmade.is_empty() && it.is_empty()) == Some(true) {
        finish(lua);
    }
}

/// Tells all who wait for a commit that the database does not answer. The commit goes on.
pub fn report_delay(lua: &Lua) {
    if calls::have_scripts_ended(lua) && !has_writes(lua) {
        let is_unchanged = take_checkpoint(lua).is_some_and(|it| !it.has_changes());
        let has_no_changes = with_attempt(lua, |it| !it.checkpoint.has_changes());
        state::<Saves>(lua).has_given_up = is_unchanged && has_no_changes == Some(true);
    }
    ask(lua);
    take_all_waiting(lua).fail(lua, &Failure::Unreachable);
}

/// Gives up all that is unsaved, for when the server's locks are lost. A write goes too, since what
/// was paid for it is not saved. It runs no script.
pub fn abandon(lua: &Lua) -> Waiting {
    let Waiting { waiters, mut callers } = take_all_waiting(lua);
    drop(writes::withdraw(lua, 0));
    let mut saves = state::<Saves>(lua);
    saves.losses += 1;
    if let Some(attempt) = saves.current.take() {
        attempt.sent.into_iter().for_each(|call| calls::cancel(lua, call));
        callers.extend(attempt.unmade.into_iter().map(Unmade::into_caller));
    }
    Waiting { waiters, callers }
}

impl Waiting {
    pub fn fail(self, lua: &Lua, failure: &Failure) {
        self.callers.into_iter().for_each(|caller| caller.fail(lua, failure));
        self.waiters.into_iter().for_each(|waiter| waiter.tell(lua, Err(failure.clone())));
    }
}

fn with_attempt<T>(lua: &Lua, use_it: impl FnOnce(&mut Attempt) -> T) -> Option<T> {
    state::<Saves>(lua).current.as_mut().map(use_it)
}

fn take_all_waiting(lua: &Lua) -> Waiting {
    let saves = &mut *state::<Saves>(lua);
    let (mut waiters, mut callers) = (Vec::new(), Vec::new());
    if let Some(attempt) = &mut saves.current {
        waiters.append(&mut attempt.waiters);
        callers.extend(attempt.writes.hand_over());
    }
    waiters.append(&mut saves.waiters);
    callers.extend(writes::hand_over_queued(lua));
    Waiting { waiters, callers }
}

/// Reads through the sessions, and takes the time that this costs out of the budget.
fn take_checkpoint(lua: &Lua) -> Option<Checkpoint> {
    let (now, cpu_time) = (tick::now(lua), state::<Saves>(lua).cpu_time);
    let before = cpu_time();
    let checkpoint = output::or_log(lua, Checkpoint::take(lua));
    let mut saves = state::<Saves>(lua);
    saves.rested_at = saves.rested_at.max(now) + cpu_time().saturating_sub(before) * REST_FACTOR;
    checkpoint
}

/// Brings the commit up to this instant, of which `checkpoint` is.
fn take_in(lua: &Lua, checkpoint: Checkpoint) {
    let saves = &mut *state::<Saves>(lua);
    let Some(attempt) = &mut saves.current else { return };
    attempt.checkpoint = checkpoint;
    attempt.writes.take_queued(lua);
    attempt.waiters.append(&mut saves.waiters);
    (saves.last_save, saves.is_asked_for) = (tick::now(lua), false);
}

fn evaluate(lua: &Lua) {
    let Some(mut writes) = with_attempt(lua, |attempt| std::mem::take(&mut attempt.writes)) else {
        return;
    };
    let unmade = writes.evaluate(lua);
    with_attempt(lua, |attempt| {
        attempt.writes = writes;
        attempt.unmade.extend(unmade);
    });
}

/// Brings the commit up to date with what `run_scripts` does. That also takes in the writes that are
/// queued, which may need another round trip. So if there are any, it is done only where it is needed.
fn retake_after(lua: &Lua, run_scripts: impl FnOnce()) {
    let queued = writes::queue_length(lua);
    let before = (queued > 0).then(|| take_checkpoint(lua)).flatten();
    run_scripts();
    let (Some(after), queued_now) = (take_checkpoint(lua), writes::queue_length(lua)) else {
        return;
    };
    if queued_now > queued || before.is_none_or(|before| !before.has_same_data(&after)) {
        with_attempt(lua, |attempt| attempt.retakes += u32::from(queued_now > 0));
        take_in(lua, after);
    }
}

/// Asks for the values that updates need, or for the commit itself once it is ready.
fn send(lua: &Lua) {
    let saves = &mut *state::<Saves>(lua);
    let losses = saves.losses;
    let Some(attempt) = saves.current.as_mut().filter(|it| it.sent.is_none()) else {
        return;
    };
    for key in attempt.writes.take_unread() {
        let wanted = key.clone();
        calls::ask_value(lua, Request::Read, &key, move |lua, value| {
            if state::<Saves>(lua).losses == losses {
                with_attempt(lua, |attempt| attempt.writes.hear_read(&wanted, value.clone().ok()));
                value.is_err().then(|| report_delay(lua));
            }
        });
    }
    if attempt.unmade.is_empty() && attempt.writes.is_ready() && !attempt.is_empty() {
        let mut commit = Commit { losses, ..Commit::default() };
        attempt.checkpoint.add_to(lua, &mut commit);
        attempt.writes.add_to(lua, &mut commit);
        attempt.sent = Some(calls::ask(lua, Request::Commit(commit), hear_outcome));
    }
}

fn hear_outcome(lua: &Lua, answer: Result<Answer, Failure>) {
    let refusal = match answer {
        Ok(Answer::Committed) => return finish(lua),
        Ok(Answer::Refused(refusal)) => refusal,
        _ => Default::default(),
    };
    let now = tick::now(lua);
    with_attempt(lua, |attempt| {
        let holds_up_others = !sessions::is_empty(lua)
            || attempt.writes.has_other_writes()
            || writes::queue_length(lua) > 0;
        let delay = if holds_up_others {
            now - *attempt.first_refused.get_or_insert(now)
        } else {
            Duration::ZERO
        };
        attempt.unmade.extend(attempt.writes.hear_refusal(lua, refusal, delay));
        attempt.sent = None;
    });
}

fn finish(lua: &Lua) {
    let Some(attempt) = state::<Saves>(lua).current.take() else { return };
    attempt.checkpoint.confirm(lua);
    attempt.writes.report_made(lua);
    attempt.waiters.into_iter().for_each(|waiter| waiter.tell(lua, Ok(())));
}

impl Attempt {
    fn is_empty(&self) -> bool {
        self.checkpoint.is_empty() && self.writes.is_empty()
    }
}

impl Waiter {
    fn tell(self, lua: &Lua, result: Result<(), Failure>) {
        match self {
            Self::Saver(caller) => caller.tell(lua, result),
            Self::LateSaver(caller, session) => {
                let result = result.map_err(|failure| failure.to_string());
                caller.tell(lua, result.and_then(|()| session.final_result(lua).unwrap_or(Ok(()))));
            }
            Self::Other(then) => then(lua, result),
        }
    }
}
