//! Leaderboards, for the console and for backends.

use std::sync::Arc;

use outrigger_proto::{self as pb, list_boards_response, read_board_response};
use outrigger_store::{Database, StoreError};
use outrigger_store_core::{Board, MAX_SCORE, Order, PAGE, Window};
use tonic::Status;

use crate::facilities::Facilities;

pub async fn list(
    node: &Facilities,
    request: pb::ListBoardsRequest,
) -> Result<pb::ListBoardsResponse, Status> {
    let found = database(node)?.boards(request.from).await.map_err(status)?;
    let boards = found.into_iter().map(|it| list_boards_response::Board {
        name: it.name,
        is_lowest_first: it.order == Order::Lowest,
        rows: it.rows,
    });
    Ok(pb::ListBoardsResponse { boards: boards.collect() })
}

pub async fn read(
    node: &Facilities,
    request: pb::ReadBoardRequest,
) -> Result<pb::ReadBoardResponse, Status> {
    let pb::ReadBoardRequest { board, count, skip, around } = request;
    if count as usize > PAGE {
        return Err(Status::invalid_argument(format!("at most {PAGE} rows can be read at once")));
    }
    let top = Window::Top { skip: skip.min(MAX_SCORE as u64), count };
    let window = around.map_or(top, |key| Window::Around(key, count));
    let found = database(node)?.rows(board, window).await.map_err(status)?;
    let rows = found.into_iter().map(|row| read_board_response::Row {
        data_json: String::from_utf8_lossy(&row.data.unwrap_or_default()).into_owned(),
        key: row.key,
        score: row.score,
        rank: row.rank,
    });
    Ok(pb::ReadBoardResponse { rows: rows.collect() })
}

pub async fn remove(
    node: &Facilities,
    request: pb::RemoveScoreRequest,
) -> Result<pb::RemoveScoreResponse, Status> {
    let Board { name, .. } = Board::new(request.board, None).map_err(Status::invalid_argument)?;
    match database(node)?.remove_row(name, request.key).await.map_err(status)? {
        true => Ok(pb::RemoveScoreResponse {}),
        false => Err(Status::not_found("that key has no row")),
    }
}

fn database(node: &Facilities) -> Result<Arc<Database>, Status> {
    let store =
        node.store.as_ref().ok_or_else(|| Status::failed_precondition("no node has a store"));
    store.map(|store| store.database.clone())
}

fn status(error: StoreError) -> Status {
    match error {
        StoreError::Unavailable { .. } => {
            Status::unavailable("the store's database does not answer")
        }
        StoreError::Refused(failure) => Status::aborted(failure.to_string()),
    }
}
