//! Who else uses a lane, and whose word is awaited after the shard has lost its data.
//!
//! An origin joins an epoch's roster only once it has stored its history again. So a lane that has
//! missed the change of epoch is whole when all the origins that it knew have joined in time.

use std::collections::{HashMap, HashSet};

use super::clock::ShardClock;
use super::{Micros, Origin, REPAIRABLE};

#[derive(Default)]
pub struct Roster {
    /// The origins that may be publishing, and since when each has been missing from the roster.
    known: HashMap<Origin, Option<Micros>>,
    /// Those that have left. They are known until every topic has been read up to their leaving.
    gone: HashSet<Origin>,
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
        }
        self.probed.map_or(0, |(shard_time, _)| shard_time)
    }

    pub fn heard_from(&mut self, now: Micros, origin: Origin) {
        self.known.entry(origin).or_insert(Some(now));
    }

    /// `missed_since` is when a topic last had everything, unless all of them are live.
    pub fn start_epoch(&mut self, now: Micros, missed_since: Option<Micros>) {
        self.doubt_all(now);
        self.joined.clear();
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
    ) {
        self.probed = Some((shard_time, now));
        for (origin, at) in joined {
            self.known.insert(origin, None);
            self.gone.remove(&origin);
            if self.awaited.contains_key(&origin) {
                self.joined.entry(origin).or_insert(clock.to_local(at));
            }
        }
        self.gone.extend(gone);
    }

    /// Call after an update, once every topic is live. Returns whether an origin has failed to join
    /// in time, so that what it published may be lost.
    pub fn settle(&mut self, now: Micros) -> bool {
        self.gone.drain().for_each(|origin| _ = self.known.remove(&origin));
        self.known.retain(|_, missing| missing.is_none_or(|since| now - since <= REPAIRABLE));
        let joined = std::mem::take(&mut self.joined);
        self.awaited.retain(|origin, deadline| joined.get(origin).is_none_or(|at| at > deadline));
        let overdue = self.awaited.extract_if(|_, deadline| now > *deadline);
        overdue.count() > 0
    }

    fn doubt_all(&mut self, now: Micros) {
        self.probed = None;
        self.known.values_mut().for_each(|missing| _ = missing.get_or_insert(now));
    }
}
