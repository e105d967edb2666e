//! Sends a live server's players to other servers.

use std::time::Instant;

use outrigger_proto::{self as pb, goodbye::Reason};
use outrigger_runtime::{CallError, Reply, TransferRequest};
use tonic::Status;

use super::{Effects, LiveServer, Retirement, notes};
use crate::calls::CallKey;
use crate::fleet::for_scripts;
use crate::server::protocol::MoveId;

impl LiveServer {
    pub(super) fn transfer(
        &mut self,
        call: CallKey,
        TransferRequest { party, place, server, data_json }: TransferRequest,
    ) {
        let refusal = |why: &str| Err(CallError::Refused(why.to_owned()));
        if server.as_ref() == Some(&self.listing.id) {
            return self.answer(call, refusal("the players are on that server"));
        }
        if party.iter().any(|it| self.moves.is_moving(*it) || !self.players.contains_key(it)) {
            return self.answer(call, refusal("a player is leaving already"));
        }
        let mut target = pb::ReserveRequest { data_json, ..self.default_target() };
        if place.is_some() || server.is_some() {
            (target.place, target.server_id) =
                (place.unwrap_or_default(), server.unwrap_or_default().to_string());
        }
        self.moves.begin(party, target, Some(call));
    }

    /// Where players go if nobody says: to this server's own place, unless the server is private or a
    /// script has closed it.
    pub(super) fn default_target(&self) -> pb::ReserveRequest {
        let is_over = self.listing.is_private() || self.retirement == Some(Retirement::Asked);
        let place = if is_over { pb::MAIN_PLACE } else { &self.listing.place }.to_owned();
        pb::ReserveRequest {
            place,
            from_server_id: self.listing.id.to_string(),
            ..Default::default()
        }
    }

    pub(super) fn send_to_seats(
        &mut self,
        now: Instant,
        id: MoveId,
        seats: Result<Vec<pb::JoinResponse>, Status>,
        effects: &mut Effects,
    ) {
        let Some(done) = self.moves.conclude(now, id, seats.as_ref().err()) else { return };
        let cause = match self.retirement {
            _ if done.call.is_some() => "script",
            Some(Retirement::Asked) => "closing",
            Some(Retirement::Sick) => "sick",
            None => "drain",
        };
        for (index, visit) in done.party.iter().enumerate() {
            let seat = seats.as_ref().map(|seats| seats.get(index)).transpose();
            let Some((player, seat)) = self.players.get_mut(visit).zip(seat) else { continue };
            // A drain tries smaller groups at once, and everybody again each second.
            let is_routine = seat.is_err()
                && done.call.is_none()
                && (self.moves.is_moving(*visit) || std::mem::replace(&mut player.was_stuck, true));
            if !is_routine {
                effects.outputs.push_back(notes::moved(&player.arrival.identity, cause, seat));
            }
        }
        for (visit, seat) in done.party.iter().zip(seats.iter().flatten()) {
            let goodbye = pb::Goodbye::new(Reason::Transferred, "moving to another server");
            self.runtime.kick(*visit, pb::Goodbye { transfer: Some(seat.clone()), ..goodbye });
        }
        if let Some(call) = done.call {
            self.answer(call, seats.map(|_| Reply::Moved).map_err(|status| for_scripts(&status)));
        }
    }
}
