//! Works out which messages may not have reached the game, when a player's time on a server ends.

use std::collections::VecDeque;

use outrigger_proto::{self as pb, message::Kind};

use crate::client::Event;

#[derive(Clone, Debug, PartialEq)]
pub struct Undelivered {
    /// A chat line, a `Net` event, or a message on a remote, which may be an unreliable one.
    pub message: Kind,
    /// Whether it is known not to have arrived, so that sending it again cannot repeat it.
    pub is_lost: bool,
}

/// Show it each frame that is sent and each event, in the order in which the game meets them.
#[derive(Default)]
pub struct Receipts {
    sent: u64,
    /// Each message has its number, counting from 0.
    unconfirmed: VecDeque<(u64, Kind)>,
    /// While there is no link, how many had been sent when it broke.
    sent_with_link: Option<u64>,
    undelivered: Vec<Undelivered>,
}

impl Receipts {
    pub fn send(&mut self, frame: &pb::ClientFrame) {
        for message in frame.messages.iter().flat_map(|it| &it.kind) {
            if let Kind::Fire(_) | Kind::NetEvent(_) | Kind::Chat(_) = message {
                self.unconfirmed.push_back((self.sent, message.clone()));
            }
            self.sent += u64::from(!matches!(message, Kind::Echo(_)));
        }
    }

    pub fn hear(&mut self, event: &Event) {
        match event {
            Event::Tick(tick) if tick.welcome.is_some() => self.end(None),
            Event::Tick(tick) => self.confirm(tick.handled),
            Event::Disconnected(_) => self.sent_with_link = self.sent_with_link.or(Some(self.sent)),
            Event::Resumed => self.sent_with_link = None,
            Event::Left(goodbye) => self.end(goodbye.as_ref()),
        }
    }

    /// Ends the count, as a new welcome and [`Event::Left`] do.
    pub fn end(&mut self, goodbye: Option<&pb::Goodbye>) {
        let handled = goodbye.and_then(|it| it.handled);
        self.confirm(handled.unwrap_or_default());
        let lost_from = handled.or(self.sent_with_link.take());
        self.undelivered = Vec::from_iter(self.unconfirmed.drain(..).map(|(earlier, message)| {
            Undelivered { message, is_lost: lost_from.is_some_and(|it| earlier >= it) }
        }));
        self.sent = 0;
    }

    pub fn has_link(&self) -> bool {
        self.sent_with_link.is_none()
    }

    /// What the last end has left, oldest first.
    pub fn take(&mut self) -> Vec<Undelivered> {
        std::mem::take(&mut self.undelivered)
    }

    fn confirm(&mut self, handled: u64) {
        while self.unconfirmed.pop_front_if(|(earlier, _)| *earlier < handled).is_some() {}
    }
}

impl Undelivered {
    /// The messages in frames that were never sent.
    pub fn unsent(frames: Vec<pb::ClientFrame>) -> impl Iterator<Item = Self> {
        let messages = frames.into_iter().flat_map(|frame| frame.messages);
        messages.flat_map(|it| it.kind).map(|message| Self { message, is_lost: true })
    }
}
