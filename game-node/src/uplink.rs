//! Keeps the node registered with one of its gateways.

use std::sync::Arc;
use std::time::{Duration, Instant};

use outrigger_proto::{self as pb, VisitId, membership_client::MembershipClient};
use outrigger_transport::failure_of;
use tokio::sync::{mpsc, watch};
use tokio::time::{sleep, timeout};
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::sync::CancellationToken;
use tonic::{Code, Status};

use crate::reporter::Reporter;
use crate::servers::Servers;

/// How often a node reports to its gateways, if nothing changes.
pub const HEARTBEAT: Duration = Duration::from_secs(1);
/// Changes are reported at once, but no more often than this.
const DEBOUNCE: Duration = Duration::from_millis(50);
/// A gateway that takes longer to acknowledge a report is given up for the next.
const ACK_TIME: Duration = Duration::from_secs(2);
const RETRY_DELAY: Duration = Duration::from_millis(200);

#[derive(Clone, Debug, PartialEq)]
pub enum Registration {
    Waiting,
    Registered,
    /// A gateway has turned the node away, and none ever let it in.
    Refused(String),
}

/// Why the node has left a gateway that works.
enum End {
    Finished,
    /// It cannot reach Redis, so other gateways do not hear of the node.
    Unshared,
}

pub struct Uplink {
    servers: Arc<Servers>,
    reporter: Arc<Reporter>,
    registration: watch::Sender<Registration>,
    /// Asks for a last report.
    finish: CancellationToken,
    was_registered: bool,
    /// Whether this outage has been logged.
    has_warned: bool,
}

impl Uplink {
    pub fn new(
        reporter: Arc<Reporter>,
        registration: watch::Sender<Registration>,
        finish: CancellationToken,
    ) -> Self {
        let servers = reporter.servers.clone();
        Self { servers, reporter, registration, finish, was_registered: false, has_warned: false }
    }

    /// Returns after the last report, or if the node is refused.
    pub async fn run(mut self) {
        let gateways = self.servers.facilities.gateways.clone();
        loop {
            let (url, channel) = gateways.current();
            let status = match self.register(MembershipClient::new(channel)).await {
                Ok(End::Finished) => return,
                Ok(End::Unshared) => {
                    gateways.rotate();
                    continue;
                }
                Err(status) => status,
            };
            let is_refusal = matches!(
                status.code(),
                Code::Unauthenticated
                    | Code::PermissionDenied
                    | Code::FailedPrecondition
                    | Code::Unimplemented
            );
            let why = match failure_of(&status) {
                _ if status.code() == Code::Unimplemented => {
                    "that is not a gateway's admin port".to_owned()
                }
                Some(cause) => cause,
                None => status.message().to_owned(),
            };
            if is_refusal && !self.was_registered {
                self.registration.send_replace(Registration::Refused(format!(
                    "the gateway at {url} refused this node: {why}"
                )));
                return;
            }
            self.registration.send_replace(Registration::Waiting);
            if !std::mem::replace(&mut self.has_warned, true) {
                tracing::warn!(
                    "cannot reach the gateway at {url}: {why}; trying again until one answers"
                );
            }
            gateways.rotate();
            sleep(RETRY_DELAY).await;
        }
    }

    async fn register(
        &mut self,
        mut gateway: MembershipClient<outrigger_transport::Authorized>,
    ) -> Result<End, Status> {
        let silent = |_| Status::unavailable("it does not answer");
        let (reports, stream) = mpsc::channel(1);
        let opened = timeout(ACK_TIME, gateway.register(ReceiverStream::new(stream))).await;
        let mut acks = opened.map_err(silent)??.into_inner();
        let (opened_at, mut roster_due) = (Instant::now(), Instant::now());
        loop {
            let (is_last, with_roster) = (self.finish.is_cancelled(), Instant::now() >= roster_due);
            if with_roster {
                roster_due = Instant::now() + pb::ROSTER_INTERVAL;
            }
            let _ = reports.try_send(self.report(with_roster));
            let ack = timeout(ACK_TIME, acks.message()).await.map_err(silent)??;
            let ack = ack.ok_or_else(|| Status::unavailable("it is stopping"))?;
            if ack.revision != pb::FLEET_REVISION {
                return Err(Status::failed_precondition(pb::OTHER_REVISION));
            }
            if ack.wants_players {
                roster_due = Instant::now();
                self.servers.facilities.changes.unreported.notify_one();
            }
            let is_unshared = ack.unshared && opened_at.elapsed() > ACK_TIME;
            self.acknowledged(ack);
            if is_last || is_unshared {
                return Ok(if is_last { End::Finished } else { End::Unshared });
            }
            sleep(DEBOUNCE).await;
            let news = self
                .finish
                .run_until_cancelled(self.servers.facilities.changes.unreported.notified());
            let _ = timeout(HEARTBEAT - DEBOUNCE, news).await;
        }
    }

    fn report(&self, with_roster: bool) -> pb::NodeReport {
        let changes = &self.servers.facilities.changes;
        // In this order, no departure is reported ahead of its arrival.
        let (departed, mut players) = (changes.take_departures(), changes.take_arrivals());
        if with_roster {
            players = self.servers.all().iter().flat_map(|server| server.presences()).collect();
        }
        pb::NodeReport { players, departed, ..self.reporter.describe() }
    }

    fn acknowledged(&mut self, ack: pb::ReportAck) {
        if std::mem::take(&mut self.has_warned) {
            tracing::info!("registered with a gateway");
        }
        self.was_registered = true;
        self.registration.send_replace(Registration::Registered);
        for visit in ack.superseded {
            self.servers.evict(&VisitId::new(visit), pb::Goodbye::replaced());
        }
    }
}
