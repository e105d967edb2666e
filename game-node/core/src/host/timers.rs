//! The timers that will soon be due. The database has them all, and is read a little ahead.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use outrigger_store_core::{PAGE, Query, ServiceCallId, ServiceKey, Timer, TimerPosition};

const READ_INTERVAL: Duration = Duration::from_millis(500);
const HORIZON: Duration = Duration::from_secs(1);
/// Any more are left to a later reading.
const MAX_SOON: usize = 10 * PAGE;
/// A timer whose method fails runs again after the first of these, and then after twice as long each
/// time, up to the second.
const RETRY_DELAYS: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(60));

pub struct Timers {
    soon: BTreeMap<TimerPosition, ServiceKey>,
    /// Where a long reading goes on from.
    position: TimerPosition,
    /// It is `None` while a page is being read.
    next_reading: Option<Instant>,
}

impl Timers {
    pub fn new(now: Instant) -> Self {
        Self { soon: BTreeMap::new(), position: TimerPosition::default(), next_reading: Some(now) }
    }

    pub fn next_query(&mut self, now: Instant, unix: Duration) -> Option<Query> {
        self.next_reading.take_if(|at| now >= *at && self.soon.len() < MAX_SOON)?;
        Some(Query::Due { after: self.position.clone(), until: unix + HORIZON })
    }

    pub fn hear_page(&mut self, page: Vec<(TimerPosition, ServiceKey)>, now: Instant) {
        let last = page.last().filter(|_| page.len() == PAGE).map(|(position, _)| position.clone());
        self.next_reading = Some(if last.is_some() { now } else { now + READ_INTERVAL });
        self.position = last.unwrap_or_default();
        self.soon.extend(page);
    }

    /// Hears of a timer that this host has just saved, which need not wait for a reading.
    pub fn note(&mut self, key: &ServiceKey, id: ServiceCallId, timer: &Timer, unix: Duration) {
        if timer.due <= unix + HORIZON && self.soon.len() < MAX_SOON {
            self.soon.insert(TimerPosition(timer.due, id), key.clone());
        }
    }

    pub fn pop_due(&mut self, unix: Duration) -> Option<(ServiceCallId, ServiceKey)> {
        let (TimerPosition(_, id), key) =
            self.soon.first_entry().filter(|it| is_due(it.key().0, unix))?.remove_entry();
        Some((id, key))
    }
}

/// Timers that are made together are some microseconds apart, only to keep their order.
pub fn is_due(due: Duration, unix: Duration) -> bool {
    due <= unix + Duration::from_millis(1)
}

/// The timer as it is to be tried again.
pub fn put_off(timer: &Timer, unix: Duration) -> Timer {
    let (first, longest) = RETRY_DELAYS;
    let delay = longest.min(first.saturating_mul(1 << timer.tries.min(16)));
    Timer { due: unix + delay, tries: timer.tries.saturating_add(1), ..timer.clone() }
}
