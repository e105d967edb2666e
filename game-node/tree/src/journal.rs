//! What has changed in a server's tree since it was last replicated.
//!
//! The journal names what changed, so a delta carries only the last value of a tick and costs nothing for
//! the parts of the tree that stood still. It keeps positions itself, since they are most of what changes, and
//! in a large world each takes long to fetch from its instance.

use glam::Vec3;
use indexmap::{IndexMap, IndexSet};
use rustc_hash::FxBuildHasher;

use crate::class::POSITION_INDEX;
use crate::{Class, InstanceId, Node, Slot, Value};

/// A part and its latest position. No list has a part twice.
pub type Relocation = (InstanceId, Vec3);

#[derive(Debug, Default)]
pub struct Changes {
    /// Instances whose audience may have changed, and whether each has a new parent.
    pub moved: IndexMap<InstanceId, bool, FxBuildHasher>,
    /// These three have only instances that somebody has been shown. A position is not in `written`.
    pub relocated: Vec<Relocation>,
    pub written: IndexSet<(InstanceId, Slot), FxBuildHasher>,
    pub removed: Vec<InstanceId>,
    /// From `Tree::keep_last_value`.
    pub last_values: Vec<(InstanceId, &'static str, Value)>,
}

/// What an index of where the parts are has to hear of, whoever sees them.
#[derive(Debug, Default)]
pub struct SpaceChanges {
    pub relocated: Vec<Relocation>,
    /// Instances that have a new parent, limit or `alwaysSent`, or are gone.
    pub regrouped: IndexSet<InstanceId, FxBuildHasher>,
}

#[derive(Debug, Default)]
pub(crate) struct Journal {
    pub changes: Changes,
    /// It is kept only once it has been asked for.
    pub space: Option<SpaceChanges>,
}

/// The next tick will have about as many moves as this one, so both of these leave room for that.
impl Changes {
    pub(crate) fn take(&mut self) -> Self {
        let relocated = Vec::with_capacity(self.relocated.len());
        std::mem::replace(self, Self { relocated, ..Self::default() })
    }
}

impl SpaceChanges {
    pub(crate) fn take(&mut self) -> Self {
        let relocated = Vec::with_capacity(self.relocated.len());
        std::mem::replace(self, Self { relocated, ..Self::default() })
    }
}

impl Journal {
    pub fn moved(&mut self, id: InstanceId) {
        self.changes.moved.insert(id, true);
        self.space.iter_mut().for_each(|space| _ = space.regrouped.insert(id));
    }

    pub fn limited(&mut self, id: InstanceId) {
        self.changes.moved.entry(id).or_insert(false);
        self.space.iter_mut().for_each(|space| _ = space.regrouped.insert(id));
    }

    #[inline]
    pub fn wrote(&mut self, id: InstanceId, node: &mut Node, slot: &Slot, value: &Value) {
        if let (&Slot::Property(POSITION_INDEX), Value::Vec3(to), true) =
            (slot, value, node.class.is_a(Class::Part))
        {
            let [in_changes, in_space] = &mut node.journal_rows;
            if node.is_shown {
                relocate(&mut self.changes.relocated, in_changes, (id, *to));
            }
            if let Some(space) = &mut self.space {
                relocate(&mut space.relocated, in_space, (id, *to));
            }
            return;
        }
        // Whoever first sees an instance gets all of it anyway.
        if node.is_shown {
            self.changes.written.insert((id, slot.clone()));
        }
        if let (Some(space), Slot::Property(index)) = (&mut self.space, slot)
            && node.class.properties()[*index].name == "alwaysSent"
        {
            space.regrouped.insert(id);
        }
    }

    pub fn removed(&mut self, id: InstanceId, node: &Node) {
        self.changes.moved.swap_remove(&id);
        self.changes.removed.extend(node.is_shown.then_some(id));
        self.space.iter_mut().for_each(|space| _ = space.regrouped.insert(id));
    }

    /// About how many bytes the journal takes beyond what its instances account for.
    pub fn size(&self) -> usize {
        let space = self.space.as_ref().map_or(0, |it| it.relocated.len() + it.regrouped.len());
        let Changes { relocated, written, last_values, .. } = &self.changes;
        128 * (relocated.len() + written.len() + last_values.len()) + 48 * space
    }
}

/// `row` is where the part was last put in such a list, which may have been taken since.
#[inline]
fn relocate(list: &mut Vec<Relocation>, row: &mut u32, new: Relocation) {
    match list.get_mut(*row as usize) {
        Some(old) if old.0 == new.0 => *old = new,
        _ => {
            *row = list.len() as u32;
            list.push(new);
        }
    }
}
