//! An index of where the world's parts are, and of the pieces that they are streamed in.
//!
//! A piece is a part or a model that is under no other, with all that is under it.

use glam::{IVec3, Vec3, Vec3A};
use outrigger_tree::{Audience, Class, InstanceId, Node, Tree, Value};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::inherit::Inherited;

/// The most that the index takes for a part.
pub const INDEX_BYTES: usize = 320;

#[derive(Clone, Copy)]
pub struct Entry {
    pub position: Vec3,
    pub is_body: bool,
    /// Whether some who may see its piece may not see it.
    pub is_limited: bool,
    pub id: InstanceId,
    pub piece: InstanceId,
}

/// A part or a model that is in the world, and in no storage.
struct Member {
    piece: InstanceId,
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
enum Ancestry {
    Elsewhere,
    World,
    /// With whether there is a limit on who sees it, below the piece's top.
    Piece(InstanceId, bool),
}

pub struct Space {
    cell_size: f32,
    cells: FxHashMap<IVec3, Vec<Entry>>,
    /// The lowest and the highest cell that there has been. Most worlds are flat, so this saves most lookups.
    heights: (i32, i32),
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
        Self {
            cell_size,
            cells,
            heights: (i32::MAX, i32::MIN),
            members,
            pieces,
            regrouped,
            revision,
        }
    }

    /// About how many bytes it takes.
    pub fn size(&self) -> usize {
        192 * self.members.len() + 128 * self.cells.len()
    }

    pub fn catch_up(&mut self, tree: &mut Tree) {
        let changes = tree.take_space_changes();
        self.revision += u64::from(changes.regrouped.len() + changes.relocated.len() > 0);
        let (mut ancestries, mut visited) = (Inherited::new(), FxHashSet::default());
        let mut pending = Vec::from_iter(changes.regrouped);
        while let Some(id) = pending.pop() {
            if visited.insert(id) {
                self.forget(id);
                if let Some(Ancestry::Piece(piece, is_limited)) =
                    ancestries.of(tree, id, ancestry_of)
                {
                    tree.get(id).into_iter().for_each(|node| self.add(id, node, piece, is_limited));
                }
                pending.extend(tree.children(id));
            }
        }
        self.relocate(changes.relocated);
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
        let is_in = |it: &Entry| it.position.distance_squared(centre) <= radius * radius;
        let chunks = Vec::from_iter(
            self.cells_near(centre, radius).into_iter().flat_map(|it| it.chunks(64)),
        );
        // With no branch on what it reads, this loop neither guesses wrong nor waits for each entry in turn.
        let sift =
            |chunk: &&[Entry]| chunk.iter().rfold(0, |bits, it| bits << 1 | u64::from(is_in(it)));
        for (chunk, mut bits) in chunks.iter().zip(Vec::from_iter(chunks.iter().map(sift))) {
            while bits != 0 {
                let entry = &chunk[bits.trailing_zeros() as usize];
                visit(entry, entry.position.distance_squared(centre));
                bits &= bits - 1;
            }
        }
    }

    fn cells_near(&self, centre: Vec3, radius: f32) -> Vec<&Vec<Entry>> {
        let (mut low, mut high) = (self.cell_of(centre - radius), self.cell_of(centre + radius));
        (low.y, high.y) = (low.y.max(self.heights.0), high.y.min(self.heights.1));
        if low.y > high.y {
            return Vec::new();
        }
        if (high.as_dvec3() - low.as_dvec3() + 1.0).element_product() > self.cells.len() as f64 {
            return self.cells.values().collect();
        }
        let mut found = Vec::with_capacity(32);
        for x in low.x..=high.x {
            for y in low.y..=high.y {
                found.extend((low.z..=high.z).filter_map(|z| self.cells.get(&IVec3 { x, y, z })));
            }
        }
        found
    }

    fn cell_of(&self, position: Vec3) -> IVec3 {
        (Vec3A::from(position) / self.cell_size).floor().as_ivec3()
    }

    fn add(&mut self, id: InstanceId, node: &Node, piece: InstanceId, is_limited: bool) {
        let Some(is_always_sent) = node.property("alwaysSent").map(|it| *it == Value::Bool(true))
        else {
            return;
        };
        let (is_part, sums) = (node.location().is_some(), self.pieces.entry(piece).or_default());
        sums.members += 1;
        sums.parts += u32::from(is_part);
        sums.always_sent += u32::from(is_always_sent);
        let is_body = node.class() == Class::Character;
        let place = node
            .location()
            .map(|position| self.enter_cell(Entry { position, is_body, is_limited, id, piece }));
        self.members.insert(id, Member { piece, is_always_sent, place });
        self.regrouped.push(piece);
    }

    fn forget(&mut self, id: InstanceId) {
        let Some(Member { piece, is_always_sent, place }) = self.members.remove(&id) else {
            return;
        };
        place.into_iter().for_each(|place| self.leave_cell(place));
        self.regrouped.push(piece);
        let sums = self.pieces.entry(piece).or_default();
        sums.members -= 1;
        sums.parts -= u32::from(place.is_some());
        sums.always_sent -= u32::from(is_always_sent);
        if sums.members == 0 {
            self.pieces.remove(&piece);
        }
    }

    /// Each loop is kept short, so that the processor waits for many of its lookups at once.
    fn relocate(&mut self, moves: impl IntoIterator<Item = (InstanceId, Vec3)>) {
        let find = |(id, position)| Some((self.members.get(&id)?.place?, position));
        let (moves, mut crossing) =
            (Vec::from_iter(moves.into_iter().filter_map(find)), Vec::new());
        for &((cell, index), position) in &moves {
            self.cells.get_mut(&cell).into_iter().for_each(|it| it[index].position = position);
        }
        for ((cell, index), position) in moves {
            crossing.extend((self.cell_of(position) != cell).then(|| self.cells[&cell][index]));
        }
        for entry in crossing {
            self.members[&entry.id].place.into_iter().for_each(|place| self.leave_cell(place));
            let place = Some(self.enter_cell(entry));
            self.members.entry(entry.id).and_modify(|member| member.place = place);
        }
    }

    fn enter_cell(&mut self, entry: Entry) -> (IVec3, usize) {
        let cell = self.cell_of(entry.position);
        self.heights = (self.heights.0.min(cell.y), self.heights.1.max(cell.y));
        let entries = self.cells.entry(cell).or_insert_with(|| Vec::with_capacity(1));
        entries.push(entry);
        (cell, entries.len() - 1)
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

fn ancestry_of(above: Option<Ancestry>, id: InstanceId, node: &Node) -> Ancestry {
    match (above, node.class()) {
        (None, Class::World) => Ancestry::World,
        (None, _) | (_, Class::ServerStorage) => Ancestry::Elsewhere,
        (Some(Ancestry::World), Class::Part | Class::Character | Class::Model) => {
            Ancestry::Piece(id, false)
        }
        (Some(Ancestry::Piece(top, is_limited)), _) => {
            Ancestry::Piece(top, is_limited || *node.visible_to() != Audience::EVERYONE)
        }
        (Some(above), _) => above,
    }
}
