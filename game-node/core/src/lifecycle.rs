//! A server's way from open to closed, as a state machine with no I/O.

use std::time::{Duration, Instant};

use crate::seats::TICKET_TIME;

/// A server that was opened on demand closes after being empty for this long.
pub const IDLE_TIME: Duration = Duration::from_secs(60);
/// How long to look for other seats. It outlasts a ticket, so that late arrivals are moved too.
const MOVING_TIME: Duration = TICKET_TIME.saturating_add(Duration::from_secs(2));
pub const CLOSING_TIME: Duration = Duration::from_secs(30);

/// How quickly a node drains.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pace {
    /// Players have their place's `drain_grace` to leave, and are then moved.
    Graceful,
    /// Players are moved now.
    Hurried,
    /// Players are disconnected now.
    Abrupt,
}

/// What a server is to do after a tick.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    Wait,
    /// Take no new players, and fire `game.draining`.
    Announce,
    MovePlayers,
    DismissPlayers,
    /// Run `bindToClose`.
    Close,
    End {
        finished: bool,
    },
}

#[derive(Clone, Copy)]
enum Stage {
    Open { last_occupied: Instant },
    Draining,
    Closing { deadline: Instant },
}

pub struct Lifecycle {
    stage: Stage,
    is_standing: bool,
    grace: Duration,
    /// Once a drain has been asked for, when to move players and when to give up on that.
    deadlines: Option<(Instant, Instant)>,
}

impl Lifecycle {
    pub fn new(now: Instant, is_standing: bool, grace: Duration) -> Self {
        Self { stage: Stage::Open { last_occupied: now }, is_standing, grace, deadlines: None }
    }

    pub fn set_grace(&mut self, grace: Duration) {
        self.grace = grace;
    }

    /// A later call can bring the deadlines forward, and never puts them back.
    pub fn drain(&mut self, now: Instant, pace: Pace) {
        let new = match pace {
            Pace::Graceful => (now + self.grace, now + self.grace + MOVING_TIME),
            Pace::Hurried => (now, now + MOVING_TIME),
            Pace::Abrupt => (now, now),
        };
        self.deadlines =
            Some(self.deadlines.map_or(new, |old| (old.0.min(new.0), old.1.min(new.1))));
    }

    pub fn step(&mut self, now: Instant, is_empty: bool, scripts_are_done: bool) -> Step {
        match self.stage {
            Stage::Open { last_occupied } => {
                self.open(now, if is_empty { last_occupied } else { now })
            }
            Stage::Draining => self.draining(now, is_empty),
            Stage::Closing { deadline } if scripts_are_done || now >= deadline => {
                Step::End { finished: scripts_are_done }
            }
            Stage::Closing { .. } => Step::Wait,
        }
    }

    fn open(&mut self, now: Instant, last_occupied: Instant) -> Step {
        let is_idle = !self.is_standing && now - last_occupied >= IDLE_TIME;
        if is_idle || self.deadlines.is_some() {
            self.stage = Stage::Draining;
            return Step::Announce;
        }
        self.stage = Stage::Open { last_occupied };
        Step::Wait
    }

    fn draining(&mut self, now: Instant, is_empty: bool) -> Step {
        match self.deadlines {
            _ if is_empty => {
                self.stage = Stage::Closing { deadline: now + CLOSING_TIME };
                Step::Close
            }
            Some((_, give_up)) if now >= give_up => Step::DismissPlayers,
            Some((start_moving, _)) if now >= start_moving => Step::MovePlayers,
            _ => Step::Wait,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Step::*;
    use super::*;

    /// The steps at some seconds, each with whether the server is then empty.
    fn steps(lifecycle: &mut Lifecycle, start: Instant, at: &[(u64, bool)]) -> Vec<Step> {
        at.iter()
            .map(|&(at, empty)| lifecycle.step(start + Duration::from_secs(at), empty, false))
            .collect()
    }

    #[test]
    fn only_a_server_opened_on_demand_closes_after_a_minute_empty() {
        let (now, moments) = (Instant::now(), [(50, false), (109, true), (110, true), (111, true)]);
        let lifecycle = |is_standing| Lifecycle::new(now, is_standing, Duration::ZERO);
        assert_eq!(steps(&mut lifecycle(false), now, &moments), [Wait, Wait, Announce, Close]);
        assert_eq!(steps(&mut lifecycle(true), now, &moments), [Wait; 4]);
    }

    #[test]
    fn a_drain_waits_then_moves_then_dismisses_then_gives_scripts_thirty_seconds() {
        let now = Instant::now();
        let mut lifecycle = Lifecycle::new(now, true, Duration::from_secs(30));
        lifecycle.drain(now, Pace::Graceful);
        let moments =
            [(0, false), (29, false), (30, false), (42, false), (43, true), (72, true), (73, true)];
        let expected =
            [Announce, Wait, MovePlayers, DismissPlayers, Close, Wait, End { finished: false }];
        assert_eq!(steps(&mut lifecycle, now, &moments), expected);
    }

    #[test]
    fn a_quicker_pace_cuts_the_wait_short_and_a_slower_one_changes_nothing() {
        let now = Instant::now();
        let mut lifecycle = Lifecycle::new(now, true, Duration::from_secs(30));
        [Pace::Graceful, Pace::Hurried, Pace::Graceful]
            .into_iter()
            .for_each(|pace| lifecycle.drain(now, pace));
        assert_eq!(steps(&mut lifecycle, now, &[(0, false), (1, false)]), [Announce, MovePlayers]);
    }
}
