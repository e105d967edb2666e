//! Lists the versions of the game, and drains all but one of them, or just that one.

use std::collections::BTreeMap;

use futures_util::FutureExt;
use futures_util::future::join_all;
use outrigger_proto::node_client::NodeClient;
use outrigger_proto::{self as pb, NodeId, list_versions_response::Version, server_info::State};
use tonic::Status;

use super::Operations;
use crate::seating::Nodes;
use crate::versions::Versions;

impl Operations {
    pub async fn list_versions(
        &self,
        _: pb::ListVersionsRequest,
    ) -> Result<pb::ListVersionsResponse, Status> {
        self.router.catch_up().await;
        let request = pb::OverviewRequest { since: u64::MAX, ..Default::default() };
        Ok(pb::ListVersionsResponse { versions: versions(&self.router.overviews(request).await) })
    }

    pub async fn promote(
        &self,
        request: pb::RolloutRequest,
    ) -> Result<pb::RolloutResponse, Status> {
        self.drain_by_version(&request.version, false).await
    }

    pub async fn withdraw(
        &self,
        request: pb::RolloutRequest,
    ) -> Result<pb::RolloutResponse, Status> {
        self.drain_by_version(&request.version, true).await
    }

    /// Drains the nodes that run the version if it `is_leaving`, and otherwise promotes them and drains the others.
    async fn drain_by_version(
        &self,
        start: &str,
        is_leaving: bool,
    ) -> Result<pb::RolloutResponse, Status> {
        self.router.catch_up().await;
        let all = Vec::from_iter(self.router.view().lock().nodes().map(|it| it.report.clone()));
        let version = named(&all, start.trim())?;
        let (leaving, staying): (Vec<_>, Vec<_>) =
            all.iter().partition(|it| it.draining || (it.game_version == version) == is_leaving);
        check_room(&leaving, &staying).map_err(Status::failed_precondition)?;
        let ids =
            Vec::from_iter(leaving.iter().filter(|it| !it.draining).map(|it| it.node_id.clone()));
        let canaries = Vec::from_iter(
            staying.iter().filter(|it| !is_leaving && it.canary.is_some()).map(|it| it.id()),
        );
        let request = &pb::RolloutRequest { version: version.to_owned() };
        let promote = |mut node: NodeClient<_>| async move { node.promote(request.clone()).await };
        for_each(canaries, |id| async move { self.router.call(&id, promote).await }).await?;
        let drain = |id: NodeId| self.drain(pb::DrainRequest { node_id: id.to_string() });
        for_each(Vec::from_iter(ids.iter().map(NodeId::new)), drain).await?;
        Ok(pb::RolloutResponse { draining_node_ids: ids })
    }
}

/// Calls all the nodes at once, and fails if any does not answer.
async fn for_each<T, F: Future<Output = Result<T, Status>>>(
    nodes: Vec<NodeId>,
    call: impl Fn(NodeId) -> F,
) -> Result<(), Status> {
    let calls = nodes
        .into_iter()
        .map(|id| call(id.clone()).map(move |it| it.err().map(|_| id.to_string())));
    match Vec::from_iter(join_all(calls).await.into_iter().flatten()).join(" and ") {
        none if none.is_empty() => Ok(()),
        silent => Err(Status::unavailable(format!("no answer came from {silent}, so try again"))),
    }
}

/// Adds up nodes by their versions, in the order in which those first come.
pub fn versions(nodes: &[(pb::NodeReport, Option<pb::NodeOverview>)]) -> Vec<Version> {
    let (shares, mut all) = (Versions::of(nodes.iter().map(|it| &it.0)), Vec::<Version>::new());
    for (report, overview) in nodes {
        let version = &report.game_version;
        let index = all.iter().position(|it| it.version == *version).unwrap_or_else(|| {
            let canary = shares.canary(version);
            all.push(Version { version: version.clone(), canary, ..Default::default() });
            all.len() - 1
        });
        let sum = &mut all[index];
        sum.nodes += 1;
        sum.draining_nodes += u32::from(report.draining);
        sum.players += report.servers.iter().map(|it| it.players).sum::<u32>();
        sum.script_errors += overview.as_ref().map_or(0, |it| it.script_errors);
    }
    all
}

fn named<'a>(nodes: &'a [pb::NodeReport], start: &str) -> Result<&'a str, Status> {
    let mut found = nodes.iter().map(|it| &*it.game_version).filter(|it| it.starts_with(start));
    match found.next().filter(|_| !start.is_empty()) {
        None => Err(Status::not_found(format!("no node runs the version {start:.80?}"))),
        Some(version) if found.all(|it| it == version) => Ok(version),
        Some(_) => Err(Status::invalid_argument(format!("several versions start with {start:?}"))),
    }
}

/// Fails unless the nodes that stay could seat everybody who is on those that leave.
fn check_room(leaving: &[&pb::NodeReport], staying: &[&pb::NodeReport]) -> Result<(), String> {
    let public = || staying.iter().flat_map(|it| &it.servers).filter(|it| !it.private);
    let open = || public().filter(|it| it.state() == State::Open);
    let spare: u32 = staying.iter().map(|it| it.spare_servers).sum();
    if spare == 0 && open().next().is_none() {
        return Err("that would leave no node that takes players".to_owned());
    }
    let offers = |place: &str| {
        staying.iter().flat_map(|it| &it.places).any(|it| it.public && it.name == place)
    };
    let servers = || leaving.iter().flat_map(|it| &it.servers);
    let mut moving = BTreeMap::<&str, u32>::new();
    for server in servers() {
        let place =
            if !server.private && offers(&server.place) { &server.place } else { pb::MAIN_PLACE };
        *moving.entry(place).or_default() += server.players + server.reserved;
    }
    let to_open = |(place, players): (&str, u32)| {
        let free = open()
            .filter(|it| it.place == place)
            .map(|it| it.max_players.saturating_sub(it.players + it.reserved));
        let alike = public().chain(servers()).find(|it| it.place == place);
        players.saturating_sub(free.sum()).div_ceil(alike.map_or(1, |it| it.max_players.max(1)))
    };
    match moving.into_iter().map(to_open).sum::<u32>() {
        needed if needed <= spare => Ok(()),
        needed => Err(format!(
            "the nodes that would stay have too little room: their players need {needed} more \
            servers, and they can open {spare}. Start more nodes first"
        )),
    }
}
