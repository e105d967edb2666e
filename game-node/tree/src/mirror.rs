//! Applies a server's changes to a client's mirror.
//!
//! A client may write to its mirror, so the server's changes can meet a tree that differs from the
//! server's. The server wins wherever the two conflict, except that what the client has destroyed
//! stays destroyed.

use glam::{Quat, Vec3};
use outrigger_proto as pb;
use rustc_hash::FxHashSet;

use crate::node::Position;
use crate::{InstanceId, Tree, TreeError, Value, codec};

/// Something that scripts may want to hear about. Within a subtree that is new, only its top is
/// announced.
#[derive(Debug, PartialEq)]
pub enum Notice {
    /// `from` is `None` for an instance that was added.
    Moved {
        id: InstanceId,
        from: Option<InstanceId>,
        to: InstanceId,
    },
    Changed {
        id: InstanceId,
        property: String,
    },
    AttributeChanged {
        id: InstanceId,
        name: String,
    },
}

#[derive(Debug, Default)]
pub struct Applied {
    pub notices: Vec<Notice>,
    /// What the caller must now pass to [`Tree::remove`], skipping those that are gone by then.
    /// They are left in place so that scripts can look at them once more.
    pub doomed: Vec<InstanceId>,
}

impl Tree {
    /// Applies the changes in a whole tick's frame, whose poses have been made columns. After an error
    /// the mirror is of no more use.
    pub fn apply(&mut self, frame: &mut pb::ServerFrame) -> Result<Applied, TreeError> {
        let mut moved = Vec::new();
        let mut added = FxHashSet::default();
        for entry in frame.added.drain(..) {
            let id = InstanceId(entry.id);
            let node = self.schema.node(&entry.class_name, entry.name)?;
            if id.is_local() || self.nodes.contains_key(&id) {
                return Err(TreeError::BadChanges("an id is in use"));
            }
            self.insert(id, node);
            added.insert(id);
            let order = if entry.order == 0 { entry.id } else { entry.order };
            moved.push((id, Position { parent: InstanceId(entry.parent), order }));
        }
        let moves = frame.moved.iter().map(|moved| {
            (
                InstanceId(moved.id),
                Position { parent: InstanceId(moved.parent), order: moved.order },
            )
        });
        moved.extend(moves.filter(|(id, _)| self.movable(*id).is_ok()));
        moved.sort_by_key(|(_, position)| position.order);

        let mut applied = Applied::default();
        for &(id, position) in &moved {
            self.displaced.remove(&id);
            self.attach(id, position, &added, &mut applied)?;
        }
        for id in &frame.out_of_range {
            self.nodes
                .get_mut(&InstanceId(*id))
                .into_iter()
                .for_each(|it| it.is_out_of_range = true);
        }
        let removed: Vec<_> =
            frame.removed.iter().chain(&frame.out_of_range).map(|&id| InstanceId(id)).collect();
        self.settle_conflicts(&removed, &mut applied)?;
        self.refuse_cycles(moved.iter().map(|(id, _)| *id))?;
        applied.doomed.extend(removed.into_iter().filter(|id| !id.is_root()));
        for column in &mut frame.columns {
            self.apply_column(column, &added, &mut applied.notices)?;
        }
        Ok(applied)
    }

    fn attach(
        &mut self,
        id: InstanceId,
        position: Position,
        added: &FxHashSet<InstanceId>,
        applied: &mut Applied,
    ) -> Result<(), TreeError> {
        if self.get(position.parent).is_none() {
            // The client has destroyed the parent.
            applied.doomed.push(id);
            return Ok(());
        }
        if self.child_at(position).is_some_and(|child| child != id) {
            return Err(TreeError::BadChanges("two siblings have the same order"));
        }
        let from = self.reposition(id, Some(position)).map(|old| old.parent);
        if from != Some(position.parent)
            && !(added.contains(&id) && added.contains(&position.parent))
        {
            applied.notices.push(Notice::Moved { id, from, to: position.parent });
        }
        Ok(())
    }

    /// Puts back the instances that the client has moved to where they would now be in a cycle, or
    /// be removed with an instance that is not their ancestor on the server.
    fn settle_conflicts(
        &mut self,
        removed: &[InstanceId],
        applied: &mut Applied,
    ) -> Result<(), TreeError> {
        if self.displaced.is_empty() {
            return Ok(());
        }
        let removed: FxHashSet<_> = removed.iter().chain(&applied.doomed).copied().collect();
        loop {
            let in_conflict = |&(&id, _): &(&InstanceId, &Position)| {
                let mut above = self.lineage(id).skip(1).take(self.nodes.len());
                above.any(|ancestor| ancestor == id || removed.contains(&ancestor))
            };
            let conflicts = self.displaced.iter().filter(in_conflict);
            let conflicts: Vec<_> = conflicts.map(|(&id, &position)| (id, position)).collect();
            if conflicts.is_empty() {
                return Ok(());
            }
            for (id, position) in conflicts {
                self.displaced.remove(&id);
                if self.get(position.parent).is_none() {
                    self.reposition(id, None);
                }
                self.attach(id, position, &FxHashSet::default(), applied)?;
            }
        }
    }

    fn refuse_cycles(&self, moved: impl Iterator<Item = InstanceId>) -> Result<(), TreeError> {
        let mut sound = FxHashSet::default();
        for id in moved {
            let unchecked = self.lineage(id).take_while(|above| !sound.contains(above));
            let path: Vec<_> = unchecked.take(self.nodes.len() + 1).collect();
            if path.len() > self.nodes.len() {
                return Err(TreeError::BadChanges("a parent cycle"));
            }
            sound.extend(path);
        }
        Ok(())
    }

    fn apply_property(
        &mut self,
        id: InstanceId,
        name: &str,
        value: Value,
    ) -> Result<bool, TreeError> {
        let foreign = self
            .nodes
            .get_mut(&id)
            .and_then(|node| node.foreign.as_mut()?.properties.get_mut(name));
        let Some(held) = foreign else { return self.set(id, name, value) };
        self.size = self.size + value.heap_size() - held.heap_size();
        Ok(!std::mem::replace(held, value).same(held))
    }

    fn apply_column(
        &mut self,
        column: &mut pb::Column,
        added: &FxHashSet<InstanceId>,
        notices: &mut Vec<Notice>,
    ) -> Result<(), TreeError> {
        let values = unpack(column)?;
        for (id, value) in column.instances.iter().map(|&id| InstanceId(id)).zip(values) {
            if self.get(id).is_none() {
                continue;
            }
            let name = &column.name;
            let changed = match column.attribute {
                true => self.set_attribute(id, name, value)?,
                false => self.apply_property(id, name, value)?,
            };
            if changed && !added.contains(&id) {
                notices.push(match column.attribute {
                    true => Notice::AttributeChanged { id, name: name.clone() },
                    false => Notice::Changed { id, property: name.clone() },
                });
            }
        }
        Ok(())
    }
}

/// Takes the values out of a column, one for each of its instances.
fn unpack(column: &mut pb::Column) -> Result<Vec<Value>, TreeError> {
    let mut values = Vec::from_iter(column.numbers.iter().copied().map(Value::Number));
    values.extend(column.vec3s.chunks_exact(3).map(|xyz| Value::Vec3(Vec3::from_slice(xyz))));
    values.extend(column.quats.chunks_exact(4).map(|xyzw| Value::Quat(Quat::from_slice(xyzw))));
    for wire in column.values.drain(..) {
        values.push(codec::from_wire(wire).map_err(|_| TreeError::BadChanges("a bad value"))?);
    }
    if values.len() != column.instances.len() {
        return Err(TreeError::BadChanges("a column has more or fewer values than instances"));
    }
    Ok(values)
}
