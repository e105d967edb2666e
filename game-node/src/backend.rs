//! Drives the core of backends' requests, as a task that starts with the first of them.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use outrigger_node_core::{BackendCore, BackendOutput, answer_fleet_call};
use outrigger_proto::{self as pb, NodeId};
use outrigger_runtime::{CallError, FleetRequest, Reply};
use tokio::sync::mpsc::{self, Receiver, Sender};
use tokio::sync::oneshot;
use tokio::task::JoinSet;
use tokio::time::timeout_at;
use tonic::Status;

use crate::facilities::Facilities;
use crate::post::PostOffice;

const MAX_OPEN: usize = 4096;
const IDLE_TIME: Duration = Duration::from_secs(3600);

type Replier = oneshot::Sender<Result<pb::RequestResponse, Status>>;

#[derive(Default)]
pub struct BackendRequests(OnceLock<Sender<(pb::RequestRequest, Replier)>>);

struct Driver {
    core: BackendCore,
    facilities: Arc<Facilities>,
    post: PostOffice,
    requests: Receiver<(pb::RequestRequest, Replier)>,
    locations: JoinSet<(u64, Result<Reply, CallError>)>,
    repliers: HashMap<u64, Replier>,
    last_request: u64,
}

impl BackendRequests {
    pub async fn make(
        &self,
        node: &NodeId,
        facilities: &Arc<Facilities>,
        request: pb::RequestRequest,
    ) -> Result<pb::RequestResponse, Status> {
        let start = || {
            let (sender, requests) = mpsc::channel(MAX_OPEN);
            let driver = Driver {
                core: BackendCore::new(node),
                facilities: facilities.clone(),
                post: PostOffice::new(&facilities.broker),
                requests,
                locations: JoinSet::new(),
                repliers: HashMap::new(),
                last_request: 0,
            };
            tokio::spawn(driver.run());
            sender
        };
        let (replier, reply) = oneshot::channel();
        self.0.get_or_init(start).try_send((request, replier)).map_err(|_| busy())?;
        reply.await.unwrap_or_else(|_| Err(Status::unavailable("the node has stopped")))
    }
}

impl Driver {
    async fn run(mut self) {
        while !self.requests.is_closed() {
            self.core.run(Instant::now()).into_iter().for_each(|output| self.carry_out(output));
            let deadline = self.core.next_deadline().unwrap_or(Instant::now() + IDLE_TIME);
            let _ =
                timeout_at(deadline.into(), std::future::poll_fn(|cx| self.take_inputs(cx))).await;
        }
    }

    /// It is ready if there were any.
    fn take_inputs(&mut self, cx: &mut Context) -> Poll<()> {
        let (now, mut requests) = (Instant::now(), Vec::new());
        let mut has_any = self.post.feed(cx, |input| self.core.hear_post(input, now));
        has_any |= self.requests.poll_recv_many(cx, &mut requests, MAX_OPEN).is_ready();
        for (request, replier) in requests {
            self.last_request += 1;
            let begun = match self.repliers.len() {
                MAX_OPEN => Err(busy()),
                _ => self.core.begin(self.last_request, request, now),
            };
            match begun {
                Ok(()) => drop(self.repliers.insert(self.last_request, replier)),
                Err(refusal) => drop(replier.send(Err(refusal))),
            }
        }
        while let Poll::Ready(Some(Ok((number, reply)))) = self.locations.poll_join_next(cx) {
            self.core.hear_location(number, reply, now);
            has_any = true;
        }
        if has_any { Poll::Ready(()) } else { Poll::Pending }
    }

    fn carry_out(&mut self, output: BackendOutput) {
        match output {
            BackendOutput::Post(changes) => self.post.apply(changes),
            BackendOutput::Locate(number, to) => {
                let gateways = self.facilities.gateways.clone();
                self.locations.spawn(async move {
                    (number, answer_fleet_call(&gateways, FleetRequest::Locate(to)).await)
                });
            }
            BackendOutput::Ended(number, result) => {
                drop(self.repliers.remove(&number).map(|it| it.send(result)))
            }
        }
    }
}

fn busy() -> Status {
    Status::resource_exhausted(format!("busy: the node has {MAX_OPEN} such requests under way"))
}
