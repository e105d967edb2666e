//! Answers scripts' `game.fleet` calls, through whatever stands for a gateway.

use std::time::{Duration, Instant};

use outrigger_proto::{self as pb, PlayerId, ServerId, server_info::State};
use outrigger_runtime::{Addressee, CallError, FleetRequest, Reply};
use tonic::{Code, Status};

/// How long a private server has to open.
const START_TIME: Duration = Duration::from_secs(30);
/// How long its node may be out of reach meanwhile.
const SILENCE: Duration = Duration::from_secs(8);
const RETRY_DELAY: Duration = Duration::from_millis(200);

/// What a node asks of its gateways for scripts. The calls are those of `Admin` and `Membership`.
pub trait Gateway {
    fn now(&self) -> Instant;

    fn sleep(&self, duration: Duration) -> impl Future<Output = ()>;

    fn servers(&self, place: String) -> impl Future<Output = Result<Vec<pb::ServerInfo>, Status>>;

    fn find(&self, player: PlayerId) -> impl Future<Output = Result<Option<ServerId>, Status>>;

    fn locate(&self, to: Addressee) -> impl Future<Output = Result<Option<ServerId>, Status>>;

    fn open(
        &self,
        request: pb::OpenRequest,
    ) -> impl Future<Output = Result<pb::ServerInfo, Status>>;

    fn start(&self, server: &ServerId) -> impl Future<Output = Result<pb::ServerInfo, Status>>;
}

pub async fn answer_fleet_call(
    gateway: &impl Gateway,
    request: FleetRequest,
) -> Result<Reply, CallError> {
    let is_listed = |it: &pb::ServerInfo| !it.private && it.state() == State::Open;
    let reply = match request {
        FleetRequest::Servers { place } => (gateway.servers(place.unwrap_or_default()).await)
            .map(|servers| Reply::Servers(servers.into_iter().filter(is_listed).collect())),
        FleetRequest::Find(player) => gateway.find(player).await.map(Reply::Server),
        FleetRequest::Locate(to) => gateway.locate(to).await.map(Reply::Server),
        FleetRequest::Reserve(request) => {
            open_private_server(gateway, request).await.map(Some).map(Reply::Server)
        }
    };
    reply.map_err(|status| for_scripts(&status))
}

/// Gives the server's id once it admits players.
///
/// Retries and stalled nodes may set several aside. Only the one whose id comes back is started.
pub async fn open_private_server(
    gateway: &impl Gateway,
    request: pb::OpenRequest,
) -> Result<ServerId, Status> {
    let server = gateway.open(request).await?.id();
    let (began, mut answered) = (gateway.now(), gateway.now());
    while gateway.now() - began < START_TIME {
        match gateway.start(&server).await {
            Ok(it) if it.state() == State::Starting => answered = gateway.now(),
            Ok(_) => return Ok(server),
            Err(it) if it.code() == Code::Unavailable && gateway.now() - answered < SILENCE => {
                gateway.sleep(RETRY_DELAY).await;
            }
            Err(status) => return Err(status),
        }
    }
    Err(Status::deadline_exceeded("the server is still starting"))
}

/// Only a gateway's own refusals are passed on, since other failures may name addresses.
pub fn for_scripts(status: &Status) -> CallError {
    let why = status.message().to_owned();
    match status.code() {
        Code::ResourceExhausted => CallError::Full(why),
        Code::NotFound => CallError::Unknown(why),
        Code::PermissionDenied | Code::InvalidArgument | Code::FailedPrecondition => {
            CallError::Refused(why)
        }
        Code::Aborted => CallError::Failed(why),
        Code::DeadlineExceeded => CallError::Unreachable("the server is still starting".to_owned()),
        _ => CallError::Unreachable("the fleet cannot do that just now".to_owned()),
    }
}
