//! What the broker needs of the place where a fleet meets: Redis, or this process's memory.

use async_trait::async_trait;
use bytes::Bytes;
use tokio::sync::mpsc;

use crate::Topic;
use crate::lane::{Reply, Request};

/// Why Redis cannot be used just now. It never holds a password.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{why}")]
pub struct Unavailable {
    pub(crate) why: String,
    /// Whether Redis is there and will not serve, as opposed to being away.
    pub is_refusal: bool,
}

impl Unavailable {
    pub(crate) fn away(why: &str) -> Self {
        Self { why: why.to_owned(), is_refusal: false }
    }
}

/// What a subscription brings. An error means that the connection can no longer be trusted.
pub(crate) type Push = Result<(Topic, Bytes), Unavailable>;

#[async_trait]
pub(crate) trait Lanes: Send + Sync {
    fn count(&self) -> usize;

    /// A push that the backend sends before a reply is in `pushes` by the time that reply returns.
    async fn connect(
        &self,
        lane: usize,
        pushes: mpsc::UnboundedSender<Push>,
    ) -> Result<Box<dyn Connection>, Unavailable>;
}

#[async_trait]
pub(crate) trait Connection: Send {
    /// Only a [`Request::Call`] has a reply.
    async fn request(&mut self, request: Request) -> Result<Option<Reply>, Unavailable>;
}
