//! What has come from other servers, until a tick has time for it. A batch stays whole, as the broker gave it.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::Bytes;
use outrigger_proto::envelope;

use crate::features::Features;
use crate::kernel::{Kernel, TimeSlice};
use crate::outside::{CallError, CallId, Reply};

pub enum Item {
    Batch { topic: Arc<str>, messages: Arc<[Bytes]>, from: Arc<str> },
    Gap(Arc<str>),
    Request(u64, envelope::Request),
    Answer(CallId, Result<Reply, CallError>),
}

pub struct Unheard {
    items: VecDeque<Item>,
    /// How many messages of the first batch have been heard.
    heard: usize,
    /// The time for these, from one tick to the next.
    time: TimeSlice,
}

impl Unheard {
    pub fn new(kernel: &Kernel) -> Self {
        Self { items: VecDeque::new(), heard: 0, time: kernel.time.slice() }
    }

    pub fn is_empty(&self) -> bool {
        self.items.is_empty()
    }

    pub fn add(&mut self, item: Item) {
        self.items.push_back(item);
    }

    pub fn begin_tick(&mut self, kernel: &Kernel) {
        self.time = kernel.time.slice();
    }

    pub fn run(&mut self, features: &Features, is_starting: bool) {
        let Features { kernel, outside, topics, requests, .. } = features;
        while let Some(item) = self.items.pop_front_if(|_| self.time.has_time()) {
            match item {
                Item::Batch { ref topic, ref messages, ref from } => {
                    let (first, rest) =
                        messages[self.heard..].split_at_checked(1).unwrap_or_default();
                    let rest = first.iter().chain(rest.iter().take_while(|_| self.time.has_time()));
                    topics.hear(topic, rest.inspect(|_| self.heard += 1), from);
                    if self.heard < messages.len() {
                        return self.items.push_front(item);
                    }
                    self.heard = 0;
                }
                Item::Gap(topic) => _ = kernel.log.or_log(topics.report_gap(&topic)),
                Item::Request(number, request) => requests.hear(number, request, is_starting),
                Item::Answer(call, reply) => outside.answer(call, reply),
            }
        }
    }
}
