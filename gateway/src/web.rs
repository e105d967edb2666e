//! `Join` and `ListServers` as JSON over HTTP, for clients that do without gRPC.

use axum::extract::rejection::JsonRejection;
use axum::extract::{DefaultBodyLimit, Query, State};
use axum::http::{HeaderMap, HeaderValue, Method, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Extension, Json, Router};
use outrigger_proto::{self as pb, join_request::Login};
use outrigger_transport::{Peer, http_status};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};
use tonic::Status;
use tower_http::cors::{AllowOrigin, CorsLayer};

use crate::public::{MAX_REQUEST_BYTES, PublicService};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct JoinBody {
    token: Option<String>,
    guest_name: Option<String>,
    guest_key: String,
    place: String,
    server_id: String,
    filter: Map<String, Value>,
    data: Option<Box<RawValue>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ListQuery {
    place: String,
}

/// A site as a browser names it in `Origin`: in lower case, with no default port and no final slash.
pub fn parse_origin(text: &str) -> Result<HeaderValue, &'static str> {
    const EXPECTED: &str = "expected *, or a site with no path such as https://game.example.com";
    let origin = match (text.trim(), reqwest::Url::parse(text)) {
        (word @ ("*" | "null"), _) => word.to_owned(),
        (_, Ok(url))
            if url.path().len() <= 1 && url.host_str().is_some_and(|it| !it.contains('*')) =>
        {
            format!("{}://{}", url.scheme(), url.authority())
        }
        _ => return Err(EXPECTED),
    };
    origin.parse().map_err(|_| EXPECTED)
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
        guest_key: body.guest_key,
        place: body.place,
        server_id: body.server_id,
        filter_json: Value::Object(body.filter).to_string(),
        data_json: body.data.map(|it| it.get().to_owned()).unwrap_or_default(),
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
