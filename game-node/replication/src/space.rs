//! An index of where the world's parts are, and of the pieces that they are streamed in.
//!
//! A piece is a part or a model that is under no other, with all that is under it.

use glam::Vec3A;
use outrigger_tree::{Audience, Class, InstanceId, Node, Relocation, Tree, Value, warm};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::cells::{Cells, Entry, Spot};
use crate::inherit::Inherited;

const MEMBER_BYTES: usize = 176;
const CELL_BYTES: usize = 208;
/// The most that the index takes for a part.
pub const INDEX_BYTES: usize = MEMBER_BYTES + CELL_BYTES;
/// A move is a short step up to this share of a cell, and otherwise a jump.
const SHORT_STEP: f32 = 1.0 / 8.0;
const BATCH: usize = 256;

/// How the parts have moved since the last round of looks.
#[derive(Default)]
pub struct Motion {
    /// The round that it leads up to.
    pub round: u64,
    /// The furthest that any has gone by short steps, or `None` if nothing at all has changed.
    pub stride: Option<f32>,
    /// The pieces of which a member has come, gone or jumped.
    pub displaced: FxHashSet<InstanceId>,
}

/// A part or a model that is in the world, and in no storage.
struct Member {
    piece: InstanceId,
    is_always_sent: bool,
    /// Only a part has one.
    spot: Option<Spot>,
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
    cells: Cells,
    members: FxHashMap<InstanceId, Member>,
    pieces: FxHashMap<InstanceId, Piece>,
    /// The pieces whose members have changed. Whoever streams them takes these.
    pub regrouped: Vec<InstanceId>,
    motion: Motion,
}

impl Space {
    pub fn new(cell_size: f32) -> Self {
        let (members, pieces, regrouped, motion) = Default::default();
        Self { cells: Cells::new(cell_size), members, pieces, regrouped, motion }
    }

    /// About how many bytes it takes.
    pub fn size(&self) -> usize {
        MEMBER_BYTES * self.members.len() + CELL_BYTES * self.cells.cell_count()
    }

    pub fn cells(&self) -> &Cells {
        &self.cells
    }

    pub fn catch_up(&mut self, tree: &mut Tree) {
        let changes = tree.take_space_changes();
        let has_changes = changes.regrouped.len() + changes.relocated.len() > 0;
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
        let step = self.relocate(&changes.relocated);
        if has_changes {
            *self.motion.stride.get_or_insert_default() += step;
        }
    }

    /// Gives the motion since the last call.
    pub fn take_motion(&mut self) -> Motion {
        let next = Motion { round: self.motion.round + 1, ..Motion::default() };
        std::mem::replace(&mut self.motion, next)
    }

    /// Whether `id` is the top of a piece that comes and goes. One with no part has no position, and stays.
    pub fn is_streamed(&self, id: InstanceId) -> bool {
        self.pieces.get(&id).is_some_and(|it| it.parts > 0 && it.always_sent == 0)
    }

    pub fn has_one_part(&self, piece: InstanceId) -> bool {
        self.pieces.get(&piece).is_some_and(|it| it.parts == 1)
    }

    pub fn piece_of(&self, id: InstanceId) -> Option<InstanceId> {
        self.members.get(&id).map(|it| it.piece)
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
        let entry = Entry { id, piece, is_body: node.class() == Class::Character, is_limited };
        let spot = node.location().map(|at| self.cells.add(entry, at.into(), self.motion.round));
        self.motion.displaced.insert(piece);
        self.members.insert(id, Member { piece, is_always_sent, spot });
        self.regrouped.push(piece);
    }

    fn forget(&mut self, id: InstanceId) {
        let Some(Member { piece, is_always_sent, spot }) = self.members.remove(&id) else {
            return;
        };
        spot.into_iter().for_each(|spot| self.leave_cell(spot));
        self.regrouped.push(piece);
        self.motion.displaced.insert(piece);
        let sums = self.pieces.entry(piece).or_default();
        sums.members -= 1;
        sums.parts -= u32::from(spot.is_some());
        sums.always_sent -= u32::from(is_always_sent);
        if sums.members == 0 {
            self.pieces.remove(&piece);
        }
    }

    /// Gives the longest of the short steps. Each loop is kept short, so that the processor waits for many of
    /// its lookups at once.
    fn relocate(&mut self, moves: &[Relocation]) -> f32 {
        let (mut longest, mut unusual, mut spots) = (0.0_f32, Vec::new(), Vec::new());
        for moves in moves.chunks(BATCH) {
            spots.extend(moves.iter().map(|(id, _)| self.members.get(id)?.spot));
            warm(spots.iter().flatten().map(|it| self.cells.position(*it).x));
            for (spot, (_, to)) in spots.drain(..).zip(moves) {
                let Some(spot) = spot else { continue };
                let (from, to) = (self.cells.position(spot), Vec3A::from(*to));
                let step = from.distance(to);
                let is_short = step <= SHORT_STEP * self.cells.side;
                longest = if is_short { longest.max(step) } else { longest };
                if is_short && self.cells.share_a_cell(from, to) {
                    self.cells.put(spot, to);
                } else {
                    let arrival_round =
                        if is_short { self.cells.arrival_round(spot) } else { self.motion.round };
                    unusual.push((self.cells.entry(spot), to, arrival_round, is_short));
                }
            }
        }
        for (entry, position, arrival_round, is_short) in unusual {
            self.members[&entry.id].spot.into_iter().for_each(|spot| self.leave_cell(spot));
            let spot = Some(self.cells.add(entry, position, arrival_round));
            self.members.entry(entry.id).and_modify(|member| member.spot = spot);
            self.motion.displaced.extend((!is_short).then_some(entry.piece));
        }
        longest
    }

    fn leave_cell(&mut self, spot: Spot) {
        if let Some(shifted) = self.cells.remove(spot).and_then(|it| self.members.get_mut(&it)) {
            shifted.spot = Some(spot);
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
