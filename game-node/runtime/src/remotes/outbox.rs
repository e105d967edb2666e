//! The messages that leave with this tick, in the order in which they were sent.

use mlua::Lua;
use outrigger_proto::message::Kind;
use outrigger_tree::{Audience, InstanceId, Part, Value};

use crate::Result;
use crate::instances::tree;
use crate::vm::memory::{self, Charge};
use crate::vm::state;

#[derive(Clone, Debug)]
pub enum To {
    Server,
    Player(InstanceId),
    Players(Vec<InstanceId>),
    Everyone,
}

impl To {
    /// The other end of a call: a player on a server, and `None` on a client.
    pub fn peer(player: Option<InstanceId>) -> Self {
        player.map_or(Self::Server, Self::Player)
    }
}

pub struct Outgoing {
    /// Counts the messages that this side has sent before.
    pub serial: u64,
    pub to: To,
    pub kind: Kind,
    /// Who could see its remote when it was sent. A later change must not let others hear it.
    pub may_hear: Audience,
    /// The arguments as a list, if they refer to instances, which not every player may see.
    pub referring: Option<Value>,
    _charge: Charge,
}

#[derive(Default)]
struct Outbox {
    sent: u64,
    queue: Vec<Outgoing>,
}

pub fn install(lua: &Lua) {
    lua.set_app_data(Outbox::default());
}

/// Queues a script's message. `arguments` are what `kind` holds encoded.
pub fn send(lua: &Lua, to: To, kind: Kind, arguments: Vec<Value>) -> Result<()> {
    let list = Value::List(arguments);
    let mut references = Vec::new();
    list.references(&mut references);
    let referring = (!references.is_empty()).then_some(list);
    let recipients = match &to {
        To::Server | To::Player(_) => 1,
        To::Players(players) => players.len(),
        To::Everyone => crate::server::roster::len(lua),
    };
    let bytes = size_of::<Outgoing>()
        + kind.encoded_len()
        + referring.as_ref().map_or(0, Value::heap_size)
        + recipients * size_of::<Part>();
    push(lua, to, kind, referring, memory::borrow(lua, bytes)?);
    Ok(())
}

/// Queues a small message of the engine's own, even if memory is short.
pub fn send_anyway(lua: &Lua, to: To, kind: Kind) {
    let charge = memory::charge(lua, size_of::<Outgoing>() + kind.encoded_len());
    push(lua, to, kind, None, charge);
}

pub fn share_error(lua: &Lua, text: String) {
    send_anyway(lua, To::Everyone, Kind::ScriptError(text));
}

/// The serial that the next message will have.
pub fn next_serial(lua: &Lua) -> u64 {
    state::<Outbox>(lua).sent
}

pub fn take(lua: &Lua) -> Vec<Outgoing> {
    std::mem::take(&mut state::<Outbox>(lua).queue)
}

fn push(lua: &Lua, to: To, kind: Kind, referring: Option<Value>, _charge: Charge) {
    let may_hear =
        super::message::remote_of(&kind).map_or(Audience::EVERYONE, |id| tree(lua).audience(id));
    let mut outbox = state::<Outbox>(lua);
    let serial = outbox.sent;
    outbox.sent += 1;
    outbox.queue.push(Outgoing { serial, to, kind, may_hear, referring, _charge });
}

impl Outgoing {
    /// The remote that the message is on.
    pub fn remote(&self) -> Option<InstanceId> {
        super::message::remote_of(&self.kind)
    }

    /// The same message for `player` alone, to be sent in a later tick.
    pub fn copy_for(&self, lua: &Lua, player: InstanceId) -> Self {
        let _charge = memory::charge(lua, size_of::<Self>() + self.kind.encoded_len());
        let (kind, referring) = (self.kind.clone(), self.referring.clone());
        Self {
            serial: self.serial,
            to: To::Player(player),
            kind,
            may_hear: self.may_hear.clone(),
            referring,
            _charge,
        }
    }

    pub fn is_reliable(&self, lua: &Lua) -> bool {
        let class = self.remote().and_then(|id| tree(lua).get(id).map(|node| node.class()));
        class != Some(outrigger_tree::Class::UnreliableRemote)
    }
}
