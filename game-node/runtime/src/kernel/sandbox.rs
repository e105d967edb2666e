//! Luau's libraries as scripts get them, and the loading of a script among them.

use std::rc::Rc;

use mlua::chunk::{Chunk, Compiler};
use mlua::{Function, LightUserData, Lua, MultiValue, Table, Value, WeakLua};

use super::bind;
use super::engine_errors::EngineErrors;
use super::errors::{self, PRELUDE_NAME};
use super::memory::Memory;
use super::threads::Threads;
use super::time::Time;
use super::wrappers::{self, Hooks};
use crate::Result;
use crate::code::Code;

/// The stack that a thread needs to compile or run scripts.
pub const STACK_BYTES: usize = 16 << 20;

const PARKED: Value = Value::LightUserData(LightUserData(std::ptr::null_mut()));

pub struct Sandbox {
    lua: WeakLua,
    /// What `prelude.luau` returns.
    exports: Table,
    /// The metatable through which a script's globals reach Luau's frozen libraries.
    libraries: Table,
}

impl Sandbox {
    pub fn new(
        lua: &Lua,
        seed: i32,
        virtual_time: Option<&Rc<Time>>,
        memory: &Rc<Memory>,
        engine_errors: &Rc<EngineErrors>,
        threads: &Rc<Threads>,
    ) -> Result<Self> {
        let shared = lua.globals();
        for name in ["collectgarbage", "getfenv", "loadstring", "print", "require", "setfenv"] {
            shared.raw_remove(name)?;
        }
        shared.get::<Table>("math")?.get::<Function>("randomseed")?.call::<()>(seed)?;

        let (memory, engine_errors) = (memory.clone(), engine_errors.clone());
        let escaped = |threads: &Threads, ()| {
            threads.pool.note_escape();
            Ok(())
        };
        let hooks = Hooks {
            plain: lua
                .create_function(move |lua, it| errors::plain(lua, &memory, &engine_errors, it))?,
            ended: bind::function(lua, threads, Threads::ended_elsewhere)?,
            escaped: bind::function(lua, threads, escaped)?,
        };
        wrappers::install(lua, hooks)?;
        let native = lua.create_table_from([("park", PARKED)])?;
        if let Some(time) = virtual_time {
            let read = |time: &Time, ()| Ok((time.now().as_secs_f64(), time.unix().as_secs()));
            native.raw_set("virtualTime", bind::function(lua, time, read)?)?;
        }
        let exports: Table = engine_script(lua, include_str!("prelude.luau")).call(native)?;
        lua.set_type_metatable::<mlua::Vector>(Some(exports.raw_get("vectorMetatable")?));

        // Luau binds whatever the shared globals hold when it loads a script, past the script's own.
        shared.raw_remove("_G")?;
        lua.sandbox(true)?;
        let libraries = lua.create_table_from([("__index", shared)])?;
        libraries.raw_set("__metatable", "The metatable is locked")?;
        Ok(Self { lua: lua.weak(), exports, libraries })
    }

    /// One of the prelude's functions.
    pub fn export(&self, name: &str) -> Result<Function> {
        self.exports.raw_get(name)
    }

    /// Lets a function wait. Rust cannot yield, so a Luau wrapper does when it is given [`parked`].
    /// Where a thread cannot wait, it calls `on_refusal` in the function's place, and raises an error.
    pub fn waiting(&self, function: Function, on_refusal: Option<Function>) -> Result<Function> {
        self.export("waiting")?.call((function, on_refusal))
    }

    /// Loads a script that has `globals` to itself.
    pub fn load(&self, name: &str, code: &Code, globals: Table) -> Result<Function> {
        globals.raw_set("_G", &globals)?;
        globals.set_metatable(Some(self.libraries.clone()))?;
        // Without this, Luau takes the slow path for every built-in function.
        globals.set_safeenv(true);
        let chunk =
            self.lua.upgrade().load(&*code.bytes).set_name(format!("={name}")).set_mode(code.mode);
        chunk.set_environment(globals).into_function()
    }
}

/// What a function that may wait returns after it has parked the calling thread.
pub fn parked() -> MultiValue {
    MultiValue::from_iter([PARKED])
}

/// Luau that is part of the engine. Scripts' errors and tracebacks do not show its lines.
pub fn engine_script(lua: &Lua, source: &'static str) -> Chunk<'static> {
    lua.load(source).set_name(format!("={PRELUDE_NAME}"))
}

pub fn compiler() -> Compiler {
    Compiler::new().set_vector_ctor("vec3")
}
