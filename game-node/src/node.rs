//! A node from its start to its exit.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures_util::future::OptionFuture;
use outrigger_broker::{Backend, Broker, Unflushed};
use outrigger_proto::node_server;
use outrigger_runtime::Log;
use outrigger_store::{Database, Store, Unsaved};
use outrigger_transport::{self as transport, Health, Listener, Secret, Url};
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tonic::service::Routes;

use crate::host::{CLOSING_TIME, Pace};
use crate::rpc::NodeService;
use crate::servers::{Capacity, Servers};
use crate::services::Services;
use crate::uplink::{Gateways, Reporter, Standing, Uplink};
use crate::{LoadedGame, session};

/// How long the last report and the last goodbyes may take.
const PARTING_TIME: Duration = Duration::from_secs(3);

/// Takes a server's id and a line that its scripts logged.
pub type Output = Arc<dyn Fn(&str, Log) + Send + Sync>;

pub struct NodeConfig {
    pub game: Arc<LoadedGame>,
    pub backend: Backend,
    pub store: Option<Arc<Database>>,
    pub fleet: String,
    pub secret: Secret,
    /// Their admin ports. There must be at least one.
    pub gateways: Vec<Url>,
    pub listen: Listener,
    pub admin: Listener,
    /// Where gateways reach `admin`, if not at the address that it bound.
    pub advertise: Option<Url>,
    /// Where players reach `listen`. With none, gateways relay.
    pub public_url: Option<Url>,
    pub capacity: Capacity,
    /// Whether `messaging:publish` reaches other servers.
    pub in_fleet: bool,
    /// Whether players are sent uncaught errors, files and lines included.
    pub shares_errors: bool,
    pub output: Output,
    pub metrics: transport::Metrics,
}

#[derive(Debug, thiserror::Error)]
pub enum NodeError {
    #[error("cannot start the node: {0}")]
    Start(String),
    #[error("{0}")]
    Refused(String),
    #[error("bindToClose did not finish within {} s", CLOSING_TIME.as_secs())]
    CutShort,
    #[error(transparent)]
    Unflushed(#[from] Unflushed),
    #[error(transparent)]
    Unsaved(#[from] Unsaved),
}

pub struct Node {
    servers: Arc<Servers>,
    standing: watch::Receiver<Standing>,
    metrics: transport::Metrics,
    /// The sessions and the uplink.
    tasks: TaskTracker,
    /// Asks the uplink for its last report.
    finish: CancellationToken,
    stop_listening: CancellationToken,
}

impl Node {
    /// Opens the standing servers, and registers in the background.
    pub fn start(config: NodeConfig) -> Result<Arc<Self>, NodeError> {
        crate::meters::start();
        let gateways = Gateways::new(&config.gateways, &config.secret);
        let services = Services {
            broker: Broker::start(&config.backend),
            store: config.store.map(Store::new),
            gateways: gateways.map_err(|error| NodeError::Start(error.to_string()))?,
            news: Arc::default(),
            inspector: Default::default(),
            recent: Default::default(),
            output: config.output,
            repeats: Default::default(),
            in_fleet: config.in_fleet,
            shares_errors: config.shares_errors,
            tokio: tokio::runtime::Handle::current(),
            script_errors: 0.into(),
            cut_short: false.into(),
        };
        let servers = Servers::new(config.game, services, config.capacity);
        let (report_standing, standing) = watch::channel(Standing::Waiting);
        let (tasks, finish, stop_listening) = Default::default();
        let node = Arc::new(Self {
            servers,
            standing,
            metrics: config.metrics,
            tasks,
            finish,
            stop_listening,
        });

        let admin_url = config.advertise.unwrap_or(config.admin.url());
        let reporter = Arc::new(Reporter::new(
            node.servers.clone(),
            config.fleet,
            admin_url,
            config.public_url,
        ));
        let uplink = Uplink::new(reporter.clone(), report_standing, node.finish.clone());
        node.tasks.spawn(uplink.run());
        node.listen(config.listen, config.admin, config.secret, reporter);
        Ok(node)
    }

    pub fn id(&self) -> &str {
        &self.servers.node_id
    }

    pub fn server_ids(&self) -> Vec<String> {
        self.servers.all().iter().map(|server| server.id.clone()).collect()
    }

    /// How many uncaught errors its scripts have raised.
    pub fn script_errors(&self) -> u64 {
        self.servers.services.script_errors.load(Ordering::Relaxed)
    }

    /// Waits until the standing servers are open and a gateway routes players here.
    pub async fn until_ready(&self) {
        self.servers.standing.until_ready().await;
        if self.standing.clone().wait_for(|it| *it == Standing::Registered).await.is_err() {
            std::future::pending::<()>().await;
        }
    }

    /// It may be called again with a quicker pace.
    pub fn drain(&self, pace: Pace) {
        self.servers.drain(pace);
    }

    /// Has each server start over with `game`. Its players stay connected, and join it afresh.
    pub fn reload(&self, game: Arc<LoadedGame>) {
        self.servers.reload(game);
    }

    pub fn is_draining(&self) -> bool {
        self.servers.draining.is_cancelled()
    }

    /// Runs until the node has drained, or a gateway refuses it.
    pub async fn finished(&self) -> Result<(), NodeError> {
        let mut standing = self.standing.clone();
        let refusal = async {
            let refused = standing.wait_for(|it| matches!(it, Standing::Refused(_))).await;
            if let Standing::Refused(why) = &*refused.ok()? { Some(why.clone()) } else { None }
        };
        tokio::select! {
            Some(why) = refusal => return Err(NodeError::Refused(why)),
            () = self.servers.running.wait() => {}
        }
        self.finish.cancel();
        self.tasks.close();
        let services = &self.servers.services;
        let saved = OptionFuture::from(services.store.as_ref().map(Store::close));
        let (flushed, saved, _) =
            tokio::join!(services.broker.close(), saved, timeout(PARTING_TIME, self.tasks.wait()));
        self.stop_listening.cancel();
        services.sum_up_repeats(None);
        saved.transpose()?;
        if services.cut_short.load(Ordering::Relaxed) {
            Err(NodeError::CutShort)
        } else {
            Ok(flushed?)
        }
    }

    /// Gateways relay through the admin port, so that one address is all that they need.
    fn listen(
        self: &Arc<Self>,
        players: Listener,
        admin: Listener,
        secret: Secret,
        reporter: Arc<Reporter>,
    ) {
        let (servers, tasks) = (self.servers.clone(), self.tasks.clone());
        let play = transport::play_routes(move |link| {
            drop(tasks.spawn(session::accept(servers.clone(), link)))
        });
        let service =
            node_server::NodeServer::new(NodeService { servers: self.servers.clone(), reporter });
        let routes = Routes::new(service).into_axum_router().reset_fallback().merge(play.clone());
        let services = [node_server::SERVICE_NAME, transport::PLAY_SERVICE];
        admin.serve(
            transport::admin_routes(routes, &services, self, secret),
            self.stop_listening.clone(),
        );
        players.serve(
            transport::public_routes(play, &[transport::PLAY_SERVICE], self),
            self.stop_listening.clone(),
        );
    }
}

impl Health for Node {
    /// A sick server is closed by itself, so none is a reason to restart the others.
    fn live(&self) -> Result<(), String> {
        Ok(())
    }

    fn ready(&self) -> Result<(), String> {
        match *self.standing.borrow() {
            _ if self.is_draining() => Err("draining".to_owned()),
            Standing::Registered => Ok(self.servers.standing.readiness()?),
            _ => Err("not registered with a gateway".to_owned()),
        }
    }

    fn metrics(&self) -> String {
        (self.metrics)()
    }
}
