//! The links of one server's players, as its thread goes round them.

use std::sync::Arc;
use std::time::{Duration, Instant};

use outrigger_node_core::Input;
use outrigger_proto::VisitNumber;
use outrigger_replication::TickFrames;
use rustc_hash::FxHashMap;

use crate::handle::ServerHandle;
use crate::visit_link::{Reading, SharedLink};

/// How often each visit's timers are looked at, if the thread is awake anyway, and at the least.
const SWEEP_INTERVAL: Duration = Duration::from_millis(200);
const LONGEST_SLEEP: Duration = Duration::from_millis(500);

pub struct Links {
    server: Arc<ServerHandle>,
    all: FxHashMap<VisitNumber, SharedLink>,
    /// Those that may have something to write.
    unwritten: Vec<SharedLink>,
    throttled: Vec<VisitNumber>,
    tick: u64,
    swept: Instant,
}

impl Links {
    pub fn new(server: Arc<ServerHandle>) -> Self {
        let (all, unwritten, throttled) = Default::default();
        Self { server, all, unwritten, throttled, tick: 0, swept: Instant::now() }
    }

    pub fn add(&mut self, visit: VisitNumber, link: SharedLink) {
        link.lock().greet();
        self.all.insert(visit, link);
    }

    /// It is `None` while there are no links.
    pub fn next_deadline(&self) -> Option<Instant> {
        (!self.all.is_empty()).then_some(self.swept + LONGEST_SLEEP)
    }

    /// Gives each client its allowance again.
    pub fn begin_tick(&mut self, now: Instant, hear: &mut impl FnMut(Input)) {
        self.tick += 1;
        std::mem::take(&mut self.throttled)
            .into_iter()
            .for_each(|visit| self.read_one(visit, now, hear));
    }

    /// Gives `hear` what clients have sent, and who has gone.
    pub fn read(&mut self, now: Instant, hear: &mut impl FnMut(Input)) {
        self.server.wakes.take().for_each(|visit| self.read_one(VisitNumber(visit), now, hear));
        if now < self.swept + SWEEP_INTERVAL {
            return;
        }
        (self.swept, *self.server.swept.lock()) = (now, now);
        self.all.retain(|&visit, shared| {
            let mut link = shared.lock();
            self.unwritten.extend(link.check_time(now, hear).then(|| shared.clone()));
            let is_over = link.is_over();
            drop(link);
            is_over.then(|| self.server.forget_visit(visit)).is_none()
        });
    }

    pub fn push(&mut self, visit: VisitNumber, frames: TickFrames, hear: &mut impl FnMut(Input)) {
        if let Some(link) = self.all.get(&visit) {
            link.lock().push(frames, hear);
            self.unwritten.push(link.clone());
        }
    }

    /// All are fed before any is flushed, so that the players of one gateway share a write.
    pub fn write(&mut self) {
        if !self.unwritten.is_empty() {
            let now = Instant::now();
            self.unwritten.dedup_by(|a, b| Arc::ptr_eq(a, b));
            self.unwritten.retain(|link| link.lock().feed(now));
            self.unwritten.drain(..).for_each(|link| link.lock().flush(now));
        }
    }

    fn read_one(&mut self, visit: VisitNumber, now: Instant, hear: &mut impl FnMut(Input)) {
        let Some(shared) = self.all.get(&visit) else { return };
        let mut link = shared.lock();
        if link.read(now, self.tick, hear) == Reading::Throttled && !self.throttled.contains(&visit)
        {
            self.throttled.push(visit);
        }
        let is_over = link.is_over();
        drop(link);
        if is_over {
            self.all.remove(&visit);
            self.server.forget_visit(visit);
        } else {
            self.unwritten.push(shared.clone());
        }
    }
}
