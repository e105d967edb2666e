//! Drives one player: a client's core, and the game's client scripts.

use std::rc::Rc;
use std::time::Duration;

use outrigger_client_core::{
    self as client, ClientError, Event, Input, Output, PATIENCE, Receipts, Undelivered,
};
use outrigger_gateway::Seating;
use outrigger_proto::{self as pb, ServerId};
use outrigger_runtime::{CallId, Client, Clock, Fault, Handover, Machine, Snippet};

use crate::clock::Tasks;
use crate::cluster::Cluster;
use crate::journal::Journal;
use crate::pipe::{Closed, Pipe};

/// The player's time on one server, or on one run of it.
struct Scripts {
    client: Client,
    server: ServerId,
    run: u32,
    started: Duration,
    next_tick: Duration,
}

impl Scripts {
    fn clock(&self, cluster: &Cluster) -> Clock {
        let clock = cluster.clock.since(self.started);
        Clock { elapsed: clock.elapsed + self.client.tick_period(), ..clock }
    }
}

pub struct Player {
    identity: pb::Identity,
    cluster: Rc<Cluster>,
    core: client::Client,
    joins: Tasks<(), Input>,
    link: Option<Pipe>,
    scripts: Option<Scripts>,
    receipts: Receipts,
    handover: Handover,
    /// The functions that wait for the player to be on a server, and those that are running.
    snippets: Vec<Snippet>,
    running: Vec<CallId>,
    /// Whether the player has been on any server.
    pub has_played: bool,
    /// The last thing that the player was told on being sent away, or why they could not join.
    pub goodbye: Option<String>,
    pub has_ended: bool,
}

impl Player {
    pub fn new(cluster: Rc<Cluster>, identity: pb::Identity, request: pb::JoinRequest) -> Self {
        let core = client::Client::new(request, PATIENCE, cluster.random(), cluster.clock.now());
        let (link, scripts, snippets, running, has_played, goodbye, has_ended) = Default::default();
        Self {
            identity,
            cluster,
            core,
            joins: Tasks::new(),
            link,
            scripts,
            receipts: Receipts::default(),
            handover: Handover::default(),
            snippets,
            running,
            has_played,
            goodbye,
            has_ended,
        }
    }

    pub fn id(&self) -> &str {
        &self.identity.id
    }

    pub fn server(&self) -> Option<&ServerId> {
        self.scripts.as_ref().map(|scripts| &scripts.server)
    }

    pub fn run(&mut self, snippet: Snippet) {
        self.snippets.push(snippet);
    }

    pub fn leave(&mut self) {
        self.core.handle(Input::Leave, self.cluster.clock.now());
    }

    /// Stops with no word to the server.
    pub fn end(&mut self, journal: &mut Journal) {
        (self.has_ended, self.link, self.scripts) = (true, None, None);
        self.running.extend(self.snippets.drain(..).map(|snippet| snippet.call));
        journal.abandon(&mut self.running, "the player has left the game");
    }

    /// The far ends of the links that it opens are added to `dialled`.
    pub fn step(&mut self, journal: &mut Journal, dialled: &mut Vec<Pipe>) {
        if self.has_ended {
            return self.end(journal);
        }
        let now = self.cluster.clock.now();
        self.joins.poll().into_iter().for_each(|seat| self.core.handle(seat, now));
        while let Some(received) = self.link.as_ref().and_then(Pipe::receive) {
            self.link.take_if(|_| received.is_err());
            self.core.handle(received.map_or_else(|Closed| Input::LinkClosed, Input::Frame), now);
        }
        self.core.handle_timeout(now);
        while let Some(output) = self.core.poll_output() {
            self.carry_out(output, journal, dialled);
        }
        self.tick(journal);
        while let Some(link) = &self.link
            && let Some(frame) = self.core.poll_frame()
        {
            link.send(frame);
        }
    }

    fn carry_out(&mut self, output: Output, journal: &mut Journal, dialled: &mut Vec<Pipe>) {
        if let Output::Event(event) = &output {
            self.receipts.hear(event);
        }
        match output {
            Output::Join(_, pb::JoinRequest { place, server_id, .. }) => {
                let place = if place.is_empty() { pb::MAIN_PLACE.to_owned() } else { place };
                let request = pb::ReserveRequest {
                    party: vec![self.identity.clone()],
                    place,
                    server_id,
                    ..Default::default()
                };
                let cluster = self.cluster.clone();
                self.joins.spawn((), async move {
                    Input::Seat(Seating(&*cluster).join(request, Default::default()).await)
                });
            }
            Output::Dial(_) => {
                let (near, far) = Pipe::pair();
                self.link = Some(near);
                dialled.push(far);
                self.core.handle(Input::LinkOpened, self.cluster.clock.now());
            }
            Output::HangUp => self.link = None,
            Output::Event(Event::Disconnected(_) | Event::Resumed) => {}
            Output::Event(Event::Tick(tick)) if tick.welcome.is_some() => {
                self.arrive(*tick, journal)
            }
            Output::Event(Event::Tick(tick)) => {
                if let Some(scripts) = &mut self.scripts {
                    scripts.client.receive(*tick);
                    let frames = scripts.client.run_inputs(scripts.clock(&self.cluster));
                    let failed =
                        |fault: &Fault| journal.fail(&self.identity.id, &fault.to_string());
                    self.send(frames.inspect_err(failed).unwrap_or_default());
                }
            }
            Output::Event(Event::Left(goodbye)) => {
                self.goodbye = goodbye.as_ref().map(describe);
                self.end_scripts(journal);
            }
            Output::Ended(ending) => {
                match ending {
                    Ok(()) => {}
                    Err(ClientError::Dismissed(goodbye)) => self.goodbye = Some(describe(&goodbye)),
                    Err(error @ ClientError::Join(_)) => self.goodbye = Some(error.to_string()),
                    Err(error) => journal.fail(&self.identity.id, &error.to_string()),
                }
                self.end_scripts(journal);
                self.end(journal);
            }
        }
    }

    fn arrive(&mut self, first: pb::ServerFrame, journal: &mut Journal) {
        self.end_scripts(journal);
        let (clock, machine) =
            (&self.cluster.clock, Machine::simulated(self.cluster.random() as i32));
        let pb::Welcome { server_id, run, .. } = first.welcome.clone().unwrap_or_default();
        let (server, started) = (ServerId::new(server_id), clock.elapsed());
        match Client::new(first, machine, clock.since(started)) {
            Ok(mut client) => {
                client.take_over(std::mem::take(&mut self.handover));
                self.scripts = Some(Scripts { client, server, run, started, next_tick: started })
            }
            Err(fault) => journal.fail(&self.identity.id, &fault.to_string()),
        }
        self.has_played = true;
    }

    /// Lets the scripts hear what the server said last, and ends them.
    fn end_scripts(&mut self, journal: &mut Journal) {
        let mut undelivered = self.receipts.take();
        if self.scripts.as_ref().is_some_and(|scripts| scripts.client.has_unheard()) {
            undelivered.extend(Undelivered::unsent(self.run_scripts(journal)));
        }
        if let Some(Scripts { client, .. }) = self.scripts.take() {
            self.handover =
                client.hand_over(undelivered.into_iter().map(|it| (it.message, it.is_lost)));
        }
        journal.abandon(&mut self.running, "the player has left the server");
    }

    fn tick(&mut self, journal: &mut Journal) {
        let is_due = |scripts: &&mut Scripts| self.cluster.clock.elapsed() >= scripts.next_tick;
        let Some(Scripts { client, next_tick, .. }) = self.scripts.as_mut().filter(is_due) else {
            return;
        };
        *next_tick += client.tick_period();
        for snippet in self.snippets.drain(..) {
            self.running.push(snippet.call);
            client.run_snippet(snippet);
        }
        let frames = self.run_scripts(journal);
        self.send(frames);
    }

    fn send(&mut self, frames: Vec<pb::ClientFrame>) {
        let run = self.scripts.as_ref().map_or(0, |scripts| scripts.run);
        for frame in frames {
            self.receipts.send(&frame);
            self.core
                .handle(Input::Send(pb::ClientFrame { run, ..frame }), self.cluster.clock.now());
        }
    }

    fn run_scripts(&mut self, journal: &mut Journal) -> Vec<pb::ClientFrame> {
        let Some(scripts) = &mut self.scripts else { return Vec::new() };
        let tick = scripts
            .client
            .tick(scripts.clock(&self.cluster))
            .inspect_err(|fault| journal.fail(&self.identity.id, &fault.to_string()))
            .unwrap_or_default();
        journal.record(&self.identity.id, tick.report);
        journal.settle(&mut self.running, tick.snippets);
        tick.frames
    }
}

/// Such as `kicked: be nice`.
fn describe(goodbye: &pb::Goodbye) -> String {
    format!("{}: {}", goodbye.label(), goodbye.detail)
}
