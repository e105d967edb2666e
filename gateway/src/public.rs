//! The `Gateway` service, which players call. A join passes through tower layers that limit its
//! rate, shed load and time it out, whether it came as gRPC or as JSON.

use std::net::{IpAddr, Ipv4Addr};
use std::num::NonZero;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use axum::http::HeaderMap;
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use outrigger_proto::{self as pb, gateway_server, server_info::State};
use outrigger_storable::Size;
use outrigger_transport::Peer;
use tonic::{Code, Request, Response, Status};
use tower::util::BoxCloneSyncService;
use tower::{BoxError, ServiceBuilder, ServiceExt};

use crate::auth::Auth;
use crate::limit::Limiter;
use crate::router::Router;
use crate::seating::Seating;

/// The most bytes in a request.
pub const MAX_REQUEST_BYTES: usize = 32 << 10;
const MAX_JOINS_IN_FLIGHT: usize = 4096;
const JOIN_TIME: Duration = Duration::from_secs(8);
/// For sending a request and being answered, so that one that is half sent is not held for ever.
pub const REQUEST_TIME: Duration = Duration::from_secs(15);

#[derive(Clone)]
pub struct PublicService {
    router: Arc<Router>,
    limiter: Limiter,
    joins: BoxCloneSyncService<(IpAddr, pb::JoinRequest), pb::JoinResponse, BoxError>,
}

impl PublicService {
    pub fn new(router: Arc<Router>, auth: Arc<Auth>, limiter: Limiter) -> Self {
        // An alert misses the first increase of a series that did not start at 0.
        for result in ["ok", "full", "unknown", "refused", "unavailable"] {
            metrics::counter!("outrigger_joins_total", "result" => result).increment(0);
        }
        let (joiner, rate) = (Arc::new((router.clone(), auth)), limiter.clone());
        let joins = ServiceBuilder::new()
            .filter(move |(client, request)| match rate.allows(client) {
                true => Ok((rate.is_on().then_some(client), request)),
                false => Err(Status::unavailable("too many joins from this address")),
            })
            .load_shed()
            .concurrency_limit(MAX_JOINS_IN_FLIGHT)
            .timeout(JOIN_TIME)
            .service_fn(move |(client, request)| {
                let joiner = joiner.clone();
                async move { join(&joiner.0, &joiner.1, client, request).await }
            });
        Self { router, limiter, joins: BoxCloneSyncService::new(joins) }
    }

    pub async fn admit(
        &self,
        peer: Option<Peer>,
        headers: &HeaderMap,
        request: pb::JoinRequest,
    ) -> Result<pb::JoinResponse, Status> {
        let client =
            self.limiter.client(peer.map_or(Ipv4Addr::UNSPECIFIED.into(), |it| it.0.ip()), headers);
        let joined = self.joins.clone().oneshot((client, request)).await.map_err(|error| {
            error
                .downcast()
                .map_or_else(|_| Status::unavailable("the gateway is too busy"), |status| *status)
        });
        let result = match joined.as_ref().map_err(Status::code) {
            Ok(_) => "ok",
            Err(Code::ResourceExhausted) => "full",
            Err(Code::Unavailable) => "unavailable",
            Err(Code::NotFound) => "unknown",
            Err(_) => "refused",
        };
        metrics::counter!("outrigger_joins_total", "result" => result).increment(1);
        joined
    }

    pub fn listed(&self, place: &str) -> Vec<pb::ServerInfo> {
        let mut servers = self.router.members.view.lock().servers(place);
        servers.retain(|server| !server.private && server.state() == State::Open);
        servers
    }
}

/// No flood of joins can fill the log.
static REFUSAL_LINES: LazyLock<DefaultDirectRateLimiter> = LazyLock::new(|| {
    RateLimiter::direct(Quota::per_minute(NonZero::new(600).unwrap_or(NonZero::<u32>::MIN)))
});

/// `client` is the address, unless addresses have no limits.
async fn join(
    router: &Router,
    auth: &Auth,
    client: Option<IpAddr>,
    request: pb::JoinRequest,
) -> Result<pb::JoinResponse, Status> {
    // Any other player has one id, and so at most one seat on a server.
    let is_guest = matches!(request.login, Some(pb::join_request::Login::GuestName(_)));
    let guest_address = client.filter(|_| is_guest).map(|it| it.to_string()).unwrap_or_default();
    let player = auth.identify(request.login, &request.guest_key).await?;
    check_join_data(&request.data_json).map_err(Status::invalid_argument)?;
    let player = pb::Identity { join_json: request.data_json, ..player };
    let filter = match request.filter_json.as_str() {
        "" => Default::default(),
        json => serde_json::from_str(json)
            .map_err(|_| Status::invalid_argument("the filter must be a JSON object"))?,
    };
    outrigger_storable::check_numbers(&request.filter_json).map_err(Status::invalid_argument)?;
    let place = if request.place.is_empty() { pb::MAIN_PLACE.to_owned() } else { request.place };
    let seats = pb::ReserveRequest {
        party: vec![player.clone()],
        place: place.clone(),
        server_id: request.server_id,
        guest_address,
        ..Default::default()
    };
    Seating(router).join(seats, filter).await.inspect_err(|why| {
        if REFUSAL_LINES.check().is_ok() {
            // Both may hold the client's own text.
            let (place, reason) = (format!("{place:.64}"), format!("{:.200}", why.message()));
            tracing::info!(player = player.id, place, reason, "a player gets no seat");
        }
    })
}

/// Says why scripts could not be handed this as `player.joinData`, if they could not.
pub fn check_join_data(json: &str) -> Result<(), String> {
    match json {
        "" => Ok(()),
        _ => outrigger_storable::check(json, Size::Note)
            .map_err(|why| format!("the join's data: {why}")),
    }
}

#[tonic::async_trait]
impl gateway_server::Gateway for PublicService {
    async fn join(
        &self,
        request: Request<pb::JoinRequest>,
    ) -> Result<Response<pb::JoinResponse>, Status> {
        let (metadata, extensions, request) = request.into_parts();
        self.admit(extensions.get().copied(), metadata.as_ref(), request).await.map(Response::new)
    }

    async fn list_servers(
        &self,
        request: Request<pb::ListServersRequest>,
    ) -> Result<Response<pb::ListServersResponse>, Status> {
        Ok(Response::new(pb::ListServersResponse {
            servers: self.listed(&request.get_ref().place),
        }))
    }
}
