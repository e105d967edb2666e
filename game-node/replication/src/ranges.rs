//! Which players are near enough to each piece to have it.
//!
//! Every player looks once in a round. Between two rounds, a part's distance from them changes by no more than
//! their own move and the longest short step of any part. So only parts on a rim of that width can have crossed
//! an edge of their range, and the rest need nothing but a test of their distance. Parts that have been added or
//! have jumped are checked wherever they are.

use glam::Vec3;
use outrigger_tree::{Audience, InstanceId, Tree};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::cells::{Entry, Rim};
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
    /// The last round in which they looked, if it left them with all that is in range.
    whole_round: Option<u64>,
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
    /// For each player, the pieces of theirs of which a member has come, gone or jumped since then.
    displaced: FxHashMap<InstanceId, Vec<InstanceId>>,
}

impl Ranges {
    pub fn new(radius: f32) -> Self {
        let (near, changes, seen, round, stride, displaced) = Default::default();
        Self { radius, near, changes, seen, round, stride, displaced }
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
        (self.round, self.stride) = (motion.round, motion.stride);
        self.displaced.clear();
        for (piece, near) in motion.displaced.iter().filter_map(|it| self.near.get_key_value(it)) {
            for player in near.members().unwrap_or_default() {
                self.displaced.entry(*player).or_default().push(*piece);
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
        let was_whole = sight.whole_round.is_some_and(|it| it + 1 == self.round);
        sight.whole_round = may_gain.then_some(self.round);
        if was_whole && was == focus && self.stride.is_none() {
            return;
        }
        // A hidden part must not give itself away by bringing its model.
        let is_visible = |it: &Entry| !it.is_limited || tree.can_see(player, it.id);
        let (pieces, body) = (&mut sight.pieces, focus.body.and_then(|it| space.piece_of(it)));
        let (mut found, mut beyond) = (Vec::from_iter(body), Vec::new());
        let sort = |entry: &Entry, square| {
            if square > self.radius * self.radius {
                beyond.push(entry.piece);
            } else if may_gain && is_visible(entry) {
                found.push(entry.piece);
            }
        };
        let mut in_doubt = match focus.centre.zip(self.rim(was, focus).filter(|_| was_whole)) {
            Some((centre, rim)) => {
                space.cells().visit_rim(centre, rim, sort);
                self.displaced.remove(&player).into_iter().flatten().collect()
            }
            None => {
                if let Some(centre) = focus.centre {
                    space.cells().visit(centre, self.radius, sort);
                }
                pieces.clone()
            }
        };
        beyond.retain(|it| pieces.contains(it));
        let mut lost = Vec::from_iter(beyond.extract_if(.., |it| space.has_one_part(*it)));
        in_doubt.extend(beyond);
        // A piece that is in doubt stays if any of its parts is still near, which takes a second search.
        if let Some(centre) = focus.centre.filter(|_| !in_doubt.is_empty()) {
            space.cells().visit(centre, MARGIN * self.radius, |entry, _| {
                if in_doubt.contains(&entry.piece) && is_visible(entry) {
                    in_doubt.remove(&entry.piece);
                }
            });
        }
        lost.extend(in_doubt);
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

    /// `None` if so much has changed that the whole range has to be searched.
    fn rim(&self, was: Focus, now: Focus) -> Option<Rim> {
        let moved = was.centre?.distance(now.centre?) + self.stride.unwrap_or_default();
        let (inner, outer, width) =
            (self.radius, MARGIN * self.radius, moved + ROUNDING * self.radius);
        (was.body == now.body && width < inner / 2.0).then_some(Rim {
            inner,
            outer,
            width,
            round: self.round,
        })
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
