//! `Script` and `LocalScript` instances, which run while they are enabled and in the world.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use mlua::MultiValue;
use outrigger_tree::{Class, InstanceId, Value};

use super::added::AddedInstances;
use super::modules::{Modules, Script};
use super::resources::Resources;
use crate::Result;
use crate::game::{is_for_clients, split_resource};
use crate::instances::{ClassRules, Instances, TreeWatcher};
use crate::kernel::{Context, Kernel, Owner, Run, refuse};
use crate::side::Side;

pub struct ScriptInstances {
    kernel: Rc<Kernel>,
    side: Rc<Side>,
    instances: Rc<Instances>,
    modules: Rc<Modules>,
    resources: Rc<Resources>,
    added: Rc<AddedInstances>,
    running: RefCell<BTreeMap<InstanceId, Owner>>,
    /// Those that may be due to start.
    pending: RefCell<BTreeSet<InstanceId>>,
}

impl ScriptInstances {
    pub(super) fn new(
        kernel: &Rc<Kernel>,
        side: &Rc<Side>,
        instances: &Rc<Instances>,
        modules: &Rc<Modules>,
        resources: &Rc<Resources>,
        added: &Rc<AddedInstances>,
    ) -> Rc<Self> {
        let this = Rc::new(Self {
            kernel: kernel.clone(),
            side: side.clone(),
            instances: instances.clone(),
            modules: modules.clone(),
            resources: resources.clone(),
            added: added.clone(),
            running: RefCell::default(),
            pending: RefCell::default(),
        });
        instances.set_rules(&[Class::Script, Class::LocalScript], &this);
        instances.set_watcher(&this);
        this
    }

    /// Scripts that these add in turn wait for the next call.
    pub(super) fn start_pending(&self) {
        for id in self.pending.take() {
            let is_wanted = {
                let tree = self.instances.tree();
                *tree.property(id, "enabled") == Value::Bool(true) && tree.is_in_world(id)
            };
            if is_wanted && !self.running.borrow().contains_key(&id) {
                self.kernel.log.or_log(self.start(id));
            }
        }
    }

    fn start(&self, id: InstanceId) -> Result<()> {
        let Side { game, .. } = &*self.side;
        let text = |property| self.instances.tree().property(id, property).as_text().to_owned();
        let (code, file) = (text("code"), game.find(&text("source")));
        let (name, path, source) = match file {
            Some(path) if code.is_empty() => (path.to_owned(), path, &game.files[path]),
            _ => (
                self.code_name(id),
                if self.side.is_server() { "server/<code>" } else { "client/<code>" },
                &code,
            ),
        };
        let of_file = || self.resources.run_of(split_resource(path).0?);
        let owner =
            self.kernel.owners.begin(self.added.run_of(id).or_else(of_file).unwrap_or(Run::MAIN));
        self.running.borrow_mut().insert(id, owner);
        let script = Script { name: &name, path, source, itself: self.instances.userdata(id)? };
        self.kernel.threads.spawn(
            Context::of(owner),
            self.modules.compile(owner, script)?,
            MultiValue::new(),
        )
    }

    fn stop(&self, id: InstanceId) {
        self.pending.borrow_mut().remove(&id);
        let owner = self.running.borrow_mut().remove(&id);
        if let Some(owner) = owner {
            self.kernel.end_owner(owner);
        }
    }

    /// What errors call a script's `code`. Its shape lets it be found and kept from clients.
    fn code_name(&self, id: InstanceId) -> String {
        let tree = self.instances.tree();
        let name = tree.get(id).map_or("", |node| node.name());
        let plain = name.chars().filter(|c| c.is_alphanumeric() || " _-".contains(*c)).take(40);
        format!("<{}.code>", String::from_iter(plain))
    }

    /// The class of the scripts that run on this side.
    fn own_class(&self) -> Class {
        if self.side.is_server() { Class::Script } else { Class::LocalScript }
    }
}

impl ClassRules for ScriptInstances {
    /// Refuses a `source` unless it is empty or names a file that a script of this class can run.
    fn write(&self, _: InstanceId, class: Class, property: &str, value: &Value) -> Result<bool> {
        let path = value.as_text();
        if property != "source" || path.is_empty() {
            return Ok(false);
        }
        match self.side.game.find(path) {
            None => refuse!("{class}.source: the game has no script \"{path}\""),
            Some(path) if class == Class::LocalScript && !is_for_clients(path) => {
                refuse!(
                    "LocalScript.source must be in a client or shared folder, and \"{path}\" is not"
                )
            }
            Some(_) => Ok(false),
        }
    }

    /// A change to any property but the name makes a script start afresh or stop.
    fn changed(&self, id: InstanceId, class: Class, property: &str) -> bool {
        if class == Class::LocalScript && property == "enabled" && self.side.is_server() {
            let mut tree = self.instances.tree_mut();
            let restarts = tree.property(id, "restarts").as_number();
            let _ = tree.set(id, "restarts", Value::Number(restarts + 1.0));
        }
        if class == self.own_class() && property != "name" {
            self.stop(id);
            self.pending.borrow_mut().insert(id);
        }
        property != "restarts"
    }
}

impl TreeWatcher for ScriptInstances {
    fn added(&self, id: InstanceId) {
        self.added.record(id);
    }

    /// A new parent may bring scripts into the world or out of it.
    fn moved(&self, id: InstanceId, from: Option<InstanceId>) {
        let (scripts, in_world) = {
            let tree = self.instances.tree();
            let is_leaf = tree.children(id).next().is_none();
            let is_script =
                |id: &_| tree.get(*id).is_some_and(|node| node.class() == self.own_class());
            if is_leaf && !is_script(&id) {
                return;
            }
            let in_world = tree.is_in_world(id);
            if from.is_some_and(|from| tree.is_in_world(from)) == in_world {
                return;
            }
            (Vec::from_iter(tree.subtree(id).into_iter().filter(is_script)), in_world)
        };
        match in_world {
            true => self.pending.borrow_mut().extend(scripts),
            false => scripts.into_iter().for_each(|script| self.stop(script)),
        }
    }

    fn destroyed(&self, id: InstanceId) {
        self.stop(id);
        self.added.forget(id);
    }
}
