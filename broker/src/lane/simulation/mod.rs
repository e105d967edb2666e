//! Thousands of seeded fault schedules, checked for loss, duplicates, disorder, missed gaps and
//! false gaps.

mod checker;
mod network;

use std::collections::BTreeMap;

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use super::{Micros, SECOND};
use crate::Topic;
use crate::lane::shard::Shard;
use network::Network;

const NODES: usize = 3;
const TOPICS: [&str; 3] = ["a", "b", "c"];
/// The longest that a packet takes.
const MAX_DELAY: Micros = 5_000;
/// How far apart the clocks of a primary and its replica are.
const MAX_SKEW: Micros = 20_000;
/// A subscription's start is no sharper than a round trip, the skew and the grain of two readings.
const BLUR: Micros = 2 * MAX_DELAY + MAX_SKEW + 2 * super::CLOCK_GRAIN;

#[derive(Clone, Copy)]
struct Weather {
    /// The longest that a spell of overlapping faults lasts.
    longest_outage: Micros,
    history_bytes: usize,
    /// Whether nodes crash and leave.
    mortal: bool,
}

/// Everything that happens here must be repaired, with no gap.
const REPAIRABLE: Weather =
    Weather { longest_outage: 60 * SECOND, history_bytes: 1 << 30, mortal: false };
const HARSH: Weather = Weather { longest_outage: 400 * SECOND, history_bytes: 8_000, mortal: true };

struct Run {
    network: Network,
    weather: Weather,
    /// With when each last reached a shard.
    crashed: BTreeMap<usize, Micros>,
    /// What a lagging replica has.
    replica: Shard,
    /// A shard that the lanes have used and left.
    earlier: Shard,
    /// Nodes that have yet to find the new primary, and when they will.
    stragglers: Vec<(usize, Micros)>,
}

impl Run {
    fn new(seed: u64, weather: Weather) -> Self {
        let network = Network::new(SmallRng::seed_from_u64(seed), NODES, weather.history_bytes);
        let mut run = Self {
            network,
            weather,
            crashed: [].into(),
            replica: Shard::default(),
            earlier: Shard::default(),
            stragglers: vec![],
        };
        for node in 0..NODES {
            TOPICS.iter().for_each(|&topic| run.subscribe(node, topic.into()));
        }
        run
    }

    fn random(&mut self, below: Micros) -> Micros {
        self.network.rng.random_range(0..below.max(1))
    }

    fn subscribe(&mut self, node: usize, topic: Topic) {
        self.network.checker.subscribe(self.network.now, node, topic.clone());
        self.network.nodes[node].lane.subscribe(self.network.now, topic);
    }

    /// Publishes and changes subscriptions at random, in bursts and with long silences.
    fn traffic(&mut self, span: Micros) {
        let end = self.network.now + span;
        while self.network.now < end {
            let longest = [2 * MAX_DELAY, SECOND, span / 2][self.random(3) as usize];
            let next = end.min(self.network.now + 1 + self.random(longest));
            self.advance(next);
            let (node, topic) =
                (self.random(NODES as Micros) as usize, TOPICS[self.random(3) as usize].into());
            match self.random(20) {
                _ if !self.network.nodes[node].alive || self.network.nodes[node].lane.leaving => {
                    continue;
                }
                0 => {
                    self.network.nodes[node].lane.unsubscribe(&topic);
                    self.network.checker.unsubscribe(node, topic);
                }
                1..4 => self.subscribe(node, topic),
                _ => {
                    let messages =
                        [(); 2].map(|()| self.network.checker.publish(next, node, topic.clone()));
                    self.network.nodes[node].lane.publish(next, topic, "server", messages.into());
                }
            }
            self.network.pump(node);
        }
    }

    fn advance(&mut self, end: Micros) {
        while let Some((node, at)) = self.stragglers.pop_if(|(_, at)| *at <= end) {
            self.network.run_until(at.max(self.network.now));
            self.network.nodes[node].primary = self.network.primaries.len() - 1;
            self.network.sever(true, |index, _| index == node);
        }
        self.network.run_until(end);
    }

    /// Starts a fault that is over by `until`.
    fn fault(&mut self, until: Micros) {
        let (node, notice) = (self.random(NODES as Micros) as usize, self.random(2) == 0);
        let (kind, current) = (self.random(10), self.network.primaries.len() - 1);
        let network = &mut self.network;
        let primary = &mut network.primaries[current];
        match kind {
            0 => network.sever(true, |index, _| index == node || notice),
            1 | 2 => {
                network.nodes[node].cut_until = network.nodes[node].cut_until.max(until);
                network.sever(notice, |index, _| index == node);
            }
            3 => {
                (primary.shard, primary.down_until) =
                    (Shard::default(), until.max(primary.down_until));
                network.sever(notice, |_, at| at == current);
            }
            4 if notice => primary.shard = Shard::default(),
            4 => network.flush_in = Some(node as u8),
            5 => primary.full_until = until,
            6 => network.publish(current, TOPICS[0].into(), "12 garbage".into()),
            7 => self.fail_over(until),
            // As when a lane leaves a slot that is migrating, and comes back.
            8 => {
                let left = primary.shard.clone();
                self.replica = std::mem::replace(&mut self.earlier, left);
                self.fail_over(until);
            }
            _ if !self.weather.mortal || !network.nodes[node].alive => {}
            _ if notice => network.nodes[node].lane.leave(),
            _ => {
                network.nodes[node].alive = false;
                self.crashed.insert(node, network.nodes[node].lane.confirmed);
            }
        }
    }

    /// The old primary goes on serving each node until that node finds the new one.
    fn fail_over(&mut self, until: Micros) {
        self.network.add_primary(std::mem::take(&mut self.replica));
        let now = self.network.now;
        let longest = (until - now).min(10 * SECOND);
        self.stragglers = Vec::from_iter((0..NODES).map(|node| (node, now + self.random(longest))));
        self.stragglers.sort_by_key(|&(_, at)| -at);
    }

    /// Returns how many messages were lost with a gap.
    fn play(&mut self) -> usize {
        self.traffic(3 * SECOND);
        // With one spell of faults, no later gap can excuse an earlier loss.
        for _ in 0..=self.random(2) {
            let longest = [SECOND, self.weather.longest_outage][self.random(2) as usize];
            let end = self.network.now + self.random(longest);
            for _ in 0..=self.random(4) {
                let until = end - self.random(2) * self.random(end - self.network.now);
                self.fault(until);
                let span = self.random(end - self.network.now);
                self.traffic(span);
            }
            self.traffic(end - self.network.now);
            self.replica = self.network.primaries.last().unwrap().shard.clone();
            self.traffic(6 * SECOND);
        }
        self.advance(self.network.now + super::REPAIRABLE + 2 * super::ROSTER_LEASE + 5 * SECOND);
        let nodes = &self.network.nodes;
        self.network.checker.finish(|node| nodes[node].alive, &self.crashed)
    }
}

#[test]
fn outages_of_up_to_a_minute_lose_nothing_and_give_no_gap() {
    let mut repaired = 0;
    for seed in 0..2000 {
        let mut run = Run::new(seed, REPAIRABLE);
        run.play();
        let checker = &run.network.checker;
        assert_eq!((&checker.faults[..], checker.gaps), (&[][..], 0), "seed {seed}");
        repaired += checker.repaired;
    }
    assert!(repaired > 2000, "the faults hardly bit: {repaired} repairs");
}

#[test]
fn whatever_cannot_be_repaired_is_reported() {
    let mut reported = 0;
    for seed in 0..2000 {
        let history_bytes =
            if seed % 2 == 0 { HARSH.history_bytes } else { REPAIRABLE.history_bytes };
        let mut run = Run::new(seed, Weather { history_bytes, ..HARSH });
        reported += run.play();
        assert_eq!(run.network.checker.faults, [""; 0], "seed {seed}");
    }
    assert!(reported > 2000, "the faults hardly bit: {reported} losses");
}

#[test]
fn a_publisher_that_left_during_an_outage_is_still_awaited_if_the_shard_is_flushed_in_the_repair() {
    let mut run = Run::new(0, REPAIRABLE);
    run.advance(3 * SECOND);
    let network = &mut run.network;
    network.nodes[0].cut_until = 6 * SECOND;
    network.sever(true, |node, _| node == 0);
    let message = network.checker.publish(network.now, 1, "a".into());
    network.nodes[1].lane.publish(network.now, "a".into(), "server", vec![message]);
    network.nodes[1].lane.leave();
    network.flush_in = Some(0);
    run.advance(100 * SECOND);
    assert_eq!(run.network.checker.finish(|node| node == 0, &run.crashed), 1);
    assert_eq!(run.network.checker.faults, [""; 0]);
}

#[test]
fn a_node_that_crashes_is_one_gap_and_one_that_leaves_is_none() {
    for (crashes, gaps) in [(true, 2 * TOPICS.len()), (false, 0)] {
        let mut run = Run::new(0, REPAIRABLE);
        run.advance(3 * SECOND);
        let node = &mut run.network.nodes[1];
        if crashes {
            node.alive = false
        } else {
            node.lane.leave()
        }
        run.advance(30 * SECOND);
        run.network.primaries[0].shard = Shard::default();
        run.advance(600 * SECOND);
        assert_eq!(run.network.checker.gaps, gaps);
    }
}

#[test]
fn a_publisher_that_only_a_gateway_has_seen_is_a_gap_for_all_when_it_vanishes() {
    let mut run = Run::new(0, REPAIRABLE);
    run.advance(3 * SECOND);
    run.network.nodes[0].lane.vouch_for(3 * SECOND, 99);
    run.advance(600 * SECOND);
    assert_eq!(run.network.checker.gaps, NODES * TOPICS.len());
}

#[test]
fn a_publisher_that_came_and_went_while_a_subscriber_was_away_is_a_gap_if_the_shard_lost_it() {
    let mut run = Run::new(0, REPAIRABLE);
    run.network.nodes[0].cut_until = 20 * SECOND;
    run.network.sever(true, |node, _| node == 0);
    run.advance(3 * SECOND);
    let message = run.network.checker.publish(3 * SECOND, 1, "a".into());
    run.network.nodes[1].lane.publish(3 * SECOND, "a".into(), "server", vec![message]);
    run.network.nodes[1].lane.leave();
    run.advance(10 * SECOND);
    run.network.primaries[0].shard = Shard::default();
    run.advance(200 * SECOND);
    assert_eq!(run.network.checker.finish(|node| node != 1, &run.crashed), 1);
    assert_eq!(
        (&run.network.checker.faults[..], run.network.checker.gaps),
        (&[][..], TOPICS.len())
    );
}

/// Node 1 publishes once on "a", and stays silent.
fn publish_once(run: &mut Run) {
    let Network { now, checker, nodes, .. } = &mut run.network;
    nodes[1].lane.publish(*now, "a".into(), "server", vec![checker.publish(*now, 1, "a".into())]);
    run.network.pump(1);
}

#[test]
fn a_replica_that_has_everything_and_a_fast_clock_loses_nothing() {
    let mut run = Run::new(0, REPAIRABLE);
    run.advance(10 * SECOND);
    run.network.nodes[0].cut_until = 20 * SECOND;
    run.network.sever(true, |node, _| node == 0);
    publish_once(&mut run);
    run.advance(12 * SECOND + SECOND / 2);
    run.replica = run.network.primaries[0].shard.clone();
    run.fail_over(run.network.now);
    run.network.primaries[1].skew += 5 * SECOND;
    run.advance(100 * SECOND);
    assert_eq!(run.network.checker.finish(|_| true, &run.crashed), 0);
    assert_eq!(run.network.checker.faults, [""; 0]);
}

#[test]
fn a_lane_that_stays_on_a_replaced_primary_hears_it_all_or_is_told() {
    for seconds in 50..110 {
        let mut run = Run::new(0, REPAIRABLE);
        run.advance(10 * SECOND + SECOND / 2);
        run.replica = run.network.primaries[0].shard.clone();
        run.fail_over(run.network.now);
        run.stragglers.retain(|(node, _)| *node != 0);
        run.stragglers.insert(0, (0, run.network.now + seconds * SECOND));
        run.advance(11 * SECOND);
        publish_once(&mut run);
        run.advance(300 * SECOND);
        run.network.checker.finish(|_| true, &run.crashed);
        assert_eq!(run.network.checker.faults, [""; 0], "{seconds} s");
        assert!(seconds > 60 || run.network.checker.gaps == 0, "{seconds} s");
    }
}

#[test]
fn ten_thousand_topics_subscribed_and_dropped_leave_nothing_in_a_lane() {
    let mut run = Run::new(0, Weather { history_bytes: 1 << 20, ..REPAIRABLE });
    let topics: Vec<Topic> = (0..10_000).map(|number| number.to_string().into()).collect();
    topics.iter().for_each(|topic| run.subscribe(0, topic.clone()));
    run.advance(3 * SECOND);
    for topic in &topics {
        let message = run.network.checker.publish(3 * SECOND, 0, topic.clone());
        run.network.nodes[0].lane.publish(3 * SECOND, topic.clone(), "server", vec![message]);
    }
    run.advance(6 * SECOND);
    let Network { nodes, checker, .. } = &mut run.network;
    for topic in &topics {
        nodes[0].lane.unsubscribe(topic);
        checker.unsubscribe(0, topic.clone());
    }
    assert!(topics.iter().all(|topic| std::sync::Arc::strong_count(topic) > 2));
    run.advance(200 * SECOND);
    // The checker's list of what was published holds the other reference.
    assert!(topics.iter().all(|topic| std::sync::Arc::strong_count(topic) == 2));
}

#[test]
fn heavy_traffic_alone_gives_no_gap() {
    for seed in 0..100 {
        let mut run = Run::new(seed, Weather { history_bytes: 16_000, ..REPAIRABLE });
        (0..60).for_each(|_| run.traffic(SECOND));
        run.advance(62 * SECOND);
        run.network.checker.finish(|_| true, &run.crashed);
        assert_eq!(
            (&run.network.checker.faults[..], run.network.checker.gaps),
            (&[][..], 0),
            "seed {seed}"
        );
    }
}

#[test]
fn the_checker_catches_a_lane_that_loses_messages() {
    let mut run = Run::new(0, REPAIRABLE);
    run.traffic(SECOND);
    run.network.checker.subscribe(0, 0, "a".into());
    let message = run.network.checker.publish(run.network.now, 1, "a".into());
    run.network.nodes[0].lane.unsubscribe(&"a".into());
    run.network.nodes[1].lane.publish(run.network.now, "a".into(), "server", vec![message]);
    run.advance(10 * SECOND);
    run.network.checker.finish(|_| true, &run.crashed);
    assert!(run.network.checker.faults.iter().any(|fault| fault.contains("silently lost")));
}
