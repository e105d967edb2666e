//! Who else uses a lane, and whose word is awaited after the shard has lost its data.
//!
//! An origin joins an epoch's roster only once it has stored its history again. So a lane that has
//! missed the change of epoch is whole when all the origins that it knew have joined in time.
//!
//! An origin that stays missing, and never said that it had left, may have lost what it had queued.
//! Each lane tells the shard of those that it misses, so that lanes which never saw them know too.

use std::collections::{HashMap, HashSet};

use super::clock::ShardClock;
use super::{HISTORY, Micros, Origin, REPAIRABLE, ROSTER_LEASE};

#[derive(Default)]
pub struct Roster {
    /// The origins that may be publishing, and since when each has been missing from the roster.
    known: HashMap<Origin, Option<Micros>>,
    /// When each of them that has dropped off the roster last called.
    lapsed: HashMap<Origin, Micros>,
    /// Those that have left. They are known until every topic has been read up to their leaving.
    gone: HashSet<Origin>,
    /// When each of the others that have lately left in good order was last known.
    departed: HashMap<Origin, Micros>,
    /// Those of whom this epoch's shard need not be told.
    named: HashSet<Origin>,
    /// When each origin joined this epoch, for as long as anybody is awaited.
    joined: HashMap<Origin, Micros>,
    /// By when each must have joined.
    awaited: HashMap<Origin, Micros>,
    /// The shard's time at the last probe, and the lane's.
    probed: Option<(Micros, Micros)>,
}

impl Roster {
    /// The shard's time from which the next probe should list changes.
    pub fn since(&mut self, now: Micros) -> Micros {
        // The shard does not remember for ever who has gone.
        if self.probed.is_some_and(|(_, local)| now - local > REPAIRABLE) {
            self.doubt_all(now);
            self.named.extend(self.known.keys());
        }
        self.probed.map_or(0, |(shard_time, _)| shard_time)
    }

    pub fn heard_from(&mut self, now: Micros, origin: Origin) {
        if !self.departed.contains_key(&origin) {
            self.known.entry(origin).or_insert(Some(now));
        }
    }

    /// Those who are missing, and those who left an earlier epoch, which took their history with it.
    pub fn absent(&self, now: Micros) -> Vec<Origin> {
        let is_missing = |since: &Option<Micros>| since.is_some_and(|it| now - it > ROSTER_LEASE);
        let missing = self.known.iter().filter(|(_, since)| is_missing(since)).map(|(it, _)| it);
        let departed =
            self.departed.iter().filter(|(_, at)| now - **at <= HISTORY).map(|(it, _)| it);
        missing.chain(departed).filter(|it| !self.named.contains(it)).copied().collect()
    }

    /// Hears that the shard has been told of these.
    pub fn named(&mut self, origins: Vec<Origin>) {
        self.named.extend(origins);
    }

    /// Since when somebody has been silent, who may have been using another primary.
    pub fn first_lapse(&self) -> Option<Micros> {
        self.lapsed.values().copied().min()
    }

    /// `missed_since` is when a topic last had everything, unless all of them are live.
    pub fn start_epoch(&mut self, now: Micros, missed_since: Option<Micros>) {
        self.doubt_all(now);
        self.joined.clear();
        self.named.clear();
        let Some(missed_since) = missed_since else { return };
        for &origin in self.known.keys() {
            self.awaited.entry(origin).or_insert(missed_since + REPAIRABLE);
        }
    }

    pub fn update(
        &mut self,
        (shard_time, now): (Micros, Micros),
        clock: &ShardClock,
        joined: Vec<(Origin, Micros)>,
        gone: Vec<Origin>,
        missing: Vec<Origin>,
    ) {
        self.probed = Some((shard_time, now));
        for (origin, at) in joined {
            self.known.insert(origin, None);
            self.lapsed.remove(&origin);
            self.gone.remove(&origin);
            self.named.remove(&origin);
            if self.awaited.contains_key(&origin) {
                self.joined.entry(origin).or_insert(clock.to_local(at));
            }
        }
        self.named.extend(gone.iter().chain(&missing));
        self.gone.extend(gone.into_iter().filter(|origin| !missing.contains(origin)));
        for origin in missing.into_iter().filter(|origin| !self.departed.contains_key(origin)) {
            if self.known.get(&origin) == Some(&None) {
                self.lapsed.insert(origin, now - ROSTER_LEASE);
            }
            self.known.entry(origin).or_default().get_or_insert(now);
        }
    }

    /// Call after an update, once every topic is live. Returns whether an origin has failed to join
    /// in time or has vanished, so that what it published may be lost.
    pub fn settle(&mut self, now: Micros) -> bool {
        for origin in self.gone.drain() {
            self.known.remove(&origin);
            self.departed.entry(origin).or_insert(now);
        }
        // Others name an origin for one `HISTORY`, and the shard lists it for another.
        self.departed.retain(|_, at| now - *at <= 3 * HISTORY);
        let has_vanished =
            |since: &mut Option<Micros>| since.is_some_and(|it| now - it > REPAIRABLE);
        let vanished: Vec<_> = self.known.extract_if(|_, since| has_vanished(since)).collect();
        vanished.iter().for_each(|(origin, _)| _ = self.awaited.remove(origin));
        self.named.retain(|it| self.known.contains_key(it) || self.departed.contains_key(it));
        self.lapsed.retain(|origin, _| self.known.contains_key(origin));
        let joined = std::mem::take(&mut self.joined);
        self.awaited.retain(|origin, deadline| joined.get(origin).is_none_or(|at| at > deadline));
        let overdue = self.awaited.extract_if(|_, deadline| now > *deadline);
        overdue.count() + vanished.len() > 0
    }

    fn doubt_all(&mut self, now: Micros) {
        self.probed = None;
        self.known.values_mut().for_each(|missing| _ = missing.get_or_insert(now));
    }
}
