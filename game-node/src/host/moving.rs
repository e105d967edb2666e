//! Finds seats elsewhere for players, when a script transfers them and when the server drains.

use std::time::Duration;

use outrigger_proto::VisitNumber;
use outrigger_proto::{self as pb, goodbye::Reason};
use outrigger_runtime::{CallError, CallId, Reply};
use tonic::Code;

use super::fleet::for_scripts;
use super::health::Retirement;
use super::{Host, Input};

/// How long a drain waits before it looks again for seats that it did not find.
const RETRY_DELAY: Duration = Duration::from_secs(1);

impl Host {
    pub(super) fn transfer(
        &mut self,
        call: CallId,
        party: Vec<VisitNumber>,
        mut target: pb::ReserveRequest,
    ) {
        if target.server_id == self.hosted.id {
            return self
                .runtime
                .answer(call, Err(CallError::Refused("the players are on that server".into())));
        }
        if party.iter().any(|it| self.moving.contains(it) || !self.guests.contains_key(it)) {
            return self
                .runtime
                .answer(call, Err(CallError::Refused("a player is leaving already".into())));
        }
        if target.place.is_empty() && target.server_id.is_empty() {
            target.place = self.fallback_place();
        }
        let seats = self.take_party(&party, target);
        let (hosted, services) = (self.hosted.clone(), self.services.clone());
        self.services.tokio.spawn(async move {
            let seats =
                services.gateways.transfer(seats, false).await.map_err(|it| for_scripts(&it));
            hosted.send(Input::Moved { party, seats, call: Some(call) });
        });
    }

    /// Looks for seats for everybody who is not on their way yet.
    pub(super) fn evacuate(&mut self) {
        let mut party: Vec<_> =
            self.guests.keys().copied().filter(|it| !self.moving.contains(it)).collect();
        if party.is_empty() {
            return;
        }
        party.sort_unstable();
        let target = pb::ReserveRequest { place: self.fallback_place(), ..Default::default() };
        let everyone = self.take_party(&party, target);
        let (hosted, services) = (self.hosted.clone(), self.services.clone());
        self.services.tokio.spawn(async move {
            // A group that fits nowhere is halved.
            let mut groups = vec![(0, party.len())];
            while let Some((start, end)) = groups.pop() {
                let seats = pb::ReserveRequest {
                    party: everyone.party[start..end].into(),
                    ..everyone.clone()
                };
                match services.gateways.transfer(seats, true).await {
                    Ok(seats) => {
                        hosted.send(Input::Moved {
                            party: party[start..end].into(),
                            seats: Ok(seats),
                            call: None,
                        });
                    }
                    Err(status) if status.code() == Code::ResourceExhausted && end - start > 1 => {
                        groups.extend([(start.midpoint(end), end), (start, start.midpoint(end))]);
                    }
                    Err(status) => {
                        tokio::time::sleep(RETRY_DELAY).await;
                        let seats = Err(for_scripts(&status));
                        return hosted.send(Input::Moved {
                            party: party[start..].into(),
                            seats,
                            call: None,
                        });
                    }
                }
            }
        });
    }

    pub(super) fn dismiss_all(&mut self) {
        let why = "the server is closing, and no other could take you";
        for &session in self.guests.keys() {
            self.runtime.kick(session, pb::Goodbye::new(Reason::ServerClosed, why));
        }
    }

    pub(super) fn moved(
        &mut self,
        party: Vec<VisitNumber>,
        seats: Result<Vec<pb::JoinResponse>, CallError>,
        call: Option<CallId>,
    ) {
        for (session, seat) in party.iter().zip(seats.iter().flatten()) {
            let goodbye = pb::Goodbye::new(Reason::Transferred, "moving to another server");
            self.runtime.kick(*session, pb::Goodbye { transfer: Some(seat.clone()), ..goodbye });
        }
        if seats.is_err() {
            party.iter().for_each(|session| _ = self.moving.remove(session));
        }
        if let Some(call) = call {
            self.runtime.answer(call, seats.map(|_| Reply::Moved));
        }
    }

    /// Marks the party as moving, and adds it to a request for seats.
    fn take_party(
        &mut self,
        party: &[VisitNumber],
        target: pb::ReserveRequest,
    ) -> pb::ReserveRequest {
        self.moving.extend(party);
        let party = party
            .iter()
            .flat_map(|it| self.guests.get(it))
            .map(|guest| guest.seat.identity.clone())
            .collect();
        pb::ReserveRequest { party, from_server_id: self.hosted.id.clone(), ..target }
    }

    /// Where players go if nobody says: to this server's own place, unless the server is private or a
    /// script has closed it.
    fn fallback_place(&self) -> String {
        let is_over = self.hosted.private || self.retirement == Some(Retirement::Asked);
        if is_over { pb::MAIN_PLACE.to_owned() } else { self.hosted.place.clone() }
    }
}
