//! Every class and its properties, declared in one table.

use std::fmt;

use glam::{DVec4, Quat, Vec3};
use outrigger_proto as pb;

use crate::{Color, Kind, Value, codec};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Class {
    Folder,
    Part,
    Character,
    Humanoid,
    NumberValue,
    StringValue,
    BoolValue,
    Vector3Value,
    ColorValue,
    ObjectValue,
    Remote,
    UnreliableRemote,
    RemoteFunction,
    Script,
    LocalScript,
    ServerStorage,
    World,
    Player,
    Resource,
    Model,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Scripts read and write it, and it replicates.
    Open,
    /// Scripts read and write it, and it never leaves the server.
    ServerOnly,
    /// It replicates, and only the engine writes it.
    ReadOnly,
}

#[derive(Debug)]
pub struct Property {
    pub name: &'static str,
    /// An `Instance` property may also be `nil`.
    pub kind: Kind,
    pub default: Value,
    pub access: Access,
}

struct Spec {
    class: Class,
    name: &'static str,
    properties: &'static [Property],
}

const fn property(name: &'static str, kind: Kind, default: Value, access: Access) -> Property {
    Property { name, kind, default, access }
}

const fn open(name: &'static str, kind: Kind, default: Value) -> Property {
    property(name, kind, default, Access::Open)
}

const fn text(name: &'static str, access: Access) -> Property {
    property(name, Kind::String, Value::Text(String::new()), access)
}

/// Where every kind of part has these among its properties.
pub(crate) const POSITION_INDEX: usize = 0;
pub(crate) const ROTATION_INDEX: usize = 1;

const WHITE: Value = Value::Color(Color(DVec4::ONE));
const POSITION: Property = open("position", Kind::Vec3, Value::Vec3(Vec3::ZERO));
const ROTATION: Property = open("rotation", Kind::Quat, Value::Quat(Quat::IDENTITY));
const SIZE: Property = open("size", Kind::Vec3, Value::Vec3(Vec3::ONE));
const COLOR: Property = open("color", Kind::Color, WHITE);
/// Counts the moves that a client should not smooth over.
const JUMPS: Property = property("markedJumps", Kind::Number, Value::Number(0.0), Access::ReadOnly);
const ALWAYS_SENT: Property =
    property("alwaysSent", Kind::Bool, Value::Bool(false), Access::ServerOnly);
const MAX_VALUES: Property =
    open("maxValues", Kind::Number, Value::Number(codec::MAX_VALUES as f64));
const ACCEPTS: Property = text("accepts", Access::Open);
const ENABLED: Property = open("enabled", Kind::Bool, Value::Bool(true));

macro_rules! classes {
    ($($class:ident [$($property:expr),* $(,)?])*) => {
        &[$(Spec { class: Class::$class, name: stringify!($class), properties: &[$($property),*] }),*]
    };
}

/// In the order of [`Class`]'s variants.
static CLASSES: &[Spec] = classes! {
    Folder []
    Part [POSITION, ROTATION, SIZE, COLOR, JUMPS, ALWAYS_SENT]
    Character [POSITION, ROTATION, SIZE, COLOR, text("owner", Access::ReadOnly), JUMPS, ALWAYS_SENT]
    Humanoid [
        open("health", Kind::Number, Value::Number(100.0)),
        open("maxHealth", Kind::Number, Value::Number(100.0)),
    ]
    NumberValue [open("value", Kind::Number, Value::Number(0.0))]
    StringValue [text("value", Access::Open)]
    BoolValue [open("value", Kind::Bool, Value::Bool(false))]
    Vector3Value [open("value", Kind::Vec3, Value::Vec3(Vec3::ZERO))]
    ColorValue [open("value", Kind::Color, WHITE)]
    ObjectValue [open("value", Kind::Instance, Value::Nil)]
    Remote [ACCEPTS, MAX_VALUES]
    UnreliableRemote [ACCEPTS, MAX_VALUES]
    RemoteFunction [ACCEPTS, open("timeout", Kind::Number, Value::Number(30.0)), MAX_VALUES]
    Script [ENABLED, text("source", Access::ServerOnly), text("code", Access::ServerOnly)]
    LocalScript [
        ENABLED,
        text("source", Access::Open),
        text("code", Access::Open),
        // Lets a client see that the script was disabled and enabled again within one tick.
        property("restarts", Kind::Number, Value::Number(0.0), Access::ReadOnly),
    ]
    ServerStorage []
    World []
    Player [
        text("id", Access::ReadOnly),
        property("netId", Kind::Number, Value::Number(0.0), Access::ReadOnly),
        property("character", Kind::Instance, Value::Nil, Access::ReadOnly),
    ]
    Resource []
    Model [ALWAYS_SENT]
};

impl Class {
    pub fn all() -> impl Iterator<Item = Self> {
        CLASSES.iter().map(|spec| spec.class)
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::all().find(|class| class.name() == name)
    }

    pub fn name(self) -> &'static str {
        CLASSES[self as usize].name
    }

    pub fn properties(self) -> &'static [Property] {
        CLASSES[self as usize].properties
    }

    /// A property and its position in [`Class::properties`].
    pub fn property(self, name: &str) -> Option<(usize, &'static Property)> {
        self.properties().iter().enumerate().find(|(_, property)| property.name == name)
    }

    pub fn is_a(self, other: Self) -> bool {
        self == other || (self, other) == (Self::Character, Self::Part)
    }

    /// Whether scripts may add instances of this class.
    pub fn is_creatable(self) -> bool {
        !matches!(self, Self::World | Self::Player | Self::Resource)
    }

    pub fn is_remote(self) -> bool {
        matches!(self, Self::Remote | Self::UnreliableRemote | Self::RemoteFunction)
    }

    /// The class as a welcome describes it to clients.
    pub fn describe(self) -> pb::Class {
        let defaults = (self.properties().iter())
            .filter(|property| property.access != Access::ServerOnly)
            .map(|property| (property.name.to_owned(), codec::to_wire(&property.default)));
        pb::Class { name: self.name().to_owned(), defaults: defaults.collect() }
    }
}

impl fmt::Display for Class {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.name())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_table_is_in_the_order_of_the_variants() {
        for (index, class) in Class::all().enumerate() {
            assert_eq!(class as usize, index, "{class:?}");
        }
    }
}
