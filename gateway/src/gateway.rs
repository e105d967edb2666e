//! A gateway from its start to its exit.

use std::sync::Arc;

use axum::http::{HeaderValue, StatusCode};
use outrigger_broker::{Backend, Broker, Unflushed};
use outrigger_proto::{admin_server, gateway_server, membership_server};
use outrigger_transport::{self as transport, Health, Listener, Secret};
use tokio_util::sync::CancellationToken;
use tonic::service::Routes;
use tower_http::timeout::TimeoutLayer;

use crate::access::{Access, Door, Right};
use crate::admin::{AdminService, MessageCheck};
use crate::auth::{Auth, AuthConfig, AuthError};
use crate::limit::{JoinLimit, Limiter};
use crate::membership::MembershipService;
use crate::public::{MAX_REQUEST_BYTES, PublicService, REQUEST_TIME};
use crate::relay_threads::RelayThreads;
use crate::router::Router;
use crate::trunks::Trunks;
use crate::{backend, console, relay, web};

/// Room for a report from a node with hundreds of thousands of players.
const MAX_REPORT_BYTES: usize = 64 << 20;

pub struct GatewayConfig {
    pub backend: Backend,
    pub fleet: String,
    pub secret: Secret,
    pub listen: Listener,
    pub admin: Listener,
    pub auth: AuthConfig,
    pub join_limit: JoinLimit,
    /// The sites whose pages may join, or `*` for any.
    pub origins: Vec<HeaderValue>,
    /// What else the players' port serves.
    pub pages: axum::Router,
    /// Opens the console, as the secret does, and nothing else.
    pub console_key: Option<Secret>,
    pub check_message: MessageCheck,
    /// Renders the process's metrics.
    pub metrics: transport::Metrics,
}

pub struct Gateway {
    router: Arc<Router>,
    auth: Arc<Auth>,
    backend: Backend,
    broker: Broker,
    metrics: transport::Metrics,
    stop: CancellationToken,
}

impl Gateway {
    pub async fn start(config: GatewayConfig) -> Result<Arc<Self>, AuthError> {
        metrics::gauge!("outrigger_relayed_players").increment(0);
        metrics::counter!("outrigger_relay_refusals_total").increment(0);
        let auth = Arc::new(Auth::new(config.auth).await?);
        let router = Arc::new(Router::new(config.backend.directory(), config.secret.clone()));
        let (broker, stop) = (Broker::start(&config.backend), CancellationToken::new());
        let gateway = Arc::new(Self {
            router: router.clone(),
            auth: auth.clone(),
            backend: config.backend,
            broker,
            metrics: config.metrics,
            stop: stop.clone(),
        });

        let access = Access::new(router.clone(), config.console_key);
        tokio::spawn(stop.clone().run_until_cancelled_owned(access.clone().keep_fresh()));
        config
            .admin
            .serve(gateway.admin_routes(config.fleet, &access, config.check_message), stop.clone());

        tokio::spawn(stop.clone().run_until_cancelled_owned(auth.clone().keep_keys()));
        let public = PublicService::new(router.clone(), auth, Limiter::new(config.join_limit));
        config
            .listen
            .serve(gateway.public_routes(public, config.origins).merge(config.pages), stop.clone());
        tokio::spawn(stop.run_until_cancelled_owned(router.keep_fresh()));
        Ok(gateway)
    }

    /// Drops every connection, so that relayed players resume elsewhere, and sends what the backend
    /// has published.
    pub async fn stop(&self) -> Result<(), Unflushed> {
        self.stop.cancel();
        self.broker.close().await
    }

    fn admin_routes(
        self: &Arc<Self>,
        fleet: String,
        access: &Arc<Access>,
        check: MessageCheck,
    ) -> axum::Router {
        let (router, broker) = (self.router.clone(), self.broker.clone());
        let admin =
            Arc::new(AdminService::new(router.clone(), access.clone(), broker.clone(), check));
        let console = console::routes(fleet.clone(), router.clone(), admin.clone(), access);
        let backend = backend::routes(admin.clone(), access);
        let membership =
            membership_server::MembershipServer::new(MembershipService { router, broker, fleet })
                .max_decoding_message_size(MAX_REPORT_BYTES);
        let membership = Routes::new(membership).into_axum_router().reset_fallback();
        let membership = access.guard(membership, Door { needs: Some(Right::Own), ..Door::PLAIN });
        let admin = Routes::new(admin_server::AdminServer::from_arc(admin));
        let services = [admin_server::SERVICE_NAME, membership_server::SERVICE_NAME];
        let guard = |routes| access.guard(routes, Door::PLAIN);
        transport::admin_routes(admin.into_axum_router().reset_fallback(), &services, self, guard)
            .merge(membership)
            .merge(backend)
            .merge(console)
    }

    fn public_routes(
        self: &Arc<Self>,
        service: PublicService,
        origins: Vec<HeaderValue>,
    ) -> axum::Router {
        let (router, stop) = (self.router.clone(), self.stop.clone());
        let trunks = Arc::new(Trunks::new(router.secret.clone(), RelayThreads::new(stop.clone())));
        let play = transport::play_routes(move |link| {
            tokio::spawn(stop.clone().run_until_cancelled_owned(relay::relay(
                router.clone(),
                trunks.clone(),
                link,
            )));
        });
        let grpc = gateway_server::GatewayServer::new(service.clone())
            .max_decoding_message_size(MAX_REQUEST_BYTES);
        let routes = Routes::new(grpc).into_axum_router().reset_fallback();
        let routes = routes.merge(web::routes(service, origins));
        let patience = TimeoutLayer::with_status_code(StatusCode::REQUEST_TIMEOUT, REQUEST_TIME);
        let routes = routes.route_layer(patience).merge(play);
        transport::public_routes(
            routes,
            &[gateway_server::SERVICE_NAME, transport::PLAY_SERVICE],
            self,
        )
    }
}

impl Health for Gateway {
    fn live(&self) -> Result<(), String> {
        Ok(())
    }

    /// It stays ready while Redis is away, since it routes from what it last knew.
    fn ready(&self) -> Result<(), String> {
        if let Some(refusal) = self.backend.ready().err().filter(|why| why.is_refusal) {
            return Err(refusal.to_string());
        }
        self.auth.ready()?;
        if self.router.members.is_complete() {
            Ok(())
        } else {
            Err("still learning the fleet".to_owned())
        }
    }

    fn metrics(&self) -> String {
        (self.metrics)()
    }
}
