//! One player's side of a game: its mirror and its client scripts.

mod changes;
mod handover;

use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use outrigger_proto::{self as pb, ServerId};
use outrigger_tree::{InstanceId, Tree};
use prost::Message;
use rustc_hash::FxHashMap;

pub use handover::Handover;

use crate::chat;
use crate::events::BuiltIn;
use crate::features::Features;
use crate::game::{Game, Limits};
use crate::kernel::{Clock, Machine};
use crate::remotes::{PER_REMOTE, To};
use crate::report::Report;
use crate::side::{Fault, Role, Side};
use crate::snippets::{Snippet, SnippetOutcome};

/// What a tick gives out.
#[derive(Debug, Default)]
pub struct ClientTick {
    pub frames: Vec<pb::ClientFrame>,
    pub snippets: Vec<SnippetOutcome>,
    pub report: Report,
}

/// Scripts run only in [`Client::tick`] and [`Client::run_inputs`]. Inputs are kept until then.
pub struct Client {
    features: Rc<Features>,
    limits: Limits,
    /// `None` once the scripts have started.
    unstarted: Option<pb::Welcome>,
    /// The server's ticks, each merged into one frame.
    arrived: VecDeque<pb::ServerFrame>,
    handover: Handover,
    chat: chat::Allowance,
    /// How many messages have been sent on each remote since the last tick began.
    sent: FxHashMap<InstanceId, u32>,
    /// Whether messages are waiting for the next tick's allowance, and so inputs are too.
    is_holding: bool,
    has_run_inputs: bool,
}

impl Client {
    /// Starts from the server's first tick. A client puts no work off, so it reads no CPU time.
    pub fn new(mut first: pb::ServerFrame, machine: Machine, clock: Clock) -> Result<Self, Fault> {
        let welcome = first.welcome.take().ok_or(Fault("the server sent no welcome".to_owned()))?;
        let limits = Limits {
            tick_rate: welcome.tick_rate,
            script_timeout: Duration::from_millis(welcome.script_timeout_ms),
            memory: welcome.memory_limit as usize,
        };
        let files = first.files.drain(..).map(|file| (file.path, file.source)).collect();
        let aliases = welcome
            .aliases
            .iter()
            .map(|it| ((it.folder.clone(), it.name.clone()), Some(it.target.clone())))
            .collect();
        let side = Side {
            run: 0,
            role: Role::Client { player: InstanceId(welcome.player) },
            server_id: ServerId::new(&welcome.server_id),
            place: welcome.place.clone(),
            data_json: String::new(),
            game: Arc::new(Game { files, aliases, limits, ..Game::default() }),
            drops: Default::default(),
        };
        let machine = Machine { cpu_time: Duration::default, ..machine };
        let features = Features::new(side, Tree::mirror(&welcome.classes), machine, clock)?;
        features.replication.start_following(&welcome);
        Ok(Self {
            features: features.into(),
            limits,
            unstarted: Some(welcome),
            arrived: [first].into(),
            handover: Handover::default(),
            chat: chat::Allowance::default(),
            sent: FxHashMap::default(),
            is_holding: false,
            has_run_inputs: false,
        })
    }

    /// Takes over from the player's last scripts. Call it before the first tick.
    pub fn take_over(&mut self, handover: Handover) {
        self.handover = handover;
    }

    /// Ends the scripts. Each of `undelivered` comes with whether it is known not to have arrived.
    pub fn hand_over(
        mut self,
        undelivered: impl IntoIterator<Item = (pb::message::Kind, bool)>,
    ) -> Handover {
        for (message, is_lost) in undelivered {
            self.handover.add(message, is_lost);
        }
        self.handover
    }

    pub fn tick_period(&self) -> Duration {
        self.limits.tick_period()
    }

    /// Takes one whole tick of the server's.
    pub fn receive(&mut self, tick: pb::ServerFrame) {
        self.arrived.push_back(tick);
    }

    pub fn run_snippet(&mut self, snippet: Snippet) {
        self.features.snippets.queue(snippet);
    }

    /// Queues a line of chat. Lines leave no faster than a server takes them.
    pub fn say(&mut self, line: String) {
        self.handover.typed.push_back(line);
    }

    /// Whether a line given to [`Client::say`] is still waiting.
    pub fn is_typing(&self) -> bool {
        !self.handover.typed.is_empty()
    }

    /// Whether anything has been received since the last tick, which has yet to finish with it.
    pub fn has_unheard(&self) -> bool {
        !self.arrived.is_empty() || self.has_run_inputs
    }

    pub fn tick(&mut self, clock: Clock) -> Result<ClientTick, Fault> {
        self.features.begin_tick(clock);
        self.hear()?;
        let features = &self.features;
        // Half the burst is left unused, in case the network bunches lines.
        while let Some(line) = self
            .handover
            .typed
            .pop_front_if(|_| self.chat.spend(clock.elapsed, chat::BURST_LINES / 2))
        {
            features.kernel.log.or_log(features.chat.say(To::Server, None, line));
        }
        features.step();
        self.sent.clear();
        self.count_outbox();
        (self.is_holding, self.has_run_inputs) = (false, false);
        Ok(ClientTick {
            frames: frames(&self.features, &mut self.handover),
            snippets: self.features.snippets.take_outcomes(),
            report: self.features.take_report(),
        })
    }

    /// Between two ticks, runs what has been received, and gives what is to be sent. If that would be over
    /// the rate limit it waits for the tick, so a script that calls in a loop is paced and not refused.
    pub fn run_inputs(&mut self, clock: Clock) -> Result<Vec<pb::ClientFrame>, Fault> {
        if self.unstarted.is_some() || self.is_holding {
            return Ok(Vec::new());
        }
        self.has_run_inputs |= !self.arrived.is_empty();
        self.features.kernel.time.pass(clock);
        self.features.clone().run_between_ticks(|| self.hear())?;
        self.is_holding = !self.count_outbox();
        Ok(if self.is_holding { Vec::new() } else { frames(&self.features, &mut self.handover) })
    }

    /// Returns whether the messages that are waiting are within the rate limit.
    fn count_outbox(&mut self) -> bool {
        let mut is_within = true;
        for remote in self.features.remotes.outbox.since(0).iter().filter_map(|it| it.remote()) {
            let count = self.sent.entry(remote).or_default();
            *count += 1;
            is_within &= *count <= PER_REMOTE;
        }
        is_within
    }

    fn hear(&mut self) -> Result<(), Fault> {
        let (features, log) = (&self.features, &self.features.kernel.log);
        for mut frame in self.arrived.drain(..) {
            match self.unstarted.take() {
                Some(welcome) => {
                    let applied = changes::apply(features, &mut frame)?;
                    features
                        .scripts
                        .modules
                        .run_main(Some(&*welcome.main_script).filter(|it| !it.is_empty()));
                    changes::start_what_arrived(features, &applied);
                    features.settle();
                    log.or_log(features.events.raise(BuiltIn::ClientJoin, ()));
                    self.handover.announce(features);
                }
                None => changes::announce(features, changes::apply(features, &mut frame)?),
            }
            for message in frame.messages.into_iter().filter_map(|message| message.kind) {
                features.deliver(None, message);
            }
        }
        Ok(())
    }
}

/// Empties the outbox into as few frames as the limits allow.
fn frames(features: &Features, handover: &mut Handover) -> Vec<pb::ClientFrame> {
    /// Room for a message's tag and length, and for the frame's tick.
    const FRAMING_BYTES: usize = 16;
    let mut frames: Vec<pb::ClientFrame> = Vec::new();
    let mut room = 0;
    for outgoing in features.remotes.outbox.take() {
        if let pb::message::Kind::Fire(fire) = &outgoing.kind {
            handover.note_fired(features, InstanceId(fire.remote));
        }
        let message = pb::Message { kind: Some(outgoing.kind) };
        let bytes = message.encoded_len() + FRAMING_BYTES;
        match frames.last_mut() {
            Some(frame) if bytes <= room && frame.messages.len() < pb::MAX_FRAME_MESSAGES => {
                frame.messages.push(message);
            }
            _ => {
                let tick = features.kernel.time.tick();
                frames.push(pb::ClientFrame {
                    tick,
                    messages: vec![message],
                    ..Default::default()
                });
                room = pb::MAX_CLIENT_FRAME;
            }
        }
        room = room.saturating_sub(bytes);
    }
    frames
}
