//! One server's handle on the broker, and its inbox.

use std::collections::{BTreeSet, HashSet, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::driver::Command;
use crate::{Broker, Topic};

/// What an inbox holds at most. Past that, messages are dropped and their topics get a gap.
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
    capacity: AtomicUsize,
    arrived: Notify,
}

#[derive(Default)]
struct Contents {
    deliveries: VecDeque<Delivery>,
    /// How many deliveries came together each time, and their bytes.
    groups: VecDeque<(usize, usize)>,
    bytes: usize,
    /// Gaps that follow the deliveries, since the inbox is full.
    overflowed: BTreeSet<Topic>,
}

impl Endpoint {
    pub(crate) fn new(broker: Broker, id: &str) -> Self {
        let inbox = Inbox {
            id: id.into(),
            contents: Mutex::default(),
            capacity: INBOX_BYTES.into(),
            arrived: Notify::new(),
        };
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

    /// Makes the inbox hold no more than this.
    pub fn limit_inbox(&self, bytes: usize) {
        self.inbox.capacity.store(bytes.min(INBOX_BYTES), Ordering::Relaxed);
    }

    /// Empties the inbox.
    pub fn take(&self) -> Vec<Delivery> {
        self.take_about(usize::MAX)
    }

    /// Takes the oldest deliveries, until they come to this many bytes.
    pub fn take_about(&self, bytes: usize) -> Vec<Delivery> {
        let contents = &mut *self.inbox.contents.lock();
        let overflowed = std::mem::take(&mut contents.overflowed);
        metrics::counter!("outrigger_topic_gaps_total").increment(overflowed.len() as u64);
        contents.add(0, overflowed.into_iter().map(Delivery::Gap));
        let (mut count, mut weight) = (0, 0);
        while weight < bytes
            && let Some(group) = contents.groups.pop_front()
        {
            (count, weight) = (count + group.0, weight + group.1);
        }
        if contents.groups.is_empty() {
            return std::mem::take(contents).deliveries.into();
        }
        contents.bytes -= weight;
        contents.deliveries.drain(..count).collect()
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

impl Contents {
    fn add(&mut self, bytes: usize, deliveries: impl Iterator<Item = Delivery>) {
        let before = self.deliveries.len();
        self.deliveries.extend(deliveries);
        let count = self.deliveries.len() - before;
        self.groups.extend((count > 0).then_some((count, bytes)));
        self.bytes += bytes;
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
        let has_room = contents.bytes < self.capacity.load(Ordering::Relaxed);
        if has_room {
            contents.add(bytes, deliveries);
        } else {
            contents.overflowed.insert(topic.clone());
        }
        self.arrived.notify_one();
        has_room
    }
}
