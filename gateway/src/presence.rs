//! Which visit each player has, so that a player is on one server at a time.
//!
//! An arrival takes the player's claim and ends the visit that had it. The node's next report makes the
//! claim again, which makes up for an arrival that could not reach Redis. A claim may outlast its visit,
//! so the node has the last word.

use std::time::Duration;

use outrigger_broker::Claim;
use outrigger_proto::{self as pb, NodeId, PlayerId, ServerId, VisitId};
use tokio::time::{Instant, timeout, timeout_at};
use tonic::Status;

use crate::router::Router;

/// How long a login waits for Redis and for the old visit to end.
pub const ARRIVAL_TIME: Duration = Duration::from_secs(2);
/// A node that takes longer to say whether it has a visit is taken to have it.
const CONFIRMING_TIME: Duration = Duration::from_millis(500);

/// How long a transfer waits for Redis to note it, and how long that lasts. It outlasts the ticket.
const NOTING_TIME: Duration = Duration::from_millis(250);
const BOUND_TIME: Duration = Duration::from_secs(30);

pub async fn arrive(router: &Router, mut presence: pb::Presence) -> pb::Presence {
    let deadline = Instant::now() + ARRIVAL_TIME;
    let Ok(Ok((since, old))) = timeout_at(deadline, router.members.take(presence.clone())).await
    else {
        return presence;
    };
    presence.since = since;
    if let Some(old) = old.filter(|old| *old != presence.visit).map(VisitId::new) {
        let end = async {
            if is_in_fleet(router, &old.server().node()).await {
                let _ = evict(router, &old, pb::Goodbye::replaced()).await;
            }
        };
        // If this fails, its node hears by way of the feed.
        let _ = timeout_at(deadline, end).await;
    }
    presence
}

/// The player's visit, unless its node has left the fleet.
pub async fn find(router: &Router, player: &PlayerId) -> Result<Option<VisitId>, Status> {
    let holder = router.members.directory.holder(player.as_str()).await;
    let Some(visit) =
        holder.map_err(|error| Status::unavailable(error.to_string()))?.map(VisitId::new)
    else {
        return Ok(None);
    };
    if !is_in_fleet(router, &visit.server().node()).await {
        return Ok(None);
    }
    let (node_id, request) =
        (visit.server().node(), pb::FindRequest { visit: visit.to_string(), ..Default::default() });
    let found = router.call(&node_id, |mut node| async move { node.find(request).await });
    let has_left = matches!(timeout(CONFIRMING_TIME, found).await, Ok(Ok(it)) if !it.present);
    Ok((!has_left).then_some(visit))
}

/// Notes where players are being transferred to, so that requests can follow them there.
pub async fn note_transfer(router: &Router, party: &[pb::Identity], seats: &[pb::JoinResponse]) {
    let notes = party.iter().zip(seats).map(async |(player, seat)| {
        let claim = Claim { key: bound_key(&player.id), holder: seat.server_id.clone(), since: 0 };
        router.members.directory.take(&claim, BOUND_TIME).await
    });
    let _ = timeout(NOTING_TIME, futures_util::future::join_all(notes)).await;
}

/// The server that a request is to go to, if there is one.
pub async fn locate(
    router: &Router,
    request: pb::LocateRequest,
) -> Result<Option<ServerId>, Status> {
    let pb::LocateRequest { mut server_id, player_id } = request;
    if !player_id.is_empty() {
        if let Some(visit) = find(router, &PlayerId::new(&player_id)).await? {
            return Ok(Some(visit.server()));
        }
        let bound = router.members.directory.holder(&bound_key(&player_id)).await;
        let Some(bound) = bound.map_err(|error| Status::unavailable(error.to_string()))? else {
            return Ok(None);
        };
        server_id = bound;
    }
    let server = ServerId::new(&server_id);
    if !is_in_fleet(router, &server.node()).await {
        return Ok(None);
    }
    let request = pb::FindRequest { server_id, player_id, ..Default::default() };
    let found =
        router.call(&server.node(), |mut node| async move { node.find(request).await }).await?;
    Ok(found.present.then_some(server))
}

/// No player's id has a line break in it.
fn bound_key(player: &str) -> String {
    format!("bound\n{player}")
}

pub async fn evict(router: &Router, visit: &VisitId, goodbye: pb::Goodbye) -> Result<(), Status> {
    let node_id = visit.server().node();
    let request = pb::EvictRequest { visit: visit.to_string(), goodbye: Some(goodbye) };
    router.call(&node_id, |mut node| async move { node.evict(request).await }).await.map(drop)
}

async fn is_in_fleet(router: &Router, node_id: &NodeId) -> bool {
    router.locate(node_id).await.is_some() && router.members.view.lock().node(node_id).is_some()
}
