//! Stands in for the calls between nodes and their gateway, under the gateway's own seating.

use std::time::{Duration, Instant};

use outrigger_gateway::{Nodes, Seating, View};
use outrigger_node_core::{Gateway, START_WAIT};
use outrigger_proto::{self as pb, NodeId, PlayerId, ServerId, VisitId, server_info::State};
use outrigger_runtime::Addressee;
use parking_lot::Mutex;
use tonic::Status;

use crate::clock::until;
use crate::cluster::Cluster;

impl Nodes for Cluster {
    fn view(&self) -> &Mutex<View> {
        &self.view
    }

    fn now(&self) -> Instant {
        self.clock.now()
    }

    async fn catch_up(&self) {
        self.advance();
    }

    async fn reserve(
        &self,
        node: &NodeId,
        request: pb::ReserveRequest,
    ) -> Result<pb::ReserveResponse, Status> {
        self.with_table(node, |table, now| table.reserve(now, &request))
    }

    async fn open(
        &self,
        node: &NodeId,
        request: pb::OpenRequest,
    ) -> Result<pb::ServerInfo, Status> {
        self.with_table(node, |table, now| table.open(now, request))
    }

    async fn start(&self, server: &ServerId) -> Result<pb::ServerInfo, Status> {
        let deadline = self.clock.now() + START_WAIT;
        let is_settled = |it: &Result<pb::ServerInfo, _>| {
            self.clock.now() >= deadline
                || !it.as_ref().is_ok_and(|it| it.state() == State::Starting)
        };
        until(|| {
            Some(self.with_table(&server.node(), |table, now| table.start(now, server)))
                .filter(is_settled)
        })
        .await
    }
}

impl Gateway for Cluster {
    fn now(&self) -> Instant {
        self.clock.now()
    }

    async fn sleep(&self, duration: Duration) {
        self.clock.sleep(duration).await;
    }

    async fn servers(&self, place: String) -> Result<Vec<pb::ServerInfo>, Status> {
        Ok(self.view.lock().servers(&place))
    }

    async fn find(&self, player: PlayerId) -> Result<Option<ServerId>, Status> {
        match self.is_redis_cut.get() {
            true => Err(Status::unavailable("Redis is away")),
            false => Ok(self.presence.borrow().get(&player).map(VisitId::server)),
        }
    }

    async fn locate(&self, to: Addressee) -> Result<Option<ServerId>, Status> {
        match to {
            Addressee::Player(player) => match self.find(player.clone()).await? {
                None => Ok(self
                    .listings()
                    .into_iter()
                    .find(|it| it.has_seat_for(&player))
                    .map(|it| it.id.clone())),
                found => Ok(found),
            },
            Addressee::Server(server) if self.listings().iter().any(|it| it.id == server) => {
                Ok(Some(server))
            }
            Addressee::Server(server) => {
                match self.view.lock().servers("").iter().any(|it| it.id() == server) {
                    true => Err(Status::unavailable("the node does not answer")),
                    false => Ok(None),
                }
            }
        }
    }

    async fn open(&self, request: pb::OpenRequest) -> Result<pb::ServerInfo, Status> {
        Seating(self).open(request).await
    }

    async fn start(&self, server: &ServerId) -> Result<pb::ServerInfo, Status> {
        Seating(self).start(server).await
    }
}
