//! Bots: each runs the game's client scripts, times round trips, and keeps a second mirror that no
//! script writes to, for audits.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use outrigger_client::{Connection, Event, JoinOptions, Observer, PlayerLocation, Traffic};
use outrigger_client::{Report, STACK_BYTES};
use outrigger_proto::{self as pb, goodbye::Reason, message::Kind};
use outrigger_replication::Follower;
use outrigger_transport::Url;
use outrigger_tree::{InstanceId, Tree};
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};
use tokio::task::LocalSet;
use tokio_util::sync::CancellationToken;

use crate::Plan;
use crate::tally::{Absence, AbsenceKind, Tally};

const ECHO_INTERVAL: Duration = Duration::from_secs(1);
/// A bot that has been moving or resuming for less than this when the test ends has not failed.
const TRANSFER_TIME: Duration = Duration::from_secs(5);
/// A round trip that takes this long is put down to the fault that it began under.
const STALL: Duration = Duration::from_millis(250);
/// Where `--script` stands among the game's files.
const SCRIPT_PATH: &str = "client/load-script.luau";

pub struct Swarm {
    pub plan: Plan,
    pub gateways: Vec<Url>,
    pub started: Instant,
    pub tally: Mutex<Tally>,
    pub traffic: Arc<Traffic>,
    pub stop: CancellationToken,
}

impl Swarm {
    /// Runs the bots on a thread for each core, until `stop`.
    pub async fn run(self: &Arc<Self>) -> std::io::Result<()> {
        let threads = std::thread::available_parallelism()?.get();
        let mut endings = Vec::new();
        for first in 0..threads.min(self.plan.bots) {
            let (swarm, (alive, ended)) = (self.clone(), oneshot::channel::<()>());
            let tokio = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
            std::thread::Builder::new().stack_size(STACK_BYTES).spawn(move || {
                let bots = LocalSet::new();
                for index in (first..swarm.plan.bots).step_by(threads) {
                    bots.spawn_local(swarm.clone().run_bot(index));
                }
                tokio.block_on(bots);
                drop(alive);
            })?;
            endings.push(ended);
        }
        futures_util::future::join_all(endings).await;
        Ok(())
    }

    async fn run_bot(self: Arc<Self>, index: usize) {
        let due = self.started + self.plan.ramp.mul_f64(index as f64 / self.plan.bots as f64);
        if self.stop.run_until_cancelled(tokio::time::sleep_until(due.into())).await.is_none() {
            return;
        }
        let mut gateways = self.gateways.clone();
        gateways.rotate_left(index % self.gateways.len());
        let request = (self.plan.login)(index + 1);
        let options = JoinOptions {
            gateways,
            request,
            protocol: self.plan.protocol,
            patience: Duration::MAX,
            traffic: self.traffic.clone(),
        };
        let mut bot = Bot::new(&self.tally, index, self.plan.script.as_deref(), due);
        let ending =
            outrigger_client::play(options, mpsc::channel(1).1, &mut bot, self.stop.clone()).await;
        let failure = match ending {
            Err(error) => Some(error.to_string()),
            Ok(()) => bot.is_missing().then(|| "not in the game when the test ended".to_owned()),
        };
        if let Some(why) = failure {
            bot.go_missing(AbsenceKind::Dropped, Instant::now());
            *self.tally.lock().failures.entry(why).or_default() += 1;
        }
        bot.depart();
    }
}

struct Bot<'a> {
    tally: &'a Mutex<Tally>,
    number: usize,
    script: Option<&'a str>,
    /// When its first join was due, until it has joined.
    join_due: Option<Instant>,
    visit: Option<Visit>,
    /// While it is out of the game, where the tally has that.
    absence: Option<usize>,
}

struct Visit {
    server_id: String,
    mirror: Tree,
    follower: Follower,
    next_echo: Instant,
    /// When each echo on its way was due, so that a stalled generator or server hides no delay.
    echoes: VecDeque<Instant>,
}

impl<'a> Bot<'a> {
    fn new(tally: &'a Mutex<Tally>, number: usize, script: Option<&'a str>, due: Instant) -> Self {
        Self { tally, number, script, join_due: Some(due), visit: None, absence: None }
    }

    /// An absence that begins as a broken link may turn out worse.
    fn go_missing(&mut self, kind: AbsenceKind, began: Instant) {
        let mut tally = self.tally.lock();
        if let Some(index) = self.absence {
            let absence = &mut tally.absences[index];
            if absence.kind == AbsenceKind::Resumed || kind == AbsenceKind::Dropped {
                absence.kind = kind;
            }
        } else if let Some(visit) = &self.visit {
            self.absence = Some(tally.absences.len());
            let server = visit.server_id.clone();
            tally.absences.push(Absence { bot: self.number, kind, server, began, ended: None });
            tally.playing -= 1;
            tally.fewest_playing = tally.fewest_playing.min(tally.playing);
        }
    }

    fn come_back(&mut self) {
        if let Some(index) = self.absence.take() {
            let mut tally = self.tally.lock();
            tally.absences[index].ended = Some(Instant::now());
            tally.playing += 1;
        }
    }

    fn is_missing(&self) -> bool {
        let Some(index) = self.absence else { return self.visit.is_none() };
        let Absence { kind, began, .. } = self.tally.lock().absences[index];
        kind == AbsenceKind::Dropped || began.elapsed() > TRANSFER_TIME
    }

    fn arrive(&mut self, welcome: &mut pb::Welcome, files: &mut Vec<pb::SourceFile>) {
        if let Some(script) = self.script {
            files.push(pb::SourceFile { path: SCRIPT_PATH.to_owned(), source: script.to_owned() });
            welcome.main_script = SCRIPT_PATH.to_owned();
        }
        self.come_back();
        if let Some(due) = self.join_due.take() {
            let mut tally = self.tally.lock();
            tally.playing += 1;
            tally.fewest_playing += 1;
            tally.join_times.record(due.elapsed());
        }
        let (server_id, next_echo) = (welcome.server_id.clone(), Instant::now());
        self.visit = Some(Visit {
            server_id,
            mirror: Tree::mirror(&welcome.classes),
            follower: Follower::new(welcome),
            next_echo,
            echoes: VecDeque::new(),
        });
    }

    /// An echo that is overdue counts with the time that it has waited, so that a server which stops
    /// answering does not look quick.
    fn depart(&mut self) {
        let Some(visit) = self.visit.take() else { return };
        let mut tally = self.tally.lock();
        let waits = visit.echoes.iter().map(Instant::elapsed);
        waits.filter(|wait| *wait > ECHO_INTERVAL).for_each(|wait| tally.round_trips.record(wait));
    }

    fn hear(&mut self, tick: &mut pb::ServerFrame) {
        if let Some(welcome) = &mut tick.welcome {
            self.arrive(welcome, &mut tick.files);
        }
        let Some(visit) = &mut self.visit else { return };
        let mut changes = pb::ServerFrame {
            added: tick.added.clone(),
            moved: tick.moved.clone(),
            columns: tick.columns.clone(),
            poses: tick.poses.clone(),
            removed: tick.removed.clone(),
            out_of_range: tick.out_of_range.clone(),
            ..Default::default()
        };
        let applied = visit.follower.apply(&mut visit.mirror, &mut changes, Duration::ZERO);
        for id in applied.map(|applied| applied.doomed).unwrap_or_default() {
            let _ = visit.mirror.remove(id);
        }
        if let Some(digest) = tick.digest {
            let (is_wrong, crowd) = (
                visit.mirror.digest() != digest,
                visit.mirror.children(InstanceId::PLAYERS).count(),
            );
            let mut tally = self.tally.lock();
            tally.mirrors_checked += 1;
            tally.mirrors_wrong += u64::from(is_wrong);
            let most = tally.crowds.entry(visit.server_id.clone()).or_default();
            *most = (*most).max(crowd as u32);
        }
        let echoes =
            tick.messages.iter().filter(|message| matches!(message.kind, Some(Kind::Echo(_))));
        for due in echoes.filter_map(|_| visit.echoes.pop_front()) {
            let mut tally = self.tally.lock();
            tally.round_trips.record(due.elapsed());
            tally.recent_round_trips.record(due.elapsed());
            if due.elapsed() >= STALL {
                tally.stalls.record(due, due.elapsed());
            }
        }
    }
}

impl Observer for Bot<'_> {
    fn report(&mut self, _: &PlayerLocation, report: Report) {
        if report.errors > 0 {
            let mut tally = self.tally.lock();
            tally.script_errors += report.errors;
            let first = report.first_error().map(str::to_owned);
            tally.first_script_error = tally.first_script_error.take().or(first);
        }
    }

    fn event(&mut self, event: &mut Event) {
        match event {
            Event::Tick(tick) => self.hear(tick),
            Event::Disconnected(since) => self.go_missing(AbsenceKind::Resumed, *since),
            Event::Resumed => self.come_back(),
            Event::Left(goodbye) => {
                let is_moved =
                    goodbye.as_ref().map(pb::Goodbye::reason) == Some(Reason::Transferred);

                self.go_missing(
                    if is_moved { AbsenceKind::Moved } else { AbsenceKind::Dropped },
                    Instant::now(),
                );
                self.depart();
            }
        }
    }

    fn tick(&mut self, due: Instant, connection: &mut Connection) {
        let Some(visit) = &mut self.visit else { return };
        while visit.next_echo <= due {
            // An echo is due at the first tick after its time, unless that tick was missed.
            let is_missed = due - visit.next_echo > ECHO_INTERVAL / 10;
            visit.echoes.push_back(if is_missed { visit.next_echo } else { due });
            visit.next_echo += ECHO_INTERVAL;
            let messages = vec![pb::Message { kind: Some(Kind::Echo(0)) }];
            connection.send(pb::ClientFrame { messages, ..Default::default() });
        }
    }
}

#[cfg(test)]
mod tests {
    use outrigger_replication::Replicator;
    use outrigger_tree::{Audience, Class, Value};
    use prost::Message;

    use super::*;

    #[test]
    fn an_echo_that_is_never_answered_counts_as_slow() {
        let tally = Mutex::default();
        let mut bot = Bot::new(&tally, 0, None, Instant::now());
        bot.arrive(&mut pb::Welcome::default(), &mut Vec::new());
        bot.visit.as_mut().unwrap().echoes.push_back(Instant::now() - 3 * ECHO_INTERVAL);
        bot.depart();
        assert!(tally.lock().round_trips.percentiles().p99 > 2900.0);
    }

    #[test]
    fn a_bot_in_mid_transfer_is_not_missing() {
        let tally = Mutex::default();
        let mut bot = Bot::new(&tally, 0, None, Instant::now());
        assert!(bot.is_missing());
        bot.arrive(&mut pb::Welcome::default(), &mut Vec::new());
        bot.event(&mut Event::Left(Some(pb::Goodbye::new(Reason::Transferred, ""))));
        assert!(!bot.is_missing());
    }

    #[test]
    fn a_bot_whose_link_stays_down_is_missing() {
        let tally = Mutex::default();
        let mut bot = Bot::new(&tally, 0, None, Instant::now());
        bot.arrive(&mut pb::Welcome::default(), &mut Vec::new());
        bot.event(&mut Event::Disconnected(Instant::now() - 2 * TRANSFER_TIME));
        assert!(bot.is_missing());
        bot.event(&mut Event::Resumed);
        assert!(!bot.is_missing());
    }

    #[test]
    fn a_mirror_that_has_missed_a_change_fails_its_audit() {
        let (tally, mut tree) = (Mutex::default(), Tree::server());
        let mut bot = Bot::new(&tally, 0, None, Instant::now());
        let score = tree.create(Class::NumberValue);
        tree.set_parent(score, Some(InstanceId::WORLD)).unwrap();
        let (mut server, focus) =
            (Replicator::new(Default::default()), |_: &Tree, _| Default::default());
        server.add_viewer(InstanceId(9), 0);
        let mut audit = |value, is_delivered: bool, welcome| {
            tree.set(score, "value", Value::Number(value)).unwrap();
            server.share_changes(&mut tree, Default::default(), &Default::default(), focus);
            server.welcome(&mut tree, |_| Vec::new(), focus);
            server.share_digests(&tree);
            let (_, frames) =
                server.release(&tree, &Audience::EVERYONE, Default::default()).remove(0);
            let mut update = pb::ServerFrame::decode(&Vec::from_iter(frames).concat()[..]).unwrap();
            update.columns.retain(|_| is_delivered);
            bot.hear(&mut pb::ServerFrame { welcome, ..update });
            tally.lock().mirrors_wrong
        };
        assert_eq!(
            [
                audit(1.0, true, Some(pb::Welcome::default())),
                audit(2.0, true, None),
                audit(3.0, false, None)
            ],
            [0, 0, 1]
        );
    }
}
