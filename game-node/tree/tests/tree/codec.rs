//! Each limit on what may cross, at its edge, as a receiver checks it.

use std::collections::BTreeMap;

use bytes::Bytes;
use glam::{DVec2, DVec4, Quat, Vec3};
use outrigger_tree::codec::Direction::{ToClient, ToServer};
use outrigger_tree::codec::{CodecError, Direction, decode, encode};
use outrigger_tree::{CFrame, Color, InstanceId, UDim2, Value};

fn cross(values: &[Value], direction: Direction) -> Result<(), CodecError> {
    decode(encode(values), direction).map(|arrived| assert!(arrived == values))
}

fn table(value: Value) -> Value {
    Value::Table(BTreeMap::from([("key".to_owned(), value)]))
}

fn numeric(n: f64) -> Vec<Value> {
    let (vec3, vec4) = (Vec3::new(1.0, 2.0, n as f32), DVec4::new(1.0, 2.0, 3.0, n));
    let quat = Quat::from_xyzw(0.0, 1.0, 2.0, n as f32);
    vec![
        Value::Number(n),
        Value::Vec2(DVec2::new(1.0, n)),
        Value::Vec3(vec3),
        Value::Vec4(vec4),
        Value::Quat(quat),
        Value::CFrame(CFrame { position: vec3, rotation: Quat::IDENTITY }),
        Value::CFrame(CFrame { position: Vec3::ZERO, rotation: quat }),
        Value::Color(Color(vec4)),
        Value::UDim2(UDim2(vec4)),
    ]
}

#[test]
fn every_kind_arrives_as_it_left() {
    let mut values = numeric(0.1);
    values.extend([Value::Nil, Value::Bool(false), Value::Text("é\0".into())]);
    values.extend([Value::Buffer(vec![0xff]), Value::List(vec![])]);
    values.extend([Value::Instance(InstanceId(7)), table(Value::Player(InstanceId(8)))]);
    assert_eq!(cross(&values, ToServer), Ok(()));
}

#[test]
fn a_server_refuses_nan_and_infinity_at_any_depth() {
    for value in [f64::NAN, f64::INFINITY, f64::NEG_INFINITY].into_iter().flat_map(numeric) {
        let nested = [Value::List(vec![table(value)])];
        assert_eq!(cross(&nested, ToServer), Err(CodecError::NotFinite));
        assert!(decode(encode(&nested), ToClient).is_ok());
    }
}

#[test]
fn sixteen_arguments_cross() {
    assert_eq!(cross(&vec![Value::Nil; 16], ToServer), Ok(()));
    assert_eq!(cross(&vec![Value::Nil; 17], ToServer), Err(CodecError::TooManyArguments));
}

#[test]
fn eight_levels_cross() {
    let nested = |levels| [(0..levels).fold(Value::Bool(true), |inner, _| table(inner))];
    assert_eq!(cross(&nested(8), ToServer), Ok(()));
    assert_eq!(cross(&nested(9), ToServer), Err(CodecError::TooDeep));
}

#[test]
fn a_list_counts_towards_the_256_values_with_its_items() {
    let list = |items| [Value::List(vec![Value::Bool(true); items])];
    assert_eq!(cross(&list(255), ToServer), Ok(()));
    let within =
        |most| outrigger_tree::codec::decode_within(encode(&list(256)), ToServer, most).map(drop);
    assert_eq!([within(256), within(257)], [Err(CodecError::TooManyValues(256)), Ok(())]);
}

#[test]
fn sizes_are_those_of_the_encoded_arguments() {
    for (direction, limit) in [(ToServer, 32 << 10), (ToClient, 1 << 20)] {
        let text = |bytes: usize| [Value::Text("x".repeat(bytes))];
        assert_eq!(encode(&text(limit - 8)).len(), limit);
        assert_eq!(cross(&text(limit - 8), direction), Ok(()));
        assert_eq!(cross(&text(limit - 7), direction), Err(CodecError::TooLarge(direction)));
    }
}

#[test]
fn text_that_is_not_utf8_is_malformed() {
    let bytes = Bytes::from_static(b"\x0a\x03\x1a\x01\xff");
    assert!(matches!(decode(bytes, ToServer), Err(CodecError::Malformed(_))));
}
