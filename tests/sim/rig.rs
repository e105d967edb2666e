//! A server and its clients on a virtual clock, joined by encoded frames.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use outrigger_proto as pb;
use outrigger_proto::VisitNumber;
use outrigger_runtime::{
    Arrival, Client, Clock, DropReason, Game, LeaveReason, Level, Machine, Place, Report, Server,
    ServerConfig, TopicChanges,
};
use outrigger_store_core as saved;
use prost::Message;

pub const TICK: Duration = Duration::from_millis(50);

/// What one side has logged and counted.
#[derive(Debug, Default)]
pub struct Record {
    pub prints: Vec<String>,
    pub errors: Vec<String>,
    pub dropped: BTreeMap<DropReason, u64>,
}

impl Record {
    fn add(&mut self, report: Report) {
        for log in report.logs {
            match log.level {
                Level::Print | Level::Note => self.prints.push(log.to_string()),
                Level::Warn => self.prints.push(format!("warning: {log}")),
                Level::Error => self.errors.push(log.text),
            }
        }
        report.dropped.into_iter().for_each(|(why, n)| *self.dropped.entry(why).or_default() += n);
    }

    pub fn dropped(&self, reason: DropReason) -> u64 {
        self.dropped.get(&reason).copied().unwrap_or(0)
    }
}

#[derive(Default)]
pub struct Player {
    pub name: String,
    /// A raw player runs no scripts, and sends only what a test gives it.
    raw: bool,
    client: Option<Client>,
    pub record: Record,
    /// Each of the server's ticks that said something.
    pub received: Vec<pb::ServerFrame>,
    /// While this is set, what the client sends is held up in the network.
    pub lagging: bool,
    in_flight: Vec<pb::ClientFrame>,
    pub goodbye: Option<pb::Goodbye>,
    pub gone: bool,
}

pub struct Sim {
    pub server: Server,
    pub record: Record,
    /// As of the last tick.
    pub topics: TopicChanges,
    /// What the server has asked of its store, and no test has answered.
    pub store: Vec<(saved::Call, saved::Request)>,
    /// Whether its scripts are to be ended once it has closed.
    pub is_closing: bool,
    /// Whether its scripts have been ended, so that it only saves what they left.
    pub has_ended: bool,
    /// By visit id.
    pub players: Vec<Player>,
    clock: Clock,
}

/// Its `os` tells the real time, which some cases spin on.
pub fn machine(seed: i32) -> Machine {
    Machine { has_virtual_time: false, ..Machine::simulated(seed) }
}

/// A game's configuration, with `server/main.luau` and `client/main.luau` as its scripts.
pub fn config(files: &[(&str, &str)]) -> ServerConfig {
    let files = files.iter().map(|(path, source)| (path.to_string(), source.to_string())).collect();
    let mut game = Game { files, ..Game::default() };
    // Only the tests of the time limit should depend on the machine's speed.
    game.limits.script_timeout = Duration::from_secs(120);
    let place = Place {
        name: "main".to_owned(),
        server_script: game.find("server/main").map(str::to_owned),
        client_script: game.find("client/main").map(str::to_owned),
        resources: game.resources().into_iter().map(str::to_owned).collect(),
        ..Place::default()
    };
    let (game, server_id) = (Arc::new(game), pb::ServerId::new("server-1"));
    ServerConfig {
        game,
        place,
        server_id,
        in_fleet: false,
        shares_errors: false,
        has_store: false,
        data_json: String::new(),
        run: 0,
        machine: machine(1),
    }
}

impl Sim {
    pub fn new(config: ServerConfig) -> Self {
        let clock = Clock { elapsed: Duration::ZERO, unix: Duration::from_secs(1_800_000_000) };
        let server = Server::new(config, clock).unwrap();
        Self {
            server,
            record: Record::default(),
            topics: TopicChanges::default(),
            store: Vec::new(),
            is_closing: false,
            has_ended: false,
            players: Vec::new(),
            clock,
        }
    }

    pub fn with_scripts(server: &str, client: &str) -> Self {
        Self::new(config(&[("server/main.luau", server), ("client/main.luau", client)]))
    }

    pub fn join(&mut self, name: &str) -> usize {
        let identity = pb::Identity {
            id: format!("id-{name}"),
            name: name.to_owned(),
            claims_json: r#"{"role":"tester"}"#.to_owned(),
            ..Default::default()
        };
        self.server.join(Arrival {
            visit: VisitNumber(self.players.len() as u64),
            identity,
            data_json: String::new(),
        });
        self.players.push(Player { name: name.to_owned(), ..Player::default() });
        self.players.len() - 1
    }

    pub fn join_raw(&mut self, name: &str) -> usize {
        let player = self.join(name);
        self.players[player].raw = true;
        player
    }

    pub fn leave(&mut self, player: usize) {
        self.server.leave(VisitNumber(player as u64), LeaveReason::Left);
        self.players[player].gone = true;
    }

    pub fn send(&mut self, player: usize, stamp: u64, messages: Vec<pb::message::Kind>) {
        let messages = messages.into_iter().map(|kind| pb::Message { kind: Some(kind) });
        self.server.receive(VisitNumber(player as u64), stamp, messages.collect());
    }

    pub fn run(&mut self, ticks: usize) {
        (0..ticks).for_each(|_| self.step());
    }

    /// One tick of the server, and then one of each client.
    pub fn step(&mut self) {
        self.clock = Clock { elapsed: self.clock.elapsed + TICK, unix: self.clock.unix + TICK };
        let tick =
            if self.has_ended { self.server.end(self.clock) } else { self.server.tick(self.clock) };
        self.has_ended |= self.is_closing && self.server.is_empty() && self.server.is_closed();
        self.record.add(tick.report);
        self.topics = tick.topics;
        self.store.extend(tick.requests.into_iter().filter_map(|(call, it)| it.for_store(call)));
        for (visit, frames) in tick.frames {
            let frames: Vec<_> = frames.collect();
            assert!(frames.iter().all(|frame| frame.len() <= pb::MAX_SERVER_FRAME));
            let whole = pb::ServerFrame::decode(&frames.concat()[..]).unwrap();
            self.players[visit.0 as usize].receive(whole, self.clock);
        }
        for (index, player) in self.players.iter_mut().enumerate().filter(|(_, it)| !it.gone) {
            let Some(client) = &mut player.client else { continue };
            let tick = client.tick(self.clock).unwrap();
            player.record.add(tick.report);
            player.in_flight.extend(tick.frames);
            for frame in player.in_flight.extract_if(.., |_| !player.lagging) {
                assert!(frame.encoded_len() <= pb::MAX_CLIENT_FRAME);
                assert!(frame.messages.len() <= pb::MAX_FRAME_MESSAGES);
                self.server.receive(VisitNumber(index as u64), frame.tick, frame.messages);
            }
        }
        for (visit, goodbye) in tick.departures {
            let player = &mut self.players[visit.0 as usize];
            (player.goodbye, player.gone) = (goodbye, true);
        }
    }

    pub fn assert_no_errors(&self) {
        let players = self.players.iter().flat_map(|player| &player.record.errors);
        assert_eq!(Vec::from_iter(self.record.errors.iter().chain(players)), [""; 0]);
    }
}

impl Player {
    fn receive(&mut self, tick: pb::ServerFrame, clock: Clock) {
        self.received.push(tick.clone());
        match &mut self.client {
            _ if self.raw => {}
            Some(client) => client.receive(tick),
            None => self.client = Some(Client::new(tick, machine(2), clock).unwrap()),
        }
    }

    /// The id of the instance of that name that the player was sent.
    pub fn id_of(&self, name: &str) -> u64 {
        let mut added = self.received.iter().flat_map(|tick| &tick.added);
        added.find(|added| added.name == name).unwrap_or_else(|| panic!("no {name}")).id
    }

    pub fn messages(&self) -> impl Iterator<Item = &pb::message::Kind> {
        self.received.iter().flat_map(|tick| &tick.messages).flat_map(|message| &message.kind)
    }

    /// Whether `text` was anywhere in what the player was sent.
    pub fn was_sent(&self, text: &str) -> bool {
        self.received
            .iter()
            .any(|tick| String::from_utf8_lossy(&tick.encode_to_vec()).contains(text))
    }
}
