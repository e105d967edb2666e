//! What a player should have, worked out the slow way.

use std::collections::BTreeMap;

use glam::Vec3;
use outrigger_replication::{Focus, MARGIN, Settings};
use outrigger_tree::{Access, Class, InstanceId, Slot, Tree, Value};

/// A name, the children in order, and the values.
pub type View = BTreeMap<InstanceId, (String, Vec<InstanceId>, Vec<(Slot, Value)>)>;

/// The part of a tree that `sees` lets through, without what stays on the server.
pub fn view(tree: &Tree, sees: impl Fn(InstanceId) -> bool) -> View {
    let all = [InstanceId::WORLD, InstanceId::PLAYERS].into_iter().flat_map(|id| tree.subtree(id));
    let describe = |id| {
        let node = tree.get(id).unwrap();
        let is_sent = |slot: &Slot| !matches!(slot, Slot::Property(it) if node.class().properties()[*it].access == Access::ServerOnly);
        let slots = node.slots().filter(|(slot, _)| is_sent(slot)).map(|(slot, value)| {
            let mut value = value.clone();
            value.retain_references(&|reference| sees(reference.as_id().unwrap()));
            (slot, value)
        });
        let children = tree.children(id).filter(|&child| sees(child)).collect();
        (id, (node.name().to_owned(), children, slots.collect()))
    };
    all.filter(|&id| sees(id)).map(describe).collect()
}

/// Within the margin either answer is right, so that is what the mirror has.
pub fn is_in_range(
    tree: &Tree,
    id: InstanceId,
    (player, focus): (InstanceId, Focus),
    settings: Settings,
    mirror: &Tree,
) -> bool {
    let is = |id, classes: &[Class]| classes.contains(&tree.get(id).unwrap().class());
    let is_stored = |id| tree.lineage(id).any(|it| is(it, &[Class::ServerStorage]));
    let top = tree.lineage(id).filter(|it| is(*it, &[Class::Part, Class::Model])).last();
    let Some((top, radius)) = top.zip(settings.stream_radius) else { return true };
    let members = Vec::from_iter(tree.subtree(top).into_iter().filter(|it| !is_stored(*it)));
    let places = Vec::from_iter(members.iter().filter_map(|it| tree.get(*it)?.location()));
    let seen = members.iter().filter(|it| tree.can_see(player, **it));
    let seen = Vec::from_iter(seen.filter_map(|it| tree.get(*it)?.location()));
    let is_within = |most: f32| {
        seen.iter().any(|it| focus.centre.is_some_and(|at: Vec3| at.distance(*it) <= most))
    };
    let is_always_sent = |id: &InstanceId| {
        *tree.property(*id, "alwaysSent") == Value::Bool(true) || focus.body == Some(*id)
    };
    places.is_empty()
        || members.iter().any(is_always_sent)
        || is_within(radius)
        || (is_within(MARGIN * radius) && mirror.get(top).is_some())
}

/// Positions and rotations may be off by as much as the precision allows.
pub fn assert_alike(mut mirror: View, expected: &View, settings: Settings) {
    for (has, wanted) in mirror.values_mut().zip(expected.values()) {
        for ((_, has), (_, wanted)) in has.2.iter_mut().zip(&wanted.2) {
            let is_close = match (&*has, wanted, settings.position_precision) {
                (Value::Vec3(a), Value::Vec3(b), Some(step)) => {
                    a.abs_diff_eq(*b, step as f32 / 2.0 + f32::EPSILON * b.abs().max_element())
                }
                (Value::Quat(a), Value::Quat(b), Some(_)) => {
                    a.abs_diff_eq(*b, 0.002) || a.abs_diff_eq(-*b, 0.002)
                }
                _ => false,
            };
            if is_close {
                *has = wanted.clone();
            }
        }
    }
    assert_eq!(&mirror, expected);
}
