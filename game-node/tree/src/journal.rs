//! What has changed in a server's tree since its last delta.
//!
//! The journal names what changed and not the values, so a delta carries only the last value of a
//! tick and costs nothing for the parts of the tree that stood still.

use indexmap::{IndexMap, IndexSet};
use rustc_hash::FxBuildHasher;

use crate::{Audience, Class, InstanceId, Node, Slot};

#[derive(Debug, Default)]
pub(crate) struct Journal {
    /// Instances whose audience may have changed, and whether each has a new parent.
    pub moved: IndexMap<InstanceId, bool, FxBuildHasher>,
    pub written: IndexSet<(InstanceId, Slot), FxBuildHasher>,
    pub removed: Vec<Removal>,
}

#[derive(Debug)]
pub(crate) struct Removal {
    pub id: InstanceId,
    pub shown_to: Audience,
    /// A humanoid is removed in the tick in which it dies, yet its players should see it die.
    pub died: bool,
}

impl Journal {
    pub fn moved(&mut self, id: InstanceId) {
        self.moved.insert(id, true);
    }

    pub fn limited(&mut self, id: InstanceId) {
        self.moved.entry(id).or_insert(false);
    }

    #[inline]
    pub fn wrote(&mut self, id: InstanceId, node: &Node, slot: &Slot) {
        // Whoever first sees an instance gets all of it anyway.
        if !node.shown_to.is_nobody() {
            self.written.insert((id, slot.clone()));
        }
    }

    pub fn removed(&mut self, id: InstanceId, node: &Node) {
        self.moved.swap_remove(&id);
        if !node.shown_to.is_nobody() {
            let died = node.class == Class::Humanoid
                && node.property("health").is_some_and(|health| health.as_number() == 0.0);
            self.removed.push(Removal { id, shown_to: node.shown_to.clone(), died });
        }
    }

    /// About how many bytes the journal takes beyond what its instances account for.
    pub fn size(&self) -> usize {
        128 * self.written.len()
    }
}
