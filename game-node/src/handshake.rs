//! What becomes of a new link: it starts a visit, resumes one, or is refused.

use std::sync::Arc;
use std::time::{Instant, SystemTime};

use outrigger_node_core::{Reservation, Visit};
use outrigger_proto::{self as pb, PlayerId, Ticket, VisitId};
use outrigger_runtime::Arrival;
use outrigger_transport::Link;
use tokio::sync::oneshot;
use tokio_util::task::task_tracker::TaskTrackerToken;

use crate::meters;
use crate::servers::Servers;
use crate::visit_link::VisitLink;

/// `running` is kept for as long as the visit lasts.
pub async fn accept(servers: Arc<Servers>, mut link: Link, running: TaskTrackerToken) {
    let hello = match outrigger_transport::read_hello(&mut link).await {
        Ok(hello) => hello,
        Err(Some(goodbye)) => return refuse(link, goodbye).await,
        Err(None) => return,
    };
    if !hello.resume_token.is_empty() {
        let visit = VisitId::of_resume_token(&hello.resume_token);
        let resumed = match servers.get(&visit.server()).and_then(|server| server.link(&visit)) {
            Some(visit) => visit.lock().resume(link, &hello),
            None => Err(link),
        };
        let Err(link) = resumed else { return };
        return refuse(link, pb::Goodbye::bad_ticket()).await;
    }
    let redeemed = servers.get(&hello.server_id()).and_then(|server| {
        Some((server.listing.redeem(Instant::now(), &Ticket::new(&hello.ticket))?, server))
    });
    let Some((Reservation { identity, data_json, .. }, server)) = redeemed else {
        return refuse(link, pb::Goodbye::bad_ticket()).await;
    };
    let (evict, mut evicted) = oneshot::channel();
    let player = server.begin_visit(&identity, evict);
    let presence =
        player.presence(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64);
    // The fleet ends the player's other visit. If it cannot say, the login goes ahead.
    let presence = tokio::select! {
        recorded = servers.facilities.gateways.arrive(presence.clone()) => recorded.unwrap_or(presence),
        Ok(goodbye) = &mut evicted => {
            server.listing.release(Instant::now(), &PlayerId::new(identity.id));
            drop(player);
            return refuse(link, goodbye).await;
        }
    };
    let token = hello.resumable.then(|| player.visit_id().resume_token(rand::random()));
    let (number, visit) = (player.visit, Visit::new(Instant::now(), token, hello.takes_pieces));
    let mut link = VisitLink::new(
        number,
        visit,
        link,
        server.wakes.waker(number.0),
        server.traffic.clone(),
        running,
    );
    link.write(Instant::now());
    player.join(
        Arrival { visit: number, identity, data_json },
        presence,
        Arc::new(link.into()),
        evicted,
    );
}

async fn refuse(link: Link, goodbye: pb::Goodbye) {
    meters::goodbyes(goodbye.reason()).increment(1);
    outrigger_transport::refuse(link, goodbye).await;
}
