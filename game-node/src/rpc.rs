//! The `Node` service, which gateways call.

use std::sync::Arc;
use std::time::Duration;

use outrigger_node_core::{Pace, StaffReply, StaffRequest};
use outrigger_proto::{self as pb, PlayerId, ServerId, VisitId, node_server};
use tonic::{Request, Response, Status};

use crate::backend::BackendRequests;
use crate::handle::Command;
use crate::reporter::Reporter;
use crate::revocations::Revocations;
use crate::saved_data::SavedData;
use crate::servers::Servers;

pub struct NodeService {
    pub servers: Arc<Servers>,
    pub reporter: Arc<Reporter>,
    pub revocations: Arc<Revocations>,
    pub requests: BackendRequests,
    pub saved_data: SavedData,
}

#[tonic::async_trait]
impl node_server::Node for NodeService {
    async fn reserve(
        &self,
        request: Request<pb::ReserveRequest>,
    ) -> Result<Response<pb::ReserveResponse>, Status> {
        self.servers
            .with_table(|table, now| table.reserve(now, request.get_ref()))
            .map(Response::new)
    }

    async fn open(
        &self,
        request: Request<pb::OpenRequest>,
    ) -> Result<Response<pb::ServerInfo>, Status> {
        self.servers
            .with_table(|table, now| table.open(now, request.into_inner()))
            .map(Response::new)
    }

    async fn start(
        &self,
        request: Request<pb::StartRequest>,
    ) -> Result<Response<pb::ServerInfo>, Status> {
        self.servers.start(&ServerId::new(&request.get_ref().server_id)).await.map(Response::new)
    }

    async fn evict(
        &self,
        request: Request<pb::EvictRequest>,
    ) -> Result<Response<pb::EvictResponse>, Status> {
        let pb::EvictRequest { visit, goodbye } = request.into_inner();
        if let Some(left) = self.servers.evict(&VisitId::new(visit), goodbye.unwrap_or_default()) {
            left.cancelled().await;
        }
        Ok(Response::new(pb::EvictResponse {}))
    }

    async fn find(
        &self,
        request: Request<pb::FindRequest>,
    ) -> Result<Response<pb::FindResponse>, Status> {
        let pb::FindRequest { visit, server_id, player_id } = request.into_inner();
        let present = match VisitId::new(visit) {
            visit if visit != VisitId::default() => {
                self.servers.get(&visit.server()).is_some_and(|it| it.has(&visit))
            }
            _ => (self.servers.get(&ServerId::new(server_id))).is_some_and(|it| {
                player_id.is_empty() || it.listing.has_seat_for(&PlayerId::new(player_id))
            }),
        };
        Ok(Response::new(pb::FindResponse { present }))
    }

    async fn inspect(
        &self,
        request: Request<pb::InspectRequest>,
    ) -> Result<Response<pb::Inspection>, Status> {
        Ok(Response::new(crate::probes::inspect(&self.servers, request.into_inner())))
    }

    async fn overview(
        &self,
        request: Request<pb::OverviewRequest>,
    ) -> Result<Response<pb::NodeOverview>, Status> {
        Ok(Response::new(crate::overview::overview(&self.servers, request.get_ref())))
    }

    async fn browse(
        &self,
        request: Request<pb::BrowseRequest>,
    ) -> Result<Response<pb::Browsed>, Status> {
        let closed = || Status::not_found("that server has closed");
        let server =
            self.servers.get(&ServerId::new(&request.get_ref().server_id)).ok_or_else(closed)?;
        let (reply, browsed) = tokio::sync::oneshot::channel();
        server.post(Command::Browse(request.into_inner(), reply));
        let browsed = browsed.await.map_err(|_| closed())?;
        browsed
            .map(Response::new)
            .ok_or_else(|| Status::not_found("that instance has been destroyed"))
    }

    async fn profile(
        &self,
        request: Request<pb::ProfileRequest>,
    ) -> Result<Response<pb::ServerProfile>, Status> {
        let pb::ProfileRequest { server_id, seconds } = request.into_inner();
        let server = self.servers.get(&ServerId::new(server_id));
        let profiler = server.and_then(|server| server.profiler.lock().clone());
        let recording = profiler
            .as_ref()
            .ok_or_else(|| Status::not_found("that server is not running"))?
            .record();
        drop(profiler);
        tokio::time::sleep(Duration::from_secs(seconds.into())).await;
        Ok(Response::new(recording.lock().profile()))
    }

    async fn describe(
        &self,
        _: Request<pb::DescribeRequest>,
    ) -> Result<Response<pb::NodeReport>, Status> {
        Ok(Response::new(self.reporter.describe()))
    }

    async fn share_revocations(
        &self,
        request: Request<pb::Revocations>,
    ) -> Result<Response<pb::SharedRevocations>, Status> {
        Ok(Response::new(self.revocations.share(request.into_inner()).await))
    }

    async fn request(
        &self,
        request: Request<pb::RequestRequest>,
    ) -> Result<Response<pb::RequestResponse>, Status> {
        let Servers { node_id, facilities, .. } = &*self.servers;
        self.requests.make(node_id, facilities, request.into_inner()).await.map(Response::new)
    }

    async fn list_services(
        &self,
        request: Request<pb::ListServicesRequest>,
    ) -> Result<Response<pb::ListServicesResponse>, Status> {
        match self.servers.host.ask(StaffRequest::List(request.into_inner())).await? {
            StaffReply::List(reply) => Ok(Response::new(reply)),
            _ => Err(wrong_reply()),
        }
    }

    async fn read_service(
        &self,
        request: Request<pb::ReadServiceRequest>,
    ) -> Result<Response<pb::ReadServiceResponse>, Status> {
        match self.servers.host.ask(StaffRequest::Read(request.into_inner())).await? {
            StaffReply::Read(reply) => Ok(Response::new(reply)),
            _ => Err(wrong_reply()),
        }
    }

    async fn call_service(
        &self,
        request: Request<pb::RepeatableCall>,
    ) -> Result<Response<pb::CallServiceResponse>, Status> {
        match self.servers.host.ask(StaffRequest::Call(request.into_inner())).await? {
            StaffReply::Call(reply) => Ok(Response::new(reply)),
            _ => Err(wrong_reply()),
        }
    }

    async fn read_store(
        &self,
        request: Request<pb::ReadStoreRequest>,
    ) -> Result<Response<pb::ReadStoreResponse>, Status> {
        self.saved_data.read_store(request.into_inner()).await.map(Response::new)
    }

    async fn look_up(
        &self,
        request: Request<pb::LookUpRequest>,
    ) -> Result<Response<pb::LookUpResponse>, Status> {
        self.saved_data.look_up(request.into_inner()).await.map(Response::new)
    }

    async fn send_mail(
        &self,
        request: Request<pb::RepeatableMail>,
    ) -> Result<Response<pb::SendMailResponse>, Status> {
        self.saved_data.send_mail(request.into_inner()).await.map(Response::new)
    }

    async fn list_boards(
        &self,
        request: Request<pb::ListBoardsRequest>,
    ) -> Result<Response<pb::ListBoardsResponse>, Status> {
        self.saved_data.list_boards(request.into_inner()).await.map(Response::new)
    }

    async fn read_board(
        &self,
        request: Request<pb::ReadBoardRequest>,
    ) -> Result<Response<pb::ReadBoardResponse>, Status> {
        self.saved_data.read_board(request.into_inner()).await.map(Response::new)
    }

    async fn remove_score(
        &self,
        request: Request<pb::RemoveScoreRequest>,
    ) -> Result<Response<pb::RemoveScoreResponse>, Status> {
        self.saved_data.remove_score(request.into_inner()).await.map(Response::new)
    }

    async fn promote(
        &self,
        request: Request<pb::RolloutRequest>,
    ) -> Result<Response<pb::RolloutResponse>, Status> {
        if request.get_ref().version == self.servers.version() {
            self.servers.promote();
        }
        Ok(Response::new(Default::default()))
    }

    async fn drain(
        &self,
        request: Request<pb::DrainRequest>,
    ) -> Result<Response<pb::DrainResponse>, Status> {
        // This node may have taken over the address of the one that was meant.
        if request.get_ref().node_id != self.servers.node_id.as_str() {
            return Err(Status::not_found("that node is gone"));
        }
        self.servers.drain(Pace::Graceful);
        Ok(Response::new(pb::DrainResponse {}))
    }
}

fn wrong_reply() -> Status {
    Status::internal("the request was answered with the wrong kind of reply")
}
