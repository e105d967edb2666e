//! `Join` and `ListServers` as JSON over HTTP, for browsers.

use axum::extract::rejection::JsonRejection;
use axum::extract::{DefaultBodyLimit, Query, State};
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Extension, Json, Router};
use outrigger_proto::{self as pb, join_request::Login};
use outrigger_transport::Peer;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use tonic::{Code, Status};
use tower_http::cors::{AllowOrigin, CorsLayer};

use crate::public::{MAX_REQUEST_BYTES, PublicService};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct JoinBody {
    token: Option<String>,
    guest_name: Option<String>,
    place: String,
    server_id: String,
    filter: Map<String, Value>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ListQuery {
    place: String,
}

/// `origins` are the sites whose pages may call, or `*` for any.
pub fn routes(service: PublicService, origins: Vec<HeaderValue>) -> Router {
    let origins =
        if origins.iter().any(|it| it == "*") { AllowOrigin::any() } else { origins.into() };
    let cors = CorsLayer::new().allow_origin(origins).allow_methods([Method::GET, Method::POST]);
    Router::new()
        .route("/v1/join", post(join))
        .route("/v1/servers", get(servers))
        .route_layer(cors.allow_headers([header::CONTENT_TYPE]))
        .route_layer(DefaultBodyLimit::max(MAX_REQUEST_BYTES))
        .with_state(service)
}

async fn join(
    State(service): State<PublicService>,
    Extension(peer): Extension<Peer>,
    headers: HeaderMap,
    body: Result<Json<JoinBody>, JsonRejection>,
) -> Response {
    let body = match body {
        Ok(Json(body)) => body,
        Err(rejection) => return failure(&Status::invalid_argument(rejection.body_text())),
    };
    let request = pb::JoinRequest {
        login: body.token.map(Login::Token).or(body.guest_name.map(Login::GuestName)),
        place: body.place,
        server_id: body.server_id,
        filter_json: Value::Object(body.filter).to_string(),
    };
    match service.admit(Some(peer), &headers, request).await {
        Ok(it) => Json(json!({ "ticket": it.ticket, "url": it.url, "serverId": it.server_id }))
            .into_response(),
        Err(status) => failure(&status),
    }
}

async fn servers(
    State(service): State<PublicService>,
    Query(query): Query<ListQuery>,
) -> Json<Value> {
    Json(json!({ "servers": Vec::from_iter(service.listed(&query.place).iter().map(server_json)) }))
}

/// A server as browsers and `fleet list --json` get it.
pub fn server_json(server: &pb::ServerInfo) -> Value {
    let info =
        serde_json::from_str::<Value>(&server.info_json).ok().filter(|info| *info != json!([]));
    json!({
        "serverId": server.server_id,
        "nodeId": server.node_id,
        "place": server.place,
        "players": server.players,
        "reserved": server.reserved,
        "maxPlayers": server.max_players,
        "state": server.state().as_str_name().trim_start_matches("STATE_").to_lowercase(),
        "private": server.private,
        "info": info.unwrap_or_else(|| json!({})),
    })
}

fn failure(status: &Status) -> Response {
    let (http, code) = http_status(status);
    (http, Json(json!({ "code": code, "message": status.message() }))).into_response()
}

/// The HTTP status that matches, and the gRPC code's name.
pub fn http_status(status: &Status) -> (StatusCode, &'static str) {
    match status.code() {
        Code::Unauthenticated => (StatusCode::UNAUTHORIZED, "UNAUTHENTICATED"),
        Code::PermissionDenied => (StatusCode::FORBIDDEN, "PERMISSION_DENIED"),
        Code::NotFound => (StatusCode::NOT_FOUND, "NOT_FOUND"),
        Code::ResourceExhausted => (StatusCode::CONFLICT, "RESOURCE_EXHAUSTED"),
        Code::FailedPrecondition => (StatusCode::GONE, "FAILED_PRECONDITION"),
        Code::InvalidArgument => (StatusCode::BAD_REQUEST, "INVALID_ARGUMENT"),
        _ => (StatusCode::SERVICE_UNAVAILABLE, "UNAVAILABLE"),
    }
}
