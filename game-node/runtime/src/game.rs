//! A game's scripts and settings, as one immutable value.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::time::Duration;

use outrigger_proto as pb;
use outrigger_replication::Settings;

use crate::code::Compiled;
use crate::hosts::AllowedHost;

/// What a module's path may lack of its file's.
pub(crate) const ENDINGS: [&str; 5] = ["", ".luau", ".lua", "/init.luau", "/init.lua"];

/// The folder that has a module for each service.
pub const SERVICES: &str = "services";

/// The folders in which package managers keep what they have fetched.
pub const PACKAGE_FOLDERS: [&str; 2] = [".pesde", "node_modules"];

/// The path that each alias stands for, by the folder that defines it and by its name in lower case. It is
/// `None` if that lies outside the game.
pub type Aliases = BTreeMap<(String, String), Option<String>>;

#[derive(Clone, Debug, Default)]
pub struct Game {
    /// A hash of the scripts and settings.
    pub version: String,
    /// Source by path. Paths are relative to the game's folder and use forward slashes.
    pub files: BTreeMap<String, String>,
    pub aliases: Aliases,
    pub limits: Limits,
    pub compiled: Compiled,
    pub allowed_hosts: Vec<AllowedHost>,
    pub secrets: Secrets,
}

/// Each value, by its name in upper case.
#[derive(Clone, Default)]
pub struct Secrets(pub BTreeMap<String, String>);

impl fmt::Debug for Secrets {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_set().entries(self.0.keys()).finish()
    }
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
    pub replication: Settings,
}

impl Game {
    /// The file at `path`, whose `.luau` or `.lua` may be left out.
    pub fn find(&self, path: &str) -> Option<&str> {
        ENDINGS
            .iter()
            .find_map(|ending| self.files.get_key_value(&format!("{path}{ending}")))
            .map(|(path, _)| path.as_str())
    }

    /// The aliases that name nothing which players are not sent.
    pub(crate) fn aliases_for_clients(&self) -> Vec<pb::Alias> {
        let is_known = |folder: &str| {
            let folder = format!("{folder}/");
            is_for_clients(&folder) || split_resource(&folder).1.trim_matches('/').is_empty()
        };
        let all = self.aliases.iter().filter_map(|((folder, name), target)| {
            Some(pb::Alias { folder: folder.clone(), name: name.clone(), target: target.clone()? })
        });
        all.filter(|alias| is_known(&alias.folder) && is_known(&alias.target)).collect()
    }

    /// The file of the service with this name.
    pub fn find_service(&self, name: &str) -> Option<&str> {
        let paths = ENDINGS[1..].iter().map(|ending| format!("{SERVICES}/{name}{ending}"));
        let mut found = paths.filter_map(|path| self.files.get_key_value(&path));
        found.next().map(|(path, _)| path.as_str()).filter(|_| !name.contains('/'))
    }

    pub fn services(&self) -> BTreeSet<&str> {
        let paths = self.files.keys().filter_map(|it| it.strip_prefix(SERVICES)?.strip_prefix('/'));
        let names =
            paths.filter_map(|path| Some(path.split_once('/').or(path.rsplit_once('.'))?.0));
        names.filter(|name| self.find_service(name).is_some()).collect()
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

pub fn is_in_package(path: &str) -> bool {
    path.split('/').any(|step| PACKAGE_FOLDERS.contains(&step))
}

/// The resource that `path` is in, if any, and the rest of the path.
pub(crate) fn split_resource(path: &str) -> (Option<&str>, &str) {
    match path.strip_prefix("resources/").and_then(|rest| rest.split_once('/')) {
        Some((resource, inside)) => (Some(resource), inside),
        None => (None, path),
    }
}
