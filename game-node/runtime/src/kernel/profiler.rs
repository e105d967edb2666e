//! Samples where a VM's time goes.
//!
//! The watchdog's thread says how much time has passed, and interrupts the script that is running, which
//! then notes where it is. That goes on slowly all the time, so that a slow tick can be explained, and
//! quickly while somebody is recording.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use mlua::Lua;
use outrigger_proto::{self as pb, server_profile::Entry};
use parking_lot::Mutex;

use super::errors::PRELUDE_NAME;

/// A deeper stack is taken to begin there.
const MAX_DEPTH: usize = 200;
const MAX_ENTRIES: usize = 20;
/// Past this many locations, new ones are counted only in the total.
const MAX_LOCATIONS: usize = 4096;

#[derive(Clone, Debug, Default)]
pub struct Samples {
    total: Duration,
    scripts: Duration,
    engine: Duration,
    /// By the function that the thread began in, and by the line that was running.
    locations: HashMap<(String, String), Duration>,
}

/// Any thread may use it.
#[derive(Default)]
pub struct Profiler {
    is_busy: AtomicBool,
    /// Since they were last taken.
    recent: Mutex<Samples>,
    recordings: Mutex<Vec<Weak<Mutex<Samples>>>>,
}

impl Profiler {
    /// Says whether the VM's thread is at work, as opposed to waiting for its next tick.
    pub fn set_busy(&self, is_busy: bool) {
        self.is_busy.store(is_busy, Ordering::Relaxed);
    }

    /// Samples quickly into what it gives, until that is dropped.
    pub fn record(&self) -> Arc<Mutex<Samples>> {
        let recording = Arc::default();
        self.recordings.lock().push(Arc::downgrade(&recording));
        recording
    }

    pub fn take_recent(&self) -> Samples {
        std::mem::take(&mut self.recent.lock())
    }

    pub(super) fn is_recording(&self) -> bool {
        let mut recordings = self.recordings.lock();
        recordings.retain(|it| it.strong_count() > 0);
        !recordings.is_empty()
    }

    pub(super) fn pass(&self, time: Duration, is_in_script: bool) {
        let is_busy = self.is_busy.load(Ordering::Relaxed);
        self.add(|samples| {
            samples.total += time;
            if is_in_script {
                samples.scripts += time;
            } else if is_busy {
                samples.engine += time;
            }
        });
    }

    /// Puts `time` down to where the running script is.
    pub(super) fn attribute(&self, lua: &Lua, time: Duration) {
        let frames = (0..MAX_DEPTH).map_while(|level| lua.inspect_stack(level, Frame::of));
        let frames = Vec::from_iter(frames.flatten());
        if let Some((inner, outer)) = frames.first().zip(frames.last()) {
            let key = (outer.describe(outer.first_line), inner.describe(inner.line));
            self.add(|samples| samples.count(key.clone(), time));
        }
    }

    fn add(&self, add: impl Fn(&mut Samples)) {
        add(&mut self.recent.lock());
        self.recordings.lock().iter().filter_map(Weak::upgrade).for_each(|it| add(&mut it.lock()));
    }
}

struct Frame {
    file: String,
    name: Option<String>,
    first_line: usize,
    line: usize,
}

impl Frame {
    /// `None` for the engine's.
    fn of(frame: &mlua::debug::Debug) -> Option<Self> {
        let source = frame.source();
        let file = source.short_src.filter(|file| {
            source.what != "C" && file != PRELUDE_NAME && !file.starts_with("__mlua")
        })?;
        Some(Self {
            file: file.into_owned(),
            name: frame.names().name.map(|name| format!("{name:.64}")),
            first_line: source.line_defined.unwrap_or(1).max(1),
            line: frame.current_line()?,
        })
    }

    fn describe(&self, line: usize) -> String {
        let name = self.name.iter().map(|name| format!(" ({name})"));
        format!("{}:{line}{}", self.file, String::from_iter(name))
    }
}

impl Samples {
    pub fn merge(&mut self, other: Self) {
        self.total += other.total;
        self.scripts += other.scripts;
        self.engine += other.engine;
        other.locations.into_iter().for_each(|(key, time)| self.count(key, time));
    }

    pub fn profile(&self) -> pb::ServerProfile {
        let all = || self.locations.iter();
        pb::ServerProfile {
            total_ms: milliseconds(self.total),
            scripts_ms: milliseconds(self.scripts),
            engine_ms: milliseconds(self.engine),
            handlers: rank(all().map(|((handler, _), time)| (handler, *time))),
            lines: rank(all().map(|((_, line), time)| (line, *time))),
        }
    }

    /// The costliest line that ran within a handler.
    pub fn hottest_line_of(&self, handler: &str) -> Option<&str> {
        let within = self.locations.iter().filter(|((it, _), _)| it == handler);
        within.max_by_key(|(_, time)| **time).map(|((_, line), _)| line.as_str())
    }

    fn count(&mut self, key: (String, String), time: Duration) {
        if self.locations.len() < MAX_LOCATIONS || self.locations.contains_key(&key) {
            *self.locations.entry(key).or_default() += time;
        }
    }
}

fn rank<'a>(times: impl Iterator<Item = (&'a String, Duration)>) -> Vec<Entry> {
    let mut sums = HashMap::<_, Duration>::new();
    times.for_each(|(location, time)| *sums.entry(location).or_default() += time);
    let mut sums = Vec::from_iter(sums);
    sums.sort_by_key(|&(location, time)| (std::cmp::Reverse(time), location));
    let entry = |(location, time): (&String, _)| Entry {
        location: location.clone(),
        ms: milliseconds(time),
    };
    sums.into_iter().take(MAX_ENTRIES).map(entry).collect()
}

fn milliseconds(time: Duration) -> f64 {
    time.as_secs_f64() * 1e3
}
