//! Standard output is for what scripts print and commands answer. Standard error is for logs.

use std::io::{IsTerminal, Write};
use std::sync::OnceLock;

use outrigger_runtime::Log;
use tracing_subscriber::EnvFilter;

use crate::spool::Spool;

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub enum LogFormat {
    #[default]
    Text,
    Json,
}

static FORMAT: OnceLock<LogFormat> = OnceLock::new();

/// What stands in for standard output and standard error in a service.
static SPOOLS: OnceLock<[Spool; 2]> = OnceLock::new();

#[derive(Clone, Copy, PartialEq)]
pub enum Manner {
    /// It serves players, and so drops lines rather than wait for a reader.
    Service,
    Tool,
    /// It says for itself what has failed.
    QuietTool,
}

pub fn start(format: LogFormat, manner: Manner) {
    FORMAT.get_or_init(|| format);
    if manner == Manner::Service {
        let out = Spool::start("standard output", std::io::stdout());
        SPOOLS.get_or_init(|| [out, Spool::start("standard error", std::io::stderr())]);
    }
    let default = if manner == Manner::QuietTool {
        "warn,outrigger_client=off,outrigger_store=off,sqlx=off"
    } else {
        "warn,outrigger=info,sqlx=off"
    };
    let filter =
        EnvFilter::try_from_env("OUTRIGGER_LOG").unwrap_or_else(|_| EnvFilter::new(default));
    let logs =
        tracing_subscriber::fmt().with_env_filter(filter).with_writer(stderr).with_target(false);
    match format {
        LogFormat::Text => logs.with_ansi(std::io::stderr().is_terminal()).init(),
        LogFormat::Json => logs.json().flatten_event(true).init(),
    }
}

/// Writes a line that a script logged. `source` is a server's id or a player's name.
pub fn script(source: &str, log: Log) {
    match (log, is_json()) {
        (Log::Print(text), true) => {
            line(&serde_json::json!({ "source": source, "message": text }).to_string())
        }
        (Log::Warn(text), true) => tracing::warn!(source, "{text}"),
        (Log::Error(text), true) => tracing::error!(source, "{text}"),
        (Log::Print(text), false) => line(&labelled(source, &text)),
        (Log::Warn(text), false) => tracing::warn!("{}", labelled(source, &text)),
        (Log::Error(text), false) => tracing::error!("{}", labelled(source, &text)),
    }
}

/// Writes to standard output, which nobody may be reading any more.
pub fn line(text: &str) {
    let _ = stdout().write_all(format!("{text}\n").as_bytes());
}

/// Call before exiting.
pub fn finish() {
    SPOOLS.get().into_iter().flatten().for_each(Spool::drain);
}

fn stdout() -> Box<dyn Write> {
    SPOOLS.get().map_or(Box::new(std::io::stdout()), |[out, _]| Box::new(out.clone()))
}

fn stderr() -> Box<dyn Write> {
    SPOOLS.get().map_or(Box::new(std::io::stderr()), |[_, err]| Box::new(err.clone()))
}

pub fn fatal(error: &anyhow::Error) {
    let text = outrigger_transport::explain(error.as_ref());
    if is_json() {
        tracing::error!("{text}");
    } else {
        let _ = stderr().write_all(format!("error: {}\n", plain(&text)).as_bytes());
    }
}

/// Text that cannot move a terminal's cursor, colour it, or start a line of its own.
pub fn plain(text: &str) -> String {
    text.chars().fold(String::new(), |mut plain, c| {
        if is_special(c) {
            plain.extend(c.escape_default())
        } else {
            plain.push(c)
        }
        plain
    })
}

pub fn is_special(c: char) -> bool {
    (c.is_control() && c != '\t') || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Each line gets the label, so that no text can pose as another source's.
fn labelled(source: &str, text: &str) -> String {
    Vec::from_iter(text.split('\n').map(|line| plain(&format!("[{source}] {line}")))).join("\n")
}

fn is_json() -> bool {
    FORMAT.get() == Some(&LogFormat::Json)
}
