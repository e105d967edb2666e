//! The nodes' tables of servers, and a gateway that reaches them by plain calls.
//!
//! Each node has room for one server, so that a test can drain or crash any server alone. An empty node
//! is always kept ready, as an autoscaler would.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use outrigger_gateway::{LEASE, Nodes, Seating, View};
use outrigger_node_core::{
    Capacity, Gateway, Launch, LoadedGame, START_WAIT, ServerTable, TableOutput,
};
use outrigger_proto::{self as pb, NodeId, PlayerId, ServerId, VisitId, server_info::State};
use parking_lot::Mutex;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use tonic::Status;

use crate::clock::{VirtualClock, until};

const HEARTBEAT: Duration = Duration::from_secs(1);

struct Node {
    table: ServerTable,
    has_changed: Arc<AtomicBool>,
    next_report: Duration,
    /// When it last opened a server. A node that has yet to counts as the oldest, so that drains prefer
    /// the rest. One that has, and is idle again, is let go.
    started: Duration,
    servers: usize,
    is_standing: bool,
}

impl Node {
    fn is_idle(&self) -> bool {
        self.servers == 0 && !self.is_standing && !self.table.is_draining()
    }
}

pub struct Cluster {
    pub clock: VirtualClock,
    /// What new nodes run.
    game: RefCell<Arc<LoadedGame>>,
    /// No empty node is added while this many servers are running.
    pub max_servers: Cell<usize>,
    pub is_redis_cut: Cell<bool>,
    /// Each player's latest visit, for as long as it lasts.
    pub presence: RefCell<BTreeMap<PlayerId, VisitId>>,
    pub launches: RefCell<Vec<Launch>>,
    random: RefCell<StdRng>,
    nodes: RefCell<BTreeMap<NodeId, Node>>,
    view: Mutex<View>,
}

impl Cluster {
    pub fn new(game: Arc<LoadedGame>, seed: u64) -> Self {
        let (is_redis_cut, presence, launches, nodes, view) = Default::default();
        Self {
            clock: VirtualClock::new(),
            game: game.into(),
            max_servers: usize::MAX.into(),
            is_redis_cut,
            presence,
            launches,
            random: StdRng::seed_from_u64(seed).into(),
            nodes,
            view,
        }
    }

    pub fn random(&self) -> u64 {
        self.random.borrow_mut().random()
    }

    pub fn game(&self) -> Arc<LoadedGame> {
        self.game.borrow().clone()
    }

    /// Has the servers that open from now on run `game`, unless they are on nodes that have one already.
    pub fn deploy(&self, game: Arc<LoadedGame>) {
        for node in self.nodes.borrow_mut().values_mut().filter(|node| node.is_idle()) {
            node.table.drain();
        }
        self.game.replace(game);
        self.advance();
    }

    pub fn reload(&self, game: Arc<LoadedGame>) {
        self.nodes
            .borrow_mut()
            .values_mut()
            .for_each(|node| node.table.reload(self.clock.now(), game.clone()));
        self.game.replace(game);
    }

    pub fn add_node(&self, is_standing: bool) -> NodeId {
        let (id, has_changed) =
            (NodeId::from_random(self.random()), Arc::new(AtomicBool::new(true)));
        let capacity = Capacity {
            standing_servers: is_standing.into(),
            max_servers: 1,
            has_memory: Box::new(|_, _| true),
        };
        let flag = has_changed.clone();
        let on_change = Arc::new(move |_| flag.store(true, Ordering::Relaxed));
        let table =
            ServerTable::new(id.clone(), self.game(), capacity, on_change, self.clock.now());
        let (next_report, started, servers) = Default::default();
        self.nodes.borrow_mut().insert(
            id.clone(),
            Node { table, has_changed, next_report, started, servers, is_standing },
        );
        id
    }

    /// The gateway goes on listing it until its lease runs out.
    pub fn crash(&self, node: &NodeId) {
        self.nodes.borrow_mut().remove(node);
        self.launches.borrow_mut().retain(|launch| launch.listing.id.node() != *node);
        self.presence.borrow_mut().retain(|_, visit| visit.server().node() != *node);
    }

    /// Uses a node's table, and has the gateway hear of what that leads to.
    pub fn with_table<T>(
        &self,
        id: &NodeId,
        use_it: impl FnOnce(&mut ServerTable, Instant) -> Result<T, Status>,
    ) -> Result<T, Status> {
        let result = self
            .nodes
            .borrow_mut()
            .get_mut(id)
            .map(|node| use_it(&mut node.table, self.clock.now()));
        self.advance();
        result.unwrap_or_else(|| {
            self.view.lock().suspect(id);
            Err(Status::unavailable("the node does not answer"))
        })
    }

    pub fn advance(&self) {
        self.attend_to_nodes();
        let (has_idle_node, servers) = {
            let nodes = self.nodes.borrow();
            (
                nodes.values().any(Node::is_idle),
                nodes.values().map(|node| node.servers).sum::<usize>(),
            )
        };
        match (has_idle_node, servers < self.max_servers.get()) {
            (false, true) => drop(self.add_node(false)),
            (true, false) => return self.deploy(self.game()),
            _ => return,
        }
        self.attend_to_nodes();
    }

    fn attend_to_nodes(&self) {
        let (now, elapsed) = (self.clock.now(), self.clock.elapsed());
        self.nodes.borrow_mut().retain(|_, node| {
            while let Some(output) = node.table.poll_output(now) {
                match output {
                    TableOutput::Opened(_) => {
                        (node.servers, node.started) = (node.servers + 1, self.clock.unix())
                    }
                    TableOutput::Launch(launch) => self.launches.borrow_mut().push(launch),
                    TableOutput::Closed(_) => node.servers -= 1,
                }
            }
            if node.is_idle() && !node.started.is_zero() {
                node.table.drain();
            }
            if node.has_changed.swap(false, Ordering::Relaxed) || elapsed >= node.next_report {
                node.next_report = elapsed + HEARTBEAT;
                let mut report = pb::NodeReport {
                    started: node.started.as_micros() as u64,
                    ..node.table.report(now)
                };
                // An old node could open no server of a place that a deploy has closed, so it offers none.
                let (game, servers) = (self.game(), &report.servers);
                report.places.retain(|place| {
                    game.places.get(&place.name).is_some_and(|it| it.public == place.public)
                        || servers.iter().any(|it| it.place == place.name)
                });
                let mut view = self.view.lock();
                view.learn(report, now + LEASE);
                view.expire(now);
            }
            node.servers > 0 || !node.table.is_draining()
        });
    }
}

impl Nodes for Cluster {
    fn view(&self) -> &Mutex<View> {
        &self.view
    }

    fn now(&self) -> Instant {
        self.clock.now()
    }

    async fn catch_up(&self) {
        self.advance();
    }

    async fn reserve(
        &self,
        node: &NodeId,
        request: pb::ReserveRequest,
    ) -> Result<pb::ReserveResponse, Status> {
        self.with_table(node, |table, now| table.reserve(now, &request))
    }

    async fn open(
        &self,
        node: &NodeId,
        request: pb::OpenRequest,
    ) -> Result<pb::ServerInfo, Status> {
        self.with_table(node, |table, now| table.open(now, request))
    }

    async fn start(&self, server: &ServerId) -> Result<pb::ServerInfo, Status> {
        let deadline = self.clock.now() + START_WAIT;
        let is_settled = |it: &Result<pb::ServerInfo, _>| {
            self.clock.now() >= deadline
                || !it.as_ref().is_ok_and(|it| it.state() == State::Starting)
        };
        until(|| {
            Some(self.with_table(&server.node(), |table, now| table.start(now, server)))
                .filter(is_settled)
        })
        .await
    }
}

impl Gateway for Cluster {
    fn now(&self) -> Instant {
        self.clock.now()
    }

    async fn sleep(&self, duration: Duration) {
        self.clock.sleep(duration).await;
    }

    async fn servers(&self, place: String) -> Result<Vec<pb::ServerInfo>, Status> {
        Ok(self.view.lock().servers(&place))
    }

    async fn find(&self, player: PlayerId) -> Result<Option<ServerId>, Status> {
        match self.is_redis_cut.get() {
            true => Err(Status::unavailable("Redis is away")),
            false => Ok(self.presence.borrow().get(&player).map(VisitId::server)),
        }
    }

    async fn open(&self, request: pb::OpenRequest) -> Result<pb::ServerInfo, Status> {
        Seating(self).open(request).await
    }

    async fn start(&self, server: &ServerId) -> Result<pb::ServerInfo, Status> {
        Seating(self).start(server).await
    }
}
