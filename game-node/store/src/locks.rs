//! The transactions behind sessions.
//!
//! A server has one lease for all its locks, and the lease's number is its fence. Each transaction
//! starts by renewing the lease, which fails if it has been revoked, and holds off a revocation until
//! the end. Rows are taken in the order of their keys, so no two transactions wait for each other.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use bytes::Bytes;
use outrigger_runtime::saved::{Checkpoint, Key};
use sqlx::AnyConnection;

use crate::database::{CALL_TIME, Pool};
use crate::entries::{on_key, take_row};
use crate::{Database, StoreError};

/// With [`GRACE`], it is short enough for `onAdmit` to outwait a dead server.
const LEASE_MS: i64 = 6000;
/// How long a lease that has been found expired is left alone. When the database comes back from an
/// outage they all have, and their servers need a moment to renew them.
pub(crate) const GRACE: Duration = Duration::from_secs(2);
/// How much longer a transaction may take for each key, and for each megabyte.
const KEY_TIME: Duration = Duration::from_millis(50);
const MEGABYTE_TIME: Duration = Duration::from_millis(500);

pub(crate) type Fence = i64;

#[derive(Clone, Copy)]
pub(crate) struct Lease {
    pub fence: Fence,
    pub has_expired: bool,
}

/// Each key's value if it is now locked, or else the lease that is in the way.
pub(crate) type Grants = BTreeMap<Key, Result<Option<Bytes>, Lease>>;

impl Lease {
    pub async fn find(connection: &mut AnyConnection, fence: Fence) -> sqlx::Result<Option<Self>> {
        let query = sqlx::query_scalar(
            "SELECT expires - now FROM outrigger_leases, outrigger_clock WHERE fence = $1",
        );
        let time_left: Option<i64> = query.bind(fence).fetch_optional(connection).await?;
        Ok(time_left.map(|time_left| Self { fence, has_expired: time_left < 0 }))
    }
}

impl Database {
    pub(crate) async fn new_lease(&self) -> Result<Fence, StoreError> {
        let query = "INSERT INTO outrigger_leases (expires) SELECT now + $1 FROM outrigger_clock RETURNING fence";
        let query = sqlx::query_scalar(query).bind(LEASE_MS);
        self.transact(Pool::Sessions, CALL_TIME, async move |it| query.fetch_one(it).await).await
    }

    /// Locks those of `keys` that are free.
    pub(crate) async fn lock(
        &self,
        fence: Fence,
        keys: BTreeSet<Key>,
    ) -> Result<Grants, StoreError> {
        let limit = CALL_TIME + KEY_TIME * keys.len() as u32;
        self.under_lease(fence, limit, async move |transaction| {
            let mut grants = Grants::new();
            for key in keys {
                let row = take_row(transaction, &key).await?;
                let other = row.lease.filter(|lease| lease.fence != fence);
                if other.is_none() {
                    let query =
                        "UPDATE outrigger_entries SET fence = $3 WHERE store = $1 AND key = $2";
                    on_key(query, &key).bind(fence).execute(&mut *transaction).await?;
                }
                grants.insert(key, other.map_or(Ok(row.value), Err));
            }
            Ok(grants)
        })
        .await
    }

    /// It may be repeated, since it touches only the keys that this fence still has.
    pub(crate) async fn save(
        &self,
        fence: Fence,
        checkpoint: &Checkpoint,
    ) -> Result<(), StoreError> {
        const WRITE: &str =
            "UPDATE outrigger_entries SET value = $4 WHERE store = $1 AND key = $2 AND fence = $3";
        const RELEASE: [&str; 2] = [
            "DELETE FROM outrigger_entries WHERE store = $1 AND key = $2 AND fence = $3 AND value IS NULL",
            "UPDATE outrigger_entries SET fence = NULL WHERE store = $1 AND key = $2 AND fence = $3",
        ];
        let keys: BTreeSet<_> = checkpoint.changed.keys().chain(&checkpoint.released).collect();
        let megabytes = checkpoint.changed.values().flatten().map(Bytes::len).sum::<usize>() >> 20;
        let limit = CALL_TIME + KEY_TIME * keys.len() as u32 + MEGABYTE_TIME * megabytes as u32;
        self.under_lease(fence, limit, async move |transaction| {
            for key in keys {
                if let Some(value) = checkpoint.changed.get(key) {
                    let query =
                        on_key(WRITE, key).bind(fence).bind(value.as_deref().map(Vec::from));
                    query.execute(&mut *transaction).await?;
                }
                if checkpoint.released.contains(key) {
                    for query in RELEASE {
                        on_key(query, key).bind(fence).execute(&mut *transaction).await?;
                    }
                }
            }
            Ok(())
        })
        .await
    }

    /// Ends another server's lease, unless it has been renewed.
    pub(crate) async fn revoke(&self, fence: Fence) -> Result<(), StoreError> {
        self.delete("DELETE FROM outrigger_leases WHERE fence = $1 AND expires < (SELECT now FROM outrigger_clock)", fence).await
    }

    /// Ends this server's own.
    pub(crate) async fn retire(&self, fence: Fence) -> Result<(), StoreError> {
        self.delete("DELETE FROM outrigger_leases WHERE fence = $1", fence).await
    }

    async fn delete(&self, query: &'static str, fence: Fence) -> Result<(), StoreError> {
        let query = sqlx::query(query).bind(fence);
        self.attempt(Pool::Sessions, CALL_TIME, async move |it| query.execute(it).await)
            .await
            .map(drop)
    }

    /// Renews the lease and does `work`, in one transaction.
    async fn under_lease<T>(
        &self,
        fence: Fence,
        limit: Duration,
        work: impl AsyncFnOnce(&mut AnyConnection) -> sqlx::Result<T>,
    ) -> Result<T, StoreError> {
        let renew = "UPDATE outrigger_leases SET expires = (SELECT now FROM outrigger_clock) + $2 WHERE fence = $1";
        let renew = sqlx::query(renew).bind(fence).bind(LEASE_MS);
        let done = self.transact(Pool::Sessions, limit, async move |transaction| {
            match renew.execute(&mut *transaction).await?.rows_affected() {
                0 => Ok(None),
                _ => work(transaction).await.map(Some),
            }
        });
        done.await?.ok_or(StoreError::Revoked)
    }
}
