//! Compiled scripts, which a game's servers share.

use std::collections::HashMap;
use std::sync::Arc;

use mlua::chunk::{ChunkMode, Compiler};
use parking_lot::Mutex;

/// A script that any VM can load.
#[derive(Clone, Debug)]
pub struct Code {
    pub bytes: Arc<[u8]>,
    pub mode: ChunkMode,
}

impl Code {
    /// A script with a syntax error stays text, so that loading it gives Luau's own error under its name.
    pub fn compile(compiler: &Compiler, source: &str) -> Self {
        // Unless a script assigns to these, the compiler calls Luau's own and not our wrappers.
        let directives = source.split_inclusive('\n').take_while(|line| line.starts_with("--!"));
        let (directives, rest) = source.split_at(directives.map(str::len).sum());
        let source = format!("{directives}if false then pcall, xpcall = nil end; {rest}");
        match compiler.compile(&source) {
            Ok(bytecode) => Self { bytes: bytecode.into(), mode: ChunkMode::Binary },
            Err(_) => Self { bytes: source.into_bytes().into(), mode: ChunkMode::Text },
        }
    }
}

/// The files of one game that have been compiled, by path. A clone has none, as its files may be changed.
#[derive(Debug, Default)]
pub struct Compiled(Mutex<HashMap<String, Code>>);

impl Compiled {
    pub(crate) fn get_or_make(&self, path: &str, make: impl FnOnce() -> Code) -> Code {
        let known = self.0.lock().get(path).cloned();
        known.unwrap_or_else(|| {
            let code = make();
            self.0.lock().insert(path.to_owned(), code.clone());
            code
        })
    }
}

impl Clone for Compiled {
    fn clone(&self) -> Self {
        Self::default()
    }
}
