//! Which players are near enough to each piece to have it.

use glam::Vec3;
use outrigger_tree::{Audience, InstanceId, Tree};
use rustc_hash::FxHashMap;

use crate::marks::Marks;
use crate::space::Space;

/// A piece comes within the radius, and goes beyond so many times that.
pub const MARGIN: f32 = 1.1;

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
    /// In order.
    pieces: Vec<InstanceId>,
    /// The revision of the space that they are right for.
    revision: Option<u64>,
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
    /// The length of all the sights together.
    seen: usize,
    marks: Marks,
}

impl Ranges {
    pub fn new(radius: f32) -> Self {
        Self {
            radius,
            near: FxHashMap::default(),
            changes: Vec::new(),
            seen: 0,
            marks: Marks::new(),
        }
    }

    /// About how many bytes it and the sights take.
    pub fn size(&self) -> usize {
        96 * self.near.len() + 24 * self.seen
    }

    /// Who is near this instance, if it is the top of a piece that comes and goes.
    pub fn of(&self, space: &Space, id: InstanceId) -> Option<Audience> {
        space.is_streamed(id).then(|| self.near.get(&id).cloned().unwrap_or_default())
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
        if (sight.focus, sight.revision) == (focus, Some(space.revision)) {
            return;
        }
        let (Self { radius, changes, marks, seen, .. }, pieces) = (self, &mut sight.pieces);
        marks.start(pieces);
        let body = focus.body.and_then(|body| space.piece_of(body));
        let mut gained = Vec::from_iter(body.filter(|it| !marks.mark(pieces, *it)));
        let near = if may_gain { *radius * *radius } else { -1.0 };
        if let Some(centre) = focus.centre {
            space.visit(centre, MARGIN * *radius, |entry, square| {
                // A hidden part must not give itself away by bringing its model.
                let is_visible = !entry.is_limited || tree.can_see(player, entry.id);
                if is_visible && !marks.mark(pieces, entry.piece) && square <= near {
                    gained.push(entry.piece);
                }
            });
        }
        gained.sort_unstable();
        gained.dedup();
        *seen -= pieces.len();
        marks.sweep(pieces, |lost| changes.push((lost, false, player)));
        changes.extend(gained.iter().map(|piece| (*piece, true, player)));
        merge(pieces, &gained);
        *seen += pieces.len();
        (sight.focus, sight.revision) = (focus, may_gain.then_some(space.revision));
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

/// Both are in order, and stay so.
fn merge(into: &mut Vec<InstanceId>, new: &[InstanceId]) {
    let mut end = into.len();
    into.extend_from_slice(new);
    for (ahead, &piece) in new.iter().enumerate().rev() {
        let place = into[..end].partition_point(|it| *it < piece);
        into.copy_within(place..end, place + ahead + 1);
        (into[place + ahead], end) = (piece, place);
    }
    if into.len() < into.capacity() / 3 {
        into.shrink_to_fit();
    }
}
