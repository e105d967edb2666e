//! The parts that several kinds of message have.

use bytes::Bytes;
use outrigger_proto::{self as pb, answer::Outcome, message::Kind};
use outrigger_tree::InstanceId;

pub fn remote_of(message: &Kind) -> Option<InstanceId> {
    match message {
        Kind::Fire(pb::Fire { remote, .. }) | Kind::Call(pb::Call { remote, .. }) => {
            Some(InstanceId(*remote))
        }
        _ => None,
    }
}

pub fn arguments_of(message: &mut Kind) -> Option<&mut Bytes> {
    match message {
        Kind::Fire(pb::Fire { args, .. })
        | Kind::Call(pb::Call { args, .. })
        | Kind::NetEvent(pb::NetEvent { args, .. })
        | Kind::Answer(pb::Answer { outcome: Some(Outcome::Results(args)), .. }) => Some(args),
        _ => None,
    }
}
