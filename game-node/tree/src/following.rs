//! What whoever replicates a server's tree asks of it.

use crate::{Changes, InstanceId, Slot, SpaceChanges, Tree, Value};

impl Tree {
    /// Whether [`Tree::take_changes`] has anything to give.
    pub fn has_changes(&self) -> bool {
        let has_any = |it: &Changes| {
            it.moved.len() + it.relocated.len() + it.written.len() + it.removed.len() > 0
        };
        self.journal.as_ref().is_some_and(|it| has_any(&it.changes))
    }

    pub fn has_space_changes(&self) -> bool {
        let space = self.journal.as_ref().and_then(|it| it.space.as_ref());
        space.is_some_and(|it| it.relocated.len() + it.regrouped.len() > 0)
    }

    pub fn take_changes(&mut self) -> Changes {
        self.journal.as_mut().map(|it| it.changes.take()).unwrap_or_default()
    }

    /// The first call gives the world as regrouped.
    pub fn take_space_changes(&mut self) -> SpaceChanges {
        let all = || SpaceChanges {
            regrouped: [InstanceId::WORLD].into_iter().collect(),
            ..Default::default()
        };
        self.journal.as_mut().map(|it| it.space.get_or_insert_with(all).take()).unwrap_or_default()
    }

    /// Says whether anybody has the instance, and so whether its changes are of interest.
    pub fn set_shown(&mut self, id: InstanceId, is_shown: bool) {
        self.nodes.get_mut(&id).into_iter().for_each(|node| node.is_shown = is_shown);
    }

    /// Has players sent this value of a property if the instance is destroyed before they get it.
    pub fn keep_last_value(&mut self, id: InstanceId, property: &'static str, value: Value) {
        self.journal
            .iter_mut()
            .for_each(|it| it.changes.last_values.push((id, property, value.clone())));
    }

    /// The slots that hold a reference to `id`, which may be destroyed.
    pub fn slots_referring_to(&self, id: InstanceId) -> impl Iterator<Item = (InstanceId, Slot)> {
        (self.referrers.range((id, InstanceId(0), Slot::Name)..))
            .take_while(move |(target, ..)| *target == id)
            .map(|(_, holder, slot)| (*holder, slot.clone()))
    }
}
