//! The properties that scripts use most, found by the addresses of the userdata and of the name.

use std::cell::{Cell, RefCell};

use mlua::{AnyUserData, Lua, LuaString};
use outrigger_tree::{Class, InstanceId, Tree, Value, warm};
use rustc_hash::FxHashMap;

use super::Instances;
use super::trail::{Step, Trail};
use crate::Result;
use crate::kernel::prefetch;
use crate::kernel::shortcut::{Address, Plain, Shortcut};

/// No class has rules for these, and they take any value of their type.
const NAMES: [&str; 3] = ["position", "value", "size"];

/// A smaller tree stays in the cache, and needs nothing fetched ahead.
const LARGE_TREE: usize = 4096;

/// An instance, and where a property is among its properties.
type Found = (InstanceId, usize);

pub struct PlainMembers {
    /// The strings are kept so that their addresses stay theirs.
    _strings: Vec<LuaString>,
    names: Vec<Address>,
    /// For each class, where it has each of the names among its properties.
    positions: Vec<[Option<usize>; NAMES.len()]>,
    /// The userdata of the instances that are in the tree.
    objects: RefCell<FxHashMap<Address, (InstanceId, Class)>>,
    /// What was last found. A property that is read is often written next.
    last: Cell<Option<([Address; 2], Found)>>,
    trail: RefCell<Trail>,
}

impl PlainMembers {
    pub fn new(lua: &Lua) -> Result<Self> {
        let strings =
            NAMES.iter().map(|name| lua.create_string(name)).collect::<Result<Vec<_>>>()?;
        let positions =
            |class: Class| NAMES.map(|name| class.property(name).map(|(index, _)| index));
        Ok(Self {
            names: strings.iter().map(LuaString::to_pointer).collect(),
            _strings: strings,
            positions: Class::all().map(positions).collect(),
            objects: RefCell::default(),
            last: Cell::new(None),
            trail: RefCell::default(),
        })
    }

    /// The userdata must stay alive until it is forgotten.
    pub fn add(&self, data: &AnyUserData, id: InstanceId, class: Class) {
        if self.positions[class as usize].iter().any(Option::is_some) {
            self.objects.borrow_mut().insert(data.to_pointer(), (id, class));
        }
    }

    pub fn forget(&self, data: &AnyUserData) {
        self.last.set(None);
        self.objects.borrow_mut().remove(&data.to_pointer());
    }
}

impl Instances {
    #[inline]
    fn find_plain(&self, object: Address, name: Address) -> Option<Found> {
        let last = self.plain.last.get().filter(|(key, _)| *key == [object, name]);
        last.map(|(_, found)| found).or_else(|| self.look_up(object, name))
    }

    fn look_up(&self, object: Address, name: Address) -> Option<Found> {
        let PlainMembers { names, positions, objects, last, trail, .. } = &self.plain;
        let index = names.iter().position(|it| *it == name)?;
        let (tree, mut trail) = (self.tree(), trail.borrow_mut());
        // A server never uses an id again, so while that is in its tree, the address is still its userdata's.
        let expected = trail.expected().filter(|(address, _)| *address == object);
        let known = expected.and_then(|(_, id)| Some((id, tree.get(id)?.class())));
        let (id, class) = known.or_else(|| objects.borrow().get(&object).copied())?;
        let found = (id, positions[class as usize][index]?);
        last.set(Some(([object, name], found)));
        if tree.count() > LARGE_TREE && tree.is_servers() {
            match trail.follow(self.kernel.time.tick(), (object, id)) {
                [] => {}
                steps => fetch(&tree, steps),
            }
        }
        Some(found)
    }
}

#[inline(never)]
fn fetch(tree: &Tree, steps: &[Step]) {
    steps.iter().for_each(|(object, _)| prefetch(*object));
    let nodes = steps.iter().filter_map(|(_, id)| tree.get(*id));
    warm(nodes.map(|node| (node.class(), node.property_at(0).map(|value| prefetch(value)))));
}

impl Shortcut for Instances {
    #[inline]
    fn get(&self, object: Address, name: Address) -> Option<Plain> {
        let (id, index) = self.find_plain(object, name)?;
        match *self.tree().get(id)?.property_at(index)? {
            Value::Vec3(vector) => Some(Plain::Vector(vector.into())),
            Value::Number(number) => Some(Plain::Number(number)),
            Value::Bool(flag) => Some(Plain::Bool(flag)),
            _ => None,
        }
    }

    #[inline]
    fn set(&self, object: Address, name: Address, value: Plain) -> Option<()> {
        let (id, index) = self.find_plain(object, name)?;
        if self.kernel.signals.is_heard(&self.signals.changed.of(id)) {
            return None;
        }
        let value = match value {
            Plain::Vector(vector) => Value::Vec3(vector.into()),
            Plain::Number(number) => Value::Number(number),
            Plain::Bool(flag) => Value::Bool(flag),
        };
        self.tree_mut().overwrite(id, index, value)
    }
}
