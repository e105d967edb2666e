//! Standard output is for what scripts print and commands answer. Standard error is for logs.

use std::io::{IsTerminal, Write};
use std::sync::OnceLock;

use outrigger_runtime::Log;
use tracing_subscriber::EnvFilter;

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub enum LogFormat {
    #[default]
    Text,
    Json,
}

static FORMAT: OnceLock<LogFormat> = OnceLock::new();

/// `is_quiet` is for commands that say for themselves what has failed.
pub fn start(format: LogFormat, is_quiet: bool) {
    FORMAT.get_or_init(|| format);
    let default = if is_quiet {
        "warn,outrigger_client=off,outrigger_store=off,sqlx=off"
    } else {
        "warn,outrigger=info,sqlx=off"
    };
    let filter =
        EnvFilter::try_from_env("OUTRIGGER_LOG").unwrap_or_else(|_| EnvFilter::new(default));
    let logs = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(std::io::stderr)
        .with_target(false);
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
    let _ = std::io::stdout().write_all(format!("{text}\n").as_bytes());
}

pub fn fatal(error: &anyhow::Error) {
    let text = outrigger_transport::explain(error.as_ref());
    if is_json() { tracing::error!("{text}") } else { eprintln!("error: {}", plain(&text)) }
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
