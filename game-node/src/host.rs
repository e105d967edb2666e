//! The thread of a node's services. It is started once the game has any, and drives their host's core.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use outrigger_broker::Endpoint;
use outrigger_node_core::{
    CallKey, HostCore, HostInput, HostOutput, LoadedGame, PUBLISHER, StaffReply, StaffRequest,
    answer_fleet_call,
};
use outrigger_proto::NodeId;
use outrigger_runtime::{CallError, Machine, Reply, STACK_BYTES};
use outrigger_store::StoreHandle;
use parking_lot::Mutex;
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};
use tokio::sync::oneshot;
use tokio::task::AbortHandle;
use tokio::time::sleep;
use tonic::Status;

use crate::facilities::Facilities;
use crate::meters::ServiceMeters;
use crate::post::PostOffice;
use crate::thread::unix_time;
use crate::{topics, web};

/// The place that a log line of theirs is said to be from.
const PLACE: &str = "services";

type Replier = oneshot::Sender<Result<StaffReply, Status>>;

enum Command {
    Input(HostInput),
    Staff(StaffRequest, Replier),
}

pub struct Host {
    node: NodeId,
    facilities: Arc<Facilities>,
    /// It is unbounded, since the limits on scripts' calls and on staff's requests bound what is sent.
    commands: Mutex<Option<UnboundedSender<Command>>>,
}

struct Driver {
    core: HostCore,
    name: String,
    facilities: Arc<Facilities>,
    commands: (UnboundedSender<Command>, UnboundedReceiver<Command>),
    post: PostOffice,
    publisher: Endpoint,
    store: StoreHandle,
    repliers: HashMap<u64, Replier>,
    last_request: u64,
    open_calls: BTreeMap<CallKey, AbortHandle>,
    meters: ServiceMeters,
}

impl Host {
    pub fn new(node: NodeId, facilities: Arc<Facilities>, game: Arc<LoadedGame>) -> Self {
        let host = Self { node, facilities, commands: Mutex::default() };
        host.reload(game);
        host
    }

    pub fn reload(&self, game: Arc<LoadedGame>) {
        let commands = &mut *self.commands.lock();
        match (&commands, &self.facilities.store) {
            (Some(commands), _) => drop(commands.send(Command::Input(HostInput::Reload(game)))),
            (None, Some(store)) if !game.game.services().is_empty() => {
                *commands = self.start(game, store.handle())
            }
            (None, _) => {}
        }
    }

    pub fn promote(&self) {
        self.post(Command::Input(HostInput::Promote));
    }

    pub fn drain(&self) {
        self.post(Command::Input(HostInput::Drain));
    }

    /// Returns once other nodes can take the partitions.
    pub async fn stop(&self) {
        if let Some(commands) = self.post(Command::Input(HostInput::Stop)) {
            commands.closed().await;
        }
    }

    /// Fails with FAILED_PRECONDITION if this node runs no services.
    pub async fn ask(&self, request: StaffRequest) -> Result<StaffReply, Status> {
        let (replier, reply) = oneshot::channel();
        if self.post(Command::Staff(request, replier)).is_none() {
            return Err(Status::failed_precondition(
                "no node runs services: the game has none, or the nodes no store",
            ));
        }
        reply.await.unwrap_or_else(|_| Err(Status::unavailable("the node has stopped")))
    }

    fn post(&self, commands: Command) -> Option<UnboundedSender<Command>> {
        self.commands.lock().clone().inspect(|sender| drop(sender.send(commands)))
    }

    fn start(&self, game: Arc<LoadedGame>, store: StoreHandle) -> Option<UnboundedSender<Command>> {
        let (commands, node, facilities) =
            (mpsc::unbounded_channel(), self.node.clone(), self.facilities.clone());
        let (sender, name) = (commands.0.clone(), HostCore::name_on(&node));
        let runtime =
            tokio::runtime::Builder::new_current_thread().enable_time().event_interval(2).build();
        let thread = std::thread::Builder::new().name(PLACE.to_owned()).stack_size(STACK_BYTES);
        let drive = move |runtime: tokio::runtime::Runtime| {
            let is_canary = facilities.canary.lock().is_some();
            let driver = Driver {
                core: HostCore::new(
                    &node,
                    game,
                    is_canary,
                    Machine::real(rand::random()),
                    Instant::now(),
                ),
                post: PostOffice::new(&facilities.broker),
                publisher: facilities.broker.endpoint(PUBLISHER),
                name,
                facilities,
                commands,
                store,
                repliers: HashMap::new(),
                last_request: 0,
                open_calls: BTreeMap::new(),
                meters: ServiceMeters::new(),
            };
            runtime.block_on(tokio::task::unconstrained(driver.run()));
        };
        let started = runtime.and_then(|runtime| thread.spawn(|| drive(runtime)));
        started
            .inspect_err(|error| tracing::error!("cannot start the services: {error}"))
            .ok()
            .map(|_| sender)
    }
}

impl Driver {
    async fn run(mut self) {
        let mut timer = std::pin::pin!(sleep(Duration::ZERO));
        while let Some(deadline) = self.core.next_deadline() {
            if timer.deadline() != deadline.into() {
                timer.as_mut().reset(deadline.into());
            }
            let has_work = |cx: &mut Context| {
                let is_due = self.take_inputs(cx) || deadline <= Instant::now();
                if is_due { Poll::Ready(()) } else { timer.as_mut().poll(cx) }
            };
            std::future::poll_fn(has_work).await;
            self.core
                .run(Instant::now(), unix_time())
                .into_iter()
                .for_each(|output| self.carry_out(output));
        }
    }

    /// Returns whether there were any.
    fn take_inputs(&mut self, cx: &mut Context) -> bool {
        let mut commands = Vec::new();
        let mut has_any = self.commands.1.poll_recv_many(cx, &mut commands, usize::MAX).is_ready();
        for commands in commands {
            self.core.handle(match commands {
                Command::Input(input @ HostInput::Answer(call, _)) => {
                    self.open_calls.remove(&call);
                    input
                }
                Command::Input(input) => input,
                Command::Staff(request, replier) => {
                    self.last_request += 1;
                    self.repliers.insert(self.last_request, replier);
                    HostInput::Staff(self.last_request, request)
                }
            });
        }
        while let Poll::Ready(Some(event)) = self.store.poll_event(cx) {
            self.core.handle(HostInput::Store(event));
            has_any = true;
        }
        self.post.feed(cx, |input| self.core.handle(HostInput::Post(input))) || has_any
    }

    fn feed_back(
        &mut self,
        call: CallKey,
        reply: impl Future<Output = Result<Reply, CallError>> + Send + 'static,
    ) {
        let commands = self.commands.0.clone();
        let task = self.facilities.tokio.spawn(async move {
            let _ = commands.send(Command::Input(HostInput::Answer(call, reply.await)));
        });
        self.open_calls.insert(call, task.abort_handle());
    }

    fn carry_out(&mut self, output: HostOutput) {
        match output {
            HostOutput::Post(changes) => self.post.apply(changes),
            HostOutput::Topics(changes) => topics::publish(&self.publisher, changes.published),
            HostOutput::Store(requests) => self.store.send(requests),
            HostOutput::Ask(call, request) => {
                let gateways = self.facilities.gateways.clone();
                self.feed_back(call, async move { answer_fleet_call(&gateways, request).await });
            }
            HostOutput::Fetch(call, request) => self.feed_back(call, web::fetch(request)),
            HostOutput::Cancel(call) => {
                self.open_calls.remove(&call).iter().for_each(AbortHandle::abort)
            }
            HostOutput::Staff(number, reply) => {
                drop(self.repliers.remove(&number).map(|it| it.send(reply)))
            }
            HostOutput::Report(report) => self.facilities.report(&self.name, PLACE, report),
            HostOutput::Figures(figures) => self.meters.record(figures),
        }
    }
}
