//! A node from its start to its exit.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures_util::future::OptionFuture;
use outrigger_broker::{Backend, Broker, Unflushed};
use outrigger_node_core::{CLOSING_TIME, LoadedGame, Pace};
use outrigger_proto::node_server;
use outrigger_store::{Database, Store, Unsaved};
use outrigger_transport::{self as transport, Health, Listener, Secret, Url};
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tonic::service::Routes;

use crate::facilities::{Facilities, LogSink};
use crate::gateways::Gateways;
use crate::handshake;
use crate::history;
use crate::memory::Memory;
use crate::reporter::Reporter;
use crate::revocations::Revocations;
use crate::rpc::NodeService;
use crate::saved_data::SavedData;
use crate::servers::Servers;
use crate::uplink::{Registration, Uplink};

/// How long the last report and the last goodbyes may take.
const PARTING_TIME: Duration = Duration::from_secs(3);

pub struct Capacity {
    pub standing_servers: usize,
    pub max_servers: usize,
    /// The most bytes that the process may take, if not as many as its container or machine has.
    pub memory: Option<u64>,
}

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
    /// The percentage of new players that its version is to get, if it is a canary.
    pub canary: Option<f64>,
    /// Whether `messaging:publish` reaches other servers.
    pub in_fleet: bool,
    /// Whether players are sent uncaught errors, files and lines included.
    pub shares_errors: bool,
    pub output: LogSink,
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
    backend: Backend,
    registration: watch::Receiver<Registration>,
    metrics: transport::Metrics,
    /// The visits and the uplink.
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
        let revocations = Revocations::new(config.fleet.clone(), config.store.clone());
        let saved_data = SavedData::new(config.store.clone());
        let facilities = Facilities {
            broker: Broker::start(&config.backend),
            store: config.store.map(Store::new),
            gateways: gateways.map_err(|error| NodeError::Start(error.to_string()))?,
            changes: Arc::default(),
            inspector: Default::default(),
            recent: Default::default(),
            output: config.output,
            repeats: Default::default(),
            queues: Default::default(),
            canary: config.canary.into(),
            in_fleet: config.in_fleet,
            shares_errors: config.shares_errors,
            tokio: tokio::runtime::Handle::current(),
            script_errors: 0.into(),
            cut_short: false.into(),
        };
        let Capacity { standing_servers, max_servers, memory } = config.capacity;
        let mut memory = Memory::new(memory);
        let has_memory = Box::new(move |limit, promised| memory.has_room(limit, promised));
        let capacity = outrigger_node_core::Capacity { standing_servers, max_servers, has_memory };
        let servers = Servers::new(config.game, facilities, capacity);
        let (report_registration, registration) = watch::channel(Registration::Waiting);
        let (tasks, finish, stop_listening) = Default::default();
        let node = Arc::new(Self {
            servers,
            backend: config.backend,
            registration,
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
        let uplink = Uplink::new(reporter.clone(), report_registration, node.finish.clone());
        node.tasks.spawn(uplink.run());
        node.tasks.spawn(history::keep(
            node.servers.clone(),
            node.backend.directory(),
            node.finish.clone(),
        ));
        let (servers, requests) = (node.servers.clone(), Default::default());
        let service = NodeService { servers, reporter, revocations, requests, saved_data };
        node.listen(config.listen, config.admin, config.secret, service);
        Ok(node)
    }

    pub fn id(&self) -> &str {
        self.servers.node_id.as_str()
    }

    pub fn server_ids(&self) -> Vec<String> {
        self.servers.all().iter().map(|server| server.listing.id.to_string()).collect()
    }

    /// How many uncaught errors its scripts have raised.
    pub fn script_errors(&self) -> u64 {
        self.servers.facilities.script_errors()
    }

    /// Waits until the standing servers are open and a gateway routes players here.
    pub async fn until_ready(&self) {
        self.servers.until(|| self.servers.readiness().ok()).await;
        if self.registration.clone().wait_for(|it| *it == Registration::Registered).await.is_err() {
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
        self.servers.is_draining()
    }

    /// Runs until the node has drained, or a gateway refuses it.
    pub async fn finished(&self) -> Result<(), NodeError> {
        let mut registration = self.registration.clone();
        let refusal = async {
            let refused = registration.wait_for(|it| matches!(it, Registration::Refused(_))).await;
            if let Registration::Refused(why) = &*refused.ok()? { Some(why.clone()) } else { None }
        };
        tokio::select! {
            Some(why) = refusal => return Err(NodeError::Refused(why)),
            () = self.servers.running.wait() => {}
        }
        self.servers.host.stop().await;
        self.finish.cancel();
        self.tasks.close();
        let facilities = &self.servers.facilities;
        let saved = OptionFuture::from(facilities.store.as_ref().map(Store::close));
        let (flushed, saved, _) = tokio::join!(
            facilities.broker.close(),
            saved,
            timeout(PARTING_TIME, self.tasks.wait())
        );
        self.stop_listening.cancel();
        facilities.sum_up_repeats(None);
        saved.transpose()?;
        if facilities.cut_short.load(Ordering::Relaxed) {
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
        service: NodeService,
    ) {
        let (servers, tasks) = (self.servers.clone(), self.tasks.clone());
        let accept =
            move |link| drop(tokio::spawn(handshake::accept(servers.clone(), link, tasks.token())));
        let (play, stop) = (transport::play_routes(accept.clone()), self.stop_listening.clone());
        let trunks = transport::trunk_routes(move |mut reader| {
            let accept = accept.clone();
            let read = std::future::poll_fn(move |cx| reader.poll(cx, &accept));
            tokio::spawn(stop.clone().run_until_cancelled_owned(read));
        });
        let service = node_server::NodeServer::new(service);
        let routes = Routes::new(service).into_axum_router().reset_fallback().merge(trunks);
        let services = [node_server::SERVICE_NAME];
        admin.serve(
            transport::admin_routes(routes, &services, self, |it| {
                transport::behind_secret(it, secret)
            }),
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
        self.backend.ready().map_err(|why| why.to_string())?;
        match *self.registration.borrow() {
            _ if self.is_draining() => Err("draining".to_owned()),
            Registration::Registered => Ok(self.servers.readiness()?),
            _ => Err("not registered with a gateway".to_owned()),
        }
    }

    fn metrics(&self) -> String {
        (self.metrics)()
    }
}
