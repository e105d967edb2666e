//! Who owns what scripts make, so that it can all end with them.

use std::collections::{BTreeMap, BTreeSet};

use mlua::{Function, Lua, RegistryKey};
use outrigger_tree::InstanceId;
use rustc_hash::FxHashMap;

use crate::instances::edit;
use crate::tasks::scheduler;
use crate::tasks::signal::{self, ListenerId};
use crate::vm::state;
use crate::{Result, output};

/// One run of a resource, from its start to its stop.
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
    added: BTreeSet<InstanceId>,
    /// Whether only its threads go on, so that it can finish stopping.
    is_retired: bool,
}

impl Running {
    fn new(name: &str, owners: BTreeSet<Owner>) -> Self {
        Self { name: name.to_owned(), owners, added: [].into(), is_retired: false }
    }
}

struct Owners {
    serial: u64,
    runs: BTreeMap<Run, Running>,
    /// The run that added each instance, unless that is `MAIN`.
    added_by: FxHashMap<InstanceId, Run>,
    /// Instances that a thread added after its resource stopped and before its next wait.
    strays: Vec<InstanceId>,
}

pub fn install(lua: &Lua) {
    let runs = [(Run::MAIN, Running::new("main", [Owner::ENGINE].into()))].into();
    lua.set_app_data(Owners {
        serial: 0,
        runs,
        added_by: FxHashMap::default(),
        strays: Vec::new(),
    });
}

pub fn begin_run(lua: &Lua, name: &str) -> Run {
    let mut all = state::<Owners>(lua);
    all.serial += 1;
    let run = Run(all.serial);
    all.runs.insert(run, Running::new(name, [].into()));
    run
}

/// Has the run take on no new work: its assigned handlers give way, and so do those that it connected
/// before `mark`.
pub fn retire(lua: &Lua, run: Run, mark: ListenerId) {
    let owners = state::<Owners>(lua).runs.get_mut(&run).map(|running| {
        running.is_retired = true;
        running.owners.clone()
    });
    owners.into_iter().flatten().for_each(|owner| signal::mute(lua, owner, mark));
}

/// Ends the run's scripts, and then destroys the instances that they added.
pub fn end_run(lua: &Lua, run: Run) {
    let Some(running) = state::<Owners>(lua).runs.remove(&run) else { return };
    running.owners.into_iter().for_each(|owner| release(lua, owner));
    for id in running.added {
        output::or_log(lua, edit::destroy(lua, id));
    }
}

pub fn is_running(lua: &Lua, run: Run) -> bool {
    state::<Owners>(lua).runs.contains_key(&run)
}

pub fn name_of(lua: &Lua, run: Run) -> String {
    state::<Owners>(lua).runs.get(&run).map(|running| running.name.clone()).unwrap_or_default()
}

pub fn begin(lua: &Lua, run: Run) -> Owner {
    let mut all = state::<Owners>(lua);
    all.serial += 1;
    let owner = Owner { run, serial: all.serial };
    all.runs.get_mut(&run).map(|running| running.owners.insert(owner));
    owner
}

pub fn end(lua: &Lua, owner: Owner) {
    state::<Owners>(lua).runs.get_mut(&owner.run).map(|running| running.owners.remove(&owner));
    release(lua, owner);
}

pub fn is_alive(lua: &Lua, owner: Owner) -> bool {
    state::<Owners>(lua).runs.get(&owner.run).is_some_and(|running| running.owners.contains(&owner))
}

/// Notes that the running script has added an instance.
pub fn record_added(lua: &Lua, id: InstanceId) {
    let run = scheduler::context(lua).owner.run;
    let all = &mut *state::<Owners>(lua);
    match all.runs.get_mut(&run) {
        Some(_) if run == Run::MAIN => {}
        Some(running) => {
            running.added.insert(id);
            all.added_by.insert(id, run);
        }
        None => all.strays.push(id),
    }
}

pub fn added_by(lua: &Lua, id: InstanceId) -> Option<Run> {
    state::<Owners>(lua).added_by.get(&id).copied()
}

pub fn forget_added(lua: &Lua, id: InstanceId) {
    let all = &mut *state::<Owners>(lua);
    let running = all.added_by.remove(&id).and_then(|run| all.runs.get_mut(&run));
    running.map(|running| running.added.remove(&id));
}

pub fn sweep(lua: &Lua) {
    let strays = std::mem::take(&mut state::<Owners>(lua).strays);
    for id in strays {
        output::or_log(lua, edit::destroy(lua, id));
    }
}

fn release(lua: &Lua, owner: Owner) {
    scheduler::end_owner(lua, owner);
    signal::end_owner(lua, owner);
}

/// A handler that is assigned rather than connected. It is gone once its script has ended.
///
/// What another resource had assigned then comes back, so that a resource which stops or fails does
/// not take the game's own `onAdmit` with it.
#[derive(Default)]
pub struct Hook(Vec<(Owner, Option<RegistryKey>)>);

impl Hook {
    pub fn assign(&mut self, lua: &Lua, handler: Option<Function>) -> Result<()> {
        let key = handler.map(|handler| lua.create_registry_value(handler)).transpose()?;
        let owner = scheduler::context(lua).owner;
        self.0.retain(|(other, _)| other.run != owner.run && is_alive(lua, *other));
        self.0.push((owner, key));
        Ok(())
    }

    pub fn is_live(&self, lua: &Lua) -> bool {
        self.0.iter().any(|(owner, _)| is_alive(lua, *owner))
    }

    pub fn get(&self, lua: &Lua) -> Result<Option<(Owner, Function)>> {
        match self.in_force(lua) {
            Some((owner, Some(key))) => Ok(Some((*owner, lua.registry_value(key)?))),
            _ => Ok(None),
        }
    }

    /// Whether a script that is still at work has assigned it, if only to `nil`.
    pub fn is_assigned(&self, lua: &Lua) -> bool {
        self.in_force(lua).is_some()
    }

    fn in_force(&self, lua: &Lua) -> Option<&(Owner, Option<RegistryKey>)> {
        let is_retired = |owner: &Owner| state::<Owners>(lua).runs[&owner.run].is_retired;
        self.0.iter().rfind(|(owner, _)| is_alive(lua, *owner) && !is_retired(owner))
    }
}
