//! Asks the nodes that `placement` chooses, until one has seats or opens a server.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use outrigger_proto::{self as pb, server_info::State};
use tonic::{Code, Status};

use crate::placement::{self, Prospect, Target, Want};
use crate::router::Router;
use crate::view::View;

/// How many nodes or servers that look full are asked all the same.
const LONG_SHOTS: usize = 4;
/// How long seats on a server that is starting are waited for.
const START_TIME: Duration = Duration::from_secs(5);

impl Router {
    /// Finds seats for a party, on the server that the request names or on one that `want` allows.
    pub async fn seat(
        &self,
        request: pb::ReserveRequest,
        mut want: Want,
    ) -> Result<Vec<pb::JoinResponse>, Status> {
        if !request.server_id.is_empty() {
            self.check(|view| match view.node(pb::node_of(&request.server_id)) {
                Some(_) => Ok(()),
                None if view.nodes().next().is_none() => {
                    Err(Status::unavailable("no node is taking players"))
                }
                None => {
                    Err(Status::not_found(format!("there is no server {:?}", request.server_id)))
                }
            })
            .await?;
            return self.reserve(Target::Server(request.server_id.clone()), request).await;
        }
        self.check(|view| placement::check_place(view, &want.place, true)).await?;
        let (mut tried, mut long_shots, mut failure) = (HashSet::new(), 0, None);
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
                Err(status) => failure = worse(failure, status),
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

    /// Has a private server set aside on the least loaded node that will.
    pub async fn open(&self, request: pb::OpenRequest) -> Result<pb::ServerInfo, Status> {
        self.check(|view| placement::check_place(view, &request.place, false)).await?;
        let (hosts, mut failure) = (placement::hosts(&self.view.lock(), &request.place), None);
        for node_id in hosts.iter().take(LONG_SHOTS) {
            match self
                .call(node_id, |mut node| {
                    let request = request.clone();
                    async move { node.open(request).await }
                })
                .await
            {
                Ok(server) => {
                    self.view.lock().update(server.clone());
                    return Ok(server);
                }
                Err(status) => failure = worse(failure, status),
            }
        }
        Err(failure.unwrap_or_else(|| Status::unavailable("no node is taking players")))
    }

    /// As `Node.Start`.
    pub async fn start(&self, request: pb::StartRequest) -> Result<pb::ServerInfo, Status> {
        let node_id = pb::node_of(&request.server_id).to_owned();
        let server =
            self.call(&node_id, |mut node| async move { node.start(request).await }).await?;
        // That it is still starting says less than the node's reports do.
        if server.state() == State::Open {
            self.view.lock().update(server.clone());
        }
        Ok(server)
    }

    async fn await_open(&self, mut server: pb::ServerInfo) -> Result<(), Status> {
        self.view.lock().update(server.clone());
        let began = Instant::now();
        while server.state() == State::Starting {
            if began.elapsed() >= START_TIME {
                return Err(Status::deadline_exceeded("the server is still starting"));
            }
            server = self.start(pb::StartRequest { server_id: server.server_id }).await?;
        }
        Ok(())
    }

    /// Fails only if the check also fails on a fresh view.
    async fn check(&self, check: impl Fn(&View) -> Result<(), Status>) -> Result<(), Status> {
        if check(&self.view.lock()).is_ok() {
            return Ok(());
        }
        self.catch_up().await;
        check(&self.view.lock())
    }

    fn choose(&self, want: &Want, tried: &HashSet<Target>) -> Option<(Target, Prospect)> {
        let mut view = self.view.lock();
        let choice = placement::choose(&view, want, tried)?;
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
            Target::Server(server_id) => {
                request.server_id = server_id;
                pb::node_of(&request.server_id).to_owned()
            }
        };
        let response =
            self.call(&node_id, |mut node| async move { node.reserve(request).await }).await?;
        self.await_open(response.server.unwrap_or_default()).await?;
        let url =
            self.view.lock().node(&node_id).map(|it| it.public_url.clone()).unwrap_or_default();
        let seat = |ticket: String| pb::JoinResponse {
            server_id: pb::server_of(&ticket).to_owned(),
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
