//! Gets a commit into the database, however large it is and whichever of its rows are refused.
//!
//! A write or a letter that is refused is reported to its script. A session cannot be left out, since
//! that could split a trade, so its value goes to the overflow.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use outrigger_store_core::{Commit, Key, Obstacle, Outcome, Refusal, Turn};

use crate::connection::{QueryError, Reason};
use crate::culprits::{self, may_be_one_row};
use crate::pool::{Pool, Use};
use crate::queries::entries::INLINE_BYTES;
use crate::queries::overflow::{self, Overflow, PIECE_BYTES, Piece};
use crate::queries::{Ending, commits};
use crate::script::{Rows, Script};

/// How much longer than usual a message of pieces may take.
const PIECES_TIME: Duration = Duration::from_secs(4);

/// One try at a commit.
pub struct Committing<'a> {
    pub pool: &'a Pool,
    pub turn: Turn,
    pub commit: Arc<Commit>,
    pub allowance: Duration,
    /// Counts the messages of pieces that the database has taken.
    pub progress: &'a AtomicU64,
}

/// A part of a commit that can be rehearsed alone.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Change<'a> {
    Write(&'a Key),
    Mail(&'a Key),
    Session(&'a Key),
    Release(&'a Key),
}

impl Committing<'_> {
    pub async fn run(mut self) -> Result<Outcome, QueryError> {
        let mut overflow = self.send_ahead(excess(&self.commit)).await?;
        let result = self.try_with(&overflow).await;
        if !may_be_one_row(&result) {
            return Ok(commits::outcome(&result?, &self.commit));
        }
        let (commit, mut refusal, mut sessions) =
            (self.commit.clone(), Refusal::default(), Vec::new());
        let culprits = self.find_culprits(&commit, &overflow).await?;
        // A constraint that is checked only as the transaction ends shows in no rehearsal.
        if culprits.is_empty() && matches!(result, Err(QueryError::Refused(Reason::BadRow, _))) {
            sessions.extend(commit.sessions.keys().cloned());
        }
        for culprit in culprits {
            match culprit {
                (Change::Write(key), obstacle) => _ = refusal.writes.insert(key.clone(), obstacle),
                (Change::Mail(key), Obstacle::Rejected) => {
                    _ = refusal.rejected_mail.insert(key.clone())
                }
                (Change::Session(key), _) => sessions.push(key.clone()),
                (Change::Release(key), Obstacle::Rejected) => {
                    tracing::error!(
                        "the database refuses to unlock {key}, so it stays locked until its server ends"
                    );
                    Arc::make_mut(&mut self.commit).released.remove(key);
                }
                (Change::Mail(_) | Change::Release(_), _) => {}
            }
        }
        if refusal != Refusal::default() {
            return self.forfeit(refusal).await;
        }
        for key in &sessions {
            tracing::error!(
                "the database will not change {key}, so its value goes to outrigger_overflow"
            );
        }
        overflow.extend(self.send_ahead(sessions).await?);
        Ok(commits::outcome(&self.try_with(&overflow).await?, &self.commit))
    }

    async fn try_with(&self, overflow: &Overflow) -> Result<Rows, QueryError> {
        let (dialect, turn) = (self.pool.dialect, self.turn);
        let (commit, overflow) = (self.commit.clone(), overflow.clone());
        let script = move || commits::commit(dialect, turn, &commit, &overflow, Ending::Commit);
        self.send(script, self.allowance).await
    }

    /// Only one value at a time is held as JSON.
    async fn send_ahead(&self, keys: Vec<Key>) -> Result<Overflow, QueryError> {
        let (mut overflow, mut batch, mut bytes) = (Overflow::new(), Vec::new(), 0);
        let mut sent = BTreeSet::new();
        for key in keys {
            let (commit, wanted) = (self.commit.clone(), key.clone());
            let (digest, pieces) =
                off_thread(move || overflow::split(commit.value_of(&wanted))).await?;
            overflow.insert(key, digest);
            for piece in sent.insert(digest).then_some(pieces).into_iter().flatten() {
                bytes += piece.bytes.len();
                batch.push(piece);
                if bytes >= PIECE_BYTES {
                    self.send_pieces(std::mem::take(&mut batch)).await?;
                    bytes = 0;
                }
            }
        }
        if !batch.is_empty() {
            self.send_pieces(batch).await?;
        }
        Ok(overflow)
    }

    async fn send_pieces(&self, pieces: Vec<Piece>) -> Result<(), QueryError> {
        let (dialect, turn) = (self.pool.dialect, self.turn);
        self.send(move || commits::send_ahead(dialect, turn, &pieces), PIECES_TIME).await?;
        self.progress.fetch_add(1, Ordering::Relaxed);
        Ok(())
    }

    async fn send(
        &self,
        script: impl FnOnce() -> Script + Send + 'static,
        allowance: Duration,
    ) -> Result<Rows, QueryError> {
        self.pool.run(Use::General, &off_thread(script).await?, allowance).await
    }

    async fn find_culprits<'a>(
        &self,
        commit: &'a Commit,
        overflow: &Overflow,
    ) -> Result<Vec<(Change<'a>, Obstacle)>, QueryError> {
        let mut changes = BTreeSet::from_iter(commit.writes.keys().map(Change::Write));
        changes.extend(commit.mail.iter().map(|letter| Change::Mail(&letter.to)));
        changes.extend(commit.sessions.keys().map(Change::Session));
        changes.extend(commit.released.iter().map(Change::Release));
        let rehearsal = |some: &[Change]| {
            let (part, mut overflow) = (only(commit, some), overflow.clone());
            overflow
                .retain(|key, _| part.sessions.contains_key(key) || part.writes.contains_key(key));
            commits::commit(self.pool.dialect, self.turn, &part, &overflow, Ending::Rehearsal)
        };
        culprits::find(self.pool, Vec::from_iter(changes), rehearsal, self.allowance).await
    }

    /// Gives up the turn, unless an earlier try has made the commit.
    async fn forfeit(&self, refusal: Refusal) -> Result<Outcome, QueryError> {
        let script = commits::forfeit(self.pool.dialect, self.turn);
        let rows = self.pool.run(Use::General, &script, self.allowance).await?;
        Ok(match commits::outcome(&rows, &self.commit) {
            Outcome::Refused(_) => Outcome::Refused(refusal),
            settled => settled,
        })
    }
}

/// Writing JSON and SQL can take long enough to delay a renewal or a player.
async fn off_thread<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, QueryError> {
    tokio::task::spawn_blocking(work).await.map_err(|error| QueryError::Broken(error.to_string()))
}

/// The keys with the largest values, as many as keep the rest from fitting in one message.
fn excess(commit: &Commit) -> Vec<Key> {
    let mut sizes = Vec::from_iter(commit.sizes());
    let mut left: usize = sizes.iter().map(|(_, size)| size).sum();
    sizes.sort_by_key(|&(_, size)| Reverse(size));
    let largest = sizes.into_iter().take_while(|(_, size)| {
        let is_over = left > INLINE_BYTES;
        left -= size;
        is_over
    });
    largest.map(|(key, _)| key.clone()).collect()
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
        released: commit.released.iter().filter(|key| has(Change::Release(key))).cloned().collect(),
        ..Commit::default()
    }
}
