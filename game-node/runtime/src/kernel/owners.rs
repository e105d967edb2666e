//! Which scripts are running. Whatever a script makes has an [`Owner`], so that it can end with it.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};

/// One run of a group of scripts, from their start until they stop together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Run(u64);

impl Run {
    /// The game's own scripts, which never stop together.
    pub const MAIN: Self = Self(0);
}

/// One run of a file, a module or a `Script`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Owner {
    pub run: Run,
    serial: u64,
}

impl Owner {
    pub const ENGINE: Self = Self { run: Run::MAIN, serial: 0 };
}

struct Running {
    name: String,
    owners: BTreeSet<Owner>,
    /// Whether only its threads go on, so that it can finish stopping.
    is_retired: bool,
}

pub struct Owners {
    serial: Cell<u64>,
    runs: RefCell<BTreeMap<Run, Running>>,
}

impl Default for Owners {
    fn default() -> Self {
        let main =
            Running { name: "main".to_owned(), owners: [Owner::ENGINE].into(), is_retired: false };
        Self { serial: Cell::new(0), runs: RefCell::new([(Run::MAIN, main)].into()) }
    }
}

impl Owners {
    pub fn begin_run(&self, name: &str) -> Run {
        let run = Run(self.next_serial());
        let running = Running { name: name.to_owned(), owners: [].into(), is_retired: false };
        self.runs.borrow_mut().insert(run, running);
        run
    }

    pub fn begin(&self, run: Run) -> Owner {
        let owner = Owner { run, serial: self.next_serial() };
        self.runs.borrow_mut().get_mut(&run).map(|running| running.owners.insert(owner));
        owner
    }

    pub fn is_running(&self, run: Run) -> bool {
        self.runs.borrow().contains_key(&run)
    }

    pub fn is_alive(&self, owner: Owner) -> bool {
        self.runs.borrow().get(&owner.run).is_some_and(|running| running.owners.contains(&owner))
    }

    /// Whether the script is alive, and its run still takes on new work.
    pub fn is_at_work(&self, owner: Owner) -> bool {
        self.is_alive(owner) && !self.runs.borrow()[&owner.run].is_retired
    }

    pub fn name_of(&self, run: Run) -> String {
        self.runs.borrow().get(&run).map(|running| running.name.clone()).unwrap_or_default()
    }

    pub(super) fn end(&self, owner: Owner) {
        self.runs.borrow_mut().get_mut(&owner.run).map(|running| running.owners.remove(&owner));
    }

    /// Gives the run's scripts.
    pub(super) fn end_run(&self, run: Run) -> BTreeSet<Owner> {
        self.runs.borrow_mut().remove(&run).map(|running| running.owners).unwrap_or_default()
    }

    /// Gives the run's scripts.
    pub(super) fn retire(&self, run: Run) -> BTreeSet<Owner> {
        let mut runs = self.runs.borrow_mut();
        let Some(running) = runs.get_mut(&run) else { return BTreeSet::new() };
        running.is_retired = true;
        running.owners.clone()
    }

    fn next_serial(&self) -> u64 {
        self.serial.set(self.serial.get() + 1);
        self.serial.get()
    }
}
