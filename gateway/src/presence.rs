//! Which visit each player has, so that a player is on one server at a time.
//!
//! An arrival takes the player's claim and ends the visit that had it. Nodes renew their players'
//! claims every few seconds, which rebuilds what Redis has lost and exposes any older visit that an
//! arrival could not reach.

use std::time::Duration;

use outrigger_broker::{Claim, Unavailable};
use outrigger_proto::{self as pb, PlayerId, VisitId};
use tokio::time::timeout;
use tonic::Status;

use crate::router::Router;

const CLAIM_TIME: Duration = Duration::from_secs(9);
/// How long a login waits for Redis and for the old visit to end.
const ARRIVAL_TIME: Duration = Duration::from_secs(2);
/// Keeps each call from holding Redis up.
const CLAIMS_PER_CALL: usize = 500;

pub async fn arrive(router: &Router, mut presence: pb::Presence) -> pb::Presence {
    let replace = async {
        let (since, old_visit) = router.directory.take(&claim(&presence), CLAIM_TIME).await.ok()?;
        presence.since = since;
        let old_visit = old_visit.filter(|old| *old != presence.visit)?;
        let goodbye = pb::Goodbye::replaced();
        evict(router, &VisitId::new(old_visit), goodbye).await.ok()
    };
    let _ = timeout(ARRIVAL_TIME, replace).await;
    presence
}

/// Returns the visits that a later one has superseded.
pub async fn record(
    router: &Router,
    players: &[pb::Presence],
    departed: &[pb::Presence],
) -> Result<Vec<String>, Unavailable> {
    let claims = |presences: &[pb::Presence]| Vec::from_iter(presences.iter().map(claim));
    let mut superseded = Vec::new();
    for some in players.chunks(CLAIMS_PER_CALL) {
        let lost = router.directory.renew(&claims(some), CLAIM_TIME).await?;
        superseded
            .extend(lost.into_iter().filter_map(|index| Some(some.get(index)?.visit.clone())));
    }
    for some in departed.chunks(CLAIMS_PER_CALL) {
        router.directory.release(&claims(some)).await?;
    }
    Ok(superseded)
}

/// The player's visit, unless its node has left the fleet.
pub async fn find(router: &Router, player: &PlayerId) -> Result<Option<VisitId>, Status> {
    let holder = router.directory.holder(player.as_str()).await;
    let Some(visit) = holder.map_err(|error| Status::unavailable(error.to_string()))? else {
        return Ok(None);
    };
    let visit = VisitId::new(visit);
    let node_id = &visit.server().node();
    let is_in_fleet =
        router.locate(node_id).await.is_some() && router.view.lock().node(node_id).is_some();
    Ok(is_in_fleet.then_some(visit))
}

pub async fn evict(router: &Router, visit: &VisitId, goodbye: pb::Goodbye) -> Result<(), Status> {
    let node_id = visit.server().node();
    let request = pb::EvictRequest { visit: visit.to_string(), goodbye: Some(goodbye) };
    router.call(&node_id, |mut node| async move { node.evict(request).await }).await.map(drop)
}

fn claim(presence: &pb::Presence) -> Claim {
    Claim { key: presence.player_id.clone(), holder: presence.visit.clone(), since: presence.since }
}
