//! When a server commits, and what is in each commit.
//!
//! A commit holds all the sessions as they stood at one moment when no script ran, and every write that scripts
//! had asked for by then. There is one at a time, and it is tried until it is made. So a payment that
//! is taken from a session is never saved without the write that it paid for, nor the other way round.
//!
//! If a write turns out not to be made, its refund takes its place. One with no refund is reported before the
//! commit goes on without it. If its script then changes a session, as it does to give the payment back, the
//! commit takes that in too. The same goes for what an update's function changes.

use std::cell::RefCell;
use std::rc::{Rc, Weak};
use std::time::Duration;

use outrigger_store_core::{Answer, Commit, Failure, Key, Request};

use super::calls::HeldCall;
use super::requests::Requests;
use super::sessions::{Checkpoint, Sessions, Shared};
use super::writes::{Unmade, WriteQueue, Writes};
use crate::kernel::{Kernel, weakly};
use crate::outside::{CallId, Caller};

const AUTOSAVE_INTERVAL: Duration = Duration::from_secs(5);
/// After reading through its sessions, a server does not do so again for this many times as long.
/// That keeps saving under a tenth of its time, however often scripts ask for it.
const REST_FACTOR: u32 = 12;
/// How often one commit takes in scripts' answers to writes that were not made. Without a limit, an
/// endless run of such writes would keep everything else unsaved.
const MAX_RETAKES: u32 = 8;

type Continuation = Box<dyn FnOnce(Result<(), Failure>)>;

/// Waits for a commit.
enum Waiter {
    /// A script's `save` or `release`.
    Saver(Caller),
    /// A `release` of a session whose last checkpoint had been taken already.
    LateSaver(Caller, Rc<Shared>),
    Other(Continuation),
}

pub struct Saves {
    me: Weak<Self>,
    kernel: Rc<Kernel>,
    requests: Rc<Requests>,
    sessions: Rc<Sessions>,
    writes: Rc<WriteQueue>,
    state: RefCell<State>,
}

#[derive(Default)]
struct State {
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
    sent: Option<CallId>,
}

/// All who wait for a commit or for a write.
pub struct Waiting {
    waiters: Vec<Waiter>,
    callers: Vec<Caller>,
}

impl Saves {
    pub fn new(
        kernel: &Rc<Kernel>,
        requests: &Rc<Requests>,
        sessions: &Rc<Sessions>,
        writes: &Rc<WriteQueue>,
    ) -> Rc<Self> {
        Rc::new_cyclic(|me| Self {
            me: me.clone(),
            kernel: kernel.clone(),
            requests: requests.clone(),
            sessions: sessions.clone(),
            writes: writes.clone(),
            state: RefCell::new(State { last_save: kernel.time.now(), ..State::default() }),
        })
    }

    /// Has the sessions saved as soon as the budget allows.
    pub fn ask(&self) {
        self.state.borrow_mut().is_asked_for = true;
    }

    /// Has the sessions saved, and tells `caller` once that is done or has failed.
    pub fn save_for(&self, caller: Caller, session: Rc<Shared>) {
        let saves = &mut *self.state.borrow_mut();
        let is_late = saves.current.as_ref().is_some_and(|it| it.checkpoint.releases(session.id));
        saves.waiters.push(if is_late {
            Waiter::LateSaver(caller, session)
        } else {
            Waiter::Saver(caller)
        });
    }

    /// Has the sessions saved, and runs `then` once that is done or has failed.
    pub fn after_save(&self, then: impl FnOnce(Result<(), Failure>) + 'static) {
        self.state.borrow_mut().waiters.push(Waiter::Other(Box::new(then)));
    }

    /// Runs `then` once the commit that is under way has ended, or now unless it writes to `key`. An update
    /// can be told that it wrote nothing before the writes ahead of it are made, and its script must then
    /// not read an older value than its function saw.
    pub fn after_write(&self, key: &Key, then: impl FnOnce(Result<(), Failure>) + 'static) {
        if let Some(attempt) =
            self.state.borrow_mut().current.as_mut().filter(|it| it.writes.has_line(key))
        {
            return attempt.waiters.push(Waiter::Other(Box::new(then)));
        }
        then(Ok(()));
    }

    pub fn has_writes(&self) -> bool {
        let is_writing = |it: &Attempt| !it.writes.is_empty() || !it.unmade.is_empty();
        self.writes.len() > 0 || self.state.borrow_mut().current.as_ref().is_some_and(is_writing)
    }

    /// Whether a server whose scripts have ended has nothing left to save.
    pub fn has_saved(&self) -> bool {
        !self.has_writes() && (self.sessions.is_empty() || self.state.borrow_mut().has_given_up)
    }

    pub fn is_waited_for(&self) -> bool {
        let saves = self.state.borrow();
        (!saves.waiters.is_empty() || self.writes.len() > 0)
            && saves.current.is_none()
            && self.kernel.time.now() >= saves.rested_at
    }

    /// Begins a commit if one is wanted and the budget allows. It runs no script.
    pub fn start(&self) {
        let (now, saves) = (self.kernel.time.now(), self.state.borrow_mut());
        let is_wanted = saves.is_asked_for
            || !saves.waiters.is_empty()
            || self.writes.len() > 0
            || (now >= saves.last_save + AUTOSAVE_INTERVAL && !self.sessions.is_empty())
            || self.sessions.is_any_closing();
        let can_begin = saves.current.is_none() && now >= saves.rested_at;
        drop(saves);
        if is_wanted
            && can_begin
            && let Some(checkpoint) = self.take_checkpoint()
        {
            self.state.borrow_mut().current = Some(Attempt::default());
            self.take_in(checkpoint);
        }
        self.send();
    }

    /// Runs the updates whose values have been read, and tells scripts of the writes that are not made.
    pub fn proceed(&self) {
        let can_go_on = |it: &mut Attempt| it.sent.is_none() && !it.writes.is_reading();
        if self.with_attempt(can_go_on) != Some(true) {
            return;
        }
        // A function that has changed no session the first time is trusted not to when it runs again.
        let may_pay = !self.sessions.is_empty()
            && self.with_attempt(|it| it.writes.has_new_updates()) == Some(true);
        if !may_pay {
            self.evaluate();
        }
        let Some((may_change, retakes)) = self.with_attempt(|it| {
            let may_pay_back =
                it.checkpoint.has_changes() && it.unmade.iter().any(Unmade::may_be_paid_back);
            (may_pay || may_pay_back, it.retakes)
        }) else {
            return;
        };
        let run_scripts = || {
            self.evaluate();
            let unmade = self.with_attempt(|attempt| std::mem::take(&mut attempt.unmade));
            unmade.into_iter().flatten().for_each(|write| write.report(&self.kernel));
        };
        if may_change && retakes < MAX_RETAKES {
            if self.kernel.time.now() >= self.state.borrow_mut().rested_at {
                self.retake_after(run_scripts);
            }
        } else {
            run_scripts();
            if may_change {
                self.with_attempt(|attempt| attempt.checkpoint.keep_keys());
                self.ask();
            }
        }
        if self.with_attempt(|it| it.unmade.is_empty() && it.is_empty()) == Some(true) {
            self.finish();
        }
    }

    /// Tells all who wait for a commit that the database does not answer. The commit goes on.
    pub fn report_delay(&self) {
        if self.requests.outside.have_scripts_ended() && !self.has_writes() {
            let is_unchanged = self.take_checkpoint().is_some_and(|it| !it.has_changes());
            let has_no_changes = self.with_attempt(|it| !it.checkpoint.has_changes());
            self.state.borrow_mut().has_given_up = is_unchanged && has_no_changes == Some(true);
        }
        self.ask();
        self.fail(self.take_all_waiting(), &Failure::Unreachable);
    }

    /// Gives up all that is unsaved, for when the server's locks are lost. A write goes too, since what
    /// was paid for it is not saved. It runs no script.
    pub fn abandon(&self) -> Waiting {
        let Waiting { waiters, mut callers } = self.take_all_waiting();
        callers.extend(self.writes.withdraw(0));
        let mut saves = self.state.borrow_mut();
        saves.losses += 1;
        if let Some(attempt) = saves.current.take() {
            attempt.sent.into_iter().for_each(|call| self.requests.outside.cancel(call));
            // Their commit may have been made in time.
            attempt.writes.calls.into_iter().for_each(|call| self.send_call(call));
            callers.extend(attempt.unmade.into_iter().map(Unmade::into_caller));
        }
        Waiting { waiters, callers }
    }

    pub fn fail(&self, waiting: Waiting, failure: &Failure) {
        waiting.callers.into_iter().for_each(|caller| caller.fail(failure));
        waiting.waiters.into_iter().for_each(|waiter| self.tell(waiter, Err(failure.clone())));
    }

    /// If it fails, its script may take a payment back, which should soon be as durable as the payment is.
    fn send_call(&self, call: HeldCall) {
        let ask = weakly(&self.me, |this: &Self, ()| this.ask());
        call.send(&self.requests, true, || ask(()));
    }

    fn with_attempt<T>(&self, use_it: impl FnOnce(&mut Attempt) -> T) -> Option<T> {
        self.state.borrow_mut().current.as_mut().map(use_it)
    }

    fn take_all_waiting(&self) -> Waiting {
        let saves = &mut *self.state.borrow_mut();
        let (mut waiters, mut callers) = (Vec::new(), Vec::new());
        if let Some(attempt) = &mut saves.current {
            waiters.append(&mut attempt.waiters);
            callers.extend(attempt.writes.hand_over());
        }
        waiters.append(&mut saves.waiters);
        callers.extend(self.writes.hand_over());
        Waiting { waiters, callers }
    }

    /// Reads through the sessions, and takes the time that this costs out of the budget.
    fn take_checkpoint(&self) -> Option<Checkpoint> {
        let (now, before) = (self.kernel.time.now(), self.kernel.time.cpu());
        let checkpoint = self.kernel.log.or_log(Checkpoint::take(&self.sessions));
        let mut saves = self.state.borrow_mut();
        saves.rested_at =
            saves.rested_at.max(now) + self.kernel.time.cpu().saturating_sub(before) * REST_FACTOR;
        checkpoint
    }

    /// Brings the commit up to this instant, of which `checkpoint` is.
    fn take_in(&self, checkpoint: Checkpoint) {
        let saves = &mut *self.state.borrow_mut();
        let Some(attempt) = &mut saves.current else { return };
        attempt.checkpoint = checkpoint;
        attempt.writes.take_queued(&self.writes);
        attempt.waiters.append(&mut saves.waiters);
        (saves.last_save, saves.is_asked_for) = (self.kernel.time.now(), false);
    }

    fn evaluate(&self) {
        let Some(mut writes) = self.with_attempt(|attempt| std::mem::take(&mut attempt.writes))
        else {
            return;
        };
        let unmade = writes.evaluate(&self.writes);
        self.with_attempt(|attempt| {
            attempt.writes = writes;
            attempt.unmade.extend(unmade);
        });
    }

    /// Brings the commit up to date with what `run_scripts` does. That also takes in the writes that are
    /// queued, which may need another round trip. So if there are any, it is done only where it is needed.
    fn retake_after(&self, run_scripts: impl FnOnce()) {
        let queued = self.writes.len();
        let before = (queued > 0).then(|| self.take_checkpoint()).flatten();
        run_scripts();
        let (Some(after), queued_now) = (self.take_checkpoint(), self.writes.len()) else {
            return;
        };
        if queued_now > queued || before.is_none_or(|before| !before.has_same_data(&after)) {
            self.with_attempt(|attempt| attempt.retakes += u32::from(queued_now > 0));
            self.take_in(after);
        }
    }

    /// Asks for the values that updates need, or for the commit itself once it is ready.
    fn send(&self) {
        let saves = &mut *self.state.borrow_mut();
        let losses = saves.losses;
        let Some(attempt) = saves.current.as_mut().filter(|it| it.sent.is_none()) else {
            return;
        };
        for key in attempt.writes.take_unread() {
            let wanted = key.clone();
            self.requests.ask_value(
                Request::Read,
                &key,
                weakly(&self.me, move |this, value: Result<_, _>| {
                    if this.state.borrow().losses == losses {
                        this.with_attempt(|attempt| {
                            attempt.writes.hear_read(&wanted, value.clone().ok())
                        });
                        value.is_err().then(|| this.report_delay());
                    }
                }),
            );
        }
        if attempt.unmade.is_empty() && attempt.writes.is_ready() && !attempt.is_empty() {
            let mut commit = Commit { losses, ..Commit::default() };
            attempt.checkpoint.add_to(&self.sessions, &mut commit);
            attempt.writes.add_to(&mut commit);
            attempt.sent = Some(
                self.requests.ask(Request::Commit(commit), weakly(&self.me, Self::hear_outcome)),
            );
        }
    }

    fn hear_outcome(&self, answer: Result<Answer, Failure>) {
        let refusal = match answer {
            Ok(Answer::Committed) => return self.finish(),
            Ok(Answer::Refused(refusal)) => *refusal,
            _ => Default::default(),
        };
        let now = self.kernel.time.now();
        self.with_attempt(|attempt| {
            let holds_up_others = !self.sessions.is_empty()
                || attempt.writes.has_other_writes()
                || self.writes.len() > 0;
            let delay = if holds_up_others {
                now - *attempt.first_refused.get_or_insert(now)
            } else {
                Duration::ZERO
            };
            attempt.unmade.extend(attempt.writes.hear_refusal(&self.writes, refusal, delay));
            attempt.sent = None;
        });
    }

    fn finish(&self) {
        let Some(mut attempt) = self.state.borrow_mut().current.take() else { return };
        attempt.checkpoint.confirm(&self.sessions);
        attempt.writes.calls.drain(..).for_each(|call| self.send_call(call));
        attempt.writes.report_made(&self.kernel, &self.requests);
        attempt.waiters.into_iter().for_each(|waiter| self.tell(waiter, Ok(())));
    }

    fn tell(&self, waiter: Waiter, result: Result<(), Failure>) {
        match waiter {
            Waiter::Saver(caller) => caller.tell(result),
            Waiter::LateSaver(caller, session) => {
                let result = result.map_err(|failure| failure.to_string());
                caller.tell(
                    result.and_then(|()| self.sessions.final_result(&session).unwrap_or(Ok(()))),
                );
            }
            Waiter::Other(then) => then(result),
        }
    }
}

impl Attempt {
    fn is_empty(&self) -> bool {
        self.checkpoint.is_empty() && self.writes.is_empty()
    }
}
