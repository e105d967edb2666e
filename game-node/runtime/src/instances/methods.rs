//! The methods that every instance has.

use std::rc::Rc;

use mlua::{Lua, MultiValue, Table, UserDataRef};
use outrigger_tree::{Class, InstanceId};

use super::{Instance, Instances, Live, members, refusal};
use crate::Result;
use crate::kernel::{Seconds, Text, refuse};

/// The instance before the colon, which may be destroyed.
pub struct Receiver(UserDataRef<Instance>);

impl mlua::FromLua for Receiver {
    fn from_lua(value: mlua::Value, _: &Lua) -> Result<Self> {
        match value.as_userdata().and_then(|data| data.borrow().ok()) {
            Some(instance) => Ok(Self(instance)),
            None => refuse!("expected an Instance: call its methods with a colon"),
        }
    }
}

impl Receiver {
    /// Consumes the borrow, which must be gone before the instance can be destroyed.
    pub fn live(self) -> Result<InstanceId> {
        self.0.0.live()
    }
}

pub fn add_all(instances: &Rc<Instances>) -> Result<()> {
    let kernel = &instances.kernel;
    for (name, method) in [
        ("add", kernel.function(instances, add)?),
        ("clone", kernel.function(instances, clone)?),
        ("destroy", kernel.function(instances, destroy)?),
        ("find", kernel.function(instances, find_child)?),
        ("waitForChild", kernel.waiting(instances, wait_for_child)?),
        ("children", kernel.function(instances, children)?),
        ("descendants", kernel.function(instances, descendants)?),
        ("isA", kernel.function(instances, is_a)?),
        ("getFullName", kernel.function(instances, full_name)?),
        ("setAttribute", kernel.function(instances, set_attribute)?),
        ("getAttribute", kernel.function(instances, get_attribute)?),
        ("getAttributes", kernel.function(instances, get_attributes)?),
    ] {
        instances.add_method(name, method);
    }
    Ok(())
}

fn class_named(name: &str) -> Result<Class> {
    Class::named(name).map_or_else(|| refuse!("there is no class \"{name}\""), Ok)
}

fn add(
    instances: &Instances,
    (this, Text(class), properties): (Receiver, Text, Option<Table>),
) -> Result<mlua::Value> {
    let (parent, class) = (this.live()?, class_named(&class)?);
    if !class.is_creatable() {
        return refuse!("a {class} cannot be added by a script");
    }
    instances.kernel.memory.make_room(1024)?;
    let id = instances.tree_mut().create(class);
    if let Err(error) =
        properties.map_or(Ok(()), |properties| configure(instances, id, &properties))
    {
        instances.destroy(id)?;
        return Err(error);
    }
    attach(instances, id, Some(parent))
}

fn configure(instances: &Instances, id: InstanceId, properties: &Table) -> Result<()> {
    // `health` is kept within `maxHealth`, so that comes first.
    let max_health = properties.raw_get::<mlua::Value>("maxHealth")?;
    if !max_health.is_nil() {
        members::assign(instances, id, "maxHealth", max_health)?;
    }
    properties.for_each(|Text(name), value| match name.as_str() {
        "parent" => refuse!("add sets the parent itself: call it on the parent"),
        _ => members::assign(instances, id, &name, value),
    })
}

fn clone(instances: &Instances, (this, parent): (Receiver, Option<Live>)) -> Result<mlua::Value> {
    let id = this.live()?;
    let size = {
        let tree = instances.tree();
        tree.subtree(id).into_iter().flat_map(|id| tree.get(id)).map(|node| node.size()).sum()
    };
    instances.kernel.memory.make_room(size)?;
    let copy = instances.tree_mut().duplicate(id).map_err(refusal)?;
    attach(instances, copy, parent.map(|parent| parent.0))
}

/// Gives a new instance its parent. Its userdata is made first, since a handler may destroy it.
fn attach(
    instances: &Instances,
    id: InstanceId,
    parent: Option<InstanceId>,
) -> Result<mlua::Value> {
    instances.watcher().inspect(|watcher| watcher.added(id));
    let userdata = instances.userdata(id)?;
    instances.set_parent(id, parent)?;
    Ok(userdata)
}

fn destroy(instances: &Instances, this: Receiver) -> Result<()> {
    this.live().map_or(Ok(()), |id| instances.destroy(id))
}

fn find_child(instances: &Instances, (this, Text(name)): (Receiver, Text)) -> Result<mlua::Value> {
    instances.userdata(this.live().ok().and_then(|id| instances.tree().find(id, &name)))
}

fn wait_for_child(
    instances: &Instances,
    (this, Text(name), timeout): (Receiver, Text, Seconds),
) -> Result<MultiValue> {
    let id = this.live()?;
    let child = instances.tree().find(id, &name);
    match child {
        Some(child) => Ok(MultiValue::from_iter([instances.userdata(child)?])),
        None => instances.kernel.signals.wait(instances.child_named(id, name.into()), timeout.0),
    }
}

fn children(instances: &Instances, this: Receiver) -> Result<Table> {
    instances.list(this.live().map_or(Vec::new(), |id| instances.tree().children(id).collect()))
}

fn descendants(instances: &Instances, this: Receiver) -> Result<Table> {
    let subtree = this.live().map_or(Vec::new(), |id| instances.tree().subtree(id));
    instances.list(subtree.into_iter().skip(1))
}

fn is_a(instances: &Instances, (this, Text(class)): (Receiver, Text)) -> Result<bool> {
    let (own, is_named) =
        instances.read(&this.0.0, |node| (node.class(), node.class_name() == class))?;
    Ok(is_named || class == "Instance" || own.is_a(class_named(&class)?))
}

fn full_name(instances: &Instances, this: Receiver) -> Result<String> {
    match this.0.0.live() {
        Ok(id) => Ok(instances.tree().full_name(id)),
        Err(_) => instances.read(&this.0.0, |node| node.name().to_owned()),
    }
}

fn set_attribute(
    instances: &Instances,
    (this, Text(name), value): (Receiver, Text, mlua::Value),
) -> Result<()> {
    instances.set_attribute(this.live()?, &name, &value)
}

fn get_attribute(
    instances: &Instances,
    (this, Text(name)): (Receiver, Text),
) -> Result<mlua::Value> {
    instances.attribute(&this.0.0, &name)
}

fn get_attributes(instances: &Instances, this: Receiver) -> Result<mlua::Value> {
    instances.attributes(&this.0.0)
}
