//! What a database must be able to do.
//!
//! Each operation takes effect at one instant, and is one round trip however many keys it names, unless
//! it has very many bytes. Each may also be repeated, or arrive long after it was given up, and do no harm.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;

use crate::{
    BoardChange, Commit, Fence, Found, Key, KeyChanges, Letter, MailQuery, Obstacle, Query, Refusal,
};

/// How long a node's leases last after a renewal, by the database's clock. With the keeper's grace,
/// it is short enough for `onAdmit` to outwait a dead server.
pub const LEASE_TIME: Duration = Duration::from_secs(6);

const ROW_TIME: Duration = Duration::from_millis(2);
const MEBIBYTE_TIME: Duration = Duration::from_millis(500);

/// A random number that stands for one run of a node in the database.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct KeeperId(pub i64);

/// Numbers a lease's commits, and likewise its lockings. The database acts only on a number that is
/// greater than the last it saw, which makes a repeat and a straggler harmless.
#[derive(Clone, Copy, Debug)]
pub struct Turn {
    pub fence: Fence,
    pub number: i64,
}

#[derive(Clone, Debug)]
pub enum Operation {
    /// Makes this many leases, and renews the rest for [`LEASE_TIME`]. Gives the new ones
    /// as [`Outcome::Leases`].
    Open(KeeperId, usize),
    /// Makes all the node's leases last this much longer. Gives them as [`Outcome::Leases`].
    Renew(KeeperId, Duration),
    /// Ends some of the node's own leases, which frees their keys.
    Retire(KeeperId, Vec<Fence>),
    /// Ends those of other nodes' leases that have still not been renewed.
    Revoke(Vec<Fence>),
    /// Gives [`Outcome::Values`].
    Read(BTreeSet<Key>),
    /// Unlocks `free`, and locks those of `take` that no lease has. Gives [`Outcome::Grants`].
    Lock { turn: Turn, take: BTreeSet<Key>, free: BTreeSet<Key> },
    /// Gives [`Outcome::Committed`] or [`Outcome::Refused`], and the same again if it is repeated.
    Commit(Turn, Arc<Commit>),
    /// Gives [`Outcome::Mail`].
    FindMail(Vec<MailQuery>),
    /// Gives [`Outcome::Found`]. The fence is that of the asker's lease, or 0.
    Query(Fence, Vec<Query>),
}

impl Operation {
    /// How much longer than usual it may take, for its size.
    pub fn allowance(&self) -> Duration {
        let (rows, bytes) = match self {
            Self::Read(keys) | Self::Lock { take: keys, .. } => (keys.len(), 0),
            Self::Commit(_, commit) => {
                let mail = commit.mail.iter().map(|letter| letter.json.len());
                let services = commit.services.keys.values().flat_map(KeyChanges::sizes);
                let others =
                    mail.chain(services).chain(commit.boards.iter().map(BoardChange::size));
                let sizes = commit.sizes().map(|(_, size)| size).chain(others);
                (sizes.clone().count() + commit.released.len(), sizes.sum())
            }
            _ => (0, 0),
        };
        ROW_TIME * rows as u32 + MEBIBYTE_TIME * (bytes >> 20) as u32
    }
}

/// Each key's value if the lease now has it, or else what is in the way.
pub type Grants = BTreeMap<Key, Result<Option<Bytes>, Obstacle>>;

#[derive(Debug, PartialEq)]
pub enum Outcome {
    Done,
    Leases(BTreeSet<Fence>),
    /// Keys that have no value are left out.
    Values(BTreeMap<Key, Bytes>),
    /// The keys that are `still_locked` were to be unlocked, and their rows could not be changed just then.
    Grants {
        grants: Grants,
        still_locked: BTreeSet<Key>,
    },
    Committed {
        still_locked: BTreeSet<Key>,
    },
    Refused(Refusal),
    /// The turn's lease has ended.
    Revoked,
    /// For each query, its oldest letters in order. The rest are left for the next time.
    Mail(Vec<Vec<Letter>>),
    /// One for each query.
    Found(Vec<Found>),
}

/// After either of these, the operation may or may not have taken effect.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// No connection can be made, so other operations would fail too.
    Down,
    Failed,
}
