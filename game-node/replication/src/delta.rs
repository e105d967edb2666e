//! Turns a tree's changes into what each player is sent.
//!
//! A delta compares who had each instance with who may have it now. Players who gained it get all of it,
//! those who lost it get its removal, and the rest get what was written.

use std::borrow::Cow;
use std::sync::Arc;

use glam::{Quat, Vec3};
use indexmap::IndexMap;
use outrigger_tree::{Audience, Changes, InstanceId, Node, Slot, Tree, Value, warm};
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use crate::outgoing::Written;
use crate::packer::{Heading, Move, Packer, Parcel};
use crate::pages::Pages;
use crate::poses::{Grid, Turn};
use crate::shown::{Placement, Showing, Shown};
use crate::source::{self, Source};

#[derive(Default)]
pub struct Delta {
    /// Those who are behind get only structure from these.
    pub parcels: Vec<Parcel>,
    /// The rest of their share: the instances that each gains and loses, and the values that each is owed.
    pub gained: Vec<(InstanceId, InstanceId)>,
    pub lost: Vec<(InstanceId, InstanceId)>,
    pub owed: Vec<(InstanceId, Arc<Written>)>,
    pub lingering: Lingering,
}

/// What some players have lost, who have yet to be told since a message to them needs it.
#[derive(Default)]
pub struct Lingering {
    pub out_of_range: IndexMap<InstanceId, Audience, FxBuildHasher>,
    /// Those players are not told of new parents, so one of these may still hold what they keep.
    pub removed: Vec<(InstanceId, Audience)>,
}

pub struct Round<'a> {
    pub tree: &'a Tree,
    pub shown: &'a mut Shown,
    pub pages: &'a mut Pages,
    pub grid: Option<Grid>,
    /// The viewers who have a backlog.
    pub behind: Audience,
    /// The remotes that have messages waiting.
    pub remotes: &'a FxHashSet<InstanceId>,
}

struct Writer<'a> {
    packer: Packer<'a>,
    behind: Audience,
    /// The viewers who lose one of those remotes to distance.
    addressed: Audience,
    /// Those among them who also lose to distance something that has a new parent.
    uprooted: Audience,
    delta: Delta,
}

impl Round<'_> {
    /// `placements` are what `Shown::update` has made of the changes.
    pub fn run(self, changes: &Changes, placements: &[Placement]) -> Delta {
        let Self { tree, shown, pages, grid, behind, remotes } = self;
        let removed =
            Vec::from_iter(changes.removed.iter().filter_map(|id| Some((*id, shown.remove(*id)?))));
        let rewrites = rewrites(tree, shown, placements, &removed);

        // Pages go first, so that they and the delta are not both in memory.
        let placed = placements.iter().filter(|it| it.is_paged).map(|it| it.id);
        let gone = removed.iter().filter(|(_, it)| !it.is_streamed).map(|(id, _)| *id);
        let written = changes.written.iter().chain(rewrites.keys()).map(|(id, _)| *id);
        let written = written.chain(changes.relocated.iter().map(|(id, _)| *id));
        let written = written.filter(|id| shown.get(*id).is_some_and(|it| !it.is_streamed));
        pages.outdate(shown, placed.chain(gone).chain(written));

        let distant_to = |is_of_interest: &dyn Fn(&InstanceId) -> bool| {
            let some = placements.iter().filter(|it| is_of_interest(&it.id));
            some.fold(Audience::NOBODY, |all, it| {
                all.or(&it.was_shown_to.without(shown.to(it.id)).and(&it.permitted))
            })
        };
        let addressed = distant_to(&|id| remotes.contains(id));
        let has_moved = |id: &InstanceId| changes.moved.get(id) == Some(&true);
        let uprooted = distant_to(&|id| !addressed.is_nobody() && has_moved(id)).and(&addressed);
        let mut writer = Writer {
            packer: Packer::new(grid),
            behind,
            addressed,
            uprooted,
            delta: Delta::default(),
        };
        let (source, mut gained, mut turned) =
            (Source { shown, grid }, FxHashMap::default(), Vec::new());
        for placement in placements {
            let Some(node) = tree.get(placement.id) else { continue };
            let newcomers = writer.place(source, placement, node, has_moved(&placement.id));
            gained.extend((!newcomers.is_nobody()).then_some((placement.id, newcomers)));
        }
        writer.remove(&removed, changes);
        for (id, position) in changes.relocated.iter().filter(|_| grid.is_none()) {
            if let Some(showing) = shown.get(*id) {
                let to = keepers(&gained, *id, showing);
                writer.write(&to, *id, &Heading::Property("position"), &Value::Vec3(*position));
            }
        }

        let rewritten = rewrites.iter().filter(|(slot, _)| !changes.written.contains(*slot));
        let written = changes.written.iter().map(|slot| (slot, &EVERYONE));
        for ((id, slot), concerned) in written.chain(rewritten) {
            let Some((node, showing)) = tree.get(*id).zip(shown.get(*id)) else { continue };
            match source::read(node, slot) {
                Some((Heading::Property("rotation"), _)) if grid.is_some() => turned.push(*id),
                Some((heading, value)) => {
                    let to = keepers(&gained, *id, showing).and(concerned);
                    source.for_each_view(&to, &value, |to, view| {
                        writer.write(to, *id, &heading, view)
                    });
                }
                None => {}
            }
        }

        if let Some(grid) = grid {
            let whole = turned.iter().chain(gained.keys()).filter_map(|id| {
                let node = tree.get(*id)?;
                Some((*id, node.location()?, node.rotation()))
            });
            let moved = changes.relocated.iter().map(|(id, position)| (*id, *position, None));
            writer.poses(grid, whole.chain(moved).collect(), shown, &gained);
        }
        Delta { parcels: writer.packer.finish(), ..writer.delta }
    }
}

static EVERYONE: Audience = Audience::EVERYONE;
const BATCH: usize = 64;

/// Those who had the instance before this delta, and still do.
fn keepers<'a>(
    gained: &FxHashMap<InstanceId, Audience>,
    id: InstanceId,
    showing: &'a Showing,
) -> Cow<'a, Audience> {
    showing.audience.less(gained.get(&id).unwrap_or(&Audience::NOBODY))
}

impl<'a> Writer<'a> {
    /// Gives those who have gained the instance.
    fn place(
        &mut self,
        source: Source,
        placement: &Placement,
        node: &'a Node,
        has_moved: bool,
    ) -> Audience {
        let Placement { id, was_shown_to, permitted, .. } = placement;
        let audience = source.shown.to(*id);
        if let Some(position) = node.position().filter(|_| has_moved) {
            self.packer.moved(&was_shown_to.and(audience), *id, position);
        }
        if was_shown_to == audience {
            return Audience::NOBODY;
        }
        let (losers, newcomers) = (was_shown_to.without(audience), audience.without(was_shown_to));
        let distant = losers.and(permitted);
        self.packer.out_of_range(&distant.less(&self.addressed), *id);
        let later = Some(distant.and(&self.addressed)).filter(|it| !it.is_nobody());
        self.delta.lingering.out_of_range.extend(later.map(|it| (*id, it)));
        self.take_away(&losers.without(permitted), *id);
        self.lose(&losers, *id);
        if !newcomers.is_nobody() {
            self.delta.gained.extend(among(&self.behind, &newcomers).map(|viewer| (viewer, *id)));
            source.pack(&mut self.packer, &newcomers, *id, node);
        }
        newcomers
    }

    fn remove(&mut self, removed: &[(InstanceId, Showing)], changes: &Changes) {
        let mut last_values = FxHashMap::<_, Vec<_>>::default();
        changes
            .last_values
            .iter()
            .for_each(|(id, name, it)| last_values.entry(id).or_default().push((name, it)));
        for (id, Showing { audience, .. }) in removed {
            for (name, value) in last_values.get(id).into_iter().flatten() {
                self.packer.value(audience, *id, &Heading::Property(name), value);
            }
            self.take_away(audience, *id);
            self.lose(audience, *id);
        }
    }

    fn take_away(&mut self, from: &Audience, id: InstanceId) {
        self.packer.removed(&from.less(&self.uprooted), id);
        let later = Some(from.and(&self.uprooted)).filter(|it| !it.is_nobody());
        self.delta.lingering.removed.extend(later.map(|it| (id, it)));
    }

    fn lose(&mut self, losers: &Audience, id: InstanceId) {
        self.delta.lost.extend(among(&self.behind, losers).map(|viewer| (viewer, id)));
    }

    fn write(&mut self, to: &Audience, id: InstanceId, heading: &Heading<'a>, value: &Value) {
        self.packer.value(&to.less(&self.behind), id, heading, value);
        self.owe(to, id, heading, || value.clone());
    }

    /// Of a part that is there twice, the first counts. A rotation that is left out has not changed.
    fn poses(
        &mut self,
        grid: Grid,
        mut poses: Vec<(InstanceId, Vec3, Option<Quat>)>,
        shown: &mut Shown,
        gained: &FxHashMap<InstanceId, Audience>,
    ) {
        poses.sort_by_key(|(id, ..)| *id);
        poses.dedup_by_key(|(id, ..)| *id);
        for batch in poses.chunks(BATCH) {
            let showings = batch.iter().filter_map(|(id, ..)| shown.get(*id));
            warm(
                showings
                    .map(|it| (it.rotation, it.audience.members().map(|it| it.first().copied()))),
            );
            for &(id, position, rotation) in batch {
                if let Some(showing) = shown.get_mut(id) {
                    let pose = next_move(grid, position, rotation, showing);
                    self.pose(&keepers(gained, id, showing), id, pose);
                }
            }
        }
    }

    fn pose(&mut self, to: &Audience, id: InstanceId, pose: Move) {
        self.packer.pose(&to.less(&self.behind), id, pose);
        pose.position
            .inspect(|it| self.owe(to, id, &Heading::Property("position"), || Value::Vec3(*it)));
        pose.rotation
            .inspect(|it| self.owe(to, id, &Heading::Property("rotation"), || Value::Quat(*it)));
    }

    fn owe(&mut self, to: &Audience, id: InstanceId, heading: &Heading, value: impl Fn() -> Value) {
        let mut shared = None;
        for viewer in among(&self.behind, to) {
            let new =
                || Arc::new(Written { id, heading: heading.clone().into_owned(), value: value() });
            self.delta.owed.push((viewer, shared.get_or_insert_with(new).clone()));
        }
    }
}

/// Goes through whichever of the two lists its members, and has fewer.
fn among<'a>(behind: &'a Audience, to: &'a Audience) -> impl Iterator<Item = InstanceId> + 'a {
    let all = behind.members().unwrap_or_default();
    let (listed, other) =
        to.members().filter(|it| it.len() < all.len()).map_or((all, to), |it| (it, behind));
    listed.iter().copied().filter(|it| other.contains(*it))
}

/// The slots that refer to what somebody has gained or lost, each with those for whom it now reads otherwise.
fn rewrites(
    tree: &Tree,
    shown: &Shown,
    placements: &[Placement],
    removed: &[(InstanceId, Showing)],
) -> IndexMap<(InstanceId, Slot), Audience, FxBuildHasher> {
    let mut rewrites = IndexMap::<_, Audience, _>::default();
    let placed = placements.iter().map(|it| (it.id, &it.was_shown_to));
    for (id, was) in placed.chain(removed.iter().map(|(id, it)| (*id, &it.audience))) {
        let now = shown.to(id);
        for slot in tree.slots_referring_to(id).take_while(|_| was != now) {
            let concerned = rewrites.entry(slot).or_default();
            *concerned = concerned.or(&was.without(now)).or(&now.without(was));
        }
    }
    rewrites
}

/// What has changed of a part's pose on the grid. `showing` is brought up to that.
fn next_move(grid: Grid, position: Vec3, rotation: Option<Quat>, showing: &mut Showing) -> Move {
    let from = (showing.position, showing.rotation);
    (showing.position, showing.rotation) = (grid.snap(position), rotation.unwrap_or(from.1));
    Move {
        position: (from.0 != showing.position).then_some(position),
        rotation: rotation.filter(|it| *it != from.1 && Turn::snap(*it) != Turn::snap(from.1)),
        from: Some(from),
    }
}
