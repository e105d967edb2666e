//! Joins a server's scripts to the exchange, in both directions.

use std::collections::VecDeque;
use std::time::Instant;

use outrigger_proto::{ServerId, outcome};
use outrigger_runtime::{FleetRequest, Reply, Server};

use crate::calls::{CallKey, Run};
use crate::exchange::{self, Exchange, PostInput, Requesters, Step};
use crate::server::protocol::Output;

pub struct Exchanging {
    pub asking: Exchange<CallKey>,
    requesters: Requesters,
}

impl Exchanging {
    pub fn new(server: &ServerId) -> Self {
        Self {
            asking: Exchange::new(server.as_str(), server.as_str()),
            requesters: Requesters::default(),
        }
    }

    pub fn hear(&mut self, input: PostInput, now: Instant, runtime: &mut Server) {
        match input {
            PostInput::Room(room) => self.asking.post.room = room,
            PostInput::Gap(_) => self.asking.hear_gap(now),
            PostInput::Messages(messages) => {
                for envelope in messages.iter().filter_map(exchange::open) {
                    let rest = self.asking.hear(envelope, now);
                    let request =
                        rest.and_then(|it| self.requesters.hear(it, now, &mut self.asking.post));
                    request
                        .into_iter()
                        .for_each(|(number, request)| runtime.hear_request(number, request));
                }
            }
        }
    }

    pub fn answer(&mut self, outcomes: Vec<(u64, outcome::Kind)>) {
        outcomes
            .into_iter()
            .for_each(|(number, it)| self.requesters.answer(number, it, &mut self.asking.post));
    }

    /// Gives the scripts of this run their answers, and the broker what is to be sent.
    pub fn advance(
        &mut self,
        now: Instant,
        run: Run,
        runtime: &mut Server,
        outputs: &mut VecDeque<Output>,
    ) {
        for step in self.asking.take_steps(now) {
            match step {
                Step::Locate(call, to) => {
                    outputs.push_back(Output::Ask(call, FleetRequest::Locate(to)))
                }
                Step::Ended(CallKey(of, call), result) if of == run => {
                    runtime.answer(call, result.map(Reply::Json))
                }
                Step::Ended(..) => {}
            }
        }
        outputs.extend(self.asking.post.take_changes().map(Output::Post));
    }

    pub fn sweep(&mut self, now: Instant) {
        self.requesters.sweep(now);
    }

    pub fn end_run(&mut self) {
        self.requesters.abandon(&mut self.asking.post);
    }

    pub fn close(mut self) -> Option<Output> {
        self.end_run();
        self.requesters.say_farewell(&mut self.asking.post);
        self.asking.post.take_changes().map(Output::Post)
    }
}
