//! Calls that methods make: their ids, and the finding of rings.
//!
//! Each carries the keys that wait for it. One that would have to wait for any of those is in a ring.
//! Two chains can also block each other, so a key passes on the waiters of the calls in its queue too.

use std::collections::{BTreeMap, BTreeSet};

use outrigger_proto::envelope::Parent;
use outrigger_runtime::{CallError, ServiceCall};
use outrigger_store_core::{ServiceCallId, ServiceKey};

use super::calls::{Call, Calls};
use super::keys::Key;

const MAX_DEPTH: u32 = 16;
/// A ring that this hides ends when its methods run out of time.
const MAX_WAITERS: usize = 256;

/// How often one run of a method has made each call.
#[derive(Default)]
pub struct Made(BTreeMap<(ServiceKey, String), u32>);

impl Made {
    /// Gives `call` the id that it would have in any run of its parent, and says what it is to know of that.
    pub fn adopt(
        &mut self,
        call: &mut ServiceCall,
        id: &ServiceCallId,
        parent: &Call,
    ) -> Result<Parent, CallError> {
        let count = self.0.entry((call.to.clone(), call.method.clone())).or_default();
        *count += 1;
        call.id =
            id.derive(&["call", &call.to.service, &call.to.key, &call.method, &count.to_string()]);
        let mut chain = parent.parent.clone().unwrap_or_else(|| Parent {
            root: id.0.clone(),
            tries: parent.timer.as_ref().map_or(parent.attempt, |timer| timer.tries),
            ..Parent::default()
        });
        chain.may_have_run |= parent.may_have_run;
        chain.waiters.push(hash(&parent.to));
        chain.depth += 1;
        match chain.depth {
            ..=MAX_DEPTH => Ok(chain),
            _ => Err(CallError::Ring(format!("services call each other over {MAX_DEPTH} deep"))),
        }
    }
}

/// Says so, if the call's own key is waiting for it.
pub fn find_ring(call: &Call) -> Option<String> {
    let is_ring = call.parent.as_ref()?.waiters.contains(&hash(&call.to));
    is_ring.then(|| format!("{} is itself waiting for this call", call.to))
}

/// The keys that wait for whatever `key` has called, itself included.
pub fn waiters_of(key: &Key, calls: &Calls) -> Vec<u64> {
    let parents =
        key.running.iter().chain(&key.queue).filter_map(|id| calls.get(id)?.parent.as_ref());
    let others = BTreeSet::from_iter(parents.flat_map(|parent| &parent.waiters).copied());
    others.into_iter().take(MAX_WAITERS).chain([hash(&key.name)]).collect()
}

fn hash(key: &ServiceKey) -> u64 {
    let ServiceCallId(hex) = ServiceCallId::default().derive(&[&key.service, &key.key]);
    u64::from_str_radix(&hex[..16], 16).unwrap_or_default()
}
