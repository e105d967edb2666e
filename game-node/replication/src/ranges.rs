//! Which players are near enough to each piece to have it.
//!
//! Between two rounds most things take a short step or none, so only those at the very edge of a player's
//! range can have crossed it. A look goes over that rim, and over whatever has been placed anew.

use glam::{Vec3, Vec4};
use outrigger_tree::{Audience, InstanceId, Tree};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::cells::{Cell, Entry};
use crate::space::{Motion, Space};

/// A piece comes within the radius, and goes beyond so many times that.
pub const MARGIN: f32 = 1.1;

/// What a rim is widened by for the rounding of distances, as a share of the radius.
const ROUNDING: f32 = 1e-4;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Focus {
    /// With none, the player goes on looking from where they last did.
    pub centre: Option<Vec3>,
    /// They have this wherever it is.
    pub body: Option<InstanceId>,
}

/// What is in one player's range.
#[derive(Default)]
pub struct Sight {
    focus: Focus,
    pieces: FxHashSet<InstanceId>,
    /// The last round, if it left them with all that is in range.
    whole_at: Option<u64>,
}

impl Sight {
    pub fn centre(&self) -> Option<Vec3> {
        self.focus.centre
    }

    /// For a place that is not streamed, where it only says what is nearest.
    pub fn set_focus(&mut self, focus: Focus) {
        self.focus.centre = focus.centre.or(self.focus.centre);
    }
}

pub struct Ranges {
    radius: f32,
    near: FxHashMap<InstanceId, Audience>,
    /// Each player who has gained or lost a piece since [`Ranges::settle`].
    changes: Vec<(InstanceId, bool, InstanceId)>,
    /// The size of all the sights together.
    seen: usize,
    round: u64,
    /// The furthest that a part has stepped since the last round, or `None` if nothing has changed.
    stride: Option<f32>,
    /// For each player, the pieces of theirs that have been placed anew since then.
    upset: FxHashMap<InstanceId, Vec<InstanceId>>,
}

impl Ranges {
    pub fn new(radius: f32) -> Self {
        let (near, changes, seen, round, stride, upset) = Default::default();
        Self { radius, near, changes, seen, round, stride, upset }
    }

    /// About how many bytes it and the sights take.
    pub fn size(&self) -> usize {
        96 * self.near.len() + 36 * self.seen
    }

    /// Who is near this instance, if it is the top of a piece that comes and goes.
    pub fn of(&self, space: &Space, id: InstanceId) -> Option<Audience> {
        space.is_streamed(id).then(|| self.near.get(&id).cloned().unwrap_or_default())
    }

    /// Begins a round, in which each player looks once. It takes the motion since the last.
    pub fn begin_round(&mut self, motion: &Motion) {
        (self.round, self.stride) = (motion.number, motion.stride);
        self.upset.clear();
        for (piece, near) in motion.upset.iter().filter_map(|it| self.near.get_key_value(it)) {
            for player in near.members().unwrap_or_default() {
                self.upset.entry(*player).or_default().push(*piece);
            }
        }
    }

    /// Brings a player's sight up to date. Unless they `may_gain`, they only keep or lose what they have.
    pub fn look(
        &mut self,
        (tree, space): (&Tree, &Space),
        player: InstanceId,
        sight: &mut Sight,
        focus: Focus,
        may_gain: bool,
    ) {
        let focus = Focus { centre: focus.centre.or(sight.focus.centre), ..focus };
        let was = std::mem::replace(&mut sight.focus, focus);
        let was_whole = sight.whole_at.is_some_and(|it| it + 1 == self.round);
        sight.whole_at = may_gain.then_some(self.round);
        if was_whole && was == focus && self.stride.is_none() {
            return;
        }
        // A hidden part must not give itself away by bringing its model.
        let is_visible = |it: &Entry| !it.is_limited || tree.can_see(player, it.id);
        let (inner, outer, pieces) = (self.radius, MARGIN * self.radius, &mut sight.pieces);
        let rim = was.centre.zip(focus.centre).filter(|_| was_whole && was.body == focus.body);
        let rim = rim.map(|(from, to)| from.distance(to) + self.stride.unwrap_or_default());
        let rim = rim.map(|it| it + ROUNDING * inner).filter(|it| *it < inner / 2.0);
        let mut doubted = match rim {
            Some(_) => self.upset.remove(&player).into_iter().flatten().collect(),
            None => pieces.clone(),
        };
        let body = focus.body.and_then(|body| space.piece_of(body));
        let (mut found, mut beyond) = (Vec::from_iter(body), Vec::new());
        if let Some(centre) = focus.centre {
            let (from, to) = rim.map_or((0.0, inner), |rim| (inner - rim, outer + rim));
            let [from, inside, outside] = [from, inner, outer].map(|it| it * it);
            let may_have_crossed = |cell: &Cell, squares: Vec4| {
                let from = if cell.stamp >= self.round { 0.0 } else { from };
                squares.cmpge(Vec4::splat(from)) & squares.cmple(Vec4::splat(inside))
                    | squares.cmpgt(Vec4::splat(outside))
            };
            space.cells().visit_some(centre, to, may_have_crossed, |entry, square| {
                if square > outside {
                    beyond.push(entry.piece);
                } else if may_gain && is_visible(entry) {
                    found.push(entry.piece);
                }
            });
        }
        beyond.retain(|it| pieces.contains(it));
        // Another of a piece's parts may still be near.
        let mut lost = Vec::from_iter(beyond.extract_if(.., |it| space.has_one_part(*it)));
        doubted.extend(beyond);
        if let Some(centre) = focus.centre.filter(|_| !doubted.is_empty()) {
            space.cells().visit(centre, outer, |entry, _| {
                if doubted.contains(&entry.piece) && is_visible(entry) {
                    doubted.remove(&entry.piece);
                }
            });
        }
        lost.extend(doubted);
        self.seen -= pieces.len();
        lost.retain(|it| Some(*it) != body && pieces.remove(it));
        found.retain(|it| pieces.insert(*it));
        self.seen += pieces.len();
        if pieces.len() < pieces.capacity() / 4 {
            pieces.shrink_to_fit();
        }
        self.changes.extend(lost.into_iter().map(|piece| (piece, false, player)));
        self.changes.extend(found.into_iter().map(|piece| (piece, true, player)));
    }

    pub fn forget(&mut self, player: InstanceId, sight: &mut Sight) {
        let lost = std::mem::take(sight).pieces;
        self.seen -= lost.len();
        self.changes.extend(lost.into_iter().map(|piece| (piece, false, player)));
    }

    /// Gives the pieces that somebody has gained or lost since the last call.
    pub fn settle(&mut self) -> Vec<InstanceId> {
        let mut changes = std::mem::take(&mut self.changes);
        changes.sort_unstable();
        let settle = |changes: &[(InstanceId, bool, InstanceId)]| {
            let (piece, (lost, gained)) = (
                changes[0].0,
                changes.split_at(changes.partition_point(|(_, is_gain, _)| !is_gain)),
            );
            let old = self.near.remove(&piece).unwrap_or_default();
            let is_kept =
                |player: &InstanceId| lost.binary_search_by_key(player, |it| it.2).is_err();
            let all = old
                .members()
                .unwrap_or_default()
                .iter()
                .copied()
                .chain(gained.iter().map(|it| it.2));
            let near = Audience::only(all.filter(is_kept));
            if !near.is_nobody() {
                self.near.insert(piece, near);
            }
            piece
        };
        changes.chunk_by(|a, b| a.0 == b.0).map(settle).collect()
    }
}
