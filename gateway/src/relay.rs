//! Carries a player's frames to and from their node, unread but for the first.
//!
//! When something fails here the link is closed with no goodbye, so the client resumes, through this
//! gateway or another. It is told to join afresh only if its server is known to be gone.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{FutureExt, SinkExt, StreamExt};
use outrigger_proto::{self as pb, goodbye::Reason};
use outrigger_transport::{self as transport, Link, LinkError};
use prost::Message;
use tokio::time::{sleep, timeout};

use crate::router::Router;
use crate::trunks::{Running, Trunks};

/// Once one direction has ended, how long the other may go on.
const PARTING_TIME: Duration = Duration::from_secs(2);

/// How long a player has to read what is left, once the node has let go.
const READING_TIME: Duration = Duration::from_secs(15);

pub async fn relay(router: Arc<Router>, trunks: Arc<Trunks>, mut player: Link) {
    match connect(&router, &trunks, &mut player).await {
        Ok((running, hello)) => {
            let (node, node_ended) = running.trunk.open();
            running.run(Box::pin(carry(player, node, node_ended, hello)));
        }
        Err(goodbye) => refuse(player, goodbye),
    }
}

async fn carry(
    mut player: Link,
    mut node: Link,
    node_ended: impl Future<Output = ()>,
    hello: Bytes,
) {
    player.adopt();
    metrics::gauge!("outrigger_relayed_players").increment(1);
    let goodbye = match node.outgoing.send(hello).await {
        Ok(()) => tokio::select! {
            biased;
            goodbye = pump(&mut player, node) => goodbye,
            () = node_ended.then(|()| Box::pin(sleep(READING_TIME))) => None,
        },
        Err(_) => None,
    };
    metrics::gauge!("outrigger_relayed_players").decrement(1);
    refuse(player, goodbye);
}

fn refuse(player: Link, goodbye: Option<pb::Goodbye>) {
    if let Some(goodbye) = goodbye {
        metrics::counter!("outrigger_relay_refusals_total").increment(1);
        tokio::spawn(transport::refuse(player, goodbye));
    }
}

/// Gives the trunk to the player's node, and their first frame.
async fn connect(
    router: &Router,
    trunks: &Trunks,
    player: &mut Link,
) -> Result<(Running, Bytes), Option<pb::Goodbye>> {
    let hello = transport::read_hello(player).await?;
    let gone = || match hello.resume_token.is_empty() {
        true => pb::Goodbye::new(Reason::BadTicket, "the ticket is for no server in this fleet"),
        false => pb::Goodbye::new(Reason::ServerClosed, "the server is gone"),
    };
    let url = router.locate(&hello.server_id().node()).await;
    // A node that this gateway has not heard of may be about to register again, with the visit whole.
    let url = url.ok_or_else(|| {
        (hello.resume_token.is_empty() && router.members.is_complete()).then(gone)
    })?;
    let trunk =
        trunks.to(&url).await.map_err(|error| matches!(error, LinkError::Refused).then(gone))?;
    let first = pb::ClientFrame { hello: Some(hello), ..Default::default() };
    Ok((trunk, first.encode_to_vec().into()))
}

/// Returns a goodbye if the player sent something that is not a frame.
async fn pump(player: &mut Link, node: Link) -> Option<pb::Goodbye> {
    let up = player.incoming.by_ref().forward(node.outgoing);
    // However the node's link ends, what came over it is still delivered.
    let frames = node.incoming.take_while(|frame| std::future::ready(frame.is_ok()));
    let down = frames.forward(&mut player.outgoing);
    tokio::pin!(up, down);
    tokio::select! {
        ended = &mut up => match ended {
            Err(LinkError::BadFrame(why)) => return Some(pb::Goodbye::new(Reason::BadFrame, why)),
            _ => drop(timeout(PARTING_TIME, down).await),
        },
        ended = &mut down => if ended.is_ok() {
            let _ = timeout(READING_TIME, up).await;
        },
    }
    None
}
