//! What a side reports after each tick: log lines, and counts for the metrics.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::time::Duration;

use crate::kernel::{Level, Log};

/// Why a message from the other side, or for it, did not reach a handler.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum DropReason {
    /// It broke a limit or an `accepts`, or named something that its sender may not use.
    Refused,
    OverRate,
    /// No handler was there for it.
    Unheard,
    /// Its player had left, or its remote was gone.
    Gone,
    /// It was unreliable, and its player was not reading fast enough. Only a driver can tell.
    Congested,
}

impl DropReason {
    pub const ALL: [Self; 5] =
        [Self::Refused, Self::OverRate, Self::Unheard, Self::Gone, Self::Congested];

    pub fn label(self) -> &'static str {
        match self {
            Self::Refused => "refused",
            Self::OverRate => "over_rate",
            Self::Unheard => "unheard",
            Self::Gone => "gone",
            Self::Congested => "congested",
        }
    }
}

/// What the matchmaker has seen on one server.
#[derive(Debug)]
pub enum QueueEvent {
    Waiting {
        queue: String,
        tickets: u32,
        players: u32,
        longest: Duration,
    },
    Ended {
        queue: String,
        status: String,
        waited: Duration,
    },
    /// A ticket that was made at `since` has been sent to a match `at` this time. Both are Unix times.
    Matched {
        players: Vec<String>,
        server: String,
        since: Duration,
        at: Duration,
    },
}

#[derive(Debug, Default)]
pub struct Report {
    pub logs: Vec<Log>,
    /// Uncaught errors, whether or not `logs` had room for them.
    pub errors: u64,
    pub dropped: BTreeMap<DropReason, u64>,
    pub queues: Vec<QueueEvent>,
}

impl From<Log> for Report {
    fn from(log: Log) -> Self {
        Self { logs: vec![log], ..Self::default() }
    }
}

impl Report {
    pub fn is_empty(&self) -> bool {
        self.logs.is_empty()
            && self.errors == 0
            && self.dropped.is_empty()
            && self.queues.is_empty()
    }

    pub fn first_error(&self) -> Option<&str> {
        self.logs.iter().find(|log| log.level == Level::Error).map(|log| &*log.text)
    }
}

/// The messages that have been dropped since the last report.
#[derive(Default)]
pub struct Drops(RefCell<BTreeMap<DropReason, u64>>);

impl Drops {
    pub fn count(&self, reason: DropReason) {
        *self.0.borrow_mut().entry(reason).or_default() += 1;
    }

    pub fn take(&self) -> BTreeMap<DropReason, u64> {
        self.0.take()
    }
}
