//! What this gateway knows of the fleet's nodes: from their own reports, and from the directory.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use outrigger_proto as pb;

/// How long a node stays in the fleet after a report.
pub const LEASE: Duration = Duration::from_secs(6);
/// After the directory has been away, how long nodes have to turn up in it again.
const GRACE: Duration = Duration::from_secs(4);

#[derive(Clone, Debug)]
pub struct Known {
    pub report: pb::NodeReport,
    /// Whether it has failed to answer since its last report.
    pub suspect: bool,
    expires: Instant,
}

#[derive(Default)]
pub struct View {
    nodes: BTreeMap<String, Known>,
}

impl View {
    pub fn nodes(&self) -> impl Iterator<Item = &Known> {
        self.nodes.values()
    }

    pub fn node(&self, node_id: &str) -> Option<&pb::NodeReport> {
        self.nodes.get(node_id).map(|known| &known.report)
    }

    /// `place` may be empty, for every place.
    pub fn servers(&self, place: &str) -> Vec<pb::ServerInfo> {
        let all = self.nodes().flat_map(|known| &known.report.servers);
        all.filter(|server| place.is_empty() || server.place == place).cloned().collect()
    }

    /// Takes a report, unless a later one from that node is known.
    pub fn learn(&mut self, report: pb::NodeReport, expires: Instant) {
        if self.node(&report.node_id).is_none_or(|known| known.sequence < report.sequence) {
            self.nodes.insert(report.node_id.clone(), Known { report, suspect: false, expires });
        }
    }

    pub fn expire(&mut self, now: Instant) {
        self.nodes.retain(|_, known| known.expires > now);
    }

    /// While the directory is away, routing goes on from what was last known. Only a node that has
    /// failed to answer is left to expire.
    pub fn hold(&mut self, now: Instant) {
        for known in self.nodes.values_mut().filter(|known| !known.suspect) {
            known.expires = known.expires.max(now + GRACE);
        }
    }

    /// Returns whether that is news.
    pub fn suspect(&mut self, node_id: &str) -> bool {
        self.nodes
            .get_mut(node_id)
            .is_some_and(|known| !std::mem::replace(&mut known.suspect, true))
    }

    /// Takes what a node has just said of one server, which is newer than its last report.
    pub fn update(&mut self, server: pb::ServerInfo) {
        if let Some(known) = self.server_mut(&server.server_id) {
            *known = server;
        } else if let Some(Known { report, .. }) = self.nodes.get_mut(&server.node_id) {
            report.spare_servers = report.spare_servers.saturating_sub(1);
            report.servers.push(server);
        }
    }

    /// Counts seats as taken until the node says otherwise, so that a rush is spread as it should be.
    pub fn expect(&mut self, server_id: &str, players: u32) {
        self.server_mut(server_id)
            .into_iter()
            .for_each(|it| it.reserved = it.reserved.saturating_add(players));
    }

    fn server_mut(&mut self, server_id: &str) -> Option<&mut pb::ServerInfo> {
        let servers = &mut self.nodes.get_mut(pb::node_of(server_id))?.report.servers;
        servers.iter_mut().find(|server| server.server_id == server_id)
    }
}
