//! The properties that scripts use most, found by the addresses of the userdata and of the name.

use std::cell::{Cell, RefCell};
use std::ptr::from_ref;

use mlua::{AnyUserData, Lua, LuaString};
use outrigger_tree::{Class, InstanceId, Value, warm};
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
    objects: RefCell<FxHashMap<Address, InstanceId>>,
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
            self.objects.borrow_mut().insert(data.to_pointer(), id);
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
        let expected = trail.expected().filter(|it| it.object == object);
        let with_node = |id| Some((id, tree.get(id)?));
        let known = expected.and_then(|it| with_node(it.id));
        let (id, node) = known.or_else(|| with_node(*objects.borrow().get(&object)?))?;
        let found = (id, positions[node.class() as usize][index]?);
        last.set(Some(([object, name], found)));
        if tree.count() > LARGE_TREE && tree.is_servers() {
            let (node, value) =
                (from_ref(node).cast(), from_ref(node.property_at(found.1)?).cast());
            trail
                .follow(self.kernel.time.tick(), Step { object, id, node, value })
                .into_iter()
                .for_each(fetch);
            warm(trail.next_batch().iter().map(|it| tree.get(it.id).is_some()));
        }
        Some(found)
    }
}

#[inline]
fn fetch(&Step { object, node, value, .. }: &Step) {
    /// Luau keeps this much ahead of what it gives the address of.
    const USERDATA_HEADER: usize = 16;
    /// How far the fields that are read reach into a node, or into a value. Either may span two cache lines.
    const LAST_BYTE_READ: usize = 27;
    prefetch(object.wrapping_byte_sub(USERDATA_HEADER));
    // The tree's map has each id just ahead of its node.
    prefetch(node.wrapping_byte_sub(size_of::<InstanceId>()));
    prefetch(node.wrapping_byte_add(LAST_BYTE_READ));
    prefetch(value);
    prefetch(value.wrapping_byte_add(LAST_BYTE_READ));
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
