//! Puts the exchange's messages on their topics, and reads them.

use std::sync::Arc;

use bytes::Bytes;
use outrigger_proto::{self as pb, envelope::Kind, outcome};
use outrigger_runtime::TopicChanges;
use outrigger_store_core::Partition;
use prost::Message;

/// No JSON starts with it.
const MARK: u8 = 0xff;

pub enum PostInput {
    Messages(Arc<[Bytes]>),
    Gap(Arc<str>),
    Room(PostRoom),
}

/// What the broker can take just now.
#[derive(Clone, Copy)]
pub struct PostRoom {
    pub bytes: usize,
    pub is_connected: bool,
}

pub struct Post {
    address: String,
    last_number: u64,
    pub room: PostRoom,
    changes: TopicChanges,
}

pub fn address_topic(address: &str) -> String {
    format!("outrigger to {address}")
}

pub fn partition_topic(Partition(number): Partition) -> String {
    format!("outrigger partition {number}")
}

/// Whatever else is published on these topics is passed over.
pub fn open(message: &Bytes) -> Option<pb::Envelope> {
    pb::Envelope::decode(message.slice_ref(message.strip_prefix(&[MARK])?)).ok()
}

impl Post {
    pub(super) fn new(address: &str) -> Self {
        let (room, changes) =
            (PostRoom { bytes: usize::MAX, is_connected: true }, TopicChanges::default());
        let mut post = Self { address: address.to_owned(), last_number: 0, room, changes };
        post.listen(address_topic(address), true);
        post
    }

    pub fn is_own(&self, topic: &str) -> bool {
        topic == address_topic(&self.address)
    }

    pub fn listen(&mut self, topic: String, is_listening: bool) {
        self.changes.subscribed.insert(topic, is_listening);
    }

    pub fn send(&mut self, topic: String, number: u64, kind: Kind) {
        let envelope = pb::Envelope { from: self.address.clone(), number, kind: Some(kind) };
        let mut message = Vec::with_capacity(1 + envelope.encoded_len());
        message.push(MARK);
        // A vector has room for anything.
        let _ = envelope.encode(&mut message);
        self.changes.published.entry(topic).or_default().push(message.into());
    }

    /// Gives the number that its outcome will have.
    pub(super) fn ask(&mut self, topic: String, kind: Kind) -> u64 {
        self.last_number += 1;
        self.send(topic, self.last_number, kind);
        self.last_number
    }

    pub fn answer(&mut self, address: &str, number: u64, outcome: outcome::Kind) {
        self.send(
            address_topic(address),
            number,
            Kind::Outcome(pb::Outcome { kind: Some(outcome) }),
        );
    }

    pub fn take_changes(&mut self) -> Option<TopicChanges> {
        let has_any = !self.changes.published.is_empty() || !self.changes.subscribed.is_empty();
        has_any.then(|| std::mem::take(&mut self.changes))
    }
}
