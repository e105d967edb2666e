//! The console: its pages, which anyone may load, and its JSON calls, which need the secret or a key.

mod boards;
mod clock;
mod departed;
mod overview;
mod saved;
mod services;
mod tail;

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::header;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Extension, Json};
use outrigger_proto::{self as pb, admin_server::Admin, browsed::Entry};
use serde::Deserialize;
use serde_json::{Value, json};
use tonic::Status;

use crate::access::{Access, Caller, Door, Right};
use crate::admin::AdminService;
use crate::router::Router;
pub use overview::version_json;
pub use services::service_key_json;

/// Should a player's text ever be taken for markup, this keeps it from running or calling out.
const POLICY: &str =
    "default-src 'self'; img-src data:; form-action 'none'; frame-ancestors 'none'";

const DOOR: Door = Door { is_console: true, needs: Some(Right::See), ..Door::PLAIN };

const PROFILE_SECONDS: u32 = 3;

macro_rules! files {
    ($($kind:literal: $($name:literal),*;)*) => {
        [$($((concat!("/console/", $name), $kind, include_str!(concat!("../../console/", $name)))),*),*]
    };
}

const FILES: [(&str, &str, &str); 18] = files! {
    "text/html": "index.html";
    "text/css": "style.css";
    "text/javascript": "api.js", "boards.js", "charts.js", "dom.js", "format.js", "lists.js", "login.js", "main.js", "profile.js", "queues.js", "saved.js", "services.js", "status.js", "topics.js", "tree.js", "versions.js";
};

struct Console {
    fleet: String,
    router: Arc<Router>,
    admin: Arc<AdminService>,
    access: Arc<Access>,
    departed: departed::Departed,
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
    skip_values: u32,
    player_id: String,
    reason: String,
    topic: String,
    json: String,
    board: String,
    from: String,
    service: String,
    key: String,
    method: String,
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

pub fn routes(
    fleet_name: String,
    router: Arc<Router>,
    admin: Arc<AdminService>,
    access: &Arc<Access>,
) -> axum::Router {
    let console = Arc::new(Console {
        fleet: fleet_name,
        router,
        admin,
        access: access.clone(),
        departed: Default::default(),
    });
    let calls = axum::Router::new()
        .route("/fleet", post(fleet))
        .route("/browse", post(browse))
        .route("/drain", post(drain))
        .route("/kick", post(kick))
        .route("/publish", post(publish))
        .route("/profile", post(profile))
        .route("/services", post(services::list))
        .route("/read", post(services::read))
        .route("/call", post(services::call))
        .route("/queues", post(services::queues))
        .route("/boards", post(boards::list))
        .route("/scores", post(boards::read))
        .route("/remove-score", post(boards::remove))
        .route("/look-up", post(saved::look_up))
        .with_state(console.clone());
    let routes = access.guard(axum::Router::new().nest("/console/api", calls), DOOR);
    let routes = routes.route("/console/api/tail", get(tail).with_state(console));
    FILES.into_iter().fold(routes, |routes, (path, kind, text)| {
        let headers = [
            (header::CONTENT_TYPE, kind),
            (header::CONTENT_SECURITY_POLICY, POLICY),
            (header::CACHE_CONTROL, "no-cache"),
        ];
        routes.route(if kind == "text/html" { "/" } else { path }, get((headers, text)))
    })
}

async fn fleet(
    State(console): Shared,
    Extension(caller): Extension<Caller>,
    Json(args): Json<Arguments>,
) -> Json<Value> {
    let mut fleet = overview::gather(&console, args.since, args.search).await;
    fleet["caller"] = json!({ "name": caller.name(), "rights": caller.role().rights() });
    Json(fleet)
}

async fn browse(
    State(console): Shared,
    Extension(caller): Extension<Caller>,
    Json(args): Json<Arguments>,
) -> Result<Json<Value>, Failure> {
    caller.needs(Right::Explore, "browse")?;
    let Arguments { server_id, instance, skip, skip_values: skip_slots, .. } = args;
    let (node_id, request) = (
        pb::ServerId::new(&server_id).node(),
        pb::BrowseRequest { server_id, instance, skip, skip_slots },
    );
    let browsed =
        console.router.call(&node_id, |mut node| async move { node.browse(request).await }).await?;
    let entry = |it: &Entry| json!({ "id": it.id, "name": it.name, "className": it.class_name, "children": it.children, "hidden": it.hidden });
    Ok(Json(json!({
        "path": Vec::from_iter(browsed.path.iter().map(entry)),
        "children": Vec::from_iter(browsed.children.iter().map(entry)),
        "valueCount": browsed.slot_count,
        "values": Vec::from_iter(browsed.slots.iter().map(|slot| [&slot.name, &slot.value])),
    })))
}

async fn drain(
    State(console): Shared,
    Extension(caller): Extension<Caller>,
    Json(args): Json<Arguments>,
) -> Result<Json<()>, Failure> {
    console.admin.drain(caller.asks(pb::DrainRequest { node_id: args.node_id })).await?;
    Ok(Json(()))
}

async fn kick(
    State(console): Shared,
    Extension(caller): Extension<Caller>,
    Json(args): Json<Arguments>,
) -> Result<Json<()>, Failure> {
    let Arguments { player_id, reason, .. } = args;
    console.admin.kick(caller.asks(pb::KickRequest { player_id, reason })).await?;
    Ok(Json(()))
}

/// Answers whether Redis has it.
async fn publish(
    State(console): Shared,
    Extension(caller): Extension<Caller>,
    Json(args): Json<Arguments>,
) -> Result<Json<bool>, Failure> {
    let Arguments { topic, json, .. } = args;
    let request = caller.asks(pb::PublishRequest { topic, json, wait: true });
    Ok(Json(console.admin.publish(request).await?.get_ref().stored))
}

async fn profile(
    State(console): Shared,
    Extension(caller): Extension<Caller>,
    Json(args): Json<Arguments>,
) -> Result<Json<Value>, Failure> {
    let request = pb::ProfileRequest { server_id: args.server_id, seconds: PROFILE_SECONDS };
    Ok(Json(profile_json(console.admin.profile(caller.asks(request)).await?.get_ref())))
}

/// A profile as the page and `fleet profile --json` get it.
pub fn profile_json(profile: &pb::ServerProfile) -> Value {
    let list = |entries: &[pb::server_profile::Entry]| {
        Vec::from_iter(entries.iter().map(|it| json!({ "location": it.location, "ms": it.ms })))
    };
    json!({
        "totalMs": profile.total_ms,
        "scriptsMs": profile.scripts_ms,
        "engineMs": profile.engine_ms,
        "handlers": list(&profile.handlers),
        "lines": list(&profile.lines),
    })
}

async fn tail(State(console): Shared, request: Request) -> Response {
    outrigger_transport::upgrade(request, |link| drop(tokio::spawn(tail::serve(console, link))))
}
