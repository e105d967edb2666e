//! Keeps out the requests that do not carry the fleet's secret.

use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use subtle::ConstantTimeEq;
use tonic::Status;

use crate::Secret;

const REFUSAL: &str = "the fleet's secret is missing or wrong";

/// Middleware that lets only requests with one of the secrets through.
pub async fn require_secret(
    State(secrets): State<Vec<Secret>>,
    request: Request,
    next: Next,
) -> Response {
    let is_given = |secret: &Secret| {
        let (name, wanted) = secret.header();
        request
            .headers()
            .get(name)
            .is_some_and(|given| given.as_bytes().ct_eq(wanted.as_bytes()).into())
    };
    if secrets.iter().any(is_given) {
        return next.run(request).await;
    }
    match request
        .headers()
        .get(CONTENT_TYPE)
        .is_some_and(|it| it.as_bytes().starts_with(b"application/grpc"))
    {
        true => Status::unauthenticated(REFUSAL).into_http(),
        false => (StatusCode::UNAUTHORIZED, REFUSAL).into_response(),
    }
}
