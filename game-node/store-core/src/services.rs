//! What the database keeps for services: their keys' data, who owns those, timers, and answers.
//!
//! Each key belongs to one of [`PARTITIONS`], and each partition to at most one host's lease. A host
//! writes only in commits under that lease, so one that has lost its partitions can write nothing.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use bytes::Bytes;
use outrigger_storable::Snapshot;
use sha2::{Digest, Sha256};

use crate::names::{Fence, Key, Lease, check_lengths};

pub const PARTITIONS: u32 = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Partition(pub u32);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ServiceKey {
    pub service: String,
    pub key: String,
}

impl ServiceKey {
    pub fn new(service: String, key: String) -> Result<Self, String> {
        check_lengths("service", &service, &key).map(|()| Self { service, key })
    }

    /// Timers are stored with it, so this hash can never change.
    pub fn partition(&self) -> Partition {
        let mut hash = crc32fast::Hasher::new();
        [&self.service, "\0", &self.key].iter().for_each(|it| hash.update(it.as_bytes()));
        Partition(hash.finalize() % PARTITIONS)
    }
}

impl fmt::Display for ServiceKey {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:?} in the service {:?}", self.key, self.service)
    }
}

/// Names one call of a service's method, however often it is sent or run.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct ServiceCallId(pub String);

impl ServiceCallId {
    /// The id of a call that this one leads to. A second run of this one gives it the same id.
    pub fn derive(&self, steps: &[&str]) -> Self {
        let mut hash = Sha256::new();
        for text in [&*self.0].iter().chain(steps) {
            hash.update((text.len() as u64).to_le_bytes());
            hash.update(text);
        }
        Self(format!("{:.32x}", hash.finalize()))
    }
}

/// A call that the database keeps until it has been run.
#[derive(Clone, Debug, PartialEq)]
pub struct Timer {
    pub method: String,
    /// A JSON list.
    pub arguments: Bytes,
    /// Since the Unix epoch.
    pub due: Duration,
    /// How often it has failed.
    pub tries: u32,
    /// Whether it is a server's call, saved with that server's sessions in case the server dies.
    pub is_saved_call: bool,
    pub refund: Option<Refund>,
}

impl Timer {
    /// About how many bytes its row takes.
    pub fn size(&self) -> usize {
        self.arguments.len() + self.refund.as_ref().map_or(0, |it| it.json.len())
    }
}

/// A letter that is sent if a call fails, to give back what was paid for it.
#[derive(Clone, Debug, PartialEq)]
pub struct Refund {
    pub to: Key,
    pub json: Bytes,
}

/// The answer to a call, kept so that a repeat can be given it.
#[derive(Clone, Debug, PartialEq)]
pub struct Recorded {
    pub answer: Bytes,
    /// It is kept this long, and for as long as there is a timer whose id is `root`.
    pub keep: Duration,
    pub root: ServiceCallId,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Willingness {
    Gone,
    /// It holds partitions only while no host is willing.
    Reluctant,
    /// It has no share beside willing hosts of another version, and takes only what is left to its own.
    Canary,
    Willing,
}

/// What a host says of itself to the others.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Standing {
    /// The game's.
    pub version: String,
    pub willingness: Willingness,
}

/// The part of a commit that concerns services.
#[derive(Clone, Debug, Default)]
pub struct ServiceChanges {
    pub standing: Option<Standing>,
    /// Each is taken if it still has this fence, which was found to have no lease.
    pub take: BTreeMap<Partition, Fence>,
    /// Each is left to any host, or to those that run this version.
    pub free: BTreeMap<Partition, Option<String>>,
    pub keys: BTreeMap<ServiceKey, KeyChanges>,
}

#[derive(Clone, Debug, Default)]
pub struct KeyChanges {
    /// If it is `nil`, the key is removed.
    pub data: Option<Snapshot>,
    pub answers: BTreeMap<ServiceCallId, Recorded>,
    /// `None` removes a timer, if it is this key's.
    pub timers: BTreeMap<ServiceCallId, Option<Timer>>,
}

impl KeyChanges {
    /// About how many bytes each of its rows takes.
    pub fn sizes(&self) -> impl Iterator<Item = usize> + Clone {
        let answers = self.answers.values().map(|it| it.answer.len());
        let timers = self.timers.values().map(|it| it.as_ref().map_or(0, Timer::size));
        self.data.iter().map(Snapshot::size).chain(answers).chain(timers)
    }
}

/// The partitions and their hosts, as one of those sees them.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Survey {
    /// How much longer the host's own lease is sure to last.
    pub time_left: Duration,
    /// How many hosts with a running lease have each standing.
    pub hosts: BTreeMap<Standing, u32>,
    pub own: Vec<Partition>,
    /// Those that no lease has, each with its fence and the version that it was left to.
    pub free: Vec<(Partition, Fence, Option<String>)>,
    /// The leases that have partitions, and have lapsed.
    pub lapsed: Vec<Lease>,
}

/// Timers are read in this order.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct TimerPosition(pub Duration, pub ServiceCallId);

/// What the database has of a call.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Recalled {
    pub answer: Option<Bytes>,
    pub timer: Option<Timer>,
}
