//! All that one test runs against, and the order in which its parts take their turns.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use outrigger_broker::SimulatedRedis;
use outrigger_gateway::ARRIVAL_TIME;
use outrigger_node_core::{Input, Pace, Phase, Reservation};
use outrigger_proto::{self as pb, NodeId, PlayerId, ServerId, Ticket, goodbye::Reason};
use prost::Message;

use crate::cluster::Cluster;
use crate::journal::Journal;
use crate::pipe::Pipe;
use crate::player::Player;
use crate::saving::Database;
use crate::server::{Server, refuse};

/// A link whose ticket has been redeemed.
struct Login {
    link: Pipe,
    server: ServerId,
    reservation: Reservation,
    deadline: Duration,
}

pub struct Fleet {
    pub cluster: Rc<Cluster>,
    pub journal: Journal,
    pub database: Database,
    pub redis: SimulatedRedis,
    pub servers: BTreeMap<ServerId, Server>,
    /// The place of every server that there has been, oldest first.
    pub history: Vec<(ServerId, String)>,
    pub players: Vec<Player>,
    logins: Vec<Login>,
}

impl Fleet {
    pub fn new(cluster: Rc<Cluster>) -> Self {
        let (journal, database, redis, servers, history, players, logins) = Default::default();
        Self { cluster, journal, database, redis, servers, history, players, logins }
    }

    pub fn step(&mut self) {
        self.cluster.advance();
        for launch in self.cluster.launches.take() {
            let (id, broker) = (launch.listing.id.clone(), self.redis.join(self.cluster.random()));
            self.history.push((id.clone(), launch.listing.place.clone()));
            self.servers.insert(id, Server::new(self.cluster.clone(), launch, broker));
        }
        self.admit();
        self.servers
            .values_mut()
            .for_each(|server| server.step(&mut self.journal, &mut self.database));
        for (_, server) in self.servers.extract_if(.., |_, server| server.is_finished()) {
            self.redis.leave(server.broker);
        }
        for (id, server) in self.servers.extract_if(.., |_, server| server.given_up().is_some()) {
            self.journal.fail(id.as_str(), &server.given_up().unwrap_or_default());
        }
        self.redis.advance(self.cluster.clock.elapsed());
        let mut dialled = Vec::new();
        self.players.iter_mut().for_each(|player| player.step(&mut self.journal, &mut dialled));
        dialled.into_iter().for_each(|link| self.greet(link));
    }

    /// The server, unless its scripts have ended.
    pub fn live(&mut self, id: &ServerId) -> Option<&mut Server> {
        self.servers.get_mut(id).filter(|server| server.listing.phase() < Phase::Ended)
    }

    pub fn drain(&mut self, node: &NodeId) {
        let _ = self.cluster.with_table(node, |table, _| {
            table.drain();
            Ok(())
        });
        let servers = self.servers.iter_mut().filter(|(id, _)| id.node() == *node);
        servers.for_each(|(_, server)| server.handle(Input::Drain(Pace::Graceful)));
    }

    pub fn crash(&mut self, node: &NodeId) {
        self.cluster.crash(node);
        let servers = self.servers.extract_if(.., |id, _| id.node() == *node);
        servers.for_each(|(_, server)| server.crash(&mut self.journal));
    }

    /// Does with a new link what a gateway and then a node would.
    fn greet(&mut self, link: Pipe) {
        let Some(hello) =
            link.receive().and_then(|frame| pb::ClientFrame::decode(frame.ok()?).ok()?.hello)
        else {
            return;
        };
        let Some(server) = self.servers.get_mut(&hello.server_id()) else {
            return refuse(link, pb::Goodbye::new(Reason::ServerClosed, "the server is gone"));
        };
        if !hello.resume_token.is_empty() {
            return server.visits.resume(link, &hello);
        }
        let Some(reservation) =
            server.listing.redeem(self.cluster.clock.now(), &Ticket::new(&hello.ticket))
        else {
            return refuse(link, pb::Goodbye::bad_ticket());
        };
        let player = &reservation.identity.id;
        for login in self.logins.extract_if(.., |login| login.reservation.identity.id == *player) {
            self.servers
                .get(&login.server)
                .inspect(|it| it.listing.release(self.cluster.clock.now(), &PlayerId::new(player)));
            refuse(login.link, pb::Goodbye::replaced());
        }
        if let Some(old) = self.cluster.presence.borrow().get(&PlayerId::new(player))
            && let Some((server, visit)) = self.servers.get_mut(&old.server()).zip(old.number())
        {
            server.handle(Input::Kick(visit, pb::Goodbye::replaced()));
        }
        let deadline = self.cluster.clock.elapsed() + ARRIVAL_TIME;
        self.logins.push(Login { link, server: hello.server_id(), reservation, deadline });
    }

    fn admit(&mut self) {
        let is_due = |Login { reservation, deadline, .. }: &mut Login| {
            let is_elsewhere = self
                .cluster
                .presence
                .borrow()
                .contains_key(&PlayerId::new(&reservation.identity.id));
            !is_elsewhere || self.cluster.clock.elapsed() >= *deadline
        };
        for Login { link, server, reservation, .. } in
            Vec::from_iter(self.logins.extract_if(.., is_due))
        {
            if let Some(server) = self.live(&server) {
                server.visits.begin(link, reservation);
            }
        }
    }
}
