//! Who has a seat on one server. This is the only place where that is decided.

use std::collections::{HashMap, HashSet, VecDeque};
use std::time::{Duration, Instant};

use outrigger_proto as pb;

pub const TICKET_TIME: Duration = Duration::from_secs(10);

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
}

/// A player has one seat however many tickets and sessions, since a new session replaces the old.
#[derive(Default)]
struct Holder {
    tickets: u32,
    sessions: u32,
}

pub struct Seats {
    capacity: usize,
    open: bool,
    /// On a private server, the players who may join by themselves.
    invited: Option<HashSet<String>>,
    holders: HashMap<String, Holder>,
    /// How many of the holders have a session.
    present: usize,
    tickets: HashMap<String, Reservation>,
    expiries: VecDeque<(Instant, String)>,
}

impl Seats {
    pub fn new(capacity: u32, invited: Option<HashSet<String>>) -> Self {
        let (holders, tickets, expiries) = Default::default();
        Self {
            capacity: capacity as usize,
            open: true,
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

    /// Returns a ticket's secret for each of the party.
    pub fn reserve(
        &mut self,
        now: Instant,
        request: &pb::ReserveRequest,
    ) -> Result<Vec<String>, Refusal> {
        self.expire(now);
        let ids = || request.party.iter().map(|player| &player.id);
        let is_transfer = !request.from_server_id.is_empty();
        if !is_transfer && self.invited.as_ref().is_some_and(|it| !ids().all(|id| it.contains(id)))
        {
            return Err(Refusal::NotInvited);
        }
        if !self.open {
            return Err(Refusal::Closing);
        }
        if self.holders.len() + ids().filter(|id| !self.holders.contains_key(*id)).count()
            > self.capacity
        {
            return Err(Refusal::Full);
        }
        self.invited.iter_mut().for_each(|invited| invited.extend(ids().cloned()));
        let mint = |identity: &pb::Identity| {
            let secret = format!("{:032x}", rand::random::<u128>());
            self.holders.entry(identity.id.clone()).or_default().tickets += 1;
            let data_json = request.data_json.clone();
            self.tickets
                .insert(secret.clone(), Reservation { identity: identity.clone(), data_json });
            self.expiries.push_back((now + TICKET_TIME, secret.clone()));
            secret
        };
        Ok(request.party.iter().map(mint).collect())
    }

    /// Turns a ticket into a session, which holds the seat until [`Seats::release`].
    pub fn redeem(&mut self, now: Instant, secret: &str) -> Option<Reservation> {
        self.expire(now);
        let reservation = self.tickets.remove(secret)?;
        self.update(&reservation.identity.id, |it| {
            (it.tickets, it.sessions) = (it.tickets - 1, it.sessions + 1)
        });
        Some(reservation)
    }

    pub fn release(&mut self, player_id: &str) {
        self.update(player_id, |holder| holder.sessions -= 1);
    }

    /// Frees the seats of tickets that were not used in time. Returns whether there were any.
    pub fn expire(&mut self, now: Instant) -> bool {
        let before = self.tickets.len();
        while let Some((_, secret)) = self.expiries.pop_front_if(|(expires, _)| *expires <= now) {
            if let Some(reservation) = self.tickets.remove(&secret) {
                self.update(&reservation.identity.id, |holder| holder.tickets -= 1);
            }
        }
        self.tickets.len() < before
    }

    /// Refuses new reservations. Tickets that are out still work.
    pub fn close(&mut self) {
        self.open = false;
    }

    pub fn void_tickets(&mut self, now: Instant) {
        self.expire(now + TICKET_TIME);
    }

    pub fn is_open(&self) -> bool {
        self.open
    }

    pub fn present(&self) -> usize {
        self.present
    }

    /// Those who are present, and those who are expected.
    pub fn taken(&self) -> usize {
        self.holders.len()
    }

    fn update(&mut self, player_id: &str, change: impl FnOnce(&mut Holder)) {
        let Some(holder) = self.holders.get_mut(player_id) else { return };
        self.present -= usize::from(holder.sessions > 0);
        change(holder);
        self.present += usize::from(holder.sessions > 0);
        if holder.sessions + holder.tickets == 0 {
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
        let (mut seats, now) = (Seats::new(3, None), Instant::now());
        assert_eq!(seats.reserve(now, &party("a b c d")), Err(Refusal::Full));
        assert_eq!(seats.taken(), 0);
        assert_eq!(seats.reserve(now, &party("a b c")).unwrap().len(), 3);
    }

    #[test]
    fn a_ticket_works_once_and_an_unused_seat_frees_itself() {
        let (mut seats, now) = (Seats::new(2, None), Instant::now());
        let tickets = seats.reserve(now, &party("a b")).unwrap();
        assert_eq!(seats.redeem(now, &tickets[0]).unwrap().identity.id, "a");
        assert_eq!(seats.redeem(now, &tickets[0]), None);
        assert_eq!(seats.redeem(now + TICKET_TIME, &tickets[1]), None);
        assert_eq!((seats.present(), seats.taken()), (1, 1));
    }

    #[test]
    fn a_player_who_logs_in_again_needs_no_second_seat() {
        let (mut seats, now) = (Seats::new(1, None), Instant::now());
        for _ in 0..2 {
            let tickets = seats.reserve(now, &party("a")).unwrap();
            seats.redeem(now, &tickets[0]).unwrap();
        }
        seats.release("a");
        assert_eq!(seats.reserve(now, &party("b")), Err(Refusal::Full));
        seats.release("a");
        assert_eq!((seats.present(), seats.taken()), (0, 0));
    }

    #[test]
    fn a_private_server_admits_those_named_or_once_transferred() {
        let (mut seats, now) = (Seats::new(9, Some(["a".to_owned()].into())), Instant::now());
        assert!(seats.reserve(now, &party("a")).is_ok());
        assert_eq!(seats.reserve(now, &party("b")), Err(Refusal::NotInvited));
        assert!(
            seats
                .reserve(now, &pb::ReserveRequest { from_server_id: "x".into(), ..party("b") })
                .is_ok()
        );
        assert!(seats.reserve(now, &party("b")).is_ok());
        seats.close();
        assert_eq!(seats.reserve(now, &party("a")), Err(Refusal::Closing));
    }
}
