//! The properties that scripts use most, found by the addresses of the userdata and of the name.

use std::cell::{Cell, RefCell};

use mlua::{AnyUserData, Lua, LuaString};
use outrigger_tree::{Class, InstanceId, Value};
use rustc_hash::FxHashMap;

use super::Instances;
use crate::Result;
use crate::kernel::shortcut::{Address, Plain, Shortcut};

/// No class has rules for these, and they take any value of their type.
const NAMES: [&str; 3] = ["position", "value", "size"];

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

    #[inline]
    fn find(&self, object: Address, name: Address) -> Option<Found> {
        if let Some((_, found)) = self.last.get().filter(|(key, _)| *key == [object, name]) {
            return Some(found);
        }
        let index = self.names.iter().position(|it| *it == name)?;
        let (id, class) = *self.objects.borrow().get(&object)?;
        let found = (id, self.positions[class as usize][index]?);
        self.last.set(Some(([object, name], found)));
        Some(found)
    }
}

impl Shortcut for Instances {
    #[inline]
    fn get(&self, object: Address, name: Address) -> Option<Plain> {
        let (id, index) = self.plain.find(object, name)?;
        match *self.tree().get(id)?.property_at(index)? {
            Value::Vec3(vector) => Some(Plain::Vector(vector.into())),
            Value::Number(number) => Some(Plain::Number(number)),
            Value::Bool(flag) => Some(Plain::Bool(flag)),
            _ => None,
        }
    }

    #[inline]
    fn set(&self, object: Address, name: Address, value: Plain) -> Option<()> {
        let (id, index) = self.plain.find(object, name)?;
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
