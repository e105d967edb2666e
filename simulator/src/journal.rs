//! What the scripts of a test's fleet have said: their logs, their errors and their results.

use std::collections::{BTreeMap, VecDeque};

use bytes::Bytes;
use outrigger_runtime::{CallId, Level, Report};

/// The source of the test's own lines.
pub const TEST: &str = "the test";

const KEPT_LINES: usize = 10_000;
const KEPT_BYTES: usize = 2 << 20;

#[derive(Default)]
pub struct Journal {
    /// The latest lines, each after its source in brackets.
    pub lines: VecDeque<String>,
    bytes: usize,
    /// The first uncaught error that the test has not allowed.
    pub failure: Option<String>,
    pub allowed_errors: Vec<String>,
    /// How the functions that the test has sent to servers and players have ended.
    pub outcomes: BTreeMap<CallId, Result<Bytes, String>>,
}

impl Journal {
    pub fn record(&mut self, source: &str, report: Report) {
        let mut unlogged = report.errors;
        for log in report.logs.into_iter().filter(|log| log.level != Level::Note) {
            if log.level == Level::Error {
                unlogged = unlogged.saturating_sub(1);
                self.fail(source, &log.text);
            }
            self.write(format!("[{source}] {log}"));
        }
        if unlogged > 0 {
            self.fail(source, "an error was raised in a tick that had logged too much to show it");
        }
    }

    pub fn fail(&mut self, source: &str, error: &str) {
        let is_allowed =
            source != TEST && self.allowed_errors.iter().any(|it| message_of(error).contains(it));
        if self.failure.is_none() && !is_allowed {
            self.failure = Some(format!("{error}\n(raised on {source})"));
        }
    }

    /// Has each of `calls` raise an error.
    pub fn abandon(&mut self, calls: &mut Vec<CallId>, why: &str) {
        self.outcomes.extend(
            calls.drain(..).map(|call| (call, Err(format!("{why} before the function returned")))),
        );
    }

    /// Keeps the outcomes of the functions that have ended, and takes those off `calls`.
    pub fn settle(
        &mut self,
        calls: &mut Vec<CallId>,
        outcomes: Vec<(CallId, Result<Bytes, String>)>,
    ) {
        for (call, outcome) in outcomes {
            if calls.extract_if(.., |it| *it == call).count() > 0 {
                self.outcomes.insert(call, outcome);
            }
        }
    }

    fn write(&mut self, line: String) {
        self.bytes += line.len();
        self.lines.push_back(line);
        while self.lines.len() > KEPT_LINES || self.bytes > KEPT_BYTES {
            self.bytes -= self.lines.pop_front().map_or(0, |line| line.len());
        }
    }
}

/// An error without its traceback, or the file and line in front.
fn message_of(error: &str) -> &str {
    let mut message = error.split("\nstack traceback:").next().unwrap_or(error);
    while let Some((location, rest)) = message.split_once(": ")
        && location.rsplit_once(':').is_some_and(|(_, line)| line.parse::<u32>().is_ok())
    {
        message = rest;
    }
    message
}
