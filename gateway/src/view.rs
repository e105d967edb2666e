//! What this gateway knows of the fleet's nodes: from their own reports, and from the directory.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use outrigger_proto::{self as pb, NodeId, ServerId};

use crate::versions::Versions;

/// How long a node stays in the fleet after a report.
pub const LEASE: Duration = Duration::from_secs(6);
/// A node of which there has been no news for this long is asked directly. That keeps the view whole
/// while the directory is away or empty.
const QUIET: Duration = Duration::from_secs(2);
/// How long a node that has left the fleet is still asked, and its players' resumes passed on.
const LINGER: Duration = Duration::from_secs(60);

/// Where seats can be asked for.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Target {
    Server(ServerId),
    /// Any of this node's servers that has room, or a new one.
    Node(NodeId),
}

impl Target {
    pub fn node(&self) -> NodeId {
        match self {
            Self::Server(server) => server.node(),
            Self::Node(node) => node.clone(),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Known {
    pub report: pb::NodeReport,
    /// Whether it has failed to answer since its last report.
    pub suspect: bool,
    /// Players who have been sent to it since, for servers that it has yet to open.
    pub expected: u32,
    expires: Instant,
    asked: Option<Instant>,
}

#[derive(Clone, Default)]
pub struct View {
    nodes: BTreeMap<NodeId, Known>,
    /// Those whose leases have run out. They may only be paused.
    lapsed: BTreeMap<NodeId, Known>,
    /// It is worked out when it is needed, after a node has come, gone or changed its role.
    versions: OnceCell<Versions>,
    /// Where the next search for seats begins.
    pub cursor: NodeId,
}

impl View {
    pub fn nodes(&self) -> impl Iterator<Item = &Known> {
        self.nodes.values()
    }

    /// All of them, from the cursor round to it again.
    pub fn nodes_from_cursor(&self) -> impl Iterator<Item = (&NodeId, &Known)> {
        self.nodes.range(&self.cursor..).chain(self.nodes.range(..&self.cursor))
    }

    pub fn node(&self, node_id: &NodeId) -> Option<&pb::NodeReport> {
        self.nodes.get(node_id).map(|known| &known.report)
    }

    pub fn versions(&self) -> &Versions {
        self.versions.get_or_init(|| Versions::of(self.nodes().map(|it| &it.report)))
    }

    /// `place` may be empty, for every place.
    pub fn servers(&self, place: &str) -> Vec<pb::ServerInfo> {
        let all = self.nodes().flat_map(|known| &known.report.servers);
        all.filter(|server| place.is_empty() || server.place == place).cloned().collect()
    }

    /// Where a node's admin port is, even if the node has lately left the fleet.
    pub fn address(&self, node_id: &NodeId) -> Option<&str> {
        self.nodes
            .get(node_id)
            .or(self.lapsed.get(node_id))
            .map(|known| known.report.admin_url.as_str())
    }

    /// Takes a report, unless a later one from that node is known.
    pub fn learn(&mut self, report: pb::NodeReport, expires: Instant) {
        let id = report.id();
        let known = self.nodes.get(&id).or(self.lapsed.get(&id));
        if known.is_none_or(|known| known.report.sequence < report.sequence) {
            if !self.node(&id).is_some_and(|old| old.has_role_of(&report)) {
                self.versions.take();
            }
            self.lapsed.remove(&id);
            self.nodes
                .insert(id, Known { report, suspect: false, expected: 0, expires, asked: None });
        }
    }

    pub fn expire(&mut self, now: Instant) {
        for (id, known) in self.nodes.extract_if(.., |_, known| known.expires <= now) {
            self.lapsed.insert(id, known);
            self.versions.take();
        }
        self.lapsed.retain(|_, known| known.expires + LINGER > now);
    }

    /// The nodes that are due to be asked for a report. One that has drained has nothing more to say.
    pub fn take_quiet(&mut self, now: Instant) -> Vec<NodeId> {
        let mut quiet = Vec::new();
        for known in self.nodes.values_mut().chain(self.lapsed.values_mut()) {
            let is_quiet = now + LEASE >= known.expires + QUIET;
            if is_quiet
                && !known.report.has_drained()
                && known.asked.is_none_or(|asked| now >= asked + QUIET)
            {
                known.asked = Some(now);
                quiet.push(known.report.id());
            }
        }
        quiet
    }

    /// Returns whether that is news. It is not for a node that is draining, which may just have exited.
    pub fn suspect(&mut self, node_id: &NodeId) -> bool {
        self.nodes.get_mut(node_id).is_some_and(|known| {
            !std::mem::replace(&mut known.suspect, true) && !known.report.draining
        })
    }

    /// Takes what a node has just said of one server, which is newer than its last report.
    pub fn update(&mut self, server: pb::ServerInfo) {
        if let Some(known) = self.server_mut(&server.id()) {
            *known = server;
        } else if let Some(Known { report, .. }) = self.nodes.get_mut(&server.id().node()) {
            report.spare_servers = report.spare_servers.saturating_sub(1);
            report.servers.push(server);
        }
    }

    /// Counts seats as taken until the node says otherwise, so that a rush is spread as it should be.
    pub fn expect(&mut self, target: &Target, players: u32) {
        let count = match target {
            Target::Server(id) => self.server_mut(id).map(|server| &mut server.reserved),
            Target::Node(id) => self.nodes.get_mut(id).map(|known| &mut known.expected),
        };
        if let Some(count) = count {
            *count = count.saturating_add(players);
        }
    }

    fn server_mut(&mut self, server_id: &ServerId) -> Option<&mut pb::ServerInfo> {
        let servers = &mut self.nodes.get_mut(&server_id.node())?.report.servers;
        servers.iter_mut().find(|server| server.server_id == server_id.as_str())
    }
}
