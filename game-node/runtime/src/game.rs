//! A game's scripts and settings, as one immutable value.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

#[derive(Clone, Debug, Default)]
pub struct Game {
    /// Source by path. Paths are relative to the game's folder and use forward slashes.
    pub files: BTreeMap<String, String>,
    pub limits: Limits,
}

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// Ticks a second.
    pub tick_rate: u32,
    /// How long a script may run without waiting.
    pub script_timeout: Duration,
    /// How many bytes one side's VM and tree may take together.
    pub memory: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self { tick_rate: 20, script_timeout: Duration::from_secs(1), memory: 512 << 20 }
    }
}

impl Limits {
    pub fn tick_period(&self) -> Duration {
        Duration::from_secs(1) / self.tick_rate.max(1)
    }
}

/// What one kind of server runs.
#[derive(Clone, Debug, Default)]
pub struct Place {
    pub name: String,
    pub server_script: Option<String>,
    pub client_script: Option<String>,
    /// The resources that start by themselves.
    pub resources: BTreeSet<String>,
}

impl Game {
    /// The file at `path`, whose `.luau` or `.lua` may be left out.
    pub fn find(&self, path: &str) -> Option<&str> {
        ["", ".luau", ".lua", "/init.luau", "/init.lua"]
            .iter()
            .find_map(|ending| self.files.get_key_value(&format!("{path}{ending}")))
            .map(|(path, _)| path.as_str())
    }

    /// The folders under `resources/` that hold a script.
    pub fn resources(&self) -> BTreeSet<&str> {
        self.files.keys().filter_map(|path| split_resource(path).0).collect()
    }
}

/// Whether the file at `path` is sent to players.
pub fn is_for_clients(path: &str) -> bool {
    let (_, inside) = split_resource(path);
    inside.starts_with("client/") || inside.starts_with("shared/")
}

/// The resource that `path` is in, if any, and the rest of the path.
pub(crate) fn split_resource(path: &str) -> (Option<&str>, &str) {
    match path.strip_prefix("resources/").and_then(|rest| rest.split_once('/')) {
        Some((resource, inside)) => (Some(resource), inside),
        None => (None, path),
    }
}
