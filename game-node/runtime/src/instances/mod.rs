//! The tree as scripts see it.
//!
//! Each instance has one userdata for as long as it lives, so that it works as a table key. When it
//! is destroyed its data moves into the userdata, where scripts that kept it can still read it.

pub mod edit;
mod members;
mod methods;

use std::cell::Cell;
use std::rc::Rc;

use mlua::{
    AnyUserData, AppDataRefMut, FromLua, IntoLua, Lua, MetaMethod, RegistryKey, Table, UserData,
    UserDataMethods,
};
use outrigger_tree::{Class, InstanceId, Node, Tree, TreeError, Value};
use rustc_hash::FxHashMap;

use crate::Result;
use crate::players::Player;
use crate::vm::memory::{self, Charge};
use crate::vm::{self, refuse, state};

#[derive(Default)]
struct Handles(FxHashMap<InstanceId, RegistryKey>);

/// What an `Instance` or a `Player` holds.
pub struct Handle {
    pub id: InstanceId,
    remains: Option<Box<Remains>>,
}

struct Remains {
    node: Node,
    /// A remote's `dropped`.
    dropped: Option<Rc<Cell<u64>>>,
    _charge: Charge,
}

impl Handle {
    pub fn is_destroyed(&self) -> bool {
        self.remains.is_some()
    }

    /// Reads the instance, or what is left of it. `read` must not run scripts.
    pub fn read<T>(&self, lua: &Lua, read: impl FnOnce(&Node) -> T) -> Result<T> {
        match &self.remains {
            Some(remains) => Ok(read(&remains.node)),
            None => Ok(read(tree(lua).node(self.id).map_err(refusal)?)),
        }
    }

    /// A destroyed remote's `dropped`.
    fn last_dropped(&self) -> Option<u64> {
        Some(self.remains.as_ref()?.dropped.as_ref()?.get())
    }

    /// The id, unless the instance is destroyed.
    pub fn live(&self) -> Result<InstanceId> {
        match &self.remains {
            Some(remains) => refuse!("\"{}\" has been destroyed", remains.node.name()),
            None => Ok(self.id),
        }
    }
}

pub struct Instance(pub Handle);

impl UserData for Instance {
    fn add_methods<M: UserDataMethods<Self>>(methods: &mut M) {
        methods.add_meta_function(MetaMethod::Index, members::get);
        methods.add_meta_function(MetaMethod::NewIndex, members::set);
        methods.add_meta_method(MetaMethod::ToString, |lua, this, ()| {
            this.0.read(lua, |node| node.name().to_owned())
        });
    }
}

/// An argument that must be an instance that is not destroyed.
pub struct Live(pub InstanceId);

impl FromLua for Live {
    fn from_lua(value: mlua::Value, _: &Lua) -> Result<Self> {
        match value.as_userdata().and_then(|data| data.borrow::<Instance>().ok()) {
            Some(instance) => instance.0.live().map(Self),
            None => refuse!("expected an Instance, got {}", vm::type_name(&value)),
        }
    }
}

/// Becomes an instance's userdata only if it is handed to a script.
#[derive(Clone, Copy)]
pub struct Lazy(pub InstanceId);

impl IntoLua for Lazy {
    fn into_lua(self, lua: &Lua) -> Result<mlua::Value> {
        handle(lua, self.0)
    }
}

pub fn install(lua: &Lua, globals: &Table) -> Result<()> {
    lua.set_app_data(Handles::default());
    edit::install(lua);
    methods::install(lua)?;
    globals.raw_set("world", Lazy(InstanceId::WORLD))
}

pub fn tree(lua: &Lua) -> AppDataRefMut<'_, Tree> {
    state(lua)
}

pub fn class(lua: &Lua, id: InstanceId) -> Option<Class> {
    tree(lua).get(id).map(Node::class)
}

pub fn refusal(error: TreeError) -> mlua::Error {
    mlua::Error::runtime(error)
}

/// The instance's userdata, or `nil` if it is not in the tree.
pub fn handle(lua: &Lua, id: InstanceId) -> Result<mlua::Value> {
    if let Some(key) = state::<Handles>(lua).0.get(&id) {
        return lua.registry_value(key);
    }
    let handle = Handle { id, remains: None };
    let data = match class(lua, id) {
        None => return Ok(mlua::Nil),
        Some(Class::Player) => lua.create_userdata(Player(handle))?,
        Some(_) => lua.create_userdata(Instance(handle))?,
    };
    let key = lua.create_registry_value(&data)?;
    state::<Handles>(lua).0.insert(id, key);
    Ok(mlua::Value::UserData(data))
}

/// The value that refers to the instance or player that `data` is.
pub fn reference(data: &AnyUserData) -> Option<Value> {
    // A mirror may get an id again after hiding it, but what was destroyed stays so.
    let id = |handle: &Handle| if handle.is_destroyed() { InstanceId(0) } else { handle.id };
    (data.borrow::<Instance>().ok().map(|instance| Value::Instance(id(&instance.0))))
        .or_else(|| data.borrow::<Player>().ok().map(|player| Value::Player(id(&player.0))))
}

fn has_handle(lua: &Lua, id: InstanceId) -> bool {
    state::<Handles>(lua).0.contains_key(&id)
}

/// Moves a destroyed instance's data into its userdata, if it has one.
fn bury(lua: &Lua, id: InstanceId, node: Node) -> Result<()> {
    let Some(key) = state::<Handles>(lua).0.remove(&id) else { return Ok(()) };
    let data: AnyUserData = lua.registry_value(&key)?;
    let _charge = memory::charge(lua, node.size());
    let dropped = node.class().is_remote().then(|| crate::remotes::keep_count(lua, id));
    let is_player = node.class() == Class::Player;
    let remains = Some(Box::new(Remains { node, dropped, _charge }));
    match is_player {
        true => data.borrow_mut::<Player>()?.0.remains = remains,
        false => data.borrow_mut::<Instance>()?.0.remains = remains,
    }
    lua.remove_registry_value(key)
}
