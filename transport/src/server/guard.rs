//! Keeps out the requests that do not carry the fleet's secret.

use axum::Router;
use axum::extract::{Request, State};
use axum::http::HeaderMap;
use axum::http::header::{AUTHORIZATION, CONTENT_TYPE};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use tonic::Status;

use crate::{Secret, http_status};

/// What follows `Bearer` in the request's `Authorization`, or nothing.
pub fn bearer_token(headers: &HeaderMap) -> &[u8] {
    let parts = headers.get(AUTHORIZATION).and_then(|it| it.as_bytes().split_at_checked(7));
    let bearer = parts.filter(|(scheme, _)| scheme.eq_ignore_ascii_case(b"bearer "));
    bearer.map_or(&[], |(_, token)| token.trim_ascii())
}

/// A refusal in gRPC if the request was, and otherwise in plain text.
pub fn refusal(headers: &HeaderMap, status: Status) -> Response {
    match headers.get(CONTENT_TYPE).is_some_and(|it| it.as_bytes().starts_with(b"application/grpc"))
    {
        true => status.into_http(),
        false => (http_status(&status).0, status.message().to_owned()).into_response(),
    }
}

pub fn behind_secret(routes: Router, secret: Secret) -> Router {
    routes.route_layer(from_fn_with_state(secret, require_secret))
}

async fn require_secret(State(secret): State<Secret>, request: Request, next: Next) -> Response {
    if secret.is(bearer_token(request.headers())) {
        return next.run(request).await;
    }
    let reason = "the fleet's secret is missing or wrong";
    tracing::warn!(call = request.uri().path(), reason, "a call is refused");
    refusal(request.headers(), Status::unauthenticated(reason))
}
