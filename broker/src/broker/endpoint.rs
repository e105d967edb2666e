//! One server's handle on the broker.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Bytes;

use super::Broker;
use crate::Topic;
use crate::inbox::{Delivery, Inbox};
use crate::relay::Command;

/// Publishes and subscribes under one id. No method waits. Dropping it ends its subscriptions.
pub struct Endpoint {
    broker: Broker,
    inbox: Arc<Inbox>,
    topics: BTreeSet<Topic>,
}

impl Endpoint {
    pub(crate) fn new(broker: Broker, id: &str) -> Self {
        Self { broker, inbox: Arc::new(Inbox::new(id)), topics: BTreeSet::new() }
    }

    /// It hears what others publish from now on, even if Redis is away just now.
    pub fn subscribe(&mut self, topic: Topic) {
        if self.topics.insert(topic.clone()) {
            self.broker.send(&topic.clone(), Command::Subscribe(topic, self.inbox.clone()));
        }
    }

    pub fn unsubscribe(&mut self, topic: &str) {
        if let Some(topic) = self.topics.take(topic) {
            self.broker
                .send(topic.clone().as_ref(), Command::Unsubscribe(topic, self.inbox.clone()));
        }
    }

    /// Queues messages for every other endpoint. Keeping within [`Broker::room`] is up to the caller.
    pub fn publish(&self, topic: Topic, messages: Vec<Bytes>) {
        self.broker.publish(topic, self.inbox.id.clone(), messages);
    }

    /// Makes the inbox hold no more than this.
    pub fn limit_inbox(&self, bytes: usize) {
        self.inbox.limit(bytes);
    }

    /// Empties the inbox.
    pub fn take(&self) -> Vec<Delivery> {
        self.take_about(usize::MAX)
    }

    /// Takes the oldest deliveries, until they come to this many bytes.
    pub fn take_about(&self, bytes: usize) -> Vec<Delivery> {
        self.inbox.take_about(bytes)
    }

    /// Is ready while the inbox holds something.
    pub fn poll_arrived(&self, cx: &Context) -> Poll<()> {
        self.inbox.poll_arrived(cx)
    }

    /// Empties the inbox, once it holds something.
    pub async fn next(&self) -> Vec<Delivery> {
        std::future::poll_fn(|cx| self.poll_arrived(cx)).await;
        self.take()
    }
}

impl Drop for Endpoint {
    fn drop(&mut self) {
        self.topics.clone().iter().for_each(|topic| self.unsubscribe(topic));
    }
}
