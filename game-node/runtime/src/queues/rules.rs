//! Adds the matchmaker's files to a game, with its queues' rules as one of them.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::time::Duration;

use outrigger_proto::QUEUE_SERVICE;
use sha2::{Digest, Sha256};

use crate::game::{Game, SERVICES};

macro_rules! files {
    ($($name:literal),*) => { [$(($name, include_str!(concat!($name, ".luau")))),*] };
}

const FILES: [(&str, &str); 10] = files![
    "holds", "init", "peers", "pool", "search", "server", "starting", "syncing", "teams", "tickets"
];

pub struct QueueRules {
    pub place: String,
    pub teams: u32,
    pub team_size: u32,
    /// With `None`, any skills may meet.
    pub skill_range: Option<f64>,
    pub widen_per_second: f64,
    pub min_players: u32,
    pub settle_after: Duration,
    pub max_wait: Duration,
    /// The path of the module that accepts or refuses a match.
    pub accept: Option<String>,
}

/// `seats` has each place's `max_players`.
pub fn add_matchmaker(
    game: &mut Game,
    queues: &BTreeMap<String, QueueRules>,
    seats: BTreeMap<&str, u32>,
) {
    if queues.is_empty() {
        return;
    }
    let (service, timeout) = (quoted(QUEUE_SERVICE), game.limits.script_timeout.as_secs_f64());
    let mut settings =
        format!("return {{ service = {service}, scriptTimeout = {timeout}, queues = {{\n");
    for (name, rules) in queues {
        let QueueRules { teams, team_size, widen_per_second, min_players, .. } = rules;
        let method = match rules.accept {
            Some(_) => format!("judge {:.16x}", Sha256::digest(name)),
            None => "sync".to_owned(),
        };
        let (name, place) = (quoted(name), quoted(&rules.place));
        let range = rules.skill_range.map_or("math.huge".to_owned(), |it| it.to_string());
        let [settle_after, max_wait] =
            [rules.settle_after, rules.max_wait].map(|it| it.as_secs_f64());
        let load =
            |path| format!("function() return require({}) end", quoted(&format!("../../{path}")));
        let load_accept = rules.accept.as_ref().map_or("nil".to_owned(), load);
        _ = writeln!(
            settings,
            "[{name}] = {{ place = {place}, teams = {teams}, teamSize = {team_size}, skillRange = {range}, \
            widenPerSecond = {widen_per_second}, minPlayers = {min_players}, settleAfter = {settle_after}, \
            maxWait = {max_wait}, loadAccept = {load_accept}, method = {method:?} }},"
        );
    }
    let seats = seats.into_iter().map(|(place, seats)| format!("[{}] = {seats},", quoted(place)));
    _ = write!(settings, "}}, seats = {{ {} }} }}", String::from_iter(seats));
    let files = FILES.into_iter().chain([("settings", &*settings)]);
    game.files.extend(files.map(|(name, source)| (path_of(name), source.to_owned())));
}

pub fn is_matchmaker(path: &str) -> bool {
    path.split('/').take(2).eq([SERVICES, QUEUE_SERVICE])
}

pub fn path_of(name: &str) -> String {
    format!("{SERVICES}/{QUEUE_SERVICE}/{name}.luau")
}

fn quoted(text: &str) -> String {
    format!("\"{}\"", text.as_bytes().escape_ascii())
}
