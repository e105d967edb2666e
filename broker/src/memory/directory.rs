//! The directory of a fleet within one process.

use std::collections::{HashMap, VecDeque};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use bytes::Bytes;

use super::Memory;
use crate::{
    Changes, Claim, Directory, FEED_PAGE, FEED_TIME, FeedContent, FeedEntry, Note, Unavailable,
};

#[derive(Default)]
pub struct Entries {
    /// Each note and claim comes with when it expires.
    notes: HashMap<String, (Bytes, Instant)>,
    claims: HashMap<String, (Claim, Instant)>,
    /// The number of each writer's last changes.
    written: HashMap<String, u64>,
    /// Each entry's position, and when it was added.
    feed: VecDeque<(u64, Instant, FeedContent)>,
    last_position: u64,
}

impl Entries {
    fn claim(&self, key: &str) -> Option<&Claim> {
        self.claims
            .get(key)
            .filter(|(_, expires)| *expires > Instant::now())
            .map(|(claim, _)| claim)
    }

    fn announce(&mut self, content: FeedContent) {
        while self.feed.pop_front_if(|(_, added, _)| added.elapsed() > FEED_TIME).is_some() {}
        self.last_position += 1;
        self.feed.push_back((self.last_position, Instant::now(), content));
    }

    fn put(&mut self, claim: Claim, ttl: Duration) {
        self.claims.insert(claim.key.clone(), (claim, Instant::now() + ttl));
    }
}

#[async_trait]
impl Directory for Memory {
    async fn put_note(&self, id: &str, value: Bytes, ttl: Duration) -> Result<(), Unavailable> {
        let (mut entries, now) = (self.entries.lock(), Instant::now());
        entries.notes.retain(|_, (_, expires)| *expires > now);
        entries.claims.retain(|_, (_, expires)| *expires > now);
        entries.notes.insert(id.to_owned(), (value, now + ttl));
        Ok(())
    }

    async fn notes(&self, except: &[String]) -> Result<Vec<Note>, Unavailable> {
        let (entries, now) = (self.entries.lock(), Instant::now());
        let wanted = entries
            .notes
            .iter()
            .filter(|(id, (_, expires))| *expires > now && !except.contains(id));
        Ok(Vec::from_iter(wanted.map(|(id, (value, expires))| Note {
            id: id.clone(),
            value: value.clone(),
            time_left: *expires - now,
        })))
    }

    async fn write(&self, changes: &Changes, ttl: Duration) -> Result<bool, Unavailable> {
        let entries = &mut *self.entries.lock();
        let last = entries.written.insert(changes.writer.clone(), changes.number);
        if !changes.entry.is_empty() {
            entries.announce(FeedContent::Written(changes.entry.clone()));
        }
        for claim in &changes.claims {
            let other =
                entries.claim(&claim.key).filter(|other| other.holder != claim.holder).cloned();
            let loser = match other {
                Some(other) if other.since >= claim.since => Some(claim.holder.clone()),
                other => {
                    entries.put(claim.clone(), ttl);
                    other.map(|it| it.holder)
                }
            };
            loser.into_iter().for_each(|it| entries.announce(FeedContent::Loser(it)));
        }
        for claim in &changes.releases {
            if entries.claim(&claim.key).is_some_and(|held| held.holder == claim.holder) {
                entries.claims.remove(&claim.key);
            }
        }
        Ok(last.unwrap_or(0) + 1 == changes.number)
    }

    async fn read(&self, after: &str) -> Result<Vec<FeedEntry>, Unavailable> {
        let (feed, after) = (&self.entries.lock().feed, after.parse().unwrap_or(0));
        let later = feed.range(feed.partition_point(|(position, ..)| *position <= after)..);
        Ok(Vec::from_iter(later.take(FEED_PAGE).map(|(position, added, content)| FeedEntry {
            position: position.to_string(),
            age: added.elapsed(),
            content: content.clone(),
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
        if let Some(old) = old.as_ref().filter(|old| old.holder != claim.holder) {
            entries.announce(FeedContent::Loser(old.holder.clone()));
        }
        Ok((since, old.map(|old| old.holder)))
    }

    async fn holder(&self, key: &str) -> Result<Option<String>, Unavailable> {
        Ok(self.entries.lock().claim(key).map(|claim| claim.holder.clone()))
    }
}
