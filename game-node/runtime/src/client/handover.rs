//! What one server's client scripts leave to the next's: the messages that may not have arrived.

use std::collections::{BTreeMap, VecDeque};

use outrigger_proto::{self as pb, message::Kind};
use outrigger_tree::codec::{self, Direction};
use outrigger_tree::{Class, InstanceId, Value};

use crate::Result;
use crate::events::BuiltIn;
use crate::features::Features;
use crate::instances::Fresh;

#[derive(Default)]
pub struct Handover {
    undelivered: Vec<Undelivered>,
    fired: BTreeMap<InstanceId, String>,
    /// Lines of chat that have been typed and not yet sent.
    pub(super) typed: VecDeque<String>,
}

struct Undelivered {
    kind: &'static str,
    name: Option<String>,
    args: Vec<Value>,
    is_lost: bool,
}

impl Handover {
    pub fn unsent_chat(&self) -> impl Iterator<Item = Kind> {
        self.typed.iter().map(|text| Kind::Chat(pb::Chat { text: text.clone(), player: 0 }))
    }

    /// Notes a reliable remote's name, as it may be gone by the time that the player leaves.
    pub(super) fn note_fired(&mut self, features: &Features, remote: InstanceId) {
        if features.instances.class(remote) == Some(Class::Remote) {
            self.fired.insert(remote, features.instances.tree().full_name(remote));
        }
    }

    /// Keeps a message if it is reliable and nothing else tells of its fate. Instances mean nothing on
    /// another server, so they become `nil`.
    pub(super) fn add(&mut self, message: Kind, is_lost: bool) {
        let decode = |args| codec::decode(args, Direction::ToServer).unwrap_or_default();
        let (kind, name, mut args) = match message {
            Kind::Chat(line) => ("chat", None, vec![Value::Text(line.text)]),
            Kind::NetEvent(event) => ("net", Some(event.name), decode(event.args)),
            Kind::Fire(fire) => {
                let Some(name) = self.fired.get(&InstanceId(fire.remote)) else { return };
                ("remote", Some(name.clone()), decode(fire.args))
            }
            _ => return,
        };
        args.iter_mut().for_each(|value| value.retain_references(&|_| false));
        self.undelivered.push(Undelivered { kind, name, args, is_lost });
    }

    /// Raises `OnUndelivered` for each, oldest first.
    pub(super) fn announce(&mut self, features: &Features) {
        self.fired.clear();
        for message in self.undelivered.drain(..) {
            features.kernel.log.or_log(message.raise(features));
        }
    }
}

impl Undelivered {
    fn raise(self, features: &Features) -> Result<bool> {
        let lua = features.kernel.lua();
        let args = lua.create_sequence_from(Fresh::all(&features.instances, &self.args)?)?;
        args.raw_set("n", self.args.len())?;
        let message = lua.create_table_from([("args", args)])?;
        message.raw_set("kind", self.kind)?;
        message.raw_set("name", self.name)?;
        message.raw_set("isLost", self.is_lost)?;
        features.events.raise(BuiltIn::Undelivered, message)
    }
}
