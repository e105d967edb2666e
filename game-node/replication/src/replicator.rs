//! One server's viewers, and what each has been sent.
//!
//! Whatever several players get is encoded once, and their frames share the bytes.

use std::collections::BTreeMap;

use glam::Vec3;
use outrigger_proto as pb;
use outrigger_tree::{Audience, InstanceId, Tree, Value, warm};
use prost::Message;
use rustc_hash::FxHashSet;

use crate::backlog::Backlog;
use crate::delta::{Delta, Lingering, Round};
use crate::digest::digests;
use crate::frames::{Fragment, Stamp, TickFrames};
use crate::outgoing::Outgoing;
use crate::packer::{PROPERTIES, Packer, Parcel};
use crate::pages::{PAGES_PER_TICK, Pages};
use crate::poses::Grid;
use crate::ranges::{Focus, Ranges};
use crate::shown::{SHOWN_BYTES, Shown, views};
use crate::source::Source;
use crate::space::{INDEX_BYTES, Space};
use crate::viewer::{Room, Viewer, seal};

/// For a place that is not streamed.
const CELL_SIZE: f32 = 32.0;
/// How far up from an instance a part is looked for, to tell how near it is.
const NEARBY_LEVELS: usize = 8;

#[derive(Clone, Copy, Debug, Default)]
pub struct Settings {
    pub stream_radius: Option<f32>,
    pub position_precision: Option<f64>,
}

/// Each player's updates, in order.
pub type Updates = Vec<(InstanceId, TickFrames)>;

pub struct Replicator {
    settings: Settings,
    viewers: BTreeMap<InstanceId, Viewer>,
    shown: Shown,
    /// How many instances the tree had at the last delta.
    counted: usize,
    pages: Pages,
    /// It is built when it is first needed.
    space: Space,
    is_indexed: bool,
    /// Whether a range may have changed in a way that the tree's journal no longer shows, or never did.
    is_stale: bool,
    ranges: Option<Ranges>,
    lingering: Lingering,
}

impl Settings {
    /// What a welcome says of these.
    pub fn describe(self) -> pb::Welcome {
        let properties = self.position_precision.iter().flat_map(|_| &*PROPERTIES);
        pb::Welcome {
            stream_radius: self.stream_radius.unwrap_or_default(),
            position_precision: self.position_precision.unwrap_or_default(),
            properties: properties.map(|it| (*it).to_owned()).collect(),
            ..Default::default()
        }
    }
}

impl Replicator {
    pub fn new(settings: Settings) -> Self {
        Self {
            settings,
            viewers: BTreeMap::new(),
            shown: Shown::new(),
            counted: 0,
            pages: Pages::new(),
            space: Space::new(settings.stream_radius.map_or(CELL_SIZE, |radius| radius / 2.0)),
            is_indexed: settings.stream_radius.is_some(),
            is_stale: false,
            ranges: settings.stream_radius.map(Ranges::new),
            lingering: Lingering::default(),
        }
    }

    /// About how many bytes it takes on the game's account, or will once it has heard of the tree's new
    /// instances. Backlogs have bounds of their own.
    pub fn size(&self, tree: &Tree) -> usize {
        let each = SHOWN_BYTES + if self.is_indexed { INDEX_BYTES } else { 0 };
        each * tree.count().saturating_sub(self.counted)
            + self.shown.size()
            + self.space.size()
            + self.ranges.as_ref().map_or(0, Ranges::size)
    }

    pub fn viewers(&self) -> impl Iterator<Item = InstanceId> {
        self.viewers.keys().copied()
    }

    pub fn has_viewer(&self, player: InstanceId) -> bool {
        self.viewers.contains_key(&player)
    }

    /// They get nothing until [`Replicator::welcome`], and no message to everyone from before the serial.
    pub fn add_viewer(&mut self, player: InstanceId, serial: u64) {
        self.viewers.insert(player, Viewer { joined_at: Some(serial), ..Viewer::default() });
    }

    /// Gives all that was waiting for them.
    pub fn remove_viewer(&mut self, tree: &Tree, player: InstanceId, stamp: Stamp) -> Updates {
        self.set_room(player, Room::Plenty);
        let updates = self.release(tree, &Audience::only([player]), stamp);
        self.forget(player);
        updates
    }

    pub fn set_room(&mut self, player: InstanceId, room: Room) {
        if let Some(viewer) = self.viewers.get_mut(&player).filter(|it| it.joined_at.is_none()) {
            viewer.room = room;
            if room != Room::Plenty {
                viewer.backlog.get_or_insert_default();
            }
        }
    }

    /// Gives up the viewers who are too far behind, and gives who they were. If the backlogs together take
    /// over `most_bytes`, the largest go too.
    pub fn remove_overflowed(&mut self, most_bytes: usize) -> Vec<InstanceId> {
        let backlogs =
            self.viewers.iter().filter_map(|(player, it)| Some((it.backlog.as_deref()?, *player)));
        let mut sizes =
            Vec::from_iter(backlogs.map(|(it, player)| (it.has_overflowed(), it.size(), player)));
        sizes.sort_unstable();
        let mut total = 0;
        sizes.retain(|(has_overflowed, size, _)| {
            total += size;
            *has_overflowed || total > most_bytes
        });
        sizes.into_iter().map(|(.., player)| player).inspect(|it| self.forget(*it)).collect()
    }

    /// Whether [`Replicator::share_changes`] may have anything to share.
    pub fn has_changes(&self, tree: &Tree) -> bool {
        tree.has_changes() || (self.ranges.is_some() && (self.is_stale || tree.has_space_changes()))
    }

    /// Hears that a viewer's focus has been changed.
    pub fn refocus(&mut self) {
        self.is_stale = true;
    }

    /// Whether there is an index of the parts. Otherwise [`Replicator::near`] builds one, which is then kept up.
    pub fn is_indexed(&self) -> bool {
        self.is_indexed
    }

    /// The parts within `radius` of `centre`, nearest first.
    pub fn near(
        &mut self,
        tree: &mut Tree,
        centre: Vec3,
        radius: f32,
        only_bodies: bool,
    ) -> Vec<InstanceId> {
        self.is_indexed = true;
        self.is_stale |= tree.has_space_changes();
        self.space.catch_up(tree);
        let mut found = Vec::new();
        self.space.cells().visit(centre, radius, |entry, square| {
            found.extend((entry.is_body || !only_bodies).then_some((square, entry.id)));
        });
        found.sort_unstable_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
        found.into_iter().map(|(_, id)| id).collect()
    }

    /// The players who have `id`, as of the last changes that were shared out.
    pub fn shown_to(&self, id: InstanceId) -> Audience {
        let shown = self.shown.to(id);
        self.lingering
            .out_of_range
            .get(&id)
            .map_or_else(|| shown.clone(), |others| shown.or(others))
    }

    /// Splits `audience` by which references in a message's `value` its players can follow.
    pub fn views(&self, audience: &Audience, value: &Value) -> Vec<(Audience, Value)> {
        views(audience, value, |id| self.shown_to(id))
    }

    /// Shares out the tree's changes, as an update of their own. Returns how many bytes they take.
    ///
    /// `remotes` have messages waiting. Whoever would lose one to distance keeps it, without its changes,
    /// until [`Replicator::share_departures`].
    pub fn share_changes(
        &mut self,
        tree: &mut Tree,
        stamp: Stamp,
        remotes: &FxHashSet<InstanceId>,
        focus: impl Fn(&Tree, InstanceId) -> Focus,
    ) -> usize {
        let delta = self.take_delta(tree, false, remotes, focus);
        self.share(delta, stamp)
    }

    /// Takes away what was kept for the messages. Call it once they have been shared.
    pub fn share_departures(&mut self, stamp: Stamp) {
        let mut packer = Packer::new(self.grid());
        let Lingering { out_of_range, removed } = std::mem::take(&mut self.lingering);
        out_of_range.iter().for_each(|(id, from)| packer.out_of_range(from, *id));
        removed.iter().for_each(|(id, from)| packer.removed(from, *id));
        self.share(Delta { parcels: packer.finish(), ..Delta::default() }, stamp);
    }

    fn share(&mut self, delta: Delta, stamp: Stamp) -> usize {
        let Delta { parcels, gained, lost, owed, lingering } = delta;
        self.lingering.out_of_range.extend(lingering.out_of_range);
        self.lingering.removed.extend(lingering.removed);
        if !parcels.is_empty() {
            seal(&mut Vec::from_iter(self.viewers.values_mut()), stamp);
        }
        let (mut structure, size) =
            (BTreeMap::<_, (Vec<_>, Vec<_>)>::new(), parcels.iter().map(|it| it.bytes.len()).sum());
        for Parcel { audience, bytes } in parcels {
            let fragment = Fragment::reliable(bytes);
            for_each(&mut self.viewers, &audience, |player, viewer| match viewer {
                Viewer { joined_at: Some(_), .. } => {}
                Viewer { backlog: Some(_), .. } => {
                    structure.entry(player).or_default().0.push(fragment.clone())
                }
                Viewer { frames, .. } => frames.push(fragment.clone()),
            });
        }
        lost.into_iter().for_each(|(player, id)| _ = self.backlog(player).map(|it| it.lose(id)));
        gained.into_iter().for_each(|(player, id)| structure.entry(player).or_default().1.push(id));
        for (player, (fragments, added)) in structure {
            if let Some(backlog) = self.backlog(player) {
                backlog.push_structure(fragments, added);
            }
        }
        owed.into_iter()
            .for_each(|(player, value)| _ = self.backlog(player).map(|it| it.owe(value)));
        size
    }

    /// Gives each new viewer their `greeting`, and then all that they may see. Call it right after
    /// [`Replicator::share_changes`].
    pub fn welcome(
        &mut self,
        tree: &mut Tree,
        greeting: impl Fn(InstanceId) -> Vec<Fragment>,
        focus: impl Fn(&Tree, InstanceId) -> Focus,
    ) {
        let joiners = Audience::only(
            self.viewers.iter().filter(|(_, it)| it.joined_at.is_some()).map(|(id, _)| *id),
        );
        if joiners.is_nobody() {
            return;
        }
        for_each(&mut self.viewers, &joiners, |player, viewer| {
            greeting(player).into_iter().for_each(|it| viewer.frames.push(it));
        });
        let source = Source { shown: &self.shown, grid: self.grid() };
        let mut parcels = self.pages.snapshot(tree, source, &joiners);
        // What is near them comes as it would to anybody who had just got there.
        if self.ranges.is_some() {
            parcels.extend(self.take_delta(tree, true, &FxHashSet::default(), focus).parcels);
        }
        for Parcel { audience, bytes } in parcels {
            let fragment = Fragment::reliable(bytes);
            for_each(&mut self.viewers, &audience.and(&joiners), |_, viewer| {
                viewer.frames.push(fragment.clone())
            });
        }
    }

    /// Adds a message, or anything else that must follow the changes so far. One that is to everyone has
    /// its serial. Returns how many viewers are too far behind to be sent it, if it is unreliable.
    pub fn share_message(
        &mut self,
        audience: &Audience,
        fragment: &Fragment,
        serial: Option<u64>,
    ) -> u64 {
        let mut dropped = 0;
        for_each(&mut self.viewers, audience, |_, viewer| {
            if viewer.joined_at.zip(serial).is_none_or(|(since, serial)| serial >= since) {
                dropped += u64::from(!viewer.push_message(fragment));
            }
        });
        dropped
    }

    /// Tells each viewer who is not behind what their mirror's digest should be. Call it right after
    /// [`Replicator::share_departures`].
    pub fn share_digests(&mut self, tree: &Tree) {
        let source = Source { shown: &self.shown, grid: self.grid() };
        let near = |id| self.ranges.as_ref()?.of(&self.space, id);
        let all = digests(tree, source, near, self.viewers());
        for (viewer, digest) in
            self.viewers.values_mut().zip(all).filter(|(it, _)| it.backlog.is_none())
        {
            let frame = pb::ServerFrame { digest: Some(digest), ..Default::default() };
            viewer.frames.push(Fragment::reliable(frame.encode_to_vec()));
        }
    }

    /// Gives out what these viewers have waiting, as far as their links have room.
    pub fn release(&mut self, tree: &Tree, players: &Audience, stamp: Stamp) -> Updates {
        let (grid, mut updates) = (self.grid(), Updates::new());
        let mut chosen: Vec<_> = match players.members() {
            Some([player]) => self.viewers.range_mut(player..=player).collect(),
            _ => self.viewers.iter_mut().filter(|(player, _)| players.contains(**player)).collect(),
        };
        TickFrames::complete(&mut chosen, stamp, |(_, viewer)| &mut viewer.frames);
        for (&player, Viewer { joined_at, sealed, frames, sight, room, backlog }) in chosen {
            let last = Some(std::mem::take(frames)).filter(|it| !it.is_empty());
            updates.extend(std::mem::take(sealed).into_iter().chain(last).map(|it| (player, it)));
            *joined_at = None;
            let Some(waiting) = backlog else { continue };
            let distance = |id| {
                let location =
                    tree.lineage(id).take(NEARBY_LEVELS).find_map(|it| tree.get(it)?.location());
                let apart = location.zip(sight.centre()).map_or(0.0, |(a, b)| a.distance(b));
                if apart.is_finite() { 1.0 + apart } else { f32::MAX }
            };
            let mut out = Outgoing::new(
                if let Room::Bytes(bytes) = *room { bytes } else { usize::MAX },
                stamp,
                grid,
            );
            waiting.release(&mut out, distance);
            match room {
                Room::Bytes(bytes) => *bytes = out.room,
                Room::Plenty => *backlog = None,
            }
            updates.extend(out.finish().into_iter().map(|it| (player, it)));
        }
        updates
    }

    /// Does a tick's share of the next joiner's work. Call it right after [`Replicator::share_changes`].
    pub fn prepare_snapshot(&mut self, tree: &Tree) {
        let source = Source { shown: &self.shown, grid: self.grid() };
        self.pages.encode(tree, source, PAGES_PER_TICK);
    }

    /// Whether a viewer could be welcomed now without holding up a tick.
    pub fn is_snapshot_cheap(&self) -> bool {
        self.pages.is_cheap()
    }

    /// The bytes of snapshots that are still on their way, and that no new joiner could share.
    pub fn outdated_snapshot_bytes(&self) -> usize {
        self.pages.outdated_bytes()
    }

    fn forget(&mut self, player: InstanceId) {
        if let Some((mut viewer, ranges)) = self.viewers.remove(&player).zip(self.ranges.as_mut()) {
            ranges.forget(player, &mut viewer.sight);
        }
    }

    fn grid(&self) -> Option<Grid> {
        self.settings.position_precision.map(Grid)
    }

    fn backlog(&mut self, player: InstanceId) -> Option<&mut Backlog> {
        self.viewers.get_mut(&player)?.backlog.as_deref_mut()
    }

    /// Only the ranges of the joiners are looked at, or else only those of the others.
    fn take_delta(
        &mut self,
        tree: &mut Tree,
        of_joiners: bool,
        remotes: &FxHashSet<InstanceId>,
        focus: impl Fn(&Tree, InstanceId) -> Focus,
    ) -> Delta {
        let (grid, changes) = (self.grid(), tree.take_changes());
        (self.is_stale, self.counted) = (false, tree.count());
        let Self { viewers, shown, pages, space, is_indexed, ranges, .. } = self;
        is_indexed.then(|| space.catch_up(tree));
        if !of_joiners {
            let motion = space.take_motion();
            ranges.iter_mut().for_each(|it| it.begin_round(&motion));
        }
        let (mut pending, mut behind) = (std::mem::take(&mut space.regrouped), Vec::new());
        for (&player, viewer) in
            viewers.iter_mut().filter(|(_, it)| it.joined_at.is_some() == of_joiners)
        {
            behind.extend(viewer.backlog.as_ref().map(|_| player));
            let may_gain = !viewer.backlog.as_ref().is_some_and(|it| it.is_busy());
            match ranges {
                Some(ranges) => ranges.look(
                    (tree, space),
                    player,
                    &mut viewer.sight,
                    focus(tree, player),
                    may_gain,
                ),
                None if viewer.backlog.is_some() => viewer.sight.set_focus(focus(tree, player)),
                None => {}
            }
        }
        match ranges {
            Some(ranges) => {
                let settled = ranges.settle();
                warm(settled.iter().map(|id| space.is_streamed(*id)));
                warm(settled.iter().map(|id| shown.to(*id).is_nobody()));
                warm(settled.iter().map(|id| tree.get(*id)?.rotation()));
                pending.extend(settled);
            }
            None => pending.clear(),
        }
        pending.extend(changes.moved.keys().rev());
        let placements = shown.update(tree, pending, |id| ranges.as_ref()?.of(space, id));
        Round { tree, shown, pages, grid, behind: Audience::only(behind), remotes }
            .run(&changes, &placements)
    }
}

fn for_each(
    viewers: &mut BTreeMap<InstanceId, Viewer>,
    audience: &Audience,
    mut visit: impl FnMut(InstanceId, &mut Viewer),
) {
    match audience.members() {
        Some(players) => {
            players.iter().for_each(|it| _ = viewers.get_mut(it).map(|viewer| visit(*it, viewer)))
        }
        None => viewers
            .iter_mut()
            .filter(|(it, _)| audience.contains(**it))
            .for_each(|(it, viewer)| visit(*it, viewer)),
    }
}
