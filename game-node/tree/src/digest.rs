//! Hashes of what players should have, so that a load test can check mirrors against their server.
//!
//! A digest is the sum of a hash for each instance and each value, so their order does not matter.

use std::hash::{BuildHasher, Hash};

use prost::Message;
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::{Access, Audience, InstanceId, Node, Slot, Tree, Value, codec};

const ROOTS: [InstanceId; 3] = [InstanceId::WORLD, InstanceId::PLAYERS, InstanceId::RESOURCES];

impl Tree {
    /// For a server, right after [`Tree::take_delta`]: the digest of each of `players`' mirrors.
    pub fn digests(&self, players: impl Iterator<Item = InstanceId>) -> Vec<u64> {
        let mut sums = FxHashMap::<Audience, u64>::default();
        let mut add = |audience: Audience, hash: u64| {
            sums.entry(audience).and_modify(|sum| *sum = sum.wrapping_add(hash)).or_insert(hash);
        };
        // Audiences are worked out afresh, since the ones that replication keeps are under test.
        let mut pending = Vec::from(ROOTS.map(|root| (root, Audience::EVERYONE)));
        while let Some((id, above)) = pending.pop() {
            let node = &self.nodes[&id];
            let audience = above.and(&node.visible_to);
            add(audience.clone(), hash_instance(id, node));
            for (slot, value) in node.slots() {
                for (part, view) in self.views(&audience, value) {
                    add(part, hash_value(id, node, &slot, &view));
                }
            }
            pending.extend(self.children(id).map(|child| (child, audience.clone())));
        }
        let digest = |player| {
            sums.iter()
                .filter(|(audience, _)| audience.contains(player))
                .fold(0, |all: u64, (_, sum)| all.wrapping_add(*sum))
        };
        players.map(digest).collect()
    }

    /// For a mirror that its client has not written to.
    pub fn digest(&self) -> u64 {
        let hashes = self.nodes.iter().flat_map(|(&id, node)| {
            let values = node.slots().map(move |(slot, value)| hash_value(id, node, &slot, value));
            values.chain([hash_instance(id, node)])
        });
        hashes.fold(0, u64::wrapping_add)
    }
}

fn hash_instance(id: InstanceId, node: &Node) -> u64 {
    hash((
        id,
        node.class,
        &node.name,
        node.position.map(|position| (position.parent, position.order)),
    ))
}

/// 0 for what is never sent.
fn hash_value(id: InstanceId, node: &Node, slot: &Slot, value: &Value) -> u64 {
    let is_unsent = match slot {
        Slot::Property(index) => {
            let property = &node.class.properties()[*index];
            property.access == Access::ServerOnly || *value == property.default
        }
        _ => *value == Value::Nil,
    };
    if is_unsent { 0 } else { hash((id, slot, codec::to_wire(value).encode_to_vec())) }
}

/// Hashing twice keeps two changes from cancelling out in the sum.
fn hash(what: impl Hash) -> u64 {
    FxBuildHasher.hash_one(FxBuildHasher.hash_one(what))
}
