//! What players are sent of an instance. Not even the id of a hidden one is, since ids tell the order in
//! which instances were made.

use std::borrow::Cow;

use outrigger_tree::{Access, Audience, InstanceId, Node, Slot, Value};

use crate::packer::{Heading, Packer};
use crate::poses::{Grid, Turn};
use crate::shown::{Shown, views};

#[derive(Clone, Copy)]
pub struct Source<'a> {
    pub shown: &'a Shown,
    pub grid: Option<Grid>,
}

impl Source<'_> {
    /// All of an instance, for those who do not have it.
    pub fn pack<'a>(self, packer: &mut Packer<'a>, to: &Audience, id: InstanceId, node: &'a Node) {
        match node.position() {
            Some(position) => packer.added(to, id, node, position),
            None => packer.value(
                to,
                id,
                &Heading::Property("name"),
                &Value::Text(node.name().to_owned()),
            ),
        }
        for (index, property) in node.class().properties().iter().enumerate() {
            let value = node.property_at(index).map(|value| self.snap(property.name, value));
            if let Some(value) =
                value.filter(|it| property.access != Access::ServerOnly && **it != property.default)
            {
                let heading = Heading::Property(property.name);
                self.for_each_view(to, &value, |to, view| packer.value(to, id, &heading, view));
            }
        }
        for (name, value) in node.attributes() {
            let heading = Heading::Attribute(name.into());
            self.for_each_view(to, value, |to, view| packer.value(to, id, &heading, view));
        }
    }

    /// A property's value as players have it.
    pub fn snap<'a>(self, property: &str, value: &'a Value) -> Cow<'a, Value> {
        match (self.grid, property, value) {
            (Some(grid), "position", Value::Vec3(it)) => Cow::Owned(Value::Vec3(grid.snap(*it))),
            (Some(_), "rotation", Value::Quat(it)) => Cow::Owned(Value::Quat(Turn::snap(*it))),
            _ => Cow::Borrowed(value),
        }
    }

    /// As [`views`], with no copy of a value that can hold no reference.
    pub fn for_each_view(
        self,
        to: &Audience,
        value: &Value,
        mut take: impl FnMut(&Audience, &Value),
    ) {
        match value {
            Value::Instance(_) | Value::Player(_) | Value::List(_) | Value::Table(_) => {
                views(to, value, |id| self.shown.to(id).clone())
                    .iter()
                    .for_each(|(part, view)| take(part, view));
            }
            _ => take(to, value),
        }
    }
}

/// What a slot holds, unless that never leaves the server.
pub fn read<'a>(node: &'a Node, slot: &'a Slot) -> Option<(Heading<'a>, Cow<'a, Value>)> {
    Some(match slot {
        Slot::Name => (Heading::Property("name"), Cow::Owned(Value::Text(node.name().to_owned()))),
        Slot::Property(index) => {
            let property = node
                .class()
                .properties()
                .get(*index)
                .filter(|it| it.access != Access::ServerOnly)?;
            (Heading::Property(property.name), Cow::Borrowed(node.property_at(*index)?))
        }
        Slot::Attribute(name) => {
            let value = node.attributes().get(name).map_or(Cow::Owned(Value::Nil), Cow::Borrowed);
            (Heading::Attribute(name.into()), value)
        }
    })
}
