//! `Script` and `LocalScript` instances, which run while they are enabled and in the world.

use std::collections::{BTreeMap, BTreeSet};

use mlua::{IntoLua, Lua, MultiValue};
use outrigger_tree::{Class, InstanceId, Value};

use super::{Owner, Run, Script, owners, resources};
use crate::game::{is_for_clients, split_resource};
use crate::instances::{Lazy, class, tree};
use crate::side::{self, Side};
use crate::tasks::scheduler::{self, Context};
use crate::vm::{refuse, state};
use crate::{Result, output};

#[derive(Default)]
struct Scripts {
    running: BTreeMap<InstanceId, Owner>,
    /// Those that may be due to start.
    pending: BTreeSet<InstanceId>,
}

pub fn install(lua: &Lua) {
    lua.set_app_data(Scripts::default());
}

/// Fails unless `path` is empty or names a file that a script of `class` can run.
pub fn check_source(lua: &Lua, class: Class, path: &str) -> Result<()> {
    match Side::of(lua).game.find(path) {
        _ if path.is_empty() => Ok(()),
        None => refuse!("{class}.source: the game has no script \"{path}\""),
        Some(path) if class == Class::LocalScript && !is_for_clients(path) => {
            refuse!(
                "LocalScript.source must be in a client or shared folder, and \"{path}\" is not"
            )
        }
        Some(_) => Ok(()),
    }
}

/// Hears that a property has changed. Any but the name makes a script start afresh or stop.
pub fn changed(lua: &Lua, id: InstanceId, property: &str) {
    let class = class(lua, id);
    if property == "name" || !matches!(class, Some(Class::Script | Class::LocalScript)) {
        return;
    }
    if class == Some(Class::LocalScript) && property == "enabled" && side::is_server(lua) {
        let mut tree = tree(lua);
        let restarts = tree.property(id, "restarts").as_number();
        let _ = tree.set(id, "restarts", Value::Number(restarts + 1.0));
    }
    if class == Some(own_class(lua)) {
        stop(lua, id);
        state::<Scripts>(lua).pending.insert(id);
    }
}

/// Hears that an instance has a new parent, which may bring scripts into the world or out of it.
pub fn moved(lua: &Lua, id: InstanceId, from: Option<InstanceId>) {
    let own = own_class(lua);
    let (scripts, in_world) = {
        let tree = tree(lua);
        let is_leaf = tree.children(id).next().is_none();
        let is_script = |id: &_| tree.get(*id).is_some_and(|node| node.class() == own);
        if is_leaf && !is_script(&id) {
            return;
        }
        let in_world = tree.is_in_world(id);
        if from.is_some_and(|from| tree.is_in_world(from)) == in_world {
            return;
        }
        (Vec::from_iter(tree.subtree(id).into_iter().filter(is_script)), in_world)
    };
    match in_world {
        true => state::<Scripts>(lua).pending.extend(scripts),
        false => scripts.into_iter().for_each(|script| stop(lua, script)),
    }
}

pub fn stop(lua: &Lua, id: InstanceId) {
    state::<Scripts>(lua).pending.remove(&id);
    let owner = state::<Scripts>(lua).running.remove(&id);
    if let Some(owner) = owner {
        owners::end(lua, owner);
    }
}

/// Scripts that these add in turn wait for the next call.
pub fn start_pending(lua: &Lua) {
    let pending = std::mem::take(&mut state::<Scripts>(lua).pending);
    for id in pending {
        let wanted = {
            let tree = tree(lua);
            *tree.property(id, "enabled") == Value::Bool(true) && tree.is_in_world(id)
        };
        let is_running = state::<Scripts>(lua).running.contains_key(&id);
        if wanted && !is_running {
            output::or_log(lua, start(lua, id));
        }
    }
}

fn start(lua: &Lua, id: InstanceId) -> Result<()> {
    let side = Side::of(lua);
    let text = |property| tree(lua).property(id, property).as_text().to_owned();
    let (code, file) = (text("code"), side.game.find(&text("source")));
    let (name, path, source) = match file {
        Some(path) if code.is_empty() => (path.to_owned(), path, &side.game.files[path]),
        _ => (code_name(lua, id), if side.is_server() { "server/" } else { "client/" }, &code),
    };
    let of_file = || resources::run_of(lua, split_resource(path).0?);
    let owner = owners::begin(lua, owners::added_by(lua, id).or_else(of_file).unwrap_or(Run::MAIN));
    state::<Scripts>(lua).running.insert(id, owner);
    let script = Script { name: &name, path, source, itself: Lazy(id).into_lua(lua)? };
    scheduler::spawn(
        lua,
        Context::of(owner),
        super::compile(lua, owner, script)?,
        MultiValue::new(),
    )
}

/// What errors call a script's `code`. Its shape lets it be found and kept from clients.
fn code_name(lua: &Lua, id: InstanceId) -> String {
    let tree = tree(lua);
    let name = tree.get(id).map_or("", |node| node.name());
    let plain = name.chars().filter(|c| c.is_alphanumeric() || " _-".contains(*c)).take(40);
    format!("<{}.code>", String::from_iter(plain))
}

fn own_class(lua: &Lua) -> Class {
    if side::is_server(lua) { Class::Script } else { Class::LocalScript }
}
