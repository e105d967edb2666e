//! The `Node` service, which gateways call.

use std::sync::Arc;

use outrigger_proto::{self as pb, node_server};
use tonic::{Request, Response, Status};

use crate::host::{Pace, Purpose};
use crate::servers::Servers;
use crate::session::Command;

pub struct NodeService(pub Arc<Servers>);

#[tonic::async_trait]
impl node_server::Node for NodeService {
    async fn reserve(
        &self,
        request: Request<pb::ReserveRequest>,
    ) -> Result<Response<pb::ReserveResponse>, Status> {
        self.0.reserve(request.get_ref()).map(Response::new)
    }

    async fn open(
        &self,
        request: Request<pb::OpenRequest>,
    ) -> Result<Response<pb::ServerInfo>, Status> {
        let request = request.into_inner();
        let server = self.0.open(&request.place.clone(), Purpose::Private(request))?;
        Ok(Response::new(server.describe()))
    }

    async fn evict(
        &self,
        request: Request<pb::EvictRequest>,
    ) -> Result<Response<pb::EvictResponse>, Status> {
        let pb::EvictRequest { session: name, goodbye } = request.into_inner();
        if let Some(session) =
            self.0.get(pb::server_of(&name)).and_then(|server| server.session(&name))
        {
            let _ = session.commands.send(Command::Evict(goodbye.unwrap_or_default()));
            session.left.cancelled().await;
        }
        Ok(Response::new(pb::EvictResponse {}))
    }

    async fn inspect(
        &self,
        request: Request<pb::InspectRequest>,
    ) -> Result<Response<pb::Inspection>, Status> {
        Ok(Response::new(crate::inspector::inspect(&self.0, request.into_inner())))
    }

    async fn drain(
        &self,
        _: Request<pb::DrainRequest>,
    ) -> Result<Response<pb::DrainResponse>, Status> {
        self.0.drain(Pace::Graceful);
        Ok(Response::new(pb::DrainResponse {}))
    }
}
