//! Reading and writing an instance's members. Members win over children.

use std::rc::Rc;

use mlua::{
    AnyUserData, FromLua, IntoLua, Lua, LuaString, MetaMethod, UserDataFields, UserDataMethods,
};
use outrigger_tree::codec::Direction;
use outrigger_tree::{Access, CFrame, Class, InstanceId, Node, TreeError, Value};

use super::{Fresh, Instance, Instances, Live, capture, refusal};
use crate::Result;
use crate::kernel::{self, Signal, SignalKind, hints, refuse, shortcut};

pub fn define(instances: &Rc<Instances>) -> Result<()> {
    let (lua, namer) = (instances.kernel.lua(), instances.clone());
    let getter = shortcut::getter(&lua, instances, |this, (data, name): (_, LuaString)| {
        get(this, &this.kernel.lua(), &data, &name.to_str()?)
    })?;
    let setter = shortcut::setter(
        &lua,
        instances,
        |this, (data, name, value): (AnyUserData, LuaString, _)| {
            let id = data.borrow::<Instance>()?.0.live()?;
            assign(this, id, &name.to_str()?, value)
        },
    )?;
    lua.register_userdata_type::<Instance>(|registry| {
        registry.add_meta_field(MetaMethod::Index, getter);
        registry.add_meta_field(MetaMethod::NewIndex, setter);
        registry.add_meta_method(MetaMethod::ToString, move |_, this, ()| {
            namer.read(&this.0, |node| node.name().to_owned())
        });
    })
}

fn get(instances: &Instances, lua: &Lua, data: &AnyUserData, name: &str) -> Result<mlua::Value> {
    let Instance(this) = &*data.borrow()?;
    let (class, value) = instances.read(this, |node| (node.class(), stored(node, name)))?;
    if let Some(value) = value {
        return Fresh(instances, &value).into_lua(lua);
    }
    if let Some(method) = instances.methods.borrow().get(name) {
        return method.into_lua(lua);
    }
    if let Some(kind) = signal_named(instances, name) {
        return Signal(kind.of(this.current_id())).into_lua(lua);
    }
    if let Some(rules) = instances.rules(class)
        && let Some(member) = rules.member(data, this, class, name)?
    {
        return Ok(member);
    }
    if name == "destroyed" {
        this.is_destroyed().into_lua(lua)
    } else {
        child(instances, data, this.live()?, class, name)
    }
}

/// Does what `instance[name] = value` does.
pub fn assign(instances: &Instances, id: InstanceId, name: &str, value: mlua::Value) -> Result<()> {
    let class = instances.tree().node(id).map_err(refusal)?.class();
    if name == "parent" {
        let parent = Option::<Live>::from_lua(value, &instances.kernel.lua())?;
        return instances.set_parent(id, parent.map(|live| live.0));
    }
    let rules = instances.rules(class);
    if rules.as_ref().map_or(Ok(false), |rules| rules.assign(id, class, name, &value))? {
        return Ok(());
    }
    let property = class.property(name).map(|(_, property)| property);
    let is_frame = name == "cframe" && class.is_a(Class::Part);
    if !(name == "name" || is_frame || property.is_some_and(|it| it.access != Access::ReadOnly)) {
        let is_member = property.is_some()
            || ["className", "destroyed", "outOfRange"].contains(&name)
            || instances.methods.borrow().contains_key(name)
            || signal_named(instances, name).is_some();
        return match is_member {
            true => refuse!("{class}.{name} cannot be assigned"),
            false => {
                let hint = hint(instances, &instances.userdata(id)?, name);
                refuse!("{class} has no member \"{name}\" that can be set{hint}")
            }
        };
    }
    let value = capture::one(&value, Direction::ToClient, name)
        .map_err(|error| mlua::Error::runtime(format!("{class}.{}", kernel::message(&error))))?;
    property.map_or(Ok(()), |property| property.check(class, &value)).map_err(refusal)?;
    if is_frame {
        return set_frame(instances, id, class, value);
    }
    let is_written = rules.map_or(Ok(false), |rules| rules.write(id, class, name, &value))?;
    if is_written { Ok(()) } else { instances.set(id, name, value) }
}

/// A member that is a value in the tree, or follows from some.
fn stored(node: &Node, name: &str) -> Option<Value> {
    match (name, node.location(), node.rotation()) {
        ("name", ..) => Some(Value::Text(node.name().to_owned())),
        ("className", ..) => Some(Value::Text(node.class_name().to_owned())),
        ("outOfRange", ..) => Some(Value::Bool(node.is_out_of_range())),
        ("parent", ..) => Some(node.parent().map_or(Value::Nil, Value::Instance)),
        ("cframe", Some(position), Some(rotation)) => {
            Some(Value::CFrame(CFrame { position, rotation }))
        }
        _ => node.property(name).cloned(),
    }
}

fn signal_named(Instances { signals, .. }: &Instances, name: &str) -> Option<SignalKind> {
    Some(match name {
        "changed" => signals.changed,
        "attributeChanged" => signals.attribute_changed,
        "childAdded" => signals.child_added,
        "childRemoved" => signals.child_removed,
        "destroying" => signals.destroying,
        _ => return None,
    })
}

fn child(
    instances: &Instances,
    data: &AnyUserData,
    id: InstanceId,
    class: Class,
    name: &str,
) -> Result<mlua::Value> {
    let child = instances.tree().find(id, name);
    match child {
        Some(child) => instances.userdata(child),
        None => {
            let hint = hint(instances, &mlua::Value::UserData(data.clone()), name);
            refuse!(
                "{} ({class}) has no member or child \"{name}\"{hint}",
                instances.tree().full_name(id)
            )
        }
    }
}

fn hint(instances: &Instances, instance: &mlua::Value, name: &str) -> String {
    let lua = instances.kernel.lua();
    hints::for_member(name, |ours| {
        instance.as_userdata().is_some_and(|it| get(instances, &lua, it, ours).is_ok())
    })
}

/// Both properties change before either is announced.
fn set_frame(instances: &Instances, id: InstanceId, class: Class, value: Value) -> Result<()> {
    let Value::CFrame(frame) = value else {
        let (property, expected, got) = ("cframe", "cframe", value.kind_name());
        return Err(refusal(TreeError::WrongType { class, property, expected, got }));
    };
    let parts =
        [("position", Value::Vec3(frame.position)), ("rotation", Value::Quat(frame.rotation))];
    let changed =
        parts.map(|(name, value)| (name, instances.tree_mut().set(id, name, value) == Ok(true)));
    let mut changed = changed.into_iter().filter(|(_, changed)| *changed);
    changed.try_for_each(|(name, _)| instances.announce_change(id, name))
}
