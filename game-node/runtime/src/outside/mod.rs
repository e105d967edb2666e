//! The one table of calls that wait for something outside the VM.
//!
//! A call has an id, a [`Callee`] that sets its limit and its deadline, and a continuation. Its
//! [`Request`] leaves once the scripts that are running have waited, and its [`Reply`] comes back through [`Outside::answer`]. Whoever
//! drives the VM does the work in between, so a test can stand in for any callee.

mod caller;
mod requests;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::{Rc, Weak};
use std::time::Duration;

use mlua::MultiValue;
use outrigger_tree::InstanceId;

pub use caller::Caller;
pub use requests::{
    Addressee, CallError, CallId, FleetRequest, HttpRequest, HttpResponse, MAX_HTTP_BODY, Reply,
    Request, SERVICE_TIME, ServerRequest, ServiceCall, TransferRequest,
};

use crate::Result;
use crate::kernel::{self, Awaited, Due, Kernel, Owner, Seconds, WaitId, refuse, weakly};

const MAX_STORE_CALLERS: usize = 4096;
const MAX_FLEET_CALLERS: usize = 1024;
const MAX_HTTP_CALLERS: usize = 64;
const MAX_REQUESTERS: usize = 4096;
const MAX_SERVICE_CALLERS: usize = 4096;
/// It is longer than a node waits for its gateways, so it passes only if the node never answers.
const FLEET_TIME: Duration = Duration::from_secs(60);

/// Who is to answer a call.
#[derive(Clone, Copy, PartialEq)]
pub enum Callee {
    /// It has no deadline here, since a write that is given up could split a trade.
    Store,
    Fleet,
    /// Another server. Its deadline is kept outside the VM, where it is known whether the request has left.
    Server,
    Service,
    /// Whoever sends the request keeps its deadline.
    Http,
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
    callee: Callee,
    /// The script's thread, if the call ends with it.
    wait: Option<WaitId>,
    owner: Owner,
    then: Continuation,
}

pub struct Outside {
    me: Weak<Self>,
    kernel: Rc<Kernel>,
    last_id: Cell<u64>,
    pending: RefCell<BTreeMap<CallId, Pending>>,
    requests: RefCell<Vec<(CallId, Request)>>,
    /// Each [`Caller`] of the callee has a clone, which counts them.
    store_callers: Rc<()>,
    fleet_callers: Rc<()>,
    requesters: Rc<()>,
    service_callers: Rc<()>,
    http_callers: Rc<()>,
    have_scripts_ended: Rc<Cell<bool>>,
}

impl Outside {
    pub fn new(kernel: &Rc<Kernel>) -> Rc<Self> {
        let (last_id, pending, requests, have_scripts_ended) = Default::default();
        let (store_callers, fleet_callers, requesters, service_callers, http_callers) =
            Default::default();
        Rc::new_cyclic(|me| Self {
            me: me.clone(),
            kernel: kernel.clone(),
            last_id,
            pending,
            requests,
            store_callers,
            fleet_callers,
            requesters,
            service_callers,
            http_callers,
            have_scripts_ended,
        })
    }

    /// Parks the calling thread until the reply has come, and gives it what `read` makes of that. If
    /// the thread ends or the deadline passes first, the call is cancelled.
    pub fn call(
        &self,
        callee: Callee,
        request: Request,
        read: impl FnOnce(Reply) -> Result<MultiValue> + 'static,
    ) -> Result<MultiValue> {
        let id = self.next_id();
        self.await_reply(id, callee, read)?;
        self.requests.borrow_mut().push((id, request));
        Ok(kernel::parked())
    }

    /// As [`Outside::call`], for a request that travels by a way of its own.
    pub fn await_reply(
        &self,
        id: CallId,
        callee: Callee,
        read: impl FnOnce(Reply) -> Result<MultiValue> + 'static,
    ) -> Result<()> {
        let read = |reply: Result<_, CallError>| read(reply.map_err(mlua::Error::runtime)?);
        self.park(callee).map(|caller| self.expect(id, callee, caller, read))
    }

    /// As [`Outside::call`], for a thread that was parked earlier. If it waits no more, nothing is asked.
    pub fn call_for(
        &self,
        caller: Caller,
        callee: Callee,
        request: Request,
        read: impl FnOnce(Result<Reply, CallError>) -> Result<MultiValue> + 'static,
    ) {
        if caller.is_waiting() {
            let id = self.next_id();
            self.expect(id, callee, caller, read);
            self.requests.borrow_mut().push((id, request));
        }
    }

    fn expect(
        &self,
        id: CallId,
        callee: Callee,
        caller: Caller,
        read: impl FnOnce(Result<Reply, CallError>) -> Result<MultiValue> + 'static,
    ) {
        let Some(wait) = caller.wait else { return };
        let then = Box::new(move |reply: Result<Reply, CallError>| {
            let values = read(reply).map_err(|it| kernel::message(&it));
            match callee {
                // An answer keeps its order among the other side's messages.
                Callee::Peer { .. } => caller.tell_at_once(values),
                _ => caller.tell(values),
            }
        });
        let owner = self.kernel.threads.context().owner;
        self.pending.borrow_mut().insert(id, Pending { callee, wait: Some(wait), owner, then });
        self.kernel.threads.on_unpark(wait, weakly(&self.me, move |this, ()| this.cancel(id)));
    }

    /// Makes a call for the engine, which goes on whatever becomes of any script.
    pub fn ask(
        &self,
        callee: Callee,
        request: Request,
        then: impl FnOnce(Result<Reply, CallError>) + 'static,
    ) -> CallId {
        let id = self.next_id();
        self.pending
            .borrow_mut()
            .insert(id, Pending { callee, wait: None, owner: Owner::ENGINE, then: Box::new(then) });
        self.requests.borrow_mut().push((id, request));
        id
    }

    /// Parks the calling thread, unless the callee has too many waiting already.
    pub fn park(&self, callee: Callee) -> Result<Caller> {
        let count =
            |callers: &Rc<()>, limit: usize, what: &str| match Rc::strong_count(callers) > limit {
                true => refuse!("busy: too many calls to {what} are waiting: the limit is {limit}"),
                false => Ok(Some(callers.clone())),
            };
        let (_counted, awaited) = match callee {
            Callee::Store => {
                (count(&self.store_callers, MAX_STORE_CALLERS, "stores")?, Awaited::Outside)
            }
            Callee::Fleet => {
                (count(&self.fleet_callers, MAX_FLEET_CALLERS, "game.fleet")?, Awaited::Outside)
            }
            Callee::Server => {
                (count(&self.requesters, MAX_REQUESTERS, "other servers")?, Awaited::Outside)
            }
            Callee::Service => {
                (count(&self.service_callers, MAX_SERVICE_CALLERS, "services")?, Awaited::Outside)
            }
            Callee::Http => {
                (count(&self.http_callers, MAX_HTTP_CALLERS, "http")?, Awaited::Outside)
            }
            Callee::Peer { .. } | Callee::Test => (None, Awaited::Play),
        };
        let deadline = callee.deadline().map(|(after, why)| (after, Due::Error(why)));
        let wait = self.kernel.threads.park_for(awaited, deadline)?;
        let (kernel, have_scripts_ended) = (self.kernel.clone(), self.have_scripts_ended.clone());
        Ok(Caller { kernel, have_scripts_ended, wait, _counted })
    }

    /// For work that no thread waits for.
    pub fn nobody(&self) -> Caller {
        let (kernel, have_scripts_ended) = (self.kernel.clone(), self.have_scripts_ended.clone());
        Caller { kernel, have_scripts_ended, wait: None, _counted: None }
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
        if pending.is_some_and(|it| !matches!(it.callee, Callee::Peer { .. })) {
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
    pub fn callee_of(&self, id: CallId) -> Option<Callee> {
        self.pending.borrow().get(&id).map(|pending| pending.callee)
    }

    /// The script that was running when the call was made, if the call is pending.
    pub fn owner_of(&self, id: CallId) -> Option<Owner> {
        self.pending.borrow().get(&id).map(|pending| pending.owner)
    }

    pub fn was_made(&self, id: CallId) -> bool {
        (1..=self.last_id.get()).contains(&id.0)
    }

    pub fn pending_calls(&self, matches: impl Fn(Callee) -> bool) -> Vec<CallId> {
        self.pending
            .borrow()
            .iter()
            .filter(|(_, it)| matches(it.callee))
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

impl Callee {
    /// How long a script waits, and the error that it then gets.
    fn deadline(self) -> Option<(Duration, String)> {
        match self {
            Self::Fleet => {
                let error = CallError::Unreachable("the fleet does not answer".to_owned());
                Some((FLEET_TIME, error.to_string()))
            }
            Self::Service => Some((SERVICE_TIME, CallError::in_doubt().to_string())),
            Self::Peer { timeout_seconds: seconds, .. } if seconds > 0.0 => {
                let why = format!("the call timed out: no answer in {seconds} seconds");
                Some((Seconds::duration(seconds), why))
            }
            _ => None,
        }
    }
}
