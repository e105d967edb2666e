//! What the `store` command and the console do to a database, for support staff.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use outrigger_store_core::{
    Answer, Board, BoardChange, BoardEdit, BoardSummary, Call, Commit, Event, Expected, Failure,
    Fence, Found, Key, Letter, MailId, MailQuery, Obstacle, PAGE, Query, RankedRow, Request,
    Window, Write,
};
use tokio::time::{Instant, sleep};

use crate::queries::overflow::HAS_VALUE;
use crate::queries::{boards, entries, finding, mail};
use crate::script::{Rows, Script};
use crate::{Database, Store, StoreError, StoreHandle};

/// Listing the stores reads every row.
const SCAN_TIME: Duration = Duration::from_secs(120);
/// How long a write is tried while its row is busy, or its key is locked by a dead node.
const WRITE_TIME: Duration = Duration::from_secs(10);
const SWEEP_PAUSE: Duration = Duration::from_millis(20);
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
        let query = Query::Keys { from: from.clone(), prefix: String::new(), limit: PAGE as u32 };
        Ok(if let Found::Names(names) = self.find(query).await? { names } else { Vec::new() })
    }

    /// A page of the boards, from this name on.
    pub async fn boards(&self, from: String) -> Result<Vec<BoardSummary>, StoreError> {
        Ok(if let Found::Boards(all) = self.find(Query::Boards(from)).await? {
            all
        } else {
            Vec::new()
        })
    }

    pub async fn rows(&self, board: String, window: Window) -> Result<Vec<RankedRow>, StoreError> {
        let found = self.find(Query::Rows(board, window)).await?;
        Ok(if let Found::Rows(rows) = found { rows } else { Vec::new() })
    }

    /// Returns whether the key had a row.
    pub async fn remove_row(
        self: Arc<Self>,
        name: String,
        key: String,
    ) -> Result<bool, StoreError> {
        if self.rows(name.clone(), Window::At(key.clone())).await?.is_empty() {
            return Ok(false);
        }
        self.edit_board(name, BoardEdit::Row(key, None)).await.map(|()| true)
    }

    /// Unlike a script's `delete`, it waits until the rows are gone from the database.
    pub async fn delete_board(self: Arc<Self>, name: String) -> Result<(), StoreError> {
        self.clone().edit_board(name, BoardEdit::Delete).await?;
        while boards::is_sweep_due(
            &self.query(&boards::sweep(self.dialect()), Duration::ZERO).await?,
        ) {
            // SQLite lets a waiting save in only if it finds the file free.
            sleep(SWEEP_PAUSE).await;
        }
        Ok(())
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

    async fn find(&self, query: Query) -> Result<Found, StoreError> {
        let script = finding::script(self.dialect(), Fence(0), std::slice::from_ref(&query));
        let Rows(rows) = self.query(&script, Duration::ZERO).await?;
        Ok(finding::all_found(&rows, &[query]).remove(0))
    }

    async fn edit_board(self: Arc<Self>, name: String, edit: BoardEdit) -> Result<(), StoreError> {
        let boards = vec![BoardChange { board: Board { name, order: None }, edit }];
        self.commit_alone(Commit { boards, ..Commit::default() }).await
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
        if let Some(failure) = commit.boards.iter().find_map(|it| refusal.of_board(&it.board)) {
            return Err(failure);
        }
        if let Some(name) = refusal.busy_boards.first().filter(|_| Instant::now() >= deadline) {
            return Err(Failure::BusyBoard(name.clone()));
        }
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
