//! Values as bytes, and the limits on what may cross between a server and a client.

use bytes::Bytes;
use glam::{DVec2, DVec4, Quat, Vec3};
use outrigger_proto as pb;
use pb::value::Kind as Wire;
use prost::Message;

use crate::{CFrame, Color, InstanceId, UDim2, Value};

pub const MAX_ARGUMENTS: usize = 16;
/// Tables within tables. A table that holds no other is one level.
pub const MAX_LEVELS: usize = 8;
/// Counts every argument and every table entry.
pub const MAX_VALUES: usize = 256;
/// What a remote's `maxValues` can raise that to.
pub const MOST_VALUES: usize = 65_536;
const MAX_BYTES_TO_SERVER: usize = 32 << 10;
pub const MAX_BYTES_TO_CLIENT: usize = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    ToServer,
    ToClient,
}

impl Direction {
    pub fn max_bytes(self) -> usize {
        match self {
            Self::ToServer => MAX_BYTES_TO_SERVER,
            Self::ToClient => MAX_BYTES_TO_CLIENT,
        }
    }
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum CodecError {
    #[error("too many arguments: the limit is {MAX_ARGUMENTS}")]
    TooManyArguments,
    #[error("tables are nested too deep: the limit is {MAX_LEVELS} levels")]
    TooDeep,
    #[error("too many values: the limit is {0}")]
    TooManyValues(usize),
    #[error("too large: the limit is {}", match .0 {
        Direction::ToServer => "32 KB to the server",
        Direction::ToClient => "1 MB to a client",
    })]
    TooLarge(Direction),
    #[error("NaN and infinity cannot be sent to the server")]
    NotFinite,
    #[error("a list has a hole")]
    Hole,
    #[error("the arguments are malformed")]
    Malformed(#[from] prost::DecodeError),
}

/// Encodes arguments as a `Values` message.
pub fn encode(values: &[Value]) -> Bytes {
    pb::Values { values: values.iter().map(to_wire).collect() }.encode_to_vec().into()
}

/// As [`decode_within`], with as many values as any remote could allow.
pub fn decode(bytes: Bytes, direction: Direction) -> Result<Vec<Value>, CodecError> {
    decode_within(bytes, direction, MOST_VALUES)
}

/// Decodes arguments from a peer that may ignore every limit. Each level of tables is decoded only
/// once those around it have passed.
pub fn decode_within(
    bytes: Bytes,
    direction: Direction,
    max_values: usize,
) -> Result<Vec<Value>, CodecError> {
    if bytes.len() > direction.max_bytes() {
        return Err(CodecError::TooLarge(direction));
    }
    let values = pb::Values::decode(bytes)?.values;
    if values.len() > MAX_ARGUMENTS {
        return Err(CodecError::TooManyArguments);
    }
    let mut decoder = Decoder { direction, values: 0, max_values };
    values.into_iter().map(|value| decoder.value(value, 0)).collect()
}

/// Decodes one value of a server's tree.
pub(crate) fn from_wire(value: pb::Value) -> Result<Value, CodecError> {
    Decoder { direction: Direction::ToClient, values: 0, max_values: MAX_VALUES }.value(value, 0)
}

pub fn to_wire(value: &Value) -> pb::Value {
    let vec3 = |v: Vec3| pb::Vec3 { x: v.x, y: v.y, z: v.z };
    let quat = |q: Quat| pb::Quat { x: q.x, y: q.y, z: q.z, w: q.w };
    let kind = match value {
        Value::Nil => return pb::Value { kind: None },
        Value::Bool(flag) => Wire::Flag(*flag),
        Value::Number(number) => Wire::Number(*number),
        Value::Text(text) => Wire::Text(text.clone()),
        Value::Buffer(bytes) => Wire::Buffer(bytes.clone().into()),
        Value::Vec2(v) => Wire::Vec2(pb::Vec2 { x: v.x, y: v.y }),
        Value::Vec3(v) => Wire::Vec3(vec3(*v)),
        Value::Vec4(v) => Wire::Vec4(pb::Vec4 { x: v.x, y: v.y, z: v.z, w: v.w }),
        Value::Quat(q) => Wire::Quat(quat(*q)),
        Value::CFrame(frame) => Wire::Cframe(pb::CFrame {
            position: Some(vec3(frame.position)),
            rotation: Some(quat(frame.rotation)),
        }),
        Value::Color(Color(c)) => Wire::Color(pb::Color { r: c.x, g: c.y, b: c.z, a: c.w }),
        Value::UDim2(UDim2(u)) => {
            Wire::Udim2(pb::UDim2 { x_scale: u.x, x_offset: u.y, y_scale: u.z, y_offset: u.w })
        }
        Value::Instance(id) => Wire::Instance(id.0),
        Value::Player(id) => Wire::Player(id.0),
        Value::List(items) => Wire::List(encode(items)),
        Value::Table(entries) => {
            let entries = entries.iter().map(|(key, item)| (key.clone(), to_wire(item))).collect();
            Wire::Table(pb::Table { entries }.encode_to_vec().into())
        }
    };
    pb::Value { kind: Some(kind) }
}

struct Decoder {
    direction: Direction,
    values: usize,
    max_values: usize,
}

impl Decoder {
    /// `level` is the number of tables around `wire`.
    fn value(&mut self, wire: pb::Value, level: usize) -> Result<Value, CodecError> {
        self.values += 1;
        if self.values > self.max_values {
            return Err(CodecError::TooManyValues(self.max_values));
        }
        let value = match wire.kind {
            None => Value::Nil,
            Some(Wire::List(_) | Wire::Table(_)) if level == MAX_LEVELS => {
                return Err(CodecError::TooDeep);
            }
            Some(kind) => self.kind(kind, level)?,
        };
        if self.direction == Direction::ToServer && !value.is_finite() {
            return Err(CodecError::NotFinite);
        }
        Ok(value)
    }

    fn kind(&mut self, kind: Wire, level: usize) -> Result<Value, CodecError> {
        let vec3 = |v: pb::Vec3| Vec3::new(v.x, v.y, v.z);
        let quat = |q: pb::Quat| Quat::from_xyzw(q.x, q.y, q.z, q.w);
        Ok(match kind {
            Wire::Flag(flag) => Value::Bool(flag),
            Wire::Number(number) => Value::Number(number),
            Wire::Text(text) => Value::Text(text),
            Wire::Buffer(bytes) => Value::Buffer(bytes.into()),
            Wire::Vec2(v) => Value::Vec2(DVec2::new(v.x, v.y)),
            Wire::Vec3(v) => Value::Vec3(vec3(v)),
            Wire::Vec4(v) => Value::Vec4(DVec4::new(v.x, v.y, v.z, v.w)),
            Wire::Quat(q) => Value::Quat(quat(q)),
            Wire::Cframe(frame) => Value::CFrame(CFrame {
                position: frame.position.map_or(Vec3::ZERO, vec3),
                rotation: frame.rotation.map_or(Quat::IDENTITY, quat),
            }),
            Wire::Color(c) => Value::Color(Color(DVec4::new(c.r, c.g, c.b, c.a))),
            Wire::Udim2(u) => {
                Value::UDim2(UDim2(DVec4::new(u.x_scale, u.x_offset, u.y_scale, u.y_offset)))
            }
            Wire::Instance(id) => Value::Instance(InstanceId(id)),
            Wire::Player(id) => Value::Player(InstanceId(id)),
            Wire::List(bytes) => {
                let items = pb::Values::decode(bytes)?.values;
                if self.direction == Direction::ToServer && items.iter().any(|it| it.kind.is_none())
                {
                    return Err(CodecError::Hole);
                }
                let items = items.into_iter();
                Value::List(
                    items.map(|item| self.value(item, level + 1)).collect::<Result<_, _>>()?,
                )
            }
            Wire::Table(bytes) => {
                let entries = pb::Table::decode(bytes)?.entries.into_iter();
                let entries = entries.map(|(key, item)| Ok((key, self.value(item, level + 1)?)));
                Value::Table(entries.collect::<Result<_, CodecError>>()?)
            }
        })
    }
}
