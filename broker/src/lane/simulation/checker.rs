//! Keeps what was published and what was heard, and finds where they break the promise.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;

use super::BLUR;
use crate::Topic;
use crate::lane::{Event, Micros, Record, SECOND};

/// Each message is its position in `Checker::published`.
type Number = usize;

struct Published {
    node: usize,
    topic: Topic,
    at: Micros,
    /// Whether a shard has ever had it.
    stored: bool,
}

#[derive(Default)]
struct Listener {
    since: Micros,
    heard: BTreeSet<Number>,
    /// The last message from each node.
    last: BTreeMap<usize, Number>,
    last_gap: Option<Micros>,
}

#[derive(Default)]
pub struct Checker {
    published: Vec<Published>,
    listeners: BTreeMap<(usize, Topic), Listener>,
    pub faults: Vec<String>,
    pub gaps: usize,
    pub repaired: usize,
}

impl Checker {
    pub fn subscribe(&mut self, now: Micros, node: usize, topic: Topic) {
        self.listeners
            .entry((node, topic))
            .or_insert(Listener { since: now, ..Listener::default() });
    }

    pub fn unsubscribe(&mut self, node: usize, topic: Topic) {
        self.listeners.remove(&(node, topic));
    }

    pub fn publish(&mut self, at: Micros, node: usize, topic: Topic) -> Bytes {
        self.published.push(Published { node, topic, at, stored: false });
        Bytes::copy_from_slice(&(self.published.len() - 1).to_le_bytes())
    }

    pub fn stored(&mut self, payload: &Bytes) {
        for message in Record::parse(payload).unwrap().1.messages {
            self.published[number(&message)].stored = true;
        }
    }

    pub fn heard(&mut self, now: Micros, node: usize, event: Event) {
        match event {
            Event::Garbage => {}
            Event::Gap(topic) => {
                self.gaps += 1;
                self.listeners.get_mut(&(node, topic)).unwrap().last_gap = Some(now);
            }
            Event::Batch { topic, messages, was_read, .. } => {
                self.repaired += usize::from(was_read);
                let listener = self.listeners.get_mut(&(node, topic.clone())).unwrap();
                for number in messages.iter().map(number) {
                    let message = &self.published[number];
                    let fault = match listener.last.insert(message.node, number) {
                        _ if !listener.heard.insert(number) => "a duplicate",
                        Some(last) if last > number => "out of order",
                        _ if message.topic != topic => "on another topic",
                        _ if message.at < listener.since - BLUR => "old",
                        _ => continue,
                    };
                    self.faults.push(format!("node {node} heard {number} at {now}: {fault}"));
                }
            }
        }
    }

    /// Looks for losses that no gap followed. `crashed` gives when each such node last reached a
    /// shard: one gap stands for all that it went on to publish, so a minute's worth is checked.
    /// Returns how many messages were lost with a gap.
    pub fn finish(
        &mut self,
        is_listening: impl Fn(usize) -> bool,
        crashed: &BTreeMap<usize, Micros>,
    ) -> usize {
        let mut reported = 0;
        for ((node, topic), listener) in
            self.listeners.iter().filter(|((node, _), _)| is_listening(*node))
        {
            for (number, message) in self.published.iter().enumerate() {
                let is_owed = message.topic == *topic
                    && message.at > listener.since + BLUR
                    && (message.stored
                        || crashed
                            .get(&message.node)
                            .is_none_or(|last| message.at < last + 60 * SECOND));
                match listener.last_gap {
                    _ if !is_owed || listener.heard.contains(&number) => {}
                    Some(gap) if gap > message.at => reported += 1,
                    _ => self.faults.push(format!(
                        "node {node} silently lost {number}, from node {} at {}",
                        message.node, message.at
                    )),
                }
            }
        }
        reported
    }
}

fn number(message: &Bytes) -> Number {
    Number::from_le_bytes(message[..].try_into().unwrap())
}
