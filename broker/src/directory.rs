//! Entries that last only while somebody renews them, so that nothing is left of a process that
//! dies, and everything comes back after Redis has lost it.

use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;

use crate::Unavailable;

#[derive(Clone, Debug, PartialEq)]
pub struct Lease {
    pub id: String,
    pub value: Bytes,
    pub time_left: Duration,
}

/// Leases of each kind are kept apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Shelf {
    Reports,
    /// What the console shows of a node, even after the node has gone.
    Histories,
}

/// Says that `holder` has `key`, which only one holder can have.
#[derive(Clone, Debug, PartialEq)]
pub struct Claim {
    pub key: String,
    pub holder: String,
    /// Microseconds since the Unix epoch. Of two claims on a key, the later wins.
    pub since: u64,
}

/// Each call is atomic, and fails within two seconds if Redis does not answer.
#[async_trait]
pub trait Directory: Send + Sync {
    async fn put_lease(
        &self,
        shelf: Shelf,
        id: &str,
        value: Bytes,
        ttl: Duration,
    ) -> Result<(), Unavailable>;

    /// All but those with the ids in `except`.
    async fn leases(&self, shelf: Shelf, except: &[String]) -> Result<Vec<Lease>, Unavailable>;

    /// Takes a key whoever holds it. Returns the `since` under which the claim now stands, which is
    /// later than the old claim's, and the old holder.
    async fn take(
        &self,
        claim: &Claim,
        ttl: Duration,
    ) -> Result<(u64, Option<String>), Unavailable>;

    /// Renews or restores claims. Returns the positions of those that have lost to a later one.
    async fn renew(&self, claims: &[Claim], ttl: Duration) -> Result<Vec<usize>, Unavailable>;

    /// Frees each key that the claim's holder still has.
    async fn release(&self, claims: &[Claim]) -> Result<(), Unavailable>;

    async fn holder(&self, key: &str) -> Result<Option<String>, Unavailable>;
}
