//! One standing server's slot: it replaces a server that closes, and tries again for one that fails.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::listing::{Listing, Phase};

/// No slot starts a server more often than this. The delay doubles with each failure in a row.
const FIRST_DELAY: Duration = Duration::from_secs(1);
const LONGEST_DELAY: Duration = Duration::from_secs(30);

/// How a slot's last start went.
#[derive(Clone, Copy, PartialEq)]
pub enum Record {
    Untried,
    Opened,
    Failed,
}

pub struct Slot {
    pub record: Record,
    server: Option<Arc<Listing>>,
    /// While it has no server, when to open the next. Otherwise, the earliest that that could be.
    next_try: Instant,
    delay: Duration,
}

impl Slot {
    pub fn new(now: Instant) -> Self {
        Self { record: Record::Untried, server: None, next_try: now, delay: FIRST_DELAY }
    }

    /// Takes note of how its server is doing. Returns whether the record has changed.
    pub fn review(&mut self, now: Instant) -> bool {
        let Some(server) = &self.server else { return false };
        let (phase, has_opened, before) = (server.phase(), server.has_opened(), self.record);
        let has_failed = phase == Phase::Failed || (phase >= Phase::Retiring && !has_opened);
        if has_failed {
            self.record = Record::Failed;
            self.back_off(now);
        } else if has_opened {
            self.record = Record::Opened;
        }
        if phase >= Phase::Retiring {
            self.server = None;
            self.delay = if has_failed { self.delay } else { FIRST_DELAY };
        }
        self.record != before
    }

    /// When it wants a server, unless it has one.
    pub fn next_try(&self) -> Option<Instant> {
        self.server.is_none().then_some(self.next_try)
    }

    pub fn fill(&mut self, now: Instant, server: Arc<Listing>) {
        (self.server, self.next_try) = (Some(server), now + FIRST_DELAY);
    }

    pub fn back_off(&mut self, now: Instant) {
        (self.next_try, self.delay) = (now + self.delay, LONGEST_DELAY.min(self.delay * 2));
    }

    pub fn retry_now(&mut self, now: Instant) {
        self.next_try = now;
    }
}
