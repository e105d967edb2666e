//! What a port serves besides its own services: health, reflection, and on an admin port metrics.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::http::StatusCode;
use axum::routing::get;
use tonic::service::Routes;
use tonic_health::ServingStatus;
use tonic_reflection::server::Builder;

/// Renders a process's metrics.
pub type Metrics = Arc<dyn Fn() -> String + Send + Sync>;

const HEALTH_INTERVAL: Duration = Duration::from_millis(200);

/// What a process says of itself. An error says what is wrong.
pub trait Health: Send + Sync + 'static {
    /// Whether it works at all. If not, it should be restarted.
    fn live(&self) -> Result<(), String>;

    /// Whether it should be sent players.
    fn ready(&self) -> Result<(), String>;

    /// In Prometheus's text format.
    fn metrics(&self) -> String;
}

/// A players' port: `routes`, with health and with reflection of the `services` named.
pub fn public_routes(routes: Router, services: &[&str], health: &Arc<impl Health>) -> Router {
    routes.merge(reflection(services)).merge(health_routes(health))
}

/// An admin port: all but health and metrics are put behind `guard`. That should be a route layer, so
/// that other paths are not found, and whoever has the wrong port does not blame the secret.
pub fn admin_routes(
    routes: Router,
    services: &[&str],
    health: &Arc<impl Health>,
    guard: impl FnOnce(Router) -> Router,
) -> Router {
    let guarded = guard(routes.merge(reflection(services)));
    let measured = health.clone();
    health_routes(health).route("/metrics", get(async move || measured.metrics())).merge(guarded)
}

fn health_routes(health: &Arc<impl Health>) -> Router {
    let (reporter, service) = tonic_health::server::health_reporter();
    let watched = Arc::downgrade(health);
    tokio::spawn(async move {
        let mut last = None;
        while let Some(is_ready) = watched.upgrade().map(|health| health.ready().is_ok()) {
            if last.replace(is_ready) != Some(is_ready) {
                let status =
                    if is_ready { ServingStatus::Serving } else { ServingStatus::NotServing };
                reporter.set_service_status("", status).await;
            }
            tokio::time::sleep(HEALTH_INTERVAL).await;
        }
    });
    let respond = |state: Result<(), String>| match state {
        Ok(()) => (StatusCode::OK, "ok\n".to_owned()),
        Err(why) => (StatusCode::SERVICE_UNAVAILABLE, why + "\n"),
    };
    let (living, readying) = (health.clone(), health.clone());
    (Routes::new(service).into_axum_router().reset_fallback())
        .route("/healthz", get(async move || respond(living.live())))
        .route("/readyz", get(async move || respond(readying.ready())))
}

fn reflection(services: &[&str]) -> Router {
    let builder = || {
        let builder = Builder::configure()
            .register_encoded_file_descriptor_set(outrigger_proto::DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
            .with_service_name("grpc.health.v1.Health");
        services.iter().fold(builder, |builder, name| builder.with_service_name(*name))
    };
    let (current, older) = (builder().build_v1(), builder().build_v1alpha());
    const VALID: &str = "the descriptors are made by the build";
    Routes::new(current.expect(VALID))
        .add_service(older.expect(VALID))
        .into_axum_router()
        .reset_fallback()
}
