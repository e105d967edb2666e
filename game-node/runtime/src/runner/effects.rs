//! What the methods that are running have asked for. None of it happens unless the method returns, and
//! then only once it is durable.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
use mlua::{MultiValue, Table, Value};
use outrigger_storable::{Size, Snapshot};
use outrigger_store_core::{BoardChange, Key, OutgoingLetter, ServiceCallId, Timer};

use crate::Result;
use crate::kernel::{self, Charge, Kernel, Owner, Text, refuse};
use crate::topics::check_topic;
use crate::values::storable::Storable;

/// What one call may publish, mail, and do to timers and boards, in all.
const MAX_EFFECTS: usize = 10_000;
const MAX_BYTES: usize = 4 << 20;
const MAX_DELAY_SECONDS: f64 = 10.0 * 366.0 * 86_400.0;

#[derive(Debug, Default)]
pub struct Effects {
    /// The key's data, if it has changed.
    pub data: Option<Snapshot>,
    pub mail: Vec<OutgoingLetter>,
    pub boards: Vec<BoardChange>,
    /// Each message with its topic.
    pub published: Vec<(String, Bytes)>,
    /// `None` cancels a timer.
    pub timers: BTreeMap<ServiceCallId, Option<Timer>>,
}

impl Effects {
    pub fn is_empty(&self) -> bool {
        self.data.is_none()
            && self.mail.is_empty()
            && self.boards.is_empty()
            && self.published.is_empty()
            && self.timers.is_empty()
    }
}

struct Pending {
    call: ServiceCallId,
    effects: Effects,
    bytes: usize,
    /// One for each effect.
    charges: Vec<Charge>,
}

pub struct PendingEffects {
    kernel: Rc<Kernel>,
    storable: Rc<Storable>,
    /// Each call's threads have an owner to themselves.
    calls: RefCell<BTreeMap<Owner, Pending>>,
    last_timer_made: Cell<Duration>,
}

impl PendingEffects {
    pub fn new(kernel: &Rc<Kernel>, storable: &Rc<Storable>) -> Rc<Self> {
        let (calls, last_timer_made) = Default::default();
        Rc::new(Self { kernel: kernel.clone(), storable: storable.clone(), calls, last_timer_made })
    }

    /// The functions that `globals.luau` is given.
    pub fn natives(self: &Rc<Self>) -> Result<Table> {
        let functions = [
            ("publish", self.kernel.function(self, Self::publish)?),
            ("send", self.kernel.function(self, Self::send)?),
            ("after", self.kernel.function(self, Self::after)?),
            ("cancelTimer", self.kernel.function(self, Self::cancel_timer)?),
        ];
        kernel::library(&self.kernel.lua(), functions)
    }

    pub fn begin(&self, owner: Owner, call: ServiceCallId) {
        let pending = Pending { call, effects: Effects::default(), bytes: 0, charges: Vec::new() };
        self.calls.borrow_mut().insert(owner, pending);
    }

    pub fn end(&self, owner: Owner) -> Effects {
        self.calls.borrow_mut().remove(&owner).map(|it| it.effects).unwrap_or_default()
    }

    pub fn change_board(&self, change: BoardChange) -> Result<()> {
        self.add(change.size(), |it| it.effects.boards.push(change))
    }

    fn publish(&self, (Text(topic), message): (Text, Value)) -> Result<()> {
        check_topic(&topic).map_err(mlua::Error::runtime)?;
        let json = self.storable.encode(&message, "message", Size::Message)?;
        self.add(topic.len() + json.len(), |it| it.effects.published.push((topic, json)))
    }

    /// A full mailbox takes the letter, since the method is not there to hear a refusal.
    fn send(&self, (Text(store), Text(key), message): (Text, Text, Value)) -> Result<()> {
        let to = Key::new(store, key).map_err(mlua::Error::runtime)?;
        let json = self.storable.encode(&message, "message", Size::Mail)?;
        self.add(json.len(), |it| {
            it.effects.mail.push(OutgoingLetter { to, json, can_be_refused: false })
        })
    }

    fn after(&self, (seconds, Text(method), args): (f64, Text, MultiValue)) -> Result<String> {
        if seconds.is_nan() || seconds > MAX_DELAY_SECONDS {
            return refuse!("a timer's delay must be at most ten years, in seconds");
        }
        // Timers with the same delay run in the order in which they were made.
        let now = self.kernel.time.unix();
        self.last_timer_made.update(|last| {
            (last + Duration::from_micros(1)).clamp(now, now + Duration::from_secs(1))
        });
        let due = self.last_timer_made.get() + Duration::from_secs_f64(seconds.max(0.0));
        let arguments = self.storable.encode_list(&args, "argument")?;
        self.add(arguments.len(), |it| {
            let id = it.call.derive(&["timer", &it.charges.len().to_string()]);
            let timer =
                Timer { method, arguments, due, tries: 0, is_saved_call: false, refund: None };
            it.effects.timers.insert(id.clone(), Some(timer));
            id.0
        })
    }

    fn cancel_timer(&self, Text(id): Text) -> Result<()> {
        self.add(id.len(), |it| drop(it.effects.timers.insert(ServiceCallId(id), None)))
    }

    fn add<T>(&self, bytes: usize, change: impl FnOnce(&mut Pending) -> T) -> Result<T> {
        let charge = self.kernel.memory.charge_briefly(bytes)?;
        let mut calls = self.calls.borrow_mut();
        let Some(pending) = calls.get_mut(&self.kernel.threads.context().owner) else {
            return refuse!("a service can do that only in one of its methods");
        };
        if pending.charges.len() == MAX_EFFECTS || pending.bytes + bytes > MAX_BYTES {
            let most = MAX_BYTES >> 20;
            return refuse!(
                "a call may make {MAX_EFFECTS} messages, letters, scores and timers, of {most} MB in all"
            );
        }
        pending.bytes += bytes;
        pending.charges.push(charge);
        Ok(change(pending))
    }
}
