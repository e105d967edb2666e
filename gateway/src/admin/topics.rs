//! The calls that speak to servers: topics and requests.

use std::time::Duration;

use futures_util::FutureExt;
use futures_util::stream::{self, BoxStream, StreamExt};
use outrigger_broker::Delivery;
use outrigger_proto::{self as pb, request_request::To};
use tonic::Status;

use super::Operations;
use super::data::in_doubt;
use crate::access::Caller;
use crate::presence;

const STORING_TIME: Duration = Duration::from_secs(2);
/// The node ends a request at its timeout. This runs from the default one to the longest.
const REQUEST_SECONDS: std::ops::RangeInclusive<f64> = 10.0..=300.0;

impl Operations {
    pub async fn publish(
        &self,
        pb::PublishRequest { topic, json, wait }: pb::PublishRequest,
    ) -> Result<pb::PublishResponse, Status> {
        (self.check)(&topic, Some(&json)).map_err(Status::invalid_argument)?;
        let messages = vec![json.into()];
        if outrigger_broker::weight(&topic, &messages) > self.broker.room() {
            return Err(Status::resource_exhausted("the queue of messages for Redis is full"));
        }
        self.publisher.publish(topic.into(), messages);
        let flushed = async {
            while !self.broker.is_flushed() {
                tokio::time::sleep(Duration::from_millis(2)).await;
            }
        };
        let stored = wait && tokio::time::timeout(STORING_TIME, flushed).await.is_ok();
        Ok(pb::PublishResponse { stored })
    }

    /// The stream fails once the caller's key has ended.
    pub fn subscribe(
        &self,
        topic: &str,
        caller: Caller,
    ) -> Result<BoxStream<'static, Result<pb::TopicEvent, Status>>, Status> {
        (self.check)(topic, None).map_err(Status::invalid_argument)?;
        // Nobody publishes under this id, so the subscriber hears the backend's own messages too.
        let mut endpoint = self.broker.endpoint("");
        endpoint.subscribe(topic.into());
        let batches =
            stream::unfold(endpoint, async |endpoint| Some((endpoint.next().await, endpoint)));
        let events = batches.flat_map(stream::iter).map(events).flat_map(stream::iter).map(Ok);
        let ending = self.access.clone().until_ended(caller, "subscribe").shared();
        Ok(events.take_until(ending.clone()).chain(ending.map(Err).into_stream()).boxed())
    }

    /// Only one node is asked, so that the handler runs at most once. It is the one that has the server.
    pub async fn request(
        &self,
        request: pb::RequestRequest,
    ) -> Result<pb::RequestResponse, Status> {
        let mut wanted = pb::LocateRequest::default();
        let unknown = match request.to.clone() {
            Some(To::ServerId(id)) => {
                wanted.server_id = id;
                "unknown: there is no such server"
            }
            Some(To::PlayerId(id)) => {
                wanted.player_id = id;
                "unknown: the player is on no server"
            }
            None => return Err(Status::invalid_argument("a request needs a server or a player")),
        };
        let server = presence::locate(&self.router, wanted).await?;
        let node_id = server.ok_or_else(|| Status::not_found(unknown))?.node();
        let seconds =
            request.timeout_seconds.max(*REQUEST_SECONDS.start()).min(*REQUEST_SECONDS.end());
        let made = self.router.call_lasting(
            Duration::from_secs_f64(seconds),
            &node_id,
            |mut node| async move { node.request(request).await },
        );
        made.await.map_err(in_doubt)
    }
}

fn events(delivery: Delivery) -> Vec<pb::TopicEvent> {
    let Delivery::Batch { from, messages, .. } = delivery else {
        return vec![pb::TopicEvent { gap: true, ..Default::default() }];
    };
    Vec::from_iter(messages.iter().map(|message| pb::TopicEvent {
        from: from.to_string(),
        json: String::from_utf8_lossy(message).into_owned(),
        gap: message.is_empty(),
    }))
}
