//! Judges the matchmaker, in a game that has queues. It does no I/O.

use std::collections::HashMap;
use std::time::Duration;

use outrigger_proto as pb;

use crate::checks::{Check, Verdict};

/// A ticket may seem this much older than it is, since nodes' clocks differ.
const CLOCK_DOUBT_MS: u64 = 250;

#[derive(Default)]
pub struct QueueJudge {
    /// Each player's latest match.
    last: HashMap<String, pb::MatchedTicket>,
    matched: u64,
    doubled: Option<String>,
    longest: Option<Duration>,
}

impl QueueJudge {
    pub fn take(&mut self, node: &mut pb::Inspection) {
        self.longest = self.longest.max(node.longest_wait_ms.map(Duration::from_millis));
        for ticket in node.matched.drain(..) {
            self.matched += 1;
            for player in &ticket.player_ids {
                let Some(other) = self.last.insert(player.clone(), ticket.clone()) else {
                    continue;
                };
                // Each was made before the other was matched.
                if ticket.made_ms.max(other.made_ms) + CLOCK_DOUBT_MS
                    < ticket.matched_ms.min(other.matched_ms)
                    || ticket.made_ms == other.made_ms
                {
                    self.doubled = Some(format!(
                        "{player} was sent to {} and to {}",
                        other.server_id, ticket.server_id
                    ));
                }
            }
        }
    }

    /// There are none if no ticket has been seen.
    pub fn checks(&self, max_wait: Duration) -> Vec<Check> {
        let Some(longest) = self.longest else { return Vec::new() };
        let waited = format!("the longest wait was {:.1} s", longest.as_secs_f64());
        let too_long = (longest > max_wait).then(|| format!("{waited}, which is over --max-wait"));
        let mut checks = vec![
            Check::new(
                "nobody is matched twice",
                self.doubled.clone(),
                format!("{} tickets matched", self.matched),
            ),
            Check::new("no ticket waits for ever", too_long, waited),
        ];
        if self.matched == 0 {
            checks[0].verdict = Verdict::Skipped;
        }
        checks
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::Verdict::{Failed, Passed};

    #[test]
    fn tickets_that_overlap_fail_and_so_does_a_long_wait() {
        for (second, longest, verdicts) in [
            ((6000, 7000), 60, [Passed, Passed]),
            ((1000, 7000), 60, [Failed, Passed]),
            ((3000, 7000), 60, [Failed, Passed]),
            ((6000, 7000), 61, [Passed, Failed]),
        ] {
            let ticket = |(made_ms, matched_ms)| pb::MatchedTicket {
                player_ids: vec!["ann".into()],
                made_ms,
                matched_ms,
                ..Default::default()
            };
            let (matched, longest_wait_ms) =
                ([(1000, 5000), second].map(ticket).into(), Some(longest * 1000));
            let mut judge = QueueJudge::default();
            judge.take(&mut pb::Inspection { matched, longest_wait_ms, ..Default::default() });
            assert_eq!(
                Vec::from_iter(judge.checks(Duration::from_secs(60)).iter().map(|it| it.verdict)),
                verdicts
            );
        }
    }
}
