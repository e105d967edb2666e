//! Decides when another node's lease, which is in the way and has lapsed, may be revoked.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::{Fence, Lease};

/// How long a lease must be seen to have lapsed. When the database comes back from an outage they
/// all have, and their nodes need a moment to renew them.
const GRACE: Duration = Duration::from_secs(2);

/// When each lease was first and last found lapsed.
#[derive(Default)]
pub struct Lapses(BTreeMap<Fence, (Duration, Duration)>);

impl Lapses {
    pub fn note(&mut self, lease: Lease, now: Duration) {
        if lease.has_lapsed {
            self.0.entry(lease.fence).or_insert((now, now)).1 = now;
        } else {
            self.0.remove(&lease.fence);
        }
    }

    /// Starts the grace again, for when the database has been out of reach.
    pub fn clear(&mut self) {
        self.0.clear();
    }

    /// Gives the leases whose grace is over, and forgets those that nobody has asked about lately.
    pub fn take_overdue(&mut self, now: Duration) -> Vec<Fence> {
        self.0.retain(|_, (_, last)| now < *last + crate::LEASE_TIME);
        self.0.extract_if(.., |_, (first, last)| *last >= *first + GRACE).map(|it| it.0).collect()
    }
}
