//! One load test, from the first join to the verdict.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant, SystemTime};

use cpu_time::ProcessTime;
use outrigger_transport::{Secret, Url};
use parking_lot::Mutex;
use tokio::time::sleep_until;
use tokio_util::sync::CancellationToken;

use crate::bots::Swarm;
use crate::checks::Check;
use crate::costs::{self, StruckFault, Victim};
use crate::plan::Plan;
use crate::progress::Progress;
use crate::summary::{RAN_TO_ITS_END, Sample, Summary};
use crate::tally::AbsenceKind;
use crate::times::Times;
use crate::watch::Watch;
use crate::{About, Fault, PlannedFault, SpawnError, Spawned};

const SAMPLE_INTERVAL: Duration = Duration::from_secs(1);
const INSPECTION_INTERVAL: Duration = Duration::from_millis(500);
const INSPECTIONS_PER_AUDIT: u32 = 10;

pub enum Target {
    /// With no admin port, only the bots' own figures are known.
    Running {
        gateways: Vec<Url>,
        admin: Option<(Url, Secret)>,
    },
    Spawned {
        fleet: Box<Spawned>,
        secret: Secret,
        strikes: Vec<PlannedFault>,
    },
}

/// `interrupt` ends the test early. Its checks are made all the same, but it does not pass.
pub async fn run(
    mut plan: Plan,
    target: Target,
    interrupt: CancellationToken,
) -> Result<Summary, SpawnError> {
    let (gateways, admins, mut fleet, strikes) = match target {
        Target::Running { gateways, admin } => (gateways, Vec::from_iter(admin), None, Vec::new()),
        Target::Spawned { fleet, secret, strikes } => {
            let [gateways, admins] = fleet.urls();
            let admins = admins.into_iter().map(|url| (url, secret.clone())).collect();
            (gateways, admins, Some(*fleet), strikes)
        }
    };
    let mut watch = Watch::new(admins).map_err(std::io::Error::other)?;
    let nodes = fleet.as_ref().map_or(1, Spawned::node_count);
    interrupt.run_until_cancelled(watch.until(false, |judge| judge.nodes.len() >= nodes)).await;

    plan.about.date = SystemTime::now();
    let (tally, traffic, stop) = Default::default();
    let swarm = Arc::new(Swarm { plan, gateways, started: Instant::now(), tally, traffic, stop });
    let observe = async {
        let _stop = swarm.stop.clone().drop_guard();
        let (ticks, injured, sampled) =
            (Mutex::default(), CancellationToken::new(), CancellationToken::new());
        let progress = Progress::new(swarm.started, swarm.plan.duration);
        let ((timeline, totals, is_whole), struck, ()) = tokio::join!(
            async {
                let _done = sampled.clone().drop_guard();
                sample(&swarm, &ticks, &progress, &interrupt, &injured).await
            },
            async {
                let _done = injured.clone().drop_guard();
                injure(fleet.as_mut(), &strikes, swarm.started, &progress, &interrupt).await
            },
            inspect(&mut watch, &ticks, &sampled),
        );
        watch.finish(&swarm).await;
        struck.map(|struck| Observed { timeline, totals, is_whole, struck, ended: Instant::now() })
    };
    let (ran, observed) = tokio::join!(swarm.run(), observe);
    let mut fleet_checks = fleet.as_mut().map(spawned_checks).unwrap_or_default();
    if let Some(fleet) = fleet {
        fleet_checks.extend(fleet.end().await);
    }
    let (observed, ()) = (observed?, ran?);
    let mut checks = checks(&watch, &swarm, fleet_checks);
    if !observed.is_whole {
        let (planned, joined) =
            (swarm.plan.duration.as_secs(), swarm.tally.lock().join_times.percentiles().count);
        let why = format!(
            "it was stopped after {:.0} s of {planned}, when {joined} of {} bots had joined and {} of {} faults had struck",
            observed.totals.seconds,
            swarm.plan.bots,
            observed.struck.len(),
            strikes.len()
        );
        checks.insert(0, Check::new(RAN_TO_ITS_END, Some(why), String::new()));
    }
    Ok(sum_up(&swarm, watch, observed, checks).judged_by(swarm.plan.limits))
}

struct Observed {
    timeline: Vec<Sample>,
    /// As of the last sample.
    totals: Totals,
    is_whole: bool,
    struck: Vec<StruckFault>,
    ended: Instant,
}

fn sum_up(swarm: &Swarm, watch: Watch, observed: Observed, checks: Vec<Check>) -> Summary {
    let (tally, nodes, Observed { timeline, totals, .. }) =
        (swarm.tally.lock(), watch.judge.nodes.values(), &observed);
    let (about, node) = (swarm.plan.about.clone(), nodes.clone().next());
    let about = About {
        game: about.game.or(node.map(|it| it.game_name.clone())),
        game_version: about.game_version.or(node.map(|it| it.game_version.clone())),
        ..about
    };
    Summary {
        ended_early: !observed.is_whole,
        bots: swarm.plan.bots,
        seconds: totals.seconds,
        join_ms: tally.join_times.clone(),
        round_trip_ms: tally.round_trips.clone(),
        resumes: tally.count(AbsenceKind::Resumed),
        transfers: tally.count(AbsenceKind::Moved),
        rejoins: tally.count(AbsenceKind::Dropped),
        failures: tally.failures.clone(),
        client_script_errors: tally.script_errors,
        first_client_script_error: tally.first_script_error.clone(),
        server_script_errors: nodes.clone().map(|node| node.script_errors).sum(),
        first_server_script_error: nodes
            .map(|it| it.first_script_error.clone())
            .find(|it| !it.is_empty()),
        bytes_down: totals.bytes_down as u64,
        bytes_up: totals.bytes_up as u64,
        own_cores: timeline.iter().map(|it| it.own_cores).sum::<f64>()
            / timeline.len().max(1) as f64,
        cores: std::thread::available_parallelism().map_or(1, usize::from),
        faults: costs::fault_costs(
            &observed.struck,
            &tally,
            &watch.probe_delays,
            swarm.started,
            observed.ended,
        ),
        tick_ms: watch.tick_times,
        timeline: observed.timeline,
        ..Summary::with_checks(about, checks)
    }
}

/// Returns once the last fault is over.
async fn injure(
    fleet: Option<&mut Spawned>,
    strikes: &[PlannedFault],
    started: Instant,
    progress: &Progress,
    interrupt: &CancellationToken,
) -> Result<Vec<StruckFault>, SpawnError> {
    let (Some(fleet), mut struck) = (fleet, Vec::new()) else { return Ok(Vec::new()) };
    for strike in strikes {
        if interrupt.run_until_cancelled(sleep_until((started + strike.at).into())).await.is_some()
        {
            progress.say(format_args!("{} strikes", strike.fault.name()));
            struck.push(fleet.strike(strike.fault, strike.victim).await?);
        }
    }
    for hit in &struck {
        if let Victim::Server(runaway) = &hit.victim {
            progress.say(format_args!("waiting for the fleet to close server {runaway}"));
            interrupt.run_until_cancelled(fleet.contain(runaway)).await;
        }
    }
    Ok(struck)
}

/// This is apart from the sampling, since a node that does not answer holds it up.
async fn inspect(watch: &mut Watch, ticks: &Mutex<Times>, until: &CancellationToken) {
    for count in 1_u32.. {
        let next = Instant::now() + INSPECTION_INTERVAL;
        let found = watch.inspect(true, count.is_multiple_of(INSPECTIONS_PER_AUDIT)).await;
        found.iter().for_each(|found| ticks.lock().add(found));
        if until.run_until_cancelled(sleep_until(next.into())).await.is_none() {
            return;
        }
    }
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
/// Also says whether it got that far.
async fn sample(
    swarm: &Swarm,
    ticks: &Mutex<Times>,
    progress: &Progress,
    interrupt: &CancellationToken,
    injured: &CancellationToken,
) -> (Vec<Sample>, Totals, bool) {
    let (mut timeline, mut before) = (Vec::new(), Totals::of(swarm));
    let is_early = || swarm.started.elapsed() < swarm.plan.duration;
    while (is_early() || !injured.is_cancelled()) && !interrupt.is_cancelled() {
        let next = SAMPLE_INTERVAL * (swarm.started.elapsed().as_secs() as u32 + 1);
        let next = if is_early() { next.min(swarm.plan.duration) } else { next };
        interrupt.run_until_cancelled(sleep_until((swarm.started + next).into())).await;
        let (now, mut tally) = (Totals::of(swarm), swarm.tally.lock());
        let span = now.seconds - before.seconds;
        let mut sample = Sample {
            second: now.seconds,
            playing: tally.fewest_playing,
            tick_p99: std::mem::take(&mut *ticks.lock()).measured().map(|it| it.p99),
            bytes_down: (now.bytes_down - before.bytes_down) / span,
            bytes_up: (now.bytes_up - before.bytes_up) / span,
            own_cores: (now.cpu_seconds - before.cpu_seconds) / span,
            ..Sample::default()
        };
        sample.add_round_trips(std::mem::take(&mut tally.recent_round_trips));
        tally.fewest_playing = tally.playing;
        progress.show(timeline.len(), &sample);
        timeline.push(sample);
        before = now;
    }
    progress.finish();
    (timeline, before, !interrupt.is_cancelled())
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
    let joined = tally.join_times.percentiles().count;
    let drops = tally.count(AbsenceKind::Dropped);
    let shut_out = tally.failures.iter().next().map(|(why, count)| format!("{count}: {why}"));
    let mut checks = vec![Check::new(
        "bots get in, and are in at the end",
        shut_out.or((joined == 0).then(|| "none did".to_owned())),
        format!("{joined} got in, and there were {drops} drops on the way"),
    )];
    checks.extend(watch.checks(&tally));
    checks.extend(watch.queues.checks(swarm.plan.max_wait));
    checks.extend(fleet_checks);
    checks
}
