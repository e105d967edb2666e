//! One lane's data, kept as `redis/lane.lua` keeps it. The simulation runs against this too.

use std::collections::{BTreeMap, HashMap};
use std::ops::Bound;

use bytes::Bytes;

use crate::Topic;
use crate::lane::{
    CLOCK_GRAIN, Caller, Forgotten, HISTORY, Micros, Op, Origin, Outcome, PAGE_BYTES, Page,
    Position, ROSTER_LEASE, Reply, SEPARATOR, Standing,
};

#[derive(Clone, Default)]
struct Stream {
    last: Position,
    entries: BTreeMap<Position, Bytes>,
    tombstones: BTreeMap<Origin, Bytes>,
    written: Micros,
}

#[derive(Clone, Copy)]
struct Member {
    joined: Micros,
    renewed: Micros,
    gone: Option<Micros>,
}

#[derive(Clone, Default)]
pub struct Shard {
    /// Its name and when it began. The next call starts one if there is none.
    epoch: Option<(String, Micros)>,
    /// The number of each origin's last call.
    calls: HashMap<Origin, u64>,
    streams: HashMap<Topic, Stream>,
    roster: BTreeMap<Origin, Member>,
    /// When each origin was listed as missing.
    missing: BTreeMap<Origin, Micros>,
    /// As a Redis is that has reached its `maxmemory`.
    pub is_full: bool,
}

impl Shard {
    /// Returns the reply, and what to publish before sending it.
    pub fn call(&mut self, now: Micros, caller: &Caller, op: Op) -> (Reply, Vec<(Topic, Bytes)>) {
        let (now, origin) = (now - now % 1000, caller.origin);
        let (current, born) = self.epoch_for(now, caller);
        let mut published = Vec::new();
        let outcome = match op {
            _ if caller.epoch != current => Outcome::Stale,
            Op::Append(_) if self.is_full => Outcome::Full,
            Op::Probe { standing, since, absent } => {
                for origin in absent.into_iter().filter(|it| !self.roster.contains_key(it)) {
                    self.missing.entry(origin).or_insert(now);
                }
                self.probe(now, origin, standing, since)
            }
            Op::Append(records) => {
                published.extend(
                    records.into_iter().map(|(topic, record)| (topic, stamp(now, &record))),
                );
                Outcome::Appended(
                    published.iter().map(|(topic, it)| self.append(now, topic, it)).collect(),
                )
            }
            Op::Forget(topics) => {
                published.extend(topics.into_iter().map(|it| self.forget(now, origin, it)));
                Outcome::Forgot
            }
            Op::Read(reads) => Outcome::Read(self.read(now, reads)),
        };
        if !matches!(outcome, Outcome::Stale | Outcome::Full) {
            let last = self.calls.entry(origin).or_default();
            *last = caller.number.max(*last);
        }
        (Reply { now, epoch: current, born, outcome }, published)
    }

    /// Starts a new epoch if the caller has seen what this shard does not have.
    fn epoch_for(&mut self, now: Micros, caller: &Caller) -> (String, Micros) {
        let seen = generation(&caller.epoch).unwrap_or_default();
        let is_whole = |(epoch, _): &(String, Micros)| match *epoch == caller.epoch {
            true => self.calls.get(&caller.origin).copied().unwrap_or_default() >= caller.confirmed,
            false => generation(epoch).is_none_or(|it| it > seen),
        };
        let epoch = self.epoch.take().filter(is_whole).unwrap_or_else(|| {
            (self.calls, self.roster, self.missing) = Default::default();
            (format!("{}-{}:{now}", seen + 1, caller.origin), now)
        });
        self.epoch.insert(epoch).clone()
    }

    fn probe(&mut self, now: Micros, origin: Origin, standing: Standing, since: Micros) -> Outcome {
        self.streams.retain(|_, stream| now - stream.written <= HISTORY);
        let long_gone =
            self.roster.extract_if(.., |_, it| it.gone.is_some_and(|gone| now - gone > HISTORY));
        long_gone.for_each(|(origin, _)| _ = self.calls.remove(&origin));
        self.missing.retain(|_, since| now - *since <= HISTORY);
        for (&origin, member) in &mut self.roster {
            if member.gone.is_none() && now - member.renewed > ROSTER_LEASE {
                member.gone = Some(now);
                self.missing.insert(origin, now);
            }
        }
        if standing != Standing::Restoring {
            self.missing.remove(&origin);
            let present = self.roster.get(&origin).filter(|member| member.gone.is_none());
            let joined = present.map_or(now, |member| member.joined);
            let gone = (standing == Standing::Leaving).then_some(now);
            self.roster.insert(origin, Member { joined, renewed: now, gone });
        }
        let members = || self.roster.iter().map(|(origin, member)| (*origin, *member));
        Outcome::Probed {
            joined: members()
                .filter(|(_, it)| it.joined >= since)
                .map(|(id, it)| (id, it.joined))
                .collect(),
            gone: members().filter(|(_, it)| it.gone >= Some(since)).map(|(id, _)| id).collect(),
            missing: self
                .missing
                .iter()
                .filter(|(_, at)| **at >= since)
                .map(|(id, _)| *id)
                .collect(),
        }
    }

    fn append(&mut self, now: Micros, topic: &Topic, stamped: &Bytes) -> Position {
        let stream = self.streams.entry(topic.clone()).or_default();
        stream.last =
            Position(now as u64 / 1000, 0).max(Position(stream.last.0, stream.last.1 + 1));
        stream.entries.insert(stream.last, stamped.clone());
        stream.written = now;
        while let Some(old) = stream.entries.first_entry().filter(|it| *it.key() < oldest(now)) {
            old.remove();
        }
        stream.last
    }

    fn forget(&mut self, now: Micros, origin: Origin, forgotten: Forgotten) -> (Topic, Bytes) {
        let stream = self.streams.entry(forgotten.topic.clone()).or_default();
        for position in &forgotten.positions {
            stream.entries.remove(position);
        }
        let stamped = stamp(now, &forgotten.tombstone);
        stream.tombstones.insert(origin, stamped.clone());
        stream.written = now;
        (forgotten.topic, stamped)
    }

    fn read(&self, now: Micros, reads: Vec<(Topic, Position)>) -> Vec<Page> {
        let mut bytes = 0;
        let pages = reads.into_iter().map_while(|(topic, after)| {
            let mut page = (bytes < PAGE_BYTES).then(Page::default)?;
            if let Some(stream) = self.streams.get(&topic) {
                page.tombstones.extend(stream.tombstones.values().cloned());
                let later = stream
                    .entries
                    .range((Bound::Excluded(after.max(oldest(now))), Bound::Unbounded));
                for (position, entry) in later {
                    bytes += entry.len();
                    page.entries.push((*position, entry.clone()));
                    if bytes >= PAGE_BYTES {
                        break;
                    }
                }
            }
            page.complete = bytes < PAGE_BYTES;
            Some(page)
        });
        pages.collect()
    }
}

fn generation(epoch: &str) -> Option<u64> {
    epoch.split_once('-')?.0.parse().ok()
}

fn oldest(now: Micros) -> Position {
    Position((now - HISTORY).max(0) as u64 / 1000, 0)
}

fn stamp(now: Micros, record: &[u8]) -> Bytes {
    [(now + CLOCK_GRAIN).to_string().as_bytes(), SEPARATOR, record].concat().into()
}
