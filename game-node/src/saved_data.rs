//! Stores and leaderboards, for the console and for backends.

use std::sync::Arc;
use std::time::Duration;

use outrigger_proto::{self as pb, list_boards_response, read_board_response};
use outrigger_storable::Size;
use outrigger_store::{Database, StoreError};
use outrigger_store_core::{Board, Failure, Key, MAX_SCORE, Order, PAGE, Window};
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tonic::Status;

/// However many calls come, players' saves have no more than this ahead of them.
const MAX_QUERIES: usize = 2;
/// Together these are less than a gateway waits, so that it does not take a slow database for a dead node.
const WAITING_TIME: Duration = Duration::from_secs(3);
const QUERY_TIME: Duration = Duration::from_secs(4);
/// How long a letter's id is remembered in any case, so that a gateway can ask a second node.
const LEAST_KEEP: Duration = Duration::from_secs(180);

pub struct SavedData {
    database: Option<Arc<Database>>,
    turns: Arc<Semaphore>,
}

impl SavedData {
    pub fn new(database: Option<Arc<Database>>) -> Self {
        Self { database, turns: Arc::new(Semaphore::new(MAX_QUERIES)) }
    }

    pub async fn read_store(
        &self,
        request: pb::ReadStoreRequest,
    ) -> Result<pb::ReadStoreResponse, Status> {
        let key = Key::new(request.store, request.key).map_err(Status::invalid_argument)?;
        let value = self.ask(|it| async move { it.read(&key).await }).await?;
        Ok(pb::ReadStoreResponse { json: text(&value.unwrap_or_default()) })
    }

    pub async fn look_up(&self, request: pb::LookUpRequest) -> Result<pb::LookUpResponse, Status> {
        let from = Key::new(request.from, request.key).map_err(Status::invalid_argument)?;
        let (values, next) = self.ask(|it| async move { it.look_up(&from).await }).await?;
        let values = values.into_iter().map(|(key, json)| (key.store, text(&json))).collect();
        Ok(pb::LookUpResponse { values, next })
    }

    pub async fn send_mail(
        &self,
        request: pb::RepeatableMail,
    ) -> Result<pb::SendMailResponse, Status> {
        let pb::SendMailRequest { store, key, json, id } = request.mail.unwrap_or_default();
        let to = Key::new(store, key).map_err(Status::invalid_argument)?;
        outrigger_storable::check(&json, Size::Mail)
            .map_err(|why| Status::invalid_argument(format!("the letter: {why}")))?;
        let keep = LEAST_KEEP + Duration::from_secs(request.keep_seconds.into());
        self.ask(|it| async move { it.send_letter(&to, json.trim().as_bytes(), &id, keep).await })
            .await?;
        Ok(pb::SendMailResponse {})
    }

    pub async fn list_boards(
        &self,
        request: pb::ListBoardsRequest,
    ) -> Result<pb::ListBoardsResponse, Status> {
        let found = self.ask(|it| async move { it.boards(request.from).await }).await?;
        let boards = found.into_iter().map(|it| list_boards_response::Board {
            name: it.name,
            is_lowest_first: it.order == Order::Lowest,
            rows: it.rows,
        });
        Ok(pb::ListBoardsResponse { boards: boards.collect() })
    }

    pub async fn read_board(
        &self,
        request: pb::ReadBoardRequest,
    ) -> Result<pb::ReadBoardResponse, Status> {
        let pb::ReadBoardRequest { board, count, skip, around } = request;
        if count as usize > PAGE {
            return Err(Status::invalid_argument(format!(
                "at most {PAGE} rows can be read at once"
            )));
        }
        let top = Window::Top { skip: skip.min(MAX_SCORE as u64), count };
        let window = around.map_or(top, |key| Window::Around(key, count));
        let found = self.ask(|it| async move { it.rows(board, window).await }).await?;
        let rows = found.into_iter().map(|row| read_board_response::Row {
            data_json: text(&row.data.unwrap_or_default()),
            key: row.key,
            score: row.score,
            rank: row.rank,
        });
        Ok(pb::ReadBoardResponse { rows: rows.collect() })
    }

    pub async fn remove_score(
        &self,
        request: pb::RemoveScoreRequest,
    ) -> Result<pb::RemoveScoreResponse, Status> {
        let Board { name, .. } =
            Board::new(request.board, None).map_err(Status::invalid_argument)?;
        match self.ask(|it| it.remove_row(name, request.key)).await? {
            true => Ok(pb::RemoveScoreResponse {}),
            false => Err(Status::not_found("that key has no row")),
        }
    }

    /// A query that is given up goes on, and keeps its turn until it has ended.
    async fn ask<T, F>(&self, query: impl FnOnce(Arc<Database>) -> F) -> Result<T, Status>
    where
        T: Send + 'static,
        F: Future<Output = Result<T, StoreError>> + Send + 'static,
    {
        let no_store = || Status::failed_precondition("no node has a store");
        let query = query(self.database.clone().ok_or_else(no_store)?);
        let Ok(Ok(turn)) = timeout(WAITING_TIME, self.turns.clone().acquire_owned()).await else {
            return Err(Status::resource_exhausted(
                "busy: too many calls wait for the store's database",
            ));
        };
        let running = tokio::spawn(async move { (query.await, turn).0 });
        match timeout(QUERY_TIME, running).await {
            Ok(Ok(Ok(found))) => Ok(found),
            Ok(Ok(Err(StoreError::Refused(full @ Failure::Full(_))))) => {
                Err(Status::resource_exhausted(full.to_string()))
            }
            Ok(Ok(Err(StoreError::Refused(failure)))) => Err(Status::aborted(failure.to_string())),
            _ => Err(Status::unavailable("the store's database does not answer")),
        }
    }
}

fn text(json: &[u8]) -> String {
    String::from_utf8_lossy(json).into_owned()
}
