//! The digest that each player's mirror should have.

use outrigger_tree::{Audience, InstanceId, Slot, Tree};
use rustc_hash::FxHashMap;

use crate::shown::{ROOTS, Reach};
use crate::source::Source;

/// Call it right after a delta. `near` is as for `Shown::update`.
pub fn digests(
    tree: &Tree,
    source: Source,
    near: impl Fn(InstanceId) -> Option<Audience>,
    players: impl Iterator<Item = InstanceId>,
) -> Vec<u64> {
    let mut sums = FxHashMap::<Audience, u64>::default();
    let mut add = |audience: &Audience, hash: u64| {
        sums.entry(audience.clone())
            .and_modify(|sum| *sum = sum.wrapping_add(hash))
            .or_insert(hash);
    };
    // Audiences are worked out afresh, since the ones that replication keeps are under test.
    let mut pending = Vec::from(ROOTS.map(|root| (root, None)));
    while let Some((id, above)) = pending.pop() {
        let Some(node) = tree.get(id) else { continue };
        let reach = Reach::of(above, id, node, near(id));
        let audience = reach.audience();
        if audience.is_nobody() {
            continue;
        }
        add(&audience, node.hash_instance(id));
        for (slot, value) in node.slots() {
            let name = if let Slot::Property(index) = slot {
                node.class().properties()[index].name
            } else {
                ""
            };
            let value = source.snap(name, value);
            source.for_each_view(&audience, &value, |to, view| {
                add(to, node.hash_value(id, &slot, view))
            });
        }
        pending.extend(tree.children(id).map(|child| (child, Some(reach.clone()))));
    }
    let digest = |player| {
        let own = sums.iter().filter(|(audience, _)| audience.contains(player));
        own.fold(0, |all: u64, (_, sum)| all.wrapping_add(*sum))
    };
    players.map(digest).collect()
}
