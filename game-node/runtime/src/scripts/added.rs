//! The instances that each resource has added, which go when it stops.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use outrigger_tree::InstanceId;
use rustc_hash::FxHashMap;

use crate::instances::Instances;
use crate::kernel::{Kernel, Run};

pub struct AddedInstances {
    kernel: Rc<Kernel>,
    instances: Rc<Instances>,
    by_run: RefCell<BTreeMap<Run, BTreeSet<InstanceId>>>,
    runs: RefCell<FxHashMap<InstanceId, Run>>,
    /// Instances that a thread added after its resource stopped and before its next wait.
    strays: RefCell<Vec<InstanceId>>,
}

impl AddedInstances {
    pub fn new(kernel: &Rc<Kernel>, instances: &Rc<Instances>) -> Rc<Self> {
        let (by_run, runs, strays) = Default::default();
        Rc::new(Self { kernel: kernel.clone(), instances: instances.clone(), by_run, runs, strays })
    }

    /// Notes that the running script has added an instance.
    pub fn record(&self, id: InstanceId) {
        match self.kernel.threads.context().owner.run {
            Run::MAIN => {}
            run if self.kernel.owners.is_running(run) => {
                self.by_run.borrow_mut().entry(run).or_default().insert(id);
                self.runs.borrow_mut().insert(id, run);
            }
            _ => self.strays.borrow_mut().push(id),
        }
    }

    /// The run that added the instance, unless that is the main one.
    pub fn run_of(&self, id: InstanceId) -> Option<Run> {
        self.runs.borrow().get(&id).copied()
    }

    pub fn forget(&self, id: InstanceId) {
        if let Some(run) = self.runs.borrow_mut().remove(&id) {
            self.by_run.borrow_mut().get_mut(&run).map(|added| added.remove(&id));
        }
    }

    pub fn destroy_those_of(&self, run: Run) {
        let added = self.by_run.borrow_mut().remove(&run);
        self.destroy(added.unwrap_or_default());
    }

    pub fn destroy_strays(&self) {
        self.destroy(self.strays.take());
    }

    fn destroy(&self, ids: impl IntoIterator<Item = InstanceId>) {
        for id in ids {
            self.kernel.log.or_log(self.instances.destroy(id));
        }
    }
}
