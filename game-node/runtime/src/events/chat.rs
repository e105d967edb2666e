//! `Chat`: lines that players type, which the server's scripts may cancel before all hear them.

use std::time::Duration;

use mlua::{Lua, Table};
use outrigger_proto::{self as pb, message::Kind};
use outrigger_tree::InstanceId;

use super::BuiltIn;
use crate::Result;
use crate::instances::Lazy;
use crate::output::{self, DropReason};
use crate::remotes::outbox::{self, To};
use crate::server::roster;
use crate::side::{client_only, server_only};
use crate::tick;
use crate::vm::{self, Text, refuse};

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

pub fn install(lua: &Lua, globals: &Table) -> Result<()> {
    let send = lua.create_function(|lua, Text(text)| {
        client_only(lua, "Chat.Send")?;
        say(lua, To::Server, None, text)
    })?;
    let broadcast = lua.create_function(|lua, Text(text)| {
        server_only(lua, "Chat.Broadcast")?;
        say(lua, To::Everyone, None, text)
    })?;
    globals.raw_set("Chat", vm::library(lua, [("Send", send), ("Broadcast", broadcast)])?)
}

pub fn say(lua: &Lua, to: To, speaker: Option<InstanceId>, text: String) -> Result<()> {
    check(&text)?;
    let line = pb::Chat { text, player: speaker.map_or(0, |speaker| speaker.0) };
    outbox::send(lua, to, Kind::Chat(line), Vec::new())
}

pub fn receive(lua: &Lua, from: Option<InstanceId>, line: pb::Chat) -> Result<()> {
    let Some(speaker) = from else {
        return super::raise(lua, BuiltIn::Chat, (Lazy(InstanceId(line.player)), line.text))
            .map(drop);
    };
    if check(&line.text).is_err() {
        output::count_drop(lua, DropReason::Refused);
        return Ok(());
    }
    if !within_rate(lua, speaker)?
        || !super::raise(lua, BuiltIn::Chat, (Lazy(speaker), &*line.text))?
    {
        return Ok(());
    }
    say(lua, To::Everyone, Some(speaker), line.text)
}

/// Counts a line that is over the rate, and tells its speaker about the first in a row.
fn within_rate(lua: &Lua, speaker: InstanceId) -> Result<bool> {
    let now = tick::now(lua);
    if roster::with(lua, speaker, |member| member.chat.spend(now, BURST_LINES)) == Some(true) {
        return Ok(true);
    }
    output::count_drop(lua, DropReason::OverRate);
    if roster::with(lua, speaker, |member| std::mem::replace(&mut member.chat.warned, true))
        == Some(false)
    {
        say(
            lua,
            To::Player(speaker),
            None,
            "You are chatting too fast: that was not sent.".to_owned(),
        )?;
    }
    Ok(false)
}

fn check(text: &str) -> Result<()> {
    match text.chars().nth(MAX_LINE_CHARS) {
        Some(_) => refuse!("a chat line is too long: the limit is {MAX_LINE_CHARS} characters"),
        None => Ok(()),
    }
}
