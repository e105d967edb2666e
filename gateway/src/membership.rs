//! The `Membership` service, which nodes call.

use std::sync::Arc;
use std::time::Instant;

use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use outrigger_broker::{Broker, Shelf};
use outrigger_proto::{self as pb, ServerId, membership_server::Membership};
use parking_lot::Mutex;
use prost::Message;
use tokio::sync::mpsc;
use tonic::{Request, Response, Status, Streaming};

use crate::presence;
use crate::router::Router;
use crate::seating::Seating;
use crate::view::LEASE;

/// How many of a node's reports may wait for the directory. Later ones make up for any that do not.
const QUEUED_REPORTS: usize = 8;

pub struct MembershipService {
    pub router: Arc<Router>,
    pub broker: Broker,
    pub fleet: String,
}

#[tonic::async_trait]
impl Membership for MembershipService {
    type RegisterStream = BoxStream<'static, Result<pb::ReportAck, Status>>;

    /// A report is acknowledged without waiting for Redis, so that nodes stay while it is away.
    async fn register(
        &self,
        request: Request<Streaming<pb::NodeReport>>,
    ) -> Result<Response<Self::RegisterStream>, Status> {
        let (router, broker, fleet) =
            (self.router.clone(), self.broker.clone(), self.fleet.clone());
        let mut vouched = None;
        let (to_share, reports) = mpsc::channel(QUEUED_REPORTS);
        let next_ack = Arc::default();
        tokio::spawn(share(router.clone(), reports, Arc::clone(&next_ack)));
        let acks = request.into_inner().map(move |report| {
            let mut report = report?;
            if report.fleet != fleet {
                let why = format!(
                    "the node is of the fleet {:?}, and the gateway of {fleet:?}",
                    report.fleet
                );
                return Err(Status::failed_precondition(why));
            }
            if report.origin != 0 && vouched.is_none_or(|at: Instant| at.elapsed() > LEASE) {
                broker.vouch_for(report.origin);
                vouched = Some(Instant::now());
            }
            let players =
                (std::mem::take(&mut report.players), std::mem::take(&mut report.departed));
            let _ = to_share.try_send((report.clone(), players));
            router.view.lock().learn(report, Instant::now() + LEASE);
            Ok(std::mem::take(&mut *next_ack.lock()))
        });
        Ok(Response::new(acks.boxed()))
    }

    async fn arrive(
        &self,
        request: Request<pb::Presence>,
    ) -> Result<Response<pb::Presence>, Status> {
        Ok(Response::new(presence::arrive(&self.router, request.into_inner()).await))
    }

    async fn transfer(
        &self,
        request: Request<pb::TransferRequest>,
    ) -> Result<Response<pb::TransferResponse>, Status> {
        let seats = Seating(&*self.router).transfer(request.into_inner()).await?;
        Ok(Response::new(pb::TransferResponse { seats }))
    }

    async fn open(
        &self,
        request: Request<pb::OpenRequest>,
    ) -> Result<Response<pb::ServerInfo>, Status> {
        Seating(&*self.router).open(request.into_inner()).await.map(Response::new)
    }

    async fn start(
        &self,
        request: Request<pb::StartRequest>,
    ) -> Result<Response<pb::ServerInfo>, Status> {
        Seating(&*self.router)
            .start(&ServerId::new(request.into_inner().server_id))
            .await
            .map(Response::new)
    }
}

/// The players that a report listed, and those who had departed.
type Players = (Vec<pb::Presence>, Vec<pb::Presence>);

/// Puts one node's reports in the directory, where other gateways find them.
async fn share(
    router: Arc<Router>,
    mut reports: mpsc::Receiver<(pb::NodeReport, Players)>,
    next_ack: Arc<Mutex<pb::ReportAck>>,
) {
    while let Some((report, (players, departed))) = reports.recv().await {
        let lease = router.directory.put_lease(
            Shelf::Reports,
            &report.node_id,
            report.encode_to_vec().into(),
            LEASE,
        );
        let recorded = async {
            lease.await?;
            presence::record(&router, &players, &departed).await
        };
        match recorded.await {
            Ok(superseded) => next_ack.lock().superseded.extend(superseded),
            Err(_) => next_ack.lock().unshared = true,
        }
    }
}
