//! One player's side of a game: its mirror and its client scripts.

mod changes;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use mlua::Lua;
use outrigger_proto as pb;
use outrigger_tree::InstanceId;
use prost::Message;

use crate::events::{self, BuiltIn, chat};
use crate::output::{self, Report};
use crate::remotes::inbox;
use crate::remotes::outbox::{self, To};
use crate::side::{Fault, Role, Side};
use crate::tick::{self, Clock};
use crate::{Game, Limits, scripts};

/// What a tick gives out.
#[derive(Debug, Default)]
pub struct ClientTick {
    pub frames: Vec<pb::ClientFrame>,
    pub report: Report,
}

/// Inputs are kept until the next [`Client::tick`], which is the only call that runs scripts.
pub struct Client {
    lua: Lua,
    limits: Limits,
    /// `None` once the scripts have started.
    unstarted: Option<pb::Welcome>,
    /// The server's ticks, each merged into one frame.
    arrived: VecDeque<pb::ServerFrame>,
    typed: VecDeque<String>,
    chat: chat::Allowance,
}

impl Client {
    /// Starts from the server's first tick. `seed` is for `math.random`.
    pub fn new(mut first: pb::ServerFrame, seed: i32, clock: Clock) -> Result<Self, Fault> {
        let welcome = first.welcome.take().ok_or(Fault("the server sent no welcome".to_owned()))?;
        let limits = Limits {
            tick_rate: welcome.tick_rate,
            script_timeout: Duration::from_millis(welcome.script_timeout_ms),
            memory: welcome.memory_limit as usize,
        };
        let files = first.files.drain(..).map(|file| (file.path, file.source)).collect();
        let side = Side {
            role: Role::Client { player: InstanceId(welcome.player) },
            server_id: welcome.server_id.clone(),
            place: welcome.place.clone(),
            data_json: String::new(),
            game: Arc::new(Game { files, limits }),
            cpu_time: Duration::default,
        };
        Ok(Self {
            lua: side.start(seed, clock)?,
            limits,
            unstarted: Some(welcome),
            arrived: [first].into(),
            typed: VecDeque::new(),
            chat: chat::Allowance::default(),
        })
    }

    pub fn tick_period(&self) -> Duration {
        self.limits.tick_period()
    }

    /// Takes one whole tick of the server's.
    pub fn receive(&mut self, tick: pb::ServerFrame) {
        self.arrived.push_back(tick);
    }

    /// Queues a line of chat. Lines leave no faster than a server takes them.
    pub fn say(&mut self, line: String) {
        self.typed.push_back(line);
    }

    /// Whether a line given to [`Client::say`] is still waiting.
    pub fn is_typing(&self) -> bool {
        !self.typed.is_empty()
    }

    /// Whether anything has been received since the last tick.
    pub fn has_unheard(&self) -> bool {
        !self.arrived.is_empty()
    }

    pub fn tick(&mut self, clock: Clock) -> Result<ClientTick, Fault> {
        let lua = &self.lua;
        tick::begin(lua, clock);
        for mut frame in self.arrived.drain(..) {
            match self.unstarted.take() {
                Some(welcome) => {
                    let applied = changes::apply(lua, &mut frame)?;
                    scripts::run_main(lua, Some(&*welcome.main_script).filter(|it| !it.is_empty()));
                    changes::start_what_arrived(lua, &applied);
                    tick::settle(lua);
                    output::or_log(lua, events::raise(lua, BuiltIn::ClientJoin, ()));
                }
                None => changes::announce(lua, changes::apply(lua, &mut frame)?),
            }
            for message in frame.messages.into_iter().filter_map(|message| message.kind) {
                output::or_log(lua, inbox::deliver(lua, None, message));
            }
        }
        // Half the burst is left unused, in case the network bunches lines.
        while let Some(line) =
            self.typed.pop_front_if(|_| self.chat.spend(clock.elapsed, chat::BURST_LINES / 2))
        {
            output::or_log(lua, chat::say(lua, To::Server, None, line));
        }
        tick::finish(lua);
        Ok(ClientTick { frames: frames(lua), report: output::take(lua) })
    }
}

/// Empties the outbox into as few frames as the limits allow.
fn frames(lua: &Lua) -> Vec<pb::ClientFrame> {
    /// Room for a message's tag and length, and for the frame's tick.
    const FRAMING_BYTES: usize = 16;
    let mut frames: Vec<pb::ClientFrame> = Vec::new();
    let mut room = 0;
    for outgoing in outbox::take(lua) {
        let message = pb::Message { kind: Some(outgoing.kind) };
        let bytes = message.encoded_len() + FRAMING_BYTES;
        match frames.last_mut() {
            Some(frame) if bytes <= room && frame.messages.len() < pb::MAX_FRAME_MESSAGES => {
                frame.messages.push(message);
            }
            _ => {
                let tick = tick::count(lua);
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
