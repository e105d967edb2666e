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

use crate::database::{CALL_TIME, Lane};
use crate::entries::{on_key, take_row};
use crate::{Database, StoreError};

const LEASE_MS: i64 = 10_000;
/// How long a lease that has been found expired is left alone. When the database comes back from an
/// outage they all have, and their servers need a moment to renew them.
pub(crate) const GRACE: Duration = Duration::from_secs(3);
/// How much longer a transaction may take for each key, and for each megabyte.
const KEY_TIME: Duration = Duration::from_millis(50);
const MEGABYTE_TIME: Duration = Duration::from_millis(500);

pub(crate) type Fence = i64;

#[derive(Clone, Copy)]
pub(crate) struct Lease {
    pub fence: Fence,
    pub has_expired: bool,
}

pub(crate) struct Revoked;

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
        self.attempt(Lane::Sessions, CALL_TIME, async {
            let mut connection = self.connect(Lane::Sessions).await?;
            let mut transaction = connection.begin().await?;
            let query = "INSERT INTO outrigger_leases (expires) SELECT now + $1 FROM outrigger_clock RETURNING fence";
            let fence = sqlx::query_scalar(query).bind(LEASE_MS).fetch_one(&mut *transaction).await?;
            transaction.commit().await?;
            connection.give_back(fence)
        })
        .await
    }

    /// Locks those of `keys` that are free.
    pub(crate) async fn lock(
        &self,
        fence: Fence,
        keys: BTreeSet<Key>,
    ) -> Result<Result<Grants, Revoked>, StoreError> {
        self.attempt(Lane::Sessions, CALL_TIME + KEY_TIME * keys.len() as u32, async {
            let mut connection = self.connect(Lane::Sessions).await?;
            let (mut transaction, mut grants) = (connection.begin().await?, Grants::new());
            if !renew(&mut transaction, fence).await? {
                return Ok(Err(Revoked));
            }
            for key in keys {
                let row = take_row(&mut transaction, &key).await?;
                let other = row.lease.filter(|lease| lease.fence != fence);
                if other.is_none() {
                    let query =
                        "UPDATE outrigger_entries SET fence = $3 WHERE store = $1 AND key = $2";
                    on_key(query, &key).bind(fence).execute(&mut *transaction).await?;
                }
                grants.insert(key, other.map_or(Ok(row.value), Err));
            }
            transaction.commit().await?;
            connection.give_back(Ok(grants))
        })
        .await
    }

    /// It may be repeated, since it touches only the keys that this fence still has.
    pub(crate) async fn save(
        &self,
        fence: Fence,
        checkpoint: &Checkpoint,
    ) -> Result<Result<(), Revoked>, StoreError> {
        let keys: BTreeSet<_> = checkpoint.changed.keys().chain(&checkpoint.released).collect();
        let megabytes = checkpoint.changed.values().flatten().map(Bytes::len).sum::<usize>() >> 20;
        let limit = CALL_TIME + KEY_TIME * keys.len() as u32 + MEGABYTE_TIME * megabytes as u32;
        self.attempt(Lane::Sessions, limit, async {
            let mut connection = self.connect(Lane::Sessions).await?;
            let mut transaction = connection.begin().await?;
            if !renew(&mut transaction, fence).await? {
                return Ok(Err(Revoked));
            }
            for key in keys {
                if let Some(value) = checkpoint.changed.get(key) {
                    let query = "UPDATE outrigger_entries SET value = $4 WHERE store = $1 AND key = $2 AND fence = $3";
                    on_key(query, key).bind(fence).bind(value.as_ref().map(|it| it.to_vec())).execute(&mut *transaction).await?;
                }
                let release = [
                    "DELETE FROM outrigger_entries WHERE store = $1 AND key = $2 AND fence = $3 AND value IS NULL",
                    "UPDATE outrigger_entries SET fence = NULL WHERE store = $1 AND key = $2 AND fence = $3",
                ];
                if checkpoint.released.contains(key) {
                    for query in release {
                        on_key(query, key).bind(fence).execute(&mut *transaction).await?;
                    }
                }
            }
            transaction.commit().await?;
            connection.give_back(Ok(()))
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
        self.attempt(Lane::Sessions, CALL_TIME, async {
            let mut connection = self.connect(Lane::Sessions).await?;
            sqlx::query(query).bind(fence).execute(&mut *connection).await?;
            connection.give_back(())
        })
        .await
    }
}

/// Returns whether the lease is still there.
async fn renew(transaction: &mut AnyConnection, fence: Fence) -> sqlx::Result<bool> {
    let query = "UPDATE outrigger_leases SET expires = (SELECT now FROM outrigger_clock) + $2 WHERE fence = $1";
    Ok(sqlx::query(query).bind(fence).bind(LEASE_MS).execute(transaction).await?.rows_affected()
        == 1)
}
