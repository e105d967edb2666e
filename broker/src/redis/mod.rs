//! The Redis backend: one Redis, Sentinel or Cluster.
//!
//! Topics are spread over lanes. A lane's keys and channels share a hash tag, so each lane lives on
//! one primary and has its own connection to it. Only a cluster has more than one lane. Whatever
//! goes wrong with a connection, a moved slot included, the remedy is to make a new one.

mod connection;
mod directory;
mod topology;
mod url;

use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use parking_lot::Mutex;
use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, Client, ConnectionInfo, RedisResult};
use tokio::sync::{mpsc, watch};

use crate::Unavailable;
use crate::connection::{Connection, Lanes, Push};
use url::{Address, Mode};
pub use url::{BadUrl, RedisUrl};

/// A Redis that is frozen or cut off signals nothing, so silence for this long counts as a failure.
const TIMEOUT: Duration = Duration::from_secs(3);
/// Redis has to work for this long before an outage counts as over.
const RECOVERY: Duration = Duration::from_secs(1);

pub struct Redis {
    site: Arc<Site>,
    directory: directory::Connection,
}

/// What all connections to one fleet's Redis share.
struct Site {
    url: RedisUrl,
    fleet: String,
    primaries: watch::Receiver<Option<topology::Primaries>>,
    /// When something last failed, during an outage.
    failed: Mutex<Option<Instant>>,
}

impl Redis {
    pub fn new(url: RedisUrl, fleet: &str) -> Self {
        // Channels, unlike keys, are shared by all of a Redis's databases.
        let fleet = match url.database() {
            0 => fleet.to_owned(),
            database => format!("{fleet}:db{database}"),
        };
        let primaries = topology::follow(url.clone());
        let site = Site { url, fleet, primaries, failed: Mutex::new(None) };
        Self { site: Arc::new(site), directory: directory::Connection::default() }
    }
}

#[async_trait]
impl Lanes for Redis {
    fn count(&self) -> usize {
        if self.site.url.mode == Mode::Cluster { topology::LANES.len() } else { 1 }
    }

    async fn connect(
        &self,
        lane: usize,
        pushes: mpsc::UnboundedSender<Push>,
    ) -> Result<Box<dyn Connection>, Unavailable> {
        Ok(Box::new(connection::RedisConnection::connect(self.site.clone(), lane, pushes).await?))
    }
}

impl Site {
    /// What the name of each of a lane's keys and channels starts with.
    fn prefix(&self, lane: usize) -> String {
        format!("{}:{{{}}}:", self.fleet, topology::LANES[lane].0)
    }

    async fn primary(&self, lane: usize) -> Result<Address, Unavailable> {
        let mut primaries = self.primaries.clone();
        let known = primaries.wait_for(Option::is_some).await.ok().and_then(|known| {
            known
                .as_ref()
                .map(|known| known.as_ref().map(|all| all[lane].clone()).map_err(String::clone))
        });
        known.unwrap_or(Err("the broker has stopped".to_owned())).map_err(|why| self.fail(why))
    }

    /// Logs once when an outage starts and once when it ends, however many calls fail between.
    fn check<T>(&self, result: RedisResult<T>) -> Result<T, Unavailable> {
        let value = result.map_err(|error| match error.code() {
            Some("MOVED") if self.url.mode != Mode::Cluster => {
                self.fail("it is part of a cluster, so its URL must start with redis+cluster://")
            }
            _ => self.fail(error),
        })?;
        if self.failed.lock().take_if(|last| last.elapsed() > RECOVERY).is_some() {
            tracing::info!("Redis at {} is available again", self.url);
        }
        Ok(value)
    }

    fn fail(&self, why: impl std::fmt::Display) -> Unavailable {
        let text = format!("Redis at {} is unavailable: {why}", self.url);
        if self.failed.lock().replace(Instant::now()).is_none() {
            tracing::warn!("{text}; trying again until it answers");
        }
        Unavailable(text)
    }
}

async fn connect(
    info: ConnectionInfo,
    config: Option<AsyncConnectionConfig>,
) -> RedisResult<MultiplexedConnection> {
    let config = config.unwrap_or_default().set_connection_timeout(Some(TIMEOUT));
    let config = config.set_response_timeout(Some(TIMEOUT));
    Client::open(info)?.get_multiplexed_async_connection_with_config(&config).await
}
