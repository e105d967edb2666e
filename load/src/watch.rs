//! Watches the fleet through whichever admin port answers.

use std::collections::BTreeMap;
use std::time::{Duration, Instant, UNIX_EPOCH};

use outrigger_proto::{self as pb, admin_client::AdminClient};
use outrigger_transport::{Authorized, LinkError, Secret, Url};
use tokio::time::{sleep, timeout};

use crate::bots::Swarm;
use crate::checks::{Check, FLEET_CHECKS, Judge, Verdict};
use crate::peaks::Peaks;
use crate::queues::QueueJudge;
use crate::tally::Tally;
use crate::times::Times;

const RETRY_DELAY: Duration = Duration::from_millis(200);
const INSPECT_TIME: Duration = Duration::from_secs(3);
/// How long the fleet has to be ready at the start, and to deliver what is on its way at the end.
const SETTLE_TIME: Duration = Duration::from_secs(20);

pub struct Watch {
    admins: Vec<AdminClient<Authorized>>,
    run: String,
    started: Instant,
    pub judge: Judge,
    pub queues: QueueJudge,
    pub tick_times: BTreeMap<String, Times>,
    /// How late probes have been, by when they were published.
    pub probe_delays: Peaks,
    has_answered: bool,
}

impl Watch {
    pub fn new(admins: Vec<(Url, Secret)>) -> Result<Self, LinkError> {
        let client = |(url, secret): (Url, Secret)| {
            Ok(AdminClient::new(secret.authorize(url.channel()?))
                .max_decoding_message_size(usize::MAX))
        };
        Ok(Self {
            admins: admins.into_iter().map(client).collect::<Result<_, LinkError>>()?,
            run: format!("{:x}", rand::random::<u64>()),
            started: Instant::now(),
            judge: Judge::default(),
            queues: QueueJudge::default(),
            tick_times: BTreeMap::new(),
            probe_delays: Peaks::default(),
            has_answered: false,
        })
    }

    /// Returns the times of the ticks since the last inspection, if a gateway answered.
    pub async fn inspect(&mut self, probe: bool, audit: bool) -> Option<Times> {
        for _ in 0..self.admins.len() {
            let request = pb::InspectRequest { run: self.run.clone(), probe, audit };
            let Ok(Ok(answer)) = timeout(INSPECT_TIME, self.admins[0].inspect(request)).await
            else {
                self.admins.rotate_left(1);
                continue;
            };
            let (mut nodes, mut recent) = (answer.into_inner().nodes, Times::default());
            for node in &mut nodes {
                self.note_delays(node);
                self.queues.take(node);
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

    /// Delays matter only under faults, and so in a spawned fleet, which has this machine's clock.
    fn note_delays(&mut self, node: &pb::Inspection) {
        for (tenth, delay) in &node.probe_delay_ms {
            let age =
                (UNIX_EPOCH + Duration::from_millis(100 * tenth)).elapsed().unwrap_or_default();
            if let Some(published) = Instant::now().checked_sub(age) {
                self.probe_delays.record(published, Duration::from_millis((*delay).into()));
            }
        }
    }

    /// Inspects, with no probes, until `holds` or it is time to give up.
    pub async fn until(&mut self, audit: bool, holds: impl Fn(&Judge) -> bool) {
        let (deadline, mut audit) = (Instant::now() + SETTLE_TIME, audit);
        while !self.admins.is_empty() && Instant::now() < deadline {
            audit &= self.inspect(false, audit).await.is_none();
            if !audit && holds(&self.judge) {
                return;
            }
            sleep(RETRY_DELAY).await;
        }
    }

    /// Audits every bot once more, and waits for the last probes.
    pub async fn finish(&mut self, swarm: &Swarm) {
        self.has_answered = false;
        let before = swarm.tally.lock().mirrors_checked;
        // Players who arrive after the audit are not in it, so the wait for it has an end of its own.
        let audit_ends = Instant::now() + SETTLE_TIME / 4;
        let is_audited = || {
            let tally = swarm.tally.lock();
            tally.mirrors_checked >= before + tally.playing || Instant::now() > audit_ends
        };
        self.until(true, |judge| judge.is_settled() && is_audited()).await;
    }

    pub fn checks(&self, tally: &Tally) -> [Check; 4] {
        let (verdict, detail) = match (self.admins.is_empty(), self.has_answered) {
            (true, _) => (Verdict::Skipped, "it needs --admin"),
            (false, false) if self.judge.nodes.is_empty() => {
                (Verdict::Failed, "the admin port never answered: check --admin and the secret")
            }
            (false, false) => (Verdict::Failed, "the admin port stopped answering"),
            (false, true) if self.judge.is_deserted() => (Verdict::Failed, "no node answers"),
            (false, true) => return self.judge.checks(tally),
        };
        FLEET_CHECKS.map(|name| Check { name: name.to_owned(), verdict, detail: detail.to_owned() })
    }
}
