//! One server's handle on the broker, and its inbox.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::driver::Command;
use crate::{Broker, Topic};

/// What an inbox holds. Past that, messages are dropped and their topics get a gap.
const INBOX_BYTES: usize = 64 << 20;

#[derive(Clone, Debug, PartialEq)]
pub enum Delivery {
    /// `from` is the id of the endpoint that published it.
    Message { topic: Topic, from: Arc<str>, payload: Bytes },
    /// Messages on the topic may have been lost for good.
    Gap(Topic),
}

/// Publishes and subscribes under one id. No method waits. Dropping it ends its subscriptions.
pub struct Endpoint {
    broker: Broker,
    inbox: Arc<Inbox>,
    topics: HashSet<Topic>,
}

pub(crate) struct Inbox {
    pub id: Arc<str>,
    contents: Mutex<Contents>,
    arrived: Notify,
}

#[derive(Default)]
struct Contents {
    deliveries: Vec<Delivery>,
    bytes: usize,
    /// Gaps that follow the deliveries, since the inbox is full.
    overflowed: BTreeSet<Topic>,
}

impl Endpoint {
    pub(crate) fn new(broker: Broker, id: &str) -> Self {
        let inbox = Inbox { id: id.into(), contents: Mutex::default(), arrived: Notify::new() };
        Self { broker, inbox: Arc::new(inbox), topics: HashSet::new() }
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

    /// Empties the inbox.
    pub fn take(&self) -> Vec<Delivery> {
        let Contents { mut deliveries, overflowed, .. } =
            std::mem::take(&mut *self.inbox.contents.lock());
        metrics::counter!("outrigger_topic_gaps_total").increment(overflowed.len() as u64);
        deliveries.extend(overflowed.into_iter().map(Delivery::Gap));
        deliveries
    }

    /// Empties the inbox, once it holds something.
    pub async fn next(&self) -> Vec<Delivery> {
        loop {
            match self.take() {
                nothing if nothing.is_empty() => self.inbox.arrived.notified().await,
                deliveries => return deliveries,
            }
        }
    }
}

impl Drop for Endpoint {
    fn drop(&mut self) {
        self.topics.clone().iter().for_each(|topic| self.unsubscribe(topic));
    }
}

impl Inbox {
    /// Returns whether there was room.
    pub fn deliver(&self, topic: &Topic, from: &Arc<str>, messages: &[Bytes]) -> bool {
        let message = |payload: &Bytes| Delivery::Message {
            topic: topic.clone(),
            from: from.clone(),
            payload: payload.clone(),
        };
        self.put(topic, crate::lane::weight(topic, messages), messages.iter().map(message))
    }

    pub fn gap(&self, topic: &Topic) {
        if self.put(topic, size_of::<Delivery>(), [Delivery::Gap(topic.clone())].into_iter()) {
            metrics::counter!("outrigger_topic_gaps_total").increment(1);
        }
    }

    fn put(&self, topic: &Topic, bytes: usize, deliveries: impl Iterator<Item = Delivery>) -> bool {
        let mut contents = self.contents.lock();
        let has_room = contents.bytes < INBOX_BYTES;
        if has_room {
            contents.bytes += bytes;
            contents.deliveries.extend(deliveries);
        } else {
            contents.overflowed.insert(topic.clone());
        }
        self.arrived.notify_one();
        has_room
    }
}
