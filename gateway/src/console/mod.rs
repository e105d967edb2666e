//! The console: its pages, which anyone may load, and its JSON calls, which need the secret.

mod overview;

use std::convert::Infallible;
use std::sync::Arc;

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::http::header;
use axum::middleware::from_fn_with_state;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use futures_util::StreamExt;
use outrigger_proto::{self as pb, admin_server::Admin, browsed::Entry};
use outrigger_transport::{Secret, require_secret};
use serde::Deserialize;
use serde_json::{Value, json};
use tonic::Status;

use crate::admin::AdminService;
use crate::router::Router;

/// Should a player's text ever be taken for markup, this keeps it from running or calling out.
const POLICY: &str =
    "default-src 'self'; img-src data:; form-action 'none'; frame-ancestors 'none'";

macro_rules! files {
    ($($kind:literal: $($name:literal),*;)*) => {
        [$($((concat!("/console/", $name), $kind, include_str!(concat!("../../console/", $name)))),*),*]
    };
}

const FILES: [(&str, &str, &str); 10] = files! {
    "text/html": "index.html";
    "text/css": "style.css";
    "text/javascript": "api.js", "charts.js", "dom.js", "format.js", "lists.js", "main.js", "topics.js", "tree.js";
};

pub struct Console {
    pub fleet: String,
    pub router: Arc<Router>,
    pub admin: Arc<AdminService>,
}

/// Every call's arguments. Each takes those that it needs.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Arguments {
    since: u64,
    search: String,
    node_id: String,
    server_id: String,
    instance: u64,
    skip: u32,
    player_id: String,
    reason: String,
    topic: String,
    json: String,
}

type Shared = State<Arc<Console>>;

struct Failure(Status);

impl From<Status> for Failure {
    fn from(status: Status) -> Self {
        Self(status)
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        (outrigger_transport::http_status(&self.0).0, self.0.message().to_owned()).into_response()
    }
}

/// Any of `keys` lets a caller in.
pub fn routes(console: Console, keys: Vec<Secret>) -> axum::Router {
    let calls = axum::Router::new()
        .route("/fleet", post(fleet))
        .route("/browse", post(browse))
        .route("/drain", post(drain))
        .route("/kick", post(kick))
        .route("/publish", post(publish))
        .route("/tail", post(tail))
        .route_layer(from_fn_with_state(keys, require_secret));
    let routes = axum::Router::new().nest("/console/api", calls.with_state(Arc::new(console)));
    FILES.into_iter().fold(routes, |routes, (path, kind, text)| {
        let headers = [
            (header::CONTENT_TYPE, kind),
            (header::CONTENT_SECURITY_POLICY, POLICY),
            (header::CACHE_CONTROL, "no-cache"),
        ];
        routes.route(if kind == "text/html" { "/" } else { path }, get((headers, text)))
    })
}

async fn fleet(State(console): Shared, Json(args): Json<Arguments>) -> Json<Value> {
    Json(overview::gather(&console, args.since, args.search).await)
}

async fn browse(
    State(console): Shared,
    Json(args): Json<Arguments>,
) -> Result<Json<Value>, Failure> {
    let Arguments { server_id, instance, skip, .. } = args;
    let (node_id, request) =
        (pb::ServerId::new(&server_id).node(), pb::BrowseRequest { server_id, instance, skip });
    let browsed =
        console.router.call(&node_id, |mut node| async move { node.browse(request).await }).await?;
    let entry = |it: &Entry| json!({ "id": it.id, "name": it.name, "className": it.class_name, "children": it.children });
    Ok(Json(json!({
        "path": Vec::from_iter(browsed.path.iter().map(entry)),
        "children": Vec::from_iter(browsed.children.iter().map(entry)),
        "values": Vec::from_iter(browsed.slots.iter().map(|slot| [&slot.name, &slot.value])),
    })))
}

async fn drain(State(console): Shared, Json(args): Json<Arguments>) -> Result<Json<()>, Failure> {
    console.admin.drain(tonic::Request::new(pb::DrainRequest { node_id: args.node_id })).await?;
    Ok(Json(()))
}

async fn kick(State(console): Shared, Json(args): Json<Arguments>) -> Result<Json<()>, Failure> {
    let Arguments { player_id, reason, .. } = args;
    console.admin.kick(tonic::Request::new(pb::KickRequest { player_id, reason })).await?;
    Ok(Json(()))
}

async fn publish(State(console): Shared, Json(args): Json<Arguments>) -> Result<Json<()>, Failure> {
    let Arguments { topic, json, .. } = args;
    console.admin.publish(tonic::Request::new(pb::PublishRequest { topic, json })).await?;
    Ok(Json(()))
}

/// Answers with a line of JSON for each message, for as long as the page listens.
async fn tail(State(console): Shared, Json(args): Json<Arguments>) -> Result<Body, Failure> {
    let events = console
        .admin
        .subscribe(tonic::Request::new(pb::SubscribeRequest { topic: args.topic }))
        .await?;
    let lines = events.into_inner().flat_map(futures_util::stream::iter).map(|event| {
        Ok::<_, Infallible>(format!(
            "{}\n",
            json!({ "from": event.from, "json": event.json, "gap": event.gap })
        ))
    });
    Ok(Body::from_stream(lines))
}
