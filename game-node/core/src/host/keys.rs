//! The keys that are awake, each with its data and its queue of calls.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Instant;

use bytes::Bytes;
use outrigger_runtime::{Data, KeyNumber};
use outrigger_store_core::{Partition, ServiceCallId, ServiceKey};

/// How many calls may wait for one key.
pub const MAX_QUEUED: usize = 4096;
/// How many keys one query reads.
const LOAD_PAGE: usize = 256;

pub struct Key {
    pub name: ServiceKey,
    pub partition: Partition,
    /// As the last call has left it, whether or not that is saved yet.
    pub data: Option<Data>,
    pub queue: VecDeque<ServiceCallId>,
    pub running: Option<ServiceCallId>,
    is_loaded: bool,
    /// Whether it is in line for a turn.
    is_ready: bool,
    used: Instant,
}

#[derive(Default)]
pub struct Keys {
    numbers: BTreeMap<ServiceKey, KeyNumber>,
    all: BTreeMap<KeyNumber, Key>,
    last_number: u64,
    /// Keys take turns, so that a busy one holds up no other.
    ready: VecDeque<KeyNumber>,
    running: BTreeSet<KeyNumber>,
    unloaded: Vec<KeyNumber>,
}

impl Key {
    pub fn is_idle(&self) -> bool {
        self.queue.is_empty() && self.running.is_none()
    }
}

impl Keys {
    pub fn len(&self) -> usize {
        self.all.len()
    }

    pub fn get(&self, number: KeyNumber) -> Option<&Key> {
        self.all.get(&number)
    }

    pub fn queued(&self, name: &ServiceKey) -> usize {
        self.numbers.get(name).map_or(0, |number| self.all[number].queue.len())
    }

    /// The keys that have a method running.
    pub fn running(&self) -> impl Iterator<Item = (KeyNumber, &Key)> {
        self.running.iter().map(|number| (*number, &self.all[number]))
    }

    pub fn has_turns(&self) -> bool {
        !self.ready.is_empty()
    }

    pub fn enqueue(&mut self, name: &ServiceKey, call: ServiceCallId, now: Instant) {
        let number = self.numbers.get(name).copied().unwrap_or_else(|| self.wake(name, now));
        self.change(number, |key| {
            key.queue.push_back(call);
            key.used = now;
        });
    }

    /// Returns whether the call was waiting in the key's queue.
    pub fn withdraw(&mut self, name: &ServiceKey, call: &ServiceCallId) -> bool {
        let key = self.numbers.get(name).and_then(|number| self.all.get_mut(number));
        key.and_then(|key| key.queue.remove(key.queue.iter().position(|it| it == call)?)).is_some()
    }

    /// The next keys to read from the database.
    pub fn take_unloaded(&mut self) -> Option<(Vec<KeyNumber>, Vec<ServiceKey>)> {
        let numbers = self.unloaded.drain(..self.unloaded.len().min(LOAD_PAGE));
        let page: (Vec<_>, _) =
            numbers.filter_map(|it| Some((it, self.all.get(&it)?.name.clone()))).unzip();
        (!page.0.is_empty()).then_some(page)
    }

    /// With `None`, the read has failed and is to be made again.
    pub fn hear_loaded(&mut self, numbers: Vec<KeyNumber>, found: Option<Vec<Option<Bytes>>>) {
        let Some(found) = found else { return self.unloaded.extend(numbers) };
        for (number, json) in numbers.into_iter().zip(found) {
            self.change(number, |key| (key.data, key.is_loaded) = (json.map(Data::Json), true));
        }
    }

    /// Gives the key whose turn it is, and its next call, which now counts as running. A key for which
    /// `may_run` does not hold loses its turn.
    pub fn begin_turn(
        &mut self,
        may_run: impl Fn(Partition) -> bool,
    ) -> Option<(KeyNumber, ServiceCallId)> {
        loop {
            let number = self.ready.pop_front()?;
            let Some(key) = self.all.get_mut(&number).filter(|key| may_run(key.partition)) else {
                continue;
            };
            (key.is_ready, key.running) = (false, key.queue.pop_front());
            if let Some(call) = key.running.clone() {
                self.running.insert(number);
                return Some((number, call));
            }
        }
    }

    /// Gives the call that was running.
    pub fn end_turn(&mut self, number: KeyNumber, data: Option<Data>) -> Option<ServiceCallId> {
        self.running.remove(&number);
        self.change(number, |key| {
            if let Some(data) = data {
                key.data = Some(data).filter(|it| !matches!(it, Data::Snapshot(it) if it.is_nil()));
            }
            key.running.take()
        })?
    }

    /// Puts the call that was running back at the head of its queue.
    pub fn repeat_turn(&mut self, number: KeyNumber) -> Option<ServiceCallId> {
        let call = self.end_turn(number, None)?;
        self.change(number, |key| key.queue.push_front(call.clone()));
        Some(call)
    }

    /// Forgets what a key's calls have changed, and reads it again. It must have none running.
    pub fn reload(&mut self, name: &ServiceKey) -> Option<KeyNumber> {
        let number = *self.numbers.get(name)?;
        let old = self.remove(number)?;
        old.queue.into_iter().for_each(|call| self.enqueue(name, call, old.used));
        Some(number)
    }

    /// The keys with no call, longest unused first, each with when it last had one.
    pub fn idle(&self) -> Vec<(Instant, KeyNumber)> {
        let idle = self.all.iter().filter(|(_, key)| key.is_idle());
        let mut idle = Vec::from_iter(idle.map(|(number, key)| (key.used, *number)));
        idle.sort();
        idle
    }

    pub fn of_partitions(&self, partitions: &BTreeSet<Partition>) -> Vec<KeyNumber> {
        self.all
            .iter()
            .filter(|(_, key)| partitions.contains(&key.partition))
            .map(|(number, _)| *number)
            .collect()
    }

    pub fn remove(&mut self, number: KeyNumber) -> Option<Key> {
        self.running.remove(&number);
        self.all.remove(&number).inspect(|key| _ = self.numbers.remove(&key.name))
    }

    fn wake(&mut self, name: &ServiceKey, used: Instant) -> KeyNumber {
        self.last_number += 1;
        let (number, (data, queue, running, is_loaded, is_ready)) =
            (KeyNumber(self.last_number), Default::default());
        let key = Key {
            name: name.clone(),
            partition: name.partition(),
            data,
            queue,
            running,
            is_loaded,
            is_ready,
            used,
        };
        self.numbers.insert(name.clone(), number);
        self.all.insert(number, key);
        self.unloaded.push(number);
        number
    }

    /// Puts the key in line for a turn, if the change has made it ready for one.
    fn change<T>(&mut self, number: KeyNumber, change: impl FnOnce(&mut Key) -> T) -> Option<T> {
        let key = self.all.get_mut(&number)?;
        let result = change(key);
        if key.is_loaded && key.running.is_none() && !key.queue.is_empty() && !key.is_ready {
            key.is_ready = true;
            self.ready.push_back(number);
        }
        Some(result)
    }
}
