//! The `Admin` service, for staff and the studio's backend. The console and the JSON calls go through
//! it too, so the table here decides for all three who may do what, and what is logged. Only the
//! console's look at a tree has no call here, and checks its right itself.

mod data;
mod fleet;
mod rollouts;
mod topics;

use std::sync::Arc;

use futures_util::stream::BoxStream;
use outrigger_broker::{Broker, Endpoint};
use outrigger_proto::{self as pb, admin_server::Admin, request_request::To};
use tonic::{Request, Response, Status};

use crate::access::{Access, Caller, Right};
use crate::router::Router;
pub use rollouts::versions;

/// Says why scripts could not be handed a topic, or a message on it.
pub type MessageCheck = fn(topic: &str, json: Option<&str>) -> Result<(), String>;

pub struct AdminService {
    /// These check no rights. The console reads its lists of queues and of services here, for all who may open it.
    pub unguarded: Operations,
}

pub struct Operations {
    router: Arc<Router>,
    access: Arc<Access>,
    broker: Broker,
    publisher: Endpoint,
    check: MessageCheck,
}

impl AdminService {
    pub fn new(
        router: Arc<Router>,
        access: Arc<Access>,
        broker: Broker,
        check: MessageCheck,
    ) -> Self {
        let publisher = broker.endpoint(pb::FROM_BACKEND);
        Self { unguarded: Operations { router, access, broker, publisher, check } }
    }
}

/// Each line has a method of [`Operations`] and the [`Right`] that it needs. One that changes something
/// or reads saved data also has the parts of its subject, for the log.
macro_rules! calls {
    ($($call:ident($request:ident) -> $response:ident: $right:ident $(, |$it:ident| $subject:expr)?;)*) => {
        #[tonic::async_trait]
        impl Admin for AdminService {
            type SubscribeStream = BoxStream<'static, Result<pb::TopicEvent, Status>>;

            $(async fn $call(&self, request: Request<pb::$request>) -> Result<Response<pb::$response>, Status> {
                let (caller, call) = (Caller::of(&request)?, stringify!($call));
                caller.needs(Right::$right, call)?;
                let subject: Option<String> = None$(.or({
                    let $it = request.get_ref();
                    Some($subject.map(String::as_str).join("/"))
                }))?;
                let action = self.unguarded.$call(request.into_inner());
                match subject {
                    Some(subject) => caller.logging(call, &subject, action).await.map(Response::new),
                    None => action.await.map(Response::new),
                }
            })*

            async fn subscribe(
                &self,
                request: Request<pb::SubscribeRequest>,
            ) -> Result<Response<Self::SubscribeStream>, Status> {
                let (caller, topic) = (Caller::of(&request)?, request.into_inner().topic);
                caller.needs(Right::Operate, "subscribe")?;
                let action = async { self.unguarded.subscribe(&topic, caller.clone()) };
                caller.logging("subscribe", &topic, action).await.map(Response::new)
            }
        }
    };
}

calls! {
    list_servers(ListServersRequest) -> ListServersResponse: See;
    list_players(ListPlayersRequest) -> ListPlayersResponse: See;
    list_versions(ListVersionsRequest) -> ListVersionsResponse: See;
    find_player(FindPlayerRequest) -> FindPlayerResponse: See;
    profile(ProfileRequest) -> ServerProfile: See;

    read_store(ReadStoreRequest) -> ReadStoreResponse: Read, |it| [&it.store, &it.key];
    read_board(ReadBoardRequest) -> ReadBoardResponse: Read, |it| [&it.board];

    look_up(LookUpRequest) -> LookUpResponse: Explore, |it| [&it.key];
    list_services(ListServicesRequest) -> ListServicesResponse: Explore, |it| [&it.service];
    read_service(ReadServiceRequest) -> ReadServiceResponse: Explore, |it| [&it.service, &it.key];
    list_boards(ListBoardsRequest) -> ListBoardsResponse: Explore;
    kick(KickRequest) -> KickResponse: Kick, |it| [&it.player_id];

    call_service(CallServiceRequest) -> CallServiceResponse: Call, |it| [&it.service, &it.key, &it.method];
    request(RequestRequest) -> RequestResponse: Call, |it| [addressee(it), &it.name];
    publish(PublishRequest) -> PublishResponse: Call, |it| [&it.topic];
    send_mail(SendMailRequest) -> SendMailResponse: Call, |it| [&it.store, &it.key];

    drain(DrainRequest) -> DrainResponse: Operate, |it| [&it.node_id];
    promote(RolloutRequest) -> RolloutResponse: Operate, |it| [&it.version];
    withdraw(RolloutRequest) -> RolloutResponse: Operate, |it| [&it.version];
    remove_score(RemoveScoreRequest) -> RemoveScoreResponse: Operate, |it| [&it.board, &it.key];
    inspect(InspectRequest) -> InspectResponse: Operate, |it| [&it.run];

    revoke(RevokeRequest) -> RevokeResponse: Own, |it| [&it.name];
}

fn addressee(request: &pb::RequestRequest) -> &String {
    static NOBODY: String = String::new();
    match &request.to {
        Some(To::ServerId(id) | To::PlayerId(id)) => id,
        None => &NOBODY,
    }
}
