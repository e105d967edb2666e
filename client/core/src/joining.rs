//! Decides what to ask a gateway for, whether a failure is worth another try, and when.

use std::time::{Duration, Instant};

use outrigger_proto as pb;
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use tonic::Code;

/// How long a first join usually goes on trying while the fleet is unavailable.
pub const PATIENCE: Duration = Duration::from_secs(15);

const FIRST_DELAY: Duration = Duration::from_millis(100);
const LONGEST_DELAY: Duration = Duration::from_secs(1);

pub struct Joining {
    pub request: pb::JoinRequest,
    /// A player who has lost a server takes any other, and waits out whatever may pass.
    pub has_played: bool,
    /// Counts the times that the client has moved on to its next gateway.
    pub gateway: usize,
    /// When it began to look for this seat.
    pub began: Instant,
    patience: Duration,
    delay: Duration,
    random: SmallRng,
}

impl Joining {
    pub fn new(request: pb::JoinRequest, patience: Duration, seed: u64, now: Instant) -> Self {
        let random = SmallRng::seed_from_u64(seed);
        Self {
            request,
            has_played: false,
            gateway: 0,
            began: now,
            patience,
            delay: FIRST_DELAY,
            random,
        }
    }

    /// Whether to join again after this failure. That may take a less particular request.
    pub fn goes_on_after(&mut self, failure: Code, now: Instant) -> bool {
        let pb::JoinRequest { filter_json, place, .. } = &mut self.request;
        match failure {
            _ if !self.has_played => {
                failure == Code::Unavailable && now - self.began <= self.patience
            }
            Code::NotFound | Code::PermissionDenied => {
                let (filter, place) = (std::mem::take(filter_json), std::mem::take(place));
                !filter.is_empty() || !place.is_empty()
            }
            Code::Unauthenticated | Code::InvalidArgument | Code::FailedPrecondition => false,
            _ => true,
        }
    }

    /// How long to wait before the next try, at the next gateway. It is longer each time, and uneven so
    /// that clients do not return in step.
    pub fn back_off(&mut self) -> Duration {
        self.gateway += 1;
        let wait = self.delay.mul_f64(self.random.random_range(0.5..1.0));
        self.delay = LONGEST_DELAY.min(self.delay * 2);
        wait
    }

    pub fn reset_delay(&mut self) {
        self.delay = FIRST_DELAY;
    }
}
