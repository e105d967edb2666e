//! Reading and writing an instance's members. Members win over children.

use mlua::{AnyUserData, FromLua, IntoLua, Lua, LuaString};
use outrigger_tree::codec::Direction;
use outrigger_tree::{Access, CFrame, Class, InstanceId, Node, TreeError, Value};

use super::{Handle, Instance, Lazy, Live, edit, methods, refusal, tree};
use crate::players::health;
use crate::tasks::Signal;
use crate::tasks::signal::{InstanceSignal, Source};
use crate::values::Fresh;
use crate::values::capture;
use crate::vm::refuse;
use crate::{Result, remotes, scripts};

pub fn get(lua: &Lua, (data, name): (AnyUserData, LuaString)) -> Result<mlua::Value> {
    let (instance, name) = (data.borrow::<Instance>()?, name.to_str()?);
    let this = &instance.0;
    let (class, value) = this.read(lua, |node| (node.class(), stored(node, &name)))?;
    if let Some(value) = value {
        return Fresh(&value).into_lua(lua);
    }
    if let Some(method) = methods::find(lua, &name) {
        return method.into_lua(lua);
    }
    if let Some(signal) = signal_named(class, &name) {
        return Signal(Source::Of(signal_id(this), signal)).into_lua(lua);
    }
    if let Some(dropped) = this.last_dropped().filter(|_| name == "dropped") {
        return dropped.into_lua(lua);
    }
    if let Some(member) = remotes::members::get(lua, signal_id(this), class, &name)? {
        return Ok(member);
    }
    match (&*name, class) {
        ("destroyed", _) => this.is_destroyed().into_lua(lua),
        ("humanoid", Class::Character) if this.is_destroyed() => data.user_value(),
        ("humanoid", Class::Character) => health::humanoid(lua, this.id).map(Lazy).into_lua(lua),
        _ => child(lua, this, class, &name),
    }
}

pub fn set(lua: &Lua, (data, name, value): (AnyUserData, LuaString, mlua::Value)) -> Result<()> {
    let id = data.borrow::<Instance>()?.0.live()?;
    assign(lua, id, &name.to_str()?, value)
}

/// Does what `instance[name] = value` does.
pub fn assign(lua: &Lua, id: InstanceId, name: &str, value: mlua::Value) -> Result<()> {
    let class = tree(lua).node(id).map_err(refusal)?.class();
    if name == "parent" {
        return edit::set_parent(lua, id, Option::<Live>::from_lua(value, lua)?.map(|live| live.0));
    }
    if remotes::members::set(lua, id, class, name, &value)? {
        return Ok(());
    }
    let property = class.property(name).map(|(_, property)| property);
    let is_frame = name == "cframe" && class.is_a(Class::Part);
    if !(name == "name" || is_frame || property.is_some_and(|it| it.access != Access::ReadOnly)) {
        let is_member = property.is_some()
            || ["className", "destroyed"].contains(&name)
            || methods::find(lua, name).is_some()
            || signal_named(class, name).is_some();
        return match is_member {
            true => refuse!("{class}.{name} cannot be assigned"),
            false => refuse!("{class} has no member \"{name}\" that can be set"),
        };
    }
    let value = capture::one(&value, Direction::ToClient, name)
        .map_err(|error| mlua::Error::runtime(format!("{class}.{}", crate::vm::message(&error))))?;
    property.map_or(Ok(()), |property| property.check(class, &value)).map_err(refusal)?;
    match (class, name) {
        _ if is_frame => set_frame(lua, id, class, value),
        (Class::Humanoid, "health") => health::set_health(lua, id, value.as_number()),
        (Class::Humanoid, "maxHealth") => health::set_max_health(lua, id, value.as_number()),
        (Class::Script | Class::LocalScript, "source") => {
            scripts::instances::check_source(lua, class, value.as_text())?;
            edit::set(lua, id, name, value)
        }
        _ => edit::set(lua, id, name, value),
    }
}

/// A member that is a value in the tree, or follows from some.
fn stored(node: &Node, name: &str) -> Option<Value> {
    match (name, node.property("position"), node.property("rotation")) {
        ("name", ..) => Some(Value::Text(node.name().to_owned())),
        ("className", ..) => Some(Value::Text(node.class().name().to_owned())),
        ("parent", ..) => Some(node.parent().map_or(Value::Nil, Value::Instance)),
        ("cframe", Some(&Value::Vec3(position)), Some(&Value::Quat(rotation))) => {
            Some(Value::CFrame(CFrame { position, rotation }))
        }
        _ => node.property(name).cloned(),
    }
}

fn signal_named(class: Class, name: &str) -> Option<InstanceSignal> {
    Some(match name {
        "changed" => InstanceSignal::Changed,
        "attributeChanged" => InstanceSignal::AttributeChanged,
        "childAdded" => InstanceSignal::ChildAdded,
        "childRemoved" => InstanceSignal::ChildRemoved,
        "destroying" => InstanceSignal::Destroying,
        "died" if class == Class::Humanoid => InstanceSignal::Died,
        _ => return None,
    })
}

/// The id under which to listen: none that is in the tree, once the instance is destroyed.
fn signal_id(this: &Handle) -> InstanceId {
    this.live().unwrap_or(InstanceId(0))
}

fn child(lua: &Lua, this: &Handle, class: Class, name: &str) -> Result<mlua::Value> {
    let id = this.live()?;
    let child = tree(lua).find(id, name);
    match child {
        Some(child) => Lazy(child).into_lua(lua),
        None => refuse!("{} ({class}) has no member or child \"{name}\"", tree(lua).full_name(id)),
    }
}

/// Both properties change before either is announced.
fn set_frame(lua: &Lua, id: InstanceId, class: Class, value: Value) -> Result<()> {
    let Value::CFrame(frame) = value else {
        let got = value.kind_name();
        return Err(refusal(TreeError::WrongType {
            class,
            property: "cframe",
            expected: "cframe",
            got,
        }));
    };
    let parts =
        [("position", Value::Vec3(frame.position)), ("rotation", Value::Quat(frame.rotation))];
    let changed = parts.map(|(name, value)| (name, tree(lua).set(id, name, value) == Ok(true)));
    let mut changed = changed.into_iter().filter(|(_, changed)| *changed);
    changed.try_for_each(|(name, _)| edit::announce_change(lua, id, name))
}
