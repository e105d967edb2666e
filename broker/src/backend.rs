//! What the broker needs of the place where a fleet meets: Redis, or this process's memory.

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use tokio::sync::mpsc;

use crate::lane::{Reply, Request};
use crate::memory::Memory;
use crate::redis::Redis;
use crate::{Directory, RedisUrl, Topic};

/// Why Redis cannot be used just now. It never holds a password.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct Unavailable(pub(crate) String);

/// Clones reach the same fleet.
#[derive(Clone)]
pub struct Backend {
    pub(crate) lanes: Arc<dyn Lanes>,
    directory: Arc<dyn Directory>,
}

impl Backend {
    /// A fleet within this process.
    pub fn in_memory() -> Self {
        let memory = Arc::new(Memory::default());
        Self { lanes: memory.clone(), directory: memory }
    }

    /// Connects in the background, and for as long as it takes. `fleet` starts the name of every key
    /// and channel.
    pub fn redis(url: RedisUrl, fleet: &str) -> Self {
        let redis = Arc::new(Redis::new(url, fleet));
        Self { lanes: redis.clone(), directory: redis }
    }

    pub fn directory(&self) -> Arc<dyn Directory> {
        self.directory.clone()
    }
}

/// What a subscription brings. An error means that the link can no longer be trusted.
pub(crate) type Push = Result<(Topic, Bytes), Unavailable>;

#[async_trait]
pub(crate) trait Lanes: Send + Sync {
    fn count(&self) -> usize;

    /// A push that the backend sends before a reply is in `pushes` by the time that reply returns.
    async fn connect(
        &self,
        lane: usize,
        pushes: mpsc::UnboundedSender<Push>,
    ) -> Result<Box<dyn Link>, Unavailable>;
}

#[async_trait]
pub(crate) trait Link: Send {
    /// Only a [`Request::Call`] has a reply.
    async fn request(&mut self, request: Request) -> Result<Option<Reply>, Unavailable>;
}
