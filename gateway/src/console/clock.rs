//! Puts a node's times on this gateway's clock.

use outrigger_proto as pb;

/// A node's clock is taken to be right if it seems no further off than this, as its answer takes time.
const DOUBT_SECONDS: u64 = 2;

/// `made` is when the node made the overview, by this gateway's clock.
pub fn correct_clock(overview: &mut pb::NodeOverview, made: u64) {
    if overview.now != 0 && overview.now.abs_diff(made) > DOUBT_SECONDS {
        let samples = overview.samples.iter_mut().map(|it| &mut it.second);
        let errors = overview.errors.iter_mut().flat_map(|it| [&mut it.at, &mut it.first_at]);
        let players = overview.players.iter_mut().map(|it| &mut it.since);
        for time in samples.chain(errors).chain(players) {
            *time = (*time + made).saturating_sub(overview.now);
        }
    }
}
