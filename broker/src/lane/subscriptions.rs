//! The subscribing half of a lane.
//!
//! While a connection lasts, pub/sub loses nothing, so a live topic needs no checking. A topic that
//! is new, or whose connection was lost, first subscribes and then reads its stream to catch up.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};

use bytes::Bytes;

use super::clock::ShardClock;
use super::{Event, HISTORY, Micros, Origin, Page, Position, REPAIRABLE, Record, SECOND};
use crate::Topic;

const REQUEST_TOPICS: usize = 500;
/// Covers the error in the shard's clock. What it brings twice is recognised.
const READ_MARGIN: Micros = 100_000;
/// Covers that error on the slowest connection that works.
const CLOCK_DOUBT: Micros = 3 * SECOND;
/// No copy of a batch can turn up later than this: it may be sent for one `HISTORY`, sent again for
/// another, and read for a third.
const REMEMBER: Micros = 4 * HISTORY;

enum Phase {
    Unsubscribed,
    Subscribing,
    /// Pushes are ignored, since the stream has them.
    Behind,
    /// Pushes are held, since the stream may have been read before they were added. That lasts one
    /// request, which has a timeout.
    Reading(Vec<Bytes>),
    Live,
}

struct Subscription {
    phase: Phase,
    /// What was published before this is old.
    since: Micros,
    /// Unless it is live, the time up to which it has heard all that was stored.
    heard_until: Micros,
    /// Where to read on from, if that is better known than from `heard_until`.
    cursor: Option<Position>,
    /// Each origin's latest batch, and when it came.
    latest: HashMap<Origin, (u64, Micros)>,
}

#[derive(Default)]
pub struct Subscriptions {
    all: BTreeMap<Topic, Subscription>,
    to_subscribe: BTreeSet<Topic>,
    to_unsubscribe: BTreeSet<Topic>,
    to_read: VecDeque<Topic>,
    pub events: VecDeque<Event>,
}

impl Subscriptions {
    pub fn add(&mut self, now: Micros, topic: Topic) {
        self.all.entry(topic.clone()).or_insert_with(|| {
            self.to_subscribe.insert(topic);
            let (phase, latest) = (Phase::Unsubscribed, HashMap::new());
            Subscription { phase, since: now, heard_until: now, cursor: None, latest }
        });
    }

    pub fn remove(&mut self, topic: &Topic) {
        if self.all.remove(topic).is_some() && !self.to_subscribe.remove(topic) {
            self.to_unsubscribe.insert(topic.clone());
        }
    }

    /// Whether every topic is live, given that no request is in flight.
    pub fn is_caught_up(&self) -> bool {
        self.to_subscribe.is_empty() && self.to_read.is_empty()
    }

    /// The live topics are known to have heard everything up to `confirmed`.
    pub fn disconnected(&mut self, confirmed: Micros) {
        for subscription in self.all.values_mut() {
            if let Phase::Live = std::mem::replace(&mut subscription.phase, Phase::Unsubscribed) {
                subscription.heard_until = confirmed;
                subscription.cursor = None;
            }
        }
        self.to_subscribe = self.all.keys().cloned().collect();
        self.to_unsubscribe.clear();
        self.to_read.clear();
    }

    /// Makes the topics that are not live read all that the new epoch has. Others may have published
    /// elsewhere since `parted`. Returns the earliest time since which a topic may have missed something.
    pub fn start_epoch(&mut self, parted: Micros) -> Option<Micros> {
        let behind = self.all.values_mut().filter(|it| !matches!(it.phase, Phase::Live));
        let missed_since = behind.map(|subscription| {
            subscription.cursor = Some(Position::default());
            subscription.heard_until = subscription.heard_until.min(parted).max(subscription.since);
            subscription.heard_until
        });
        missed_since.min()
    }

    pub fn next_unsubscribe(&mut self) -> Option<Vec<Topic>> {
        take_some(|| self.to_unsubscribe.pop_first())
    }

    pub fn next_subscribe(&mut self) -> Option<Vec<Topic>> {
        let topics = take_some(|| self.to_subscribe.pop_first())?;
        for topic in &topics {
            self.all.entry(topic.clone()).and_modify(|it| it.phase = Phase::Subscribing);
        }
        Some(topics)
    }

    pub fn subscribed(&mut self, topics: Vec<Topic>) {
        for topic in topics {
            if let Some(Subscription { phase: phase @ Phase::Subscribing, .. }) =
                self.all.get_mut(&topic)
            {
                *phase = Phase::Behind;
                self.to_read.push_back(topic);
            }
        }
    }

    pub fn next_read(&mut self, clock: &ShardClock) -> Option<Vec<(Topic, Position)>> {
        take_some(|| {
            loop {
                let topic = self.to_read.pop_front()?;
                let Some(subscription @ Subscription { phase: Phase::Behind, .. }) =
                    self.all.get_mut(&topic)
                else {
                    continue;
                };
                subscription.phase = Phase::Reading(Vec::new());
                let by_time = clock.to_shard(subscription.heard_until - READ_MARGIN).max(0) / 1000;
                return Some((topic, subscription.cursor.unwrap_or(Position(by_time as u64, 0))));
            }
        })
    }

    /// Takes the pages for the first of `topics`. The rest have to be read again.
    pub fn read(&mut self, now: Micros, clock: &ShardClock, topics: Vec<Topic>, pages: Vec<Page>) {
        let mut pages = pages.into_iter();
        let mut unfinished = Vec::new();
        for topic in topics {
            let page = pages.next();
            let Some(subscription) = self.all.get_mut(&topic) else { continue };
            let Phase::Reading(pushes) = &mut subscription.phase else { continue };
            let pushes = std::mem::take(pushes);
            subscription.phase = Phase::Behind;
            let mut hearing =
                Hearing { now, clock, topic: &topic, subscription, events: &mut self.events };
            match page.map(|page| hearing.page(page, &pushes)) {
                Some(true) => {}
                Some(false) => unfinished.push(topic),
                None => self.to_read.push_back(topic),
            }
        }
        self.to_read.extend(unfinished);
    }

    /// Returns who published it, if it is live and one of ours.
    pub fn push(
        &mut self,
        now: Micros,
        clock: &ShardClock,
        topic: &Topic,
        push: Bytes,
    ) -> Option<Origin> {
        let subscription = self.all.get_mut(topic)?;
        match &mut subscription.phase {
            Phase::Live => {
                return Hearing { now, clock, topic, subscription, events: &mut self.events }
                    .record(&push, false);
            }
            Phase::Reading(held) => held.push(push),
            _ => {}
        }
        None
    }

    pub fn gap_everywhere(&mut self) {
        self.events.extend(self.all.keys().cloned().map(Event::Gap));
    }

    /// Forgets origins that are long silent. This looks at every topic, so it is for now and then.
    pub fn sweep(&mut self, now: Micros) {
        let live = self.all.values_mut().filter(|it| matches!(it.phase, Phase::Live));
        live.for_each(|it| it.latest.retain(|_, (_, heard)| now - *heard <= REMEMBER));
    }
}

/// Turns what arrives on one topic into events.
struct Hearing<'a> {
    now: Micros,
    clock: &'a ShardClock,
    topic: &'a Topic,
    subscription: &'a mut Subscription,
    events: &'a mut VecDeque<Event>,
}

impl Hearing<'_> {
    /// Returns whether the topic is now live.
    fn page(&mut self, page: Page, pushes: &[Bytes]) -> bool {
        if self.now - self.subscription.heard_until > REPAIRABLE {
            self.gap();
            self.subscription.heard_until = self.now - REPAIRABLE / 2;
        }
        for tombstone in &page.tombstones {
            self.record(tombstone, true);
        }
        for (position, entry) in page.entries {
            self.record(&entry, true);
            let stored = self.clock.to_local((position.0 as Micros).saturating_mul(1000));
            self.subscription.heard_until = self.subscription.heard_until.max(stored.min(self.now));
            self.subscription.cursor = Some(position);
        }
        if page.complete {
            self.subscription.phase = Phase::Live;
            for push in pushes {
                self.record(push, false);
            }
        }
        page.complete
    }

    fn record(&mut self, stamped: &Bytes, was_read: bool) -> Option<Origin> {
        let Some((published, record)) = Record::parse(stamped) else {
            self.events.push_back(Event::Garbage);
            return None;
        };
        let latest = self.subscription.latest.get(&record.origin).map(|(sequence, _)| *sequence);
        if latest.is_some_and(|latest| record.sequence <= latest) {
            return Some(record.origin);
        }
        let published = self.clock.to_local(published);
        if published < self.subscription.since {
            return Some(record.origin);
        }
        self.subscription.latest.insert(record.origin, (record.sequence, self.now));
        // A broken chain catches what nothing else does, such as a stream that Redis has evicted.
        let is_previous_owed = record.interval > 0
            && published - record.interval > self.subscription.since + CLOCK_DOUBT;
        if record.messages.is_empty() || latest.map_or(is_previous_owed, |it| record.previous > it)
        {
            self.gap();
        }
        if !record.messages.is_empty() {
            let Record { from, messages, .. } = record;
            let topic = self.topic.clone();
            self.events.push_back(Event::Batch { topic, from, messages, published, was_read });
        }
        Some(record.origin)
    }

    fn gap(&mut self) {
        if !matches!(self.events.back(), Some(Event::Gap(topic)) if topic == self.topic) {
            self.events.push_back(Event::Gap(self.topic.clone()));
        }
    }
}

/// One request's worth of what `next` gives, unless it gives nothing.
fn take_some<T>(next: impl FnMut() -> Option<T>) -> Option<Vec<T>> {
    Some(Vec::from_iter(std::iter::from_fn(next).take(REQUEST_TOPICS))).filter(|it| !it.is_empty())
}
