//! What a lane asks of its shard, and what it gets back. `redis/lane.lua` and `shard.rs` are
//! the two implementations.

use bytes::Bytes;
use prost::Message;

use crate::Topic;

/// A time or a span, on the shard's clock or the lane's own.
pub type Micros = i64;

/// A shard tells the time in whole milliseconds, so the true time may be this much later.
pub const CLOCK_GRAIN: Micros = 999;

/// Names one broker for as long as its process lives.
pub type Origin = u64;

/// An entry's place in a topic's stream: when it was stored, in milliseconds, and a tie-breaker.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position(pub u64, pub u64);

#[derive(Debug)]
pub enum Request {
    Subscribe(Vec<Topic>),
    Unsubscribe(Vec<Topic>),
    /// Runs atomically, and only if the caller's epoch is the shard's.
    Call(Caller, Op),
}

/// How a shard tells that it has lost something, as a replica that is promoted may have. It keeps the
/// number of each origin's last call. A replica has all that came before any call that it has.
#[derive(Clone, Debug, Default)]
pub struct Caller {
    pub origin: Origin,
    pub epoch: String,
    /// Counts the origin's calls.
    pub number: u64,
    /// The last call that it knows to have been carried out in this epoch, or 0.
    pub confirmed: u64,
}

#[derive(Debug)]
pub enum Op {
    /// Updates the caller's standing, and asks how the roster has changed since a time.
    Probe {
        standing: Standing,
        since: Micros,
        /// Origins to list as missing, unless they have joined this epoch.
        absent: Vec<Origin>,
    },
    /// Adds each record to its topic's stream, and publishes it.
    Append(Vec<(Topic, Bytes)>),
    Forget(Vec<Forgotten>),
    /// Asks for what each stream has after a position.
    Read(Vec<(Topic, Position)>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Standing {
    /// It has history that it has yet to store again in this epoch.
    Restoring,
    Restored,
    /// It has stored everything, and will publish no more.
    Leaving,
}

/// Entries to delete ahead of their time, and the tombstone to keep and publish in their place.
#[derive(Debug)]
pub struct Forgotten {
    pub topic: Topic,
    pub positions: Vec<Position>,
    pub tombstone: Bytes,
}

#[derive(Debug)]
pub struct Reply {
    /// Rounded down to a millisecond.
    pub now: Micros,
    /// Changes when the shard has lost something, in a restart, a flush or a failover. It starts with a
    /// number that rises each time, and a dash.
    pub epoch: String,
    /// When the epoch began.
    pub born: Micros,
    pub outcome: Outcome,
}

#[derive(Debug)]
pub enum Outcome {
    /// The call's epoch was not the shard's, and nothing was done.
    Stale,
    /// The shard is out of memory, and nothing was done.
    Full,
    Probed {
        joined: Vec<(Origin, Micros)>,
        gone: Vec<Origin>,
        /// Those who have gone without leaving, or have never joined.
        missing: Vec<Origin>,
    },
    Appended(Vec<Position>),
    Forgot,
    /// One for each of the first topics asked for, as far as the reply had room.
    Read(Vec<Page>),
}

#[derive(Debug, Default)]
pub struct Page {
    pub tombstones: Vec<Bytes>,
    pub entries: Vec<(Position, Bytes)>,
    /// Whether the stream has no more.
    pub complete: bool,
}

/// One server's messages on a topic, or with none a tombstone: word that this origin's batches up to
/// `sequence` can no longer be read.
#[derive(Clone, PartialEq, Message)]
pub struct Record {
    #[prost(fixed64, tag = "1")]
    pub origin: Origin,
    /// Counts the origin's batches in this lane.
    #[prost(uint64, tag = "2")]
    pub sequence: u64,
    /// The origin's batch before this one on the topic, or 0.
    #[prost(uint64, tag = "3")]
    pub previous: u64,
    /// How long ago it was published. Ages need no agreement between nodes' clocks.
    #[prost(int64, tag = "4")]
    pub age: Micros,
    #[prost(string, tag = "5")]
    pub from: String,
    #[prost(bytes = "bytes", repeated, tag = "6")]
    pub messages: Vec<Bytes>,
    /// How long before it the `previous` batch was published, or 0.
    #[prost(int64, tag = "7")]
    pub interval: Micros,
}

/// What the shard puts between its time and a record. It tells our payloads from other people's.
pub const SEPARATOR: &[u8] = b" outrigger/1 ";

impl Record {
    /// Reads a record that a shard has stamped. Gives when it was published, on the shard's clock.
    pub fn parse(stamped: &Bytes) -> Option<(Micros, Self)> {
        let digits = stamped.iter().take_while(|byte| byte.is_ascii_digit()).count();
        let stored: Micros = std::str::from_utf8(&stamped[..digits]).ok()?.parse().ok()?;
        let record = stamped[digits..].strip_prefix(SEPARATOR)?;
        let record = Self::decode(stamped.slice_ref(record)).ok().filter(|it| it.sequence > 0)?;
        Some((stored.saturating_sub(record.age), record))
    }
}
