//! Where a fleet meets: in Redis, or in this process's memory.

use std::sync::Arc;

use crate::connection::Lanes;
use crate::memory::Memory;
use crate::redis::Redis;
use crate::{Directory, RedisUrl, Unavailable, trial};

/// Clones reach the same fleet.
#[derive(Clone)]
pub struct Backend {
    pub(crate) lanes: Arc<dyn Lanes>,
    directory: Arc<dyn Directory>,
    verdict: Option<trial::Verdict>,
}

impl Backend {
    /// A fleet within this process.
    pub fn in_memory() -> Self {
        let memory = Arc::new(Memory::default());
        Self { lanes: memory.clone(), directory: memory, verdict: None }
    }

    /// Connects in the background, and for as long as it takes. `fleet` starts the name of every key
    /// and channel.
    pub fn redis(url: RedisUrl, fleet: &str) -> Self {
        let redis = Arc::new(Redis::new(url, fleet));
        Self { lanes: redis.clone(), verdict: Some(trial::start(redis.clone())), directory: redis }
    }

    /// Fails, with the reason, until Redis has been seen to carry topics.
    pub fn ready(&self) -> Result<(), Unavailable> {
        self.verdict.as_ref().map_or(Ok(()), |verdict| verdict.borrow().clone())
    }

    pub fn directory(&self) -> Arc<dyn Directory> {
        self.directory.clone()
    }
}
