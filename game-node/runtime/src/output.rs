//! What a side reports to its host after each tick: log lines, and counts for the metrics.

use std::collections::BTreeMap;

use mlua::{Lua, LuaString, Table};

use crate::side::{Role, Side};
use crate::{Result, remotes, vm};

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

/// Why a message from the other side, or for it, did not reach a handler.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum DropReason {
    /// It broke a limit or an `accepts`, or named something that its sender may not use.
    Refused,
    OverRate,
    /// No handler was there for it.
    Unheard,
    /// Its player had left, or its remote was gone.
    Gone,
    /// It was unreliable, and its player was not reading fast enough. Only a host can tell.
    Congested,
}

impl DropReason {
    pub const ALL: [Self; 5] =
        [Self::Refused, Self::OverRate, Self::Unheard, Self::Gone, Self::Congested];

    pub fn label(self) -> &'static str {
        match self {
            Self::Refused => "refused",
            Self::OverRate => "over_rate",
            Self::Unheard => "unheard",
            Self::Gone => "gone",
            Self::Congested => "congested",
        }
    }
}

#[derive(Debug, Default)]
pub struct Report {
    pub logs: Vec<Log>,
    /// Uncaught errors, whether or not `logs` had room for them.
    pub errors: u64,
    pub dropped: BTreeMap<DropReason, u64>,
}

#[derive(Default)]
struct Output {
    report: Report,
    bytes: usize,
    left_out: u64,
}

pub(crate) fn install(lua: &Lua, globals: &Table) -> Result<()> {
    lua.set_app_data(Output::default());
    for (name, kind) in [("print", Log::Print as fn(String) -> Log), ("warn", Log::Warn)] {
        let write = lua.create_function(move |lua, line: LuaString| {
            let bytes = line.as_bytes();
            let kept = &bytes[..bytes.len().min(MAX_LINE_BYTES + 1)];
            log(lua, kind, String::from_utf8_lossy(kept).into_owned());
            Ok(())
        })?;
        globals.raw_set(name, vm::prelude(lua, "printer")?.call::<mlua::Function>(write)?)?;
    }
    Ok(())
}

/// Returns the line as it was logged, unless it was left out.
fn log(lua: &Lua, kind: fn(String) -> Log, mut line: String) -> Option<String> {
    if line.len() > MAX_LINE_BYTES {
        line = format!("{}…", &line[..line.floor_char_boundary(MAX_LINE_BYTES)]);
    }
    let mut output = vm::state::<Output>(lua);
    output.bytes += LINE_OVERHEAD + line.len();
    if output.bytes > MAX_LOG_BYTES {
        output.left_out += 1;
        return None;
    }
    output.report.logs.push(kind(line.clone()));
    Some(line)
}

pub(crate) fn error(lua: &Lua, text: String) {
    vm::state::<Output>(lua).report.errors += 1;
    let shared = matches!(Side::of(lua).role, Role::Server { shares_errors: true, .. });
    if let (Some(line), true) = (log(lua, Log::Error, text), shared) {
        remotes::outbox::share_error(lua, line);
    }
}

/// Logs the failure of something that the engine did with no script there to be told.
pub(crate) fn or_log<T>(lua: &Lua, result: Result<T>) -> Option<T> {
    result.inspect_err(|failure| error(lua, vm::message(failure))).ok()
}

pub(crate) fn count_drop(lua: &Lua, reason: DropReason) {
    *vm::state::<Output>(lua).report.dropped.entry(reason).or_default() += 1;
}

pub(crate) fn take(lua: &Lua) -> Report {
    let Output { mut report, left_out, .. } = std::mem::take(&mut *vm::state::<Output>(lua));
    if left_out > 0 {
        report
            .logs
            .push(Log::Warn(format!("{left_out} lines were left out of this tick's output")));
    }
    report
}

impl Report {
    pub fn first_error(&self) -> Option<&str> {
        self.logs
            .iter()
            .find_map(|log| if let Log::Error(text) = log { Some(&**text) } else { None })
    }
}
