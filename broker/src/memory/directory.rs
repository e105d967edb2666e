//! The directory of a fleet within one process.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use bytes::Bytes;

use super::Memory;
use crate::{Claim, Directory, Lease, Shelf, Unavailable};

/// Each entry comes with when it expires.
#[derive(Default)]
pub struct Entries {
    leases: HashMap<(Shelf, String), (Bytes, Instant)>,
    claims: HashMap<String, (Claim, Instant)>,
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
    async fn put_lease(
        &self,
        shelf: Shelf,
        id: &str,
        value: Bytes,
        ttl: Duration,
    ) -> Result<(), Unavailable> {
        self.entries.lock().leases.insert((shelf, id.to_owned()), (value, Instant::now() + ttl));
        Ok(())
    }

    async fn leases(&self, shelf: Shelf, except: &[String]) -> Result<Vec<Lease>, Unavailable> {
        let (mut entries, now) = (self.entries.lock(), Instant::now());
        entries.leases.retain(|_, (_, expires)| *expires > now);
        entries.claims.retain(|_, (_, expires)| *expires > now);
        let wanted =
            entries.leases.iter().filter(|((it, id), _)| *it == shelf && !except.contains(id));
        Ok(Vec::from_iter(wanted.map(|((_, id), (value, expires))| Lease {
            id: id.clone(),
            value: value.clone(),
            time_left: *expires - now,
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

    async fn renew(&self, claims: &[Claim], ttl: Duration) -> Result<Vec<usize>, Unavailable> {
        let mut entries = self.entries.lock();
        let mut lost = Vec::new();
        for (index, claim) in claims.iter().enumerate() {
            match entries.claim(&claim.key) {
                Some(other) if other.holder != claim.holder && other.since >= claim.since => {
                    lost.push(index)
                }
                _ => entries.put(claim.clone(), ttl),
            }
        }
        Ok(lost)
    }

    async fn release(&self, claims: &[Claim]) -> Result<(), Unavailable> {
        let mut entries = self.entries.lock();
        for claim in claims {
            if entries.claim(&claim.key).is_some_and(|held| held.holder == claim.holder) {
                entries.claims.remove(&claim.key);
            }
        }
        Ok(())
    }

    async fn holder(&self, key: &str) -> Result<Option<String>, Unavailable> {
        Ok(self.entries.lock().claim(key).map(|claim| claim.holder.clone()))
    }
}
