//! Resources: folders of scripts that start and stop together.
//!
//! A server keeps a `Resource` instance, its marker, for each one that runs. Clients start and stop
//! their half as those instances come and go.

mod library;

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;
use std::time::Duration;

use outrigger_tree::{Class, InstanceId, Value};

use super::added::AddedInstances;
use super::modules::Modules;
use crate::Result;
use crate::events::{BuiltIn, Events};
use crate::game::is_in_package;
use crate::instances::Instances;
use crate::kernel::{Kernel, Run, ThreadId};
use crate::side::Side;

/// How long a resource's own `OnResourceStop` handlers may go on waiting.
const STOPPING_TIME: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, PartialEq)]
enum Status {
    Starting,
    Running,
    Stopping,
}

#[derive(Clone, Copy)]
struct Active {
    run: Run,
    marker: InstanceId,
    status: Status,
}

/// A run that has been stopped, and whose handlers are still waiting.
struct Lingering {
    name: String,
    was: Active,
    handlers: Vec<ThreadId>,
    deadline: Duration,
    /// Whether the resource is to start again afterwards.
    is_wanted: bool,
}

pub struct Resources {
    kernel: Rc<Kernel>,
    side: Rc<Side>,
    instances: Rc<Instances>,
    events: Rc<Events>,
    modules: Rc<Modules>,
    added: Rc<AddedInstances>,
    active: RefCell<BTreeMap<String, Active>>,
    lingering: RefCell<Vec<Lingering>>,
    /// What handlers have asked for, which waits until they have returned.
    queue: RefCell<VecDeque<(library::Request, String)>>,
}

impl Resources {
    pub(super) fn new(
        kernel: &Rc<Kernel>,
        side: &Rc<Side>,
        instances: &Rc<Instances>,
        events: &Rc<Events>,
        modules: &Rc<Modules>,
        added: &Rc<AddedInstances>,
    ) -> Result<Rc<Self>> {
        let (active, lingering, queue) = Default::default();
        let this = Rc::new(Self {
            kernel: kernel.clone(),
            side: side.clone(),
            instances: instances.clone(),
            events: events.clone(),
            modules: modules.clone(),
            added: added.clone(),
            active,
            lingering,
            queue,
        });
        library::add_global(&this)?;
        Ok(this)
    }

    pub fn run_of(&self, name: &str) -> Option<Run> {
        self.active.borrow().get(name).map(|active| active.run)
    }

    /// The name and the marker by which the other side knows a resource's run.
    pub fn identify(&self, run: Run) -> Option<(String, InstanceId)> {
        let (active, lingering) = (self.active.borrow(), self.lingering.borrow());
        let mut all = active.iter().chain(lingering.iter().map(|it| (&it.name, &it.was)));
        all.find(|(_, it)| it.run == run).map(|(name, it)| (name.clone(), it.marker))
    }

    /// The run that a resource is in, unless that is the one with this marker.
    pub fn other_run(&self, name: &str, marker: InstanceId) -> Option<Run> {
        self.active.borrow().get(name).filter(|it| it.marker != marker).map(|it| it.run)
    }

    /// Starts a resource on a server. If its last run is still stopping, it starts after that, so that
    /// it finds whatever that run saves.
    pub fn start(&self, name: &str) -> Result<(), String> {
        if self.is_wanted(name) || self.run_of(name).is_some() {
            return Err(format!("the resource '{name}' is already running"));
        }
        if let Some(old) = self.lingering.borrow_mut().iter_mut().find(|it| it.name == name) {
            old.is_wanted = true;
            return Ok(());
        }
        let tree = || self.instances.tree_mut();
        let marker = tree().create(Class::Resource);
        self.run_files(name, marker).inspect_err(|_| drop(tree().remove(marker)))?;
        let named = tree().set(marker, "name", Value::Text(name.to_owned()));
        let attached = named.and(tree().set_parent(marker, Some(InstanceId::RESOURCES)));
        attached.map_err(|it| it.to_string())?;
        self.kernel.log.or_log(self.events.raise(BuiltIn::ResourceStart, name));
        Ok(())
    }

    /// Starts a client's half, at once, since the server's new run may be sending to it already.
    pub fn follow(&self, name: &str, marker: InstanceId) -> Result<(), String> {
        self.run_files(name, marker)?;
        self.kernel.log.or_log(self.events.raise(BuiltIn::ResourceStart, name));
        Ok(())
    }

    /// The resource's own handlers still hear `OnResourceStop`, and it ends when they have.
    pub fn stop(&self, name: &str) -> Result<(), String> {
        let is_restarting = |it: &&mut Lingering| it.name == name && it.is_wanted;
        if let Some(old) = self.lingering.borrow_mut().iter_mut().find(is_restarting) {
            old.is_wanted = false;
            return Ok(());
        }
        let was = self.active.borrow().get(name).copied().filter(|it| it.status == Status::Running);
        let was = was.ok_or_else(|| format!("the resource '{name}' is not running"))?;
        let mark = self.kernel.signals.mark();
        let mut handlers = self.announce_stop(name);
        handlers.retain(|&it| {
            self.kernel.threads.wait_of(it).is_some_and(|(.., by)| by.run == was.run)
        });
        if handlers.is_empty() {
            self.end(was.run);
        } else {
            self.kernel.retire_run(was.run, mark);
            let (name, deadline) = (name.to_owned(), self.kernel.time.now() + STOPPING_TIME);
            self.lingering.borrow_mut().push(Lingering {
                name,
                was,
                handlers,
                deadline,
                is_wanted: false,
            });
        }
        self.active.borrow_mut().remove(name);
        if self.side.is_server() {
            let _ = self.instances.tree_mut().remove(was.marker);
        }
        Ok(())
    }

    /// Fires `OnResourceStop` for each running resource of a server that is closing, and gives the
    /// handlers that are left waiting. The resources end with the server, so `bindToClose` can still
    /// use them.
    pub fn announce_close(&self) -> Vec<ThreadId> {
        self.lingering.borrow_mut().iter_mut().for_each(|it| it.is_wanted = false);
        let names = Vec::from_iter(self.active.borrow().keys().cloned());
        let running = names.iter().filter(|name| self.status(name) == Some(Status::Running));
        running.flat_map(|name| self.announce_stop(name)).collect()
    }

    pub fn is_any_lingering(&self) -> bool {
        !self.lingering.borrow().is_empty()
    }

    /// Whether a resource is between two runs, and so has none of its handlers assigned.
    pub fn is_any_restarting(&self) -> bool {
        self.lingering.borrow().iter().any(|it| it.is_wanted)
    }

    /// Whether the top level of one of a running resource's files has failed, after a wait.
    pub fn has_failed(&self, name: &str) -> bool {
        self.run_of(name)
            .is_some_and(|run| self.files(name).any(|it| self.modules.has_failed(run, it)))
    }

    /// Ends the runs that have finished stopping, and does what handlers have asked for.
    pub(super) fn advance(&self) {
        let is_over = |it: &mut Lingering| {
            it.handlers.retain(|&thread| self.kernel.threads.is_waiting(thread));
            it.handlers.is_empty() || self.kernel.time.now() >= it.deadline
        };
        let over: Vec<_> = self.lingering.borrow_mut().extract_if(.., is_over).collect();
        for Lingering { name, was, handlers, is_wanted, .. } in over {
            if !handlers.is_empty() {
                let why = format!("OnResourceStop was still waiting after {STOPPING_TIME:?}");
                self.kernel.log.error(format!("the resource '{name}' has been ended: {why}"));
            }
            self.end(was.run);
            if is_wanted {
                // A failure has been logged.
                let _ = self.start(&name);
            }
        }
        library::run_queue(self);
    }

    /// If a file fails before it first waits, the error is logged and nothing of the run is left.
    fn run_files(&self, name: &str, marker: InstanceId) -> Result<(), String> {
        let run = self.kernel.owners.begin_run(name);
        self.active
            .borrow_mut()
            .insert(name.to_owned(), Active { run, marker, status: Status::Starting });
        if let Err(failure) = self.files(name).try_for_each(|path| self.modules.run_file(run, path))
        {
            self.kernel.log.error(failure.for_log());
            self.end(run);
            self.active.borrow_mut().remove(name);
            return Err(format!(
                "the resource '{name}' failed to start: {}",
                failure.with_location()
            ));
        }
        self.set_status(name, Status::Running);
        Ok(())
    }

    /// Gives the handlers that are left waiting.
    fn announce_stop(&self, name: &str) -> Vec<ThreadId> {
        self.set_status(name, Status::Stopping);
        self.kernel.threads.handlers_left_waiting(|| {
            self.kernel.log.or_log(self.events.raise(BuiltIn::ResourceStop, name));
        })
    }

    fn end(&self, run: Run) {
        self.kernel.end_run(run);
        self.added.destroy_those_of(run);
        self.modules.forget_run(run);
    }

    fn set_status(&self, name: &str, status: Status) {
        self.active.borrow_mut().entry(name.to_owned()).and_modify(|it| it.status = status);
    }

    /// `None` if it is stopped.
    fn status(&self, name: &str) -> Option<Status> {
        let is_lingering = self.lingering.borrow().iter().any(|it| it.name == name);
        self.active
            .borrow()
            .get(name)
            .map(|it| it.status)
            .or(is_lingering.then_some(Status::Stopping))
    }

    /// Whether it is running, or will be without being asked again.
    fn is_wanted(&self, name: &str) -> bool {
        matches!(self.status(name), Some(Status::Starting | Status::Running))
            || self.lingering.borrow().iter().any(|it| it.name == name && it.is_wanted)
    }

    /// The files of a resource that run by themselves on this side, in order of path.
    fn files(&self, name: &str) -> impl Iterator<Item = &String> {
        let prefix = format!("resources/{name}/");
        let own = if self.side.is_server() { "server" } else { "client" };
        self.side.game.files.keys().filter(move |path| {
            let folders = path.strip_prefix(&prefix).and_then(|inside| inside.rsplit_once('/'));
            let mut folders = folders.into_iter().flat_map(|(folders, _)| folders.split('/'));
            folders.next().is_some_and(|top| top == own || top == "shared")
                && folders.all(|folder| folder != "modules")
                && !is_in_package(path)
        })
    }
}
