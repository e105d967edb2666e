//! The tree as scripts see it.
//!
//! Each instance has one userdata for as long as it lives, so that it works as a table key. When it
//! is destroyed its data moves into the userdata, where scripts that kept it can still read it.
//!
//! A feature gives a class its behaviour by implementing [`ClassRules`], and follows changes to the
//! tree as a [`TreeWatcher`].

mod attributes;
pub mod capture;
mod edit;
mod fresh;
mod handles;
mod members;
mod methods;
mod plain;
mod rules;
mod trail;

use std::cell::{OnceCell, Ref, RefCell, RefMut};
use std::rc::{Rc, Weak};

use mlua::{AnyUserData, Function, IntoLua, Lua, RegistryKey, Value};
use outrigger_tree::{Class, InstanceId, Node, Tree, TreeError};
use rustc_hash::{FxHashMap, FxHashSet};

pub use fresh::{Fresh, of_userdata};
pub use handles::{Handle, Instance, Live, Player};
pub use methods::Receiver;
pub use rules::{ClassRules, TreeWatcher};

use crate::Result;
use crate::kernel::{Kernel, SignalKind, SignalRules, Source, Subject};
use plain::PlainMembers;

pub struct Instances {
    me: Weak<Self>,
    kernel: Rc<Kernel>,
    tree: Rc<RefCell<Tree>>,
    handles: RefCell<FxHashMap<InstanceId, RegistryKey>>,
    plain: PlainMembers,
    signals: InstanceSignals,
    methods: RefCell<FxHashMap<&'static str, Function>>,
    /// The instances whose `destroying` has fired, and that are still in the tree.
    destroying: RefCell<FxHashSet<InstanceId>>,
    class_rules: RefCell<Vec<(Class, Weak<dyn ClassRules>)>>,
    watcher: OnceCell<Weak<dyn TreeWatcher>>,
}

struct InstanceSignals {
    changed: SignalKind,
    attribute_changed: SignalKind,
    child_added: SignalKind,
    child_removed: SignalKind,
    destroying: SignalKind,
    /// A child with the source's name has appeared.
    child_named: SignalKind,
}

/// An argument that becomes an instance's userdata only if it is handed to a script.
#[derive(Clone, Copy)]
pub struct InstanceArg<'a>(&'a Instances, InstanceId);

impl Instances {
    pub fn new(kernel: &Rc<Kernel>, tree: Tree) -> Result<Rc<Self>> {
        let tree = Rc::new(RefCell::new(tree));
        let measured = tree.clone();
        kernel.memory.also_count(move || measured.borrow().size());
        let plain = PlainMembers::new(&kernel.lua())?;
        let this = Rc::new_cyclic(|me| {
            let kind = || kernel.signals.register_with(me);
            let signals = InstanceSignals {
                changed: kind(),
                attribute_changed: kind(),
                child_added: kind(),
                child_removed: kind(),
                destroying: kind(),
                child_named: kind(),
            };
            let (handles, methods, destroying, class_rules, watcher) = Default::default();
            Self {
                me: me.clone(),
                kernel: kernel.clone(),
                tree,
                handles,
                plain,
                signals,
                methods,
                destroying,
                class_rules,
                watcher,
            }
        });
        methods::add_all(&this)?;
        members::define(&this)?;
        kernel.globals.raw_set("world", this.arg(InstanceId::WORLD))?;
        Ok(this)
    }

    pub fn tree(&self) -> Ref<'_, Tree> {
        self.tree.borrow()
    }

    /// Changes that are made through this fire no signal.
    pub fn tree_mut(&self) -> RefMut<'_, Tree> {
        self.tree.borrow_mut()
    }

    pub fn class(&self, id: InstanceId) -> Option<Class> {
        self.tree().get(id).map(Node::class)
    }

    /// Registers a kind of signal that instances have, which cannot fire once they are destroyed.
    pub fn register_signal(&self) -> SignalKind {
        self.kernel.signals.register_with(&self.me)
    }

    pub fn set_rules(&self, classes: &[Class], rules: &Rc<impl ClassRules + 'static>) {
        let rules = Rc::downgrade(rules) as Weak<dyn ClassRules>;
        self.class_rules.borrow_mut().extend(classes.iter().map(|class| (*class, rules.clone())));
    }

    /// There is room for one.
    pub fn set_watcher(&self, watcher: &Rc<impl TreeWatcher + 'static>) {
        self.watcher.get_or_init(|| Rc::downgrade(watcher) as Weak<dyn TreeWatcher>);
    }

    /// Gives every instance this method.
    pub fn add_method(&self, name: &'static str, method: Function) {
        self.methods.borrow_mut().insert(name, method);
    }

    pub fn arg(&self, id: InstanceId) -> InstanceArg<'_> {
        InstanceArg(self, id)
    }

    /// The instance's userdata, or `nil` if it is not in the tree.
    pub fn userdata(&self, id: impl Into<Option<InstanceId>>) -> Result<Value> {
        let (Some(id), lua) = (id.into(), self.kernel.lua()) else { return Ok(Value::Nil) };
        if let Some(key) = self.handles.borrow().get(&id) {
            return lua.registry_value(key);
        }
        let Some(class) = self.class(id) else { return Ok(Value::Nil) };
        let data = match class {
            Class::Player => lua.create_any_userdata(Player(Handle::new(id)))?,
            _ => lua.create_any_userdata(Instance(Handle::new(id)))?,
        };
        let key = lua.create_registry_value(&data)?;
        self.handles.borrow_mut().insert(id, key);
        self.plain.add(&data, id, class);
        Ok(Value::UserData(data))
    }

    /// The instances as a Luau list.
    pub fn list(&self, ids: impl IntoIterator<Item = InstanceId>) -> Result<mlua::Table> {
        self.kernel.lua().create_sequence_from(ids.into_iter().map(|id| self.arg(id)))
    }

    /// Reads an instance, or what is left of it. `read` must not run scripts.
    pub fn read<T>(&self, handle: &Handle, read: impl FnOnce(&Node) -> T) -> Result<T> {
        match handle.remains() {
            Some(node) => Ok(read(node)),
            None => Ok(read(self.tree().node(handle.id).map_err(refusal)?)),
        }
    }

    fn rules(&self, class: Class) -> Option<Rc<dyn ClassRules>> {
        self.class_rules.borrow().iter().find(|(it, _)| *it == class)?.1.upgrade()
    }

    fn watcher(&self) -> Option<Rc<dyn TreeWatcher>> {
        self.watcher.get()?.upgrade()
    }

    /// The instance's userdata, if a script has ever been handed it.
    fn existing_userdata(&self, id: InstanceId) -> Option<AnyUserData> {
        self.kernel.lua().registry_value(self.handles.borrow().get(&id)?).ok()
    }

    fn child_named(&self, parent: InstanceId, name: Rc<str>) -> Source {
        self.signals.child_named.of(parent).with_name(name)
    }
}

impl SignalRules for Instances {
    fn can_fire(&self, source: &Source) -> bool {
        matches!(source.subject, Subject::Instance(id) if self.tree().get(id).is_some())
    }

    /// Only `waitForChild` waits for a source with a name.
    fn gives_nil_at_the_end(&self, source: &Source) -> bool {
        source.name.is_some()
    }
}

impl IntoLua for InstanceArg<'_> {
    fn into_lua(self, _: &Lua) -> Result<Value> {
        self.0.userdata(self.1)
    }
}

pub fn refusal(error: TreeError) -> mlua::Error {
    mlua::Error::runtime(error)
}
