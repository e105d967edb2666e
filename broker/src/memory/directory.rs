//! The directory of a fleet within one process.

use std::collections::{HashMap, VecDeque};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use bytes::Bytes;

use super::Memory;
use crate::{
    Changes, Claim, Directory, FEED_PAGE, FEED_TIME, FeedEntry, Lease, Unavailable, Written,
};

#[derive(Default)]
pub struct Entries {
    /// Each lease and claim comes with when it expires.
    leases: HashMap<String, (Bytes, Instant)>,
    claims: HashMap<String, (Claim, Instant)>,
    /// The number of each writer's last changes.
    written: HashMap<String, u64>,
    /// Each entry's position, and when it was added.
    feed: VecDeque<(u64, Instant, Bytes)>,
    last_position: u64,
}

impl Entries {
    fn claim(&self, key: &str) -> Option<&Claim> {
        self.claims
            .get(key)
            .filter(|(_, expires)| *expires > Instant::now())
            .map(|(claim, _)| claim)
    }

    fn put(&mut self, claim: Claim, ttl: Duration) {
        self.claims.insert(claim.key.clone(), (claim, Instant::now() + ttl));
    }
}

#[async_trait]
impl Directory for Memory {
    async fn put_lease(&self, id: &str, value: Bytes, ttl: Duration) -> Result<(), Unavailable> {
        let (mut entries, now) = (self.entries.lock(), Instant::now());
        entries.leases.retain(|_, (_, expires)| *expires > now);
        entries.claims.retain(|_, (_, expires)| *expires > now);
        entries.leases.insert(id.to_owned(), (value, now + ttl));
        Ok(())
    }

    async fn leases(&self, except: &[String]) -> Result<Vec<Lease>, Unavailable> {
        let (entries, now) = (self.entries.lock(), Instant::now());
        let wanted = entries
            .leases
            .iter()
            .filter(|(id, (_, expires))| *expires > now && !except.contains(id));
        Ok(Vec::from_iter(wanted.map(|(id, (value, expires))| Lease {
            id: id.clone(),
            value: value.clone(),
            time_left: *expires - now,
        })))
    }

    async fn write(&self, changes: &Changes, ttl: Duration) -> Result<Written, Unavailable> {
        let (entries, mut losers) = (&mut *self.entries.lock(), Vec::new());
        let last = entries.written.insert(changes.writer.clone(), changes.number);
        while entries.feed.pop_front_if(|(_, added, _)| added.elapsed() > FEED_TIME).is_some() {}
        if !changes.entry.is_empty() {
            entries.last_position += 1;
            entries.feed.push_back((entries.last_position, Instant::now(), changes.entry.clone()));
        }
        for claim in &changes.claims {
            match entries.claim(&claim.key).filter(|other| other.holder != claim.holder) {
                Some(other) if other.since >= claim.since => losers.push(claim.holder.clone()),
                other => {
                    losers.extend(other.map(|it| it.holder.clone()));
                    entries.put(claim.clone(), ttl);
                }
            }
        }
        for claim in &changes.releases {
            if entries.claim(&claim.key).is_some_and(|held| held.holder == claim.holder) {
                entries.claims.remove(&claim.key);
            }
        }
        Ok(Written { was_whole: last.unwrap_or(0) + 1 == changes.number, losers })
    }

    async fn read(&self, after: &str) -> Result<Vec<FeedEntry>, Unavailable> {
        let (feed, after) = (&self.entries.lock().feed, after.parse().unwrap_or(0));
        let later = feed.range(feed.partition_point(|(position, ..)| *position <= after)..);
        Ok(Vec::from_iter(later.take(FEED_PAGE).map(|(position, added, value)| FeedEntry {
            position: position.to_string(),
            age: added.elapsed(),
            value: value.clone(),
        })))
    }

    async fn take(
        &self,
        claim: &Claim,
        ttl: Duration,
    ) -> Result<(u64, Option<String>), Unavailable> {
        let mut entries = self.entries.lock();
        let old = entries.claim(&claim.key).cloned();
        let since = old.as_ref().map_or(claim.since, |old| claim.since.max(old.since + 1));
        entries.put(Claim { since, ..claim.clone() }, ttl);
        Ok((since, old.map(|old| old.holder)))
    }

    async fn holder(&self, key: &str) -> Result<Option<String>, Unavailable> {
        Ok(self.entries.lock().claim(key).map(|claim| claim.holder.clone()))
    }
}
