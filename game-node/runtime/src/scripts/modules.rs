//! Runs each file at most once for each resource, whether it starts by itself or is required.

use std::collections::BTreeMap;

use mlua::{IntoLua, Lua, MultiValue, RegistryKey};

use super::{Run, Script, owners, paths};
use crate::side::Side;
use crate::tasks::scheduler::{self, Context, Outcome};
use crate::tasks::{Awaited, Due, ThreadId, WaitId};
use crate::vm::{self, Failure, refuse, state};
use crate::{Result, output};

type Key = (Run, String);

enum Module {
    Loading(Loading),
    Loaded(RegistryKey),
    Failed(Failure),
}

struct Loading {
    thread: ThreadId,
    /// The module that the top level is waiting for.
    requiring: Option<String>,
    waiters: Vec<WaitId>,
    /// Whether the top level has waited, so that whoever started it has moved on.
    detached: bool,
    /// Whether it has been seen to wait for time, a signal or a player, as a game's own loop does.
    is_playing: bool,
}

#[derive(Default)]
struct Modules(BTreeMap<Key, Module>);

pub fn install(lua: &Lua) {
    lua.set_app_data(Modules::default());
}

/// Runs a file until it first waits, unless it has run. An error up to then is returned, and a
/// later one is logged.
pub fn run_file(lua: &Lua, run: Run, path: &str) -> Result<(), Failure> {
    let key = (run, path.to_owned());
    if !state::<Modules>(lua).0.contains_key(&key) {
        start(lua, &key).map_err(|error| Failure::new(&error))?;
    }
    match state::<Modules>(lua).0.get_mut(&key) {
        Some(Module::Failed(failure)) => return Err(failure.clone()),
        Some(Module::Loading(loading)) => loading.detached = true,
        _ => {}
    }
    Ok(())
}

pub fn require(lua: &Lua, run: Run, from: &str, request: &str) -> Result<MultiValue> {
    let side = Side::of(lua);
    let path = match paths::resolve(&side.game, from, request) {
        Ok(_) if !owners::is_running(lua, run) => {
            return refuse!("this script's resource has stopped");
        }
        Ok(path) => path,
        Err(why) => return refuse!("cannot require \"{request}\": {why}"),
    };
    note_requiring(lua, run, path)?;
    run_file(lua, run, path).map_err(|failure| mlua::Error::runtime(failure.message))?;

    let key = (run, path.to_owned());
    if let Some(Module::Loaded(value)) = state::<Modules>(lua).0.get(&key) {
        return Ok(MultiValue::from_iter([lua.registry_value(value)?]));
    }
    let wait = scheduler::park_for(lua, Awaited::Module)?;
    if let Some(Module::Loading(loading)) = state::<Modules>(lua).0.get_mut(&key) {
        loading.waiters.extend(wait);
    }
    vm::parked(lua)
}

pub fn has_failed(lua: &Lua, run: Run, path: &str) -> bool {
    matches!(state::<Modules>(lua).0.get(&(run, path.to_owned())), Some(Module::Failed(_)))
}

/// The path of a file that is still setting up: its top level has so far waited only for the store,
/// the fleet, or a module that does.
pub fn find_starting(lua: &Lua) -> Option<String> {
    let mut starting = None;
    for ((_, path), module) in &mut state::<Modules>(lua).0 {
        let Module::Loading(loading @ Loading { is_playing: false, .. }) = module else { continue };
        match scheduler::wait_of(lua, loading.thread) {
            Some((Awaited::Outside, ..) | (Awaited::Module, true, _)) => {
                starting = Some(path.clone())
            }
            Some((Awaited::Module, false, _)) => {}
            _ => loading.is_playing = true,
        }
    }
    starting
}

pub fn forget_run(lua: &Lua, run: Run) {
    state::<Modules>(lua).0.retain(|(owner, _), _| *owner != run);
}

/// If a top level is asking, notes what it waits for, and fails if that leads back to it.
fn note_requiring(lua: &Lua, run: Run, path: &str) -> Result<()> {
    let thread = scheduler::running(lua);
    let modules = &mut state::<Modules>(lua).0;
    let mut of_run =
        modules.range_mut((run, String::new())..).take_while(|((it, _), _)| *it == run);
    let asking = of_run.find_map(|((_, asking), module)| match module {
        Module::Loading(loading) if Some(loading.thread) == thread => {
            loading.requiring = None;
            Some(asking.clone())
        }
        _ => None,
    });
    let Some(asking) = asking else { return Ok(()) };
    let next = |path: &String| match modules.get(&(run, path.clone())) {
        Some(Module::Loading(loading)) => loading.requiring.clone(),
        _ => None,
    };
    let chain: Vec<_> = std::iter::successors(Some(path.to_owned()), next).collect();
    if chain.last() == Some(&asking) {
        return refuse!("require cycle: {} -> {path}", chain.join(" -> "));
    }
    if let Some(Module::Loading(loading)) = modules.get_mut(&(run, asking)) {
        loading.requiring = Some(path.to_owned());
    }
    Ok(())
}

fn start(lua: &Lua, key: &Key) -> Result<()> {
    let (side, (run, path)) = (Side::of(lua), key);
    let Some(source) = side.game.files.get(path) else {
        return refuse!("there is no script {path}");
    };
    let file_name = path.rsplit('/').next().unwrap_or(path);
    let name = file_name.rsplit_once('.').map_or(file_name, |(stem, _)| stem);
    let itself = lua.create_table_from([("name", name), ("source", path)])?;
    itself.set_readonly(true);

    let owner = owners::begin(lua, *run);
    let script = Script { name: path, path, source, itself: itself.into_lua(lua)? };
    let thread = lua.create_thread(super::compile(lua, owner, script)?)?;
    let loading = Loading {
        thread: ThreadId::of(&thread),
        requiring: None,
        waiters: Vec::new(),
        detached: false,
        is_playing: false,
    };
    state::<Modules>(lua).0.insert(key.clone(), Module::Loading(loading));
    let key = key.clone();
    let then = move |lua: &Lua, outcome| finish(lua, key, outcome);
    scheduler::supervise(lua, &thread, Context::of(owner), MultiValue::new(), then);
    Ok(())
}

fn finish(lua: &Lua, key: Key, outcome: Outcome) {
    let Some(Module::Loading(loading)) = state::<Modules>(lua).0.remove(&key) else { return };
    let is_error = matches!(outcome, Outcome::Failed(_));
    let result = match outcome {
        Outcome::Returned(mut values) => Ok(values.pop_front().unwrap_or_default()),
        Outcome::Failed(failure) => Err(failure),
        // A top level that can never go on is done, like one that returns nothing.
        Outcome::Stopped => Ok(mlua::Nil),
    };
    for &waiter in &loading.waiters {
        let due = match &result {
            Ok(value) => scheduler::stash(lua, MultiValue::from_iter([value.clone()])),
            Err(failure) => Ok(Due::Error(failure.message.clone())),
        };
        scheduler::wake_soon(
            lua,
            waiter,
            due.unwrap_or_else(|error| Due::Error(vm::message(&error))),
        );
    }
    let keep = |value| lua.create_registry_value(value).map_err(|error| Failure::new(&error));
    let module = match result.and_then(keep) {
        Ok(value) => Module::Loaded(value),
        Err(failure) => {
            if is_error && loading.detached && loading.waiters.is_empty() {
                output::error(lua, failure.for_log());
            }
            Module::Failed(failure)
        }
    };
    state::<Modules>(lua).0.insert(key, module);
}
