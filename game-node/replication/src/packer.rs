//! Packs changes into frames, one set for each audience, with each property's values in a column.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::LazyLock;

use bytes::Bytes;
use glam::{Quat, Vec3};
use indexmap::IndexMap;
use outrigger_proto as pb;
use outrigger_tree::{Access, Audience, Class, InstanceId, Node, Position, Value, codec};
use prost::Message;
use rustc_hash::FxBuildHasher;

use crate::poses::{Encoded, Grid, GridMove, Pose, PoseRun, Turn};

/// A parcel is closed once it passes this size, so with one more value it still fits a frame.
const PARCEL_BYTES: usize = 256 << 10;

/// The names that columns can give by number, in order.
pub static PROPERTIES: LazyLock<Vec<&str>> = LazyLock::new(|| {
    let sent =
        Class::all().flat_map(Class::properties).filter(|it| it.access != Access::ServerOnly);
    BTreeSet::from_iter(sent.map(|it| it.name).chain(["name"])).into_iter().collect()
});

/// Changes that are encoded once and shared by every player in the audience.
#[derive(Clone, Debug)]
pub struct Parcel {
    pub audience: Audience,
    /// An encoded `ServerFrame`. Protobuf merges messages that are joined end to end.
    pub bytes: Bytes,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Heading<'a> {
    Property(&'static str),
    Attribute(Cow<'a, str>),
}

/// A part's exact position and rotation, of which either may be unchanged.
#[derive(Clone, Copy, Default)]
pub struct Move {
    pub position: Option<Vec3>,
    pub rotation: Option<Quat>,
    /// The position and the rotation that the audience's were made from, if they all have the same.
    pub from: Option<(Vec3, Quat)>,
}

/// Which field of a column holds a value.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Packing {
    Numbers,
    Vec3s,
    Quats,
    Values,
}

#[derive(Default)]
struct Draft<'a> {
    /// The added instances, encoded as they come since there may be very many.
    added: Vec<u8>,
    frame: pb::ServerFrame,
    columns: IndexMap<(Heading<'a>, Packing), pb::Column, FxBuildHasher>,
    /// No less than the encoded size.
    bytes: usize,
}

pub struct Packer<'a> {
    /// With one, columns name their properties by number.
    grid: Option<Grid>,
    drafts: IndexMap<Audience, Box<Draft<'a>>, FxBuildHasher>,
    /// The poses for all but some players, and those for each of the rest.
    shared_runs: IndexMap<Audience, PoseRun, FxBuildHasher>,
    own_runs: IndexMap<InstanceId, PoseRun, FxBuildHasher>,
    parcels: Vec<Parcel>,
    /// Reused for each added instance, and for each pose.
    scratch: (Vec<pb::Added>, Encoded),
}

impl Heading<'_> {
    pub fn into_owned(self) -> Heading<'static> {
        match self {
            Self::Property(name) => Heading::Property(name),
            Self::Attribute(name) => Heading::Attribute(name.into_owned().into()),
        }
    }

    pub fn name(&self) -> &str {
        match self {
            Self::Property(name) => name,
            Self::Attribute(name) => name,
        }
    }
}

impl<'a> Packer<'a> {
    pub fn new(grid: Option<Grid>) -> Self {
        let (drafts, shared_runs, own_runs, parcels) = Default::default();
        Self { grid, drafts, shared_runs, own_runs, parcels, scratch: (Vec::new(), Encoded::new()) }
    }

    pub fn added(&mut self, to: &Audience, id: InstanceId, node: &Node, position: Position) {
        let mut frame =
            pb::ServerFrame { added: std::mem::take(&mut self.scratch.0), ..Default::default() };
        frame.added.resize_with(1, Default::default);
        let added = &mut frame.added[0];
        (added.id, added.parent) = (id.0, position.parent.0);
        added.order = if position.order == id.0 { 0 } else { position.order };
        node.class().name().clone_into(&mut added.class_name);
        node.name().clone_into(&mut added.name);
        self.edit(to, |draft| {
            draft.bytes += node.name().len();
            frame.encode_raw(&mut draft.added);
        });
        self.scratch.0 = frame.added;
    }

    pub fn moved(&mut self, to: &Audience, id: InstanceId, position: Position) {
        let moved = pb::Moved { id: id.0, parent: position.parent.0, order: position.order };
        self.edit(to, |draft| draft.frame.moved.push(moved));
    }

    pub fn removed(&mut self, to: &Audience, id: InstanceId) {
        self.edit(to, |draft| draft.frame.removed.push(id.0));
    }

    pub fn out_of_range(&mut self, to: &Audience, id: InstanceId) {
        self.edit(to, |draft| draft.frame.out_of_range.push(id.0));
    }

    pub fn value(&mut self, to: &Audience, id: InstanceId, heading: &Heading<'a>, value: &Value) {
        let packing = match value {
            Value::Number(_) => Packing::Numbers,
            Value::Vec3(_) => Packing::Vec3s,
            Value::Quat(_) => Packing::Quats,
            _ => Packing::Values,
        };
        let has_numbers = self.grid.is_some();
        self.edit(to, |draft| {
            let column = draft.columns.entry((heading.clone(), packing)).or_insert_with(|| {
                let (name, attribute) = (heading.name(), matches!(heading, Heading::Attribute(_)));
                draft.bytes += name.len();
                match (has_numbers && !attribute).then(|| PROPERTIES.binary_search(&name)) {
                    Some(Ok(index)) => {
                        pb::Column { property: index as u32 + 1, ..Default::default() }
                    }
                    _ => pb::Column { name: name.to_owned(), attribute, ..Default::default() },
                }
            });
            column.instances.push(id.0);
            match value {
                Value::Number(number) => column.numbers.push(*number),
                Value::Vec3(vector) => column.vec3s.extend(vector.to_array()),
                Value::Quat(quat) => column.quats.extend(quat.to_array()),
                _ => {
                    let wire = codec::to_wire(value);
                    draft.bytes += wire.encoded_len();
                    column.values.push(wire);
                }
            }
        });
    }

    /// Call it in the order of the ids. What has no place on the grid goes in a column.
    pub fn pose(&mut self, to: &Audience, id: InstanceId, Move { position, from, rotation }: Move) {
        let steps = |position| self.grid?.steps(position);
        let place = position.and_then(steps).map(|at| match from.and_then(|it| steps(it.0)) {
            Some(from) => GridMove::By(at - from),
            None => GridMove::At(at),
        });
        let turn = rotation.filter(|_| self.grid.is_some()).and_then(Turn::of);
        let turn = turn.map(|it| it.since(from.and_then(|it| Turn::of(it.1))));
        if let Some(position) = position.filter(|_| place.is_none()) {
            self.value(to, id, &Heading::Property("position"), &Value::Vec3(position));
        }
        if let Some(rotation) = rotation.filter(|_| turn.is_none()) {
            self.value(to, id, &Heading::Property("rotation"), &Value::Quat(rotation));
        }
        if place.is_none() && turn.is_none() {
            return;
        }
        let Self { shared_runs, own_runs, parcels, scratch: (_, encoded), .. } = self;
        encoded.set(Pose { place, turn });
        let mut push = |run: &mut PoseRun, audience: &dyn Fn() -> Audience| {
            run.push(id, encoded);
            if run.bytes.len() >= PARCEL_BYTES {
                parcels.push(close_run(audience(), std::mem::take(run)));
            }
        };
        match to.members() {
            Some(players) => {
                players.iter().for_each(|it| {
                    push(own_runs.entry(*it).or_insert_with(PoseRun::roomy), &|| {
                        Audience::only([*it])
                    })
                });
            }
            None => push(shared_runs.entry(to.clone()).or_default(), &|| to.clone()),
        }
    }

    pub fn finish(mut self) -> Vec<Parcel> {
        let open = self.drafts.into_iter().filter(|(_, draft)| draft.bytes > 0);
        self.parcels.extend(open.map(|(audience, draft)| draft.close(audience)));
        let own = self.own_runs.into_iter().map(|(player, run)| (Audience::only([player]), run));
        let runs = self.shared_runs.into_iter().chain(own).filter(|(_, run)| !run.bytes.is_empty());
        self.parcels.extend(runs.map(|(audience, run)| close_run(audience, run)));
        self.parcels
    }

    fn edit(&mut self, to: &Audience, change: impl FnOnce(&mut Draft<'a>)) {
        /// Room for an entry's ids, tags, class name and packed value.
        const ENTRY_BYTES: usize = 64;
        if to.is_nobody() {
            return;
        }
        let draft = self.drafts.entry(to.clone()).or_default();
        draft.bytes += ENTRY_BYTES;
        change(draft);
        if draft.bytes >= PARCEL_BYTES {
            self.parcels.push(std::mem::take(draft).close(to.clone()));
        }
    }
}

impl Draft<'_> {
    fn close(mut self, audience: Audience) -> Parcel {
        self.frame.columns = self.columns.into_values().collect();
        self.added.reserve_exact(self.frame.encoded_len());
        self.frame.encode_raw(&mut self.added);
        Parcel { audience, bytes: self.added.into_boxed_slice().into() }
    }
}

fn close_run(audience: Audience, run: PoseRun) -> Parcel {
    let frame = pb::ServerFrame { poses: vec![run.bytes.into()], ..Default::default() };
    Parcel { audience, bytes: frame.encode_to_vec().into() }
}
