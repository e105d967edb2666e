//! A process's broker: one task for each lane, shared by all its endpoints.

mod endpoint;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use bytes::Bytes;
use tokio::sync::mpsc;
use tokio_util::task::TaskTracker;

use crate::driver::Driver;
use crate::lane::{self, Lane, Origin};
use crate::relay::{Command, Relay};
use crate::{Backend, Topic};
pub use endpoint::Endpoint;

/// How much may be waiting for Redis.
const QUEUE_BYTES: usize = 64 << 20;
/// How much history all lanes keep together, and the least that each keeps.
const HISTORY_BYTES: usize = 64 << 20;
const LANE_HISTORY_BYTES: usize = 8 << 20;
/// A batch takes no more messages once it has this many bytes.
const BATCH_BYTES: usize = 64 << 10;

/// How long closing waits for Redis: through any outage that can be repaired, unless this process has
/// never published. Even what Redis has stored may have to be stored again.
pub const FLUSH_TIME: Duration = Duration::from_micros(lane::REPAIRABLE as u64);
const PARTING_TIME: Duration = Duration::from_secs(2);

#[derive(Debug, thiserror::Error)]
#[error("what was published could not be sent to Redis within {FLUSH_TIME:?}")]
pub struct Unflushed;

pub(crate) type Commands = mpsc::UnboundedReceiver<(Instant, Command)>;

#[derive(Clone)]
pub struct Broker(Arc<Shared>);

struct Shared {
    origin: Origin,
    has_published: AtomicBool,
    lanes: Vec<mpsc::UnboundedSender<(Instant, Command)>>,
    tasks: TaskTracker,
    waiting: Arc<AtomicUsize>,
    lanes_down: Arc<AtomicUsize>,
}

impl Broker {
    /// It runs until [`Broker::close`], or until it and its endpoints have been dropped.
    pub fn start(backend: &Backend) -> Self {
        for name in ["published", "delivered", "repaired", "dropped"] {
            metrics::counter!(format!("outrigger_topic_messages_{name}_total")).increment(0);
        }
        metrics::counter!("outrigger_topic_gaps_total").increment(0);
        metrics::counter!("outrigger_topic_garbage_total").increment(0);
        metrics::gauge!("outrigger_topic_queued_bytes").increment(0);
        metrics::gauge!("outrigger_topic_lanes_down").increment(0);

        let (broker, relays) = Self::new(rand::random(), backend.lanes.count());
        for (index, (relay, commands)) in relays.into_iter().enumerate() {
            broker.0.tasks.spawn(Driver::new(relay, commands).run(backend.lanes.clone(), index));
        }
        broker.0.tasks.close();
        broker
    }

    /// Gives the relay of each lane too, with its commands, for the caller to run.
    pub(crate) fn new(origin: Origin, count: usize) -> (Self, Vec<(Relay, Commands)>) {
        let (tasks, waiting, lanes_down): (_, Arc<_>, Arc<_>) = Default::default();
        let lane = |_| {
            let (commands, receiver) = mpsc::unbounded_channel();
            let lane = Lane::new(origin, LANE_HISTORY_BYTES.max(HISTORY_BYTES / count));
            (commands, (Relay::new(lane, Arc::clone(&waiting), Arc::clone(&lanes_down)), receiver))
        };
        let (lanes, relays) = (0..count).map(lane).unzip();
        (
            Self(Arc::new(Shared {
                origin,
                has_published: false.into(),
                lanes,
                tasks,
                waiting,
                lanes_down,
            })),
            relays,
        )
    }

    /// `id` is what the endpoint's messages are tagged with. It does not hear messages with that tag.
    pub fn endpoint(&self, id: &str) -> Endpoint {
        Endpoint::new(self.clone(), id)
    }

    /// What other brokers know this one by.
    pub fn origin(&self) -> u64 {
        self.0.origin
    }

    /// Says that another broker exists, even if Redis has never heard of it. Should it end without
    /// having left, subscribers throughout the fleet get a gap.
    pub fn vouch_for(&self, origin: u64) {
        self.tell_all(|| Command::Vouch(origin));
    }

    /// How many more bytes may be published before the queue is full.
    pub fn room(&self) -> usize {
        QUEUE_BYTES.saturating_sub(self.0.waiting.load(Ordering::Relaxed))
    }

    pub fn is_connected(&self) -> bool {
        self.0.lanes_down.load(Ordering::Relaxed) == 0
    }

    /// Whether Redis has stored everything that has been published.
    pub fn is_flushed(&self) -> bool {
        self.room() == QUEUE_BYTES
    }

    /// Sends what has been published and leaves the fleet.
    pub async fn close(&self) -> Result<(), Unflushed> {
        let has_published = self.0.has_published.load(Ordering::Relaxed);
        let limit = if has_published { FLUSH_TIME } else { PARTING_TIME };
        self.tell_all(|| Command::Leave);
        let _ = tokio::time::timeout(limit, self.0.tasks.wait()).await;
        if self.is_flushed() { Ok(()) } else { Err(Unflushed) }
    }

    pub(crate) fn tell_all(&self, command: impl Fn() -> Command) {
        for lane in &self.0.lanes {
            let _ = lane.send((Instant::now(), command()));
        }
    }

    pub(crate) fn publish(&self, topic: Topic, from: Arc<str>, messages: Vec<Bytes>) {
        self.0.has_published.store(true, Ordering::Relaxed);
        metrics::counter!("outrigger_topic_messages_published_total")
            .increment(messages.len() as u64);
        let mut messages = messages.into_iter().peekable();
        while messages.peek().is_some() {
            let (mut batch, mut bytes) = (Vec::new(), 0);
            while let Some(message) = messages.next_if(|_| bytes < BATCH_BYTES) {
                bytes += message.len();
                batch.push(message);
            }
            let weight = lane::weight(&topic, &batch);
            self.0.waiting.fetch_add(weight, Ordering::Relaxed);
            metrics::gauge!("outrigger_topic_queued_bytes").increment(weight as f64);
            self.send(&topic, Command::Publish(topic.clone(), from.clone(), batch));
        }
    }

    pub(crate) fn send(&self, topic: &str, command: Command) {
        // Every process in a fleet must pick the same lane, so this hash can never change.
        let hash = crc32fast::hash(topic.as_bytes()) as usize;
        let _ = self.0.lanes[hash % self.0.lanes.len()].send((Instant::now(), command));
    }
}
