//! Runs each file at most once for each resource, whether it starts by itself or is required.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeMap;
use std::rc::{Rc, Weak};

use mlua::{Function, MultiValue, RegistryKey, Table, Value};

use crate::Result;
use crate::code::Code;
use crate::events::Events;
use crate::kernel::{
    self, Awaited, Context, Due, Failure, Kernel, Outcome, Owner, Run, Text, ThreadId, WaitId,
    refuse, weakly,
};
use crate::paths;
use crate::side::{Role, Side};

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
    is_detached: bool,
    /// Whether it has been seen to wait for time, a signal or a player, as a game's own loop does.
    is_playing: bool,
}

/// What is about to run as a script.
pub struct Script<'a> {
    /// Its name in errors.
    pub name: &'a str,
    /// The file that its relative paths start from.
    pub path: &'a str,
    pub source: &'a str,
    /// Its `script` global.
    pub itself: Value,
}

/// A feature that gives each file a global of its own.
pub trait FileGlobals {
    fn add_to(&self, globals: &Table, file: Owner) -> Result<()>;
}

pub struct Modules {
    me: Weak<Self>,
    kernel: Rc<Kernel>,
    side: Rc<Side>,
    events: Rc<Events>,
    file_globals: OnceCell<Weak<dyn FileGlobals>>,
    all: RefCell<BTreeMap<Key, Module>>,
}

impl Modules {
    pub fn new(kernel: &Rc<Kernel>, side: &Rc<Side>, events: &Rc<Events>) -> Rc<Self> {
        let (kernel, side, events) = (kernel.clone(), side.clone(), events.clone());
        let (file_globals, all) = Default::default();
        Rc::new_cyclic(|me| Self { me: me.clone(), kernel, side, events, file_globals, all })
    }

    /// There is room for one.
    pub fn set_file_globals(&self, feature: &Rc<impl FileGlobals + 'static>) {
        self.file_globals.get_or_init(|| Rc::downgrade(feature) as Weak<dyn FileGlobals>);
    }

    /// Runs a place's own script until it first waits.
    pub fn run_main(&self, path: Option<&str>) {
        if let Some(Err(failure)) = path.map(|path| self.run_file(Run::MAIN, path)) {
            self.kernel.log.error(failure.for_log());
        }
    }

    /// Runs a file until it first waits, unless it has run. An error up to then is returned, and a
    /// later one is logged.
    pub fn run_file(&self, run: Run, path: &str) -> Result<(), Failure> {
        let key = (run, path.to_owned());
        if !self.all.borrow().contains_key(&key) {
            self.start(&key).map_err(|error| Failure::new(&error))?;
        }
        match self.all.borrow_mut().get_mut(&key) {
            Some(Module::Failed(failure)) => return Err(failure.clone()),
            Some(Module::Loading(loading)) => loading.is_detached = true,
            _ => {}
        }
        Ok(())
    }

    /// Compiles a script with globals of its own.
    pub fn compile(&self, owner: Owner, script: Script) -> Result<Function> {
        let (lua, path) = (self.kernel.lua(), script.path.to_owned());
        let Some(this) = self.me.upgrade() else { return refuse!("the scripts have ended") };
        let globals = lua.create_table()?;
        self.kernel.globals.for_each(|name: Value, value: Value| globals.raw_set(name, value))?;
        let require = move |this: &Self, Text(request)| this.require(owner.run, &path, &request);
        globals.raw_set("require", self.kernel.waiting(&this, require)?)?;
        globals.raw_set("script", script.itself)?;
        if !matches!(self.side.role, Role::Test | Role::Services) {
            let resource =
                lua.create_table_from([("Name", self.kernel.owners.name_of(owner.run))])?;
            resource.set_readonly(true);
            globals.raw_set("Resource", resource)?;
            globals.raw_set("Event", self.events.library(owner)?)?;
            let feature = self.file_globals.get().and_then(Weak::upgrade);
            feature.map_or(Ok(()), |feature| feature.add_to(&globals, owner))?;
        }
        self.kernel.sandbox.load(script.name, &self.code(script.path, script.source), globals)
    }

    fn code(&self, path: &str, source: &str) -> Code {
        let (compiler, game) = (kernel::compiler(), &self.side.game);
        if self.side.role == Role::Test {
            // With no constants folded, it shows whether a function uses its file's locals.
            Code::compile(&compiler.set_optimization_level(0), source)
        } else if game.files.get(path).is_some_and(|file| file == source) {
            game.compiled.get_or_make(path, || Code::compile(&compiler, source))
        } else {
            Code::compile(&compiler, source)
        }
    }

    /// What one of the game's own files returns, which is run if it has not been. It is `None` while
    /// its top level waits.
    pub fn value_of(&self, path: &str) -> Result<Option<Value>, Failure> {
        self.run_file(Run::MAIN, path)?;
        match self.all.borrow().get(&(Run::MAIN, path.to_owned())) {
            Some(Module::Loaded(value)) => Ok(self.kernel.lua().registry_value(value).ok()),
            _ => Ok(None),
        }
    }

    pub fn has_failed(&self, run: Run, path: &str) -> bool {
        matches!(self.all.borrow().get(&(run, path.to_owned())), Some(Module::Failed(_)))
    }

    /// The path of a file that is still setting up: its top level has so far waited only for the store,
    /// the fleet, or a module that does.
    pub fn find_starting(&self) -> Option<String> {
        let mut starting = None;
        for ((_, path), module) in self.all.borrow_mut().iter_mut() {
            let Module::Loading(loading @ Loading { is_playing: false, .. }) = module else {
                continue;
            };
            match self.kernel.threads.wait_of(loading.thread) {
                Some((Awaited::Outside, ..) | (Awaited::Module, true, _)) => {
                    starting = Some(path.clone())
                }
                Some((Awaited::Module, false, _)) => {}
                _ => loading.is_playing = true,
            }
        }
        starting
    }

    pub fn forget_run(&self, run: Run) {
        self.all.borrow_mut().retain(|(owner, _), _| *owner != run);
    }

    fn require(&self, run: Run, from: &str, request: &str) -> Result<MultiValue> {
        let path = match paths::resolve(&self.side.game, from, request) {
            Ok(_) if !self.kernel.owners.is_running(run) => {
                return refuse!("this script's resource has stopped");
            }
            Ok(path) => path,
            Err(why) => return refuse!("cannot require \"{request}\": {why}"),
        };
        self.note_requiring(run, path)?;
        self.run_file(run, path).map_err(mlua::Error::external)?;

        let key = (run, path.to_owned());
        if let Some(Module::Loaded(value)) = self.all.borrow().get(&key) {
            return Ok(MultiValue::from_iter([self.kernel.lua().registry_value(value)?]));
        }
        let wait = self.kernel.threads.park_for(Awaited::Module, None)?;
        if let Some(Module::Loading(loading)) = self.all.borrow_mut().get_mut(&key) {
            loading.waiters.extend(wait);
        }
        Ok(kernel::parked())
    }

    /// If a top level is asking, notes what it waits for, and fails if that leads back to it.
    fn note_requiring(&self, run: Run, path: &str) -> Result<()> {
        let thread = self.kernel.threads.running();
        let modules = &mut *self.all.borrow_mut();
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

    fn start(&self, key: &Key) -> Result<()> {
        let (lua, (run, path)) = (self.kernel.lua(), key);
        let Some(source) = self.side.game.files.get(path) else {
            return refuse!("there is no script {path}");
        };
        let file_name = path.rsplit('/').next().unwrap_or(path);
        let name = file_name.rsplit_once('.').map_or(file_name, |(stem, _)| stem);
        let itself = lua.create_table_from([("name", name), ("source", path)])?;
        itself.set_readonly(true);

        let owner = self.kernel.owners.begin(*run);
        let script = Script { name: path, path, source, itself: Value::Table(itself) };
        let thread = lua.create_thread(self.compile(owner, script)?)?;
        let loading = Loading {
            thread: ThreadId::of(&thread),
            requiring: None,
            waiters: Vec::new(),
            is_detached: false,
            is_playing: false,
        };
        self.all.borrow_mut().insert(key.clone(), Module::Loading(loading));
        let key = key.clone();
        let then = weakly(&self.me, move |this, outcome| this.finish(key, outcome));
        self.kernel.threads.supervise(&thread, Context::of(owner), MultiValue::new(), then);
        Ok(())
    }

    fn finish(&self, key: Key, outcome: Outcome) {
        let Some(Module::Loading(loading)) = self.all.borrow_mut().remove(&key) else { return };
        let (threads, is_error) = (&self.kernel.threads, matches!(outcome, Outcome::Failed(_)));
        let result = match outcome {
            Outcome::Returned(mut values) => Ok(values.pop_front().unwrap_or_default()),
            Outcome::Failed(failure) => Err(failure),
            // A top level that can never go on is done, like one that returns nothing.
            Outcome::Stopped => Ok(mlua::Nil),
        };
        for &waiter in &loading.waiters {
            let due = match &result {
                Ok(value) => threads.stash(MultiValue::from_iter([value.clone()])),
                Err(failure) => Ok(Due::Failure(failure.clone().into())),
            };
            threads
                .wake_soon(waiter, due.unwrap_or_else(|error| Due::Error(kernel::message(&error))));
        }
        let keep =
            |value| self.kernel.lua().create_registry_value(value).map_err(|it| Failure::new(&it));
        let module = match result.and_then(keep) {
            Ok(value) => Module::Loaded(value),
            Err(failure) => {
                if is_error && loading.is_detached && loading.waiters.is_empty() {
                    self.kernel.log.error(failure.for_log());
                }
                Module::Failed(failure)
            }
        };
        self.all.borrow_mut().insert(key, module);
    }
}
