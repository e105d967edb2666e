//! The sandboxed VM, and the few things that every binding needs.

mod cpu;
mod errors;
pub mod memory;
mod search;
pub mod watchdog;

use mlua::chunk::{Chunk, ChunkMode, Compiler};
use mlua::{
    AppDataRefMut, FromLua, FromLuaMulti, Function, IntoLua, IntoLuaMulti, LightUserData, Lua,
    MetaMethod, MultiValue, Table, UserDataMethods, Value,
};

pub use cpu::thread_cpu_time;
pub use errors::{Failure, MAX_TOLD_BYTES, message, without_places};

use crate::{Limits, Result};

/// The stack that a thread needs to compile or run scripts.
pub const STACK_BYTES: usize = 16 << 20;

/// The name that the prelude has in tracebacks.
const PRELUDE_NAME: &str = "outrigger";

/// Evaluates to an `Err` whose message scripts see as a plain string.
macro_rules! refuse {
    ($($format:tt)*) => { Err(mlua::Error::runtime(format!($($format)*))) };
}
pub(crate) use refuse;

/// The functions that `prelude.luau` returns.
struct Prelude(Table);

pub fn create(limits: &Limits, seed: i32) -> Result<Lua> {
    let lua = Lua::new();
    let shared = lua.globals();
    for name in ["collectgarbage", "getfenv", "loadstring", "print", "require", "setfenv"] {
        shared.raw_remove(name)?;
    }
    shared.get::<Table>("math")?.get::<Function>("randomseed")?.call::<()>(seed)?;

    let native = lua.create_table()?;
    native.raw_set("park", Parked)?;
    native.raw_set("plain", lua.create_function(errors::plain)?)?;
    native.raw_set("ended", lua.create_function(crate::tasks::scheduler::ended_elsewhere)?)?;
    let escape = |lua: &Lua, ()| {
        crate::tasks::spares::note_escape(lua);
        Ok(())
    };
    native.raw_set("escape", lua.create_function(escape)?)?;
    native.raw_set("locate", lua.create_function(search::locate)?)?;
    native.raw_set("isCostly", lua.create_function(search::is_costly)?)?;
    let prelude: Table = engine_script(&lua, include_str!("prelude.luau")).call(native)?;
    lua.set_type_metatable::<mlua::Vector>(Some(prelude.raw_get("vectorMetatable")?));
    lua.set_app_data(Prelude(prelude));

    // Luau binds whatever the shared globals hold when it loads a script, past the script's own.
    shared.raw_remove("_G")?;
    lua.sandbox(true)?;
    lua.set_app_data(SharedGlobals::new(&lua, shared)?);
    memory::install(&lua, limits.memory)?;
    watchdog::install(&lua, limits.script_timeout);
    Ok(lua)
}

/// A module's state. Each module installs its own before any script runs.
pub fn state<T: 'static>(lua: &Lua) -> AppDataRefMut<'_, T> {
    lua.app_data_mut().expect("every module's state is installed when the VM starts")
}

pub fn prelude(lua: &Lua, name: &str) -> Result<Function> {
    let exports = state::<Prelude>(lua).0.clone();
    exports.raw_get(name)
}

/// Luau that is part of the engine. Scripts' errors and tracebacks do not show its lines.
pub fn engine_script(lua: &Lua, source: &'static str) -> Chunk<'static> {
    lua.load(source).set_name(format!("={PRELUDE_NAME}"))
}

pub fn compiler() -> Compiler {
    Compiler::new().set_vector_ctor("vec3")
}

/// The metatable through which a script's globals reach Luau's frozen libraries.
struct SharedGlobals(Table);

impl SharedGlobals {
    fn new(lua: &Lua, libraries: Table) -> Result<Self> {
        let metatable = lua.create_table_from([("__index", libraries)])?;
        metatable.raw_set("__metatable", "The metatable is locked")?;
        Ok(Self(metatable))
    }
}

/// Compiles a script that has `globals` to itself.
pub fn load(lua: &Lua, name: &str, source: &str, globals: Table) -> Result<Function> {
    globals.raw_set("_G", &globals)?;
    globals.set_metatable(Some(state::<SharedGlobals>(lua).0.clone()))?;
    // Without this, Luau takes the slow path for every built-in function.
    globals.set_safeenv(true);
    // Unless a script assigns to these, the compiler calls Luau's own and not the prelude's.
    let source = format!("if false then pcall, xpcall = nil end; {source}");
    let chunk = lua.load(source).set_name(format!("={name}")).set_mode(ChunkMode::Text);
    chunk.set_compiler(compiler()).set_environment(globals).into_function()
}

/// What a [`waiting`] function returns after it has parked the calling thread.
pub struct Parked;

impl IntoLua for Parked {
    fn into_lua(self, _: &Lua) -> Result<Value> {
        Ok(Value::LightUserData(LightUserData(std::ptr::null_mut())))
    }
}

/// Makes a function that may wait. Rust cannot yield, so a Luau wrapper does when it sees
/// [`Parked`].
pub fn waiting<A: FromLuaMulti>(
    lua: &Lua,
    function: impl Fn(&Lua, A) -> Result<MultiValue> + 'static,
) -> Result<Function> {
    prelude(lua, "waiting")?.call(lua.create_function(function)?)
}

pub fn parked(lua: &Lua) -> Result<MultiValue> {
    Parked.into_lua_multi(lua)
}

/// A frozen table of functions.
pub fn library<'a>(
    lua: &Lua,
    functions: impl IntoIterator<Item = (&'a str, Function)>,
) -> Result<Table> {
    let library = lua.create_table_from(functions)?;
    library.set_readonly(true);
    Ok(library)
}

/// Makes reading or writing a member that a userdata does not have an error that names it.
pub fn refuse_other_members<T>(methods: &mut impl UserDataMethods<T>, what: &'static str) {
    methods.add_meta_function(MetaMethod::Index, move |_, (_, Text(name)): (Value, Text)| {
        refuse!("{what} has no member \"{name}\"") as Result<()>
    });
    methods.add_meta_function(MetaMethod::NewIndex, move |_, (_, Text(name)): (Value, Text)| {
        refuse!("{what} has no member \"{name}\" that can be set") as Result<()>
    });
}

/// An argument that must be UTF-8 text. Unlike `String`, it does not take a number.
pub struct Text(pub String);

impl FromLua for Text {
    fn from_lua(value: Value, _: &Lua) -> Result<Self> {
        match &value {
            Value::String(text) => match text.to_str() {
                Ok(text) => Ok(Self(text.to_owned())),
                Err(_) => refuse!("text must be UTF-8"),
            },
            other => refuse!("expected a string, got {}", type_name(other)),
        }
    }
}

/// The type's name with its article, as in "an Instance".
pub fn a_type_name(value: &Value) -> String {
    let name = type_name(value);
    format!("{} {name}", if name.starts_with(['I', 'e']) { "an" } else { "a" })
}

/// The name that `typeof` gives, for use in errors.
pub fn type_name(value: &Value) -> String {
    match value {
        Value::Integer(_) => "number".to_owned(),
        Value::Vector(_) => "Vector3".to_owned(),
        Value::UserData(data) => {
            data.type_name().map_or("userdata".to_owned(), |name| name.to_string_lossy())
        }
        other => other.type_name().to_owned(),
    }
}
