//! Changes to the tree, with the signals and the clean-up that go with each.
//!
//! A change is always carried through. If its handlers cannot run, because dispatches nest too deep
//! or the script is out of time, that error comes afterwards.

use outrigger_tree::{InstanceId, Node, Value};

use super::{Handle, Instances, refusal};
use crate::Result;
use crate::kernel::Subject;

impl Instances {
    pub fn set(&self, id: InstanceId, property: &str, value: Value) -> Result<()> {
        /// Smaller values are covered by the room that was made for their instance.
        const WORTH_CHECKING: usize = 128;
        if value.heap_size() > WORTH_CHECKING {
            self.kernel.memory.make_room(value.heap_size())?;
        }
        let changed = self.tree_mut().set(id, property, value).map_err(refusal)?;
        if changed { self.announce_change(id, property) } else { Ok(()) }
    }

    pub fn set_parent(&self, id: InstanceId, to: Option<InstanceId>) -> Result<()> {
        let from = self.tree().node(id).map_err(refusal)?.parent();
        let changed = self.tree_mut().set_parent(id, to).map_err(refusal)?;
        if changed { self.announce_move(id, from, to) } else { Ok(()) }
    }

    pub fn announce_change(&self, id: InstanceId, property: &str) -> Result<()> {
        let changed = |class| Some(self.rules(class)?.changed(id, class, property));
        if self.class(id).and_then(changed) == Some(false) {
            return Ok(());
        }
        self.kernel.signals.fire(&self.signals.changed.of(id), property)?;
        if property == "name" { self.announce_name(id) } else { Ok(()) }
    }

    pub fn announce_attribute(&self, id: InstanceId, name: &str) -> Result<()> {
        self.kernel.signals.fire(&self.signals.attribute_changed.of(id), name)
    }

    pub fn announce_move(
        &self,
        id: InstanceId,
        from: Option<InstanceId>,
        to: Option<InstanceId>,
    ) -> Result<()> {
        self.watcher().inspect(|watcher| watcher.moved(id, from));
        let is_there =
            |parent| self.tree().get(id).is_some_and(|node| node.parent() == Some(parent));
        if let Some(from) = from.filter(|_| self.class(id).is_some()) {
            self.kernel.signals.fire(&self.signals.child_removed.of(from), self.arg(id))?;
        }
        if let Some(to) = to.filter(|&to| is_there(to)) {
            self.kernel.signals.fire(&self.signals.child_added.of(to), self.arg(id))?;
            self.announce_name(id)?;
        }
        self.kernel.signals.fire(&self.signals.changed.of(id), "parent")
    }

    /// Destroys an instance and its descendants. One that is gone or going already is left alone.
    pub fn destroy(&self, id: InstanceId) -> Result<()> {
        if self.class(id).is_none() || self.destroying.borrow().contains(&id) {
            return Ok(());
        }
        self.tree().movable(id).map_err(refusal)?;
        let mut doomed = self.tree().subtree(id);
        doomed.retain(|&id| self.destroying.borrow_mut().insert(id));
        let warn = |&id| self.kernel.signals.fire(&self.signals.destroying.of(id), ());
        let warned = doomed.iter().try_for_each(warn);
        for id in &doomed {
            self.destroying.borrow_mut().remove(id);
        }
        warned.and(self.remove(id))
    }

    /// Wakes the threads that wait for a child of this name.
    fn announce_name(&self, id: InstanceId) -> Result<()> {
        let found = self.tree().get(id).and_then(|node| Some((node.parent()?, node.name().into())));
        let Some((parent, name)) = found else { return Ok(()) };
        self.kernel.signals.fire(&self.child_named(parent, name), self.arg(id))
    }

    fn remove(&self, id: InstanceId) -> Result<()> {
        let Some(parent) = self.tree().get(id).map(|node| node.parent()) else { return Ok(()) };
        let child_removed = parent.map(|parent| self.signals.child_removed.of(parent));
        let child_removed = child_removed.filter(|source| self.kernel.signals.is_heard(source));
        let userdata = child_removed.as_ref().map(|_| self.userdata(id));
        let subtree = self.tree().subtree(id);
        let mut result = subtree.into_iter().try_for_each(|id| self.leave_keepsake(id));

        let removed = self.tree_mut().remove(id).map_err(refusal)?;
        let ids: Vec<_> = removed.iter().map(|(id, node)| (*id, node.class())).collect();
        for (id, node) in removed {
            result = result.and(self.bury(id, node));
        }
        for (id, class) in ids {
            self.kernel.signals.forget_subject(Subject::Instance(id));
            self.watcher().inspect(|watcher| watcher.destroyed(id));
            self.rules(class).inspect(|rules| rules.destroyed(id));
        }
        self.kernel.memory.tidy();
        match child_removed.zip(userdata) {
            Some((source, userdata)) => result.and(self.kernel.signals.fire(&source, userdata?)),
            None => result,
        }
    }

    fn leave_keepsake(&self, id: InstanceId) -> Result<()> {
        let Some(class) = self.class(id) else { return Ok(()) };
        let Some(rules) = self.rules(class) else { return Ok(()) };
        let Some(data) = self.existing_userdata(id) else { return Ok(()) };
        self.kernel.memory.beyond_limit(|| data.set_user_value(rules.keepsake(id, class)?))
    }

    fn bury(&self, id: InstanceId, node: Node) -> Result<()> {
        let Some(key) = self.handles.borrow_mut().remove(&id) else { return Ok(()) };
        let (lua, charge) = (self.kernel.lua(), self.kernel.memory.charge(node.size()));
        let data = lua.registry_value(&key)?;
        self.plain.forget(&data);
        Handle::bury(&data, node, charge)?;
        lua.remove_registry_value(key)
    }
}
