//! Carries out the keeper's operations, and keeps one row's error from failing the others.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use outrigger_store_core::{
    Commit, Failure, Fault, Key, Obstacle, Operation, Outcome, Refusal, Turn,
};

use crate::StoreUrl;
use crate::connection::{QueryError, Reason};
use crate::pool::{Pool, Use};
use crate::queries::{Ending, commits, entries, leases, locks, mail};
use crate::script::{Dialect, Rows, Script};

#[derive(Clone, Debug, thiserror::Error)]
pub enum StoreError {
    #[error("the store at {place} is unavailable: {cause}")]
    Unavailable { place: String, cause: String, fault: Fault },
    #[error(transparent)]
    Refused(#[from] Failure),
}

/// It connects, and makes or migrates its tables, when it is first used.
pub struct Database {
    pool: Pool,
    place: String,
    is_failing: AtomicBool,
}

/// A part of a commit that can be rehearsed alone.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Change<'a> {
    Write(&'a Key),
    Mail(&'a Key),
    Session(&'a Key),
}

impl Database {
    pub fn new(url: StoreUrl) -> Self {
        Self { place: url.place(), pool: Pool::new(url), is_failing: AtomicBool::new(false) }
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
            tracing::info!("the store at {} is available again", self.place);
        }
        result.map_err(|error| {
            metrics::counter!("outrigger_store_failures_total").increment(1);
            let fault =
                if let QueryError::CannotConnect(_) = error { Fault::Down } else { Fault::Failed };
            let (place, cause) = (self.place.clone(), error.to_string());
            let error = StoreError::Unavailable { place, cause, fault };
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
                entries::values(&run(entries::read(dialect, keys)).await?, keys)
            }
            Operation::FindMail(queries) => Outcome::Mail(mail::letters(
                &run(mail::find(dialect, queries)).await?,
                queries.len(),
            )),
            Operation::Lock { turn, take, free } => self.lock(*turn, take, free, allowance).await?,
            Operation::Commit(turn, commit) => self.commit(*turn, commit, allowance).await?,
        })
    }

    async fn lock(
        &self,
        turn: Turn,
        take: &BTreeSet<Key>,
        free: &BTreeSet<Key>,
        allowance: Duration,
    ) -> Result<Outcome, QueryError> {
        let script =
            |take: &BTreeSet<Key>, ending| locks::lock(self.dialect(), turn, take, free, ending);
        let (mut take, mut culprits) = (take.clone(), Vec::new());
        let mut result =
            self.pool.run(Use::General, &script(&take, Ending::Commit), allowance).await;
        if may_be_one_row(&result) {
            let rehearsal =
                |keys: &[Key]| script(&keys.iter().cloned().collect(), Ending::Rehearsal);
            culprits =
                self.find_culprits(take.iter().cloned().collect(), rehearsal, allowance).await?;
            culprits.iter().for_each(|(key, _)| _ = take.remove(key));
            result = self.pool.run(Use::General, &script(&take, Ending::Commit), allowance).await;
        }
        let Some(mut grants) = locks::grants(&result?, turn, &take) else {
            return Ok(Outcome::Revoked);
        };
        grants.extend(culprits.into_iter().map(|(key, obstacle)| (key, Err(obstacle))));
        Ok(Outcome::Grants(grants))
    }

    async fn commit(
        &self,
        turn: Turn,
        commit: &Arc<Commit>,
        allowance: Duration,
    ) -> Result<Outcome, QueryError> {
        // Turning the sessions into JSON can take long enough to delay a renewal or a player.
        let (dialect, shared) = (self.dialect(), commit.clone());
        let script = tokio::task::spawn_blocking(move || {
            commits::commit(dialect, turn, &shared, Ending::Commit)
        });
        let script = script.await.map_err(|error| QueryError::Broken(error.to_string()))?;
        let result = self.pool.run(Use::General, &script, allowance).await;
        if !may_be_one_row(&result) {
            return Ok(commits::outcome(&result?, commit));
        }
        let mail = BTreeSet::from_iter(commit.mail.iter().map(|letter| Change::Mail(&letter.to)));
        // A lock that is in a session's way may soon be gone, so that commit is only tried again.
        let is_bad_row = matches!(result, Err(QueryError::Refused(Reason::BadRow, _)));
        let sessions = commit.sessions.keys().filter(|_| is_bad_row).map(Change::Session);
        let changes = commit.writes.keys().map(Change::Write).chain(mail).chain(sessions).collect();
        let rehearsal = |some: &[Change]| {
            commits::commit(dialect, turn, &only(commit, some), Ending::Rehearsal)
        };
        let mut refusal = Refusal::default();
        for culprit in self.find_culprits(changes, rehearsal, allowance).await? {
            match culprit {
                (Change::Write(key), obstacle) => _ = refusal.writes.insert(key.clone(), obstacle),
                (Change::Mail(key), Obstacle::Rejected) => {
                    _ = refusal.rejected_mail.insert(key.clone())
                }
                (Change::Session(key), Obstacle::Rejected) => {
                    _ = refusal.rejected_sessions.insert(key.clone())
                }
                (Change::Mail(_) | Change::Session(_), _) => {}
            }
        }
        if is_bad_row && refusal == Refusal::default() {
            // No one row is at fault, so the commit as a whole is too large.
            let largest = commit.sessions.iter().max_by_key(|(_, snapshot)| snapshot.size());
            refusal.rejected_sessions.extend(largest.map(|(key, _)| key.clone()));
        }
        if refusal == Refusal::default() {
            return Ok(commits::outcome(&result?, commit));
        }
        let rows = self.pool.run(Use::General, &commits::forfeit(dialect, turn), allowance).await?;
        Ok(match commits::outcome(&rows, commit) {
            Outcome::Refused(_) => Outcome::Refused(refusal),
            settled => settled,
        })
    }

    /// Finds the items at which the database raises an error, by rehearsing halves of them in turn.
    /// It fails if the database does so with no items at all.
    async fn find_culprits<T: Clone>(
        &self,
        items: Vec<T>,
        rehearsal: impl Fn(&[T]) -> Script,
        allowance: Duration,
    ) -> Result<Vec<(T, Obstacle)>, QueryError> {
        self.pool.run(Use::General, &rehearsal(&[]), allowance).await?;
        let (mut suspects, mut culprits) = (vec![&items[..]], Vec::new());
        while let Some(group) = suspects.pop() {
            let result = self.pool.run(Use::General, &rehearsal(group), allowance).await;
            match (group, result) {
                ([item], Err(QueryError::Refused(Reason::BadRow, why))) => {
                    metrics::counter!("outrigger_store_failures_total").increment(1);
                    tracing::warn!("the store at {} refuses a row: {why}", self.place);
                    culprits.push((item.clone(), Obstacle::Rejected));
                }
                ([item], Err(QueryError::Refused(Reason::LockTimeout, _))) => {
                    culprits.push((item.clone(), Obstacle::Busy));
                }
                ([_, _, ..], result) if may_be_one_row(&result) => {
                    suspects.extend(<[_; 2]>::from(group.split_at(group.len() / 2)));
                }
                (_, result) => drop(result?),
            }
        }
        Ok(culprits)
    }
}

fn may_be_one_row(result: &Result<Rows, QueryError>) -> bool {
    matches!(result, Err(QueryError::Refused(Reason::BadRow | Reason::LockTimeout, _)))
}

/// A commit of only these changes, which are in order.
fn only(commit: &Commit, changes: &[Change]) -> Commit {
    let has = |change| changes.binary_search(&change).is_ok();
    let writes = commit.writes.iter().filter(|(key, _)| has(Change::Write(key)));
    let sessions = commit.sessions.iter().filter(|(key, _)| has(Change::Session(key)));
    Commit {
        sessions: sessions.map(|(key, snapshot)| (key.clone(), snapshot.clone())).collect(),
        writes: writes.map(|(key, write)| (key.clone(), write.clone())).collect(),
        mail: commit.mail.iter().filter(|it| has(Change::Mail(&it.to))).cloned().collect(),
        ..Commit::default()
    }
}
