//! The admin port's calls as JSON over HTTP, for a backend in any language. `proto/openapi.json` has them.

use std::sync::Arc;

use axum::extract::rejection::{PathRejection, QueryRejection, StringRejection};
use axum::extract::{DefaultBodyLimit, Path, Query, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Extension, Json, Router};
use outrigger_proto::{self as pb, admin_server::Admin, request_request::To};
use outrigger_storable::Size;
use serde::Deserialize;
use serde_json::json;
use tonic::{Code, Status};

use crate::access::{Access, Caller, Door};
use crate::admin::AdminService;

const IDEMPOTENCY_KEY: &str = "idempotency-key";

/// The last stands for any other. Unlike a join's, they tell a backend whether to try again.
const CODES: [(Code, StatusCode, &str); 9] = [
    (Code::InvalidArgument, StatusCode::BAD_REQUEST, "INVALID_ARGUMENT"),
    (Code::Unauthenticated, StatusCode::UNAUTHORIZED, "UNAUTHENTICATED"),
    (Code::PermissionDenied, StatusCode::FORBIDDEN, "PERMISSION_DENIED"),
    (Code::NotFound, StatusCode::NOT_FOUND, "NOT_FOUND"),
    (Code::FailedPrecondition, StatusCode::CONFLICT, "FAILED_PRECONDITION"),
    (Code::Aborted, StatusCode::UNPROCESSABLE_ENTITY, "ABORTED"),
    (Code::ResourceExhausted, StatusCode::TOO_MANY_REQUESTS, "RESOURCE_EXHAUSTED"),
    (Code::DeadlineExceeded, StatusCode::GATEWAY_TIMEOUT, "DEADLINE_EXCEEDED"),
    (Code::Unavailable, StatusCode::SERVICE_UNAVAILABLE, "UNAVAILABLE"),
];

type Service = State<Arc<AdminService>>;
type Names<T> = Result<Path<T>, PathRejection>;
type Options<T> = Result<Query<T>, QueryRejection>;
type Body = Result<String, StringRejection>;
type Answer = Result<Response, Failure>;

struct Failure(Status);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RequestOptions {
    timeout: Option<f64>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct BoardOptions {
    count: Option<u32>,
    skip: Option<u64>,
    around: Option<String>,
}

pub fn routes(admin: Arc<AdminService>, access: &Arc<Access>) -> Router {
    let requests = |to: fn(String) -> To| {
        post(move |who, what, headers, body| request(to, who, what, headers, body))
    };
    let calls = Router::new()
        .route("/v1/services/{service}/{key}/{method}", post(call))
        .route("/v1/servers/{id}/requests/{name}", requests(To::ServerId))
        .route("/v1/players/{id}/requests/{name}", requests(To::PlayerId))
        .route("/v1/topics/{topic}", post(publish))
        .route("/v1/stores/{store}/{key}", get(read))
        .route("/v1/stores/{store}/{key}/mail", post(mail))
        .route("/v1/boards/{board}", get(board))
        .method_not_allowed_fallback(unknown)
        .route_layer(DefaultBodyLimit::max(2 * Size::Message.max_bytes()))
        .with_state(admin);
    let door = Door { refusal: |_, status| Failure(status).into_response(), ..Door::PLAIN };
    access.guard(calls, door).route("/v1/openapi.json", get(async || raw(pb::OPENAPI.to_owned())))
}

async fn unknown() -> Failure {
    Status::not_found("there is no such call: /v1/openapi.json lists them").into()
}

async fn call(
    State(admin): Service,
    Extension(caller): Extension<Caller>,
    names: Names<(String, String, String)>,
    headers: HeaderMap,
    body: Body,
) -> Answer {
    let Path((service, key, method)) = names?;
    let (arguments_json, id) = (json_of(body)?, idempotency_key(&headers)?);
    let request = pb::CallServiceRequest { service, key, method, arguments_json, id };
    Ok(raw(admin.call_service(caller.asks(request)).await?.into_inner().results_json))
}

async fn request(
    to: fn(String) -> To,
    (State(admin), Extension(caller)): (Service, Extension<Caller>),
    (names, options): (Names<(String, String)>, Options<RequestOptions>),
    headers: HeaderMap,
    body: Body,
) -> Answer {
    check_has_no_key(&headers, "a request")?;
    let (Path((id, name)), timeout_seconds) = (names?, options?.timeout.unwrap_or_default());
    let request =
        pb::RequestRequest { to: Some(to(id)), name, json: json_of(body)?, timeout_seconds };
    Ok(raw(admin.request(caller.asks(request)).await?.into_inner().results_json))
}

async fn publish(
    State(admin): Service,
    Extension(caller): Extension<Caller>,
    topic: Names<String>,
    headers: HeaderMap,
    body: Body,
) -> Answer {
    check_has_no_key(&headers, "a publish")?;
    let request = pb::PublishRequest { topic: topic?.0, json: json_of(body)?, wait: true };
    let stored = admin.publish(caller.asks(request)).await?.get_ref().stored;
    let status = if stored { StatusCode::OK } else { StatusCode::ACCEPTED };
    Ok((status, Json(json!({ "stored": stored }))).into_response())
}

async fn read(
    State(admin): Service,
    Extension(caller): Extension<Caller>,
    names: Names<(String, String)>,
) -> Answer {
    let Path((store, key)) = names?;
    let found = admin.read_store(caller.asks(pb::ReadStoreRequest { store, key })).await?;
    let json = Some(found.into_inner().json).filter(|it| !it.is_empty());
    Ok(raw(json.ok_or_else(|| Status::not_found("the key has no value"))?))
}

async fn mail(
    State(admin): Service,
    Extension(caller): Extension<Caller>,
    names: Names<(String, String)>,
    headers: HeaderMap,
    body: Body,
) -> Answer {
    let (Path((store, key)), id) = (names?, idempotency_key(&headers)?);
    admin
        .send_mail(caller.asks(pb::SendMailRequest { store, key, json: json_of(body)?, id }))
        .await?;
    Ok(Json(json!({})).into_response())
}

async fn board(
    State(admin): Service,
    Extension(caller): Extension<Caller>,
    board: Names<String>,
    options: Options<BoardOptions>,
) -> Answer {
    let BoardOptions { count, skip, around } = options?.0;
    let (count, skip) = (count.unwrap_or(100), skip.unwrap_or_default());
    let request = pb::ReadBoardRequest { board: board?.0, count, skip, around };
    let rows = admin.read_board(caller.asks(request)).await?.into_inner().rows;
    let rows = rows.into_iter().map(|row| {
        let data = serde_json::from_str(&row.data_json).unwrap_or(serde_json::Value::Null);
        json!({ "key": row.key, "score": row.score, "rank": row.rank, "data": data })
    });
    Ok(Json(Vec::from_iter(rows)).into_response())
}

/// A body is taken for JSON whatever its `Content-Type` says.
fn json_of(body: Body) -> Result<String, Failure> {
    match body {
        Ok(text) => Ok(text.trim_start_matches('\u{feff}').trim().to_owned()),
        Err(it) if it.status() == StatusCode::PAYLOAD_TOO_LARGE => {
            Err(Status::invalid_argument(format!("the body: {}", Size::Message.refusal())).into())
        }
        Err(it) => Err(Status::invalid_argument(it.body_text()).into()),
    }
}

/// An empty one is refused, since it is most likely a variable that was not set.
fn idempotency_key(headers: &HeaderMap) -> Result<String, Status> {
    match Vec::from_iter(headers.get_all(IDEMPOTENCY_KEY).iter().map(|it| it.to_str()))[..] {
        [] => Ok(String::new()),
        [Ok(key)] if !key.is_empty() => Ok(key.to_owned()),
        _ => Err(Status::invalid_argument("give one Idempotency-Key, of ASCII and not empty")),
    }
}

/// To ignore one would let a backend think that its repeats are safe.
fn check_has_no_key(headers: &HeaderMap, what: &str) -> Result<(), Status> {
    match headers.contains_key(IDEMPOTENCY_KEY) {
        false => Ok(()),
        true => Err(Status::invalid_argument(format!(
            "{what} cannot take an Idempotency-Key: for what must happen once, send mail or call a service"
        ))),
    }
}

fn raw(json: String) -> Response {
    ([(header::CONTENT_TYPE, "application/json")], json).into_response()
}

impl From<Status> for Failure {
    fn from(status: Status) -> Self {
        Self(status)
    }
}

impl From<PathRejection> for Failure {
    fn from(rejection: PathRejection) -> Self {
        Self(Status::invalid_argument(rejection.body_text()))
    }
}

impl From<QueryRejection> for Failure {
    fn from(rejection: QueryRejection) -> Self {
        Self(Status::invalid_argument(rejection.body_text()))
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let [.., other] = CODES;
        let (_, http, code) = CODES.into_iter().find(|it| it.0 == self.0.code()).unwrap_or(other);
        (http, Json(json!({ "code": code, "message": self.0.message() }))).into_response()
    }
}
