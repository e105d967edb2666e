//! Calls of services, which wait here for the session changes that were made before them.
//!
//! The call is saved in the same commit, as a timer. Its key then runs it even if this server dies, so no
//! crash can separate a call from what was paid for it. That is so even if no session seems to have
//! changed, since a payment can cancel out a gain.
//!
//! A refund is saved with it too, and the key's host sends that in the commit that records a failure. If the call
//! is never saved, because it could not be made or the database refused it, this server sends the letter instead.

use std::time::Duration;

use outrigger_store_core::{Commit, Refund, ServiceKey, Timer};

use super::requests::{Requests, size_of_letter};
use crate::Result;
use crate::kernel::{Charge, Kernel};
use crate::outside::{CallError, Callee, Caller, Request, ServiceCall};

/// A saved call is run this long after it was made, unless its caller has got it through by then.
const RESCUE_DELAY: Duration = Duration::from_secs(3);

pub struct HeldCall {
    call: ServiceCall,
    pub refund: Option<Refund>,
    made: Duration,
    caller: Caller,
    charge: Charge,
}

impl HeldCall {
    /// Parks the calling thread.
    pub fn new(
        kernel: &Kernel,
        requests: &Requests,
        call: ServiceCall,
        refund: Option<Refund>,
    ) -> Result<Self> {
        let bytes = call.arguments.len() + size_of_letter(&refund);
        let charge = kernel.memory.charge_briefly(bytes)?;
        Ok(Self {
            call,
            refund,
            made: kernel.time.unix(),
            caller: requests.outside.park(Callee::Service)?,
            charge,
        })
    }

    pub fn caller(&self) -> &Caller {
        &self.caller
    }

    pub fn to(&self) -> &ServiceKey {
        &self.call.to
    }

    pub fn add_to(&self, commit: &mut Commit) {
        let ServiceCall { id, to, method, arguments, .. } = self.call.clone();
        let timer = Timer {
            method,
            arguments,
            due: self.made + RESCUE_DELAY,
            tries: 0,
            is_saved_call: true,
            refund: self.refund.clone(),
        };
        commit.services.keys.entry(to).or_default().timers.insert(id, Some(timer));
    }

    /// If it `is_saved` and its commit was not made after all, the service says so.
    pub fn send(self, requests: &Requests, is_saved: bool, on_failure: impl FnOnce() + 'static) {
        let request = Request::Service(ServiceCall { is_saved, ..self.call });
        let read = requests.storable.reading_results(self.charge);
        requests.outside.call_for(self.caller, Callee::Service, request, |reply| {
            read(reply.inspect_err(|_| on_failure()).map_err(mlua::Error::runtime)?)
        });
    }

    pub fn refusal(&self) -> CallError {
        CallError::Failed(format!("the database refuses a call of {}", self.to()))
    }

    pub fn into_caller(self) -> Caller {
        self.caller
    }
}
