//! Where and how a connection joins.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use outrigger_client_core::PATIENCE;
use outrigger_proto as pb;
use outrigger_transport::{Protocol, Url};

#[derive(Clone)]
pub struct JoinOptions {
    /// Their players' ports. There must be at least one.
    pub gateways: Vec<Url>,
    pub request: pb::JoinRequest,
    pub protocol: Protocol,
    /// How long the first join goes on trying while the fleet is unavailable.
    pub patience: Duration,
    pub traffic: Arc<Traffic>,
}

/// Counts the bytes in frames. Many connections may share one.
#[derive(Debug, Default)]
pub struct Traffic {
    pub sent: AtomicU64,
    pub received: AtomicU64,
}

impl JoinOptions {
    pub fn new(gateways: Vec<Url>, request: pb::JoinRequest, protocol: Protocol) -> Self {
        Self { gateways, request, protocol, patience: PATIENCE, traffic: Arc::default() }
    }
}
