//! The services' tables, in memory.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::time::Duration;

use bytes::Bytes;

use crate::{
    Fence, Lease, PAGE, PARTITIONS, Partition, Recalled, Recorded, SHOWN_TIMERS, ServiceCallId,
    ServiceChanges, ServiceKey, Standing, Survey, Timer, TimerPosition, Willingness,
};

#[derive(Default)]
pub struct ServiceTables {
    pub data: BTreeMap<ServiceKey, Bytes>,
    hosts: BTreeMap<Fence, Standing>,
    /// Each with the version that it was left to. One that is missing has the fence 0.
    partitions: BTreeMap<Partition, (Fence, Option<String>)>,
    /// Each with when it expires.
    answers: BTreeMap<ServiceCallId, (Recorded, Duration)>,
    expiries: BTreeSet<(Duration, ServiceCallId)>,
    timers: BTreeMap<ServiceCallId, (ServiceKey, Timer)>,
    by_due: BTreeSet<TimerPosition>,
}

/// Gives when a lease lapses, unless it has ended.
type Expiry<'a> = &'a dyn Fn(Fence) -> Option<Duration>;

impl ServiceTables {
    pub(super) fn apply(&mut self, changes: &ServiceChanges, fence: Fence, now: Duration) {
        self.hosts.extend(changes.standing.clone().map(|standing| (fence, standing)));
        for (&partition, &expected) in &changes.take {
            if self.holder(partition) == expected {
                self.partitions.insert(partition, (fence, None));
            }
        }
        for (&partition, version) in &changes.free {
            if self.holder(partition) == fence {
                self.partitions.insert(partition, (Fence(0), version.clone()));
            }
        }
        for (key, changes) in &changes.keys {
            match &changes.data {
                Some(data) if data.is_nil() => drop(self.data.remove(key)),
                Some(data) => drop(self.data.insert(key.clone(), data.to_json())),
                None => {}
            }
            for (id, recorded) in &changes.answers {
                self.answers.entry(id.clone()).or_insert_with(|| {
                    self.expiries.insert((now + recorded.keep, id.clone()));
                    (recorded.clone(), now + recorded.keep)
                });
            }
            changes.timers.iter().for_each(|(id, timer)| self.put_timer(key, id, timer.clone()));
        }
        let is_unneeded =
            |(_, id): &(_, ServiceCallId)| !self.timers.contains_key(&self.answers[id].0.root);
        let expired = self.expiries.extract_if(..(now, ServiceCallId::default()), is_unneeded);
        Vec::from_iter(expired).iter().for_each(|(_, id)| drop(self.answers.remove(id)));
    }

    pub(super) fn due(
        &self,
        after: &TimerPosition,
        until: Duration,
        asker: Fence,
    ) -> Vec<(TimerPosition, ServiceKey)> {
        let later = self.by_due.range((Bound::Excluded(after), Bound::Unbounded));
        let due = later.take_while(|it| it.0 <= until);
        let due = due.map(|it| (it.clone(), self.timers[&it.1].0.clone()));
        due.filter(|it| self.holder(it.1.partition()) == asker).take(PAGE).collect()
    }

    pub(super) fn recall(&self, id: &ServiceCallId) -> Recalled {
        Recalled {
            answer: self.answers.get(id).map(|it| it.0.answer.clone()),
            timer: self.timers.get(id).map(|it| it.1.clone()),
        }
    }

    pub(super) fn keys(&self, from: &ServiceKey) -> Vec<String> {
        let keys = self.data.range(from..).take_while(|(it, _)| it.service == from.service);
        keys.take(PAGE).map(|(it, _)| it.key.clone()).collect()
    }

    pub(super) fn timers_of(&self, key: &ServiceKey) -> Vec<(ServiceCallId, Timer)> {
        let all = self.by_due.iter().map(|TimerPosition(_, id)| (id, &self.timers[id]));
        let own = all.filter(|(_, (to, _))| to == key).take(SHOWN_TIMERS);
        own.map(|(id, (_, timer))| (id.clone(), timer.clone())).collect()
    }

    fn holder(&self, partition: Partition) -> Fence {
        self.partitions.get(&partition).map_or(Fence(0), |(fence, _)| *fence)
    }

    fn put_timer(&mut self, key: &ServiceKey, id: &ServiceCallId, timer: Option<Timer>) {
        if let Some((to, old)) = self.timers.get(id) {
            if to != key {
                return;
            }
            self.by_due.remove(&TimerPosition(old.due, id.clone()));
            self.timers.remove(id);
        }
        if let Some(timer) = timer {
            self.by_due.insert(TimerPosition(timer.due, id.clone()));
            self.timers.insert(id.clone(), (key.clone(), timer));
        }
    }

    pub(super) fn survey(&self, asker: Fence, expiry: Expiry, now: Duration) -> Survey {
        let time_left = expiry(asker).unwrap_or_default().saturating_sub(now);
        let (mut survey, mut lapsed) = (Survey { time_left, ..Survey::default() }, BTreeSet::new());
        for (&fence, standing) in &self.hosts {
            if standing.willingness != Willingness::Gone
                && expiry(fence).is_some_and(|at| at >= now)
            {
                *survey.hosts.entry(standing.clone()).or_default() += 1;
            }
        }
        for partition in (0..PARTITIONS).map(Partition) {
            let (fence, version) =
                self.partitions.get(&partition).cloned().unwrap_or((Fence(0), None));
            match expiry(fence) {
                None => survey.free.push((partition, fence, version)),
                Some(_) if fence == asker => survey.own.push(partition),
                Some(at) => lapsed.extend((at < now).then_some(fence)),
            }
        }
        survey.lapsed.extend(lapsed.into_iter().map(|fence| Lease { fence, has_lapsed: true }));
        survey
    }
}
