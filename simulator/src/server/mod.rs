//! Drives one server's core, with the broker, the keeper and the services that its node would have.

mod services;
mod visits;

use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Waker};
use std::time::Duration;

use outrigger_broker::Broker;
use outrigger_gateway::Seating;
use outrigger_node::{PostOffice, Topics};
use outrigger_node_core::{
    CLOSING_TIME, CallKey, HostInput, Input, Launch, Listing, Output, ServerCore, ServerOptions,
    answer_fleet_call,
};
use outrigger_proto::server_info::State;
use outrigger_runtime::{CallId, Machine, Snippet};
use outrigger_store_core::KeeperId;

use outrigger_broker::FLUSH_TIME;
use outrigger_store_core::SAVING_TIME;

use crate::clock::Tasks;
use crate::cluster::Cluster;
use crate::journal::Journal;
use crate::saving::{Database, Holder, Saving};
use services::Services;
pub use visits::{Visits, refuse};

/// Dropping it is a crash.
pub struct Server {
    pub listing: Arc<Listing>,
    pub broker: Broker,
    pub visits: Visits,
    /// Whether its scripts are ending for a reload.
    pub is_reloading: bool,
    /// Until then, nothing on its node runs.
    pub paused_until: Duration,
    cluster: Rc<Cluster>,
    core: ServerCore,
    topics: Topics,
    post: PostOffice,
    services: Option<Services>,
    saving: Saving,
    calls: Tasks<Option<CallKey>, Input>,
    snippets: Vec<CallId>,
    is_draining: bool,
    /// When its scripts ended, and when the store last answered after that.
    ended: Option<(Duration, Duration)>,
}

impl Server {
    pub fn new(cluster: Rc<Cluster>, Launch { listing, game }: Launch, broker: Broker) -> Self {
        let machine = Machine::simulated(cluster.random() as i32);
        let options =
            ServerOptions { in_fleet: true, shares_errors: false, has_store: true, machine };
        Self {
            core: ServerCore::new(
                listing.clone(),
                &game,
                options,
                cluster.clock.now(),
                cluster.clock.unix(),
            ),
            topics: Topics::new(&broker, &listing.id),
            post: PostOffice::new(&broker),
            services: Services::new(&cluster, &listing.id.node(), &game, &broker),
            paused_until: Duration::ZERO,
            saving: Saving::new(KeeperId(cluster.random() as i64)),
            visits: Visits::new(cluster.clone(), listing.clone()),
            calls: Tasks::new(),
            snippets: Vec::new(),
            is_reloading: false,
            is_draining: false,
            ended: None,
            listing,
            broker,
            cluster,
        }
    }

    pub fn handle(&mut self, input: Input) {
        match &input {
            Input::Snippet(Snippet { call, .. }) => self.snippets.push(*call),
            Input::Drain(_) => {
                self.is_draining = true;
                self.tell_services(HostInput::Drain);
            }
            Input::Reload(game) => {
                self.tell_services(HostInput::Reload(game.clone()));
                if self.services.is_none() && self.ended.is_none() {
                    self.services =
                        Services::new(&self.cluster, &self.listing.id.node(), game, &self.broker);
                }
                let is_closing =
                    self.listing.describe(self.cluster.clock.now()).state() == State::Draining;
                self.is_reloading |= !is_closing && game.places.contains_key(&self.listing.place);
            }
            _ => {}
        }
        self.core.handle(input, self.cluster.clock.now());
    }

    /// Whether it has ended, saved everything and seen off its players. A drain also sends what is published.
    pub fn is_finished(&self) -> bool {
        self.has_saved()
            && self.visits.is_empty()
            && (!self.is_draining || self.broker.is_flushed())
    }

    /// What a draining node would by now have given up on, and lost.
    pub fn given_up(&self) -> Option<String> {
        let ((ended, answered), now) =
            (self.ended.filter(|_| self.is_draining)?, self.cluster.clock.elapsed());
        if !self.has_saved() && now > answered + SAVING_TIME {
            return Some(format!(
                "the drain lost data, as the store did not answer for {SAVING_TIME:?}"
            ));
        }
        let is_late = !self.broker.is_flushed() && now > ended + FLUSH_TIME;
        is_late.then(|| format!("the drain lost messages, as Redis was away for {FLUSH_TIME:?}"))
    }

    fn has_saved(&self) -> bool {
        self.core.next_deadline().is_none() && self.services.is_none() && self.saving.is_finished()
    }

    fn tell_services(&mut self, input: HostInput) {
        if let Some(services) = &mut self.services {
            services.core.handle(input);
        }
    }

    pub fn crash(mut self, journal: &mut Journal) {
        journal.abandon(&mut self.snippets, "the server has crashed");
    }

    pub fn step(&mut self, journal: &mut Journal, database: &mut Database) {
        let (now, elapsed) = (self.cluster.clock.now(), self.cluster.clock.elapsed());
        if elapsed < self.paused_until {
            return;
        }
        self.services.take_if(|it| !it.step(journal, &mut self.saving, database));
        self.visits.read(&mut self.core);
        self.calls.poll().into_iter().for_each(|answer| self.core.handle(answer, now));
        self.topics.feed(&mut self.core, now);
        self.post.feed(&Context::from_waker(Waker::noop()), |input| {
            self.core.handle(Input::Post(input), now)
        });
        // What has come runs ahead of the tick, as most of it does on a real node.
        self.core.run_inputs(now, self.cluster.clock.unix());
        if self.core.is_tick_due(now) {
            self.core.tick(now, self.cluster.clock.unix());
        }
        while let Some(output) = self.core.poll_output(now) {
            self.carry_out(output, journal);
        }
        for event in self.saving.take_for_server(database, elapsed) {
            self.core.handle(event, now);
        }
        self.ended = self.ended.map(|(ended, _)| (ended, ended.max(self.saving.answered)));
        self.visits.write();
    }

    fn carry_out(&mut self, output: Output, journal: &mut Journal) {
        let (cluster, id, elapsed) =
            (self.cluster.clone(), &self.listing.id.clone(), self.cluster.clock.elapsed());
        match output {
            Output::Topics(changes) => self.topics.apply(changes),
            Output::Post(changes) => self.post.apply(changes),
            Output::RunEnded => {
                self.topics = Topics::new(&self.broker, id);
                self.is_reloading = false;
                journal.abandon(&mut self.snippets, "the server's scripts have ended");
            }
            Output::Store(run, requests) => {
                self.saving.request(Holder::Server(run), requests, elapsed)
            }
            Output::StoreClosed(run) => self.saving.close(Holder::Server(run), elapsed),
            Output::Frames(all) => {
                all.into_iter().for_each(|(visit, frames)| self.visits.push(visit, frames))
            }
            Output::Departed(visit, goodbye) => self.visits.see_off(visit, goodbye),
            Output::Ask(call, request) => {
                self.calls.spawn(Some(call), async move {
                    Input::Answer(call, answer_fleet_call(&*cluster, request).await)
                });
            }
            Output::Fetch(call, request) => {
                self.calls.spawn(Some(call), async move {
                    Input::Answer(call, cluster.web.fetch(&cluster.clock, request).await)
                });
            }
            Output::Cancel(call) => self.calls.cancel(Some(call)),
            Output::FindSeats(id, request) => {
                self.calls.spawn(None, async move {
                    Input::Seats(id, Seating(&*cluster).transfer(request).await)
                });
            }
            Output::Snippets(outcomes) => journal.settle(&mut self.snippets, outcomes),
            Output::Report(report) => journal.record(id.as_str(), report),
            Output::Ticked(_) => {}
            Output::Condemned => journal.fail(
                id.as_str(),
                "the server has stayed at its memory_limit, and is being closed",
            ),
            Output::CutShort { .. } => journal.fail(
                id.as_str(),
                &format!("bindToClose did not finish within {} s", CLOSING_TIME.as_secs()),
            ),
            Output::Ended(ending) => {
                self.ended = Some((elapsed, elapsed));
                self.visits.close();
                self.tell_services(HostInput::Stop);
                let _ = cluster.with_table(&id.node(), |table, now| {
                    table.end(now, id, ending.is_err());
                    Ok(())
                });
            }
        }
    }
}
