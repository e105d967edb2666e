//! Standard output is for what scripts print and commands answer. Standard error is for logs.

use std::io::{IsTerminal, Write};
use std::sync::OnceLock;
use std::time::SystemTime;

use outrigger_gateway::AUDIT_LOG;
use outrigger_node::LogSource;
use outrigger_runtime::{Level, Log};
use serde_json::{Value, json};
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
    let filter = filter.add_directive(format!("{AUDIT_LOG}=info").parse().unwrap_or_default());
    let logs =
        tracing_subscriber::fmt().with_env_filter(filter).with_writer(stderr).with_target(false);
    match format {
        LogFormat::Text => logs.with_ansi(std::io::stderr().is_terminal()).init(),
        LogFormat::Json => logs.json().flatten_event(true).init(),
    }
}

/// Writes a line of a server's.
pub fn server_log(LogSource { server, place }: &LogSource, log: Log) {
    script(server, server, place, log);
}

/// Writes a line that a script logged. `source` is the server's id, or the name of a player on it.
pub fn script(source: &str, server: &str, place: &str, log: Log) {
    let level = match log.level {
        Level::Print => None,
        Level::Note => Some(("INFO", tracing::enabled!(tracing::Level::INFO))),
        Level::Warn => Some(("WARN", tracing::enabled!(tracing::Level::WARN))),
        Level::Error => Some(("ERROR", tracing::enabled!(tracing::Level::ERROR))),
    };
    let time = humantime::format_rfc3339_micros(SystemTime::now()).to_string();
    let text = if is_json() {
        let name = level.map_or("INFO", |(name, _)| name);
        let mut line = json!({ "timestamp": time, "level": name, "source": source, "server": server, "place": place, "message": log.text });
        if !log.fields.is_empty() {
            line["fields"] = Value::from_iter(log.fields);
        }
        line.to_string()
    } else {
        let name = level.map(|(name, _)| format!("{name:>5} ")).unwrap_or_default();
        let at = if source == server { place.to_owned() } else { format!("{place} {server}") };
        // Each line gets the label, so that no text can pose as another source's.
        let labelled = |line| plain(&format!("{time} {name}{at} [{source}] {line}"));
        Vec::from_iter(log.to_string().split('\n').map(labelled)).join("\n")
    };
    match level {
        None => line(&text),
        Some((_, true)) => drop(stderr().write_all(format!("{text}\n").as_bytes())),
        Some((_, false)) => {}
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

/// The same JSON, with nothing in it that a terminal would obey.
pub fn inert(json: &str) -> String {
    let escape = |c: char| match c {
        '\r' => String::new(),
        _ if c != '\n' && is_special(c) => format!("\\u{:04x}", c as u32),
        _ => c.to_string(),
    };
    json.chars().map(escape).collect()
}

/// Columns of [`plain`] text.
pub fn table<const N: usize>(
    heading: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> String {
    let rows = Vec::from_iter(
        [heading.map(plain)].into_iter().chain(rows.map(|row| row.map(|it| plain(&it)))),
    );
    let widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0)
    });
    let show = |row: &[String; N]| {
        let cells =
            Vec::from_iter(row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}")));
        cells.join("  ").trim_end().to_owned()
    };
    Vec::from_iter(rows.iter().map(show)).join("\n")
}

fn is_special(c: char) -> bool {
    (c.is_control() && c != '\t') || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn is_json() -> bool {
    FORMAT.get() == Some(&LogFormat::Json)
}
