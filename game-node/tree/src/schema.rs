//! What a server's classes have that this build's lack, so that an older client can follow a newer server.

use std::collections::{BTreeMap, HashMap};

use outrigger_proto as pb;

use crate::node::Foreign;
use crate::{Class, Node, TreeError, Value, codec};

/// The defaults of each class in a welcome, by its name.
#[derive(Debug, Default)]
pub(crate) struct Schema(HashMap<String, BTreeMap<String, Value>>);

impl Schema {
    pub fn new(classes: &[pb::Class]) -> Self {
        let defaults = |class: &pb::Class| {
            let read = |(name, wire): (&String, &pb::Value)| {
                (name.clone(), codec::from_wire(wire.clone()).unwrap_or_default())
            };
            (class.name.clone(), class.defaults.iter().map(read).collect())
        };
        let is_news = |class: &&pb::Class| {
            Class::named(&class.name).is_none_or(|known| known.describe() != **class)
        };
        Self(classes.iter().filter(is_news).map(defaults).collect())
    }

    /// An instance of a class that this build lacks behaves as a folder does, and has its properties.
    pub fn node(&self, class_name: &str, name: String) -> Result<Node, TreeError> {
        let (known, defaults) = (Class::named(class_name), self.0.get(class_name));
        let class = known.or(defaults.map(|_| Class::Folder));
        let mut node =
            Node::new(class.ok_or(TreeError::BadChanges("a class that the welcome lacks"))?, name);
        let Some(defaults) = defaults else { return Ok(node) };
        let mut foreign =
            Foreign { class_name: class_name.to_owned(), properties: BTreeMap::new() };
        for (name, default) in defaults {
            match node.class.property(name) {
                Some((index, _)) => node.properties[index] = default.clone(),
                None => drop(foreign.properties.insert(name.clone(), default.clone())),
            }
        }
        node.foreign = Some(Box::new(foreign));
        Ok(node)
    }
}
