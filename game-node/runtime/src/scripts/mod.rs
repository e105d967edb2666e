//! Starting and stopping scripts: files, modules, `Script` instances and resources.

pub mod instances;
pub mod modules;
pub mod owners;
mod paths;
pub mod resources;

use mlua::{Function, Lua, Table};
use outrigger_tree::InstanceId;

use crate::vm::{self, Text, state};
use crate::{Result, events, output};
pub use owners::{Hook, Owner, Run, is_alive};

/// The globals that every script starts with.
struct Template(Table);

pub fn install(lua: &Lua, globals: Table) -> Result<()> {
    owners::install(lua);
    modules::install(lua);
    instances::install(lua);
    resources::install(lua, &globals)?;
    lua.set_app_data(Template(globals));
    Ok(())
}

/// Runs a place's own script until it first waits.
pub fn run_main(lua: &Lua, path: Option<&str>) {
    if let Some(Err(failure)) = path.map(|path| modules::run_file(lua, Run::MAIN, path)) {
        output::error(lua, failure.for_log());
    }
}

/// Carries out the starts and stops that were put off.
pub fn settle(lua: &Lua) {
    resources::advance(lua);
    instances::start_pending(lua);
    owners::sweep(lua);
}

/// Hears that an instance has been destroyed.
pub fn forget_instance(lua: &Lua, id: InstanceId) {
    instances::stop(lua, id);
    owners::forget_added(lua, id);
}

/// What is about to run as a script.
struct Script<'a> {
    /// Its name in errors.
    name: &'a str,
    /// The file that its relative paths start from.
    path: &'a str,
    source: &'a str,
    /// Its `script` global.
    itself: mlua::Value,
}

/// Compiles a script with globals of its own.
fn compile(lua: &Lua, owner: Owner, script: Script) -> Result<Function> {
    let globals = lua.create_table()?;
    let template = state::<Template>(lua).0.clone();
    template.for_each(|name: mlua::Value, value: mlua::Value| globals.raw_set(name, value))?;
    let path = script.path.to_owned();
    let require = move |lua: &Lua, Text(request)| modules::require(lua, owner.run, &path, &request);
    globals.raw_set("require", vm::waiting(lua, require)?)?;
    globals.raw_set("script", script.itself)?;
    let resource = lua.create_table_from([("Name", owners::name_of(lua, owner.run))])?;
    resource.set_readonly(true);
    globals.raw_set("Resource", resource)?;
    events::bind(lua, &globals, owner)?;
    vm::load(lua, script.name, script.source, globals)
}
