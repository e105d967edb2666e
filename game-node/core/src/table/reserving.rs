//! Picks a server for a party, and holds seats on it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use outrigger_proto::{self as pb, ServerId, Ticket};
use tonic::Status;

use super::standing::Record;
use super::{ServerTable, failed_start, settings_of};
use crate::listing::{Change, Listing, Phase, Purpose};
use crate::seats::Refusal;

/// After a server has failed to start, joiners cannot have another of its place tried for this long.
const RETRY_DELAY: Duration = Duration::from_secs(1);
/// How many unclaimed seats the guests at one address may hold on a node.
const GUEST_SEATS: usize = 64;
/// With such seats on this many servers, they have no more opened.
const GUEST_SERVERS: usize = 4;

impl ServerTable {
    /// Holds seats on the server that the request names, or on one of its place.
    pub fn reserve(
        &mut self,
        now: Instant,
        request: &pb::ReserveRequest,
    ) -> Result<pb::ReserveResponse, Status> {
        let unclaimed = unclaimed_by(self, &request.guest_address);
        let too_many =
            || Status::already_exists("this address holds too many seats that nobody has claimed");
        if unclaimed.iter().sum::<usize>() >= GUEST_SEATS {
            return Err(too_many());
        }
        if !request.server_id.is_empty() {
            let unknown =
                || Status::not_found(format!("there is no server {:?}", request.server_id));
            return reserve_on(
                now,
                self.all.get(&ServerId::new(&request.server_id)).ok_or_else(unknown)?,
                request,
            );
        }
        let game = self.game.clone();
        let settings = settings_of(&game, &request.place)?;
        if !settings.public {
            return Err(Status::permission_denied(format!(
                "the place {:?} is private",
                request.place
            )));
        }
        if request.party.len() > settings.max_players as usize {
            return Err(Status::resource_exhausted(
                "the party is larger than a server of that place",
            ));
        }
        if !self.is_proven() && self.has_slot(Record::Failed) {
            return Err(failed_start());
        }
        let will_do = |it: &&Arc<Listing>| {
            let is_other = it.place == request.place && it.id.as_str() != request.from_server_id;
            is_other && !it.is_private() && it.is_healthy(now)
        };
        let mut candidates: Vec<_> = self.all.values().filter(will_do).collect();
        candidates.sort_by_cached_key(|it| {
            let taken = it.seats().taken() as i64;
            (it.phase() < Phase::Open, if settings.spread { taken } else { -taken })
        });
        if let Some(response) = candidates.iter().find_map(|it| reserve_on(now, it, request).ok()) {
            return Ok(response);
        }
        if unclaimed.len() >= GUEST_SERVERS {
            return Err(too_many());
        }
        if self.failures.get(&request.place).is_some_and(|at| now - *at < RETRY_DELAY) {
            return Err(failed_start());
        }
        reserve_on(now, &*self.add(now, &request.place, Purpose::OnDemand)?, request)
    }
}

/// The address's unclaimed seats on each server where it has any.
fn unclaimed_by(table: &ServerTable, guest_address: &str) -> Vec<usize> {
    if guest_address.is_empty() {
        return Vec::new();
    }
    let counts = table.all.values().map(|it| it.seats().unclaimed_by(guest_address));
    counts.filter(|count| *count > 0).collect()
}

fn reserve_on(
    now: Instant,
    server: &Listing,
    request: &pb::ReserveRequest,
) -> Result<pb::ReserveResponse, Status> {
    let tickets = server.seats().reserve(now, request).map_err(|refusal| match refusal {
        Refusal::Full => Status::resource_exhausted("the server is full"),
        Refusal::NotInvited => Status::permission_denied("the server is private"),
        Refusal::Closing => Status::failed_precondition("the server is closing"),
    })?;
    server.enter(Phase::Starting);
    server.announce(Change::Details);
    let tickets = tickets.into_iter().map(Ticket::into_text).collect();
    Ok(pb::ReserveResponse { tickets, server: Some(server.describe(now)) })
}
