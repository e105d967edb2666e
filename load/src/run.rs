//! One load test, from the first join to the verdict.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use cpu_time::ProcessTime;
use indicatif::{ProgressBar, ProgressStyle};
use outrigger_proto::{self as pb, admin_client::AdminClient};
use outrigger_transport::{Authorized, LinkError, Protocol, Secret, Url};
use tokio::time::{sleep, sleep_until, timeout};
use tokio_util::sync::CancellationToken;

use crate::bots::Swarm;
use crate::checks::{Check, FLEET_CHECKS, Judge, Verdict};
use crate::summary::{Moment, Sample, Summary};
use crate::tally::Times;
use crate::{Fault, SpawnError, Spawned, faults};

const SAMPLE_INTERVAL: Duration = Duration::from_secs(1);
const SAMPLES_PER_AUDIT: usize = 5;
const INSPECT_TIME: Duration = Duration::from_secs(3);
/// How long the fleet has to be ready at the start, and to deliver what is on its way at the end.
const SETTLE_TIME: Duration = Duration::from_secs(20);

/// Makes the join request of the bot with this name.
pub type Login = Arc<dyn Fn(&str) -> pb::JoinRequest + Send + Sync>;

pub struct Plan {
    pub bots: usize,
    /// The bots' joins are spread evenly over this time.
    pub ramp: Duration,
    pub duration: Duration,
    /// Source to run in place of the game's first client script.
    pub script: Option<String>,
    pub login: Login,
    pub protocol: Protocol,
    /// For round trips.
    pub max_p99: Option<Duration>,
    /// How often bots may lose their session, or fail to get one.
    pub max_drops: Option<u64>,
}

pub enum Target {
    /// With no admin port, only the bots' own figures are known.
    Running {
        gateways: Vec<Url>,
        admin: Option<(Url, Secret)>,
    },
    Spawned {
        fleet: Box<Spawned>,
        secret: Secret,
        faults: Vec<Fault>,
        seed: u64,
    },
}

/// Watches the fleet through whichever admin port answers.
struct Watch {
    admins: Vec<AdminClient<Authorized>>,
    run: String,
    started: Instant,
    judge: Judge,
    tick_times: BTreeMap<String, Times>,
    has_answered: bool,
}

/// `interrupt` ends the test early, with its checks made all the same.
pub async fn run(
    plan: Plan,
    target: Target,
    interrupt: CancellationToken,
) -> Result<Summary, SpawnError> {
    let (gateways, admins, mut fleet, strikes) = match target {
        Target::Running { gateways, admin } => (gateways, Vec::from_iter(admin), None, Vec::new()),
        Target::Spawned { fleet, secret, faults, seed } => {
            let [gateways, admins] = fleet.urls();
            let admins = admins.into_iter().map(|url| (url, secret.clone())).collect();
            (gateways, admins, Some(*fleet), faults::schedule(&faults, seed, plan.duration))
        }
    };
    let mut watch = Watch::new(admins).map_err(std::io::Error::other)?;
    let nodes = fleet.as_ref().map_or(1, Spawned::node_count);
    interrupt.run_until_cancelled(watch.until(false, |judge| judge.nodes.len() >= nodes)).await;

    let (tally, traffic, stop) = Default::default();
    let swarm = Arc::new(Swarm { plan, gateways, started: Instant::now(), tally, traffic, stop });
    let injure = async {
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
            fleet.strike(strike.fault, strike.victim).await?;
        }
        Ok::<_, SpawnError>(struck)
    };
    let observe = async {
        let _stop = swarm.stop.clone().drop_guard();
        let (timeline, struck) = tokio::join!(sample(&swarm, &mut watch, &interrupt), injure);
        watch.finish(&swarm).await;
        struck.map(|struck| (timeline, struck))
    };
    let (ran, observed) = tokio::join!(swarm.run(), observe);
    let casualty = fleet.as_mut().map(Spawned::casualty);
    if let Some(fleet) = fleet {
        fleet.stop().await;
    }
    let ((timeline, struck), ()) = (observed?, ran?);
    let checks = watch.checks(&swarm, casualty);
    Ok(Summary::new(&swarm, &watch.judge, &watch.tick_times, timeline, struck, checks))
}

/// Takes a sample each second until the test's time is up, and shows it.
async fn sample(swarm: &Swarm, watch: &mut Watch, interrupt: &CancellationToken) -> Vec<Sample> {
    let style = ProgressStyle::with_template("{bar:24} {pos}/{len} s  {msg}")
        .unwrap_or(ProgressStyle::default_bar());
    let progress = ProgressBar::new(swarm.plan.duration.as_secs()).with_style(style);
    let totals = || {
        let bytes = [&swarm.traffic.received, &swarm.traffic.sent]
            .map(|it| it.load(Ordering::Relaxed) as f64);
        [
            swarm.started.elapsed().as_secs_f64(),
            bytes[0],
            bytes[1],
            ProcessTime::now().as_duration().as_secs_f64(),
        ]
    };
    let (mut timeline, mut before) = (Vec::new(), totals());
    while swarm.started.elapsed() < swarm.plan.duration && !interrupt.is_cancelled() {
        let next = SAMPLE_INTERVAL * (swarm.started.elapsed().as_secs() as u32 + 1);
        interrupt
            .run_until_cancelled(sleep_until(
                (swarm.started + next.min(swarm.plan.duration)).into(),
            ))
            .await;
        let ticks =
            watch.inspect(true, (timeline.len() + 1).is_multiple_of(SAMPLES_PER_AUDIT)).await;
        let (now, mut tally) = (totals(), swarm.tally.lock());
        let rate = |index: usize| (now[index] - before[index]) / (now[0] - before[0]);
        let round_trips = Some(std::mem::take(&mut tally.recent_round_trips).percentiles())
            .filter(|it| it.count > 0);
        let sample = Sample {
            second: now[0],
            playing: tally.playing,
            round_trip_p50: round_trips.map(|it| it.p50),
            round_trip_p99: round_trips.map(|it| it.p99),
            tick_p99: ticks.map(|ticks| ticks.percentiles().p99),
            bytes_down: rate(1),
            bytes_up: rate(2),
            own_cores: rate(3),
        };
        progress.set_position(now[0] as u64);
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

impl Watch {
    fn new(admins: Vec<(Url, Secret)>) -> Result<Self, LinkError> {
        let client = |(url, secret): (Url, Secret)| {
            Ok(AdminClient::new(secret.authorize(url.channel()?))
                .max_decoding_message_size(usize::MAX))
        };
        Ok(Self {
            admins: admins.into_iter().map(client).collect::<Result<_, LinkError>>()?,
            run: format!("{:x}", rand::random::<u64>()),
            started: Instant::now(),
            judge: Judge::default(),
            tick_times: BTreeMap::new(),
            has_answered: false,
        })
    }

    /// Returns the times of the ticks since the last inspection, if a gateway answered.
    async fn inspect(&mut self, probe: bool, audit: bool) -> Option<Times> {
        for _ in 0..self.admins.len() {
            let request = pb::InspectRequest { run: self.run.clone(), probe, audit };
            let Ok(Ok(answer)) = timeout(INSPECT_TIME, self.admins[0].inspect(request)).await
            else {
                self.admins.rotate_left(1);
                continue;
            };
            let (mut nodes, mut recent) = (answer.into_inner().nodes, Times::default());
            for node in &mut nodes {
                let times = self.tick_times.entry(node.node_id.clone()).or_default();
                for took in
                    node.tick_micros.drain(..).map(|micros| Duration::from_micros(micros.into()))
                {
                    times.record(took);
                    recent.record(took);
                }
            }
            self.judge.take(self.started.elapsed(), nodes);
            self.has_answered = true;
            return Some(recent);
        }
        None
    }

    /// Inspects, with no probes, until `holds` or it is time to give up.
    async fn until(&mut self, audit: bool, holds: impl Fn(&Judge) -> bool) {
        let (deadline, mut audit) = (Instant::now() + SETTLE_TIME, audit);
        while !self.admins.is_empty() && Instant::now() < deadline {
            audit &= self.inspect(false, audit).await.is_none();
            if !audit && holds(&self.judge) {
                return;
            }
            sleep(SAMPLE_INTERVAL / 5).await;
        }
    }

    /// Audits every bot once more, and waits for the last probes.
    async fn finish(&mut self, swarm: &Swarm) {
        let before = swarm.tally.lock().mirrors_checked;
        // Players who arrive after the audit are not in it, so the wait for it has an end of its own.
        let audit_ends = Instant::now() + SETTLE_TIME / 4;
        let is_audited = || {
            let tally = swarm.tally.lock();
            tally.mirrors_checked >= before + tally.playing || Instant::now() > audit_ends
        };
        self.until(true, |judge| judge.is_settled() && is_audited()).await;
    }

    /// `casualty` is there if the fleet was spawned.
    fn checks(&self, swarm: &Swarm, casualty: Option<Option<String>>) -> Vec<Check> {
        let tally = swarm.tally.lock();
        let (joined, round_trips) =
            (tally.join_times.percentiles().count, tally.round_trips.percentiles());
        let mut checks = vec![Check::new(
            "bots get in",
            (joined == 0).then(|| "none did".to_owned()),
            format!("{joined} did"),
        )];
        let unknown = |verdict, detail: &'static str| {
            FLEET_CHECKS.map(|name| Check {
                name: name.to_owned(),
                verdict,
                detail: detail.to_owned(),
            })
        };
        checks.extend(match (self.admins.is_empty(), self.has_answered) {
            (true, _) => unknown(Verdict::Skipped, "it needs --admin"),
            (false, false) => unknown(
                Verdict::Failed,
                "the admin port never answered: check --admin and the secret",
            ),
            (false, true) => self.judge.checks(&tally),
        });
        checks.extend(
            casualty.map(|fault| {
                Check::new("no process fails by itself", fault, "none did".to_owned())
            }),
        );
        checks.extend(swarm.plan.max_p99.map(|limit| {
            let is_over = round_trips.count == 0 || round_trips.p99 > limit.as_secs_f64() * 1000.0;
            let detail =
                format!("{:.1} ms over {} round trips", round_trips.p99, round_trips.count);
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
}
