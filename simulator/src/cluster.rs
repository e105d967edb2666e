//! The fleet's nodes, each with its table of servers, and what they report to the gateway.
//!
//! A node only ever has one server, so that a test can drain or crash any server alone. An idle node
//! is always kept ready, as an autoscaler would.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use outrigger_gateway::{LEASE, View};
use outrigger_node::HEARTBEAT;
use outrigger_node_core::{Capacity, Launch, Listing, LoadedGame, Phase, ServerTable, TableOutput};
use outrigger_proto::{self as pb, NodeId, PlayerId, VisitId};
use parking_lot::Mutex;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use tonic::Status;

use crate::clock::VirtualClock;
use crate::web::Web;

struct Node {
    table: ServerTable,
    has_changed: Arc<AtomicBool>,
    next_report: Duration,
    /// Its server, and when that was opened. Drains prefer the nodes that started last.
    server: Option<(Arc<Listing>, Duration)>,
}

impl Node {
    fn is_idle(&self) -> bool {
        self.server.is_none() && !self.table.is_draining()
    }

    fn is_in(&self, phases: impl std::ops::RangeBounds<Phase>) -> bool {
        self.server.as_ref().is_some_and(|(server, _)| phases.contains(&server.phase()))
    }
}

pub struct Cluster {
    pub clock: VirtualClock,
    /// What new nodes run.
    game: RefCell<Arc<LoadedGame>>,
    /// No idle node is added while this many servers are running.
    pub max_servers: Cell<usize>,
    pub is_redis_cut: Cell<bool>,
    /// Each player's latest visit, for as long as it lasts.
    pub presence: RefCell<BTreeMap<PlayerId, VisitId>>,
    pub launches: RefCell<Vec<Launch>>,
    random: RefCell<StdRng>,
    nodes: RefCell<BTreeMap<NodeId, Node>>,
    pub view: Mutex<View>,
    pub web: Web,
}

impl Cluster {
    pub fn new(game: Arc<LoadedGame>, seed: u64) -> Self {
        let (is_redis_cut, presence, launches, nodes, view, web) = Default::default();
        Self {
            web,
            clock: VirtualClock::new(game.game.limits.tick_period()),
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

    /// Has the servers that open from now on run `game`.
    pub fn deploy(&self, game: Arc<LoadedGame>) {
        self.clock.allow_for(game.game.limits.tick_period());
        for node in self.nodes.borrow_mut().values_mut().filter(|node| node.is_idle()) {
            node.table.drain();
        }
        self.game.replace(game);
        self.advance();
    }

    pub fn reload(&self, game: Arc<LoadedGame>) {
        self.clock.allow_for(game.game.limits.tick_period());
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
        self.nodes.borrow_mut().insert(
            id.clone(),
            Node { table, has_changed, next_report: Duration::ZERO, server: None },
        );
        id
    }

    /// Those of the servers that have not ended.
    pub fn listings(&self) -> Vec<Arc<Listing>> {
        let nodes = self.nodes.borrow();
        let live = nodes.values().filter(|node| node.is_in(..Phase::Ended));
        live.filter_map(|node| Some(node.server.as_ref()?.0.clone())).collect()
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
        self.retire_nodes();
        self.attend_to_nodes();
        let (has_idle_node, servers) = {
            let nodes = self.nodes.borrow();
            (
                nodes.values().any(Node::is_idle),
                nodes.values().filter(|node| node.is_in(..Phase::Retiring)).count(),
            )
        };
        match (has_idle_node, servers < self.max_servers.get()) {
            (false, true) => drop(self.add_node(false)),
            (true, false) => return self.deploy(self.game()),
            _ => return,
        }
        self.attend_to_nodes();
    }

    /// A node ends with its server. A standing server that has closed itself is replaced on a new one.
    fn retire_nodes(&self) {
        let mut replacements = 0;
        for node in self
            .nodes
            .borrow_mut()
            .values_mut()
            .filter(|it| it.is_in(Phase::Retiring..) && !it.table.is_draining())
        {
            node.table.drain();
            replacements +=
                node.server.iter().filter(|(it, _)| it.is_standing() && it.has_opened()).count();
        }
        (0..replacements).for_each(|_| drop(self.add_node(true)));
    }

    fn attend_to_nodes(&self) {
        let (now, elapsed) = (self.clock.now(), self.clock.elapsed());
        self.nodes.borrow_mut().retain(|_, node| {
            while let Some(output) = node.table.poll_output(now) {
                match output {
                    TableOutput::Opened(server) => node.server = Some((server, self.clock.unix())),
                    TableOutput::Launch(launch) => self.launches.borrow_mut().push(launch),
                    TableOutput::Closed(_) => node.table.drain(),
                }
            }
            if node.has_changed.swap(false, Ordering::Relaxed) || elapsed >= node.next_report {
                node.next_report = elapsed + HEARTBEAT;
                let started =
                    node.server.as_ref().map_or(0, |(_, opened)| opened.as_micros() as u64);
                let mut view = self.view.lock();
                view.learn(pb::NodeReport { started, ..node.table.report(now) }, now + LEASE);
                view.expire(now);
            }
            !node.table.is_draining() || node.is_in(..Phase::Ended)
        });
    }
}
