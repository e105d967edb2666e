//! Keeps the view fresh, and asks nodes for what a request needs until one has it.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use outrigger_broker::Directory;
use outrigger_proto::{self as pb, node_client::NodeClient};
use outrigger_transport::{Authorized, Secret, Url};
use parking_lot::Mutex;
use prost::Message;
use tokio::time::{sleep, timeout};
use tonic::{Code, Response, Status};

use crate::placement::{self, Prospect, Target, Want};
use crate::view::{LEASE, View};

const REFRESH_INTERVAL: Duration = Duration::from_millis(500);
/// How long a request waits for a fresher view, if the directory is slow.
const REFRESH_WAIT: Duration = Duration::from_millis(300);
const NODE_TIME: Duration = Duration::from_secs(2);
/// How many nodes or servers that look full are asked all the same.
const LONG_SHOTS: usize = 4;

pub struct Router {
    pub view: Mutex<View>,
    pub directory: Arc<dyn Directory>,
    pub secret: Secret,
    /// By node id.
    channels: Mutex<HashMap<String, Authorized>>,
    /// When the last reading of the directory began.
    refreshed: tokio::sync::Mutex<Instant>,
    /// When the view was or will be complete: at the first reading, or once any node would have reported.
    complete_at: Mutex<Instant>,
}

impl Router {
    pub fn new(directory: Arc<dyn Directory>, secret: Secret) -> Self {
        let (view, channels, now) = (Mutex::default(), Mutex::default(), Instant::now());
        Self {
            view,
            directory,
            secret,
            channels,
            refreshed: now.into(),
            complete_at: (now + LEASE).into(),
        }
    }

    pub async fn keep_fresh(self: Arc<Self>) {
        let read_directory = async {
            loop {
                self.refresh().await;
                sleep(REFRESH_INTERVAL).await;
            }
        };
        tokio::join!(read_directory, self.ask_quiet_nodes());
    }

    async fn ask_quiet_nodes(self: &Arc<Self>) {
        loop {
            sleep(REFRESH_INTERVAL / 2).await;
            let mut view = self.view.lock();
            view.expire(Instant::now());
            self.channels.lock().retain(|node_id, _| view.address(node_id).is_some());
            for node_id in view.take_quiet(Instant::now()) {
                let router = self.clone();
                tokio::spawn(async move {
                    let described = router.call(&node_id, |mut node| async move {
                        node.describe(pb::DescribeRequest {}).await
                    });
                    if let Ok(report) = described.await {
                        router.view.lock().learn(report, Instant::now() + LEASE);
                    }
                });
            }
        }
    }

    /// Whether the view has had the chance to learn of every node.
    pub fn is_complete(&self) -> bool {
        Instant::now() >= *self.complete_at.lock()
    }

    /// Brings the view up to this moment, unless that takes long.
    pub async fn catch_up(&self) {
        let _ = timeout(REFRESH_WAIT, self.refresh()).await;
    }

    /// Callers that arrive during a reading share the next one.
    async fn refresh(&self) {
        let asked = Instant::now();
        let mut refreshed = self.refreshed.lock().await;
        if *refreshed > asked {
            return;
        }
        let began = Instant::now();
        let leases = self.directory.leases().await;
        *refreshed = began;
        let Ok(leases) = leases else { return };
        *self.complete_at.lock() = began;
        let mut view = self.view.lock();
        for lease in leases {
            if let Ok(report) = Message::decode(lease.value) {
                view.learn(report, began + lease.time_left);
            }
        }
    }

    /// Where a node's admin port is, if the node is in the fleet or lately was.
    pub async fn locate(&self, node_id: &str) -> Option<Url> {
        let find = || self.view.lock().address(node_id).and_then(|url| url.parse().ok());
        if find().is_none() {
            self.catch_up().await;
        }
        find()
    }

    /// Calls a node. What goes wrong on the way is told without addresses, since players may read it.
    pub async fn call<T, F: Future<Output = Result<Response<T>, Status>>>(
        &self,
        node_id: &str,
        call: impl FnOnce(NodeClient<Authorized>) -> F,
    ) -> Result<T, Status> {
        let url = self
            .locate(node_id)
            .await
            .ok_or_else(|| Status::not_found("there is no such server or node"))?;
        let cached = self.channels.lock().get(node_id).cloned();
        let channel = cached.map_or_else(|| url.channel().map(|it| self.secret.authorize(it)), Ok);
        let why = match channel {
            Ok(channel) => {
                self.channels.lock().insert(node_id.to_owned(), channel.clone());
                match timeout(NODE_TIME, call(NodeClient::new(channel))).await {
                    Ok(Ok(response)) => return Ok(response.into_inner()),
                    Ok(Err(status)) if is_nodes_own(&status) => return Err(status),
                    Ok(Err(status)) => outrigger_transport::explain(
                        std::error::Error::source(&status).unwrap_or(&status),
                    ),
                    Err(_) => "it does not answer".to_owned(),
                }
            }
            Err(error) => error.to_string(),
        };
        if self.view.lock().suspect(node_id) {
            tracing::warn!("cannot reach the node {node_id} at {url}: {why}");
        }
        Err(Status::unavailable("the server cannot be reached"))
    }

    /// Finds seats for a party, on the server that the request names or on one that `want` allows.
    pub async fn seat(
        &self,
        request: pb::ReserveRequest,
        want: Want,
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
                Err(status) => failure = worse(failure, status),
            }
        }
        Err(match failure.map(|status: Status| status.code()) {
            None if !want.filter.is_empty() => Status::not_found("no server matches the filter"),
            Some(Code::ResourceExhausted) => Status::resource_exhausted("every server is full"),
            _ => Status::unavailable("no server can be reached"),
        })
    }

    /// Opens a private server on the least loaded node that will.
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
        let mut view = self.view.lock();
        let url = view.node(&node_id).map(|node| node.public_url.clone()).unwrap_or_default();
        response.server.into_iter().for_each(|server| view.update(server));
        let seat = |ticket: String| pb::JoinResponse {
            server_id: pb::server_of(&ticket).to_owned(),
            url: url.clone(),
            ticket,
        };
        Ok(response.tickets.into_iter().map(seat).collect())
    }
}

fn is_nodes_own(status: &Status) -> bool {
    let codes =
        [Code::NotFound, Code::PermissionDenied, Code::ResourceExhausted, Code::Unavailable];
    codes.contains(&status.code()) && std::error::Error::source(status).is_none()
}

/// "Full" is the answer if any node said so, since trying again at once would not help.
fn worse(so_far: Option<Status>, new: Status) -> Option<Status> {
    so_far.filter(|status| status.code() == Code::ResourceExhausted).or(Some(new))
}
