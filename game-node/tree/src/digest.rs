//! Hashes of what players should have, so that a load test can check mirrors against their server.
//!
//! A digest is the sum of a hash for each instance and each value, so their order does not matter.

use std::hash::{BuildHasher, Hash};

use prost::Message;
use rustc_hash::FxBuildHasher;

use crate::{Access, InstanceId, Node, Slot, Tree, Value, codec};

impl Tree {
    /// For a mirror that its client has not written to.
    pub fn digest(&self) -> u64 {
        let hashes = self.nodes.iter().flat_map(|(&id, node)| {
            let values = node.slots().map(move |(slot, value)| node.hash_value(id, &slot, value));
            values.chain([node.hash_instance(id)])
        });
        hashes.fold(0, u64::wrapping_add)
    }
}

impl Node {
    pub fn hash_instance(&self, id: InstanceId) -> u64 {
        hash((id, self.class, &self.name, self.position.map(|it| (it.parent, it.order))))
    }

    /// 0 for what is never sent.
    pub fn hash_value(&self, id: InstanceId, slot: &Slot, value: &Value) -> u64 {
        let is_unsent = match slot {
            Slot::Property(index) => {
                let property = &self.class.properties()[*index];
                property.access == Access::ServerOnly || *value == property.default
            }
            _ => *value == Value::Nil,
        };
        if is_unsent { 0 } else { hash((id, slot, codec::to_wire(value).encode_to_vec())) }
    }
}

/// Hashing twice keeps two changes from cancelling out in the sum.
fn hash(what: impl Hash) -> u64 {
    FxBuildHasher.hash_one(FxBuildHasher.hash_one(what))
}
