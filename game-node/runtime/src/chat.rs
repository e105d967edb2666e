//! `Chat`: lines that players type, which the server's scripts may cancel before all hear them.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use outrigger_proto::{self as pb, message::Kind};
use outrigger_tree::InstanceId;
use rustc_hash::FxHashMap;

use crate::Result;
use crate::events::{BuiltIn, Events};
use crate::instances::Instances;
use crate::kernel::{self, Kernel, Text, refuse};
use crate::remotes::{Outbox, To};
use crate::report::DropReason;
use crate::side::Side;

const MAX_LINE_CHARS: usize = 1024;
/// A player may say this many lines at once, and then one in each [`LINE_INTERVAL`].
pub const BURST_LINES: u32 = 10;
const LINE_INTERVAL: Duration = Duration::from_millis(500);

/// How much of a player's allowance is used: the time by which it will be whole again.
#[derive(Default)]
pub struct Allowance {
    whole_at: Duration,
    warned: bool,
}

impl Allowance {
    /// Uses up one line, if no more than `burst` would then be used.
    pub fn spend(&mut self, now: Duration, burst: u32) -> bool {
        let whole_at = self.whole_at.max(now) + LINE_INTERVAL;
        let allowed = whole_at <= now + LINE_INTERVAL * burst;
        if allowed {
            *self = Self { whole_at, warned: false };
        }
        allowed
    }
}

pub struct Chat {
    kernel: Rc<Kernel>,
    side: Rc<Side>,
    instances: Rc<Instances>,
    events: Rc<Events>,
    outbox: Rc<Outbox>,
    allowances: RefCell<FxHashMap<InstanceId, Allowance>>,
}

impl Chat {
    pub fn new(
        kernel: &Rc<Kernel>,
        side: &Rc<Side>,
        instances: &Rc<Instances>,
        events: &Rc<Events>,
        outbox: &Rc<Outbox>,
    ) -> Result<Rc<Self>> {
        let (instances, events, outbox) = (instances.clone(), events.clone(), outbox.clone());
        let this = Rc::new(Self {
            kernel: kernel.clone(),
            side: side.clone(),
            instances,
            events,
            outbox,
            allowances: RefCell::default(),
        });
        let send = kernel.function(&this, |this, Text(text)| {
            this.side.client_only("Chat.Send").and_then(|()| this.say(To::Server, None, text))
        })?;
        let broadcast = kernel.function(&this, |this, Text(text)| {
            this.side
                .server_only("Chat.Broadcast")
                .and_then(|()| this.say(To::Everyone, None, text))
        })?;
        kernel.globals.raw_set(
            "Chat",
            kernel::library(&kernel.lua(), [("Send", send), ("Broadcast", broadcast)])?,
        )?;
        Ok(this)
    }

    pub fn say(&self, to: To, speaker: Option<InstanceId>, text: String) -> Result<()> {
        check(&text)?;
        let line = pb::Chat { text, player: speaker.map_or(0, |speaker| speaker.0) };
        self.outbox.send(to, Kind::Chat(line), Vec::new())
    }

    pub fn receive(&self, from: Option<InstanceId>, line: pb::Chat) -> Result<()> {
        let announce =
            |speaker| self.events.raise(BuiltIn::Chat, (self.instances.arg(speaker), &*line.text));
        let Some(speaker) = from else { return announce(InstanceId(line.player)).map(drop) };
        if check(&line.text).is_err() {
            self.side.drops.count(DropReason::Refused);
            return Ok(());
        }
        if !self.is_within_rate(speaker)? || !announce(speaker)? {
            return Ok(());
        }
        self.say(To::Everyone, Some(speaker), line.text)
    }

    pub fn forget(&self, player: InstanceId) {
        self.allowances.borrow_mut().remove(&player);
    }

    /// Counts a line that is over the rate, and tells its speaker about the first in a row.
    fn is_within_rate(&self, speaker: InstanceId) -> Result<bool> {
        let mut allowances = self.allowances.borrow_mut();
        let allowance = allowances.entry(speaker).or_default();
        if allowance.spend(self.kernel.time.now(), BURST_LINES) {
            return Ok(true);
        }
        self.side.drops.count(DropReason::OverRate);
        if !std::mem::replace(&mut allowance.warned, true) {
            self.say(
                To::Player(speaker),
                None,
                "You are chatting too fast: that was not sent.".to_owned(),
            )?;
        }
        Ok(false)
    }
}

fn check(text: &str) -> Result<()> {
    match text.chars().nth(MAX_LINE_CHARS) {
        Some(_) => refuse!("a chat line is too long: the limit is {MAX_LINE_CHARS} characters"),
        None => Ok(()),
    }
}
