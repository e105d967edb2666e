//! Requests between servers and calls of services, as they cross the broker. `exchange.proto` has the messages.
//!
//! The broker neither repeats nor reorders a sender's messages, and reports any that it loses. So a
//! request, which is sent once, runs at most once. A call of a service is sent again only when its
//! partition has changed hands or something was lost, and the host then looks for its answer first.

mod calls;
mod post;
mod requesters;
mod requests;

use std::time::{Duration, Instant};

use bytes::Bytes;
use outrigger_proto::{self as pb, envelope::Kind, outcome};
use outrigger_runtime::{Addressee, CallError, Reply, ServerRequest};
use tonic::Status;

use calls::Calls;
pub use calls::message_for;
pub use post::{Post, PostInput, PostRoom, address_topic, open, partition_topic};
pub use requesters::Requesters;
use requests::Requests;

/// How often deadlines and silences are looked at.
const SWEEP_INTERVAL: Duration = Duration::from_millis(50);

/// What is to be done for one of the requests or calls, which its asker knows as `C`.
pub enum Step<C> {
    /// It is answered with [`Exchange::hear_location`].
    Locate(C, Addressee),
    /// With a JSON list.
    Ended(C, Result<Bytes, CallError>),
}

/// The asking half of a server, or of a host of services.
pub struct Exchange<C> {
    pub post: Post,
    calls: Calls<C>,
    requests: Requests<C>,
    steps: Vec<Step<C>>,
    next_sweep: Option<Instant>,
}

impl<C: Copy + Ord> Exchange<C> {
    /// Answers come to `address`. Handlers are told that requests are `from` this name.
    pub fn new(address: &str, from: &str) -> Self {
        let (post, calls, requests) = (Post::new(address), Calls::new(), Requests::new(from));
        Self { post, calls, requests, steps: Vec::new(), next_sweep: None }
    }

    pub fn request(&mut self, asker: C, request: ServerRequest, now: Instant) {
        if self.admit(asker, request.json.len(), now) {
            self.requests.begin(asker, request, now, &mut self.post, &mut self.steps);
        }
    }

    pub fn call(&mut self, asker: C, call: pb::envelope::Call, now: Instant) {
        // A refusal says that it has taken no effect, which is not known of these.
        let may_run_anyway = call.is_saved || call.is_repeat || call.parent.is_some();
        if may_run_anyway || self.admit(asker, call.arguments.len(), now) {
            self.next_sweep.get_or_insert(now + SWEEP_INTERVAL);
            self.calls.begin(asker, call, now, &mut self.post);
        }
    }

    /// Tells a call's host of the keys that have come to wait for it.
    pub fn pass_on_waiters(&mut self, asker: C, waiters: Vec<u64>) {
        self.calls.pass_on_waiters(asker, waiters, &mut self.post);
    }

    /// Stops waiting for it. It may still run.
    pub fn cancel(&mut self, asker: C) {
        self.calls.remove(asker);
        self.requests.remove(asker);
    }

    pub fn is_locating(&self, asker: C) -> bool {
        self.requests.has(asker)
    }

    pub fn hear_location(&mut self, asker: C, reply: Result<Reply, CallError>, now: Instant) {
        let found = if let Ok(Reply::Server(found)) = reply { Some(found) } else { None };
        self.requests.hear_location(asker, found, now, &mut self.post, &mut self.steps);
    }

    /// Gives back a message that is not for the asking half.
    pub fn hear(&mut self, envelope: pb::Envelope, now: Instant) -> Option<pb::Envelope> {
        let Self { post, calls, requests, steps, .. } = self;
        let pb::Envelope { from, number, kind } = envelope;
        match kind {
            Some(Kind::Tenure(tenure)) => calls.hear_tenure(tenure, now, post),
            Some(Kind::Welcome(_)) => requests.hear_welcome(pb::ServerId::new(from), now, post),
            Some(Kind::Farewell(_)) => {
                requests.hear_farewell(&pb::ServerId::new(from), number, now, steps)
            }
            Some(Kind::Outcome(pb::Outcome { kind: Some(outcome) })) => {
                match calls.take_answered(number) {
                    Some(asker) => steps.push(Step::Ended(asker, result_of(outcome))),
                    None => requests.hear_outcome(number, outcome, now, steps),
                }
            }
            kind => return Some(pb::Envelope { from, number, kind }),
        }
        None
    }

    /// Hears that answers may have been lost.
    pub fn hear_gap(&mut self, now: Instant) {
        self.calls.send_again(now, &mut self.post);
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        self.next_sweep
    }

    pub fn take_steps(&mut self, now: Instant) -> Vec<Step<C>> {
        if self.next_sweep.is_some_and(|due| now >= due) {
            self.calls.sweep(now, &mut self.post, &mut self.steps);
            self.requests.sweep(now, &mut self.steps);
            let is_idle = self.calls.is_empty() && self.requests.is_empty();
            self.next_sweep = (!is_idle).then_some(now + SWEEP_INTERVAL);
        }
        std::mem::take(&mut self.steps)
    }

    fn admit(&mut self, asker: C, bytes: usize, now: Instant) -> bool {
        self.next_sweep.get_or_insert(now + SWEEP_INTERVAL);
        let has_room = self.post.room.bytes > bytes;
        let full = || CallError::Busy("the queue of messages for other servers is full".to_owned());
        self.steps.extend((!has_room).then(|| Step::Ended(asker, Err(full()))));
        has_room
    }
}

/// How a request or a call has ended, as the admin port gives it.
pub fn for_backends(result: Result<Bytes, CallError>) -> Result<String, Status> {
    let results = result.map_err(|error| match error {
        CallError::Unknown(_) => Status::not_found(error.to_string()),
        CallError::Busy(_) => Status::resource_exhausted(error.to_string()),
        CallError::Timeout(_) => Status::deadline_exceeded(error.to_string()),
        _ => Status::aborted(error.to_string()),
    })?;
    Ok(String::from_utf8_lossy(&results).into_owned())
}

fn result_of(outcome: outcome::Kind) -> Result<Bytes, CallError> {
    Err(match outcome {
        outcome::Kind::Results(results) => return Ok(results),
        outcome::Kind::Absent(_) => CallError::Unknown("nobody is there to handle it".to_owned()),
        outcome::Kind::Failed(why) => CallError::Failed(why),
        outcome::Kind::Unknown(why) => CallError::Unknown(why),
        outcome::Kind::Timeout(why) => CallError::Timeout(why),
        outcome::Kind::Busy(why) => CallError::Busy(why),
        outcome::Kind::Ring(why) => CallError::Ring(why),
        outcome::Kind::Lost(why) => CallError::Lost(why),
    })
}
