//! What the `store` command does to a database, for support staff.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use outrigger_store_core::{
    Answer, Call, Commit, Event, Expected, Failure, Key, Letter, MailId, MailQuery, Obstacle,
    Request, Write,
};
use tokio::time::{Instant, sleep};

use crate::queries::overflow::HAS_VALUE;
use crate::queries::{entries, mail};
use crate::script::{Literal, Rows, Script};
use crate::{Database, Store, StoreError, StoreHandle};

const PAGE: usize = 1000;
/// Listing the stores reads every row.
const SCAN_TIME: Duration = Duration::from_secs(120);
/// How long a write is tried while its row is busy, or its key is locked by a dead node.
const WRITE_TIME: Duration = Duration::from_secs(10);
const RETRY: Duration = Duration::from_millis(250);

impl Database {
    pub async fn read(&self, key: &Key) -> Result<Option<Bytes>, StoreError> {
        let keys = [key.clone()].into();
        let rows = self.query(&entries::read(self.dialect(), &keys), Duration::ZERO).await?;
        Ok(entries::values(&rows, &keys).remove(key))
    }

    /// The names of the stores that hold anything.
    pub async fn stores(&self) -> Result<Vec<String>, StoreError> {
        let mut script = Script::reading(self.dialect());
        script.add(&format!("SELECT DISTINCT 'name', store FROM outrigger_entries e WHERE {HAS_VALUE} ORDER BY store"));
        self.query(&script, SCAN_TIME).await.map(|rows| names(&rows))
    }

    /// Some of a store's keys, in order, starting at `from`. There are no more once it gives none.
    pub async fn keys(&self, from: &Key) -> Result<Vec<String>, StoreError> {
        let mut script = Script::reading(self.dialect());
        script.add_with(
            "start (store, key)",
            [[Literal::Key(from)]],
            &format!(
                "SELECT 'name', key FROM outrigger_entries e WHERE store = (SELECT store FROM start)
                AND key >= (SELECT key FROM start) AND {HAS_VALUE}
                ORDER BY key LIMIT {PAGE}"
            ),
        );
        self.query(&script, Duration::ZERO).await.map(|rows| names(&rows))
    }

    /// All the letters that wait for a key, oldest first.
    pub async fn mail(&self, key: &Key) -> Result<Vec<Letter>, StoreError> {
        let mut letters: Vec<Letter> = Vec::new();
        loop {
            let taken = letters.iter().map(|letter| letter.id).collect();
            let query = MailQuery { key: key.clone(), taken, held_senders: Vec::new() };
            let rows = self.query(&mail::find(self.dialect(), &[query]), Duration::ZERO).await?;
            match mail::letters(&rows, 1).concat() {
                none if none.is_empty() => return Ok(letters),
                more => letters.extend(more),
            }
        }
    }

    /// It fails while a session has the key.
    pub async fn write(self: Arc<Self>, key: Key, value: Option<Bytes>) -> Result<(), StoreError> {
        let writes = [(key, Write { expected: Expected::Anything, value })].into();
        self.commit_alone(Commit { writes, ..Commit::default() }).await
    }

    pub async fn discard_letter(self: Arc<Self>, id: MailId) -> Result<(), StoreError> {
        self.commit_alone(Commit { taken: vec![id], ..Commit::default() }).await
    }

    /// Makes a commit as a server would, under a lease of its own.
    async fn commit_alone(self: Arc<Self>, commit: Commit) -> Result<(), StoreError> {
        // Unlike the keeper, this says what is wrong.
        self.check().await?;
        let store = Store::new(self);
        let result = commit_through(store.handle(), commit).await;
        let _ = store.close().await;
        Ok(result?)
    }
}

async fn commit_through(mut handle: StoreHandle, commit: Commit) -> Result<(), Failure> {
    let deadline = Instant::now() + WRITE_TIME;
    loop {
        handle.send(vec![(Call(0), Request::Commit(commit.clone()))]);
        let refusal = match handle.next_event().await {
            Some(Event::Answered(_, Ok(Answer::Committed))) => return Ok(()),
            Some(Event::Answered(_, Ok(Answer::Refused(refusal)))) => refusal,
            _ => return Err(Failure::Unreachable),
        };
        for (key, obstacle) in refusal.writes {
            match obstacle {
                Obstacle::Held(lease) if !lease.has_lapsed => return Err(Failure::Locked(key)),
                Obstacle::Rejected => return Err(Failure::Rejected(key)),
                _ if Instant::now() >= deadline => return Err(Failure::Busy(key)),
                _ => {}
            }
        }
        sleep(RETRY).await;
    }
}

fn names(rows: &Rows) -> Vec<String> {
    rows.labelled("name").filter_map(|row| row.text(1)).collect()
}
