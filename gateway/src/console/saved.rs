//! The console's look-up of a player's saved data.

use axum::extract::State;
use axum::{Extension, Json};
use outrigger_proto::{self as pb, admin_server::Admin};
use serde_json::{Value, json};

use super::{Arguments, Failure, Shared};
use crate::access::Caller;

/// Each value stays text, since a browser would round its long numbers.
pub async fn look_up(
    State(console): Shared,
    Extension(caller): Extension<Caller>,
    Json(args): Json<Arguments>,
) -> Result<Json<Value>, Failure> {
    let request = caller.asks(pb::LookUpRequest { key: args.key, from: args.from });
    let pb::LookUpResponse { values, next } = console.admin.look_up(request).await?.into_inner();
    Ok(Json(json!({ "values": Vec::from_iter(values), "next": next })))
}
