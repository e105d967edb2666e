//! Gets a commit into the database, however large it is and whichever of its rows are refused.
//!
//! A write or a letter that is refused is reported to its script. A session cannot be left out, since
//! that could split a trade. So when anything else is refused, the commit takes [`Route::Beside`].

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use outrigger_store_core::{
    Commit, Expected, Key, Obstacle, Outcome, Refusal, ServiceChanges, ServiceKey, Turn,
};

use crate::connection::QueryError;
use crate::culprits::{self, may_be_one_row};
use crate::pool::{Pool, Use};
use crate::queries::commits::{self, Route};
use crate::queries::entries::{EXPECTED_BYTES, INLINE_BYTES, LARGEST_ENTRY, LARGEST_INLINE};
use crate::queries::overflow::{self, Overflow, PIECE_BYTES, Piece};
use crate::queries::{boards, mail};
use crate::script::{Rows, Script};

/// How much longer than usual a message of pieces may take.
const PIECES_TIME: Duration = Duration::from_secs(4);

/// One try at a commit.
pub struct Committing<'a> {
    pub pool: &'a Pool,
    pub turn: Turn,
    pub commit: Arc<Commit>,
    pub allowance: Duration,
    /// Counts the messages of pieces that were new to the database.
    pub progress: &'a AtomicU64,
}

/// A part of a commit that can be refused alone.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Change<'a> {
    Write(&'a Key),
    Mail(&'a Key),
    Service(&'a ServiceKey),
    Board(&'a str),
}

impl Committing<'_> {
    pub async fn run(self) -> Result<Outcome, QueryError> {
        let too_large = too_much_to_compare(&self.commit);
        if too_large != Refusal::default() {
            return self.forfeit(too_large).await;
        }
        let mut overflow = self.send_ahead(excess(&self.commit)).await?;
        let why = match self.try_route(Route::InPlace, &overflow).await {
            Err(error) if may_be_one_row(&error) => error,
            result => return Ok(self.conclude(result?).await),
        };
        let refusal = self.find_refused(&overflow).await?;
        if refusal != Refusal::default() {
            return self.forfeit(refusal).await;
        }
        metrics::counter!("outrigger_store_failures_total").increment(1);
        tracing::error!(
            "a save goes to outrigger_overflow, since the database refuses one of its rows: {why}"
        );
        let sessions = self.commit.sessions.keys().filter(|key| !overflow.contains_key(key));
        let sessions = sessions.cloned().collect();
        overflow.extend(self.send_ahead(sessions).await?);
        Ok(commits::outcome(&self.try_route(Route::Beside, &overflow).await?, &self.commit))
    }

    async fn try_route(&self, route: Route, overflow: &Overflow) -> Result<Rows, QueryError> {
        let (dialect, turn) = (self.pool.dialect, self.turn);
        let (commit, overflow) = (self.commit.clone(), overflow.clone());
        self.send(move || commits::commit(dialect, turn, &commit, &overflow, route), self.allowance)
            .await
    }

    async fn conclude(&self, rows: Rows) -> Outcome {
        if mail::is_sweep_due(&rows) {
            // Letters that cannot be deleted yet stay hidden, so a failure here costs nothing.
            let _ =
                self.pool.run(Use::General, &mail::sweep(self.pool.dialect), Duration::ZERO).await;
        }
        if boards::is_sweep_due(&rows) {
            let _ = self
                .pool
                .run(Use::General, &boards::sweep(self.pool.dialect), Duration::ZERO)
                .await;
        }
        commits::outcome(&rows, &self.commit)
    }

    /// Only one value at a time is held as JSON.
    async fn send_ahead(&self, keys: Vec<Key>) -> Result<Overflow, QueryError> {
        let (mut overflow, mut unsent, mut bytes) = (Overflow::new(), Vec::new(), 0);
        let mut sent = BTreeSet::new();
        for key in keys {
            let (commit, wanted) = (self.commit.clone(), key.clone());
            let (digest, pieces) =
                off_thread(move || overflow::split(commit.value_of(&wanted))).await?;
            overflow.insert(key, digest);
            for piece in sent.insert(digest).then_some(pieces).into_iter().flatten() {
                bytes += piece.bytes.len();
                unsent.push(piece);
                if bytes >= PIECE_BYTES {
                    self.send_pieces(std::mem::take(&mut unsent)).await?;
                    bytes = 0;
                }
            }
        }
        if !unsent.is_empty() {
            self.send_pieces(unsent).await?;
        }
        Ok(overflow)
    }

    async fn send_pieces(&self, pieces: Vec<Piece>) -> Result<(), QueryError> {
        let (dialect, turn) = (self.pool.dialect, self.turn);
        let rows =
            self.send(move || commits::send_ahead(dialect, turn, &pieces), PIECES_TIME).await?;
        self.progress.fetch_add(rows.labelled("piece").count() as u64, Ordering::Relaxed);
        Ok(())
    }

    async fn send(
        &self,
        script: impl FnOnce() -> Script + Send + 'static,
        allowance: Duration,
    ) -> Result<Rows, QueryError> {
        self.pool.run(Use::General, &off_thread(script).await?, allowance).await
    }

    /// The writes, the mail, the services' keys and the boards that the database refuses.
    async fn find_refused(&self, overflow: &Overflow) -> Result<Refusal, QueryError> {
        let commit = &*self.commit;
        let mut changes = BTreeSet::from_iter(commit.writes.keys().map(Change::Write));
        changes.extend(commit.mail.iter().map(|letter| Change::Mail(&letter.to)));
        changes.extend(commit.services.keys.keys().map(Change::Service));
        changes.extend(commit.boards.iter().map(|it| Change::Board(&it.board.name)));
        let rehearsal = |some: &[Change]| {
            commits::commit(
                self.pool.dialect,
                self.turn,
                &only(commit, some),
                overflow,
                Route::Rehearsal,
            )
        };
        let mut refusal = Refusal::default();
        for culprit in
            culprits::find(self.pool, Vec::from_iter(changes), rehearsal, self.allowance).await?
        {
            match culprit {
                (Change::Write(key), obstacle) => _ = refusal.writes.insert(key.clone(), obstacle),
                (Change::Mail(key), Obstacle::Rejected) => {
                    _ = refusal.rejected_mail.insert(key.clone())
                }
                (Change::Service(key), Obstacle::Rejected) => {
                    _ = refusal.rejected_services.insert(key.clone())
                }
                (Change::Board(name), Obstacle::Rejected) => {
                    _ = refusal.rejected_boards.insert(name.to_owned())
                }
                (Change::Board(name), _) => _ = refusal.busy_boards.insert(name.to_owned()),
                (Change::Mail(_) | Change::Service(_), _) => {}
            }
        }
        Ok(refusal)
    }

    /// Gives up the turn, unless an earlier try has made the commit.
    async fn forfeit(&self, refusal: Refusal) -> Result<Outcome, QueryError> {
        let script = commits::forfeit(self.pool.dialect, self.turn, &self.commit);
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

/// The keys with values that are too large, and then as many of the next largest as keep the rest from
/// fitting in one message.
fn excess(commit: &Commit) -> Vec<Key> {
    let mut sizes = Vec::from_iter(commit.sizes());
    let mut left: usize = sizes.iter().map(|(_, size)| size).sum();
    sizes.sort_by_key(|&(_, size)| Reverse(size));
    let largest = sizes.into_iter().take_while(|&(_, size)| {
        let is_over = size > LARGEST_INLINE || left > INLINE_BYTES;
        left -= size;
        is_over
    });
    largest.map(|(key, _)| key.clone()).collect()
}

/// Refuses the updates whose old values do not fit in the commit's message.
fn too_much_to_compare(commit: &Commit) -> Refusal {
    let mut bytes = 0;
    let late = commit.writes.iter().filter(|(_, write)| match &write.expected {
        Expected::Value(Some(value)) if value.len() <= LARGEST_ENTRY => {
            bytes += value.len();
            bytes > EXPECTED_BYTES
        }
        _ => false,
    });
    Refusal {
        writes: late.map(|(key, _)| (key.clone(), Obstacle::Rejected)).collect(),
        ..Refusal::default()
    }
}

/// A commit of only these changes, which are in order.
fn only(commit: &Commit, changes: &[Change]) -> Commit {
    let has = |change| changes.binary_search(&change).is_ok();
    let writes = commit.writes.iter().filter(|(key, _)| has(Change::Write(key)));
    let keys = commit.services.keys.iter().filter(|(key, _)| has(Change::Service(key)));
    let keys = keys.map(|(key, changes)| (key.clone(), changes.clone())).collect();
    Commit {
        services: ServiceChanges { keys, ..ServiceChanges::default() },
        writes: writes.map(|(key, write)| (key.clone(), write.clone())).collect(),
        mail: commit.mail.iter().filter(|it| has(Change::Mail(&it.to))).cloned().collect(),
        boards: commit
            .boards
            .iter()
            .filter(|it| has(Change::Board(&it.board.name)))
            .cloned()
            .collect(),
        ..Commit::default()
    }
}
