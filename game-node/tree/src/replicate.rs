//! Turns a server's tree into what each player is sent.
//!
//! Each instance remembers whom it has been shown to. A delta compares that with who may see it
//! now: players who gained it get all of it, those who lost it get its removal, and the rest get
//! what was written. Not even the id of a hidden instance is sent, since ids tell the order in
//! which instances were made.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::columns::{Heading, Packer};
use crate::journal::Journal;
use crate::{Access, Audience, InstanceId, Node, Parcel, Slot, Tree, Value};

/// An instance that has a new parent or a new audience.
struct Placement {
    id: InstanceId,
    was_shown_to: Audience,
    moved: bool,
}

impl Tree {
    /// Whether [`Tree::take_delta`] may have anything to give.
    pub fn has_changes(&self) -> bool {
        let has_any = |it: &Journal| it.moved.len() + it.written.len() + it.removed.len() > 0;
        self.journal.as_ref().is_some_and(has_any)
    }

    /// Empties the journal, and returns what brings mirrors of the last delta up to date.
    pub fn take_delta(&mut self) -> Vec<Parcel> {
        let Some(mut journal) = self.journal.as_mut().map(std::mem::take) else {
            return Vec::new();
        };
        let placements = self.update_audiences(&journal);
        // Pages go first, so that they and the delta are not both in memory.
        let (moved, removed) =
            (placements.iter().map(|it| it.id), journal.removed.iter().map(|it| it.id));
        for Placement { id, was_shown_to, .. } in &placements {
            if was_shown_to != self.shown_to(*id) {
                journal.written.extend(self.slots_referring_to(*id));
            }
        }
        journal.written.extend(removed.clone().flat_map(|id| self.slots_referring_to(id)));
        self.outdate_pages(moved.chain(removed).chain(journal.written.iter().map(|(id, _)| *id)));

        let mut gained = FxHashMap::default();
        let mut packer = Packer::default();
        for &Placement { id, ref was_shown_to, moved } in &placements {
            let node = &self.nodes[&id];
            packer.removed(&was_shown_to.without(&node.shown_to), id);
            if let (true, Some(position)) = (moved, node.position) {
                packer.moved(&was_shown_to.and(&node.shown_to), id, position);
            }
            if *was_shown_to != node.shown_to {
                let newcomers = node.shown_to.without(was_shown_to);
                self.pack_instance(&mut packer, &newcomers, id, node);
                gained.insert(id, newcomers);
            }
        }
        for removal in &journal.removed {
            if removal.died {
                let health = Heading::Property("health");
                packer.value(&removal.shown_to, removal.id, health, &Value::Number(0.0));
            }
            packer.removed(&removal.shown_to, removal.id);
        }
        for (id, slot) in &journal.written {
            let Some(node) = self.get(*id) else { continue };
            let to = node.shown_to.without(gained.get(id).unwrap_or(&Audience::NOBODY));
            self.pack_slot(&mut packer, &to, *id, node, slot);
        }
        packer.finish()
    }

    /// The players who have `id`, as of the last delta.
    pub fn shown_to(&self, id: InstanceId) -> &Audience {
        static NOBODY: Audience = Audience::NOBODY;
        self.get(id).map_or(&NOBODY, |node| &node.shown_to)
    }

    /// Splits `audience` by which references in `value` its players can follow, and gives each
    /// part the value with the other references turned into `Nil`.
    pub fn views(&self, audience: &Audience, value: &Value) -> Vec<(Audience, Value)> {
        let mut targets = Vec::new();
        value.references(&mut targets);
        let mut parts = vec![audience.clone()];
        for seen_by in targets.into_iter().map(|id| self.shown_to(id)).collect::<FxHashSet<_>>() {
            let halves = parts.iter().flat_map(|part| [part.and(seen_by), part.without(seen_by)]);
            parts = halves.filter(|part| !part.is_nobody()).collect();
        }
        let view = |part: Audience| {
            let mut value = value.clone();
            let sees = |id| part.without(self.shown_to(id)).is_nobody();
            value.retain_references(&|reference| reference.as_id().is_some_and(sees));
            (part, value)
        };
        parts.into_iter().map(view).collect()
    }

    /// Brings `shown_to` up to date in the moved instances, and below them as far as it changes.
    fn update_audiences(&mut self, journal: &Journal) -> Vec<Placement> {
        let mut placements = Vec::new();
        let mut resolved = FxHashMap::default();
        let mut visited = FxHashSet::default();
        let mut pending: Vec<_> = journal.moved.keys().rev().copied().collect();
        while let Some(id) = pending.pop() {
            if !visited.insert(id) {
                continue;
            }
            let audience = self.resolve_audience(id, &mut resolved);
            if audience != *self.shown_to(id) {
                pending.extend(self.children(id).rev());
            }
            let Some(node) = self.nodes.get_mut(&id) else { continue };
            let was_shown_to = std::mem::replace(&mut node.shown_to, audience);
            let moved = journal.moved.get(&id) == Some(&true);
            placements.push(Placement { id, was_shown_to, moved });
        }
        placements
    }

    /// Who may see `id` now. `resolved` keeps the answers for its ancestors too.
    fn resolve_audience(
        &self,
        id: InstanceId,
        resolved: &mut FxHashMap<InstanceId, Audience>,
    ) -> Audience {
        let mut unresolved = Vec::new();
        let known = self.lineage(id).find_map(|above| {
            let known = resolved.get(&above).cloned();
            let known = known.or(above.is_root().then_some(Audience::EVERYONE));
            unresolved.extend(known.is_none().then_some(above));
            known
        });
        let mut audience = known.unwrap_or(Audience::NOBODY);
        for below in unresolved.into_iter().rev() {
            audience = audience.and(&self.nodes[&below].visible_to);
            resolved.insert(below, audience.clone());
        }
        audience
    }

    fn slots_referring_to(&self, id: InstanceId) -> impl Iterator<Item = (InstanceId, Slot)> {
        (self.referrers.range((id, InstanceId(0), Slot::Name)..))
            .take_while(move |(target, ..)| *target == id)
            .map(|(_, holder, slot)| (*holder, slot.clone()))
    }

    pub(crate) fn pack_instance<'a>(
        &self,
        packer: &mut Packer<'a>,
        to: &Audience,
        id: InstanceId,
        node: &'a Node,
    ) {
        match node.position {
            Some(position) => packer.added(to, id, node, position),
            None => self.pack_slot(packer, to, id, node, &Slot::Name),
        }
        for (property, value) in node.class.properties().iter().zip(&node.properties) {
            if property.access != Access::ServerOnly && *value != property.default {
                self.pack_value(packer, to, id, Heading::Property(property.name), value);
            }
        }
        for (name, value) in &node.attributes {
            self.pack_value(packer, to, id, Heading::Attribute(name), value);
        }
    }

    fn pack_slot<'a>(
        &self,
        packer: &mut Packer<'a>,
        to: &Audience,
        id: InstanceId,
        node: &Node,
        slot: &'a Slot,
    ) {
        let (heading, value) = match slot {
            Slot::Name => (Heading::Property("name"), &Value::Text(node.name.clone())),
            Slot::Property(index) => match &node.class.properties()[*index] {
                property if property.access == Access::ServerOnly => return,
                property => (Heading::Property(property.name), &node.properties[*index]),
            },
            Slot::Attribute(name) => {
                (Heading::Attribute(name), node.attributes.get(name).unwrap_or(&Value::Nil))
            }
        };
        self.pack_value(packer, to, id, heading, value);
    }

    fn pack_value<'a>(
        &self,
        packer: &mut Packer<'a>,
        to: &Audience,
        id: InstanceId,
        heading: Heading<'a>,
        value: &Value,
    ) {
        match value {
            Value::Instance(_) | Value::Player(_) | Value::List(_) | Value::Table(_) => {
                for (part, view) in self.views(to, value) {
                    packer.value(&part, id, heading, &view);
                }
            }
            _ => packer.value(to, id, heading, value),
        }
    }
}
