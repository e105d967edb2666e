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

    /// Whether the fleet answers it by moving players.
    pub(crate) fn makes_moves(self) -> bool {
        matches!(self, Self::DrainNode | Self::BrokenBuild | Self::RunawayScript)
    }

    /// How long it takes before the next fault can strike. A runaway script lasts longer, and so comes last.
    fn turn(self) -> Duration {
        Duration::from_secs(match self {
            Self::KillNode | Self::RunawayScript => 1,
            Self::DrainNode | Self::KillGateway | Self::RestartRedis | Self::CutRedis => 3,
            Self::PauseNode => 6,
            Self::BrokenBuild => 7,
            Self::SlowStore => 9,
        })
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
pub struct PlannedFault {
    pub at: Duration,
    pub fault: Fault,
    /// Picks the node or the gateway.
    pub victim: usize,
}

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("these faults need a test of at least {0} s: raise --for, or give fewer")]
pub struct TooShort(u64);

/// Each fault strikes once, in an order and at times that the seed fixes, between a fifth and four
/// fifths of the way through. Each has had its turn by the end.
pub fn schedule(
    faults: &[Fault],
    seed: u64,
    duration: Duration,
) -> Result<Vec<PlannedFault>, TooShort> {
    let (mut rng, mut faults) = (StdRng::seed_from_u64(seed), faults.to_vec());
    faults.shuffle(&mut rng);
    faults.sort_by_key(|it| *it == Fault::RunawayScript);
    let may_reorder = !faults.contains(&Fault::RunawayScript);
    let (seconds, all) =
        (duration.as_secs_f64(), faults.iter().map(|it| it.turn().as_secs_f64()).sum::<f64>());
    let before_last =
        |faults: &[Fault]| all - faults.last().map_or(0.0, |it| it.turn().as_secs_f64());
    if may_reorder && before_last(&faults) > 0.6 * seconds {
        let longest =
            (0..faults.len()).max_by_key(|&index| faults[index].turn()).unwrap_or_default();
        faults[longest..].rotate_left(1);
    }
    let slack = (0.6 * seconds - before_last(&faults)).min(0.8 * seconds - all);
    if slack < -1e-9 {
        return Err(TooShort((before_last(&faults) / 0.6).max(all / 0.8).ceil() as u64));
    }
    let (share, mut free_from) = (slack.max(0.0) / faults.len() as f64, 0.2 * seconds);
    let strike = |fault: Fault| {
        let at = Duration::from_secs_f64(free_from + share * rng.random_range(0.0..0.5));
        free_from += share + fault.turn().as_secs_f64();
        PlannedFault { at, fault, victim: rng.random::<u16>().into() }
    };
    Ok(faults.into_iter().map(strike).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_seed_fixes_the_schedule() {
        let with = |seed| schedule(&NAMES.map(|it| it.0), seed, Duration::from_secs(100));
        assert_eq!(with(1), with(1));
        assert_ne!(with(1), with(2));
    }

    #[test]
    fn faults_take_turns_inside_the_shortest_test_that_is_allowed() {
        for (seed, count) in
            (0..50).flat_map(|seed| (1..=NAMES.len()).map(move |count| (seed, count)))
        {
            let with = |seconds| {
                schedule(&NAMES.map(|it| it.0)[..count], seed, Duration::from_secs(seconds))
            };
            let Err(TooShort(least)) = with(1) else { panic!("a second is enough") };
            assert_eq!(with(least - 1), Err(TooShort(least)));
            let (strikes, whole) = (with(least).unwrap(), Duration::from_millis(1000 * least + 1));
            let ends = |it: &PlannedFault| it.at + it.fault.turn();
            assert!(
                strikes
                    .windows(2)
                    .all(|pair| ends(&pair[0]) <= pair[1].at + Duration::from_millis(1))
            );
            assert!(strikes.iter().rev().skip(1).all(|it| it.fault != Fault::RunawayScript));
            assert!(strikes.iter().all(|it| it.at <= whole.mul_f64(0.8) && ends(it) <= whole));
        }
    }
}
