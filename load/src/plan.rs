//! What a load test is to do.

use std::sync::Arc;
use std::time::Duration;

use outrigger_proto as pb;
use outrigger_transport::Protocol;

use crate::{About, Limits};

/// Makes the join request of the bot with this number, from 1.
pub type Login = Arc<dyn Fn(usize) -> pb::JoinRequest + Send + Sync>;

pub struct Plan {
    pub about: About,
    pub bots: usize,
    /// The bots' joins are spread evenly over this time.
    pub ramp: Duration,
    pub duration: Duration,
    /// Source to run in place of the game's first client script.
    pub script: Option<String>,
    pub login: Login,
    pub protocol: Protocol,
    pub limits: Limits,
    /// How long a ticket may wait in a queue.
    pub max_wait: Duration,
}
