//! When players who have a seat are put to the game: once its scripts have started, and when there is
//! the time and the memory to send them the world.

use mlua::Lua;

use super::{Admission, admission};
use crate::Place;
use crate::instances::tree;
use crate::scripts::{self, Run, modules, resources};
use crate::tick;
use crate::vm::memory;

/// A world may change faster than it is encoded, so joiners wait only this long for that.
const MAX_HELD_TICKS: u32 = 40;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum StartUp {
    /// The scripts have not run, or one is waiting for the store or the fleet as it sets up.
    Pending,
    Done,
    /// The main script failed first, so nobody is ever admitted.
    Failed,
}

pub struct Entrance {
    place: Place,
    has_run: bool,
    pub start_up: StartUp,
    pub joining: Vec<Admission>,
    /// How many ticks they have waited for a large world to be encoded.
    held_for: u32,
}

impl Entrance {
    pub fn new(place: Place) -> Self {
        let (start_up, joining) = (StartUp::Pending, Vec::new());
        Self { place, has_run: false, start_up, joining, held_for: 0 }
    }

    pub fn has_run(&self) -> bool {
        self.has_run
    }

    /// Runs the place's scripts, the first time.
    pub fn run_scripts(&mut self, lua: &Lua) {
        if std::mem::replace(&mut self.has_run, true) {
            return;
        }
        scripts::run_main(lua, self.place.server_script.as_deref());
        if !self.has_main_failed(lua) {
            // A failure has been logged, and the rest still start.
            self.place.resources.iter().for_each(|name| drop(resources::start(lua, name)));
            tick::settle(lua);
        }
        self.review(lua);
    }

    /// Sees whether start-up is over.
    pub fn review(&mut self, lua: &Lua) {
        self.start_up = match self.start_up {
            StartUp::Pending if self.has_main_failed(lua) => StartUp::Failed,
            StartUp::Pending if !modules::is_any_starting(lua) => StartUp::Done,
            as_it_was => as_it_was,
        };
    }

    pub fn let_in(&mut self, lua: &Lua) {
        if self.joining.is_empty() || self.start_up != StartUp::Done || is_backed_up(lua) {
            self.held_for = 0;
        } else if self.held_for < MAX_HELD_TICKS && !tree(lua).is_snapshot_cheap() {
            self.held_for += 1;
        } else {
            self.held_for = 0;
            self.joining.drain(..).for_each(|joining| admission::begin(lua, &joining));
        }
    }

    /// Call it after the tick's changes have been taken.
    pub fn prepare(&self, lua: &Lua) {
        if self.held_for > 0 {
            tree(lua).prepare_snapshot();
        }
    }

    fn has_main_failed(&self, lua: &Lua) -> bool {
        self.place.server_script.iter().any(|path| modules::has_failed(lua, Run::MAIN, path))
    }
}

/// Whether earlier joiners are still being sent so much of an older world that there is no room for
/// another copy.
pub fn is_backed_up(lua: &Lua) -> bool {
    let (outdated, limit) = (tree(lua).outdated_snapshot_bytes(), memory::limit(lua));
    outdated > limit / 16 && memory::used(lua) + outdated > limit
}
