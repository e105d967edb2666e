//! Nodes and their database, with a network between them that can be slow or lose things.

use std::collections::BTreeMap;
use std::time::Duration;

use outrigger_runtime::{Machine, ServerConfig};
use outrigger_store_core::*;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::sim::{Sim, TICK, config};

/// How long a node waits for an answer that never comes.
const GIVING_UP_TIME: Duration = Duration::from_secs(3);

pub struct Node {
    pub id: KeeperId,
    keeper: Keeper,
    pub servers: BTreeMap<HandleId, Sim>,
    pub paused_until: Duration,
    /// Until then, nothing gets through to the database.
    pub cut_until: Duration,
    pub sessions_lost: usize,
}

enum Packet {
    /// With no job, it is a copy that was given up on and arrives all the same.
    Asking(Option<JobId>, Operation),
    Answering(JobId, Result<Outcome, Fault>),
}

pub type Database = Box<dyn FnMut(&mut MemoryDatabase, &Operation, Duration) -> Outcome>;

pub struct World {
    pub now: Duration,
    pub random: StdRng,
    pub model: MemoryDatabase,
    /// Carries out an operation. A test may watch it, or make it misbehave.
    pub database: Database,
    pub nodes: Vec<Node>,
    /// How long an operation takes on its way there, and as long on its way back.
    pub delay: fn(&Operation) -> Duration,
    /// The share of operations, and of answers, that a connection fails under.
    pub loss: f64,
    /// Each commit that was made, as `key=value` for a session, `-key` for a release, `key:=value` for
    /// a write, `key<message` for a letter sent and `took` for one taken.
    pub commits: Vec<String>,
    pub operations: usize,
    /// What the servers that are gone had logged.
    pub old_errors: Vec<String>,
    packets: Vec<(Duration, KeeperId, Packet)>,
    last_id: u64,
}

impl World {
    pub fn new(seed: u64) -> Self {
        Self {
            now: Duration::ZERO,
            random: StdRng::seed_from_u64(seed),
            model: MemoryDatabase::default(),
            database: Box::new(MemoryDatabase::execute),
            nodes: Vec::new(),
            delay: |_| Duration::ZERO,
            loss: 0.0,
            commits: Vec::new(),
            operations: 0,
            old_errors: Vec::new(),
            packets: Vec::new(),
            last_id: 0,
        }
    }

    /// With a node of one server for each script.
    pub fn of(scripts: &[&str]) -> Self {
        let mut world = Self::new(0);
        for script in scripts {
            let node = world.add_node();
            world.add_server(node, config(&[("server/main.luau", script)]));
        }
        world
    }

    /// With one node of one server.
    pub fn with(config: ServerConfig) -> Self {
        let mut world = Self::new(0);
        let node = world.add_node();
        world.add_server(node, config);
        world
    }

    pub fn add_node(&mut self) -> usize {
        self.last_id += 1;
        let (id, (servers, paused_until, cut_until)) =
            (KeeperId(self.last_id as i64), Default::default());
        self.nodes.push(Node {
            id,
            keeper: Keeper::new(id, 6),
            servers,
            paused_until,
            cut_until,
            sessions_lost: 0,
        });
        self.nodes.len() - 1
    }

    pub fn add_server(&mut self, node: usize, config: ServerConfig) {
        self.last_id += 1;
        let config = ServerConfig {
            has_store: true,
            machine: Machine { seed: self.random.random(), ..config.machine },
            ..config
        };
        self.nodes[node].servers.insert(HandleId(self.last_id), Sim::new(config));
    }

    /// A node's first server.
    pub fn server(&mut self, node: usize) -> &mut Sim {
        self.nodes[node].servers.values_mut().next().unwrap()
    }

    pub fn prints(&mut self, node: usize) -> &[String] {
        &self.server(node).record.prints
    }

    pub fn errors(&self) -> Vec<String> {
        let servers = self.nodes.iter().flat_map(|node| node.servers.values());
        servers.flat_map(|sim| &sim.record.errors).chain(&self.old_errors).cloned().collect()
    }

    /// What it has sent may still reach the database.
    pub fn crash(&mut self, node: usize) {
        let servers = self.nodes.remove(node).servers.into_values();
        self.old_errors.extend(servers.flat_map(|sim| sim.record.errors));
    }

    /// Runs for this many seconds, and gives the commits that were made meanwhile.
    pub fn run(&mut self, seconds: f64) -> Vec<String> {
        (0..(seconds / TICK.as_secs_f64()).round() as usize).for_each(|_| self.step());
        std::mem::take(&mut self.commits)
    }

    pub fn step(&mut self) {
        self.now += TICK;
        for node in self.nodes.iter_mut().filter(|node| node.paused_until <= self.now) {
            for (handle, sim) in &mut node.servers {
                sim.step();
                node.keeper
                    .handle(Input::Requests(*handle, std::mem::take(&mut sim.store)), self.now);
            }
            for (handle, sim) in
                node.servers.extract_if(.., |_, it| it.has_ended && it.server.has_saved())
            {
                node.keeper.handle(Input::Closed(handle), self.now);
                self.old_errors.extend(sim.record.errors);
            }
        }
        while self.poll_keepers() | self.carry_packets() {}
    }

    fn poll_keepers(&mut self) -> bool {
        let sent = self.operations;
        for node in self.nodes.iter_mut().filter(|node| node.paused_until <= self.now) {
            while let Some(output) = node.keeper.poll_output(self.now) {
                match output {
                    Output::Tell(handle, event) => {
                        node.servers.entry(handle).and_modify(|it| it.server.hear_store(event));
                    }
                    Output::SessionsLost(sessions) => node.sessions_lost += sessions,
                    Output::Run(job, operation) => {
                        self.operations += 1;
                        let mut send =
                            |after, packet| self.packets.push((self.now + after, node.id, packet));
                        let delay = (self.delay)(&operation);
                        if node.cut_until > self.now {
                            send(TICK, Packet::Answering(job, Err(Fault::Down)));
                        } else if delay > GIVING_UP_TIME {
                            send(GIVING_UP_TIME, Packet::Answering(job, Err(Fault::Failed)));
                        } else if self.random.random_bool(self.loss) {
                            send(GIVING_UP_TIME, Packet::Answering(job, Err(Fault::Failed)));
                            send(
                                TICK * self.random.random_range(0..150),
                                Packet::Asking(None, operation),
                            );
                        } else {
                            send(delay, Packet::Asking(Some(job), operation));
                        }
                    }
                }
            }
        }
        self.operations > sent
    }

    fn carry_packets(&mut self) -> bool {
        let (now, nodes) = (self.now, &self.nodes);
        let is_paused = |id| nodes.iter().any(|node| node.id == id && node.paused_until > now);
        let can_arrive = |(at, id, packet): &mut (Duration, KeeperId, Packet)| {
            *at <= now && (matches!(packet, Packet::Asking(..)) || !is_paused(*id))
        };
        let arrived: Vec<_> = self.packets.extract_if(.., can_arrive).collect();
        let is_any = !arrived.is_empty();
        for (at, id, packet) in arrived {
            match packet {
                Packet::Asking(job, operation) => {
                    let outcome = (self.database)(&mut self.model, &operation, now);
                    if let (Operation::Commit(_, commit), Outcome::Committed { .. }) =
                        (&operation, &outcome)
                    {
                        self.commits.push(describe(commit));
                    }
                    let back = at + (self.delay)(&operation);
                    self.packets
                        .extend(job.map(|job| (back, id, Packet::Answering(job, Ok(outcome)))));
                }
                Packet::Answering(job, result) => {
                    if let Some(node) = self.nodes.iter_mut().find(|node| node.id == id) {
                        node.keeper.handle(Input::Finished(job, result), now);
                    }
                }
            }
        }
        is_any
    }
}

fn describe(commit: &Commit) -> String {
    let text = |json: &[u8]| format!("{:.100}", String::from_utf8_lossy(json));
    let mut words = Vec::new();
    words.extend(
        commit.sessions.iter().map(|(key, it)| format!("{}={}", key.key, text(&it.to_json()))),
    );
    words.extend(commit.released.iter().map(|key| format!("-{}", key.key)));
    let written = |write: &Write| text(write.value.as_deref().unwrap_or(b"nil"));
    words.extend(
        commit.writes.iter().map(|(key, write)| format!("{}:={}", key.key, written(write))),
    );
    words.extend(
        commit.mail.iter().map(|letter| format!("{}<{}", letter.to.key, text(&letter.json))),
    );
    words.extend(commit.taken.iter().map(|_| "took".to_owned()));
    words.join(" ")
}
