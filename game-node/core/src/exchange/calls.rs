//! Sees calls of services through to their answers.
//!
//! Each sending names the tenure that may run it, and only the answer to the last one counts. So an
//! answer that changed nothing, which is not kept, cannot be belied by another run of the same call.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use outrigger_proto::envelope::{self, Kind};
use outrigger_runtime::{CallError, SERVICE_TIME, ServiceCall};
use outrigger_store_core::{Partition, ServiceKey};

use super::Step;
use super::post::{Post, partition_topic};

/// After this long with no answer, and then this often, a partition's host is asked who it is.
const PATIENCE: Duration = Duration::from_millis(150);

struct Pending {
    call: envelope::Call,
    partition: Partition,
    began: Instant,
    /// The number of its last sending.
    sent: Option<u64>,
}

pub struct Calls<C> {
    pending: BTreeMap<C, Pending>,
    by_number: BTreeMap<u64, C>,
    tenures: BTreeMap<Partition, u64>,
    greeted: BTreeMap<Partition, Instant>,
}

/// `version` is that of the caller's game, and `unix` the time.
pub fn message_for(call: ServiceCall, version: &str, unix: Duration) -> envelope::Call {
    let ServiceCall { id, to: ServiceKey { service, key }, method, arguments, is_saved } = call;
    let (version, deadline_ms) = (version.to_owned(), (unix + SERVICE_TIME).as_millis() as u64);
    envelope::Call {
        id: id.0,
        service,
        key,
        method,
        arguments,
        is_saved,
        version,
        deadline_ms,
        ..Default::default()
    }
}

impl<C: Copy + Ord> Calls<C> {
    pub fn new() -> Self {
        let (pending, by_number, tenures, greeted) = Default::default();
        Self { pending, by_number, tenures, greeted }
    }

    pub fn is_empty(&self) -> bool {
        self.pending.is_empty()
    }

    pub fn begin(&mut self, asker: C, call: envelope::Call, now: Instant, post: &mut Post) {
        let partition =
            ServiceKey { service: call.service.clone(), key: call.key.clone() }.partition();
        self.pending.insert(asker, Pending { call, partition, began: now, sent: None });
        self.send(asker, now, post);
    }

    pub fn remove(&mut self, asker: C) {
        self.pending.remove(&asker).and_then(|it| self.by_number.remove(&it.sent?));
    }

    pub fn take_answered(&mut self, number: u64) -> Option<C> {
        self.by_number.remove(&number).inspect(|asker| drop(self.pending.remove(asker)))
    }

    pub fn hear_tenure(&mut self, tenure: envelope::Tenure, now: Instant, post: &mut Post) {
        let partition = Partition(tenure.partition);
        if self.tenures.insert(partition, tenure.id) != Some(tenure.id) {
            let askers = self.pending.iter().filter(|(_, it)| it.partition == partition);
            Vec::from_iter(askers.map(|(asker, _)| *asker))
                .into_iter()
                .for_each(|it| self.send(it, now, post));
        }
    }

    pub fn send_again(&mut self, now: Instant, post: &mut Post) {
        Vec::from_iter(self.pending.keys().copied())
            .into_iter()
            .for_each(|it| self.send(it, now, post));
    }

    pub fn pass_on_waiters(&mut self, asker: C, waiters: Vec<u64>, post: &mut Post) {
        let Some(Pending { call, partition, .. }) = self.pending.get(&asker) else { return };
        if post.room.is_connected
            && call.parent.as_ref().is_some_and(|it| it.waiters.len() < waiters.len())
        {
            let waiters = envelope::Waiters { id: call.id.clone(), waiters };
            post.send(partition_topic(*partition), 0, Kind::Waiters(waiters));
        }
    }

    pub fn sweep(&mut self, now: Instant, post: &mut Post, steps: &mut Vec<Step<C>>) {
        for (asker, late) in self.pending.extract_if(.., |_, it| now >= it.began + SERVICE_TIME) {
            late.sent.and_then(|number| self.by_number.remove(&number));
            steps.push(Step::Ended(asker, Err(CallError::in_doubt())));
        }
        let silent =
            self.pending.values().filter(|it| now >= it.began + PATIENCE).map(|it| it.partition);
        BTreeSet::from_iter(silent)
            .into_iter()
            .for_each(|partition| self.greet(partition, now, post));
    }

    fn send(&mut self, asker: C, now: Instant, post: &mut Post) {
        let Some(Pending { call, partition, began, sent }) = self.pending.get_mut(&asker) else {
            return;
        };
        let Some(&tenure) = self.tenures.get(partition) else {
            let partition = *partition;
            return self.greet(partition, now, post);
        };
        call.is_repeat |= sent.and_then(|number| self.by_number.remove(&number)).is_some();
        let timeout_ms = SERVICE_TIME.saturating_sub(now - *began).as_millis() as u32;
        let call = envelope::Call { tenure, timeout_ms, ..call.clone() };
        self.by_number
            .insert(*sent.insert(post.ask(partition_topic(*partition), Kind::Call(call))), asker);
    }

    /// While Redis is away, greetings would only fill the broker's queue.
    fn greet(&mut self, partition: Partition, now: Instant, post: &mut Post) {
        if post.room.is_connected
            && self.greeted.get(&partition).is_none_or(|at| now >= *at + PATIENCE)
        {
            self.greeted.insert(partition, now);
            post.send(
                partition_topic(partition),
                0,
                Kind::Greeting(envelope::Greeting { partition: partition.0 }),
            );
        }
    }
}
