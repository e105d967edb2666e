//! What scripts print, and their uncaught errors.

use std::cell::{Cell, OnceCell, RefCell};
use std::fmt;
use std::rc::Rc;
use std::sync::Arc;

use mlua::{Function, Lua, LuaString, Table};

use super::errors::message;
use super::{bind, hints, show};
use crate::Result;
use crate::game::Game;

/// Lines past this many bytes in one tick are counted and left out.
const MAX_LOG_BYTES: usize = 4 << 20;
/// Longer lines are cut.
const MAX_LINE_BYTES: usize = 64 << 10;
const LINE_OVERHEAD: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    Print,
    /// What the engine says of something that is in order, such as a join.
    Note,
    Warn,
    /// An uncaught error, with its traceback.
    Error,
}

/// One entry in a log.
#[derive(Clone, Debug, PartialEq)]
pub struct Log {
    pub level: Level,
    pub text: String,
    pub fields: Vec<(String, serde_json::Value)>,
}

impl Log {
    pub fn new(level: Level, text: impl Into<String>) -> Self {
        Self { level, text: text.into(), fields: Vec::new() }
    }

    pub fn with(mut self, name: &str, value: impl Into<serde_json::Value>) -> Self {
        self.fields.push((name.to_owned(), value.into()));
        self
    }
}

/// The text, and then each field as `name=value`, with the value in JSON.
impl fmt::Display for Log {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.text)?;
        self.fields.iter().try_for_each(|(name, value)| write!(out, " {name}={value}"))
    }
}

pub struct Logger {
    game: Arc<Game>,
    lines: RefCell<Vec<Log>>,
    errors: Cell<u64>,
    bytes: Cell<usize>,
    left_out: Cell<u64>,
    error_watcher: OnceCell<Box<dyn Fn(String)>>,
}

impl Logger {
    pub fn new(game: &Arc<Game>) -> Self {
        let (lines, errors, bytes, left_out, error_watcher) = Default::default();
        Self { game: game.clone(), lines, errors, bytes, left_out, error_watcher }
    }

    /// Adds `print` and `warn`. `printer` is the prelude's.
    pub(super) fn add_globals(
        self: &Rc<Self>,
        lua: &Lua,
        printer: &Function,
        globals: &Table,
    ) -> Result<()> {
        let contents = lua.create_function(|_, table: Table| Ok(show::contents(&table)))?;
        for (name, level) in [("print", Level::Print), ("warn", Level::Warn)] {
            let write = bind::function(lua, self, move |this, line: LuaString| {
                let bytes = line.as_bytes();
                let kept = &bytes[..bytes.len().min(MAX_LINE_BYTES + 1)];
                this.write(Log::new(level, String::from_utf8_lossy(kept)));
                Ok(())
            })?;
            globals.raw_set(name, printer.call::<Function>((write, &contents))?)?;
        }
        Ok(())
    }

    /// Hands `watcher` each error as it is logged. There is room for one.
    pub fn watch_errors(&self, watcher: impl Fn(String) + 'static) {
        self.error_watcher.get_or_init(|| Box::new(watcher));
    }

    pub fn error(&self, mut text: String) {
        let end = text.find('\n').unwrap_or(text.len());
        hints::for_global(&text[..end], &self.game).inspect(|hint| text.insert_str(end, hint));
        self.errors.update(|errors| errors + 1);
        if let (Some(line), Some(watcher)) =
            (self.write(Log::new(Level::Error, text)), self.error_watcher.get())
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
            lines.push(Log::new(
                Level::Warn,
                format!("{left_out} lines were left out of this tick's output"),
            ));
        }
        (lines, self.errors.take())
    }

    /// Returns the text as it was logged, unless it was left out.
    pub fn write(&self, mut log: Log) -> Option<String> {
        if log.text.len() > MAX_LINE_BYTES {
            log.text = format!("{}…", &log.text[..log.text.floor_char_boundary(MAX_LINE_BYTES)]);
        }
        let fields = log
            .fields
            .iter()
            .map(|(name, value)| LINE_OVERHEAD + name.len() + value.as_str().map_or(0, str::len));
        self.bytes.set(self.bytes.get() + LINE_OVERHEAD + log.text.len() + fields.sum::<usize>());
        if self.bytes.get() > MAX_LOG_BYTES {
            self.left_out.set(self.left_out.get() + 1);
            return None;
        }
        let text = log.text.clone();
        self.lines.borrow_mut().push(log);
        Some(text)
    }
}
