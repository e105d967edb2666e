//! Calls nodes, and asks those of which there is no news.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use outrigger_broker::Directory;
use outrigger_proto::{self as pb, NodeId, ServerId, node_client::NodeClient};
use outrigger_transport::{Authorized, Secret, Url, failure_of};
use parking_lot::Mutex;
use tokio::time::{sleep, timeout};
use tonic::{Code, Response, Status};

use crate::members::Members;
use crate::seating::Nodes;
use crate::view::{Known, LEASE, View};

const ASK_INTERVAL: Duration = Duration::from_millis(250);
const NODES_TRIED: usize = 3;
const NODE_TIME: Duration = Duration::from_secs(2);

pub struct Router {
    pub members: Members,
    pub secret: Secret,
    channels: Mutex<HashMap<NodeId, Authorized>>,
}

impl Router {
    pub fn new(directory: Arc<dyn Directory>, secret: Secret) -> Self {
        Self { members: Members::new(directory), secret, channels: Mutex::default() }
    }

    pub async fn keep_fresh(self: Arc<Self>) {
        tokio::join!(self.members.keep_in_step(), self.ask_quiet_nodes());
    }

    async fn ask_quiet_nodes(self: &Arc<Self>) {
        loop {
            sleep(ASK_INTERVAL).await;
            let mut view = self.members.view.lock();
            view.expire(Instant::now());
            self.channels.lock().retain(|node_id, _| view.address(node_id).is_some());
            for node_id in view.take_quiet(Instant::now()) {
                let router = self.clone();
                tokio::spawn(async move {
                    let described = router.call(&node_id, |mut node| async move {
                        node.describe(pb::DescribeRequest {}).await
                    });
                    if let Ok(report) = described.await {
                        router.members.view.lock().learn(report, Instant::now() + LEASE);
                    }
                });
            }
        }
    }

    /// Where a node's admin port is, if the node is in the fleet or lately was.
    pub async fn locate(&self, node_id: &NodeId) -> Option<Url> {
        let find = || self.members.view.lock().address(node_id).and_then(|url| url.parse().ok());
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
        let mut reports =
            Vec::from_iter(self.members.view.lock().nodes().map(|it| it.report.clone()));
        reports.retain(|report| !report.has_drained());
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

    /// Calls whichever node can answer for the whole fleet, and then another if that one fails. So the call
    /// must be safe to repeat. Nodes that are staying come first, then those that are no canary, and then
    /// the newest. It fails with UNAVAILABLE if any of them may have acted.
    pub async fn call_any<T, F: Future<Output = Result<Response<T>, Status>>>(
        &self,
        time: Duration,
        call: impl Fn(NodeClient<Authorized>) -> F,
    ) -> Result<T, Status> {
        let order = |Known { suspect, report, .. }: &Known| {
            (
                (*suspect, report.draining, report.canary.is_some(), Reverse(report.started)),
                report.id(),
            )
        };
        let is_running = |it: &&Known| !it.report.has_drained();
        let mut nodes =
            Vec::from_iter(self.members.view.lock().nodes().filter(is_running).map(order));
        nodes.sort();
        let (mut doubt, mut refusal) = (None, Status::unavailable("no node is running"));
        for (_, node) in nodes.iter().take(NODES_TRIED) {
            let call = |node: NodeClient<_>| call(node.max_decoding_message_size(usize::MAX));
            match self.call_lasting(time, node, call).await {
                Ok(answer) => return Ok(answer),
                Err(status) if status.code() == Code::Unavailable => doubt = Some(status),
                Err(status) if status.code() == Code::FailedPrecondition => refusal = status,
                Err(status) => return Err(doubt.unwrap_or(status)),
            }
        }
        Err(doubt.unwrap_or(refusal))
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
        if self.members.view.lock().suspect(node_id) {
            tracing::warn!("cannot reach the node {node_id} at {url}: {why}");
        }
        Err(Status::unavailable("the server cannot be reached"))
    }
}

impl Nodes for Router {
    fn view(&self) -> &Mutex<View> {
        &self.members.view
    }

    fn now(&self) -> Instant {
        Instant::now()
    }

    async fn catch_up(&self) {
        self.members.catch_up().await;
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
        Code::InvalidArgument,
        Code::DeadlineExceeded,
    ];
    codes.contains(&status.code()) && failure_of(status).is_none()
}
