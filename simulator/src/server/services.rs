//! Drives the core of a node's services.

use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Waker};

use outrigger_broker::{Broker, Endpoint};
use outrigger_node::{PostOffice, publish};
use outrigger_node_core::{
    CallKey, HostCore, HostInput, HostOutput, LoadedGame, PUBLISHER, answer_fleet_call,
};
use outrigger_proto::NodeId;
use outrigger_runtime::Machine;

use crate::clock::Tasks;
use crate::cluster::Cluster;
use crate::journal::Journal;
use crate::saving::{Database, Holder, Saving};

/// How many round trips to a database with no delay fit in a step.
const ROUNDS: usize = 8;

pub struct Services {
    pub core: HostCore,
    name: String,
    cluster: Rc<Cluster>,
    post: PostOffice,
    publisher: Endpoint,
    calls: Tasks<CallKey, HostInput>,
}

impl Services {
    /// It is `None` if the game has none.
    pub fn new(
        cluster: &Rc<Cluster>,
        node: &NodeId,
        game: &Arc<LoadedGame>,
        broker: &Broker,
    ) -> Option<Self> {
        (!game.game.services().is_empty()).then(|| Self {
            core: HostCore::new(
                node,
                game.clone(),
                false,
                Machine::simulated(cluster.random() as i32),
                cluster.clock.now(),
            ),
            name: HostCore::name_on(node),
            cluster: cluster.clone(),
            post: PostOffice::new(broker),
            publisher: broker.endpoint(PUBLISHER),
            calls: Tasks::new(),
        })
    }

    /// Returns whether it goes on.
    pub fn step(
        &mut self,
        journal: &mut Journal,
        saving: &mut Saving,
        database: &mut Database,
    ) -> bool {
        let (cluster, elapsed) = (self.cluster.clone(), self.cluster.clock.elapsed());
        self.calls.poll().into_iter().for_each(|answer| self.core.handle(answer));
        self.post.feed(&Context::from_waker(Waker::noop()), |input| {
            self.core.handle(HostInput::Post(input))
        });
        for round in 0..ROUNDS {
            let events = saving.take_for_services(database, elapsed);
            if round > 0 && events.is_empty() {
                break;
            }
            events.into_iter().for_each(|event| self.core.handle(HostInput::Store(event)));
            for output in self.core.run(cluster.clock.now(), cluster.clock.unix()) {
                match output {
                    HostOutput::Post(changes) => self.post.apply(changes),
                    HostOutput::Topics(changes) => publish(&self.publisher, changes.published),
                    HostOutput::Store(requests) => {
                        saving.request(Holder::Services, requests, elapsed)
                    }
                    HostOutput::Ask(call, request) => {
                        let cluster = cluster.clone();
                        self.calls.spawn(call, async move {
                            HostInput::Answer(call, answer_fleet_call(&*cluster, request).await)
                        });
                    }
                    HostOutput::Fetch(call, request) => {
                        let cluster = cluster.clone();
                        self.calls.spawn(call, async move {
                            HostInput::Answer(
                                call,
                                cluster.web.fetch(&cluster.clock, request).await,
                            )
                        });
                    }
                    HostOutput::Report(report) => journal.record(&self.name, report),
                    HostOutput::Cancel(call) => self.calls.cancel(call),
                    HostOutput::Staff(..) | HostOutput::Figures(_) => {}
                }
            }
            if self.core.next_deadline().is_none() {
                saving.close(Holder::Services, elapsed);
                return false;
            }
        }
        true
    }
}
