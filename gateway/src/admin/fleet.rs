//! The calls about nodes, servers, players and keys.

use std::time::Duration;

use outrigger_proto::{self as pb, NodeId, PlayerId, ServerId, goodbye::Reason};
use tonic::Status;

use super::Operations;
use crate::presence;
use crate::seating::Nodes;

const MAX_PROFILE_SECONDS: u32 = 60;

impl Operations {
    pub async fn list_servers(
        &self,
        request: pb::ListServersRequest,
    ) -> Result<pb::ListServersResponse, Status> {
        self.router.catch_up().await;
        let view = self.router.members.view.lock();
        let mut servers = view.servers(&request.place);
        for server in &mut servers {
            server.game_version = view
                .node(&server.id().node())
                .map(|it| it.game_version.clone())
                .unwrap_or_default();
        }
        Ok(pb::ListServersResponse { servers })
    }

    pub async fn find_player(
        &self,
        request: pb::FindPlayerRequest,
    ) -> Result<pb::FindPlayerResponse, Status> {
        let visit = presence::find(&self.router, &PlayerId::new(request.player_id)).await?;
        Ok(pb::FindPlayerResponse { server_id: visit.unwrap_or_default().server().to_string() })
    }

    pub async fn list_players(
        &self,
        pb::ListPlayersRequest { search }: pb::ListPlayersRequest,
    ) -> Result<pb::ListPlayersResponse, Status> {
        self.router.catch_up().await;
        let request = pb::OverviewRequest { since: u64::MAX, search, max_players: u32::MAX };
        let mut listed = pb::ListPlayersResponse::default();
        for (report, answer) in self.router.overviews(request).await {
            match answer {
                Some(overview) => listed.players.extend(overview.players),
                None => listed.silent_nodes.push(report.node_id),
            }
        }
        Ok(listed)
    }

    pub async fn profile(&self, request: pb::ProfileRequest) -> Result<pb::ServerProfile, Status> {
        if !(1..=MAX_PROFILE_SECONDS).contains(&request.seconds) {
            return Err(Status::invalid_argument(format!(
                "a profile lasts 1 to {MAX_PROFILE_SECONDS} seconds"
            )));
        }
        let (time, node_id) =
            (Duration::from_secs(request.seconds.into()), ServerId::new(&request.server_id).node());
        self.router
            .call_lasting(time, &node_id, |mut node| async move { node.profile(request).await })
            .await
    }

    pub async fn kick(
        &self,
        pb::KickRequest { player_id, reason }: pb::KickRequest,
    ) -> Result<pb::KickResponse, Status> {
        let visit = presence::find(&self.router, &PlayerId::new(&player_id)).await?;
        let visit =
            visit.ok_or_else(|| Status::not_found(format!("{player_id:?} is on no server")))?;
        let reason = if reason.is_empty() { "kicked by an operator".to_owned() } else { reason };
        presence::evict(&self.router, &visit, pb::Goodbye::new(Reason::Kicked, reason)).await?;
        Ok(pb::KickResponse {})
    }

    pub async fn drain(&self, request: pb::DrainRequest) -> Result<pb::DrainResponse, Status> {
        let node_id = NodeId::new(&request.node_id);
        self.router.call(&node_id, |mut node| async move { node.drain(request).await }).await
    }

    pub async fn inspect(
        &self,
        request: pb::InspectRequest,
    ) -> Result<pb::InspectResponse, Status> {
        let node_ids: Vec<_> =
            self.router.members.view.lock().nodes().map(|it| it.report.id()).collect();
        let inspections = node_ids.iter().map(|node_id| {
            let request = request.clone();
            self.router.call(node_id, |node| async {
                node.max_decoding_message_size(usize::MAX).inspect(request).await
            })
        });
        let nodes =
            futures_util::future::join_all(inspections).await.into_iter().flatten().collect();
        Ok(pb::InspectResponse { nodes })
    }

    pub async fn revoke(&self, request: pb::RevokeRequest) -> Result<pb::RevokeResponse, Status> {
        self.access.revoke(request.name, request.now_ms).await.map(|()| pb::RevokeResponse {})
    }
}
