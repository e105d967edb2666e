//! An index of where the world's parts are, and of the pieces that they are streamed in.
//!
//! A piece is a part or a model that is under no other, with all that is under it.

use glam::{IVec3, Vec3};
use outrigger_tree::{Class, InstanceId, Node, Tree, Value};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::inherit::Inherited;

#[derive(Clone, Copy)]
pub struct Entry {
    pub position: Vec3,
    pub is_body: bool,
    pub id: InstanceId,
    pub piece: InstanceId,
}

/// A part or a model that is in the world, and in no storage.
struct Member {
    piece: InstanceId,
    is_part: bool,
    is_always_sent: bool,
    /// A part's cell, and where it is among that cell's entries.
    place: Option<(IVec3, usize)>,
}

#[derive(Default)]
struct Piece {
    members: u32,
    parts: u32,
    always_sent: u32,
}

/// Where an instance hangs.
#[derive(Clone, Copy)]
enum Setting {
    Elsewhere,
    World,
    Piece(InstanceId),
}

pub struct Space {
    cell_size: f32,
    cells: FxHashMap<IVec3, Vec<Entry>>,
    members: FxHashMap<InstanceId, Member>,
    pieces: FxHashMap<InstanceId, Piece>,
    /// The pieces whose members have changed. Whoever streams them takes these.
    pub regrouped: Vec<InstanceId>,
    /// It rises with every change.
    pub revision: u64,
}

impl Space {
    pub fn new(cell_size: f32) -> Self {
        let (cells, members, pieces, regrouped, revision) = Default::default();
        Self { cell_size, cells, members, pieces, regrouped, revision }
    }

    /// About how many bytes it takes.
    pub fn size(&self) -> usize {
        192 * self.members.len() + 128 * self.cells.len()
    }

    pub fn catch_up(&mut self, tree: &mut Tree) {
        let changes = tree.take_space_changes();
        self.revision += u64::from(changes.regrouped.len() + changes.relocated.len() > 0);
        let (mut settings, mut visited) = (Inherited::new(), FxHashSet::default());
        let mut pending = Vec::from_iter(changes.regrouped);
        while let Some(id) = pending.pop() {
            if visited.insert(id) {
                self.forget(id);
                if let Some(Setting::Piece(piece)) = settings.of(tree, id, setting_of) {
                    tree.get(id).into_iter().for_each(|node| self.add(id, node, piece));
                }
                pending.extend(tree.children(id));
            }
        }
        for id in changes.relocated {
            tree.get(id).into_iter().for_each(|node| self.relocate(id, node));
        }
    }

    /// Whether `id` is the top of a piece that comes and goes. One with no part has no place, and stays.
    pub fn is_streamed(&self, id: InstanceId) -> bool {
        self.pieces.get(&id).is_some_and(|it| it.parts > 0 && it.always_sent == 0)
    }

    pub fn piece_of(&self, id: InstanceId) -> Option<InstanceId> {
        self.members.get(&id).map(|it| it.piece)
    }

    /// Visits each part within `radius` of `centre`, with the square of its distance.
    pub fn visit(&self, centre: Vec3, radius: f32, mut visit: impl FnMut(&Entry, f32)) {
        let mut search = |entries: &Vec<Entry>| {
            for entry in entries {
                let square = entry.position.distance_squared(centre);
                if square <= radius * radius {
                    visit(entry, square);
                }
            }
        };
        let (low, high) = (self.cell_of(centre - radius), self.cell_of(centre + radius));
        if (high.as_dvec3() - low.as_dvec3() + 1.0).element_product() > self.cells.len() as f64 {
            return self.cells.values().for_each(search);
        }
        for x in low.x..=high.x {
            for y in low.y..=high.y {
                (low.z..=high.z)
                    .filter_map(|z| self.cells.get(&IVec3 { x, y, z }))
                    .for_each(&mut search);
            }
        }
    }

    fn cell_of(&self, position: Vec3) -> IVec3 {
        (position / self.cell_size).floor().as_ivec3()
    }

    fn add(&mut self, id: InstanceId, node: &Node, piece: InstanceId) {
        let Some(is_always_sent) = node.property("alwaysSent").map(|it| *it == Value::Bool(true))
        else {
            return;
        };
        let (is_part, sums) = (node.location().is_some(), self.pieces.entry(piece).or_default());
        sums.members += 1;
        sums.parts += u32::from(is_part);
        sums.always_sent += u32::from(is_always_sent);
        self.members.insert(id, Member { piece, is_part, is_always_sent, place: None });
        self.regrouped.push(piece);
        self.relocate(id, node);
    }

    fn forget(&mut self, id: InstanceId) {
        let Some(Member { piece, is_part, is_always_sent, place }) = self.members.remove(&id)
        else {
            return;
        };
        place.into_iter().for_each(|place| self.leave_cell(place));
        self.regrouped.push(piece);
        let sums = self.pieces.entry(piece).or_default();
        sums.members -= 1;
        sums.parts -= u32::from(is_part);
        sums.always_sent -= u32::from(is_always_sent);
        if sums.members == 0 {
            self.pieces.remove(&piece);
        }
    }

    fn relocate(&mut self, id: InstanceId, node: &Node) {
        let Some(position) = node.location() else { return };
        let cell = self.cell_of(position);
        let Some(member) = self.members.get_mut(&id) else { return };
        let entries = self.cells.entry(cell).or_default();
        match member.place {
            Some((old, index)) if old == cell => entries[index].position = position,
            old => {
                member.place = Some((cell, entries.len()));
                let is_body = node.class() == Class::Character;
                entries.push(Entry { position, is_body, id, piece: member.piece });
                old.into_iter().for_each(|old| self.leave_cell(old));
            }
        }
    }

    fn leave_cell(&mut self, (cell, index): (IVec3, usize)) {
        let Some(entries) = self.cells.get_mut(&cell) else { return };
        entries.swap_remove(index);
        if let Some(shifted) = entries.get(index).and_then(|it| self.members.get_mut(&it.id)) {
            shifted.place = Some((cell, index));
        }
        if entries.is_empty() {
            self.cells.remove(&cell);
        } else if entries.len() < entries.capacity() / 4 {
            entries.shrink_to(2 * entries.len());
        }
    }
}

fn setting_of(above: Option<Setting>, id: InstanceId, node: &Node) -> Setting {
    match (above, node.class()) {
        (None, Class::World) => Setting::World,
        (None, _) | (_, Class::ServerStorage) => Setting::Elsewhere,
        (Some(Setting::World), Class::Part | Class::Character | Class::Model) => Setting::Piece(id),
        (Some(above), _) => above,
    }
}
