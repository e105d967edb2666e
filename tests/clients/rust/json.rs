//! Values as the suite writes them.

use glam::{DVec2, DVec4, Quat, Vec3};
use outrigger_client::Game;
use outrigger_tree::{CFrame, Color, InstanceId, UDim2, Value};
use serde_json::{Value as Json, json};

pub fn from_json(game: &Game, json: &Json) -> Value {
    let (kind, inner) = match json {
        Json::Null => return Value::Nil,
        Json::Bool(it) => return Value::Bool(*it),
        Json::Number(it) => return Value::Number(it.as_f64().unwrap()),
        Json::String(it) => return Value::Text(it.clone()),
        Json::Array(items) => {
            return Value::List(items.iter().map(|it| from_json(game, it)).collect());
        }
        Json::Object(tagged) => tagged.iter().next().unwrap(),
    };
    let n = Vec::from_iter(inner.as_array().into_iter().flatten().flat_map(Json::as_f64));
    let f = Vec::from_iter(n.iter().map(|it| *it as f32));
    match &**kind {
        "table" => Value::Table(
            inner
                .as_object()
                .unwrap()
                .iter()
                .map(|(key, it)| (key.clone(), from_json(game, it)))
                .collect(),
        ),
        "number" => Value::Number(inner.as_str().unwrap().parse().unwrap()),
        "buffer" => Value::Buffer(n.iter().map(|it| *it as u8).collect()),
        "instance" => {
            Value::Instance(game.tree.find(InstanceId::WORLD, inner.as_str().unwrap()).unwrap())
        }
        "player" => Value::Player(InstanceId(game.welcome.player)),
        "vec2" => Value::Vec2(DVec2::from_slice(&n)),
        "vec3" => Value::Vec3(Vec3::from_slice(&f)),
        "vec4" => Value::Vec4(DVec4::from_slice(&n)),
        "quat" => Value::Quat(Quat::from_slice(&f)),
        "cframe" => Value::CFrame(CFrame {
            position: Vec3::from_slice(&f),
            rotation: Quat::from_slice(&f[3..]),
        }),
        "color" => Value::Color(Color(DVec4::from_slice(&n))),
        _ => Value::UDim2(UDim2(DVec4::from_slice(&n))),
    }
}

pub fn to_json(game: &Game, value: &Value) -> Json {
    let named =
        |kind: &str, id| game.tree.get(id).map_or(Json::Null, |it| json!({ kind: it.name() }));
    match value {
        Value::Nil => Json::Null,
        Value::Bool(it) => json!(it),
        Value::Number(it) => json!(it),
        Value::Text(it) => json!(it),
        Value::Buffer(it) => json!({ "buffer": it }),
        Value::Vec2(it) => json!({ "vec2": it.to_array() }),
        Value::Vec3(it) => json!({ "vec3": it.to_array() }),
        Value::Vec4(it) => json!({ "vec4": it.to_array() }),
        Value::Quat(it) => json!({ "quat": it.to_array() }),
        Value::CFrame(it) => {
            json!({ "cframe": ([&it.position.to_array()[..], &it.rotation.to_array()].concat()) })
        }
        Value::Color(it) => json!({ "color": it.0.to_array() }),
        Value::UDim2(it) => json!({ "udim2": it.0.to_array() }),
        Value::Instance(id) => named("instance", *id),
        Value::Player(id) => named("player", *id),
        Value::List(items) => items.iter().map(|it| to_json(game, it)).collect(),
        Value::Table(entries) => {
            json!({ "table": Json::from_iter(entries.iter().map(|(key, it)| (key, to_json(game, it)))) })
        }
    }
}
