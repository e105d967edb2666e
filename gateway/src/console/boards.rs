//! The console's calls about leaderboards.

use axum::extract::State;
use axum::{Extension, Json};
use outrigger_proto::{self as pb, admin_server::Admin};
use serde_json::{Value, json};

use super::{Arguments, Failure, Shared};
use crate::access::Caller;

const SHOWN_ROWS: u32 = 100;

pub async fn list(
    State(console): Shared,
    Extension(caller): Extension<Caller>,
) -> Result<Json<Value>, Failure> {
    let listed = console.admin.list_boards(caller.asks(Default::default())).await?.into_inner();
    Ok(Json(listed.boards.iter().map(|it| json!({ "name": it.name, "rows": it.rows })).collect()))
}

/// The top of the board, or the rows around the key if one is given.
pub async fn read(
    State(console): Shared,
    Extension(caller): Extension<Caller>,
    Json(args): Json<Arguments>,
) -> Result<Json<Value>, Failure> {
    let around = Some(args.key).filter(|key| !key.is_empty());
    let request = pb::ReadBoardRequest { board: args.board, count: SHOWN_ROWS, skip: 0, around };
    let rows = console.admin.read_board(caller.asks(request)).await?.into_inner().rows;
    let rows = rows.iter().map(
        |it| json!({ "key": it.key, "score": it.score, "rank": it.rank, "data": it.data_json }),
    );
    Ok(Json(rows.collect()))
}

pub async fn remove(
    State(console): Shared,
    Extension(caller): Extension<Caller>,
    Json(args): Json<Arguments>,
) -> Result<Json<()>, Failure> {
    let request = pb::RemoveScoreRequest { board: args.board, key: args.key };
    console.admin.remove_score(caller.asks(request)).await?;
    Ok(Json(()))
}
