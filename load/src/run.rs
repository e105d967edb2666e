//! One load test, from the first join to the verdict.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use cpu_time::ProcessTime;
use indicatif::{ProgressBar, ProgressStyle};
use outrigger_transport::{Secret, Url};
use tokio::time::sleep_until;
use tokio_util::sync::CancellationToken;

use crate::bots::Swarm;
use crate::checks::Check;
use crate::plan::Plan;
use crate::summary::{Moment, Sample, Summary};
use crate::watch::Watch;
use crate::{Fault, SpawnError, Spawned, faults};

const SAMPLE_INTERVAL: Duration = Duration::from_secs(1);
const SAMPLES_PER_AUDIT: usize = 5;

pub enum Target {
    /// With no admin port, only the bots' own figures are known.
    Running {
        gateways: Vec<Url>,
        admin: Option<(Url, Secret)>,
    },
    Spawned {
        fleet: Box<Spawned>,
        secret: Secret,
        seed: u64,
    },
}

/// `interrupt` ends the test early, with its checks made all the same.
pub async fn run(
    plan: Plan,
    target: Target,
    interrupt: CancellationToken,
) -> Result<Summary, SpawnError> {
    let (gateways, admins, mut fleet, strikes) = match target {
        Target::Running { gateways, admin } => (gateways, Vec::from_iter(admin), None, Vec::new()),
        Target::Spawned { fleet, secret, seed } => {
            let [gateways, admins] = fleet.urls();
            let admins = admins.into_iter().map(|url| (url, secret.clone())).collect();
            let strikes = faults::schedule(fleet.faults(), seed, plan.duration);
            (gateways, admins, Some(*fleet), strikes)
        }
    };
    let mut watch = Watch::new(admins).map_err(std::io::Error::other)?;
    let nodes = fleet.as_ref().map_or(1, Spawned::node_count);
    interrupt.run_until_cancelled(watch.until(false, |judge| judge.nodes.len() >= nodes)).await;

    let (tally, traffic, stop) = Default::default();
    let swarm = Arc::new(Swarm { plan, gateways, started: Instant::now(), tally, traffic, stop });
    let injured = CancellationToken::new();
    let injure = async {
        let _injured = injured.clone().drop_guard();
        let mut struck = Vec::new();
        for strike in strikes {
            let due = sleep_until((swarm.started + strike.at).into());
            let Some(((), fleet)) = interrupt.run_until_cancelled(due).await.zip(fleet.as_mut())
            else {
                break;
            };
            struck.push(Moment {
                second: swarm.started.elapsed().as_secs_f64(),
                fault: strike.fault.name(),
            });
            fleet.strike(strike.fault, strike.victim, &interrupt).await?;
        }
        Ok::<_, SpawnError>(struck)
    };
    let observe = async {
        let _stop = swarm.stop.clone().drop_guard();
        let (timeline, struck) =
            tokio::join!(sample(&swarm, &mut watch, &interrupt, &injured), injure);
        watch.finish(&swarm).await;
        struck.map(|struck| (timeline, struck))
    };
    let (ran, observed) = tokio::join!(swarm.run(), observe);
    let fleet_checks = fleet.as_mut().map(spawned_checks).unwrap_or_default();
    drop(fleet);
    let ((timeline, struck), ()) = (observed?, ran?);
    let checks = checks(&watch, &swarm, fleet_checks);
    Ok(Summary::new(&swarm, &watch.judge, &watch.tick_times, timeline, struck, checks))
}

/// Since the test began.
struct Totals {
    seconds: f64,
    bytes_down: f64,
    bytes_up: f64,
    cpu_seconds: f64,
}

impl Totals {
    fn of(swarm: &Swarm) -> Self {
        Self {
            seconds: swarm.started.elapsed().as_secs_f64(),
            bytes_down: swarm.traffic.received.load(Ordering::Relaxed) as f64,
            bytes_up: swarm.traffic.sent.load(Ordering::Relaxed) as f64,
            cpu_seconds: ProcessTime::now().as_duration().as_secs_f64(),
        }
    }
}

/// Takes a sample each second until the test's time is up and the last fault is over, and shows it.
async fn sample(
    swarm: &Swarm,
    watch: &mut Watch,
    interrupt: &CancellationToken,
    injured: &CancellationToken,
) -> Vec<Sample> {
    let style = ProgressStyle::with_template("{bar:24} {pos}/{len} s  {msg}")
        .unwrap_or(ProgressStyle::default_bar());
    let progress = ProgressBar::new(swarm.plan.duration.as_secs()).with_style(style);
    let (mut timeline, mut before) = (Vec::new(), Totals::of(swarm));
    let is_early = || swarm.started.elapsed() < swarm.plan.duration;
    while (is_early() || !injured.is_cancelled()) && !interrupt.is_cancelled() {
        let next = SAMPLE_INTERVAL * (swarm.started.elapsed().as_secs() as u32 + 1);
        let next = if is_early() { next.min(swarm.plan.duration) } else { next };
        interrupt.run_until_cancelled(sleep_until((swarm.started + next).into())).await;
        let ticks =
            watch.inspect(true, (timeline.len() + 1).is_multiple_of(SAMPLES_PER_AUDIT)).await;
        let (now, mut tally) = (Totals::of(swarm), swarm.tally.lock());
        let span = now.seconds - before.seconds;
        let round_trips = Some(std::mem::take(&mut tally.recent_round_trips).percentiles())
            .filter(|it| it.count > 0);
        let sample = Sample {
            second: now.seconds,
            playing: tally.playing,
            round_trip_p50: round_trips.map(|it| it.p50),
            round_trip_p99: round_trips.map(|it| it.p99),
            tick_p99: ticks.map(|ticks| ticks.percentiles().p99),
            bytes_down: (now.bytes_down - before.bytes_down) / span,
            bytes_up: (now.bytes_up - before.bytes_up) / span,
            own_cores: (now.cpu_seconds - before.cpu_seconds) / span,
        };
        progress.set_position(now.seconds as u64);
        progress.set_message(sample.to_string());
        if progress.is_hidden() && timeline.len() % SAMPLES_PER_AUDIT == 0 {
            eprintln!("{:4.0} s  {sample}", sample.second);
        }
        timeline.push(sample);
        before = now;
    }
    progress.finish_and_clear();
    timeline
}

fn spawned_checks(fleet: &mut Spawned) -> Vec<Check> {
    let mut checks =
        vec![Check::new("no process fails by itself", fleet.casualty(), "none did".to_owned())];
    if fleet.faults().iter().any(|it| matches!(it, Fault::RunawayScript | Fault::BrokenBuild)) {
        let name = "buggy servers are taken out of use";
        checks.push(Check::new(name, fleet.mishandled(), "they were".to_owned()));
    }
    checks
}

fn checks(watch: &Watch, swarm: &Swarm, fleet_checks: Vec<Check>) -> Vec<Check> {
    let tally = swarm.tally.lock();
    let (joined, round_trips) =
        (tally.join_times.percentiles().count, tally.round_trips.percentiles());
    let shut_out = tally.failures.iter().next().map(|(why, count)| format!("{count}: {why}"));
    let mut checks = vec![Check::new(
        "bots get in and stay",
        shut_out.or((joined == 0).then(|| "none did".to_owned())),
        format!("{joined} did"),
    )];
    checks.extend(watch.checks(&tally));
    checks.extend(fleet_checks);
    checks.extend(swarm.plan.max_p99.map(|limit| {
        let is_over = round_trips.count == 0 || round_trips.p99 > limit.as_secs_f64() * 1000.0;
        let detail = format!("{:.1} ms over {} round trips", round_trips.p99, round_trips.count);
        Check::new(
            &format!("the p99 round trip is within {limit:?}"),
            is_over.then(|| detail.clone()),
            detail,
        )
    }));
    checks.extend(swarm.plan.max_drops.map(|limit| {
        let drops = tally.rejoins + tally.failures.values().sum::<u64>();
        let detail = format!("{drops} were");
        Check::new(
            &format!("at most {limit} bots are dropped"),
            (drops > limit).then(|| detail.clone()),
            detail,
        )
    }));
    checks
}
