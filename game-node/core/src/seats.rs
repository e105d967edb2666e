//! Who has a seat on one server. This is the only place where that is decided.

use std::collections::{HashMap, HashSet, VecDeque};
use std::time::{Duration, Instant};

use outrigger_proto::{self as pb, PlayerId, ServerId, Ticket};

pub const TICKET_TIME: Duration = Duration::from_secs(10);
/// How long after leaving a player still counts as one of the server's own.
const RETURN_TIME: Duration = Duration::from_secs(300);

/// Who may get a seat. It only ever moves down this list.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Door {
    Open,
    /// Those who ask for this server, and were invited or are or lately were on it.
    OwnPlayers,
    /// Tickets that are out still work.
    Shut,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Refusal {
    Full,
    NotInvited,
    Closing,
}

/// What a ticket stands for. None of it is in the ticket, so a client can neither read nor forge it.
#[derive(Debug, PartialEq)]
pub struct Reservation {
    pub identity: pb::Identity,
    pub data_json: String,
    guest_address: String,
}

/// A player has one seat however many tickets and visits, since a new visit replaces the old.
#[derive(Default)]
struct Holder {
    tickets: u32,
    visits: u32,
}

pub struct Seats {
    server: ServerId,
    capacity: usize,
    door: Door,
    /// When each of those who have lately left did so.
    former: HashMap<PlayerId, Instant>,
    /// On a private server, the players who may join by themselves.
    invited: Option<HashSet<PlayerId>>,
    holders: HashMap<PlayerId, Holder>,
    /// How many of the holders have a visit.
    present: usize,
    tickets: HashMap<Ticket, Reservation>,
    expiries: VecDeque<(Instant, Ticket)>,
}

impl Seats {
    pub fn new(server: ServerId, capacity: u32, invited: Option<HashSet<PlayerId>>) -> Self {
        let (former, holders, tickets, expiries) = Default::default();
        Self {
            server,
            capacity: capacity as usize,
            door: Door::Open,
            former,
            invited,
            holders,
            present: 0,
            tickets,
            expiries,
        }
    }

    pub fn capacity(&self) -> u32 {
        self.capacity as u32
    }

    /// Those who have a seat keep it.
    pub fn set_capacity(&mut self, capacity: u32) {
        self.capacity = capacity as usize;
    }

    /// Returns a ticket for each of the party.
    pub fn reserve(
        &mut self,
        now: Instant,
        request: &pb::ReserveRequest,
    ) -> Result<Vec<Ticket>, Refusal> {
        self.expire(now);
        let ids = || request.party.iter().map(|player| PlayerId::new(&player.id));
        let is_transfer = !request.from_server_id.is_empty();
        if !is_transfer && self.invited.as_ref().is_some_and(|it| !ids().all(|id| it.contains(&id)))
        {
            return Err(Refusal::NotInvited);
        }
        let is_back = || {
            !is_transfer && !request.server_id.is_empty() && ids().all(|id| self.is_own(now, &id))
        };
        if self.door == Door::Shut || (self.door == Door::OwnPlayers && !is_back()) {
            return Err(Refusal::Closing);
        }
        if self.holders.len() + ids().filter(|id| !self.holders.contains_key(id)).count()
            > self.capacity
        {
            return Err(Refusal::Full);
        }
        self.invited.iter_mut().for_each(|invited| invited.extend(ids()));
        let mint = |identity: &pb::Identity| {
            let ticket = self.server.ticket(rand::random());
            self.holders.entry(PlayerId::new(&identity.id)).or_default().tickets += 1;
            let reservation = Reservation {
                identity: identity.clone(),
                data_json: request.data_json.clone(),
                guest_address: request.guest_address.clone(),
            };
            self.tickets.insert(ticket.clone(), reservation);
            self.expiries.push_back((now + TICKET_TIME, ticket.clone()));
            ticket
        };
        Ok(request.party.iter().map(mint).collect())
    }

    /// Turns a ticket into a visit, which holds the seat until [`Seats::release`].
    pub fn redeem(&mut self, now: Instant, ticket: &Ticket) -> Option<Reservation> {
        self.expire(now);
        let reservation = self.tickets.remove(ticket)?;
        self.update(&PlayerId::new(&reservation.identity.id), |it| {
            (it.tickets, it.visits) = (it.tickets - 1, it.visits + 1)
        });
        Some(reservation)
    }

    pub fn release(&mut self, now: Instant, player_id: &PlayerId) {
        self.update(player_id, |holder| holder.visits -= 1);
        // Before the table grows, it loses those who left long ago.
        if self.former.len() == self.former.capacity() {
            self.former.retain(|_, left| now < *left + RETURN_TIME);
        }
        self.former.insert(player_id.clone(), now);
    }

    /// How many tickets guests at this address have yet to use.
    pub fn unclaimed_by(&self, guest_address: &str) -> usize {
        self.tickets.values().filter(|it| it.guest_address == guest_address).count()
    }

    /// Gives each ticket its whole time again.
    pub fn renew_tickets(&mut self, now: Instant) {
        self.expiries.iter_mut().for_each(|(expires, _)| *expires = now + TICKET_TIME);
    }

    /// Frees the seats of tickets that were not used in time. Returns whether there were any.
    pub fn expire(&mut self, now: Instant) -> bool {
        let before = self.tickets.len();
        while let Some((_, ticket)) = self.expiries.pop_front_if(|(expires, _)| *expires <= now) {
            if let Some(reservation) = self.tickets.remove(&ticket) {
                self.update(&PlayerId::new(&reservation.identity.id), |holder| holder.tickets -= 1);
            }
        }
        self.tickets.len() < before
    }

    pub fn close(&mut self, door: Door) {
        self.door = self.door.max(door);
    }

    pub fn void_tickets(&mut self, now: Instant) {
        self.expire(now + TICKET_TIME);
    }

    pub fn has(&self, player_id: &PlayerId) -> bool {
        self.holders.contains_key(player_id)
    }

    pub fn is_open(&self) -> bool {
        self.door == Door::Open
    }

    pub fn present(&self) -> usize {
        self.present
    }

    /// Those who are present, and those who are expected.
    pub fn taken(&self) -> usize {
        self.holders.len()
    }

    fn is_own(&self, now: Instant, player_id: &PlayerId) -> bool {
        self.invited.as_ref().is_some_and(|invited| invited.contains(player_id))
            || self.holders.contains_key(player_id)
            || self.former.get(player_id).is_some_and(|left| now < *left + RETURN_TIME)
    }

    fn update(&mut self, player_id: &PlayerId, change: impl FnOnce(&mut Holder)) {
        let Some(holder) = self.holders.get_mut(player_id) else { return };
        self.present -= usize::from(holder.visits > 0);
        change(holder);
        self.present += usize::from(holder.visits > 0);
        if holder.visits + holder.tickets == 0 {
            self.holders.remove(player_id);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn party(ids: &str) -> pb::ReserveRequest {
        let party = ids.split(' ').map(|id| pb::Identity { id: id.into(), ..Default::default() });
        pb::ReserveRequest { party: party.collect(), ..Default::default() }
    }

    #[test]
    fn a_party_is_seated_whole_or_not_at_all() {
        let (mut seats, now) = (Seats::new(ServerId::default(), 3, None), Instant::now());
        assert_eq!(seats.reserve(now, &party("a b c d")), Err(Refusal::Full));
        assert_eq!(seats.taken(), 0);
        assert_eq!(seats.reserve(now, &party("a b c")).unwrap().len(), 3);
    }

    #[test]
    fn a_ticket_works_once_and_an_unused_seat_frees_itself() {
        let (mut seats, now) = (Seats::new(ServerId::default(), 2, None), Instant::now());
        let tickets = seats.reserve(now, &party("a b")).unwrap();
        assert_eq!(seats.redeem(now, &tickets[0]).unwrap().identity.id, "a");
        assert_eq!(seats.redeem(now, &tickets[0]), None);
        assert_eq!(seats.redeem(now + TICKET_TIME, &tickets[1]), None);
        assert_eq!((seats.present(), seats.taken()), (1, 1));
    }

    #[test]
    fn a_player_who_logs_in_again_needs_no_second_seat() {
        let (mut seats, now) = (Seats::new(ServerId::default(), 1, None), Instant::now());
        for _ in 0..2 {
            let tickets = seats.reserve(now, &party("a")).unwrap();
            seats.redeem(now, &tickets[0]).unwrap();
        }
        seats.release(now, &PlayerId::new("a"));
        assert_eq!(seats.reserve(now, &party("b")), Err(Refusal::Full));
        seats.release(now, &PlayerId::new("a"));
        assert_eq!((seats.present(), seats.taken()), (0, 0));
    }

    #[test]
    fn a_private_server_admits_those_named_or_once_transferred() {
        let (mut seats, now) =
            (Seats::new(ServerId::default(), 9, Some([PlayerId::new("a")].into())), Instant::now());
        assert!(seats.reserve(now, &party("a")).is_ok());
        assert_eq!(seats.reserve(now, &party("b")), Err(Refusal::NotInvited));
        assert!(
            seats
                .reserve(now, &pb::ReserveRequest { from_server_id: "x".into(), ..party("b") })
                .is_ok()
        );
        assert!(seats.reserve(now, &party("b")).is_ok());
    }

    #[test]
    fn a_draining_server_takes_back_only_its_own_players_and_only_until_it_is_shut() {
        let (mut seats, now) = (Seats::new(ServerId::default(), 9, None), Instant::now());
        for ticket in seats.reserve(now, &party("here gone")).unwrap() {
            seats.redeem(now, &ticket).unwrap();
        }
        seats.release(now, &PlayerId::new("gone"));
        seats.close(Door::OwnPlayers);
        let naming = |id| pb::ReserveRequest { server_id: "x".into(), ..party(id) };
        let asks = [naming("here"), naming("gone"), naming("new"), party("here")];
        assert_eq!(asks.map(|it| seats.reserve(now, &it).is_ok()), [true, true, false, false]);
        assert_eq!(seats.reserve(now + RETURN_TIME, &naming("gone")), Err(Refusal::Closing));
        seats.close(Door::Shut);
        assert_eq!(seats.reserve(now, &naming("here")), Err(Refusal::Closing));
    }
}
