//! The requests that a studio's backend makes of servers and players, by way of this node.

use std::time::Instant;

use outrigger_proto::{self as pb, NodeId, PlayerId, ServerId, request_request::To};
use outrigger_runtime::{Addressee, CallError, Reply, ServerRequest, TopicChanges, check_request};
use outrigger_storable::Size;
use tonic::Status;

use crate::exchange::{self, Exchange, PostInput, Step, for_backends};

/// As in the runtime's `queues/peers.luau`.
const MATCHMAKER_REQUEST: &str = "outrigger queues";

/// Each request is known by a number of the driver's.
pub enum BackendOutput {
    /// For the exchange's endpoint.
    Post(TopicChanges),
    /// It is answered with [`BackendCore::hear_location`].
    Locate(u64, Addressee),
    Ended(u64, Result<pb::RequestResponse, Status>),
}

/// After giving it inputs, and at its [`next_deadline`](Self::next_deadline), carry out what
/// [`run`](Self::run) gives.
pub struct BackendCore(Exchange<u64>);

impl BackendCore {
    pub fn new(node: &NodeId) -> Self {
        Self(Exchange::new(&format!("{node}-backend"), pb::FROM_BACKEND))
    }

    pub fn begin(
        &mut self,
        number: u64,
        request: pb::RequestRequest,
        now: Instant,
    ) -> Result<(), Status> {
        let pb::RequestRequest { to, name, json, timeout_seconds } = request;
        let to = match to {
            Some(To::ServerId(id)) => Addressee::Server(ServerId::new(id)),
            Some(To::PlayerId(id)) => Addressee::Player(PlayerId::new(id)),
            None => return Err(Status::invalid_argument("a request needs a server or a player")),
        };
        if name == MATCHMAKER_REQUEST {
            return Err(Status::not_found("the matchmaker cannot be called from outside"));
        }
        let seconds = Some(timeout_seconds).filter(|it| *it != 0.0);
        let timeout = check_request(&name, seconds).map_err(Status::invalid_argument)?;
        let json = if json.trim().is_empty() { "null".to_owned() } else { json };
        outrigger_storable::check(&json, Size::Message)
            .map_err(|why| Status::invalid_argument(format!("the message: {why}")))?;
        self.0.request(number, ServerRequest { to, name, json: json.into(), timeout }, now);
        Ok(())
    }

    pub fn hear_post(&mut self, input: PostInput, now: Instant) {
        match input {
            PostInput::Room(room) => self.0.post.room = room,
            PostInput::Messages(messages) => {
                messages
                    .iter()
                    .filter_map(exchange::open)
                    .for_each(|it| drop(self.0.hear(it, now)));
            }
            // A request is never sent again, so one whose answer is lost times out.
            PostInput::Gap(_) => {}
        }
    }

    pub fn hear_location(&mut self, number: u64, reply: Result<Reply, CallError>, now: Instant) {
        self.0.hear_location(number, reply, now);
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        self.0.next_deadline()
    }

    pub fn run(&mut self, now: Instant) -> Vec<BackendOutput> {
        let steps = self.0.take_steps(now).into_iter().map(|step| match step {
            Step::Locate(number, to) => BackendOutput::Locate(number, to),
            Step::Ended(number, result) => BackendOutput::Ended(
                number,
                for_backends(result).map(|results_json| pb::RequestResponse { results_json }),
            ),
        });
        steps.chain(self.0.post.take_changes().map(BackendOutput::Post)).collect()
    }
}
