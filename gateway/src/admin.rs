//! The `Admin` service, for operators and the studio's backend.

use std::sync::Arc;
use std::time::Duration;

use futures_util::stream::{self, BoxStream, StreamExt};
use outrigger_broker::{Broker, Delivery, Endpoint};
use outrigger_proto::{
    self as pb, NodeId, PlayerId, ServerId, admin_server::Admin, goodbye::Reason,
    node_client::NodeClient,
};
use tonic::{Code, Request, Response, Status};

use crate::presence;
use crate::router::Router;
use crate::seating::Nodes;

/// The `from` of what the backend publishes.
const PUBLISHER: &str = "gateway";
const STORING_TIME: Duration = Duration::from_secs(2);
/// How long a node waits for its database, and for a service.
const QUERY_TIME: Duration = Duration::from_secs(6);
const CALL_TIME: Duration = Duration::from_secs(30);
const MAX_KEEP_SECONDS: u32 = 30 * 24 * 60 * 60;
const MAX_PROFILE_SECONDS: u32 = 60;

/// Says why scripts could not be handed a topic, or a message on it.
pub type MessageCheck = fn(topic: &str, json: Option<&str>) -> Result<(), String>;

pub struct AdminService {
    router: Arc<Router>,
    broker: Broker,
    publisher: Endpoint,
    check: MessageCheck,
}

impl AdminService {
    pub fn new(router: Arc<Router>, broker: Broker, check: MessageCheck) -> Self {
        Self { router, publisher: broker.endpoint(PUBLISHER), broker, check }
    }
}

#[tonic::async_trait]
impl Admin for AdminService {
    type SubscribeStream = BoxStream<'static, Result<pb::TopicEvent, Status>>;

    async fn list_servers(
        &self,
        request: Request<pb::ListServersRequest>,
    ) -> Result<Response<pb::ListServersResponse>, Status> {
        self.router.catch_up().await;
        let view = self.router.members.view.lock();
        let mut servers = view.servers(&request.get_ref().place);
        for server in &mut servers {
            server.game_version = view
                .node(&server.id().node())
                .map(|it| it.game_version.clone())
                .unwrap_or_default();
        }
        Ok(Response::new(pb::ListServersResponse { servers }))
    }

    async fn find_player(
        &self,
        request: Request<pb::FindPlayerRequest>,
    ) -> Result<Response<pb::FindPlayerResponse>, Status> {
        let visit =
            presence::find(&self.router, &PlayerId::new(request.into_inner().player_id)).await?;
        let server_id = visit.unwrap_or_default().server().to_string();
        Ok(Response::new(pb::FindPlayerResponse { server_id }))
    }

    async fn list_players(
        &self,
        request: Request<pb::ListPlayersRequest>,
    ) -> Result<Response<pb::ListPlayersResponse>, Status> {
        self.router.catch_up().await;
        let request = pb::OverviewRequest {
            since: u64::MAX,
            search: request.into_inner().search,
            max_players: u32::MAX,
        };
        let mut listed = pb::ListPlayersResponse::default();
        for (report, answer) in self.router.overviews(request).await {
            match answer {
                Some(overview) => listed.players.extend(overview.players),
                None => listed.silent_nodes.push(report.node_id),
            }
        }
        Ok(Response::new(listed))
    }

    async fn profile(
        &self,
        request: Request<pb::ProfileRequest>,
    ) -> Result<Response<pb::ServerProfile>, Status> {
        let request = request.into_inner();
        if !(1..=MAX_PROFILE_SECONDS).contains(&request.seconds) {
            return Err(Status::invalid_argument(format!(
                "a profile lasts 1 to {MAX_PROFILE_SECONDS} seconds"
            )));
        }
        let (time, node_id) =
            (Duration::from_secs(request.seconds.into()), ServerId::new(&request.server_id).node());
        let profile = self
            .router
            .call_lasting(time, &node_id, |mut node| async move { node.profile(request).await });
        profile.await.map(Response::new)
    }

    async fn kick(
        &self,
        request: Request<pb::KickRequest>,
    ) -> Result<Response<pb::KickResponse>, Status> {
        let pb::KickRequest { player_id, reason } = request.into_inner();
        let visit = presence::find(&self.router, &PlayerId::new(&player_id)).await?;
        let visit =
            visit.ok_or_else(|| Status::not_found(format!("{player_id:?} is on no server")))?;
        let reason = if reason.is_empty() { "kicked by an operator".to_owned() } else { reason };
        presence::evict(&self.router, &visit, pb::Goodbye::new(Reason::Kicked, reason)).await?;
        Ok(Response::new(pb::KickResponse {}))
    }

    async fn drain(
        &self,
        request: Request<pb::DrainRequest>,
    ) -> Result<Response<pb::DrainResponse>, Status> {
        let request = request.into_inner();
        let node_id = NodeId::new(&request.node_id);
        self.router
            .call(&node_id, |mut node| async move { node.drain(request).await })
            .await
            .map(Response::new)
    }

    async fn list_services(
        &self,
        request: Request<pb::ListServicesRequest>,
    ) -> Result<Response<pb::ListServicesResponse>, Status> {
        let request = request.get_ref();
        let list =
            |mut node: NodeClient<_>| async move { node.list_services(request.clone()).await };
        self.router.call_any(QUERY_TIME, list).await.map(Response::new)
    }

    async fn read_service(
        &self,
        request: Request<pb::ReadServiceRequest>,
    ) -> Result<Response<pb::ReadServiceResponse>, Status> {
        let request = request.get_ref();
        let read =
            |mut node: NodeClient<_>| async move { node.read_service(request.clone()).await };
        self.router.call_any(QUERY_TIME, read).await.map(Response::new)
    }

    async fn list_boards(
        &self,
        request: Request<pb::ListBoardsRequest>,
    ) -> Result<Response<pb::ListBoardsResponse>, Status> {
        let request = request.get_ref();
        let ask = |mut node: NodeClient<_>| async move { node.list_boards(request.clone()).await };
        self.router.call_any(QUERY_TIME, ask).await.map(Response::new)
    }

    async fn read_board(
        &self,
        request: Request<pb::ReadBoardRequest>,
    ) -> Result<Response<pb::ReadBoardResponse>, Status> {
        let request = request.get_ref();
        let ask = |mut node: NodeClient<_>| async move { node.read_board(request.clone()).await };
        self.router.call_any(QUERY_TIME, ask).await.map(Response::new)
    }

    async fn remove_score(
        &self,
        request: Request<pb::RemoveScoreRequest>,
    ) -> Result<Response<pb::RemoveScoreResponse>, Status> {
        let request = request.get_ref();
        let ask = |mut node: NodeClient<_>| async move { node.remove_score(request.clone()).await };
        self.router.call_any(QUERY_TIME, ask).await.map(Response::new)
    }

    async fn call_service(
        &self,
        request: Request<pb::CallServiceRequest>,
    ) -> Result<Response<pb::CallServiceResponse>, Status> {
        let request = &mut request.into_inner();
        if request.keep_seconds > MAX_KEEP_SECONDS {
            return Err(Status::invalid_argument("an answer is kept for 30 days at most"));
        } else if request.id.is_empty() {
            request.id = uuid::Uuid::new_v4().to_string();
        }
        let request = &*request;
        let call =
            |mut node: NodeClient<_>| async move { node.call_service(request.clone()).await };
        self.router.call_any(CALL_TIME, call).await.map(Response::new).map_err(
            |status| match status.code() {
                Code::Unavailable => Status::deadline_exceeded(format!(
                    "timeout: {}, so the call may or may not take effect",
                    status.message()
                )),
                _ => status,
            },
        )
    }

    async fn inspect(
        &self,
        request: Request<pb::InspectRequest>,
    ) -> Result<Response<pb::InspectResponse>, Status> {
        let node_ids: Vec<_> =
            self.router.members.view.lock().nodes().map(|it| it.report.id()).collect();
        let inspections = node_ids.iter().map(|node_id| {
            let request = request.get_ref().clone();
            self.router.call(node_id, |node| async {
                node.max_decoding_message_size(usize::MAX).inspect(request).await
            })
        });
        let nodes =
            futures_util::future::join_all(inspections).await.into_iter().flatten().collect();
        Ok(Response::new(pb::InspectResponse { nodes }))
    }

    async fn publish(
        &self,
        request: Request<pb::PublishRequest>,
    ) -> Result<Response<pb::PublishResponse>, Status> {
        let pb::PublishRequest { topic, json, wait } = request.into_inner();
        (self.check)(&topic, Some(&json)).map_err(Status::invalid_argument)?;
        let messages = vec![json.into()];
        if outrigger_broker::weight(&topic, &messages) > self.broker.room() {
            return Err(Status::resource_exhausted("the queue of messages for Redis is full"));
        }
        self.publisher.publish(topic.into(), messages);
        let flushed = async {
            while !self.broker.is_flushed() {
                tokio::time::sleep(Duration::from_millis(2)).await;
            }
        };
        let stored = wait && tokio::time::timeout(STORING_TIME, flushed).await.is_ok();
        Ok(Response::new(pb::PublishResponse { stored }))
    }

    async fn subscribe(
        &self,
        request: Request<pb::SubscribeRequest>,
    ) -> Result<Response<Self::SubscribeStream>, Status> {
        let topic = request.into_inner().topic;
        (self.check)(&topic, None).map_err(Status::invalid_argument)?;
        // Nobody publishes under this id, so the subscriber hears the backend's own messages too.
        let mut endpoint = self.broker.endpoint("");
        endpoint.subscribe(topic.into());
        let batches =
            stream::unfold(endpoint, async |endpoint| Some((endpoint.next().await, endpoint)));
        Ok(Response::new(
            batches.flat_map(stream::iter).map(events).flat_map(stream::iter).map(Ok).boxed(),
        ))
    }
}

fn events(delivery: Delivery) -> Vec<pb::TopicEvent> {
    let Delivery::Batch { from, messages, .. } = delivery else {
        return vec![pb::TopicEvent { gap: true, ..Default::default() }];
    };
    Vec::from_iter(messages.iter().map(|message| pb::TopicEvent {
        from: from.to_string(),
        json: String::from_utf8_lossy(message).into_owned(),
        gap: message.is_empty(),
    }))
}
