//! Passes scripts' `game.fleet` calls on to a gateway.

use outrigger_proto as pb;
use outrigger_runtime::{CallError, CallId, FleetRequest, Reply};
use tonic::{Code, Status};

use super::{Host, Input};

impl Host {
    pub(super) fn ask_fleet(&mut self, call: CallId, request: FleetRequest) {
        let gateways = self.services.gateways.clone();
        match request {
            FleetRequest::Servers { place } => self.answer_later(call, async move {
                let mut servers = gateways.servers(place.unwrap_or_default()).await?;
                servers.retain(|it| !it.private && it.state() == pb::server_info::State::Open);
                Ok(Reply::Servers(servers))
            }),
            FleetRequest::Find(player_id) => self.answer_later(call, async move {
                gateways
                    .find(player_id.to_string())
                    .await
                    .map(|id| Reply::Server(id.map(pb::ServerId::new)))
            }),
            FleetRequest::Reserve(request) => self.answer_later(call, async move {
                Ok(Reply::Server(Some(pb::ServerId::new(gateways.open(request).await?))))
            }),
        }
    }

    fn answer_later(
        &self,
        call: CallId,
        answer: impl Future<Output = Result<Reply, Status>> + Send + 'static,
    ) {
        let hosted = self.hosted.clone();
        self.services.tokio.spawn(async move {
            hosted.send(Input::Answer(call, answer.await.map_err(|status| for_scripts(&status))));
        });
    }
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
