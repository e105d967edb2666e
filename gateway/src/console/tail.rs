//! Tails a topic over a WebSocket. A long HTTP request would use up one of the six that a browser allows.
//!
//! The page's first frame is the secret and the topic. Each frame back is JSON too.

use std::sync::Arc;
use std::time::Duration;

use futures_util::{SinkExt, StreamExt};
use outrigger_proto::{self as pb, admin_server::Admin};
use outrigger_transport::{Link, LinkError};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::timeout;

use super::{Console, DOOR};

const OPENING_TIME: Duration = Duration::from_secs(5);
/// The page takes a longer silence for a dead gateway.
const HEARTBEAT: Duration = Duration::from_secs(2);
/// A page that takes no frame for this long is given up.
const SENDING_TIME: Duration = Duration::from_secs(30);

#[derive(Deserialize)]
struct Opening {
    secret: String,
    topic: String,
}

pub async fn serve(
    console: Arc<Console>,
    Link { mut incoming, mut outgoing, .. }: Link,
) -> Option<()> {
    let first = timeout(OPENING_TIME, incoming.next()).await.ok()??.ok()?;
    let Opening { secret, topic } = serde_json::from_slice(&first).ok()?;
    let mut send = async |frame: Value| {
        let sent: Result<(), LinkError> =
            timeout(SENDING_TIME, outgoing.send(frame.to_string().into())).await.ok()?;
        sent.ok()
    };
    let subscribed = match console.access.admit(secret.as_bytes(), DOOR, "subscribe").await {
        Ok(caller) => console.admin.subscribe(caller.asks(pb::SubscribeRequest { topic })).await,
        Err(refusal) => Err(refusal),
    };
    let mut events = match subscribed {
        Ok(events) => events.into_inner(),
        Err(refusal) => return send(json!({ "refusal": refusal.message() })).await,
    };
    send(json!({})).await?;
    loop {
        let event = tokio::select! {
            event = timeout(HEARTBEAT, events.next()) => event,
            _ = incoming.next() => return None,
        };
        send(match event {
            Ok(event) => {
                event?.map(|it| json!({ "from": it.from, "json": it.json, "gap": it.gap })).ok()?
            }
            Err(_) => json!({}),
        })
        .await?;
    }
}
