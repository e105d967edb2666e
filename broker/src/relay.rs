//! One lane, and the inboxes that it fills, with no I/O.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::Bytes;

use crate::Topic;
use crate::inbox::Inbox;
use crate::lane::{Event, Lane, Micros, Origin, Reply, Request};

pub enum Command {
    Subscribe(Topic, Arc<Inbox>),
    Unsubscribe(Topic, Arc<Inbox>),
    /// The topic, who publishes, and the messages.
    Publish(Topic, Arc<str>, Vec<Bytes>),
    Vouch(Origin),
    Leave,
}

pub struct Relay {
    pub lane: Lane,
    /// Each topic's inboxes, and since when each has listened.
    inboxes: HashMap<Topic, Vec<(Arc<Inbox>, Micros)>>,
    /// The bytes that wait for Redis in all lanes.
    waiting: Arc<AtomicUsize>,
    /// How many lanes are down, and whether this one is.
    down: Arc<AtomicUsize>,
    is_down: bool,
}

impl Relay {
    pub fn new(lane: Lane, waiting: Arc<AtomicUsize>, down: Arc<AtomicUsize>) -> Self {
        Self { lane, inboxes: HashMap::new(), waiting, down, is_down: false }
    }

    /// A lane is down once its connection has failed, and until a request is answered.
    pub fn set_down(&mut self, is_down: bool) {
        if std::mem::replace(&mut self.is_down, is_down) != is_down {
            let change = if is_down { AtomicUsize::fetch_add } else { AtomicUsize::fetch_sub };
            change(&self.down, 1, Ordering::Relaxed);
            metrics::gauge!("outrigger_topic_lanes_down").increment(if is_down { 1 } else { -1 });
        }
    }

    pub fn obey(&mut self, at: Micros, command: Command) {
        match command {
            Command::Subscribe(topic, inbox) => {
                self.inboxes.entry(topic.clone()).or_default().push((inbox, at));
                self.lane.subscribe(at, topic);
            }
            Command::Unsubscribe(topic, inbox) => {
                let others = self.inboxes.entry(topic.clone()).or_default();
                others.retain(|(other, _)| !Arc::ptr_eq(other, &inbox));
                if others.is_empty() {
                    self.inboxes.remove(&topic);
                    self.lane.unsubscribe(&topic);
                }
            }
            Command::Publish(topic, from, messages) => {
                self.lane.publish(at, topic, &from, messages)
            }
            Command::Vouch(origin) => self.lane.vouch_for(at, origin),
            Command::Leave => self.lane.leave(),
        }
    }

    pub fn poll_request(&mut self, now: Micros) -> Option<Request> {
        self.releasing(|lane| lane.poll_request(now))
    }

    pub fn handle_push(&mut self, now: Micros, topic: &Topic, payload: Bytes) {
        self.lane.handle_push(now, topic, payload);
        self.hand_out();
    }

    pub fn handle_reply(&mut self, now: Micros, reply: Option<Reply>) {
        self.releasing(|lane| lane.handle_reply(now, reply));
        self.hand_out();
    }

    fn hand_out(&mut self) {
        while let Some(event) = self.lane.poll_event() {
            let inboxes = |topic: &Topic| self.inboxes.get(topic).into_iter().flatten();
            match event {
                Event::Batch { topic, from, messages, published, was_read } => {
                    let (count, from, messages) =
                        (messages.len() as u64, from.into(), messages.into());
                    for (inbox, _) in
                        inboxes(&topic).filter(|(it, since)| it.id != from && published >= *since)
                    {
                        count_deliveries(count, inbox.deliver(&topic, &from, &messages), was_read);
                    }
                }
                Event::Gap(topic) => inboxes(&topic).for_each(|(inbox, _)| inbox.gap(&topic)),
                Event::Garbage => metrics::counter!("outrigger_topic_garbage_total").increment(1),
            }
        }
    }

    /// Does something to the lane, and gives back the room that it frees in the queue.
    fn releasing<T>(&mut self, action: impl FnOnce(&mut Lane) -> T) -> T {
        let before = self.lane.waiting_bytes();
        let result = action(&mut self.lane);
        let freed = before - self.lane.waiting_bytes();
        if freed > 0 {
            self.waiting.fetch_sub(freed, Ordering::Relaxed);
            metrics::gauge!("outrigger_topic_queued_bytes").decrement(freed as f64);
        }
        result
    }
}

fn count_deliveries(count: u64, had_room: bool, was_repaired: bool) {
    if !had_room {
        return metrics::counter!("outrigger_topic_messages_dropped_total").increment(count);
    }
    metrics::counter!("outrigger_topic_messages_delivered_total").increment(count);
    if was_repaired {
        metrics::counter!("outrigger_topic_messages_repaired_total").increment(count);
    }
}
