//! Which session each player has, so that a player is on one server at a time.
//!
//! An arrival takes the player's claim and ends the session that had it. Nodes renew their players'
//! claims every few seconds, which rebuilds what Redis has lost and exposes any older session that an
//! arrival could not reach.

use std::time::Duration;

use outrigger_broker::{Claim, Unavailable};
use outrigger_proto as pb;
use tokio::time::timeout;
use tonic::Status;

use crate::router::Router;

const CLAIM_TIME: Duration = Duration::from_secs(9);
/// How long a login waits for Redis and for the old session to end.
const ARRIVAL_TIME: Duration = Duration::from_secs(2);
/// Keeps each call from holding Redis up.
const CLAIMS_PER_CALL: usize = 500;

pub async fn arrive(router: &Router, mut presence: pb::Presence) -> pb::Presence {
    let replace = async {
        let (since, old_session) =
            router.directory.take(&claim(&presence), CLAIM_TIME).await.ok()?;
        presence.since = since;
        let old_session = old_session.filter(|old| *old != presence.session)?;
        let goodbye = pb::Goodbye::replaced();
        evict(router, old_session, goodbye).await.ok()
    };
    let _ = timeout(ARRIVAL_TIME, replace).await;
    presence
}

/// Returns the sessions that a later one has superseded.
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
            .extend(lost.into_iter().filter_map(|index| Some(some.get(index)?.session.clone())));
    }
    for some in departed.chunks(CLAIMS_PER_CALL) {
        router.directory.release(&claims(some)).await?;
    }
    Ok(superseded)
}

/// The player's session, unless its node has left the fleet.
pub async fn find(router: &Router, player_id: &str) -> Result<Option<String>, Status> {
    let holder = router.directory.holder(player_id).await;
    let Some(session) = holder.map_err(|error| Status::unavailable(error.to_string()))? else {
        return Ok(None);
    };
    let node_id = pb::node_of(pb::server_of(&session));
    let is_in_fleet =
        router.locate(node_id).await.is_some() && router.view.lock().node(node_id).is_some();
    Ok(is_in_fleet.then_some(session))
}

pub async fn evict(router: &Router, session: String, goodbye: pb::Goodbye) -> Result<(), Status> {
    let node_id = pb::node_of(pb::server_of(&session)).to_owned();
    let request = pb::EvictRequest { session, goodbye: Some(goodbye) };
    router.call(&node_id, |mut node| async move { node.evict(request).await }).await.map(drop)
}

fn claim(presence: &pb::Presence) -> Claim {
    Claim {
        key: presence.player_id.clone(),
        holder: presence.session.clone(),
        since: presence.since,
    }
}
