//! The values that the tree holds and messages carry.

use std::collections::BTreeMap;

use glam::{DVec2, DVec4, Quat, Vec3};

use crate::{CFrame, Color, Kind, UDim2};

/// Text is in the tree, in the delta that players are being sent, and in the snapshot for joiners.
pub(crate) const TEXT_COPIES: usize = 3;
/// A B-tree allocates room for eleven entries at a time, and may leave half of it empty.
pub(crate) const MAP_BYTES: usize = 12 * (size_of::<String>() + size_of::<Value>());
pub(crate) const MAP_ENTRY_BYTES: usize = 2 * (size_of::<String>() + size_of::<Value>());

/// Names an instance within one server. Ids are never reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct InstanceId(pub u64);

impl InstanceId {
    pub const WORLD: Self = Self(1);
    /// The parent of every admitted `Player`.
    pub const PLAYERS: Self = Self(2);
    /// The parent of a `Resource` instance for each running resource.
    pub const RESOURCES: Self = Self(3);
    /// A mirror numbers its own instances from here, far above a server's.
    pub(crate) const FIRST_LOCAL: Self = Self(1 << 52);

    /// Whether a client made this instance, so that its server has never heard of it.
    pub fn is_local(self) -> bool {
        self >= Self::FIRST_LOCAL
    }

    pub fn is_root(self) -> bool {
        (Self::WORLD..=Self::RESOURCES).contains(&self)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Value {
    #[default]
    Nil,
    Bool(bool),
    Number(f64),
    Text(String),
    Buffer(Vec<u8>),
    Vec2(DVec2),
    Vec3(Vec3),
    Vec4(DVec4),
    Quat(Quat),
    CFrame(CFrame),
    Color(Color),
    UDim2(UDim2),
    Instance(InstanceId),
    Player(InstanceId),
    List(Vec<Value>),
    Table(BTreeMap<String, Value>),
}

impl Kind {
    /// An empty table is both a list and a table.
    pub fn matches(self, value: &Value) -> bool {
        match (self, value) {
            (Self::Table, Value::List(items)) => items.is_empty(),
            (Self::List, Value::Table(entries)) => entries.is_empty(),
            _ => value.kind() == Some(self),
        }
    }
}

impl Value {
    /// `None` for `Nil`.
    pub fn kind(&self) -> Option<Kind> {
        Some(match self {
            Self::Nil => return None,
            Self::Bool(_) => Kind::Bool,
            Self::Number(_) => Kind::Number,
            Self::Text(_) => Kind::String,
            Self::Buffer(_) => Kind::Buffer,
            Self::Vec2(_) => Kind::Vec2,
            Self::Vec3(_) => Kind::Vec3,
            Self::Vec4(_) => Kind::Vec4,
            Self::Quat(_) => Kind::Quat,
            Self::CFrame(_) => Kind::CFrame,
            Self::Color(_) => Kind::Color,
            Self::UDim2(_) => Kind::UDim2,
            Self::Instance(_) => Kind::Instance,
            Self::Player(_) => Kind::Player,
            Self::List(_) => Kind::List,
            Self::Table(_) => Kind::Table,
        })
    }

    pub fn kind_name(&self) -> &'static str {
        self.kind().map_or("nil", Kind::name)
    }

    /// The text, or `""` for any other value.
    pub fn as_text(&self) -> &str {
        if let Self::Text(text) = self { text } else { "" }
    }

    /// The number, or 0 for any other value.
    pub fn as_number(&self) -> f64 {
        if let Self::Number(number) = self { *number } else { 0.0 }
    }

    /// The instance or player that this value is.
    pub fn as_id(&self) -> Option<InstanceId> {
        if let Self::Instance(id) | Self::Player(id) = self { Some(*id) } else { None }
    }

    /// Whether this value itself, not counting what a table holds, is free of NaN and infinity.
    pub fn is_finite(&self) -> bool {
        match self {
            Self::Number(number) => number.is_finite(),
            Self::Vec2(vector) => vector.is_finite(),
            Self::Vec3(vector) => vector.is_finite(),
            Self::Vec4(vector) | Self::Color(Color(vector)) | Self::UDim2(UDim2(vector)) => {
                vector.is_finite()
            }
            Self::Quat(quat) => quat.is_finite(),
            Self::CFrame(frame) => frame.position.is_finite() && frame.rotation.is_finite(),
            _ => true,
        }
    }

    /// Equality for which writing NaN over NaN is no change.
    pub(crate) fn same(&self, other: &Self) -> bool {
        matches!((self, other), (Self::Number(a), Self::Number(b)) if a.is_nan() && b.is_nan())
            || self == other
    }

    /// Adds the instances and players that this value refers to, at any depth, to `found`.
    pub fn references(&self, found: &mut Vec<InstanceId>) {
        match self {
            Self::Instance(id) | Self::Player(id) => found.push(*id),
            Self::List(items) => items.iter().for_each(|item| item.references(found)),
            Self::Table(entries) => entries.values().for_each(|item| item.references(found)),
            _ => {}
        }
    }

    /// Turns each instance or player for which `keep` is false into `Nil`, at any depth.
    pub fn retain_references(&mut self, keep: &impl Fn(&Value) -> bool) {
        match self {
            Self::Instance(_) | Self::Player(_) if !keep(self) => *self = Self::Nil,
            Self::List(items) => items.iter_mut().for_each(|item| item.retain_references(keep)),
            Self::Table(entries) => entries.retain(|_, item| {
                item.retain_references(keep);
                *item != Self::Nil
            }),
            _ => {}
        }
    }

    /// About how many bytes this value takes beyond its own size.
    pub fn heap_size(&self) -> usize {
        /// An entry in the tree's index of who refers to whom.
        const REFERENCE: usize = 96;
        /// A number or a math value, encoded.
        const ENCODED: usize = 24;
        let inside = |item: &Value| ENCODED + item.heap_size();
        match self {
            Self::Text(text) => TEXT_COPIES * text.len(),
            Self::Buffer(bytes) => TEXT_COPIES * bytes.len(),
            Self::Instance(_) | Self::Player(_) => REFERENCE,
            Self::List(items) => {
                items.capacity() * size_of::<Self>() + items.iter().map(inside).sum::<usize>()
            }
            Self::Table(entries) => {
                let entry = |(key, item): (&String, _)| {
                    MAP_ENTRY_BYTES + TEXT_COPIES * key.len() + inside(item)
                };
                MAP_BYTES + entries.iter().map(entry).sum::<usize>()
            }
            _ => 0,
        }
    }
}
