//! Which visit each player has, so that a player is on one server at a time.
//!
//! An arrival takes the player's claim and ends the visit that had it. The node's next report makes the
//! claim again, which makes up for an arrival that could not reach Redis. A claim may outlast its visit,
//! so the node has the last word.

use std::time::Duration;

use outrigger_proto::{self as pb, PlayerId, VisitId};
use tokio::time::{Instant, timeout, timeout_at};
use tonic::Status;

use crate::router::Router;

/// How long a login waits for Redis and for the old visit to end.
const ARRIVAL_TIME: Duration = Duration::from_secs(2);
/// A node that takes longer to say whether it has a visit is taken to have it.
const CONFIRMING_TIME: Duration = Duration::from_millis(500);

pub async fn arrive(router: &Router, mut presence: pb::Presence) -> pb::Presence {
    let deadline = Instant::now() + ARRIVAL_TIME;
    let Ok(Ok((since, old))) = timeout_at(deadline, router.members.take(presence.clone())).await
    else {
        return presence;
    };
    presence.since = since;
    if let Some(old) = old.filter(|old| *old != presence.visit).map(VisitId::new) {
        let end = async {
            if is_in_fleet(router, &old).await {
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
    if !is_in_fleet(router, &visit).await {
        return Ok(None);
    }
    let (node_id, request) = (visit.server().node(), pb::FindRequest { visit: visit.to_string() });
    let found = router.call(&node_id, |mut node| async move { node.find(request).await });
    let has_left = matches!(timeout(CONFIRMING_TIME, found).await, Ok(Ok(it)) if !it.present);
    Ok((!has_left).then_some(visit))
}

pub async fn evict(router: &Router, visit: &VisitId, goodbye: pb::Goodbye) -> Result<(), Status> {
    let node_id = visit.server().node();
    let request = pb::EvictRequest { visit: visit.to_string(), goodbye: Some(goodbye) };
    router.call(&node_id, |mut node| async move { node.evict(request).await }).await.map(drop)
}

async fn is_in_fleet(router: &Router, visit: &VisitId) -> bool {
    let node_id = &visit.server().node();
    router.locate(node_id).await.is_some() && router.members.view.lock().node(node_id).is_some()
}
