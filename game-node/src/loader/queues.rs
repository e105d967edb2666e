//! The `[queues]` of `game.toml`.

use std::collections::BTreeMap;
use std::time::Duration;

use humantime_serde::Serde;
use outrigger_node_core::PlaceSettings;
use outrigger_runtime::QueueRules;
use outrigger_store_core::ServiceKey;
use serde::Deserialize;
use toml::Spanned;

use super::LoadError;
use super::reader::{DAY, Key, Reader};

/// With each ticket's data, a match must fit in `game.reservedData`.
const MAX_PLAYERS: u32 = 128;
const SETTLE_AFTER: Duration = Duration::from_secs(30);
const MAX_WAIT: Duration = Duration::from_secs(10 * 60);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct QueueTable {
    place: Spanned<String>,
    teams: Spanned<u32>,
    team_size: Spanned<u32>,
    skill_range: Key<f64>,
    widen_per_second: Key<f64>,
    min_players: Key<u32>,
    settle_after: Key<Serde<Duration>>,
    max_wait: Key<Serde<Duration>>,
    accept: Key<String>,
}

pub fn read(
    reader: &Reader,
    (name, table): (Spanned<String>, QueueTable),
    places: &BTreeMap<String, PlaceSettings>,
) -> Result<(String, QueueRules), LoadError> {
    if name.get_ref().is_empty() {
        return Err(reader.fault(name.span().start, "a queue needs a name"));
    }
    ServiceKey::new(String::new(), name.get_ref().clone())
        .map_err(|why| reader.fault(name.span().start, &why))?;
    let (teams, team_size) = (*table.teams.get_ref(), *table.team_size.get_ref());
    let seats = teams.saturating_mul(team_size);
    if !(1..=MAX_PLAYERS).contains(&seats) {
        let why = format!("teams times team_size must be 1 to {MAX_PLAYERS}");
        return Err(reader.fault(table.teams.span().start, &why));
    }
    let (place, at) = (table.place.get_ref(), table.place.span().start);
    match places.get(place).map(|it| it.max_players) {
        None => return Err(reader.fault(at, &format!("there is no place {place:?}"))),
        Some(most) if most < seats => {
            return Err(reader.fault(
                at,
                &format!("a match has {seats} players, and the max_players of {place:?} is {most}"),
            ));
        }
        Some(_) => {}
    }
    if let (Some(key), None) = (&table.widen_per_second, &table.skill_range) {
        return Err(reader.fault(key.span().start, "widen_per_second needs a skill_range to widen"));
    }
    if let (Some(key), None) = (&table.settle_after, &table.min_players) {
        return Err(
            reader.fault(key.span().start, "settle_after needs a min_players to settle for")
        );
    }
    let number =
        |key, name| reader.within(key, |it| it, 0.0..=1e15, &format!("{name} must be 0 to 1e15"));
    let time = |key, name| {
        reader.within(
            key,
            |it: Serde<_>| *it,
            Duration::ZERO..=DAY,
            &format!("{name} must be at most 24h"),
        )
    };
    let min_players = reader.within(
        table.min_players,
        |it| it,
        1..=seats,
        &format!("min_players must be 1 to {seats}"),
    )?;
    let rules = QueueRules {
        place: table.place.into_inner(),
        teams,
        team_size,
        skill_range: number(table.skill_range, "skill_range")?,
        widen_per_second: number(table.widen_per_second, "widen_per_second")?.unwrap_or_default(),
        min_players: min_players.unwrap_or(seats),
        settle_after: time(table.settle_after, "settle_after")?.unwrap_or(SETTLE_AFTER),
        max_wait: time(table.max_wait, "max_wait")?.unwrap_or(MAX_WAIT),
        accept: table
            .accept
            .map(|path| reader.file("accept", &path).map(str::to_owned))
            .transpose()?,
    };
    Ok((name.into_inner(), rules))
}
