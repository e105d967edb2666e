//! What has come for one endpoint, and has yet to be taken.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::{Context, Poll, Waker};

use bytes::Bytes;
use parking_lot::Mutex;

use crate::Topic;

/// What an inbox holds at most. Past that, messages are dropped and their topics get a gap.
const INBOX_BYTES: usize = 64 << 20;

#[derive(Clone, Debug, PartialEq)]
pub enum Delivery {
    /// `from` is the id of the endpoint that published it.
    Message { topic: Topic, from: Arc<str>, payload: Bytes },
    /// Messages on the topic may have been lost for good.
    Gap(Topic),
}

pub(crate) struct Inbox {
    pub id: Arc<str>,
    contents: Mutex<Contents>,
    capacity: AtomicUsize,
}

#[derive(Default)]
struct Contents {
    deliveries: VecDeque<Delivery>,
    /// How many deliveries came together each time, and their bytes.
    groups: VecDeque<(usize, usize)>,
    bytes: usize,
    /// Gaps that follow the deliveries, since the inbox is full.
    overflowed: BTreeSet<Topic>,
    reader: Option<Waker>,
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
    pub fn new(id: &str) -> Self {
        Self { id: id.into(), contents: Mutex::default(), capacity: INBOX_BYTES.into() }
    }

    pub fn limit(&self, bytes: usize) {
        self.capacity.store(bytes.min(INBOX_BYTES), Ordering::Relaxed);
    }

    /// Is ready while there is something to take.
    pub fn poll_arrived(&self, cx: &Context) -> Poll<()> {
        let mut contents = self.contents.lock();
        if !contents.deliveries.is_empty() || !contents.overflowed.is_empty() {
            return Poll::Ready(());
        }
        contents.reader = Some(cx.waker().clone());
        Poll::Pending
    }

    pub fn take_about(&self, bytes: usize) -> Vec<Delivery> {
        let contents = &mut *self.contents.lock();
        let overflowed = std::mem::take(&mut contents.overflowed);
        if !overflowed.is_empty() {
            metrics::counter!("outrigger_topic_gaps_total").increment(overflowed.len() as u64);
        }
        contents.add(0, overflowed.into_iter().map(Delivery::Gap));
        let (mut count, mut weight) = (0, 0);
        while weight < bytes
            && let Some(group) = contents.groups.pop_front()
        {
            (count, weight) = (count + group.0, weight + group.1);
        }
        if contents.groups.is_empty() {
            contents.bytes = 0;
            contents.groups.shrink_to(4);
            return std::mem::take(&mut contents.deliveries).into();
        }
        contents.bytes -= weight;
        contents.deliveries.drain(..count).collect()
    }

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
        let reader = contents.reader.take();
        drop(contents);
        reader.into_iter().for_each(Waker::wake);
        has_room
    }
}
