//! Keeps the view fresh, and calls nodes.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use outrigger_broker::{Directory, Shelf};
use outrigger_proto::{self as pb, NodeId, ServerId, node_client::NodeClient};
use outrigger_transport::{Authorized, Secret, Url, failure_of};
use parking_lot::Mutex;
use prost::Message;
use tokio::time::{sleep, timeout};
use tonic::{Code, Response, Status};

use crate::seating::Nodes;
use crate::view::{LEASE, View};

const REFRESH_INTERVAL: Duration = Duration::from_millis(500);
/// How long a request waits for a fresher view, if the directory is slow.
const REFRESH_WAIT: Duration = Duration::from_millis(300);
const NODE_TIME: Duration = Duration::from_secs(2);

pub struct Router {
    pub view: Mutex<View>,
    pub directory: Arc<dyn Directory>,
    pub secret: Secret,
    channels: Mutex<HashMap<NodeId, Authorized>>,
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

    /// Callers that arrive during a reading share the next one.
    async fn refresh(&self) {
        let asked = Instant::now();
        let mut refreshed = self.refreshed.lock().await;
        if *refreshed > asked {
            return;
        }
        let began = Instant::now();
        let leases = self.directory.leases(Shelf::Reports, &[]).await;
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
    pub async fn locate(&self, node_id: &NodeId) -> Option<Url> {
        let find = || self.view.lock().address(node_id).and_then(|url| url.parse().ok());
        if find().is_none() {
            self.catch_up().await;
        }
        find()
    }

    /// Asks every node at once. Gives each one's report, oldest node first, and its answer if it gave one.
    pub async fn overviews(
        &self,
        request: pb::OverviewRequest,
    ) -> Vec<(pb::NodeReport, Option<pb::NodeOverview>)> {
        let mut reports = Vec::from_iter(self.view.lock().nodes().map(|it| it.report.clone()));
        reports.retain(|report| !(report.draining && report.servers.is_empty()));
        reports.sort_by_key(|report| report.started);
        let ask = |node: NodeClient<_>| async {
            node.max_decoding_message_size(usize::MAX).overview(request.clone()).await
        };
        let answers = reports.into_iter().map(|report| async move {
            let answer = self.call(&report.id(), ask).await.ok();
            (report, answer)
        });
        futures_util::future::join_all(answers).await
    }

    /// Calls a node. What goes wrong on the way is told without addresses, since players may read it.
    pub async fn call<T, F: Future<Output = Result<Response<T>, Status>>>(
        &self,
        node_id: &NodeId,
        call: impl FnOnce(NodeClient<Authorized>) -> F,
    ) -> Result<T, Status> {
        self.call_lasting(Duration::ZERO, node_id, call).await
    }

    /// As [`Router::call`], for one that is meant to take `time`.
    pub async fn call_lasting<T, F: Future<Output = Result<Response<T>, Status>>>(
        &self,
        time: Duration,
        node_id: &NodeId,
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
                self.channels.lock().insert(node_id.clone(), channel.clone());
                match timeout(time + NODE_TIME, call(NodeClient::new(channel))).await {
                    Ok(Ok(response)) => return Ok(response.into_inner()),
                    Ok(Err(status)) if is_nodes_own(&status) => return Err(status),
                    Ok(Err(status)) => failure_of(&status).unwrap_or_else(|| status.to_string()),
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
}

impl Nodes for Router {
    fn view(&self) -> &Mutex<View> {
        &self.view
    }

    fn now(&self) -> Instant {
        Instant::now()
    }

    async fn catch_up(&self) {
        let _ = timeout(REFRESH_WAIT, self.refresh()).await;
    }

    async fn reserve(
        &self,
        node: &NodeId,
        request: pb::ReserveRequest,
    ) -> Result<pb::ReserveResponse, Status> {
        self.call(node, |mut node| async move { node.reserve(request).await }).await
    }

    async fn open(
        &self,
        node: &NodeId,
        request: pb::OpenRequest,
    ) -> Result<pb::ServerInfo, Status> {
        self.call(node, |mut node| async move { node.open(request).await }).await
    }

    async fn start(&self, server: &ServerId) -> Result<pb::ServerInfo, Status> {
        let request = pb::StartRequest { server_id: server.to_string() };
        self.call(&server.node(), |mut node| async move { node.start(request).await }).await
    }
}

fn is_nodes_own(status: &Status) -> bool {
    let codes = [
        Code::NotFound,
        Code::PermissionDenied,
        Code::ResourceExhausted,
        Code::FailedPrecondition,
        Code::Aborted,
        Code::AlreadyExists,
        Code::Unavailable,
    ];
    codes.contains(&status.code()) && failure_of(status).is_none()
}
