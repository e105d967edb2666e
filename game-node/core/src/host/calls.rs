//! The calls that a host has been sent or has found due, until their answers are durable.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use bytes::Bytes;
use outrigger_proto::envelope::{self, Parent};
use outrigger_proto::{self as pb, outcome::Kind};
use outrigger_store_core::{Partition, Recalled, Recorded, ServiceCallId, ServiceKey, Timer};
use prost::Message;

use crate::exchange::Post;

pub const MAX_CALLS: usize = 65_536;
const MAX_ARGUMENT_BYTES: usize = 64 << 20;
/// How many calls one query recalls.
const RECALL_PAGE: usize = 256;
/// A caller sends a call for 30 s, and its clock may be this far behind the host's. A later one is ignored.
pub const CLOCK_DOUBT: Duration = Duration::from_secs(60);
/// So an answer that is kept this long outlasts every repeat.
const KEEP: Duration = Duration::from_secs(180);
/// A call that many are waiting for is answered to the latest of them.
const MAX_LISTENERS: usize = 64;

#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    /// A caller has sent it.
    Sent,
    /// It runs only if the database still has it as a timer: its own, or a caller's saved call.
    Stored,
    /// It checks whether a schedule is due.
    Schedule,
}

pub struct Call {
    pub to: ServiceKey,
    pub origin: Origin,
    pub method: String,
    pub arguments: Bytes,
    /// Its row, once that has been found.
    pub timer: Option<Timer>,
    /// The version of its caller's game, or empty.
    pub version: String,
    pub keep_seconds: u32,
    pub attempt: u32,
    pub parent: Option<Parent>,
    /// Whether it may have been begun before, here or on another host.
    pub may_have_run: bool,
    pub is_cancelled: bool,
    pub arrived: Instant,
    /// When its last caller gives up, if it has had one.
    pub expires: Option<Instant>,
    /// Each caller's address, and its number for the call.
    listeners: Vec<(String, u64)>,
}

/// What the database's memory of a call means for it.
pub enum Recollection {
    Answered(Kind),
    ToRun,
}

#[derive(Default)]
pub struct Calls {
    all: BTreeMap<ServiceCallId, Call>,
    argument_bytes: usize,
    /// Those that the database has yet to be asked about.
    unrecalled: Vec<ServiceCallId>,
}

impl Call {
    pub fn new(to: ServiceKey, origin: Origin, arrived: Instant) -> Self {
        let (method, arguments, timer, version, keep_seconds, attempt, parent) = Default::default();
        let (may_have_run, is_cancelled, expires, listeners) = Default::default();
        Self {
            to,
            origin,
            method,
            arguments,
            timer,
            version,
            keep_seconds,
            attempt,
            parent,
            may_have_run,
            is_cancelled,
            arrived,
            expires,
            listeners,
        }
    }

    pub fn sent(to: ServiceKey, call: envelope::Call, arrived: Instant) -> Self {
        let envelope::Call {
            method,
            arguments,
            version,
            keep_seconds,
            attempt,
            parent,
            is_repeat,
            is_saved,
            ..
        } = call;
        let origin = if is_saved { Origin::Stored } else { Origin::Sent };
        Self {
            method,
            arguments,
            version,
            keep_seconds,
            attempt,
            parent,
            may_have_run: is_repeat,
            ..Self::new(to, origin, arrived)
        }
    }

    pub fn add_listener(&mut self, address: String, number: u64, until: Instant) {
        (self.listeners.len() == MAX_LISTENERS).then(|| self.listeners.remove(0));
        self.listeners.push((address, number));
        self.expires = self.expires.max(Some(until));
    }

    pub fn is_awaited(&self, now: Instant) -> bool {
        self.expires.is_some_and(|at| now < at)
    }

    /// Whether there is no need to run it.
    pub fn is_void(&self, now: Instant) -> bool {
        self.is_cancelled || (self.origin == Origin::Sent && !self.is_awaited(now))
    }

    /// The call that began its chain.
    pub fn root(&self, id: &ServiceCallId) -> ServiceCallId {
        self.parent.as_ref().map_or(id.clone(), |parent| ServiceCallId(parent.root.clone()))
    }

    /// Where an answer that changed nothing is kept, if one has to be. Two runs of the method that made
    /// the call may both have sent it, and the second to arrive must not change anything either.
    pub fn id_of_try(&self, id: &ServiceCallId) -> Option<ServiceCallId> {
        self.parent.as_ref().map(|parent| id.derive(&["try", &parent.tries.to_string()]))
    }

    /// Only an answer that is `for_every_try` is kept for as long as the caller has asked.
    pub fn record(&self, id: &ServiceCallId, outcome: &Kind, for_every_try: bool) -> Recorded {
        let longer = if for_every_try { self.keep_seconds } else { 0 };
        let answer = pb::Outcome { kind: Some(outcome.clone()) }.encode_to_vec().into();
        Recorded { answer, keep: KEEP + Duration::from_secs(longer.into()), root: self.root(id) }
    }
}

impl Calls {
    pub fn len(&self) -> usize {
        self.all.len()
    }

    pub fn is_full(&self) -> bool {
        self.all.len() >= MAX_CALLS || self.argument_bytes >= MAX_ARGUMENT_BYTES
    }

    pub fn get(&self, id: &ServiceCallId) -> Option<&Call> {
        self.all.get(id)
    }

    pub fn get_mut(&mut self, id: &ServiceCallId) -> Option<&mut Call> {
        self.all.get_mut(id)
    }

    pub fn add(&mut self, id: ServiceCallId, call: Call) {
        self.argument_bytes += call.arguments.len();
        self.all.insert(id, call);
    }

    /// Has the database asked about a call, before it is run.
    pub fn recall(&mut self, id: ServiceCallId) {
        self.unrecalled.push(id);
    }

    /// The next calls to ask about. Each has two ids in the query: its own, and that of its try.
    pub fn take_unrecalled(&mut self) -> Option<(Vec<ServiceCallId>, Vec<ServiceCallId>)> {
        let calls = Vec::from_iter(self.unrecalled.drain(..self.unrecalled.len().min(RECALL_PAGE)));
        let tried = calls.iter().filter_map(|id| self.all.get(id)?.id_of_try(id));
        let ids = Vec::from_iter(calls.iter().cloned().chain(tried));
        (!calls.is_empty()).then_some((calls, ids))
    }

    /// Takes what the database has under the ids that were asked for.
    pub fn hear_recalled(
        &mut self,
        id: &ServiceCallId,
        found: &BTreeMap<ServiceCallId, Recalled>,
    ) -> Option<Recollection> {
        let call = self.all.get_mut(id)?;
        let Recalled { answer, timer } = found.get(id).cloned().unwrap_or_default();
        let answer = answer.or_else(|| found.get(&call.id_of_try(id)?)?.answer.clone());
        Some(match (answer.and_then(|it| pb::Outcome::decode(it).ok()?.kind), timer) {
            (Some(outcome), _) => Recollection::Answered(outcome),
            (None, _) if call.origin == Origin::Sent => Recollection::ToRun,
            (None, None) => Recollection::Answered(Kind::Lost(
                "another server took the sessions' locks, so neither they nor the call were saved"
                    .to_owned(),
            )),
            (None, Some(timer)) => {
                self.argument_bytes =
                    self.argument_bytes - call.arguments.len() + timer.arguments.len();
                (call.method, call.arguments) = (timer.method.clone(), timer.arguments.clone());
                call.timer = Some(timer);
                Recollection::ToRun
            }
        })
    }

    pub fn remove(&mut self, id: &ServiceCallId) -> Option<Call> {
        self.all.remove(id).inspect(|call| self.argument_bytes -= call.arguments.len())
    }

    pub fn answer(&mut self, id: &ServiceCallId, outcome: &Kind, post: &mut Post) {
        for (address, number) in self.remove(id).into_iter().flat_map(|call| call.listeners) {
            post.answer(&address, number, outcome.clone());
        }
    }

    /// Their callers send them again, to the next owner.
    pub fn drop_partitions(&mut self, partitions: &BTreeSet<Partition>) {
        let dropped = self.all.extract_if(.., |_, call| partitions.contains(&call.to.partition()));
        dropped.for_each(|(_, call)| self.argument_bytes -= call.arguments.len());
        self.unrecalled.retain(|id| self.all.contains_key(id));
    }
}
