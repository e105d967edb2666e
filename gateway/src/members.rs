//! Keeps this gateway's view and the fleet's directory in step.
//!
//! It writes what has changed on the nodes that report to it, and reads what the other gateways have
//! written. So Redis's work grows with change, and hardly with the number of players.

use std::sync::Arc;
use std::time::{Duration, Instant};

use outrigger_broker::{Directory, FEED_PAGE, FeedContent, Unavailable};
use outrigger_proto as pb;
use parking_lot::Mutex;
use prost::Message;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use crate::feed;
use crate::outbox::{Outbox, claim};
use crate::view::{LEASE, View};

const READ_INTERVAL: Duration = Duration::from_millis(500);
/// How long a request waits for a fresher view, if the directory is slow.
const CATCH_UP_TIME: Duration = Duration::from_millis(300);
const CLAIM_TIME: Duration = pb::ROSTER_INTERVAL.saturating_mul(3);

pub struct Members {
    pub view: Mutex<View>,
    pub directory: Arc<dyn Directory>,
    outbox: Mutex<Outbox>,
    unwritten: Notify,
    reader: tokio::sync::Mutex<Reader>,
    /// When the view was or will be complete: at the first reading, or once any node would have reported.
    complete_at: Mutex<Instant>,
}

struct Reader {
    position: String,
    reports: feed::Decoder,
    /// When the last reading began.
    began: Instant,
}

impl Members {
    pub fn new(directory: Arc<dyn Directory>) -> Self {
        let now = Instant::now();
        Self {
            view: Mutex::default(),
            directory,
            outbox: Outbox::new(uuid::Uuid::new_v4().simple().to_string()).into(),
            unwritten: Notify::new(),
            reader: Reader {
                position: String::new(),
                reports: feed::Decoder::default(),
                began: now,
            }
            .into(),
            complete_at: (now + LEASE).into(),
        }
    }

    /// Never returns.
    pub async fn keep_in_step(&self) {
        let keep_reading = async {
            loop {
                self.read().await;
                sleep(READ_INTERVAL).await;
            }
        };
        tokio::join!(keep_reading, self.keep_writing());
    }

    /// Takes a report from a node's stream. It does not wait for Redis, so that nodes stay while that is away.
    pub fn hear(&self, mut report: pb::NodeReport, is_first: bool) -> pb::ReportAck {
        let (now, mut outbox) = (Instant::now(), self.outbox.lock());
        let ack = outbox.hear(now, &mut report, is_first);
        drop(outbox);
        self.view.lock().learn(report, now + LEASE);
        self.unwritten.notify_one();
        ack
    }

    /// Gives a player's claim to this visit. Returns its `since`, and the visit that had the claim.
    pub async fn take(&self, presence: pb::Presence) -> Result<(u64, Option<String>), Unavailable> {
        self.directory.take(&claim(presence), CLAIM_TIME).await
    }

    /// Whether the view has had the chance to learn of every node.
    pub fn is_complete(&self) -> bool {
        Instant::now() >= *self.complete_at.lock()
    }

    /// Brings the view up to this moment, unless that takes long.
    pub async fn catch_up(&self) {
        let _ = timeout(CATCH_UP_TIME, self.read()).await;
    }

    async fn keep_writing(&self) {
        loop {
            let changes = self.outbox.lock().next_changes(Instant::now());
            let Some(changes) = changes else {
                self.unwritten.notified().await;
                continue;
            };
            let answer = self.directory.write(&changes, CLAIM_TIME).await.ok();
            let pause = self.outbox.lock().written(changes, answer);
            sleep(pause).await;
        }
    }

    /// Callers that arrive during a reading share the next one.
    async fn read(&self) {
        let asked = Instant::now();
        let reader = &mut *self.reader.lock().await;
        if reader.began <= asked {
            let began = Instant::now();
            if self.read_to_end(reader).await.is_ok() {
                *self.complete_at.lock() = began;
            }
            reader.began = began;
            reader.reports.expire(began);
        }
    }

    async fn read_to_end(&self, reader: &mut Reader) -> Result<(), Unavailable> {
        loop {
            let asked = Instant::now();
            let page = self.directory.read(&reader.position).await?;
            let is_last = page.len() < FEED_PAGE;
            for stored in page {
                let learn = |report: &pb::NodeReport| {
                    if stored.age < LEASE {
                        self.view.lock().learn(report.clone(), asked + LEASE - stored.age);
                    }
                };
                match stored.content {
                    FeedContent::Written(bytes) => reader.reports.apply(
                        asked,
                        Message::decode(bytes).unwrap_or_default(),
                        learn,
                    ),
                    FeedContent::Loser(visit) => self.outbox.lock().supersede(visit),
                }
                reader.position = stored.position;
                // Joins are served in between.
                tokio::task::yield_now().await;
            }
            if is_last {
                return Ok(());
            }
        }
    }
}
