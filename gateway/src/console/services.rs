//! The console's calls about services, of which the matchmaker is one.

use axum::extract::State;
use axum::{Extension, Json};
use outrigger_proto::{self as pb, admin_server::Admin};
use serde_json::{Value, json};
use tonic::Code;

use super::{Arguments, Failure, Shared};
use crate::access::Caller;

pub async fn list(
    State(console): Shared,
    Extension(caller): Extension<Caller>,
    Json(args): Json<Arguments>,
) -> Result<Json<Value>, Failure> {
    let request = pb::ListServicesRequest { service: args.service, from: args.key };
    // The page keeps asking for the services' names, which are no saved data and so stay out of the log.
    let pb::ListServicesResponse { names, has_more } = match request.service.is_empty() {
        true => console.admin.unguarded.list_services(request).await?,
        false => console.admin.list_services(caller.asks(request)).await?.into_inner(),
    };
    Ok(Json(json!({ "names": names, "hasMore": has_more })))
}

pub async fn read(
    State(console): Shared,
    Extension(caller): Extension<Caller>,
    Json(args): Json<Arguments>,
) -> Result<Json<Value>, Failure> {
    let request = caller.asks(pb::ReadServiceRequest { service: args.service, key: args.key });
    Ok(Json(service_key_json(console.admin.read_service(request).await?.get_ref())))
}

pub async fn call(
    State(console): Shared,
    Extension(caller): Extension<Caller>,
    Json(args): Json<Arguments>,
) -> Result<Json<String>, Failure> {
    let Arguments { service, key, method, json: arguments_json, .. } = args;
    let request = caller.asks(pb::CallServiceRequest {
        service,
        key,
        method,
        arguments_json,
        ..Default::default()
    });
    Ok(Json(console.admin.call_service(request).await?.into_inner().results_json))
}

pub async fn queues(State(console): Shared) -> Result<Json<Value>, Failure> {
    let results = match console.admin.unguarded.queues().await {
        Err(status) if matches!(status.code(), Code::NotFound | Code::FailedPrecondition) => {
            return Ok(Json(json!([])));
        }
        results => results?.results_json,
    };
    Ok(Json(serde_json::from_str::<Value>(&results).unwrap_or_default()[0].clone()))
}

/// A key as the page and `fleet read --json` get it.
pub fn service_key_json(read: &pb::ReadServiceResponse) -> Value {
    let parse = |json: &str| serde_json::from_str(json).unwrap_or(Value::Null);
    let timers = read.timers.iter().map(|it| {
        json!({ "id": it.id, "method": it.method, "arguments": parse(&it.arguments_json), "dueMs": it.due_ms, "tries": it.tries })
    });
    json!({ "data": parse(&read.data_json), "timers": Vec::from_iter(timers) })
}
