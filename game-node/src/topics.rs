//! Carries topics between a server's core and the broker. Nothing here waits.

use std::collections::BTreeMap;
use std::task::Context;
use std::time::Instant;

use bytes::Bytes;
use outrigger_broker::{Broker, Delivery, Endpoint};
use outrigger_node_core::{Input, ServerCore};
use outrigger_proto::ServerId;
use outrigger_runtime::{PublishRoom, TopicChanges};

/// Dropping it ends the server's subscriptions.
pub struct Topics {
    broker: Broker,
    endpoint: Endpoint,
}

impl Topics {
    pub fn new(broker: &Broker, server: &ServerId) -> Self {
        Self { broker: broker.clone(), endpoint: broker.endpoint(server.as_str()) }
    }

    /// Hands over what has come, as far as the server has room. The rest waits in the inbox, which has
    /// a bound and reports what it loses. Returns whether there was any.
    pub fn feed(&self, core: &mut ServerCore, now: Instant) -> bool {
        let room = PublishRoom { bytes: self.broker.room(), weigh: outrigger_broker::weight };
        core.handle(Input::PublishRoom(room), now);
        let Some(memory_limit) = core.room_for_topics() else { return false };
        // These shares, and that of players' messages, keep real memory within 1.3 times the limit.
        self.endpoint.limit_inbox(memory_limit / 8);
        let deliveries = self.endpoint.take_about(memory_limit / 64);
        let has_any = !deliveries.is_empty();
        for delivery in deliveries {
            let input = match delivery {
                Delivery::Batch { topic, from, messages } => Input::Topic { topic, messages, from },
                Delivery::Gap(topic) => Input::Gap(topic),
            };
            core.handle(input, now);
        }
        has_any
    }

    /// Whether anything has come that [`Topics::feed`] would hand over. If nothing has, `cx` is woken for it.
    pub fn has_arrived(&self, core: &ServerCore, cx: &Context) -> bool {
        self.endpoint.poll_arrived(cx).is_ready() && core.room_for_topics().is_some()
    }

    pub fn apply(&mut self, changes: TopicChanges) {
        subscribe(&mut self.endpoint, changes.subscribed);
        publish(&self.endpoint, changes.published);
    }
}

pub fn subscribe(endpoint: &mut Endpoint, topics: BTreeMap<String, bool>) {
    for (topic, is_subscribed) in topics {
        match is_subscribed {
            true => endpoint.subscribe(topic.into()),
            false => endpoint.unsubscribe(&topic),
        }
    }
}

pub fn publish(endpoint: &Endpoint, batches: BTreeMap<String, Vec<Bytes>>) {
    batches.into_iter().for_each(|(topic, messages)| endpoint.publish(topic.into(), messages));
}
