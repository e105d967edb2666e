//! The messages that have yet to leave, in the order in which they were sent.

use std::cell::{Cell, Ref, RefCell};
use std::rc::Rc;

use outrigger_proto::message::Kind;
use outrigger_replication::Fragment;
use outrigger_tree::{Audience, InstanceId, Value};

use super::message::remote_of;
use crate::Result;
use crate::instances::Instances;
use crate::kernel::{Charge, Kernel};
use crate::players::Roster;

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
    /// The player whose message set it off.
    cause: Option<InstanceId>,
    /// Who could see its remote when it was sent. A later change must not let others hear it.
    pub may_hear: Audience,
    /// The arguments as a list, if they refer to instances, which not every player may see.
    pub referring: Option<Value>,
    _charge: Charge,
}

pub struct Outbox {
    kernel: Rc<Kernel>,
    instances: Rc<Instances>,
    roster: Rc<Roster>,
    sent: Cell<u64>,
    queue: RefCell<Vec<Outgoing>>,
}

impl Outbox {
    pub fn new(kernel: &Rc<Kernel>, instances: &Rc<Instances>, roster: &Rc<Roster>) -> Rc<Self> {
        let (sent, queue) = Default::default();
        Rc::new(Self {
            kernel: kernel.clone(),
            instances: instances.clone(),
            roster: roster.clone(),
            sent,
            queue,
        })
    }

    /// Queues a script's message. `arguments` are what `kind` holds encoded.
    pub fn send(&self, to: To, kind: Kind, arguments: Vec<Value>) -> Result<()> {
        let list = Value::List(arguments);
        let mut references = Vec::new();
        list.references(&mut references);
        let referring = (!references.is_empty()).then_some(list);
        let recipients = match &to {
            To::Server | To::Player(_) => 1,
            To::Players(players) => players.len(),
            To::Everyone => self.roster.len(),
        };
        let bytes = size_of::<Outgoing>()
            + kind.encoded_len()
            + referring.as_ref().map_or(0, Value::heap_size)
            + recipients * size_of::<Fragment>();
        self.push(to, kind, referring, self.kernel.memory.charge_briefly(bytes)?);
        Ok(())
    }

    /// Queues a small message of the engine's own, even if memory is short.
    pub fn send_anyway(&self, to: To, kind: Kind) {
        let charge = self.charge_for(&kind);
        self.push(to, kind, None, charge);
    }

    /// The serial that the next message will have.
    pub fn next_serial(&self) -> u64 {
        self.sent.get()
    }

    /// The messages that are waiting, from the one with this serial on.
    pub fn since(&self, serial: u64) -> Ref<'_, [Outgoing]> {
        Ref::map(self.queue.borrow(), |all| &all[all.partition_point(|it| it.serial < serial)..])
    }

    pub fn take(&self) -> Vec<Outgoing> {
        self.queue.take()
    }

    /// The same message for `player` alone, to be sent in a later tick.
    pub fn copy_for(&self, message: &Outgoing, player: InstanceId) -> Outgoing {
        Outgoing {
            serial: message.serial,
            to: To::Player(player),
            kind: message.kind.clone(),
            cause: message.cause,
            may_hear: message.may_hear.clone(),
            referring: message.referring.clone(),
            _charge: self.charge_for(&message.kind),
        }
    }

    fn charge_for(&self, kind: &Kind) -> Charge {
        self.kernel.memory.charge(size_of::<Outgoing>() + kind.encoded_len())
    }

    fn push(&self, to: To, kind: Kind, referring: Option<Value>, _charge: Charge) {
        let may_hear =
            remote_of(&kind).map_or(Audience::EVERYONE, |id| self.instances.tree().audience(id));
        let serial = self.sent.replace(self.sent.get() + 1);
        self.queue.borrow_mut().push(Outgoing {
            serial,
            to,
            kind,
            cause: self.kernel.lineages.sender(),
            may_hear,
            referring,
            _charge,
        });
    }
}

impl Outgoing {
    /// Whether the player is waiting for it: it is part of a call, or they set it off.
    pub fn is_awaited_by(&self, player: InstanceId) -> bool {
        matches!(self.kind, Kind::Call(_) | Kind::Answer(_)) || self.cause == Some(player)
    }

    /// The remote that the message is on.
    pub fn remote(&self) -> Option<InstanceId> {
        remote_of(&self.kind)
    }
}
