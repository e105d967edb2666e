//! What all connections to one fleet's Redis share: where each lane is, and the log of an outage.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, RedisResult};
use tokio::sync::watch;

use super::dial;
use super::topology::{self, Home, Homes, Migrations};
use super::url::{Mode, RedisUrl};
use crate::Unavailable;

/// Redis has to work for this long before an outage counts as over.
const RECOVERY: Duration = Duration::from_secs(1);
const MAX_CAUSES: usize = 16;

pub struct Site {
    pub url: RedisUrl,
    homes: watch::Receiver<Option<Homes>>,
    migrations: Arc<Migrations>,
    /// During an outage: when something last failed, and the causes that have been logged.
    outage: Mutex<Option<(Instant, Vec<String>)>>,
}

impl Site {
    pub fn new(url: RedisUrl, fleet: &str) -> Self {
        // Channels, unlike keys, are shared by all of a Redis's databases.
        let fleet = match url.database() {
            0 => fleet.to_owned(),
            database => format!("{fleet}:db{database}"),
        };
        let migrations = Arc::<Migrations>::default();
        let homes = topology::follow(url.clone(), fleet, migrations.clone());
        Self { url, homes, migrations, outage: Mutex::new(None) }
    }

    pub async fn home(&self, lane: usize) -> Result<Home, Unavailable> {
        let mut homes = self.homes.clone();
        let known = homes.wait_for(Option::is_some).await;
        match known.as_deref() {
            Ok(Some(Ok(homes))) => Ok(homes[lane].clone()),
            Ok(Some(Err(why))) => Err(self.fail(why.clone())),
            _ => Err(Unavailable::away("the broker has stopped")),
        }
    }

    pub async fn connect(
        &self,
        home: &Home,
        config: AsyncConnectionConfig,
    ) -> Result<MultiplexedConnection, Unavailable> {
        let connected = dial::connect(&self.url, self.url.at(home.primary.clone()), config).await;
        connected.map_err(|error| self.fail(dial::unavailable(error)))
    }

    /// Takes the result of a request on a lane.
    pub fn check<T>(&self, lane: usize, result: RedisResult<T>) -> Result<T, Unavailable> {
        let value = result.map_err(|error| match error.code() {
            Some("MOVED") if self.url.mode != Mode::Cluster => {
                let why = "it is part of a cluster, so its URL must start with redis+cluster://";
                self.fail(Unavailable { why: why.to_owned(), is_refusal: true })
            }
            Some("ASK" | "TRYAGAIN") => {
                self.migrations.suspect(lane);
                self.fail(Unavailable::away("a slot is migrating"))
            }
            _ => self.fail(dial::unavailable(error)),
        })?;
        if self.outage.lock().take_if(|(last, _)| last.elapsed() > RECOVERY).is_some() {
            tracing::info!("Redis at {} is available again", self.url);
        }
        Ok(value)
    }

    /// Logs each cause once in an outage, however many calls fail of it.
    pub fn fail(&self, cause: Unavailable) -> Unavailable {
        let why = format!("Redis at {} is unavailable: {cause}", self.url);
        let mut outage = self.outage.lock();
        let (last, causes) = outage.get_or_insert((Instant::now(), Vec::new()));
        *last = Instant::now();
        // Slots and line numbers do not make a new cause.
        let kind = cause.why.replace(|c: char| c.is_ascii_digit(), "");
        if !causes.contains(&kind) && causes.len() < MAX_CAUSES {
            causes.push(kind);
            tracing::warn!("{why}; trying again until it answers");
        }
        Unavailable { why, ..cause }
    }
}
