//! Which players have each instance, as of the last delta.

use glam::{Quat, Vec3};
use outrigger_tree::{Audience, InstanceId, Node, Tree, Value};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::inherit::Inherited;

pub const ROOTS: [InstanceId; 3] = [InstanceId::WORLD, InstanceId::PLAYERS, InstanceId::RESOURCES];

pub const SHOWN_BYTES: usize = 2 * size_of::<Showing>();

#[derive(Default)]
pub struct Showing {
    pub audience: Audience,
    /// Whether it is in a piece that comes and goes.
    pub is_streamed: bool,
    /// Where there is a grid, a part's position as the audience has it, and the rotation that theirs was made from.
    pub position: Vec3,
    pub rotation: Quat,
}

/// It has only the instances that somebody has.
pub struct Shown(FxHashMap<InstanceId, Showing>);

/// An instance that may have a new parent or a new audience.
pub struct Placement {
    pub id: InstanceId,
    pub was_shown_to: Audience,
    /// Who could see it if they were near.
    pub permitted: Audience,
    /// Whether it is, or was, among what every joiner may get.
    pub is_paged: bool,
}

/// What an instance's lineage has to say of its audience.
#[derive(Clone)]
pub struct Reach {
    pub permitted: Audience,
    near: Option<Audience>,
}

impl Reach {
    /// `near` is who is near the instance, if it is the top of a piece that comes and goes.
    pub fn of(above: Option<Self>, id: InstanceId, node: &Node, near: Option<Audience>) -> Self {
        let top = || if id.is_root() { Audience::EVERYONE } else { Audience::NOBODY };
        let above = above.unwrap_or_else(|| Self { permitted: top(), near: None });
        Self { permitted: above.permitted.and(node.visible_to()), near: above.near.or(near) }
    }

    pub fn audience(&self) -> Audience {
        self.near.as_ref().map_or_else(|| self.permitted.clone(), |near| near.and(&self.permitted))
    }
}

impl Shown {
    pub fn new() -> Self {
        let root = |id| (id, Showing { audience: Audience::EVERYONE, ..Showing::default() });
        Self(ROOTS.map(root).into_iter().collect())
    }

    /// About how many bytes it takes.
    pub fn size(&self) -> usize {
        SHOWN_BYTES * self.0.len()
    }

    pub fn get(&self, id: InstanceId) -> Option<&Showing> {
        self.0.get(&id)
    }

    pub fn get_mut(&mut self, id: InstanceId) -> Option<&mut Showing> {
        self.0.get_mut(&id)
    }

    pub fn remove(&mut self, id: InstanceId) -> Option<Showing> {
        self.0.remove(&id)
    }

    pub fn to(&self, id: InstanceId) -> &Audience {
        static NOBODY: Audience = Audience::NOBODY;
        self.get(id).map_or(&NOBODY, |it| &it.audience)
    }

    /// Brings the `pending` instances up to date, last first, and those below them as far as they change.
    pub fn update(
        &mut self,
        tree: &mut Tree,
        mut pending: Vec<InstanceId>,
        near: impl Fn(InstanceId) -> Option<Audience>,
    ) -> Vec<Placement> {
        let (mut placements, mut reaches, mut visited) =
            (Vec::new(), Inherited::new(), FxHashSet::default());
        while let Some(id) = pending.pop() {
            let step = |above, id, node: &Node| Reach::of(above, id, node, near(id));
            let Some(reach) = visited.insert(id).then(|| reaches.of(tree, id, step)).flatten()
            else {
                continue;
            };
            let (audience, is_streamed) = (reach.audience(), reach.near.is_some());
            let old = self.0.remove(&id);
            if old.is_none() && audience.is_nobody() {
                continue;
            }
            let old = old.unwrap_or(Showing { is_streamed, ..Showing::default() });
            if (&old.audience, old.is_streamed) != (&audience, is_streamed) {
                pending.extend(tree.children(id).rev());
            }
            tree.set_shown(id, !audience.is_nobody());
            if !audience.is_nobody() {
                self.0.insert(id, Showing { audience, is_streamed, ..old });
            }
            let is_paged = !(is_streamed && old.is_streamed);
            placements.push(Placement {
                id,
                was_shown_to: old.audience,
                permitted: reach.permitted,
                is_paged,
            });
        }
        placements
    }
}

/// Splits `audience` by which references in `value` its players can follow, and gives each
/// part the value with the other references turned into `Nil`.
pub fn views(
    audience: &Audience,
    value: &Value,
    shown_to: impl Fn(InstanceId) -> Audience,
) -> Vec<(Audience, Value)> {
    let mut targets = Vec::new();
    value.references(&mut targets);
    let mut parts = vec![audience.clone()];
    for seen_by in targets.into_iter().map(&shown_to).collect::<FxHashSet<_>>() {
        let halves = parts.iter().flat_map(|part| [part.and(&seen_by), part.without(&seen_by)]);
        parts = halves.filter(|part| !part.is_nobody()).collect();
    }
    let view = |part: Audience| {
        let mut value = value.clone();
        let sees = |id| part.without(&shown_to(id)).is_nobody();
        value.retain_references(&|reference| reference.as_id().is_some_and(sees));
        (part, value)
    };
    parts.into_iter().map(view).collect()
}
