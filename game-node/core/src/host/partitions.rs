//! Which partitions this host has, and which it should take or give up.
//!
//! Nobody is in charge. Each host reads twice a second how many there are, and moves towards an equal
//! share. A partition is taken only in a commit that finds it free, so it never has two owners.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::time::{Duration, Instant};

use outrigger_store_core::{
    Fence, PARTITIONS, Partition, ServiceChanges, Standing, Survey, Willingness,
};

const SURVEY_INTERVAL: Duration = Duration::from_millis(500);
/// How long a partition that is being given up waits for its methods. The next owner runs the rest again.
const LEAVING_TIME: Duration = Duration::from_millis(300);
/// Allows for the database's clock and this one running at different rates.
const LEASE_MARGIN: Duration = Duration::from_millis(500);

struct Held {
    tenure: u64,
    since: Instant,
    /// Whether it was left to this host for its version, which others may lack.
    is_pinned: bool,
    /// When it is to be given up at the latest, and to which version.
    leaving: Option<(Instant, Option<String>)>,
}

/// How far the host has got with telling the database something, and reading the result.
#[derive(PartialEq)]
enum Round {
    /// The next commit is to say it.
    Planned,
    Committing,
    /// A survey may begin.
    Committed,
    Surveying(Instant),
}

pub struct Partitions {
    address: String,
    last_tenure: u64,
    held: BTreeMap<Partition, Held>,
    standing: Standing,
    /// What the database has been told of the standing, under this lease.
    told: Option<Standing>,
    /// The partitions that are being taken, each with its fence and whether it is pinned.
    wanted: BTreeMap<Partition, (Fence, bool)>,
    round: Round,
    next_survey: Instant,
    /// Until then, nobody else can have taken the partitions.
    sure_until: Instant,
    /// Those of the hosts that take partitions.
    versions: BTreeSet<String>,
}

impl Partitions {
    pub fn new(address: &str, standing: Standing, now: Instant) -> Self {
        let (held, told, wanted, versions) = Default::default();
        let (address, round) = (address.to_owned(), Round::Planned);
        Self {
            address,
            last_tenure: 0,
            held,
            standing,
            told,
            wanted,
            round,
            next_survey: now,
            sure_until: now,
            versions,
        }
    }

    pub fn len(&self) -> usize {
        self.held.len()
    }

    /// It is `None` unless the host has the partition and is keeping it.
    pub fn tenure(&self, partition: Partition) -> Option<u64> {
        self.held.get(&partition).filter(|it| it.leaving.is_none()).map(|it| it.tenure)
    }

    pub fn held_since(&self, partition: Partition) -> Option<Instant> {
        self.held.get(&partition).map(|it| it.since)
    }

    pub fn is_sure(&self, now: Instant) -> bool {
        now < self.sure_until
    }

    /// Has callers send again what they have sent to the partitions that match.
    pub fn renew_tenures(&mut self, matches: impl Fn(Partition) -> bool) {
        for partition in Vec::from_iter(self.held.keys().copied().filter(|it| matches(*it))) {
            let tenure = self.next_tenure();
            self.held.entry(partition).and_modify(|it| it.tenure = tenure);
        }
    }

    /// Whether it has no partition, and none that it may be about to get.
    pub fn is_settled(&self) -> bool {
        self.held.is_empty() && (self.wanted.is_empty() || self.round == Round::Planned)
    }

    pub fn set_standing(&mut self, version: &str, willingness: Willingness, now: Instant) {
        if willingness == Willingness::Gone {
            self.held.values_mut().for_each(|it| it.leave(now, None));
        }
        version.clone_into(&mut self.standing.version);
        self.standing.willingness = willingness;
    }

    /// Leaves a partition to the hosts that run another version. Returns whether there are any.
    pub fn hand_to(&mut self, partition: Partition, version: &str, now: Instant) -> bool {
        let held = self.held.get_mut(&partition).filter(|_| self.versions.contains(version));
        held.map(|it| it.leave(now, Some(version.to_owned()))).is_some()
    }

    /// Each partition that is being given up, with whether its methods have had their time.
    pub fn leaving(&self, now: Instant) -> BTreeMap<Partition, bool> {
        self.held
            .iter()
            .filter_map(|(partition, it)| Some((*partition, now >= it.leaving.as_ref()?.0)))
            .collect()
    }

    /// The changes for a commit that is about to begin, which gives up the partitions that are `done`.
    pub fn changes(&mut self, done: &BTreeSet<Partition>) -> ServiceChanges {
        let freed = self.held.extract_if(.., |partition, _| done.contains(partition));
        let free = freed
            .map(|(partition, it)| (partition, it.leaving.and_then(|(_, version)| version)))
            .collect();
        let mut changes = ServiceChanges { free, ..ServiceChanges::default() };
        let is_untold = self.told.as_ref() != Some(&self.standing);
        if self.round == Round::Planned {
            changes.take =
                self.wanted.iter().map(|(partition, (fence, _))| (*partition, *fence)).collect();
        } else if !(is_untold && self.round == Round::Committed) {
            return changes;
        }
        (changes.standing, self.told) = (Some(self.standing.clone()), Some(self.standing.clone()));
        self.round = Round::Committing;
        changes
    }

    pub fn hear_committed(&mut self, now: Instant) {
        if self.round == Round::Committing {
            (self.round, self.next_survey) = (Round::Committed, now);
        }
    }

    pub fn hurry(&mut self, now: Instant) {
        self.next_survey = now;
    }

    /// Returns whether a survey is due, which then counts as begun.
    pub fn begin_survey(&mut self, now: Instant) -> bool {
        let is_due = self.round == Round::Committed && now >= self.next_survey;
        if is_due {
            (self.round, self.next_survey) = (Round::Surveying(now), now + SURVEY_INTERVAL);
        }
        is_due
    }

    /// Takes the survey, unless it has failed. Gives the partitions that the host now has too.
    pub fn hear_survey(&mut self, survey: Option<Survey>, now: Instant) -> Vec<Partition> {
        let Round::Surveying(began) = self.round else { return Vec::new() };
        self.round = Round::Committed;
        let Some(survey) = survey else { return Vec::new() };
        self.sure_until = began + survey.time_left.saturating_sub(LEASE_MARGIN);
        let mut taken = Vec::new();
        for (partition, (_, is_pinned)) in std::mem::take(&mut self.wanted) {
            if survey.own.contains(&partition) {
                let tenure = self.next_tenure();
                self.held.insert(partition, Held { tenure, since: now, is_pinned, leaving: None });
                taken.push(partition);
            }
        }
        self.balance(survey, now);
        taken
    }

    /// Hears that the lease has been revoked. Gives the partitions that went with it.
    pub fn lose(&mut self, now: Instant) -> BTreeSet<Partition> {
        (self.told, self.round, self.sure_until) = (None, Round::Planned, now);
        self.wanted.clear();
        std::mem::take(&mut self.held).into_keys().collect()
    }

    fn balance(&mut self, survey: Survey, now: Instant) {
        let best = survey.hosts.keys().map(|it| it.willingness).max();
        let is_best = |it: &Standing| Some(it.willingness) >= best;
        let takes_pins = |it: &Standing| is_best(it) || it.willingness == Willingness::Canary;
        // A canary whose version has been promoted is like any other host.
        let has_share = |it: &Standing| {
            is_best(it)
                || (takes_pins(it)
                    && survey
                        .hosts
                        .keys()
                        .any(|other| is_best(other) && other.version == it.version))
        };
        let takers = survey.hosts.iter().filter(|(it, _)| has_share(it));
        self.versions =
            survey.hosts.keys().filter(|it| takes_pins(it)).map(|it| it.version.clone()).collect();
        // With none, this host's lease has lapsed, and it knows too little to act.
        let count @ 1.. = takers.map(|(_, count)| count).sum::<u32>() else { return };
        let is_taker = takes_pins(&self.standing);
        let share = if has_share(&self.standing) { PARTITIONS.div_ceil(count) as usize } else { 0 };
        let keeps_pins = is_taker && self.versions.len() > 1;
        let staying = self.held.values().filter(|it| it.leaving.is_none()).count();
        let spare = self
            .held
            .values_mut()
            .filter(|it| it.leaving.is_none() && !(it.is_pinned && keeps_pins));
        spare.take(staying.saturating_sub(share)).for_each(|it| it.leave(now, None));

        // Hosts that look at the same moment should not all want the same ones.
        let (mut free, mut room) = (survey.free, share.saturating_sub(staying));
        free.sort_by_cached_key(|(partition, ..)| self.hash(partition.0.into()));
        for (partition, fence, version) in free.into_iter().filter(|_| is_taker) {
            let left_to = version.filter(|it| self.versions.contains(it));
            let is_pinned = left_to.as_ref() == Some(&self.standing.version);
            if (is_pinned || (left_to.is_none() && room > 0)) && !self.held.contains_key(&partition)
            {
                self.wanted.insert(partition, (fence, is_pinned));
                (self.round, room) = (Round::Planned, room.saturating_sub(1));
            }
        }
    }

    fn next_tenure(&mut self) -> u64 {
        self.last_tenure += 1;
        self.hash(self.last_tenure)
    }

    fn hash(&self, number: u64) -> u64 {
        BuildHasherDefault::<DefaultHasher>::new().hash_one((&self.address, number))
    }
}

impl Held {
    fn leave(&mut self, now: Instant, version: Option<String>) {
        self.leaving.get_or_insert((now + LEAVING_TIME, version));
    }
}
