//! The parts in each cube of the world, laid out so that a search reads little and tests four at a time.

use glam::{BVec4A, IVec3, Vec3, Vec3A, Vec4};
use outrigger_tree::{InstanceId, warm};
use rustc_hash::FxHashMap;

#[derive(Clone, Copy)]
pub struct Entry {
    pub id: InstanceId,
    pub piece: InstanceId,
    pub is_body: bool,
    /// Whether some who may see its piece may not see it.
    pub is_limited: bool,
}

/// Where a part is kept: its block's number times four, and which of the four it is.
#[derive(Clone, Copy)]
pub struct Spot(u32);

/// The two edges of a range, and how far anything can have moved across them.
#[derive(Clone, Copy)]
pub struct Rim {
    pub inner: f32,
    pub outer: f32,
    pub width: f32,
    pub round: u64,
}

/// The X, Y and Z of four parts, in one cache line. Those that are unused are NaN, which is near nothing.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct Block([Vec4; 3]);

#[derive(Default)]
struct Cell {
    /// All but the last are full.
    blocks: Vec<u32>,
    count: u32,
    /// The latest round in which one of its parts may have been added to the world, or have jumped.
    arrival_round: u64,
}

pub struct Cells {
    pub side: f32,
    all: FxHashMap<IVec3, Cell>,
    /// The lowest and the highest cell that there has been. Most worlds are flat, so this saves most lookups.
    heights: (i32, i32),
    blocks: Vec<Block>,
    /// By spot.
    entries: Vec<Entry>,
    /// The blocks that no cell has.
    spare: Vec<u32>,
}

impl Cell {
    fn last(&self) -> Spot {
        Spot(4 * self.blocks[self.blocks.len() - 1] + (self.count - 1) % 4)
    }
}

impl Cells {
    pub fn new(side: f32) -> Self {
        let (all, blocks, entries, spare) = Default::default();
        Self { side, all, heights: (i32::MAX, i32::MIN), blocks, entries, spare }
    }

    pub fn cell_count(&self) -> usize {
        self.all.len()
    }

    pub fn entry(&self, spot: Spot) -> Entry {
        self.entries[spot.0 as usize]
    }

    #[inline]
    pub fn position(&self, Spot(spot): Spot) -> Vec3A {
        let [x, y, z] = &self.blocks[spot as usize / 4].0;
        Vec3A::from_array([x, y, z].map(|it| it.as_ref()[spot as usize % 4]))
    }

    /// The latest round in which the part may have been added or have jumped.
    pub fn arrival_round(&self, spot: Spot) -> u64 {
        self.all[&self.key_of(self.position(spot))].arrival_round
    }

    #[inline]
    pub fn share_a_cell(&self, a: Vec3A, b: Vec3A) -> bool {
        (a / self.side).floor() == (b / self.side).floor()
    }

    /// Moves a part within its cell.
    #[inline]
    pub fn put(&mut self, Spot(spot): Spot, position: Vec3A) {
        for (axis, value) in self.blocks[spot as usize / 4].0.iter_mut().zip(position.to_array()) {
            axis.as_mut()[spot as usize % 4] = value;
        }
    }

    pub fn add(&mut self, entry: Entry, position: Vec3A, arrival_round: u64) -> Spot {
        let key = self.key_of(position);
        self.heights = (self.heights.0.min(key.y), self.heights.1.max(key.y));
        let cell = self.all.entry(key).or_default();
        if cell.count.is_multiple_of(4) {
            cell.blocks.push(self.spare.pop().unwrap_or_else(|| {
                self.blocks.push(Block([Vec4::NAN; 3]));
                self.entries.extend([entry; 4]);
                self.blocks.len() as u32 - 1
            }));
        }
        (cell.count, cell.arrival_round) = (cell.count + 1, cell.arrival_round.max(arrival_round));
        let spot = cell.last();
        self.entries[spot.0 as usize] = entry;
        self.put(spot, position);
        spot
    }

    /// Gives the part that has been moved into the gap, if one has.
    pub fn remove(&mut self, spot: Spot) -> Option<InstanceId> {
        let key = self.key_of(self.position(spot));
        let cell = self.all.get_mut(&key)?;
        let last = cell.last();
        cell.count -= 1;
        self.spare.extend(cell.blocks.pop_if(|_| cell.count.is_multiple_of(4)));
        if cell.count == 0 {
            self.all.remove(&key);
        } else if cell.blocks.len() < cell.blocks.capacity() / 4 {
            cell.blocks.shrink_to_fit();
        }
        self.entries[spot.0 as usize] = self.entry(last);
        self.put(spot, self.position(last));
        self.put(last, Vec3A::NAN);
        (last.0 != spot.0).then(|| self.entry(spot).id)
    }

    /// Visits each part within `radius` of `centre`, with the square of its distance.
    pub fn visit(&self, centre: Vec3, radius: f32, visit: impl FnMut(&Entry, f32)) {
        self.visit_some(centre, radius, |_, _| BVec4A::TRUE, visit);
    }

    /// As [`Cells::visit`], for those that are within `width` inside `inner` or outside `outer`. It also visits
    /// all that are within `inner` and may have arrived since `round` began.
    pub fn visit_rim(
        &self,
        centre: Vec3,
        Rim { inner, outer, width, round }: Rim,
        visit: impl FnMut(&Entry, f32),
    ) {
        let [least, inside, outside] = [inner - width, inner, outer].map(|it| Vec4::splat(it * it));
        let are_wanted = |cell: &Cell, squares: Vec4| {
            let least = if cell.arrival_round >= round { Vec4::ZERO } else { least };
            squares.cmpge(least) & squares.cmple(inside) | squares.cmpgt(outside)
        };
        self.visit_some(centre, outer + width, are_wanted, visit);
    }

    /// `are_wanted` tests four squared distances at once.
    fn visit_some(
        &self,
        centre: Vec3,
        radius: f32,
        are_wanted: impl Fn(&Cell, Vec4) -> BVec4A,
        mut visit: impl FnMut(&Entry, f32),
    ) {
        let squares = |block: u32| {
            let [x, y, z] = self.blocks[block as usize].0;
            let (x, y, z) = (x - centre.x, y - centre.y, z - centre.z);
            x * x + y * y + z * z
        };
        let (cells, mut found) = (self.near(centre.into(), radius), Vec::with_capacity(64));
        warm(cells.iter().map(|cell| cell.blocks[0]));
        for cell in &cells {
            warm(cell.blocks.iter().map(|it| self.blocks[*it as usize].0[0].x));
        }
        for (cell, blocks) in
            cells.iter().flat_map(|it| it.blocks.chunks(16).map(move |some| (it, some)))
        {
            // With no branch on what it reads, this loop never guesses wrong.
            let mut bits = blocks.iter().copied().map(squares).rfold(0, |bits, it| {
                let are_in = it.cmple(Vec4::splat(radius * radius)) & are_wanted(cell, it);
                bits << 4 | u64::from(are_in.bitmask())
            });
            while bits != 0 {
                let index = bits.trailing_zeros();
                found.push(4 * blocks[index as usize / 4] + index % 4);
                bits &= bits - 1;
            }
        }
        warm(found.iter().map(|it| self.entries[*it as usize].piece));
        for spot in found {
            visit(&self.entries[spot as usize], squares(spot / 4).to_array()[spot as usize % 4]);
        }
    }

    fn key_of(&self, position: Vec3A) -> IVec3 {
        (position / self.side).floor().as_ivec3()
    }

    fn near(&self, centre: Vec3A, radius: f32) -> Vec<&Cell> {
        let (mut low, mut high) = (self.key_of(centre - radius), self.key_of(centre + radius));
        (low.y, high.y) = (low.y.max(self.heights.0), high.y.min(self.heights.1));
        if low.y > high.y {
            return Vec::new();
        }
        if (high.as_dvec3() - low.as_dvec3() + 1.0).element_product() > self.all.len() as f64 {
            return self.all.values().collect();
        }
        let mut found = Vec::with_capacity(36);
        for x in low.x..=high.x {
            for y in low.y..=high.y {
                found.extend((low.z..=high.z).filter_map(|z| self.all.get(&IVec3 { x, y, z })));
            }
        }
        found
    }
}
