//! Carries the exchange's messages between a core and the broker. Nothing here waits.

use std::task::Context;

use outrigger_broker::{Broker, Delivery, Endpoint};
use outrigger_node_core::{PostInput, PostRoom};
use outrigger_runtime::TopicChanges;

use crate::topics;

/// It has an inbox apart from that of scripts' topics, so no flood on those costs it a message.
pub struct PostOffice {
    broker: Broker,
    /// An endpoint does not hear its own name, and a server may ask itself. So there are two.
    incoming: Endpoint,
    outgoing: Endpoint,
}

impl PostOffice {
    pub fn new(broker: &Broker) -> Self {
        Self {
            broker: broker.clone(),
            incoming: broker.endpoint(""),
            outgoing: broker.endpoint("exchange"),
        }
    }

    /// Hands over what has come, and returns whether there was any. Otherwise `cx` is woken for it.
    pub fn feed(&self, cx: &Context, mut hear: impl FnMut(PostInput)) -> bool {
        hear(PostInput::Room(PostRoom {
            bytes: self.broker.room(),
            is_connected: self.broker.is_connected(),
        }));
        let mut has_any = false;
        while self.incoming.poll_arrived(cx).is_ready() {
            if std::mem::replace(&mut has_any, true) {
                // What arrives meanwhile is left for the next turn.
                cx.waker().wake_by_ref();
                break;
            }
            self.incoming.take().into_iter().for_each(|delivery| match delivery {
                Delivery::Batch { messages, .. } => hear(PostInput::Messages(messages)),
                Delivery::Gap(topic) => hear(PostInput::Gap(topic)),
            });
        }
        has_any
    }

    pub fn apply(&mut self, changes: TopicChanges) {
        topics::subscribe(&mut self.incoming, changes.subscribed);
        topics::publish(&self.outgoing, changes.published);
    }
}
