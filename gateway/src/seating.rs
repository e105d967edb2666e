//! Asks the nodes that `placement` chooses, until one has seats or opens a server.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use outrigger_proto::{self as pb, NodeId, ServerId, Ticket, server_info::State};
use parking_lot::Mutex;
use serde_json::{Map, Value};
use tonic::{Code, Status};

use crate::placement::{self, Prospect, Want};
use crate::view::{Target, View};

/// How many nodes or servers that look full are asked all the same.
const LONG_SHOTS: usize = 4;
/// Once so many servers have failed to start for one party, no more are opened for it.
const FAILED_STARTS: usize = 3;
/// How long seats on a server that is starting are waited for.
const START_TIME: Duration = Duration::from_secs(5);

/// The fleet's nodes, as a gateway reaches them. The calls are those of the `Node` service.
pub trait Nodes {
    fn view(&self) -> &Mutex<View>;

    fn now(&self) -> Instant;

    /// Brings the view up to this moment, unless that takes long.
    fn catch_up(&self) -> impl Future<Output = ()>;

    fn reserve(
        &self,
        node: &NodeId,
        request: pb::ReserveRequest,
    ) -> impl Future<Output = Result<pb::ReserveResponse, Status>>;

    fn open(
        &self,
        node: &NodeId,
        request: pb::OpenRequest,
    ) -> impl Future<Output = Result<pb::ServerInfo, Status>>;

    fn start(&self, server: &ServerId) -> impl Future<Output = Result<pb::ServerInfo, Status>>;
}

pub struct Seating<'a, N>(pub &'a N);

impl<N: Nodes> Seating<'_, N> {
    /// Finds a seat for a player who asks for one. Only servers whose info matches `filter` will do.
    pub async fn join(
        &self,
        request: pb::ReserveRequest,
        filter: Map<String, Value>,
    ) -> Result<pb::JoinResponse, Status> {
        let canary = |player: &pb::Identity| {
            self.0.view().lock().versions().canary_for(&player.id).map(str::to_owned)
        };
        let version = request.party.first().and_then(canary).unwrap_or_default();
        let want =
            Want { place: request.place.clone(), seats: 1, filter, version, ..Want::default() };
        let is_particular = !request.server_id.is_empty();
        let for_players = |status: Status| match status.code() {
            Code::Aborted if is_particular => Status::failed_precondition(status.message()),
            Code::Aborted | Code::DeadlineExceeded | Code::AlreadyExists => {
                Status::unavailable(status.message())
            }
            _ => status,
        };
        (self.seat(request, want).await.map_err(for_players)?.pop())
            .ok_or_else(|| Status::unavailable("the node gave no ticket"))
    }

    /// As `Membership.Transfer`.
    pub async fn transfer(
        &self,
        request: pb::TransferRequest,
    ) -> Result<Vec<pb::JoinResponse>, Status> {
        let pb::TransferRequest { seats, draining, mut game_version, node_is_leaving } = request;
        if node_is_leaving && self.0.view().lock().versions().canary(&game_version).is_none() {
            game_version.clear();
        }
        let seats = seats.unwrap_or_default();
        let seat_in = |place: &str| {
            let want = Want {
                place: place.to_owned(),
                seats: seats.party.len() as u32,
                avoid_server: ServerId::new(&seats.from_server_id),
                newest_first: draining,
                version: game_version.clone(),
                ..Want::default()
            };
            self.seat(pb::ReserveRequest { place: place.to_owned(), ..seats.clone() }, want)
        };
        let is_gone = |status: &Status| match status.code() {
            Code::NotFound | Code::PermissionDenied => true,
            // A larger party is first split up.
            Code::ResourceExhausted => {
                seats.party.len() == 1 && placement::is_lacking(&self.0.view().lock(), &seats.place)
            }
            _ => false,
        };
        match seat_in(&seats.place).await {
            // An update has removed the place or made it private, and no old node has room.
            Err(status) if draining && is_gone(&status) => seat_in(pb::MAIN_PLACE).await,
            seats => seats,
        }
    }

    /// Finds seats for a party, on the server that the request names or on one that `want` allows.
    async fn seat(
        &self,
        request: pb::ReserveRequest,
        mut want: Want,
    ) -> Result<Vec<pb::JoinResponse>, Status> {
        if !request.server_id.is_empty() {
            let server = ServerId::new(&request.server_id);
            self.check(|view| match view.node(&server.node()) {
                Some(_) => Ok(()),
                None if view.nodes().next().is_none() => {
                    Err(Status::unavailable("no node is taking players"))
                }
                None => {
                    Err(Status::not_found(format!("there is no server {:?}", request.server_id)))
                }
            })
            .await?;
            return self.reserve(Target::Server(server), request).await;
        }
        self.check(|view| placement::check_place(view, &want.place, true)).await?;
        let (mut tried, mut long_shots, mut failed_starts, mut failure) =
            (HashSet::new(), 0, 0, None);
        while let Some((target, prospect)) =
            self.choose(&want, &tried).filter(|_| long_shots < LONG_SHOTS)
        {
            long_shots += usize::from(prospect == Prospect::LooksFull);
            tried.insert(target.clone());
            match self.reserve(target, request.clone()).await {
                Ok(seats) => return Ok(seats),
                Err(status) if status.code() == Code::AlreadyExists => return Err(status),
                // Opening yet more servers for the same players would not help.
                Err(status) if status.code() == Code::DeadlineExceeded => {
                    (want.only_open, failure) = (true, Some(status));
                }
                Err(status) => {
                    failed_starts += usize::from(status.code() == Code::Aborted);
                    want.only_open |= failed_starts >= FAILED_STARTS;
                    failure = worse(failure, status);
                }
            }
        }
        Err(match failure.map(|status: Status| status.code()) {
            None if !want.filter.is_empty() => Status::not_found("no server matches the filter"),
            Some(Code::ResourceExhausted) => Status::resource_exhausted("every server is full"),
            _ if want.only_open => Status::deadline_exceeded("the server is still starting"),
            Some(Code::Aborted) => Status::aborted("no server's scripts would start"),
            _ => Status::unavailable("no server can be reached"),
        })
    }

    /// Has a private server set aside on the first of [`placement::hosts`] that will.
    pub async fn open(&self, request: pb::OpenRequest) -> Result<pb::ServerInfo, Status> {
        self.check(|view| placement::check_place(view, &request.place, false)).await?;
        let (hosts, mut failure) =
            (placement::hosts(&self.0.view().lock(), &request.place, &request.game_version), None);
        for node_id in hosts.iter().take(LONG_SHOTS) {
            match self.0.open(node_id, request.clone()).await {
                Ok(server) => {
                    self.0.view().lock().update(server.clone());
                    return Ok(server);
                }
                Err(status) => failure = worse(failure, status),
            }
        }
        Err(failure.unwrap_or_else(|| Status::unavailable("no node is taking players")))
    }

    /// As `Node.Start`.
    pub async fn start(&self, server: &ServerId) -> Result<pb::ServerInfo, Status> {
        let server = self.0.start(server).await?;
        // That it is still starting says less than the node's reports do.
        if server.state() == State::Open {
            self.0.view().lock().update(server.clone());
        }
        Ok(server)
    }

    async fn await_open(&self, mut server: pb::ServerInfo) -> Result<(), Status> {
        self.0.view().lock().update(server.clone());
        let began = self.0.now();
        while server.state() == State::Starting {
            if self.0.now() - began >= START_TIME {
                return Err(Status::deadline_exceeded("the server is still starting"));
            }
            server = self.start(&server.id()).await?;
        }
        Ok(())
    }

    /// Fails only if the check also fails on a fresh view.
    async fn check(&self, check: impl Fn(&View) -> Result<(), Status>) -> Result<(), Status> {
        if check(&self.0.view().lock()).is_ok() {
            return Ok(());
        }
        self.0.catch_up().await;
        check(&self.0.view().lock())
    }

    fn choose(&self, want: &Want, tried: &HashSet<Target>) -> Option<(Target, Prospect)> {
        let mut view = self.0.view().lock();
        let choice = placement::choose(&mut view, want, tried)?;
        if choice.1 != Prospect::LooksFull {
            view.expect(&choice.0, want.seats);
        }
        Some(choice)
    }

    async fn reserve(
        &self,
        target: Target,
        mut request: pb::ReserveRequest,
    ) -> Result<Vec<pb::JoinResponse>, Status> {
        let node_id = match target {
            Target::Node(node_id) => node_id,
            Target::Server(server) => {
                request.server_id = server.to_string();
                server.node()
            }
        };
        let response = self.0.reserve(&node_id, request).await?;
        self.await_open(response.server.unwrap_or_default()).await?;
        let url =
            self.0.view().lock().node(&node_id).map(|it| it.public_url.clone()).unwrap_or_default();
        let seat = |ticket: String| pb::JoinResponse {
            server_id: Ticket::new(&ticket).server().to_string(),
            url: url.clone(),
            ticket,
        };
        Ok(response.tickets.into_iter().map(seat).collect())
    }
}

/// "Full" is the answer if any node said so, since trying again at once would not help. A
/// server that would not start is news too.
fn worse(so_far: Option<Status>, new: Status) -> Option<Status> {
    so_far
        .filter(|status| matches!(status.code(), Code::ResourceExhausted | Code::Aborted))
        .or(Some(new))
}
