//! The faults that can strike a spawned fleet, and when they do.

use std::str::FromStr;
use std::time::Duration;

use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    KillNode,
    DrainNode,
    KillGateway,
    RestartRedis,
    CutRedis,
    PauseNode,
    SlowStore,
    RunawayScript,
    BrokenBuild,
}

/// In the order of [`Fault`]'s variants.
const NAMES: [(Fault, &str); 9] = [
    (Fault::KillNode, "kill-node"),
    (Fault::DrainNode, "drain-node"),
    (Fault::KillGateway, "kill-gateway"),
    (Fault::RestartRedis, "restart-redis"),
    (Fault::CutRedis, "cut-redis"),
    (Fault::PauseNode, "pause-node"),
    (Fault::SlowStore, "slow-store"),
    (Fault::RunawayScript, "runaway-script"),
    (Fault::BrokenBuild, "broken-build"),
];

impl Fault {
    pub fn name(self) -> &'static str {
        NAMES[self as usize].1
    }
}

impl FromStr for Fault {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let known = NAMES.iter().find(|(_, known)| *known == name.trim());
        known
            .map(|(fault, _)| *fault)
            .ok_or_else(|| format!("the faults are {}", NAMES.map(|it| it.1).join(", ")))
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Strike {
    pub at: Duration,
    pub fault: Fault,
    /// Picks the node or the gateway.
    pub victim: usize,
}

/// Each fault strikes once, in an order and at times that the seed fixes, between a fifth and four
/// fifths of the way through.
pub fn schedule(faults: &[Fault], seed: u64, duration: Duration) -> Vec<Strike> {
    let (mut rng, mut faults) = (StdRng::seed_from_u64(seed), faults.to_vec());
    faults.shuffle(&mut rng);
    let share = 0.6 / faults.len() as f64;
    let strike = |(turn, fault)| Strike {
        at: duration.mul_f64(0.2 + share * (turn as f64 + rng.random_range(0.0..0.5))),
        fault,
        victim: rng.random::<u16>().into(),
    };
    faults.into_iter().enumerate().map(strike).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_seed_fixes_the_schedule() {
        let with = |seed| schedule(&NAMES.map(|it| it.0), seed, Duration::from_secs(100));
        assert_eq!(with(1), with(1));
        assert_ne!(with(1), with(2));
        assert!(
            with(1).is_sorted_by_key(|it| it.at)
                && with(1).iter().all(|it| (20..80).contains(&it.at.as_secs()))
        );
    }
}
