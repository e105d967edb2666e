//! What reaches a server between two ticks: from players, the fleet, the broker and the store.

use std::sync::Arc;
use std::time::{Duration, Instant};

use outrigger_broker::Delivery;
use outrigger_proto as pb;
use outrigger_proto::VisitNumber;
use outrigger_runtime::{CallError, CallId, DropReason, LeaveReason, PublishRoom, Reply};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::sync::oneshot;

use super::{Guest, Host, Pace};
use crate::hosted::Seat;
use crate::session::{Debt, Outlet, Stamped};
use crate::{LoadedGame, meters};

pub enum Input {
    /// With the player's transfer data.
    Join(Box<Seat>, Outlet, String),
    Messages {
        session: VisitNumber,
        frame: Stamped,
        _debt: Debt,
    },
    Latency(VisitNumber, Duration),
    Leave(VisitNumber, LeaveReason),
    Kick(VisitNumber, pb::Goodbye),
    Answer(CallId, Result<Reply, CallError>),
    /// Seats have been found for a party, or not. A script may be waiting to hear.
    Moved {
        party: Vec<VisitNumber>,
        seats: Result<Vec<pb::JoinResponse>, CallError>,
        call: Option<CallId>,
    },
    Drain(Pace),
    Audit,
    Browse(pb::BrowseRequest, oneshot::Sender<Option<pb::Browsed>>),
    Reload(Arc<LoadedGame>),
}

impl Host {
    pub(super) fn take_all(&mut self, inputs: &mut UnboundedReceiver<Input>) {
        // What arrives meanwhile is left for the next tick, so that no flood can hold this one up.
        for _ in 0..inputs.len() {
            if let Ok(input) = inputs.try_recv() {
                self.take(input);
            }
        }
        self.hear_topics();
        if let Some(store) = &mut self.store {
            store.events().for_each(|event| self.runtime.hear_store(event));
        }
    }

    pub(super) fn take(&mut self, input: Input) {
        let Some(input) = self.unless_reloading(input) else { return };
        match input {
            Input::Join(seat, outlet, data_json) => {
                let guest = Guest::new(*seat, outlet, data_json);
                self.runtime.join(guest.admission());
                self.guests.insert(guest.seat.session, guest);
            }
            Input::Messages { session, frame, .. } if frame.run == self.config.run => {
                self.runtime.receive(session, frame.tick, frame.messages)
            }
            Input::Messages { frame, .. } => {
                meters::count_dropped(DropReason::Gone, frame.messages.len() as u64)
            }
            Input::Latency(session, round_trip) => self.runtime.set_latency(session, round_trip),
            Input::Leave(session, why) => {
                self.guests.entry(session).and_modify(|guest| guest.has_hung_up = true);
                self.runtime.leave(session, why);
            }
            Input::Kick(session, goodbye) => self.runtime.kick(session, goodbye),
            Input::Answer(call, answer) => self.runtime.answer(call, answer),
            Input::Moved { party, seats, call } => self.moved(party, seats, call),
            Input::Audit => self.runtime.audit(),
            Input::Browse(request, reply) => drop(reply.send(self.runtime.browse(&request))),
            Input::Reload(game) => self.begin_reload(game),
            Input::Drain(pace) => {
                self.is_node_draining = true;
                self.lifecycle.drain(Instant::now(), pace);
            }
        }
    }

    fn hear_topics(&mut self) {
        let (bytes, weigh) = (self.services.broker.room(), outrigger_broker::weight);
        self.runtime.set_publish_room(PublishRoom { bytes, weigh });
        // These shares, and that of players' messages, keep real memory within 1.3 times the limit.
        let memory_limit = self.config.game.limits.memory;
        self.endpoint.limit_inbox(memory_limit / 8);
        // Messages wait in the inbox, which has a bound and reports what it loses.
        if self.runtime.has_unheard() || self.is_relieved {
            return;
        }
        for delivery in self.endpoint.take_about(memory_limit / 64) {
            match delivery {
                Delivery::Message { topic, from, payload } => {
                    self.runtime.hear(topic, payload, from)
                }
                Delivery::Gap(topic) => self.runtime.gap(topic),
            }
        }
    }
}
