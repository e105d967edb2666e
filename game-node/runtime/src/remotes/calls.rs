//! Asking the other side and answering it. Every call ends in an answer or in an error.

use std::cell::RefCell;
use std::rc::{Rc, Weak};

use mlua::MultiValue;
use outrigger_proto::{self as pb, answer::Outcome as Said, message::Kind};
use outrigger_tree::InstanceId;
use rustc_hash::FxHashMap;

use super::arguments::Arguments;
use super::outbox::{Outbox, To};
use super::registry::{REMOTE_DESTROYED, Registry};
use crate::Result;
use crate::instances::capture::Captured;
use crate::instances::{Fresh, Instances};
use crate::kernel::{self, Context, Kernel, Outcome, weakly};
use crate::outside::{CallError, CallId, Callee, Outside, Reply};
use crate::report::DropReason;
use crate::side::Side;

pub const TOO_MANY_CALLS: &str = "too many calls";
pub const PLAYER_LEFT: &str = "the player has left";
pub const REMOTE_HIDDEN: &str = "the player cannot see the remote function";

/// How many calls from one player may be waiting for their handlers to return.
const MAX_IN_FLIGHT: usize = 1024;

pub struct Calls {
    me: Weak<Self>,
    kernel: Rc<Kernel>,
    side: Rc<Side>,
    outside: Rc<Outside>,
    instances: Rc<Instances>,
    registry: Rc<Registry>,
    arguments: Rc<Arguments>,
    outbox: Rc<Outbox>,
    /// How many calls from each sender are being answered.
    in_flight: RefCell<FxHashMap<Option<InstanceId>, usize>>,
}

impl Calls {
    pub fn new(
        kernel: &Rc<Kernel>,
        side: &Rc<Side>,
        outside: &Rc<Outside>,
        instances: &Rc<Instances>,
        registry: &Rc<Registry>,
        arguments: &Rc<Arguments>,
        outbox: &Rc<Outbox>,
    ) -> Rc<Self> {
        Rc::new_cyclic(|me| Self {
            me: me.clone(),
            kernel: kernel.clone(),
            side: side.clone(),
            outside: outside.clone(),
            instances: instances.clone(),
            registry: registry.clone(),
            arguments: arguments.clone(),
            outbox: outbox.clone(),
            in_flight: RefCell::default(),
        })
    }

    /// Sends a question to a player, or with `None` to the server, and parks the calling thread.
    pub(super) fn ask(
        &self,
        remote: InstanceId,
        player: Option<InstanceId>,
        arguments: Captured,
    ) -> Result<MultiValue> {
        let id = self.outside.next_id();
        let call = pb::Call { remote: remote.0, id: id.0, args: arguments.encoded };
        self.outbox.send(To::peer(player), Kind::Call(call), arguments.values)?;
        let timeout_seconds = self.instances.tree().property(remote, "timeout").as_number();
        let instances = self.instances.clone();
        let read = move |reply| match reply {
            Reply::Values(values) => Fresh::all(&instances, &values),
            other => Err(other.unexpected()),
        };
        self.outside.await_reply(id, Callee::Peer { remote, player, timeout_seconds }, read)?;
        Ok(kernel::parked())
    }

    /// Resumes the thread that asked. An answer counts only from whoever was asked.
    pub fn on_answer(&self, from: Option<InstanceId>, answer: pb::Answer) {
        let id = CallId(answer.call);
        let remote = match self.outside.callee_of(id) {
            Some(Callee::Peer { remote, player, .. }) if player == from => remote,
            None if self.outside.was_made(id) => {
                return self.side.drops.count(DropReason::Gone);
            }
            _ => return self.side.drops.count(DropReason::Refused),
        };
        let results = match answer.outcome.unwrap_or(Said::Results(Default::default())) {
            Said::Error(message) => Err(message),
            Said::Results(results) => self
                .arguments
                .decode(from, results, self.arguments.max_values(remote))
                .map_err(|why| {
                    self.registry.count_drop(Some(remote), DropReason::Refused);
                    format!("the answer was refused: {why}")
                }),
        };
        self.outside.answer(id, results.map(Reply::Values).map_err(CallError::Raised));
    }

    /// Runs the handler of a question, and answers once it ends.
    pub fn on_call(&self, from: Option<InstanceId>, call: pb::Call) {
        let id = call.id;
        if let Err(why) = self.start_handler(from, call) {
            self.refuse(from, id, &why);
        }
    }

    /// Answers a call with an error, which must name no file or line.
    pub fn refuse(&self, to: Option<InstanceId>, call: u64, why: &str) {
        let error = Said::Error(why[..why.floor_char_boundary(kernel::MAX_TOLD_BYTES)].to_owned());
        self.outbox
            .send_anyway(To::peer(to), Kind::Answer(pb::Answer { call, outcome: Some(error) }));
    }

    /// Fails a call that could not be sent.
    pub fn fail(&self, call: &pb::Call, why: &str) {
        self.outside.fail_soon(CallId(call.id), why);
    }

    pub fn fail_on_player(&self, left: InstanceId) {
        self.fail_where(
            PLAYER_LEFT,
            |it| matches!(it, Callee::Peer { player, .. } if player == Some(left)),
        );
    }

    pub(super) fn fail_on_remote(&self, gone: InstanceId) {
        self.fail_where(
            REMOTE_DESTROYED,
            |it| matches!(it, Callee::Peer { remote, .. } if remote == gone),
        );
    }

    fn fail_where(&self, why: &str, matches: impl Fn(Callee) -> bool) {
        self.outside
            .pending_calls(matches)
            .into_iter()
            .for_each(|id| self.outside.fail_soon(id, why));
    }

    fn start_handler(&self, from: Option<InstanceId>, call: pb::Call) -> Result<(), String> {
        let remote = InstanceId(call.remote);
        let values = self.arguments.accept(from, remote, true, call.args)?;
        let text = |error| kernel::message(&error);
        let Some((owner, handler)) = self.registry.handler(remote).map_err(text)? else {
            self.registry.count_drop(Some(remote), DropReason::Unheard);
            let name = if from.is_some() { "onServerInvoke" } else { "onClientInvoke" };
            return Err(format!("there is no handler: nothing is assigned to {name}"));
        };
        if from.is_some() && self.in_flight.borrow().get(&from) == Some(&MAX_IN_FLIGHT) {
            self.registry.count_drop(Some(remote), DropReason::OverRate);
            return Err(TOO_MANY_CALLS.to_owned());
        }
        let args = match from {
            Some(_) => self.arguments.with_sender(from, &values),
            None => Fresh::all(&self.instances, &values),
        };
        let (args, id, max_values) =
            (args.map_err(text)?, call.id, self.arguments.max_values(remote));
        let then =
            weakly(&self.me, move |this, outcome| this.conclude(from, id, outcome, max_values));
        *self.in_flight.borrow_mut().entry(from).or_default() += 1;
        let started =
            self.kernel.threads.supervise_call(Context::handler(owner), handler, args, then);
        started.inspect_err(|_| self.count_off(from)).map_err(text)
    }

    fn count_off(&self, sender: Option<InstanceId>) {
        let mut in_flight = self.in_flight.borrow_mut();
        if let Some(left @ 1..) = in_flight.remove(&sender).map(|count| count - 1) {
            in_flight.insert(sender, left);
        }
    }

    fn conclude(&self, to: Option<InstanceId>, call: u64, outcome: Outcome, max_values: usize) {
        self.count_off(to);
        let why = match outcome {
            Outcome::Returned(results) => match self.send_results(to, call, &results, max_values) {
                Ok(()) => return,
                Err(error) => format!("the answer cannot cross: {}", kernel::message(&error)),
            },
            Outcome::Failed(failure) => {
                self.kernel.log.error(failure.for_log());
                self.side.for_other_side(&self.kernel, &failure.message)
            }
            Outcome::Stopped => "the script that was answering stopped".to_owned(),
        };
        self.refuse(to, call, &why);
    }

    fn send_results(
        &self,
        to: Option<InstanceId>,
        call: u64,
        results: &MultiValue,
        max_values: usize,
    ) -> Result<()> {
        let Captured { values, encoded } = self.arguments.capture(results, max_values)?;
        let answer = Kind::Answer(pb::Answer { call, outcome: Some(Said::Results(encoded)) });
        self.outbox.send(To::peer(to), answer, values)
    }
}
