//! `set`, `remove`, `update` and `send`, from the script's call until they are committed or refused.
//!
//! The writes to one key wait in a line. They are applied in turn to one reading of the value, and the
//! result is written if the value is still the same. So a busy key costs one round trip for all of
//! them, and a server never competes with itself.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
use mlua::Function;
use outrigger_store_core::{
    self as core, BoardChange, Commit, Expected, Failure, Key, Obstacle, OutgoingLetter, Refund,
    Refusal,
};

use super::callbacks;
use super::calls::HeldCall;
use super::payments::{Payments, Purchase};
use super::requests::{Requests, size_of_letter};
use super::scores::HeldScore;
use crate::Result;
use crate::kernel::{self, Charge, Context, Kernel, Owner};
use crate::outside::Caller;

/// How often a line may lose to other servers' writes.
const MAX_ATTEMPTS: u32 = 600;
/// How long a line that keeps losing may hold up the rest of its commit. One whose scripts can no
/// longer be told gets twice as long, which is still less than a drain waits.
const CONTEST_TIME: Duration = Duration::from_secs(10);

pub enum Change {
    Set(Option<Bytes>),
    Update(Function),
    Send(Bytes),
}

struct Write {
    key: Key,
    change: Change,
    caller: Caller,
    refund: Option<Refund>,
    context: Context,
    /// For an update, what its function made of the latest reading.
    result: Option<Bytes>,
    has_run: bool,
    /// Whether the update's function has raised an error.
    has_raised: bool,
    _charge: Charge,
}

/// The calls that have been made since the last commit was begun, in order.
pub struct WriteQueue {
    kernel: Rc<Kernel>,
    requests: Rc<Requests>,
    payments: Rc<Payments>,
    queued: RefCell<Vec<Queued>>,
}

enum Queued {
    Write(Write),
    Call(HeldCall),
    Score(HeldScore),
}

#[derive(Default)]
struct Line {
    writes: Vec<Write>,
    /// The key's value, once it has been read.
    base: Option<Option<Bytes>>,
    is_being_read: bool,
    attempts: u32,
}

/// The writes of one commit.
#[derive(Default)]
pub struct Writes {
    lines: BTreeMap<Key, Line>,
    letters: Vec<Write>,
    pub calls: Vec<HeldCall>,
    scores: Vec<HeldScore>,
}

/// A write that will not be made. With no error, it is an update whose function returned `nil`.
pub struct Unmade {
    /// What was to be changed.
    key: String,
    caller: Caller,
    refund: Option<Refund>,
    has_raised: bool,
    error: Option<String>,
}

impl WriteQueue {
    pub fn new(kernel: &Rc<Kernel>, requests: &Rc<Requests>, payments: &Rc<Payments>) -> Rc<Self> {
        Rc::new(Self {
            kernel: kernel.clone(),
            requests: requests.clone(),
            payments: payments.clone(),
            queued: RefCell::default(),
        })
    }

    /// Parks the calling thread until the change is durable.
    pub fn push(&self, key: Key, change: Change, refund: Option<Refund>) -> Result<()> {
        let bytes =
            if let Change::Set(Some(json)) | Change::Send(json) = &change { json.len() } else { 0 };
        let charge = self.kernel.memory.charge_briefly(bytes + size_of_letter(&refund))?;
        let owner = self.kernel.threads.context().owner;
        let write =
            Write { refund, ..Write::new(key, change, self.requests.park()?, owner, charge) };
        if write.refund.is_none() {
            let is_letter = matches!(write.change, Change::Send(_));
            self.payments.hear_wait(
                &write.caller,
                if is_letter { Purchase::Letter } else { Purchase::Other },
            );
        }
        self.queued.borrow_mut().push(Queued::Write(write));
        Ok(())
    }

    pub fn push_call(&self, call: HeldCall) {
        if call.refund.is_none() {
            self.payments.hear_wait(call.caller(), Purchase::Other);
        }
        self.queued.borrow_mut().push(Queued::Call(call));
    }

    /// Nobody waits for it, so even a full mailbox takes it.
    pub fn push_refund(&self, refund: Refund) {
        self.queued.borrow_mut().push(Queued::Write(self.letter_for(refund)));
    }

    fn letter_for(&self, Refund { to, json }: Refund) -> Write {
        let charge = self.kernel.memory.charge(size_of::<Queued>() + json.len());
        Write::new(to, Change::Send(json), self.requests.outside.nobody(), Owner::ENGINE, charge)
    }

    /// Parks the calling thread until the change is durable.
    pub fn push_score(&self, change: BoardChange, refund: Option<Refund>) -> Result<()> {
        let score = HeldScore::new(&self.kernel, &self.requests, change, refund)?;
        if score.refund.is_none() {
            self.payments.hear_wait(&score.caller, Purchase::Other);
        }
        self.queued.borrow_mut().push(Queued::Score(score));
        Ok(())
    }

    pub fn len(&self) -> usize {
        self.queued.borrow().len()
    }

    /// Takes back the calls that have been made since the queue had this length.
    pub fn withdraw(&self, length: usize) -> Vec<Caller> {
        let caller = |queued| match queued {
            Queued::Write(write) => write.caller,
            Queued::Call(call) => call.into_caller(),
            Queued::Score(score) => score.caller,
        };
        self.queued.borrow_mut().drain(length..).map(caller).collect()
    }

    /// The scripts that wait for the writes that are queued, which go on without them.
    pub fn hand_over(&self) -> Vec<Caller> {
        let caller = |queued: &mut Queued| match queued {
            Queued::Write(write) => Some(write.caller.hand_over()),
            Queued::Score(score) => Some(score.caller.hand_over()),
            Queued::Call(_) => None,
        };
        self.queued.borrow_mut().iter_mut().filter_map(caller).collect()
    }
}

impl Writes {
    pub fn take_queued(&mut self, queue: &WriteQueue) {
        for queued in queue.queued.take() {
            match queued {
                Queued::Call(call) => self.calls.push(call),
                Queued::Score(score) => self.scores.push(score),
                Queued::Write(letter @ Write { change: Change::Send(_), .. }) => {
                    self.letters.push(letter)
                }
                Queued::Write(write) => {
                    self.lines.entry(write.key.clone()).or_default().writes.push(write)
                }
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.lines.is_empty()
            && self.letters.is_empty()
            && self.calls.is_empty()
            && self.scores.is_empty()
    }

    pub fn has_line(&self, key: &Key) -> bool {
        self.lines.contains_key(key)
    }

    /// Whether there is anything but the writes to one key.
    pub fn has_other_writes(&self) -> bool {
        self.lines.len() + self.letters.len() + self.scores.len() > 1
    }

    /// The keys whose values are needed and have not been asked for. They now count as asked for.
    pub fn take_unread(&mut self) -> Vec<Key> {
        let unread = self.lines.iter_mut().filter(|(_, it)| it.lacks_base() && !it.is_being_read);
        unread
            .map(|(key, line)| {
                line.is_being_read = true;
                key.clone()
            })
            .collect()
    }

    /// With `None`, the read has failed and is to be made again.
    pub fn hear_read(&mut self, key: &Key, value: Option<Option<Bytes>>) {
        if let Some(line) = self.lines.get_mut(key) {
            (line.base, line.is_being_read) = (value, false);
        }
    }

    pub fn is_reading(&self) -> bool {
        self.lines.values().any(Line::lacks_base)
    }

    pub fn has_new_updates(&self) -> bool {
        let mut writes = self.lines.values().flat_map(|line| &line.writes);
        writes.any(|write| !write.has_run && matches!(write.change, Change::Update(_)))
    }

    /// Whether every update has its result.
    pub fn is_ready(&self) -> bool {
        let mut writes = self.lines.values().flat_map(|line| &line.writes);
        writes.all(|write| write.result.is_some() || !matches!(write.change, Change::Update(_)))
    }

    /// Runs the functions of the updates that have no result yet.
    pub fn evaluate(&mut self, queue: &WriteQueue) -> Vec<Unmade> {
        let mut unmade = Vec::new();
        for line in self.lines.values_mut() {
            let mut value = line.base.clone().flatten();
            for mut write in std::mem::take(&mut line.writes) {
                match write.apply(&queue.kernel, &queue.requests, value.as_ref()) {
                    Ok(new) => {
                        value = new;
                        line.writes.push(write);
                    }
                    Err(error) => unmade.push(write.unmade(error)),
                }
            }
        }
        self.lines.retain(|_, line| !line.writes.is_empty());
        self.refund(queue, unmade)
    }

    /// The refunds take the writes' place in this commit, which also has the payments.
    fn refund(&mut self, queue: &WriteQueue, unmade: Vec<Unmade>) -> Vec<Unmade> {
        let refunds = unmade.iter().filter_map(|it| it.refund.clone());
        self.letters.extend(refunds.map(|it| queue.letter_for(it)));
        unmade
    }

    pub fn add_to(&self, commit: &mut Commit) {
        for (key, line) in &self.lines {
            let base = line.base.clone().filter(|_| line.needs_base());
            let expected = base.map_or(Expected::Anything, Expected::Value);
            let value = line.writes.last().and_then(Write::value);
            commit.writes.insert(key.clone(), core::Write { expected, value });
        }
        self.calls.iter().for_each(|call| call.add_to(commit));
        commit.boards.extend(self.scores.iter().map(|it| it.change.clone()));
        commit.mail.extend(self.letters.iter().map(|letter| OutgoingLetter {
            to: letter.key.clone(),
            json: letter.value().unwrap_or_default(),
            can_be_refused: letter.caller.is_waiting(),
        }));
    }

    /// Takes out the writes that cannot be made, and readies the rest to be tried again. `delay`
    /// is how long refusals have held up the server's other saves.
    pub fn hear_refusal(
        &mut self,
        queue: &WriteQueue,
        refusal: Refusal,
        delay: Duration,
    ) -> Vec<Unmade> {
        let refused =
            self.calls.extract_if(.., |call| refusal.rejected_services.contains(call.to()));
        let mut unmade = Vec::from_iter(refused.map(|mut call| {
            let refund = call.refund.take();
            let (key, error) = (call.to().to_string(), Some(call.refusal().to_string()));
            Unmade { key, caller: call.into_caller(), refund, has_raised: false, error }
        }));
        for score in std::mem::take(&mut self.scores) {
            let (board, patience) =
                (&score.change.board, CONTEST_TIME * if score.caller.is_waiting() { 1 } else { 2 });
            let busy = refusal.busy_boards.get(&board.name).filter(|_| delay >= patience);
            match refusal.of_board(board).or(busy.cloned().map(Failure::BusyBoard)) {
                None => self.scores.push(score),
                Some(failure) => unmade.push(Unmade {
                    key: format!("the board {:?}", score.change.board.name),
                    caller: score.caller,
                    refund: score.refund,
                    has_raised: false,
                    error: Some(failure.to_string()),
                }),
            }
        }
        let mut fail = |writes: Vec<Write>, failure: Failure| {
            unmade.extend(writes.into_iter().map(|write| write.unmade(Some(failure.to_string()))));
        };
        for (key, obstacle) in refusal.writes {
            let Some(mut line) = self.lines.remove(&key) else { continue };
            line.attempts += 1;
            let is_heard = line.writes.iter().all(|write| write.caller.is_waiting());
            match obstacle {
                Obstacle::Held(lease) if !lease.has_lapsed => {
                    fail(line.writes, Failure::Locked(key))
                }
                Obstacle::Rejected => fail(line.writes, Failure::Rejected(key)),
                _ if line.attempts >= MAX_ATTEMPTS
                    || delay >= CONTEST_TIME * if is_heard { 1 } else { 2 } =>
                {
                    fail(line.writes, Failure::Busy(key));
                }
                obstacle => {
                    if let Obstacle::Changed(value) = obstacle {
                        line.base = Some(value);
                        line.writes.iter_mut().for_each(|write| write.result = None);
                    }
                    self.lines.insert(key, line);
                }
            }
        }
        for key in refusal.rejected_mail {
            fail(self.letters.extract_if(.., |it| it.key == key).collect(), Failure::Rejected(key));
        }
        for (key, room) in refusal.full {
            // Those that cannot be refused take their room first, or the commit would never fit.
            let certain = self.letters.iter().filter(|it| it.key == key && !it.caller.is_waiting());
            let mut places = 0..room.saturating_sub(certain.count());
            let is_too_many = |letter: &mut Write| {
                letter.key == key && letter.caller.is_waiting() && places.next().is_none()
            };
            fail(self.letters.extract_if(.., is_too_many).collect(), Failure::Full(key));
        }
        self.refund(queue, unmade)
    }

    /// The scripts that wait for these writes, which go on without them.
    pub fn hand_over(&mut self) -> impl Iterator<Item = Caller> {
        let in_lines = self.lines.values_mut().flat_map(|line| &mut line.writes);
        let writers = in_lines.chain(&mut self.letters).map(|write| &mut write.caller);
        writers.chain(self.scores.iter_mut().map(|score| &mut score.caller)).map(Caller::hand_over)
    }

    pub fn report_made(self, kernel: &Kernel, requests: &Requests) {
        self.scores.into_iter().for_each(|score| score.caller.tell(Ok::<_, String>(())));
        for write in self.lines.into_values().flat_map(|line| line.writes).chain(self.letters) {
            drop(write._charge);
            match write.result.filter(|_| write.caller.is_waiting()) {
                Some(written) => {
                    kernel.memory.tidy();
                    write.caller.tell(requests.decode(Some(&written)));
                }
                None => write.caller.tell(Ok::<_, String>(())),
            }
        }
    }
}

impl Line {
    /// A `set` at the head of the line makes the old value of no account.
    fn needs_base(&self) -> bool {
        self.writes.first().is_some_and(|write| matches!(write.change, Change::Update(_)))
    }

    fn lacks_base(&self) -> bool {
        self.needs_base() && self.base.is_none()
    }
}

impl Write {
    fn new(key: Key, change: Change, caller: Caller, owner: Owner, _charge: Charge) -> Self {
        let (context, result, has_run, has_raised) = (Context::of(owner), None, false, false);
        Self { key, change, caller, refund: None, context, result, has_run, has_raised, _charge }
    }

    fn unmade(self, error: Option<String>) -> Unmade {
        Unmade {
            key: self.key.to_string(),
            caller: self.caller,
            refund: self.refund,
            has_raised: self.has_raised,
            error,
        }
    }

    fn value(&self) -> Option<Bytes> {
        match &self.change {
            Change::Set(value) => value.clone(),
            Change::Update(_) => self.result.clone(),
            Change::Send(json) => Some(json.clone()),
        }
    }

    /// Gives the key's new value. An error of `None` is an update that leaves the key alone.
    fn apply(
        &mut self,
        kernel: &Kernel,
        requests: &Requests,
        old: Option<&Bytes>,
    ) -> Result<Option<Bytes>, Option<String>> {
        if let (Change::Update(function), None) = (&self.change, &self.result) {
            self.has_run = true;
            let text = |error| kernel::message(&error);
            let new =
                callbacks::call(kernel, function.clone(), self.context, requests.decode(old)?);
            self.has_raised = new.is_err();
            let new = new.map_err(|failure| failure.for_script())?;
            let new = requests.encode(&new, "the new value").map_err(text)?.ok_or(None)?;
            kernel.memory.make_room(new.len()).map_err(text)?;
            (self._charge, self.result) =
                (kernel.memory.charge(new.len() + size_of_letter(&self.refund)), Some(new));
        }
        Ok(self.value())
    }
}

impl Unmade {
    /// Whether its script may give a payment back when it is told.
    pub fn may_be_paid_back(&self) -> bool {
        self.caller.is_waiting() && self.refund.is_none()
    }

    pub fn into_caller(self) -> Caller {
        self.caller
    }

    pub fn report(self, kernel: &Kernel) {
        let Self { key, caller, refund, has_raised, error } = self;
        let amends = if refund.is_some() { ". Its refund is sent" } else { "" };
        match error {
            Some(why) if !caller.is_waiting() => kernel.log.error(format!(
                "a write to {key} was not made, and its script had stopped waiting for it: {why}{amends}"
            )),
            Some(why) if has_raised => caller.tell_at_once(Err(why)),
            Some(why) => caller.fail(why),
            None => caller.decline(),
        }
    }
}
