//! What `serve` and `dev` give browsers: the game's `web/` folder, and the client that it imports.

use std::path::{Path, PathBuf};

use axum::extract::{Request, State};
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::{any, get};
use outrigger_node::Exposure;
use percent_encoding::percent_decode_str;
use tower_http::services::ServeDir;

const CLIENT: &str = include_str!("../client/typescript/outrigger.js");

pub fn routes(game: &Path) -> axum::Router {
    // A gRPC call that this port lacks must still be told so, with a 404.
    let files = ServeDir::new(game.join("web")).call_fallback_on_method_not_allowed(true);
    axum::Router::new()
        .fallback_service(files.fallback(any(StatusCode::NOT_FOUND)))
        .layer(from_fn_with_state(game.to_owned(), fresh_and_for_players))
        .route(
            "/outrigger.js",
            get((
                [(header::CONTENT_TYPE, "text/javascript"), (header::CACHE_CONTROL, "no-cache")],
                CLIENT,
            )),
        )
}

/// Keeps `.env` and the like from players, and has a browser see a file as soon as it is saved.
async fn fresh_and_for_players(
    State(game): State<PathBuf>,
    request: Request,
    next: Next,
) -> Response {
    let path = percent_decode_str(request.uri().path()).decode_utf8_lossy().into_owned();
    let is_allowed = tokio::task::spawn_blocking(move || {
        // Every step counts, whatever slashes are around it, as it does for the files' service.
        let steps =
            Vec::from_iter(["web"].into_iter().chain(path.split('/').filter(|it| !it.is_empty())));
        let (exposure, name) = (Exposure::of(&game), steps.join("/"));
        !path.contains("/.")
            && (exposure.allows(&name) || exposure.allows(&format!("{name}/index.html")))
    });
    if !is_allowed.await.unwrap_or(false) {
        return StatusCode::NOT_FOUND.into_response();
    }
    let mut response = next.run(request).await;
    response.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static("no-cache"));
    response
}
