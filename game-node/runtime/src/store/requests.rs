//! Requests to the node's keeper, and the stored values that they carry.

use std::rc::Rc;

use bytes::Bytes;
use mlua::{MultiValue, Value};
use outrigger_storable::Size;
use outrigger_store_core::{self as core, Answer, Failure, Found, Key, Query, Refund};

use crate::outside::{CallError, CallId, Callee, Caller, Outside, Reply, Request};
use crate::values::storable::Storable;
use crate::{Result, kernel};

pub struct Requests {
    pub outside: Rc<Outside>,
    pub storable: Rc<Storable>,
}

pub fn size_of_letter(refund: &Option<Refund>) -> usize {
    refund.as_ref().map_or(0, |it| it.json.len())
}

impl Requests {
    /// Parks the calling thread. The caller counts against the limit until it is dropped, since a write
    /// goes on after its script has been told that the database does not answer.
    pub fn park(&self) -> Result<Caller> {
        self.outside.park(Callee::Store)
    }

    pub fn ask(
        &self,
        request: core::Request,
        then: impl FnOnce(Result<Answer, Failure>) + 'static,
    ) -> CallId {
        self.outside.ask(Callee::Store, Request::Store(request), |reply| {
            then(match reply {
                Ok(Reply::Store(answer)) => Ok(answer),
                Err(CallError::Store(failure)) => Err(failure),
                _ => Err(Failure::Unreachable),
            })
        })
    }

    /// Parks the calling thread, which then gets what `read` makes of the answer.
    pub fn query(
        &self,
        query: Query,
        read: impl FnOnce(Found) -> Result<MultiValue> + 'static,
    ) -> Result<MultiValue> {
        self.outside.call(Callee::Store, Request::Store(core::Request::Query(query)), |reply| {
            match reply {
                Reply::Store(Answer::Found(found)) => read(found),
                other => Err(other.unexpected()),
            }
        })
    }

    /// Makes a request that is answered with a key's value.
    pub fn ask_value(
        &self,
        request: fn(Key) -> core::Request,
        key: &Key,
        then: impl FnOnce(Result<Option<Bytes>, Failure>) + 'static,
    ) {
        let value = |answer| if let Answer::Value(value) = answer { value } else { None };
        self.ask(request(key.clone()), move |answer| then(answer.map(value)));
    }

    /// For a default, or a value to be set. It gives `None` for `nil`.
    pub fn encode(&self, value: &Value, name: &str) -> Result<Option<Bytes>> {
        (!value.is_nil()).then(|| self.storable.encode(value, name, Size::Stored)).transpose()
    }

    /// What cannot be read is an error, and never `nil`.
    pub fn decode(&self, json: Option<&Bytes>) -> Result<Value, String> {
        let decoded = json.map_or(Ok(Value::Nil), |json| self.storable.decode_stored(json));
        decoded.map_err(|error| {
            format!("the stored value cannot be read: {}", kernel::message(&error))
        })
    }
}
