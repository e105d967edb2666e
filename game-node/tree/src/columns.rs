//! Packs changes into frames, one set for each audience, with each property's values in a column.

use bytes::Bytes;
use glam::{Quat, Vec3};
use indexmap::IndexMap;
use outrigger_proto as pb;
use prost::Message;
use rustc_hash::FxBuildHasher;

use crate::node::Position;
use crate::{Audience, InstanceId, Node, TreeError, Value, codec};

/// A parcel is closed once it passes this size, so with one more value it still fits a frame.
const PARCEL_BYTES: usize = 256 << 10;

/// Changes that are encoded once and shared by every player in the audience.
#[derive(Clone, Debug)]
pub struct Parcel {
    pub audience: Audience,
    /// An encoded `ServerFrame`. Protobuf merges messages that are joined end to end.
    pub bytes: Bytes,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Heading<'a> {
    Property(&'a str),
    Attribute(&'a str),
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

#[derive(Default)]
pub(crate) struct Packer<'a> {
    drafts: IndexMap<Audience, Draft<'a>, FxBuildHasher>,
    parcels: Vec<Parcel>,
    /// Reused for each added instance.
    scratch: Vec<pb::Added>,
}

impl<'a> Packer<'a> {
    pub fn added(&mut self, to: &Audience, id: InstanceId, node: &Node, position: Position) {
        let mut frame =
            pb::ServerFrame { added: std::mem::take(&mut self.scratch), ..Default::default() };
        frame.added.resize_with(1, Default::default);
        let added = &mut frame.added[0];
        (added.id, added.parent) = (id.0, position.parent.0);
        added.order = if position.order == id.0 { 0 } else { position.order };
        node.class.name().clone_into(&mut added.class_name);
        added.name.clone_from(&node.name);
        self.edit(to, |draft| {
            draft.bytes += node.name.len();
            frame.encode_raw(&mut draft.added);
        });
        self.scratch = frame.added;
    }

    pub fn moved(&mut self, to: &Audience, id: InstanceId, position: Position) {
        let moved = pb::Moved { id: id.0, parent: position.parent.0, order: position.order };
        self.edit(to, |draft| draft.frame.moved.push(moved));
    }

    pub fn removed(&mut self, to: &Audience, id: InstanceId) {
        self.edit(to, |draft| draft.frame.removed.push(id.0));
    }

    pub fn value(&mut self, to: &Audience, id: InstanceId, heading: Heading<'a>, value: &Value) {
        let packing = match value {
            Value::Number(_) => Packing::Numbers,
            Value::Vec3(_) => Packing::Vec3s,
            Value::Quat(_) => Packing::Quats,
            _ => Packing::Values,
        };
        self.edit(to, |draft| {
            let column = draft.columns.entry((heading, packing)).or_insert_with(|| {
                let (Heading::Property(name) | Heading::Attribute(name)) = heading;
                draft.bytes += name.len();
                let attribute = matches!(heading, Heading::Attribute(_));
                pb::Column { name: name.to_owned(), attribute, ..Default::default() }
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

    pub fn finish(mut self) -> Vec<Parcel> {
        let open = self.drafts.into_iter().filter(|(_, draft)| draft.bytes > 0);
        self.parcels.extend(open.map(|(audience, draft)| draft.close(audience)));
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
        self.added.extend(self.frame.encode_to_vec());
        Parcel { audience, bytes: self.added.into_boxed_slice().into() }
    }
}

/// Takes the values out of a column, one for each of its instances.
pub(crate) fn unpack(column: &mut pb::Column) -> Result<Vec<Value>, TreeError> {
    let mut values = Vec::from_iter(column.numbers.iter().copied().map(Value::Number));
    values.extend(column.vec3s.chunks_exact(3).map(|xyz| Value::Vec3(Vec3::from_slice(xyz))));
    values.extend(column.quats.chunks_exact(4).map(|xyzw| Value::Quat(Quat::from_slice(xyzw))));
    for wire in column.values.drain(..) {
        values.push(codec::from_wire(wire).map_err(|_| TreeError::BadChanges("a bad value"))?);
    }
    if values.len() != column.instances.len() {
        return Err(TreeError::BadChanges("a column has more or fewer values than instances"));
    }
    Ok(values)
}
