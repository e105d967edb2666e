//! What `serve` and `dev` give browsers: the game's `web/` folder, and the client that it imports.

use std::path::Path;

use axum::extract::Request;
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::{Next, from_fn};
use axum::response::{IntoResponse, Response};
use axum::routing::{any, get};
use percent_encoding::percent_decode_str;
use tower_http::services::ServeDir;

const CLIENT: &str = include_str!("../client/typescript/outrigger.js");

pub fn routes(folder: &Path) -> axum::Router {
    // A gRPC call that this port lacks must still be told so, with a 404.
    let files = ServeDir::new(folder).call_fallback_on_method_not_allowed(true);
    axum::Router::new()
        .route("/outrigger.js", get(([(header::CONTENT_TYPE, "text/javascript")], CLIENT)))
        .fallback_service(files.fallback(any(StatusCode::NOT_FOUND)))
        .layer(from_fn(fresh_and_not_hidden))
}

/// Keeps `.env` and `.git` from players, and has a browser see a file as soon as it is saved.
async fn fresh_and_not_hidden(request: Request, next: Next) -> Response {
    if percent_decode_str(request.uri().path()).decode_utf8_lossy().contains("/.") {
        return StatusCode::NOT_FOUND.into_response();
    }
    let mut response = next.run(request).await;
    response.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static("no-cache"));
    response
}
