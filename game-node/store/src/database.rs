//! Carries out the keeper's operations.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use outrigger_store_core::{Failure, Fault, Key, Operation, Outcome, Turn};

use crate::StoreUrl;
use crate::committing::Committing;
use crate::connection::QueryError;
use crate::culprits::{self, may_be_one_row};
use crate::pool::{Pool, Use};
use crate::queries::{Ending, entries, finding, leases, locks, mail};
use crate::script::{Dialect, Rows, Script};

#[derive(Clone, Debug, thiserror::Error)]
pub enum StoreError {
    #[error("the store at {address} is unavailable: {cause}")]
    Unavailable { address: String, cause: String, fault: Fault },
    #[error(transparent)]
    Refused(#[from] Failure),
}

/// It connects, and makes or migrates its tables, when it is first used.
pub struct Database {
    pool: Pool,
    address: String,
    is_failing: AtomicBool,
    progress: AtomicU64,
}

impl Database {
    pub fn new(url: StoreUrl) -> Self {
        let (is_failing, progress) = Default::default();
        Self { address: url.address(), pool: Pool::new(url), is_failing, progress }
    }

    /// Fails unless it can be used.
    pub async fn check(&self) -> Result<(), StoreError> {
        let mut script = Script::reading(self.dialect());
        script.add("SELECT 1");
        self.query(&script, Duration::ZERO).await.map(drop)
    }

    pub async fn execute(&self, operation: &Operation) -> Result<Outcome, StoreError> {
        self.report(self.try_to(operation).await)
    }

    /// A count that grows while a commit that takes many messages is getting on.
    pub(crate) fn progress(&self) -> u64 {
        self.progress.load(Ordering::Relaxed)
    }

    /// Whether it is an SQLite file that does not exist yet.
    pub(crate) fn is_unmade(&self) -> bool {
        self.pool.url.file().is_some_and(|file| matches!(file.try_exists(), Ok(false)))
    }

    pub(crate) fn dialect(&self) -> Dialect {
        self.pool.dialect
    }

    /// Runs a script that is none of the keeper's operations.
    pub(crate) async fn query(
        &self,
        script: &Script,
        allowance: Duration,
    ) -> Result<Rows, StoreError> {
        self.report(self.pool.run(Use::General, script, allowance).await)
    }

    /// Counts a failure, and logs the start and the end of an outage.
    fn report<T>(&self, result: Result<T, QueryError>) -> Result<T, StoreError> {
        let was_failing = self.is_failing.swap(result.is_err(), Ordering::Relaxed);
        if was_failing && result.is_ok() {
            tracing::info!("the store at {} is available again", self.address);
        }
        result.map_err(|error| {
            metrics::counter!("outrigger_store_failures_total").increment(1);
            let fault =
                if let QueryError::CannotConnect(_) = error { Fault::Down } else { Fault::Failed };
            let (address, cause) = (self.address.clone(), error.to_string());
            let error = StoreError::Unavailable { address, cause, fault };
            if !was_failing {
                tracing::warn!("{error}");
            }
            error
        })
    }

    async fn try_to(&self, operation: &Operation) -> Result<Outcome, QueryError> {
        let (dialect, allowance) = (self.dialect(), operation.allowance());
        let run = async |script| self.pool.run(Use::General, &script, allowance).await;
        Ok(match operation {
            Operation::Open(node, count) => {
                leases::found(&run(leases::open(dialect, *node, *count)).await?)
            }
            Operation::Renew(node, lasts) => {
                let script = leases::renew(dialect, *node, *lasts);
                leases::found(&self.pool.run(Use::Renewal, &script, allowance).await?)
            }
            Operation::Retire(node, fences) => {
                run(leases::retire(dialect, *node, fences)).await.map(|_| Outcome::Done)?
            }
            Operation::Revoke(fences) => {
                run(leases::revoke(dialect, fences)).await.map(|_| Outcome::Done)?
            }
            Operation::Read(keys) => {
                Outcome::Values(entries::values(&run(entries::read(dialect, keys)).await?, keys))
            }
            Operation::FindMail(queries) => Outcome::Mail(mail::letters(
                &run(mail::find(dialect, queries)).await?,
                queries.len(),
            )),
            Operation::Query(asker, queries) => {
                let Rows(rows) = run(finding::script(dialect, *asker, queries)).await?;
                Outcome::Found(finding::all_found(&rows, queries))
            }
            Operation::Lock { turn, take, free } => self.lock(*turn, take, free, allowance).await?,
            Operation::Commit(turn, commit) => {
                let (pool, progress) = (&self.pool, &self.progress);
                Committing { pool, turn: *turn, commit: commit.clone(), allowance, progress }
                    .run()
                    .await?
            }
        })
    }

    async fn lock(
        &self,
        turn: Turn,
        take: &BTreeSet<Key>,
        free: &BTreeSet<Key>,
        allowance: Duration,
    ) -> Result<Outcome, QueryError> {
        let script = |keys: &BTreeSet<Key>, ending| {
            locks::lock(self.dialect(), turn, &(take & keys), &(free & keys), ending)
        };
        let (mut keys, mut culprits) = (take | free, Vec::new());
        let mut result =
            self.pool.run(Use::General, &script(&keys, Ending::Commit), allowance).await;
        if result.as_ref().is_err_and(may_be_one_row) {
            let rehearsal =
                |keys: &[Key]| script(&keys.iter().cloned().collect(), Ending::Rehearsal);
            culprits =
                culprits::find(&self.pool, keys.iter().cloned().collect(), rehearsal, allowance)
                    .await?;
            culprits.iter().for_each(|(key, _)| _ = keys.remove(key));
            result = self.pool.run(Use::General, &script(&keys, Ending::Commit), allowance).await;
        }
        let rows = result?;
        let Some(mut grants) = locks::grants(&rows, turn, &(take & &keys)) else {
            return Ok(Outcome::Revoked);
        };
        let still_locked = &entries::still_locked(&rows, &(free & &keys)) | &(free - &keys);
        grants.extend(
            culprits
                .into_iter()
                .filter(|it| take.contains(&it.0))
                .map(|(key, obstacle)| (key, Err(obstacle))),
        );
        Ok(Outcome::Grants { grants, still_locked })
    }
}
