//! Errors as text: for scripts, for the log, and for the other side.

use mlua::{Error, Lua, Value};

use super::engine_errors::{EngineErrors, code_of};
use super::memory::Memory;
use crate::Result;
use crate::game::Game;

/// The name that the engine's own Luau has in tracebacks.
pub const PRELUDE_NAME: &str = "outrigger";
/// What Luau raises when an allocation is refused.
const OUT_OF_MEMORY: &str = "not enough memory";
const TRACEBACK: &str = "stack traceback:";
/// The most bytes of an error that the other side is told.
pub const MAX_TOLD_BYTES: usize = 1024;

/// An error that ended a thread. Raised again by way of [`Error::external`], it keeps its frames.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{}", self.with_location())]
pub struct Failure {
    /// The error as text, with no line if the engine raised it.
    pub message: String,
    /// If the error is a table, what is in it.
    pub(super) contents: Option<String>,
    is_from_engine: bool,
    /// The scripts' own frames, innermost first.
    frames: Vec<String>,
}

impl Failure {
    pub fn new(error: &Error) -> Self {
        let (message, traceback) = match error {
            Error::RuntimeError(text) => match text.rsplit_once(&format!("\n{TRACEBACK}")) {
                Some((message, traceback)) => (message.to_owned(), traceback),
                None => (text.clone(), ""),
            },
            Error::CallbackError { traceback, .. } => (message(error), traceback.as_str()),
            _ => (message(error), ""),
        };
        let is_from_engine =
            matches!(error, Error::CallbackError { .. }) || after_prelude(&message).is_some();
        let message = after_prelude(&message).map_or(message.clone(), str::to_owned);
        let failure = error.downcast_ref().cloned().unwrap_or(Self {
            message,
            contents: None,
            is_from_engine,
            frames: Vec::new(),
        });
        failure.with_traceback(traceback)
    }

    /// The error that a thread has ended with. Neither a memory error nor the watchdog's comes with a
    /// traceback, so it may ask for one.
    pub(super) fn of_thread(error: &Error, traceback: impl FnOnce() -> String) -> Self {
        let mut failure = Self::new(error);
        if failure.frames.is_empty() || matches!(error, Error::ExternalError(_)) {
            failure = failure.with_traceback(&traceback());
        }
        if failure.frames.is_empty() && matches!(error, Error::CallbackError { .. }) {
            failure
                .frames
                .push("a built-in function that a script gave as a handler or a task".to_owned());
        }
        failure
    }

    pub(super) fn is_out_of_memory(&self) -> bool {
        self.message == OUT_OF_MEMORY
    }

    /// Adds the frames that lie further out.
    pub(super) fn with_traceback(mut self, traceback: &str) -> Self {
        let engine = format!("{PRELUDE_NAME}:");
        let is_script = |line: &&str| {
            !["[C]", "__mlua", TRACEBACK, &engine].iter().any(|start| line.starts_with(start))
                && !line.is_empty()
        };
        self.frames.extend(traceback.lines().map(str::trim).filter(is_script).map(Into::into));
        self
    }

    /// The message, with its file and line in front.
    pub fn with_location(&self) -> String {
        let mut all = self
            .frames
            .iter()
            .filter_map(|frame| Some(&frame[..locations(frame).next()?]))
            .peekable();
        let text = self.contents.as_ref().unwrap_or(&self.message);
        match all.peek().copied() {
            // An error that is raised with a level names one of the callers.
            Some(at) if !all.any(|it| text.starts_with(it)) => format!("{at}: {text}"),
            _ => text.clone(),
        }
    }

    /// What a script gets that catches it. An error of the engine's starts with its code, or else with
    /// its file and line.
    pub fn for_script(&self) -> String {
        if !self.is_from_engine || self.is_out_of_memory() || code_of(&self.message).is_some() {
            self.contents.as_ref().unwrap_or(&self.message).clone()
        } else {
            self.with_location()
        }
    }

    /// As [`Failure::for_script`], cut to a size that can be sent to a script elsewhere.
    pub fn for_caller(&self) -> String {
        let mut text = self.for_script();
        text.truncate(text.floor_char_boundary(4 * MAX_TOLD_BYTES));
        text
    }

    /// As [`Failure::with_location`], and the traceback.
    pub fn for_log(&self) -> String {
        let mut text = self.with_location();
        if !self.frames.is_empty() {
            text = format!("{text}\n{TRACEBACK}\n  {}", self.frames.join("\n  "));
        }
        text
    }
}

/// The cause of an error, without mlua's wrapping.
pub fn message(error: &Error) -> String {
    match error {
        Error::RuntimeError(text) | Error::SyntaxError { message: text, .. } => text.clone(),
        Error::MemoryError(_) => OUT_OF_MEMORY.to_owned(),
        Error::CallbackError { cause, .. } => message(cause),
        Error::BadArgument { name: Some(name), .. } if name == "self" => {
            "a method must be called with a colon, as in object:method()".to_owned()
        }
        Error::BadArgument { pos, cause, .. } => format!("bad argument #{pos}: {}", message(cause)),
        Error::FromLuaConversionError { from, to, .. } => {
            let expected = if to.starts_with('f') && to != "function" { "number" } else { to };
            format!(
                "expected {}, got {}",
                expected.to_lowercase(),
                from.replace("integer", "number")
            )
        }
        other => other.to_string(),
    }
}

/// Remembers an error that one of the engine's functions has raised, unless it only passed on a script's.
pub(super) fn note_origin(error: &Error, engine_errors: &EngineErrors) {
    if matches!(error, Error::CallbackError { .. }) && error.downcast_ref::<Failure>().is_none() {
        engine_errors.remember(&message(error));
    }
}

/// Whether [`plain`] has anything to do for an error that is this string.
pub(super) fn needs_rewording(error: &[u8]) -> bool {
    error == OUT_OF_MEMORY.as_bytes() || error.starts_with(PRELUDE_NAME.as_bytes())
}

/// What a script that catches `error` is handed: errors from Rust become strings.
pub fn plain(
    lua: &Lua,
    memory: &Memory,
    engine_errors: &EngineErrors,
    error: Value,
) -> Result<Value> {
    let text = match &error {
        Value::Error(error) => {
            note_origin(error, engine_errors);
            Failure::new(error).for_script()
        }
        Value::String(text) if *text == OUT_OF_MEMORY => OUT_OF_MEMORY.to_owned(),
        Value::String(text) if text.as_bytes().starts_with(PRELUDE_NAME.as_bytes()) => {
            let text = text.to_string_lossy();
            after_prelude(&text).unwrap_or(&text).to_owned()
        }
        _ => return Ok(error),
    };
    if text == OUT_OF_MEMORY {
        memory.collect();
    }
    lua.create_string(text).map(Value::String)
}

/// The rest of a message that starts with a line of the prelude, which means nothing to a script.
fn after_prelude(message: &str) -> Option<&str> {
    let line = message.strip_prefix(PRELUDE_NAME)?.strip_prefix(':')?;
    line.trim_start_matches(|c: char| c.is_ascii_digit()).strip_prefix(": ")
}

/// `message` with no file, line or traceback left in it, and cut to a modest size.
pub fn without_locations(message: &str, game: &Game) -> String {
    let message = &message[..message.floor_char_boundary(16 * MAX_TOLD_BYTES)];
    let lines = message.lines().take_while(|line| line.trim() != TRACEBACK);
    let lines: Vec<_> = lines.filter_map(|line| strip_locations(line, game)).collect();
    let mut text = lines.join("\n");
    // A value that is not text shows as its address in memory.
    if let Some((kind @ ("table" | "function" | "thread" | "userdata" | "buffer"), _)) =
        text.split_once(": 0x")
    {
        text = format!("an error that is a {kind}");
    }
    // Longest first, since one path may be the end of another.
    let mut named: Vec<_> = game.files.keys().filter(|path| text.contains(*path)).collect();
    named.sort_by_key(|path| std::cmp::Reverse(path.len()));
    for path in named {
        text = text.replace(path, "a script");
    }
    text.truncate(text.floor_char_boundary(MAX_TOLD_BYTES));
    text
}

/// `None` for a line of `debug.traceback`, which starts with a location and has no colon after it.
fn strip_locations(line: &str, game: &Game) -> Option<String> {
    let (mut kept, mut copied) = (String::new(), 0);
    for end in locations(line) {
        let before = line[copied.min(end)..end].trim_end_matches(|c: char| c.is_ascii_digit());
        let Some(before) = before.strip_suffix(':') else { continue };
        let Some(name) = chunk_name_ending(before, game) else { continue };
        let after = line[end..].strip_prefix(": ");
        if copied == 0 && before.trim_start() == name && after.is_none() {
            return None;
        }
        kept.push_str(&before[..before.len() - name.len()]);
        copied = line.len() - after.unwrap_or(&line[end..]).len();
    }
    Some(kept + &line[copied..])
}

/// Where each `:` followed by digits ends.
fn locations(line: &str) -> impl Iterator<Item = usize> {
    line.match_indices(':').filter_map(|(colon, _)| {
        let digits = line[colon + 1..].bytes().take_while(u8::is_ascii_digit).count();
        (digits > 0).then_some(colon + 1 + digits)
    })
}

/// The name of the file, the prelude or the `code` with which `text` ends.
fn chunk_name_ending<'a>(text: &'a str, game: &Game) -> Option<&'a str> {
    let files = game.files.keys().map(String::as_str);
    let names = files.chain([PRELUDE_NAME]).filter(|name| text.ends_with(name));
    let code = || text.rfind('<').filter(|_| text.ends_with(".code>"));
    let start = names.map(|name| text.len() - name.len()).min().or_else(code)?;
    Some(&text[start..])
}
