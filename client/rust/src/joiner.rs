//! Getting a seat, and a link to it, through whichever gateway answers.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use outrigger_proto::{self as pb, gateway_client::GatewayClient};
use outrigger_transport::{Link, LinkError, Protocol, Url, dial, failure_of};
use tonic::{Code, Status};

use crate::ClientError;

const JOIN_TIME: Duration = Duration::from_secs(10);
const FIRST_DELAY: Duration = Duration::from_millis(100);
const LONGEST_DELAY: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct JoinOptions {
    /// Their players' ports. There must be at least one.
    pub gateways: Vec<Url>,
    pub request: pb::JoinRequest,
    pub protocol: Protocol,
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
        Self { gateways, request, protocol, traffic: Arc::default() }
    }
}

pub struct Joiner {
    pub options: JoinOptions,
    delay: Duration,
    has_joined: bool,
}

impl Joiner {
    pub fn new(options: JoinOptions) -> Self {
        Self { options, delay: FIRST_DELAY, has_joined: false }
    }

    /// Waits for as long as the fleet is unavailable. A player who has lost a server takes any other,
    /// and also waits while all are full.
    pub async fn join(&mut self) -> Result<pb::JoinResponse, ClientError> {
        let mut has_warned = false;
        loop {
            let status = match self.ask().await {
                Ok(seat) => {
                    self.has_joined = true;
                    self.options.request.server_id.clear();
                    return Ok(seat);
                }
                Err(status) => status,
            };
            let cause = failure_of(&status);
            let gateway = &self.options.gateways[0];
            match status.code() {
                Code::Unavailable => {}
                _ if cause.is_some() => {}
                Code::ResourceExhausted if self.has_joined => {}
                Code::NotFound | Code::PermissionDenied
                    if self.has_joined && self.is_particular() =>
                {
                    self.options.request.filter_json.clear();
                    self.options.request.place.clear();
                }
                Code::Unimplemented => return Err(ClientError::NotAGateway(gateway.clone())),
                _ => return Err(ClientError::Join(status)),
            }
            if !std::mem::replace(&mut has_warned, true) {
                let why = cause.as_deref().unwrap_or(status.message());
                tracing::warn!("cannot join through {gateway} yet: {why}; trying again");
            }
            self.back_off().await;
        }
    }

    /// Dials `url`, or a gateway if that is empty.
    pub async fn dial(&self, url: &str) -> Result<Link, LinkError> {
        let direct = url.parse().ok();
        dial(direct.as_ref().unwrap_or(&self.options.gateways[0]), self.options.protocol, None)
            .await
    }

    /// Waits a little longer each time, by an uneven amount so that clients do not return in step, and
    /// moves on to the next gateway.
    pub async fn back_off(&mut self) {
        self.options.gateways.rotate_left(1);
        tokio::time::sleep(self.delay.mul_f64(rand::random_range(0.5..1.0))).await;
        self.delay = LONGEST_DELAY.min(self.delay * 2);
    }

    pub fn reset_delay(&mut self) {
        self.delay = FIRST_DELAY;
    }

    fn is_particular(&self) -> bool {
        !self.options.request.filter_json.is_empty() || !self.options.request.place.is_empty()
    }

    async fn ask(&self) -> Result<pb::JoinResponse, Status> {
        let channel = self.options.gateways[0]
            .channel()
            .map_err(|it| Status::invalid_argument(it.to_string()))?;
        let mut gateway = GatewayClient::new(channel);
        let answer =
            tokio::time::timeout(JOIN_TIME, gateway.join(self.options.request.clone())).await;
        Ok(answer.map_err(|_| Status::unavailable("it does not answer"))??.into_inner())
    }
}
