//! When players who have a seat are put to the game: once its scripts have started, and when there is
//! the time and the memory to send them the world.

use std::time::Duration;

use outrigger_tree::InstanceId;

use crate::features::Features;
use crate::game::Place;
use crate::kernel::Run;

/// A world may change faster than it is encoded, so joiners wait only this long for that.
const MAX_HELD_TICKS: u32 = 40;
/// A server that has not opened by then has failed.
const START_TIME: Duration = Duration::from_secs(60);
/// So has one whose main script or resource fails this soon after it opens, since that was likely still setting up.
const PROBATION: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum StartUp {
    /// The scripts have not run, or one is waiting for the store or the fleet as it sets up.
    Pending,
    Done,
    /// The main script or a resource has failed or taken too long, so nobody is admitted any more.
    Failed,
}

pub struct Entrance {
    place: Place,
    has_run: bool,
    has_resource_failed: bool,
    /// When the scripts ran, and then when the server opened.
    since: Duration,
    pub start_up: StartUp,
    pub joining: Vec<InstanceId>,
    /// How many ticks they have waited for a large world to be encoded.
    held_for: u32,
}

impl Entrance {
    pub fn new(place: Place) -> Self {
        let (start_up, joining) = (StartUp::Pending, Vec::new());
        Self {
            place,
            has_run: false,
            has_resource_failed: false,
            since: Duration::ZERO,
            start_up,
            joining,
            held_for: 0,
        }
    }

    pub fn has_run(&self) -> bool {
        self.has_run
    }

    /// Runs the place's scripts, the first time.
    pub fn run_scripts(&mut self, features: &Features) {
        if std::mem::replace(&mut self.has_run, true) {
            return;
        }
        self.since = features.kernel.time.now();
        features.kernel.log.or_log(features.queues.start());
        features.scripts.modules.run_main(self.place.server_script.as_deref());
        if !self.has_failed(features) {
            // A failure has been logged, and the rest still start.
            for name in &self.place.resources {
                let was_started = features.scripts.resources.run_of(name).is_some();
                self.has_resource_failed |=
                    features.scripts.resources.start(name).is_err() && !was_started;
            }
            features.settle();
        }
        self.review(features);
    }

    /// Sees whether start-up is over.
    pub fn review(&mut self, features: &Features) {
        let waited = features.kernel.time.now() - self.since;
        let is_on_trial = self.start_up == StartUp::Pending || waited < PROBATION;
        if is_on_trial && self.has_failed(features) {
            self.start_up = StartUp::Failed;
        }
        if self.start_up != StartUp::Pending {
            return;
        }
        match features.scripts.modules.find_starting() {
            None => (self.start_up, self.since) = (StartUp::Done, features.kernel.time.now()),
            Some(path) if waited >= START_TIME => {
                let why = "its top level has waited only for the store or the fleet";
                features.kernel.log.error(format!(
                    "{path} kept the server from opening for {START_TIME:?}: {why}"
                ));
                self.start_up = StartUp::Failed;
            }
            Some(_) => {}
        }
    }

    pub fn let_in(&mut self, features: &Features) {
        let is_ready =
            || self.start_up == StartUp::Done && !features.scripts.resources.is_any_restarting();
        if self.joining.is_empty() || !is_ready() || is_backed_up(features) {
            self.held_for = 0;
        } else if self.held_for < MAX_HELD_TICKS
            && !features.replication.replicator().is_snapshot_cheap()
        {
            self.held_for += 1;
        } else {
            self.held_for = 0;
            self.joining.drain(..).for_each(|player| features.admission.judge(player));
        }
    }

    /// Call it after the tick's changes have been taken.
    pub fn prepare(&self, features: &Features) {
        if self.held_for > 0 {
            features.replication.replicator_mut().prepare_snapshot(&features.instances.tree());
        }
    }

    /// Any of the scripts that a place starts with may be the one that keeps people out.
    fn has_failed(&self, features: &Features) -> bool {
        let Place { server_script, resources, .. } = &self.place;
        server_script
            .as_ref()
            .is_some_and(|path| features.scripts.modules.has_failed(Run::MAIN, path))
            || self.has_resource_failed
            || resources.iter().any(|name| features.scripts.resources.has_failed(name))
    }
}

/// Whether earlier joiners are still being sent so much of an older world that there is no room for
/// another copy.
pub fn is_backed_up(features: &Features) -> bool {
    let (outdated, limit) = (
        features.replication.replicator().outdated_snapshot_bytes(),
        features.kernel.memory.limit(),
    );
    outdated > limit / 16 && features.kernel.memory.used() + outdated > limit
}
