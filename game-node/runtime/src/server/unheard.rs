//! What has come on topics, until a tick has time for it. A batch stays whole, as the broker gave it.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::Bytes;

use crate::features::Features;
use crate::kernel::{Kernel, TimeSlice};

enum Item {
    Batch { topic: Arc<str>, messages: Arc<[Bytes]>, from: Arc<str> },
    Gap(Arc<str>),
}

pub struct Unheard {
    items: VecDeque<Item>,
    /// How many messages of the first batch have been heard.
    heard: usize,
    /// The time for topics, from one tick to the next.
    time: TimeSlice,
}

impl Unheard {
    pub fn new(kernel: &Kernel) -> Self {
        Self { items: VecDeque::new(), heard: 0, time: kernel.time.slice() }
    }

    pub fn is_empty(&self) -> bool {
        self.items.is_empty()
    }

    pub fn add_batch(&mut self, topic: Arc<str>, messages: Arc<[Bytes]>, from: Arc<str>) {
        self.items.push_back(Item::Batch { topic, messages, from });
    }

    pub fn add_gap(&mut self, topic: Arc<str>) {
        self.items.push_back(Item::Gap(topic));
    }

    pub fn begin_tick(&mut self, kernel: &Kernel) {
        self.time = kernel.time.slice();
    }

    pub fn run(&mut self, Features { kernel, topics, .. }: &Features) {
        while let Some(item) = self.items.front() {
            match item {
                Item::Gap(_) if !self.time.has_time() => return,
                Item::Gap(topic) => _ = kernel.log.or_log(topics.report_gap(topic)),
                Item::Batch { topic, messages, from } => {
                    let rest = messages[self.heard..].iter().take_while(|_| self.time.has_time());
                    topics.hear(topic, rest.inspect(|_| self.heard += 1), from);
                    if self.heard < messages.len() {
                        return;
                    }
                }
            }
            self.items.pop_front();
            self.heard = 0;
        }
    }
}
