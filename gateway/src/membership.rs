//! The `Membership` service, which nodes call.

use std::sync::Arc;
use std::time::Instant;

use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use outrigger_broker::Broker;
use outrigger_proto::{self as pb, ServerId, membership_server::Membership};
use tonic::{Request, Response, Status, Streaming};

use crate::presence;
use crate::router::Router;
use crate::seating::Seating;
use crate::view::LEASE;

pub struct MembershipService {
    pub router: Arc<Router>,
    pub broker: Broker,
    pub fleet: String,
}

#[tonic::async_trait]
impl Membership for MembershipService {
    type RegisterStream = BoxStream<'static, Result<pb::ReportAck, Status>>;

    async fn register(
        &self,
        request: Request<Streaming<pb::NodeReport>>,
    ) -> Result<Response<Self::RegisterStream>, Status> {
        let (router, broker, fleet) =
            (self.router.clone(), self.broker.clone(), self.fleet.clone());
        let mut vouched = None;
        let acks = request.into_inner().enumerate().map(move |(count, report)| {
            let report = report?;
            if report.revision != pb::FLEET_REVISION {
                return Err(Status::failed_precondition(pb::OTHER_REVISION));
            }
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
            Ok(router.members.hear(report, count == 0))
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
        let party = request.get_ref().seats.as_ref().map(|it| it.party.clone()).unwrap_or_default();
        let seats = Seating(&*self.router).transfer(request.into_inner()).await?;
        presence::note_transfer(&self.router, &party, &seats).await;
        Ok(Response::new(pb::TransferResponse { seats }))
    }

    async fn locate(
        &self,
        request: Request<pb::LocateRequest>,
    ) -> Result<Response<pb::FindPlayerResponse>, Status> {
        let server = presence::locate(&self.router, request.into_inner()).await?;
        Ok(Response::new(pb::FindPlayerResponse {
            server_id: server.unwrap_or_default().to_string(),
        }))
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
