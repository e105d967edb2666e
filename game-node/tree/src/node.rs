//! One instance's own data.

use std::collections::BTreeMap;

use glam::{Quat, Vec3};

use crate::class::{POSITION_INDEX, ROTATION_INDEX};
use crate::value::{MAP_BYTES, MAP_ENTRY_BYTES, TEXT_COPIES};
use crate::{Audience, Class, InstanceId, Value};

/// A name is in the index of children too.
pub(crate) const NAME_COPIES: usize = TEXT_COPIES + 1;

/// One place in an instance that holds a value.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Slot {
    Name,
    /// A position in [`Class::properties`].
    Property(usize),
    Attribute(String),
}

/// Where an instance hangs. Siblings are sorted by `order`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    pub parent: InstanceId,
    pub order: u64,
}

/// In a mirror, what an instance has that this build's classes do not.
#[derive(Clone, Debug)]
pub(crate) struct Foreign {
    pub class_name: String,
    pub properties: BTreeMap<String, Value>,
}

/// What a script's loop over many instances reads comes first, so that it shares a cache line.
#[derive(Clone, Debug)]
#[repr(C)]
pub struct Node {
    pub(crate) properties: Box<[Value]>,
    pub(crate) class: Class,
    /// On a server, whether any player has this instance, as of the last delta.
    pub(crate) is_shown: bool,
    /// In a mirror, whether it is being removed for being too far away.
    pub(crate) is_out_of_range: bool,
    /// On a server, where the journal's two lists of moves last had it.
    pub(crate) journal_rows: [u32; 2],
    pub(crate) name: String,
    pub(crate) position: Option<Position>,
    pub(crate) foreign: Option<Box<Foreign>>,
    pub(crate) attributes: BTreeMap<String, Value>,
    /// The limit set on this instance, which its ancestors' limits narrow further.
    pub(crate) visible_to: Audience,
}

impl Node {
    pub(crate) fn new(class: Class, name: String) -> Self {
        let hidden = class == Class::ServerStorage;
        Self {
            class,
            name,
            position: None,
            properties: class
                .properties()
                .iter()
                .map(|property| property.default.clone())
                .collect(),
            foreign: None,
            attributes: BTreeMap::new(),
            visible_to: if hidden { Audience::NOBODY } else { Audience::EVERYONE },
            is_shown: false,
            is_out_of_range: false,
            journal_rows: [0; 2],
        }
    }

    pub fn class(&self) -> Class {
        self.class
    }

    /// The server's name for the class, which this build may lack.
    pub fn class_name(&self) -> &str {
        self.foreign.as_ref().map_or(self.class.name(), |foreign| &foreign.class_name)
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn parent(&self) -> Option<InstanceId> {
        self.position.map(|position| position.parent)
    }

    pub fn position(&self) -> Option<Position> {
        self.position
    }

    /// The limit set on this instance itself.
    pub fn visible_to(&self) -> &Audience {
        &self.visible_to
    }

    pub fn is_out_of_range(&self) -> bool {
        self.is_out_of_range
    }

    /// Where it is in space, if it is a part.
    pub fn location(&self) -> Option<Vec3> {
        match self.properties.get(POSITION_INDEX) {
            Some(Value::Vec3(position)) if self.class.is_a(Class::Part) => Some(*position),
            _ => None,
        }
    }

    /// How it is turned, if it is a part.
    pub fn rotation(&self) -> Option<Quat> {
        match self.properties.get(ROTATION_INDEX) {
            Some(Value::Quat(rotation)) if self.class.is_a(Class::Part) => Some(*rotation),
            _ => None,
        }
    }

    /// `None` if the class has no such property.
    pub fn property(&self, name: &str) -> Option<&Value> {
        let own = self.class.property(name).map(|(index, _)| &self.properties[index]);
        own.or_else(|| self.foreign.as_ref()?.properties.get(name))
    }

    /// `index` is a position in [`Class::properties`].
    pub fn property_at(&self, index: usize) -> Option<&Value> {
        self.properties.get(index)
    }

    pub fn attributes(&self) -> &BTreeMap<String, Value> {
        &self.attributes
    }

    /// Every property and attribute.
    pub fn slots(&self) -> impl Iterator<Item = (Slot, &Value)> {
        let properties = self.properties.iter().enumerate();
        let attributes = self.attributes.iter();
        (properties.map(|(index, value)| (Slot::Property(index), value)))
            .chain(attributes.map(|(name, value)| (Slot::Attribute(name.clone()), value)))
    }

    /// About how many bytes the instance takes, its share of the tree's indexes included.
    pub fn size(&self) -> usize {
        const INDEXES: usize = 256;
        size_of::<Self>()
            + INDEXES
            + NAME_COPIES * self.name.len()
            + self.attribute_table_size()
            + self.visible_to.heap_size()
            + self
                .foreign
                .iter()
                .flat_map(|it| it.properties.values())
                .map(Value::heap_size)
                .sum::<usize>()
            + self.slots().map(|(slot, value)| slot.size(value)).sum::<usize>()
    }

    pub(crate) fn attribute_table_size(&self) -> usize {
        if self.attributes.is_empty() { 0 } else { MAP_BYTES }
    }
}

impl Slot {
    /// About how many bytes this slot takes while it holds `value`.
    pub(crate) fn size(&self, value: &Value) -> usize {
        /// Its encoded column, and the rounding of small allocations.
        const ATTRIBUTE: usize = MAP_ENTRY_BYTES + 64;
        match (self, value) {
            (Self::Attribute(_), Value::Nil) => 0,
            (Self::Attribute(name), _) => {
                // The index of references has the name again for each.
                let mut references = Vec::new();
                value.references(&mut references);
                ATTRIBUTE + (TEXT_COPIES + references.len()) * name.len() + value.heap_size()
            }
            _ => size_of::<Value>() + value.heap_size(),
        }
    }
}
