//! The methods that every instance has.

use mlua::{Function, IntoLua, IntoLuaMulti, Lua, MultiValue, Table, UserDataRef};
use outrigger_tree::codec::Direction;
use outrigger_tree::{Audience, Class, InstanceId, Value};
use rustc_hash::FxHashMap;

use super::{Instance, Lazy, Live, edit, members, refusal, tree};
use crate::tasks::Seconds;
use crate::tasks::signal::{self, InstanceSignal, Source};
use crate::values::Fresh;
use crate::values::capture;
use crate::vm::{self, Text, memory, refuse, state};
use crate::{Result, players, scripts, side};

struct Methods(FxHashMap<&'static str, Function>);

/// The instance before the colon, which may be destroyed.
struct This(UserDataRef<Instance>);

impl mlua::FromLua for This {
    fn from_lua(value: mlua::Value, _: &Lua) -> Result<Self> {
        match value.as_userdata().and_then(|data| data.borrow().ok()) {
            Some(instance) => Ok(Self(instance)),
            None => refuse!("expected an Instance: call its methods with a colon"),
        }
    }
}

impl This {
    /// Consumes the borrow, which must be gone before the instance can be destroyed.
    fn live(self) -> Result<InstanceId> {
        self.0.0.live()
    }
}

pub fn install(lua: &Lua) -> Result<()> {
    let methods = [
        ("add", lua.create_function(add)?),
        ("clone", lua.create_function(clone)?),
        ("destroy", lua.create_function(destroy)?),
        ("find", lua.create_function(find_child)?),
        ("waitForChild", vm::waiting(lua, wait_for_child)?),
        ("children", lua.create_function(children)?),
        ("descendants", lua.create_function(descendants)?),
        ("isA", lua.create_function(is_a)?),
        ("getFullName", lua.create_function(full_name)?),
        ("setAttribute", lua.create_function(set_attribute)?),
        ("getAttribute", lua.create_function(get_attribute)?),
        ("getAttributes", lua.create_function(get_attributes)?),
        ("setVisibleTo", lua.create_function(set_visible_to)?),
    ];
    lua.set_app_data(Methods(methods.into_iter().collect()));
    Ok(())
}

pub fn find(lua: &Lua, name: &str) -> Option<Function> {
    state::<Methods>(lua).0.get(name).cloned()
}

fn class_named(name: &str) -> Result<Class> {
    Class::named(name).map_or_else(|| refuse!("there is no class \"{name}\""), Ok)
}

fn add(
    lua: &Lua,
    (this, Text(class), properties): (This, Text, Option<Table>),
) -> Result<mlua::Value> {
    let (parent, class) = (this.live()?, class_named(&class)?);
    if !class.is_creatable() {
        return refuse!("a {class} cannot be added by a script");
    }
    memory::make_room(lua, 1024)?;
    let id = tree(lua).create(class);
    if let Err(error) = properties.map_or(Ok(()), |properties| configure(lua, id, &properties)) {
        edit::destroy(lua, id)?;
        return Err(error);
    }
    place(lua, id, Some(parent))
}

fn configure(lua: &Lua, id: InstanceId, properties: &Table) -> Result<()> {
    // `health` is kept within `maxHealth`, so that comes first.
    let max_health = properties.raw_get::<mlua::Value>("maxHealth")?;
    if !max_health.is_nil() {
        members::assign(lua, id, "maxHealth", max_health)?;
    }
    properties.for_each(|Text(name), value| match name.as_str() {
        "parent" => refuse!("add sets the parent itself: call it on the parent"),
        _ => members::assign(lua, id, &name, value),
    })
}

fn clone(lua: &Lua, (this, parent): (This, Option<Live>)) -> Result<mlua::Value> {
    let id = this.live()?;
    let size = {
        let tree = tree(lua);
        tree.subtree(id).into_iter().flat_map(|id| tree.get(id)).map(|node| node.size()).sum()
    };
    memory::make_room(lua, size)?;
    let copy = tree(lua).duplicate(id).map_err(refusal)?;
    place(lua, copy, parent.map(|parent| parent.0))
}

/// Gives a new instance its parent. Its userdata is made first, since a handler may destroy it.
fn place(lua: &Lua, id: InstanceId, parent: Option<InstanceId>) -> Result<mlua::Value> {
    scripts::owners::record_added(lua, id);
    let handle = Lazy(id).into_lua(lua)?;
    edit::set_parent(lua, id, parent)?;
    Ok(handle)
}

fn destroy(lua: &Lua, this: This) -> Result<()> {
    this.live().map_or(Ok(()), |id| edit::destroy(lua, id))
}

fn find_child(lua: &Lua, (this, Text(name)): (This, Text)) -> Result<Option<Lazy>> {
    Ok(this.live().ok().and_then(|id| tree(lua).find(id, &name)).map(Lazy))
}

fn wait_for_child(
    lua: &Lua,
    (this, Text(name), timeout): (This, Text, Seconds),
) -> Result<MultiValue> {
    let id = this.live()?;
    let child = tree(lua).find(id, &name);
    match child {
        Some(child) => Lazy(child).into_lua_multi(lua),
        None => signal::wait(lua, Source::Of(id, InstanceSignal::Child(name.into())), timeout.0),
    }
}

fn children(lua: &Lua, this: This) -> Result<Vec<Lazy>> {
    Ok(this.live().map_or(Vec::new(), |id| tree(lua).children(id).map(Lazy).collect()))
}

fn descendants(lua: &Lua, this: This) -> Result<Vec<Lazy>> {
    let subtree = this.live().map_or(Vec::new(), |id| tree(lua).subtree(id));
    Ok(subtree.into_iter().skip(1).map(Lazy).collect())
}

fn is_a(lua: &Lua, (this, Text(class)): (This, Text)) -> Result<bool> {
    let own = this.0.0.read(lua, |node| node.class())?;
    Ok(class == "Instance" || own.is_a(class_named(&class)?))
}

fn full_name(lua: &Lua, this: This) -> Result<String> {
    match this.0.0.live() {
        Ok(id) => Ok(tree(lua).full_name(id)),
        Err(_) => this.0.0.read(lua, |node| node.name().to_owned()),
    }
}

fn set_attribute(lua: &Lua, (this, Text(name), value): (This, Text, mlua::Value)) -> Result<()> {
    let id = this.live()?;
    let value = capture::one(&value, Direction::ToClient, &format!("attribute {name}"))?;
    if value != Value::Nil {
        memory::make_room(lua, name.len() + value.heap_size())?;
    }
    let changed = tree(lua).set_attribute(id, &name, value).map_err(refusal)?;
    if changed { edit::announce_attribute(lua, id, &name) } else { Ok(()) }
}

fn get_attribute(lua: &Lua, (this, Text(name)): (This, Text)) -> Result<mlua::Value> {
    let value = this.0.0.read(lua, |node| node.attributes().get(&name).cloned())?;
    Fresh(&value.unwrap_or_default()).into_lua(lua)
}

fn get_attributes(lua: &Lua, this: This) -> Result<mlua::Value> {
    Fresh(&Value::Table(this.0.0.read(lua, |node| node.attributes().clone())?)).into_lua(lua)
}

fn set_visible_to(lua: &Lua, (this, list): (This, mlua::Value)) -> Result<()> {
    side::server_only(lua, "setVisibleTo")?;
    let id = this.live()?;
    let audience = match list {
        mlua::Value::Nil => Audience::EVERYONE,
        list => Audience::only(players::list_of(lua, &list)?),
    };
    tree(lua).set_visible_to(id, audience).map_err(refusal)
}
