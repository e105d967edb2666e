//! What a fleet knows of itself. Every entry expires, so nothing is left of a process that dies, and a
//! writer is told when Redis has lost something, so that it can all be put back.

use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;

use crate::Unavailable;

/// How long the feed keeps an entry.
pub const FEED_TIME: Duration = Duration::from_secs(20);
/// The most entries that one reading of the feed gives. Redis serves no join meanwhile, so it is small.
pub const FEED_PAGE: usize = 32;

/// What a node leaves for the console, which outlasts the node for a time.
#[derive(Clone, Debug, PartialEq)]
pub struct Note {
    pub id: String,
    pub value: Bytes,
    pub time_left: Duration,
}

/// Says that `holder` has `key`, which only one holder can have.
#[derive(Clone, Debug, PartialEq)]
pub struct Claim {
    pub key: String,
    pub holder: String,
    /// Microseconds since the Unix epoch. Of two claims on a key, the later wins.
    pub since: u64,
}

/// One writer's changes since its last.
#[derive(Clone, Debug, Default)]
pub struct Changes {
    pub writer: String,
    /// It counts the writer's attempts, from 1.
    pub number: u64,
    /// It is added to the feed, unless it is empty.
    pub entry: Bytes,
    /// Each stands unless a later one has its key.
    pub claims: Vec<Claim>,
    /// Each frees its key, if its holder still has it.
    pub releases: Vec<Claim>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct FeedEntry {
    pub position: String,
    pub age: Duration,
    pub content: FeedContent,
}

#[derive(Clone, Debug, PartialEq)]
pub enum FeedContent {
    Written(Bytes),
    /// A holder that has lost a key to a later claim. The call that finds this out adds it, so it is
    /// known even if that call's answer is lost.
    Loser(String),
}

/// Each call is atomic, and fails within two seconds if Redis does not answer.
#[async_trait]
pub trait Directory: Send + Sync {
    async fn put_note(&self, id: &str, value: Bytes, ttl: Duration) -> Result<(), Unavailable>;

    /// All but those with the ids in `except`.
    async fn notes(&self, except: &[String]) -> Result<Vec<Note>, Unavailable>;

    /// The claims last for `ttl`. Returns whether the directory had all of this writer's earlier changes.
    async fn write(&self, changes: &Changes, ttl: Duration) -> Result<bool, Unavailable>;

    /// A page of the entries after a position, or from the first if the feed has no such position.
    async fn read(&self, after: &str) -> Result<Vec<FeedEntry>, Unavailable>;

    /// Takes a key whoever holds it. Returns the `since` under which the claim now stands, which is
    /// later than the old claim's, and the old holder.
    async fn take(
        &self,
        claim: &Claim,
        ttl: Duration,
    ) -> Result<(u64, Option<String>), Unavailable>;

    async fn holder(&self, key: &str) -> Result<Option<String>, Unavailable>;
}
