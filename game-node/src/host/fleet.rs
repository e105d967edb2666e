//! Passes scripts' `game.fleet` calls on to a gateway.

use outrigger_proto as pb;
use outrigger_runtime::{FleetAnswer, FleetCall, FleetRequest};
use tonic::{Code, Status};

use super::{Host, Input};

impl Host {
    pub(super) fn ask_fleet(&mut self, call: FleetCall, request: FleetRequest) {
        let gateways = self.services.gateways.clone();
        match request {
            FleetRequest::Servers { place } => self.answer_later(call, async move {
                let mut servers = gateways.servers(place).await?;
                servers.retain(|it| !it.private && it.state() == pb::server_info::State::Open);
                Ok(FleetAnswer::Servers(servers))
            }),
            FleetRequest::Find { player_id } => self.answer_later(call, async move {
                gateways.find(player_id).await.map(FleetAnswer::ServerId)
            }),
            FleetRequest::Reserve(request) => self.answer_later(call, async move {
                Ok(FleetAnswer::ServerId(Some(gateways.open(request).await?)))
            }),
            FleetRequest::Transfer { party, place, server_id, data_json } => {
                let target =
                    pb::ReserveRequest { place, server_id, data_json, ..Default::default() };
                self.transfer(call, party, target);
            }
        }
    }

    fn answer_later(
        &self,
        call: FleetCall,
        answer: impl Future<Output = Result<FleetAnswer, Status>> + Send + 'static,
    ) {
        let hosted = self.hosted.clone();
        self.services.tokio.spawn(async move {
            hosted.send(Input::Answer(call, answer.await.map_err(|status| for_scripts(&status))));
        });
    }
}

/// Only a gateway's own refusals are passed on, since other failures may name addresses.
pub fn for_scripts(status: &Status) -> String {
    match status.code() {
        Code::ResourceExhausted => format!("full: {}", status.message()),
        Code::NotFound => format!("unknown: {}", status.message()),
        Code::PermissionDenied | Code::InvalidArgument | Code::FailedPrecondition => {
            format!("refused: {}", status.message())
        }
        Code::Aborted => format!("failed: {}", status.message()),
        Code::DeadlineExceeded => "unreachable: the server is still starting".to_owned(),
        _ => "unreachable: the fleet cannot do that just now".to_owned(),
    }
}
