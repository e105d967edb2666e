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
    /// `from` is the id of the endpoint that published them. All who hear a batch share it.
    Batch { topic: Topic, from: Arc<str>, messages: Arc<[Bytes]> },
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
    /// Each with its bytes.
    deliveries: VecDeque<(Delivery, usize)>,
    bytes: usize,
    /// Gaps that follow the deliveries, since the inbox is full.
    overflowed: BTreeSet<Topic>,
    reader: Option<Waker>,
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
        contents.deliveries.extend(overflowed.into_iter().map(|topic| (Delivery::Gap(topic), 0)));
        let (mut taken, mut weight) = (Vec::new(), 0);
        while let Some(next) = contents.deliveries.pop_front_if(|_| weight < bytes) {
            taken.push(next.0);
            weight += next.1;
        }
        if contents.deliveries.is_empty() {
            contents.deliveries.shrink_to(4);
        }
        contents.bytes -= weight;
        taken
    }

    /// Returns whether there was room.
    pub fn deliver(&self, topic: &Topic, from: &Arc<str>, messages: &Arc<[Bytes]>) -> bool {
        let batch = Delivery::Batch {
            topic: topic.clone(),
            from: from.clone(),
            messages: messages.clone(),
        };
        self.put(topic, crate::lane::weight(topic, messages), batch)
    }

    pub fn gap(&self, topic: &Topic) {
        if self.put(topic, size_of::<Delivery>(), Delivery::Gap(topic.clone())) {
            metrics::counter!("outrigger_topic_gaps_total").increment(1);
        }
    }

    fn put(&self, topic: &Topic, bytes: usize, delivery: Delivery) -> bool {
        let mut contents = self.contents.lock();
        let has_room = contents.bytes < self.capacity.load(Ordering::Relaxed);
        if has_room {
            contents.deliveries.push_back((delivery, bytes));
            contents.bytes += bytes;
        } else {
            contents.overflowed.insert(topic.clone());
        }
        let reader = contents.reader.take();
        drop(contents);
        reader.into_iter().for_each(Waker::wake);
        has_room
    }
}
