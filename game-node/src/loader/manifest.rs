//! `game.toml`.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use bytesize::ByteSize;
use humantime_serde::Serde;
use outrigger_proto::MAIN_PLACE;
use outrigger_runtime::{
    AllowedHost, Game, Limits, Place, QueueRules, check_method, is_for_clients,
};
use serde::Deserialize;
use toml::Spanned;

use outrigger_node_core::{PlaceSettings, Schedule};
use outrigger_store_core::ServiceKey;

use super::LoadError;
use super::queues::{self, QueueTable};
use super::reader::{DAY, Key, Reader};

const PUBLIC_GRACE: Duration = Duration::from_secs(30);
const PRIVATE_GRACE: Duration = Duration::from_secs(5 * 60);

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Routing {
    Pack,
    Spread,
}

/// Declares a place's keys once, for its table and for the top of the file. With `flatten`, serde
/// would neither refuse unknown keys nor know their lines.
macro_rules! place_keys {
    ($($key:ident: $type:ty),* $(,)?) => {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct PlaceTable {
            $($key: Key<$type>,)*
        }

        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Manifest {
            name: Option<String>,
            tick_rate: Key<u32>,
            script_timeout: Key<Serde<Duration>>,
            memory_limit: Key<ByteSize>,
            #[serde(default)]
            places: BTreeMap<Spanned<String>, PlaceTable>,
            #[serde(default)]
            schedules: BTreeMap<Spanned<String>, ScheduleTable>,
            #[serde(default)]
            queues: BTreeMap<Spanned<String>, QueueTable>,
            #[serde(default)]
            http: HttpTable,
            $($key: Key<$type>,)*
        }

        impl Manifest {
            /// Takes out `main`'s keys, from `[places.main]` and the top of the file. One that is in
            /// both is an error, which gives its name and offset.
            fn take_main(&mut self) -> Result<PlaceTable, (&'static str, usize)> {
                let table = self.places.remove(MAIN_PLACE);
                let mut table = table.unwrap_or(PlaceTable { $($key: None,)* });
                $(if let Some(at_top) = self.$key.take()
                    && let Some(again) = table.$key.replace(at_top)
                {
                    return Err((stringify!($key), again.span().start));
                })*
                Ok(table)
            }
        }
    };
}

place_keys! {
    server: String,
    client: String,
    max_players: u32,
    public: bool,
    routing: Routing,
    drain_grace: Serde<Duration>,
    resources: BTreeSet<String>,
    stream_radius: f32,
    position_precision: f64,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ScheduleTable {
    cron: Spanned<String>,
    service: Spanned<String>,
    key: String,
    method: Spanned<String>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct HttpTable {
    allow: Vec<Spanned<HostEntry>>,
}

#[derive(Deserialize)]
#[serde(
    untagged,
    deny_unknown_fields,
    expecting = "expected a host, or { host = \"…\", private = true }"
)]
enum HostEntry {
    Plain(String),
    Table { host: String, private: bool },
}

pub struct Settings {
    pub allowed_hosts: Vec<AllowedHost>,
    pub name: Option<String>,
    pub limits: Limits,
    pub places: BTreeMap<String, PlaceSettings>,
    pub schedules: BTreeMap<String, Schedule>,
    pub queues: BTreeMap<String, QueueRules>,
}

/// `game` is what the file's paths and resources are checked against.
pub fn read(text: &str, game: &Game) -> Result<Settings, LoadError> {
    let reader = Reader { text, game };
    let mut manifest: Manifest = toml::from_str(text).map_err(|error| {
        let offset = error.span().unwrap_or_default().start;
        let written = text.lines().nth(reader.line_at(offset) - 1).unwrap_or_default().trim();
        reader.fault(offset, &format!("{}: {written:.80}", error.message()))
    })?;
    let main = manifest.take_main().map_err(|(key, offset)| {
        reader.fault(offset, &format!("{key} is also set at the top of the file"))
    })?;
    if let Some(public) = main.public.as_ref().filter(|public| !public.get_ref()) {
        return Err(
            reader.fault(public.span().start, "main is always public, since players start there")
        );
    }
    let mut places = BTreeMap::from([(MAIN_PLACE.to_owned(), reader.place(MAIN_PLACE, main)?)]);
    for (name, table) in manifest.places {
        if name.get_ref().is_empty() {
            return Err(reader.fault(name.span().start, "a place needs a name"));
        }
        places.insert(name.get_ref().clone(), reader.place(name.get_ref(), table)?);
    }
    let defaults = Limits::default();
    let (timeouts, memories) = (Duration::from_millis(10)..=DAY, ByteSize::mb(4)..=ByteSize::tb(1));
    let timeout = reader.within(
        manifest.script_timeout,
        |it| *it,
        timeouts,
        "script_timeout must be 10ms to 24h",
    )?;
    let memory = reader.within(
        manifest.memory_limit,
        |it| it,
        memories,
        "memory_limit must be 4MB to 1TB",
    )?;
    let tick_rate =
        reader.within(manifest.tick_rate, |it| it, 1..=128, "tick_rate must be 1 to 128")?;
    let limits = Limits {
        tick_rate: tick_rate.unwrap_or(defaults.tick_rate),
        script_timeout: timeout.unwrap_or(defaults.script_timeout),
        memory: memory.map_or(defaults.memory, |memory| memory.0 as usize),
    };
    let schedules =
        manifest.schedules.into_iter().map(|(name, table)| reader.schedule(name, table));
    let queues = manifest.queues.into_iter().map(|it| queues::read(&reader, it, &places));
    let hosts = manifest.http.allow.iter().map(|entry| {
        let host = match entry.get_ref() {
            HostEntry::Plain(host) => AllowedHost::new(host, false),
            HostEntry::Table { host, private } => AllowedHost::new(host, *private),
        };
        host.map_err(|why| reader.fault(entry.span().start, &why))
    });
    Ok(Settings {
        allowed_hosts: hosts.collect::<Result<_, _>>()?,
        queues: queues.collect::<Result<_, _>>()?,
        name: manifest.name,
        limits,
        places,
        schedules: schedules.collect::<Result<_, _>>()?,
    })
}

impl Reader<'_> {
    fn place(&self, name: &str, table: PlaceTable) -> Result<PlaceSettings, LoadError> {
        let public = table.public.map_or(name == MAIN_PLACE, Spanned::into_inner);
        let max_players = self.within(
            table.max_players,
            |it| it,
            1..=u32::MAX,
            "max_players must be at least 1",
        )?;
        let grace = self.within(
            table.drain_grace,
            |it| *it,
            Duration::ZERO..=DAY,
            "drain_grace must be at most 24h",
        )?;
        let stream_radius = self.within(
            table.stream_radius,
            |it| it,
            1.0..=1e6,
            "stream_radius must be 1 to 1000000",
        )?;
        let position_precision = self.within(
            table.position_precision,
            |it| it,
            1e-4..=100.0,
            "position_precision must be 0.0001 to 100",
        )?;
        let place = Place {
            replication: outrigger_replication::Settings { stream_radius, position_precision },
            name: name.to_owned(),
            server_script: self.script("server", name, table.server)?,
            client_script: self.script("client", name, table.client)?,
            resources: self.resources(table.resources)?,
        };
        Ok(PlaceSettings {
            place,
            max_players: max_players.unwrap_or(100),
            public,
            spread: table.routing.is_some_and(|routing| *routing.get_ref() == Routing::Spread),
            drain_grace: grace.unwrap_or(if public { PUBLIC_GRACE } else { PRIVATE_GRACE }),
        })
    }

    fn schedule(
        &self,
        name: Spanned<String>,
        table: ScheduleTable,
    ) -> Result<(String, Schedule), LoadError> {
        let ScheduleTable { cron, service, key, method } = table;
        let at = |value: &Spanned<String>, why: String| self.fault(value.span().start, &why);
        if self.game.find_service(service.get_ref()).is_none() {
            return Err(at(&service, format!("there is no service {:?}", service.get_ref())));
        }
        check_method(method.get_ref()).map_err(|why| at(&method, why))?;
        let to = ServiceKey::new(String::new(), name.get_ref().clone())
            .and_then(|_| ServiceKey::new(service.into_inner(), key))
            .map_err(|why| at(&name, why))?;
        let schedule = Schedule::new(cron.get_ref(), to, method.into_inner());
        let form = "it takes a minute, an hour, a day, a month and a weekday, as in \"0 4 * * *\"";
        let schedule = schedule
            .map_err(|why| at(&cron, format!("cron = {:?}: {why}; {form}", cron.get_ref())))?;
        Ok((name.into_inner(), schedule))
    }

    /// With no path given, the file named after the place, or else `main`.
    fn script(
        &self,
        side: &str,
        place: &str,
        path: Key<String>,
    ) -> Result<Option<String>, LoadError> {
        let Some(path) = path else {
            let found = [place, MAIN_PLACE]
                .iter()
                .find_map(|name| self.game.find(&format!("{side}/{name}")));
            return Ok(found.map(str::to_owned));
        };
        let found = self.file(side, &path)?;
        if side == "client" && !is_for_clients(found) {
            let why =
                format!("client = {:?}: it must be in a client or shared folder", path.get_ref());
            return Err(self.fault(path.span().start, &why));
        }
        Ok(Some(found.to_owned()))
    }

    fn resources(&self, chosen: Key<BTreeSet<String>>) -> Result<BTreeSet<String>, LoadError> {
        let all = self.game.resources();
        let Some(chosen) = chosen else { return Ok(all.into_iter().map(str::to_owned).collect()) };
        match chosen.get_ref().iter().find(|name| !all.contains(name.as_str())) {
            Some(name) => {
                Err(self.fault(chosen.span().start, &format!("there is no resource {name:?}")))
            }
            None => Ok(chosen.into_inner()),
        }
    }
}
