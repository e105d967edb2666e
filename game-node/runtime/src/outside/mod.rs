//! The one table of calls that wait for something outside the VM.
//!
//! A call has an id, a [`Service`] that sets its limit and its deadline, and a continuation. Its
//! [`Request`] leaves once the scripts that are running have waited, and its [`Reply`] comes back through [`Outside::answer`]. Whoever
//! drives the VM does the work in between, so a test can stand in for any service.

mod caller;
mod requests;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::{Rc, Weak};
use std::time::Duration;

use mlua::MultiValue;
use outrigger_tree::InstanceId;

pub use caller::Caller;
pub use requests::{CallError, CallId, FleetRequest, Reply, Request, TransferRequest};

use crate::Result;
use crate::kernel::{self, Awaited, Due, Kernel, Seconds, WaitId, refuse, weakly};

const MAX_STORE_CALLERS: usize = 4096;
const MAX_FLEET_CALLERS: usize = 1024;
/// It is longer than a node waits for its gateways, so it passes only if the node never answers.
const FLEET_TIME: Duration = Duration::from_secs(60);

/// Who is to answer a call.
#[derive(Clone, Copy, PartialEq)]
pub enum Service {
    /// It has no deadline here, since a write that is given up could split a trade.
    Store,
    Fleet,
    /// A remote function on the other side: a player's, or with `None` the server's.
    Peer {
        remote: InstanceId,
        player: Option<InstanceId>,
        timeout_seconds: f64,
    },
    Test,
}

type Continuation = Box<dyn FnOnce(Result<Reply, CallError>)>;

struct Pending {
    service: Service,
    /// The script's thread, if the call ends with it.
    wait: Option<WaitId>,
    then: Continuation,
}

pub struct Outside {
    me: Weak<Self>,
    kernel: Rc<Kernel>,
    last_id: Cell<u64>,
    pending: RefCell<BTreeMap<CallId, Pending>>,
    requests: RefCell<Vec<(CallId, Request)>>,
    /// Each [`Caller`] of the service has a clone, which counts them.
    store_callers: Rc<()>,
    fleet_callers: Rc<()>,
    have_scripts_ended: Rc<Cell<bool>>,
}

impl Outside {
    pub fn new(kernel: &Rc<Kernel>) -> Rc<Self> {
        let (last_id, pending, requests, store_callers, fleet_callers, have_scripts_ended) =
            Default::default();
        Rc::new_cyclic(|me| Self {
            me: me.clone(),
            kernel: kernel.clone(),
            last_id,
            pending,
            requests,
            store_callers,
            fleet_callers,
            have_scripts_ended,
        })
    }

    /// Parks the calling thread until the reply has come, and gives it what `read` makes of that. If
    /// the thread ends or the deadline passes first, the call is cancelled.
    pub fn call(
        &self,
        service: Service,
        request: Request,
        read: impl FnOnce(Reply) -> Result<MultiValue> + 'static,
    ) -> Result<MultiValue> {
        let id = self.next_id();
        self.await_reply(id, service, read)?;
        self.requests.borrow_mut().push((id, request));
        Ok(kernel::parked())
    }

    /// As [`Outside::call`], for a request that travels by a way of its own.
    pub fn await_reply(
        &self,
        id: CallId,
        service: Service,
        read: impl FnOnce(Reply) -> Result<MultiValue> + 'static,
    ) -> Result<()> {
        let caller = self.park(service)?;
        let Some(wait) = caller.wait else { return Ok(()) };
        let then = Box::new(move |reply: Result<Reply, CallError>| {
            let reply = reply.map_err(|error| error.to_string());
            let values = reply.and_then(|reply| read(reply).map_err(|it| kernel::message(&it)));
            match service {
                // An answer keeps its order among the other side's messages.
                Service::Peer { .. } => caller.tell_at_once(values),
                _ => caller.tell(values),
            }
        });
        self.pending.borrow_mut().insert(id, Pending { service, wait: Some(wait), then });
        self.kernel.threads.on_unpark(wait, weakly(&self.me, move |this, ()| this.cancel(id)));
        Ok(())
    }

    /// Makes a call for the engine, which goes on whatever becomes of any script.
    pub fn ask(
        &self,
        service: Service,
        request: Request,
        then: impl FnOnce(Result<Reply, CallError>) + 'static,
    ) -> CallId {
        let id = self.next_id();
        self.pending.borrow_mut().insert(id, Pending { service, wait: None, then: Box::new(then) });
        self.requests.borrow_mut().push((id, request));
        id
    }

    /// Parks the calling thread, unless the service has too many waiting already.
    pub fn park(&self, service: Service) -> Result<Caller> {
        let count =
            |callers: &Rc<()>, limit: usize, what: &str| match Rc::strong_count(callers) > limit {
                true => refuse!("busy: too many calls to {what} are waiting: the limit is {limit}"),
                false => Ok(Some(callers.clone())),
            };
        let (_counted, awaited) = match service {
            Service::Store => {
                (count(&self.store_callers, MAX_STORE_CALLERS, "stores")?, Awaited::Outside)
            }
            Service::Fleet => {
                (count(&self.fleet_callers, MAX_FLEET_CALLERS, "game.fleet")?, Awaited::Outside)
            }
            Service::Peer { .. } | Service::Test => (None, Awaited::Play),
        };
        let deadline = service.deadline().map(|(after, why)| (after, Due::Error(why)));
        let wait = self.kernel.threads.park_for(awaited, deadline)?;
        let (kernel, have_scripts_ended) = (self.kernel.clone(), self.have_scripts_ended.clone());
        Ok(Caller { kernel, have_scripts_ended, wait, _counted })
    }

    pub fn next_id(&self) -> CallId {
        self.last_id.set(self.last_id.get() + 1);
        CallId(self.last_id.get())
    }

    /// Runs the call's continuation, unless the call has ended.
    pub fn answer(&self, id: CallId, reply: Result<Reply, CallError>) {
        let pending = self.pending.borrow_mut().remove(&id);
        if let Some(pending) = pending {
            (pending.then)(reply);
        }
    }

    /// Its reply is ignored, if it has one.
    pub fn cancel(&self, id: CallId) {
        let pending = self.pending.borrow_mut().remove(&id);
        if pending.is_some_and(|it| !matches!(it.service, Service::Peer { .. })) {
            self.requests.borrow_mut().push((id, Request::Cancel));
        }
    }

    /// The caller hears later in the tick, unless a reply that is already on its way comes first.
    pub fn fail_soon(&self, id: CallId, why: &str) {
        if let Some(wait) = self.pending.borrow().get(&id).and_then(|pending| pending.wait) {
            self.kernel.threads.wake_soon(wait, Due::Error(why.to_owned()));
        }
    }

    /// Who is to answer the call, if it is pending.
    pub fn service_of(&self, id: CallId) -> Option<Service> {
        self.pending.borrow().get(&id).map(|pending| pending.service)
    }

    pub fn was_made(&self, id: CallId) -> bool {
        (1..=self.last_id.get()).contains(&id.0)
    }

    pub fn pending_calls(&self, matches: impl Fn(Service) -> bool) -> Vec<CallId> {
        self.pending
            .borrow()
            .iter()
            .filter(|(_, it)| matches(it.service))
            .map(|(id, _)| *id)
            .collect()
    }

    pub fn take_requests(&self) -> Vec<(CallId, Request)> {
        self.requests.take()
    }

    /// Wakes no script from now on. The engine's own calls go on.
    pub fn end_scripts(&self) {
        self.have_scripts_ended.set(true);
    }

    pub fn have_scripts_ended(&self) -> bool {
        self.have_scripts_ended.get()
    }
}

impl Service {
    /// How long a script waits, and the error that it then gets.
    fn deadline(self) -> Option<(Duration, String)> {
        match self {
            Self::Fleet => {
                let error = CallError::Unreachable("the fleet does not answer".to_owned());
                Some((FLEET_TIME, error.to_string()))
            }
            Self::Peer { timeout_seconds: seconds, .. } if seconds > 0.0 => {
                let why = format!("the call timed out: no answer in {seconds} seconds");
                Some((Seconds::duration(seconds), why))
            }
            _ => None,
        }
    }
}
