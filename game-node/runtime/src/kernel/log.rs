//! What scripts print, and their uncaught errors.

use std::cell::{Cell, OnceCell, RefCell};
use std::rc::Rc;

use mlua::{Function, Lua, LuaString, Table};

use super::bind;
use super::errors::message;
use crate::Result;

/// Lines past this many bytes in one tick are counted and left out.
const MAX_LOG_BYTES: usize = 4 << 20;
/// Longer lines are cut.
const MAX_LINE_BYTES: usize = 64 << 10;
const LINE_OVERHEAD: usize = 64;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Log {
    Print(String),
    Warn(String),
    /// An uncaught error, with its traceback.
    Error(String),
}

#[derive(Default)]
pub struct Logger {
    lines: RefCell<Vec<Log>>,
    errors: Cell<u64>,
    bytes: Cell<usize>,
    left_out: Cell<u64>,
    error_watcher: OnceCell<Box<dyn Fn(String)>>,
}

impl Logger {
    /// Adds `print` and `warn`. `printer` is the prelude's.
    pub(super) fn add_globals(
        self: &Rc<Self>,
        lua: &Lua,
        printer: &Function,
        globals: &Table,
    ) -> Result<()> {
        for (name, kind) in [("print", Log::Print as fn(String) -> Log), ("warn", Log::Warn)] {
            let write = bind::function(lua, self, move |this, line: LuaString| {
                let bytes = line.as_bytes();
                let kept = &bytes[..bytes.len().min(MAX_LINE_BYTES + 1)];
                this.write(kind, String::from_utf8_lossy(kept).into_owned());
                Ok(())
            })?;
            globals.raw_set(name, printer.call::<Function>(write)?)?;
        }
        Ok(())
    }

    /// Hands `watcher` each error as it is logged. There is room for one.
    pub fn watch_errors(&self, watcher: impl Fn(String) + 'static) {
        self.error_watcher.get_or_init(|| Box::new(watcher));
    }

    pub fn error(&self, text: String) {
        self.errors.update(|errors| errors + 1);
        if let (Some(line), Some(watcher)) =
            (self.write(Log::Error, text), self.error_watcher.get())
        {
            watcher(line);
        }
    }

    /// Logs the failure of something that the engine did with no script there to be told.
    pub fn or_log<T>(&self, result: Result<T>) -> Option<T> {
        result.inspect_err(|failure| self.error(message(failure))).ok()
    }

    /// The lines since the last call, and how many uncaught errors there were among them or left out.
    pub fn take(&self) -> (Vec<Log>, u64) {
        let (mut lines, left_out) = (self.lines.take(), self.left_out.take());
        self.bytes.set(0);
        if left_out > 0 {
            lines.push(Log::Warn(format!("{left_out} lines were left out of this tick's output")));
        }
        (lines, self.errors.take())
    }

    /// Returns the line as it was logged, unless it was left out.
    fn write(&self, kind: fn(String) -> Log, mut line: String) -> Option<String> {
        if line.len() > MAX_LINE_BYTES {
            line = format!("{}…", &line[..line.floor_char_boundary(MAX_LINE_BYTES)]);
        }
        self.bytes.set(self.bytes.get() + LINE_OVERHEAD + line.len());
        if self.bytes.get() > MAX_LOG_BYTES {
            self.left_out.set(self.left_out.get() + 1);
            return None;
        }
        self.lines.borrow_mut().push(kind(line.clone()));
        Some(line)
    }
}
