//! One lane's data, kept as `redis/lane.lua` keeps it. The simulation runs against this too.

use std::collections::{BTreeMap, HashMap};
use std::ops::Bound;

use bytes::Bytes;

use crate::Topic;
use crate::lane::{
    Forgotten, HISTORY, Micros, Op, Origin, Outcome, PAGE_BYTES, Page, Position, ROSTER_LEASE,
    Reply, SEPARATOR, Standing,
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
    streams: HashMap<Topic, Stream>,
    roster: BTreeMap<Origin, Member>,
    /// When each origin was listed as missing.
    missing: BTreeMap<Origin, Micros>,
}

impl Shard {
    /// Returns the reply, and what to publish before sending it.
    pub fn call(&mut self, now: Micros, epoch: &str, op: Op) -> (Reply, Vec<(Topic, Bytes)>) {
        let (current, born) =
            self.epoch.get_or_insert_with(|| (format!("epoch-{now}"), now)).clone();
        let mut published = Vec::new();
        let outcome = match op {
            _ if epoch != current => Outcome::Stale,
            Op::Probe { origin, standing, since, absent } => {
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
            Op::Forget { origin, topics } => {
                published.extend(topics.into_iter().map(|it| self.forget(now, origin, it)));
                Outcome::Forgot
            }
            Op::Read(reads) => Outcome::Read(self.read(now, reads)),
        };
        (Reply { now, epoch: current, born, outcome }, published)
    }

    /// What a replica is once it has been promoted.
    #[cfg(test)]
    pub fn promoted(self) -> Self {
        Self { streams: self.streams, ..Self::default() }
    }

    fn probe(&mut self, now: Micros, origin: Origin, standing: Standing, since: Micros) -> Outcome {
        self.streams.retain(|_, stream| now - stream.written <= HISTORY);
        self.roster.retain(|_, member| member.gone.is_none_or(|gone| now - gone <= HISTORY));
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

fn oldest(now: Micros) -> Position {
    Position((now - HISTORY).max(0) as u64 / 1000, 0)
}

fn stamp(now: Micros, record: &[u8]) -> Bytes {
    [now.to_string().as_bytes(), SEPARATOR, record].concat().into()
}
