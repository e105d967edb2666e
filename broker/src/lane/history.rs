//! The publishing half of a lane: what is waiting to be stored, and what is kept to be stored again.

use std::collections::{BTreeMap, HashMap, VecDeque};

use bytes::Bytes;
use prost::Message;

use super::{Forgotten, HISTORY, Micros, Op, Origin, Position, Record};
use crate::Topic;

/// A call takes no more batches once it has this many bytes or entries.
const CALL_BYTES: usize = 512 << 10;
const CALL_ENTRIES: usize = 500;
/// Past this many topics with a tombstone, new batches wait for some to expire.
const MAX_TOMBSTONES: usize = 100_000;

struct Batch {
    topic: Topic,
    sequence: u64,
    /// With no age. One buffer takes about half the memory of the messages that it was made from.
    record: Box<[u8]>,
    published: Micros,
    /// When it was first sent, and then when it was first stored. It expires `HISTORY` later.
    clock_started: Option<Micros>,
    /// Where it was last stored, once it has been.
    position: Option<Position>,
    bytes: usize,
}

/// Stands for the batches on a topic that were dropped before their time.
#[derive(Default)]
struct Tombstone {
    sequence: u64,
    published: Micros,
    /// Entries that are still to be deleted.
    positions: Vec<Position>,
    /// When the shard first had it as it is now. It expires `HISTORY` later.
    stored: Option<Micros>,
}

pub struct History {
    origin: Origin,
    /// The most bytes of stored batches to keep. The shard keeps no more of them than this does.
    capacity: usize,
    sequence: u64,
    /// Oldest first. Those that have never been stored come last.
    batches: VecDeque<Batch>,
    /// How many of the batches the shard has in this epoch.
    in_epoch: usize,
    /// Each topic's newest batch, and when it was published.
    newest: HashMap<Topic, (u64, Micros)>,
    kept_bytes: usize,
    waiting_bytes: usize,
    /// Those that the shard has in this epoch, and those that it must be given.
    tombstones: HashMap<Topic, Tombstone>,
    unsent_tombstones: BTreeMap<Topic, Tombstone>,
}

/// About how many bytes a batch takes while it waits or is kept.
pub fn weight(topic: &str, messages: &[Bytes]) -> usize {
    512 + topic.len() + messages.iter().map(|message| 64 + message.len()).sum::<usize>()
}

impl History {
    pub fn new(origin: Origin, capacity: usize) -> Self {
        Self {
            origin,
            capacity,
            sequence: 0,
            batches: VecDeque::new(),
            in_epoch: 0,
            newest: HashMap::new(),
            kept_bytes: 0,
            waiting_bytes: 0,
            tombstones: HashMap::new(),
            unsent_tombstones: BTreeMap::new(),
        }
    }

    pub fn push(&mut self, now: Micros, topic: Topic, from: &str, messages: Vec<Bytes>) {
        self.sequence += 1;
        let before = self.newest.insert(topic.clone(), (self.sequence, now));
        let (previous, interval) = before.map_or((0, 0), |(it, at)| (it, (now - at).max(1)));
        let bytes = weight(&topic, &messages);
        let (origin, sequence, from) = (self.origin, self.sequence, from.to_owned());
        let record = Record { origin, sequence, previous, age: 0, from, messages, interval };
        let record = record.encode_to_vec().into();
        self.waiting_bytes += bytes;
        let batch = Batch {
            topic,
            sequence,
            record,
            published: now,
            clock_started: None,
            position: None,
            bytes,
        };
        self.batches.push_back(batch);
    }

    /// The weight of the batches that have never been stored.
    pub fn waiting_bytes(&self) -> usize {
        self.waiting_bytes
    }

    /// Whether the shard has, in this epoch, all that it may have had in an earlier one.
    pub fn is_restored(&self) -> bool {
        self.unsent_tombstones.is_empty()
            && self.batches.get(self.in_epoch).is_none_or(|next| next.clock_started.is_none())
    }

    pub fn is_flushed(&self) -> bool {
        self.unsent_tombstones.is_empty() && self.in_epoch == self.batches.len()
    }

    pub fn start_epoch(&mut self) {
        self.in_epoch = 0;
        self.unsent_tombstones.extend(self.tombstones.drain());
    }

    /// The next write. Tombstones go first, so that a reader meets them before any later batch.
    pub fn next_op(&mut self, now: Micros) -> Option<Op> {
        if !self.unsent_tombstones.is_empty() {
            return Some(self.forget_op(now));
        }
        let is_crowded = self.tombstones.len() >= MAX_TOMBSTONES;
        let (mut entries, mut bytes) = (Vec::new(), 0);
        for batch in self.batches.range_mut(self.in_epoch..).take(CALL_ENTRIES) {
            if bytes >= CALL_BYTES || (is_crowded && batch.clock_started.is_none()) {
                break;
            }
            bytes += batch.bytes;
            batch.clock_started.get_or_insert(now);
            // Protobuf reads two encodings in a row as one record.
            let age = Record { age: now - batch.published, ..Record::default() }.encode_to_vec();
            entries.push((batch.topic.clone(), [&batch.record[..], &age].concat().into()));
        }
        (!entries.is_empty()).then_some(Op::Append(entries))
    }

    pub fn appended(&mut self, now: Micros, positions: Vec<Position>) {
        for (batch, position) in self.batches.range_mut(self.in_epoch..).zip(positions) {
            if batch.position.replace(position).is_none() {
                batch.clock_started = Some(now);
                self.waiting_bytes -= batch.bytes;
                self.kept_bytes += batch.bytes;
            }
            self.in_epoch += 1;
        }
    }

    pub fn forgot(&mut self, now: Micros) {
        for _ in 0..CALL_ENTRIES {
            let Some((topic, mut tombstone)) = self.unsent_tombstones.pop_first() else { return };
            tombstone.positions = Vec::new();
            tombstone.stored.get_or_insert(now);
            self.tombstones.insert(topic, tombstone);
        }
    }

    /// Drops what is too old, and what there is no room for. No call may be in flight.
    pub fn trim(&mut self, now: Micros) {
        let is_old = |batch: &Batch| batch.clock_started.is_some_and(|start| now - start > HISTORY);
        // Trimming a little more than is needed lets one call forget many batches.
        let over = self.kept_bytes > self.capacity;
        let keep = if over { self.capacity - self.capacity / 16 } else { self.capacity };
        while let Some(batch) = self.batches.pop_front_if(|it| is_old(it) || self.kept_bytes > keep)
        {
            self.in_epoch = self.in_epoch.saturating_sub(1);
            match batch.position {
                Some(_) => self.kept_bytes -= batch.bytes,
                None => self.waiting_bytes -= batch.bytes,
            }
            if self.newest.get(&batch.topic).is_some_and(|(it, _)| *it == batch.sequence) {
                self.newest.remove(&batch.topic);
            }
            // Whoever misses a batch that was stored and has grown old knows it by the time alone.
            // One that has gone unanswered for so long is not sent again, since subscribers no longer
            // remember whether they have had it.
            if batch.position.is_none() || !is_old(&batch) {
                self.bury(batch);
            }
        }
    }

    /// Drops old tombstones. This looks at them all, so it is for calling now and then.
    pub fn sweep(&mut self, now: Micros) {
        self.tombstones
            .retain(|_, tombstone| tombstone.stored.is_none_or(|at| now - at <= HISTORY));
    }

    fn bury(&mut self, batch: Batch) {
        self.tombstones.remove(&batch.topic);
        let tombstone = self.unsent_tombstones.entry(batch.topic).or_default();
        tombstone.positions.extend(batch.position);
        (tombstone.sequence, tombstone.published) = (batch.sequence, batch.published);
        tombstone.stored = None;
    }

    fn forget_op(&self, now: Micros) -> Op {
        let topics = self.unsent_tombstones.iter().take(CALL_ENTRIES).map(|(topic, tombstone)| {
            let (origin, sequence, age) =
                (self.origin, tombstone.sequence, now - tombstone.published);
            Forgotten {
                topic: topic.clone(),
                positions: tombstone.positions.clone(),
                tombstone: Record { origin, sequence, age, ..Record::default() }
                    .encode_to_vec()
                    .into(),
            }
        });
        Op::Forget(topics.collect())
    }
}
