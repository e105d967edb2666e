//! The Redis backend: one Redis, Sentinel or Cluster.
//!
//! Topics are spread over lanes. A lane's keys and channels share a hash tag, so each lane lives on
//! one primary and has its own connection to it. Only a cluster has more than one lane. Whatever
//! goes wrong with a connection, a moved slot included, the remedy is to make a new one.

mod connection;
mod dial;
mod directory;
mod site;
mod topology;
mod url;

use std::sync::Arc;

use async_trait::async_trait;
use tokio::sync::mpsc;

use crate::Unavailable;
use crate::connection::{Connection, Lanes, Push};
use site::Site;
use url::Mode;
pub use url::{BadUrl, RedisUrl};

pub struct Redis {
    site: Arc<Site>,
    directory: directory::Connection,
}

impl Redis {
    pub fn new(url: RedisUrl, fleet: &str) -> Self {
        Self { site: Arc::new(Site::new(url, fleet)), directory: directory::Connection::default() }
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
