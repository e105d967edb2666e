//! Takes each call of the host's partitions from its arrival to its answer.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use outrigger_proto::envelope::{self, Kind as Message};
use outrigger_proto::{self as pb, outcome::Kind};
use outrigger_runtime::{Data, KeyNumber, Level, Log, Report, TopicChanges};
use outrigger_store_core::{Partition, Recalled, Refusal, ServiceCallId, ServiceKey};

use super::calls::{CLOCK_DOUBT, Call, Calls, MAX_CALLS, Origin, Recollection};
use super::chains::find_ring;
use super::endings::Ending;
use super::keys::{Keys, MAX_QUEUED};
use super::partitions::Partitions;
use super::timers::{self, Timers};
use super::unsaved::{Share, Unsaved};
use crate::exchange::{Post, address_topic};

/// How long a call whose method is missing waits for a host of its caller's version to show up.
const STRAY_TIME: Duration = Duration::from_secs(2);
/// A timer that was due this soon after its partition was taken may have been begun by the last owner.
const OVERLAP: Duration = Duration::from_secs(5);
const MAX_UNREAD_TIMERS: usize = 256;

#[derive(Clone, Copy)]
pub struct Now {
    pub instant: Instant,
    pub unix: Duration,
}

pub struct Owner {
    pub partitions: Partitions,
    pub calls: Calls,
    pub keys: Keys,
    pub unsaved: Unsaved,
    pub timers: Timers,
    /// Calls of another version's methods, which are tried again after the next survey.
    strays: Vec<ServiceCallId>,
    /// The timers that have been begun, and whose arguments have yet to come and be counted.
    unread_timers: BTreeSet<ServiceCallId>,
    /// These three are for the host to give out.
    pub published: TopicChanges,
    pub report: Report,
    pub outcomes: BTreeMap<&'static str, u64>,
}

impl Owner {
    pub fn new(partitions: Partitions, now: Instant) -> Self {
        let (calls, keys, unsaved, strays, unread_timers, published, report, outcomes) =
            Default::default();
        Self {
            partitions,
            calls,
            keys,
            unsaved,
            timers: Timers::new(now),
            strays,
            unread_timers,
            published,
            report,
            outcomes,
        }
    }

    pub fn hear(
        &mut self,
        pb::Envelope { from, number, kind }: pb::Envelope,
        now: Now,
        post: &mut Post,
    ) {
        match kind {
            Some(Message::Greeting(greeting)) => {
                self.tell_tenure(Partition(greeting.partition), &from, post)
            }
            Some(Message::Call(call)) => self.hear_call(from, number, call, now, post),
            Some(Message::Waiters(waiters)) => self.hear_waiters(waiters, now, post),
            Some(Message::Freed(_)) => self.partitions.hurry(now.instant),
            _ => {}
        }
    }

    /// Begins the calls of the timers that are due.
    pub fn begin_timers(&mut self, now: Now) {
        while !self.calls.is_full()
            && self.unread_timers.len() < MAX_UNREAD_TIMERS
            && let Some((id, key)) = self.timers.pop_due(now.unix)
        {
            let may_begin = self.partitions.tenure(key.partition()).is_some()
                && self.keys.queued(&key) < MAX_QUEUED;
            if may_begin && self.calls.get(&id).is_none() && !self.unsaved.cancels(&key, &id) {
                self.calls.add(id.clone(), Call::new(key, Origin::Stored, now.instant));
                self.unread_timers.insert(id.clone());
                self.calls.recall(id);
            }
        }
    }

    /// Has a schedule checked, if this host has its key.
    pub fn begin_check(&mut self, key: ServiceKey, now: Now) {
        let id = ServiceCallId(format!("schedule {}", key.key));
        if self.partitions.tenure(key.partition()).is_some() && self.calls.get(&id).is_none() {
            self.keys.enqueue(&key, id.clone(), now.instant);
            self.calls.add(id, Call::new(key, Origin::Schedule, now.instant));
        }
    }

    /// With `None`, the query has failed and is to be made again.
    pub fn hear_recalled(
        &mut self,
        ids: Vec<ServiceCallId>,
        found: Option<BTreeMap<ServiceCallId, Recalled>>,
        now: Now,
        post: &mut Post,
    ) {
        for id in ids {
            found.is_some().then(|| self.unread_timers.remove(&id));
            match found.as_ref().map(|found| self.calls.hear_recalled(&id, found)) {
                Some(Some(Recollection::Answered(outcome))) => {
                    self.calls.answer(&id, &outcome, post)
                }
                Some(Some(Recollection::ToRun)) => self.admit(id, now, post),
                None if self.calls.get(&id).is_some() => self.calls.recall(id),
                _ => {}
            }
        }
    }

    pub fn readmit_strays(&mut self, now: Now, post: &mut Post) {
        std::mem::take(&mut self.strays).into_iter().for_each(|id| self.admit(id, now, post));
    }

    /// No call begins while the database or Redis is far behind.
    pub fn has_turns(&self, post: &Post) -> bool {
        self.keys.has_turns() && !self.unsaved.is_backed_up() && post.room.bytes > 0
    }

    /// Gives the key whose turn it is, and the call that it is to run.
    pub fn begin_turn(&mut self, now: Now) -> Option<(KeyNumber, ServiceCallId)> {
        loop {
            let (key, id) =
                self.keys.begin_turn(|partition| self.partitions.tenure(partition).is_some())?;
            if self.calls.get(&id).is_some_and(|call| !call.is_void(now.instant)) {
                return Some((key, id));
            }
            self.keys.end_turn(key, None);
            self.calls.remove(&id);
        }
    }

    /// `version` is that of the host's game.
    pub fn end_turn(
        &mut self,
        key: KeyNumber,
        ending: Ending,
        version: &str,
        now: Now,
        post: &mut Post,
    ) {
        let Some(id) = self.keys.end_turn(key, ending.effects.data.clone().map(Data::Snapshot))
        else {
            return;
        };
        let Some(call) = self.calls.get(&id) else { return };
        if matches!(ending.outcome, Kind::Unknown(_)) && !["", version].contains(&&*call.version) {
            if self.partitions.hand_to(call.to.partition(), &call.version, now.instant) {
                return;
            } else if now.instant < call.arrived + STRAY_TIME {
                return self.strays.push(id);
            }
        }
        self.finish(id, ending, now, post);
    }

    pub fn hear_committed(&mut self, now: Now, post: &mut Post) {
        self.partitions.hear_committed(now.instant);
        for (key, mut share) in self.unsaved.end_commit() {
            for (id, timer) in std::mem::take(&mut share.changes.timers) {
                timer.inspect(|timer| self.timers.note(&key, id, timer, now.unix));
            }
            self.give_out(share, post);
        }
    }

    /// Fails the calls whose changes the database refuses. Gives their keys, whose data is to be read again.
    pub fn hear_refusal(&mut self, refusal: &Refusal, now: Now, post: &mut Post) -> Vec<KeyNumber> {
        let mut forgotten = Vec::new();
        for (key, share) in self.unsaved.hear_refusal(refusal) {
            let of_board = share.boards.iter().find_map(|it| refusal.of_board(&it.board));
            let cause = of_board.map(|failure| format!(" ({failure})")).unwrap_or_default();
            let why = format!("the database refuses the changes to {key}{cause}");
            for (id, _) in share.answers {
                // A saved call is still a timer, and will be run again.
                let outcome = if let Some(timer) =
                    self.calls.get(&id).and_then(|call| call.timer.as_ref())
                {
                    let mut later = Share::default();
                    later.changes.timers.insert(id.clone(), Some(timers::put_off(timer, now.unix)));
                    self.unsaved.add(&key, later, false);
                    Kind::Timeout(format!("{why}; the call will be run later"))
                } else {
                    Kind::Failed(why.clone())
                };
                self.calls.answer(&id, &outcome, post);
            }
            let running =
                self.keys.running().find(|(_, it)| it.name == key).map(|(number, _)| number);
            running.into_iter().for_each(|number| self.repeat_turn(number));
            forgotten.extend(self.keys.reload(&key));
            self.log_error(why);
        }
        forgotten
    }

    /// Has the call that a key is running begin again.
    pub fn repeat_turn(&mut self, key: KeyNumber) {
        let call = self.keys.repeat_turn(key).and_then(|id| self.calls.get_mut(&id));
        call.into_iter().for_each(|call| call.may_have_run = true);
    }

    /// The partitions that are being given up, and have nothing more to save or to wait for.
    pub fn done_partitions(&self, now: Now) -> BTreeSet<Partition> {
        let mut leaving = self.partitions.leaving(now.instant);
        if !leaving.is_empty() {
            self.unsaved.keys().for_each(|key| _ = leaving.remove(&key.partition()));
            let running = BTreeSet::from_iter(self.keys.running().map(|(_, key)| key.partition));
            leaving.retain(|partition, is_overdue| *is_overdue || !running.contains(partition));
        }
        leaving.into_keys().collect()
    }

    /// Gives their keys, each with whether it has a method running.
    pub fn drop_partitions(&mut self, partitions: &BTreeSet<Partition>) -> Vec<(KeyNumber, bool)> {
        self.calls.drop_partitions(partitions);
        self.strays.retain(|id| self.calls.get(id).is_some());
        self.unread_timers.retain(|id| self.calls.get(id).is_some());
        let numbers = self.keys.of_partitions(partitions).into_iter();
        numbers.filter_map(|it| Some((it, self.keys.remove(it)?.running.is_some()))).collect()
    }

    /// Gives up all that is unsaved. The commit that was under way may have been made, and what it had to
    /// publish is then lost. So its topics get an empty message, which is a gap to those who hear it.
    pub fn abandon_unsaved(&mut self) {
        for topic in BTreeSet::from_iter(self.unsaved.abandon()) {
            self.published.published.entry(topic).or_default().push(Default::default());
        }
    }

    pub fn log_error(&mut self, text: String) {
        self.log(Log::new(Level::Error, text));
    }

    fn log(&mut self, line: Log) {
        self.report.errors += u64::from(line.level == Level::Error);
        self.report.logs.push(line);
    }

    fn tell_tenure(&self, partition: Partition, address: &str, post: &mut Post) {
        if let Some(id) = self.partitions.tenure(partition) {
            post.send(
                address_topic(address),
                0,
                Message::Tenure(envelope::Tenure { partition: partition.0, id }),
            );
        }
    }

    fn hear_call(
        &mut self,
        from: String,
        number: u64,
        mut sent: envelope::Call,
        now: Now,
        post: &mut Post,
    ) {
        let to = ServiceKey {
            service: std::mem::take(&mut sent.service),
            key: std::mem::take(&mut sent.key),
        };
        if self.partitions.tenure(to.partition()) != Some(sent.tenure) {
            return self.tell_tenure(to.partition(), &from, post);
        } else if now.unix > Duration::from_millis(sent.deadline_ms) + CLOCK_DOUBT {
            return;
        }
        let (id, until) = (
            ServiceCallId(std::mem::take(&mut sent.id)),
            now.instant + Duration::from_millis(sent.timeout_ms.into()),
        );
        if let Some(call) = self.calls.get_mut(&id) {
            return call.add_listener(from, number, until);
        }
        // Nobody else can have run a call that was first sent to this very tenure.
        let is_new = !sent.is_repeat && !sent.is_saved && sent.parent.is_none();
        if self.calls.is_full() {
            *self.outcomes.entry("busy").or_default() += 1;
            let why = format!("the key's node has {MAX_CALLS} calls waiting, or 64 MB of them");
            let outcome = if is_new {
                Kind::Busy(why)
            } else {
                Kind::Timeout(format!("{why}, so the call may or may not take effect"))
            };
            return post.answer(&from, number, outcome);
        }
        let mut call = Call::sent(to, sent, now.instant);
        call.add_listener(from, number, until);
        self.calls.add(id.clone(), call);
        if is_new { self.admit(id, now, post) } else { self.calls.recall(id) }
    }

    fn hear_waiters(
        &mut self,
        envelope::Waiters { id, waiters }: envelope::Waiters,
        now: Now,
        post: &mut Post,
    ) {
        let id = ServiceCallId(id);
        let Some(call) = self.calls.get_mut(&id) else { return };
        call.parent.iter_mut().for_each(|parent| parent.waiters.clone_from(&waiters));
        if let Some(why) = find_ring(call).filter(|_| self.keys.withdraw(&call.to, &id)) {
            self.finish(id, Kind::Ring(why).into(), now, post);
        }
    }

    /// Queues a call that is known not to have taken effect, unless it must be refused.
    fn admit(&mut self, id: ServiceCallId, now: Now, post: &mut Post) {
        let Some(call) = self.calls.get_mut(&id) else { return };
        let is_awaited = call.is_awaited(now.instant);
        if let Some(timer) = call.timer.as_ref().filter(|_| !is_awaited) {
            if !timers::is_due(timer.due, now.unix) {
                return drop(self.calls.remove(&id));
            }
            let held_for =
                self.partitions.held_since(call.to.partition()).map(|since| now.instant - since);
            call.may_have_run |= timer.due + held_for.unwrap_or_default() < now.unix + OVERLAP;
        }
        let is_full = is_awaited && self.keys.queued(&call.to) >= MAX_QUEUED;
        let full = || {
            is_full.then(|| Kind::Busy(format!("{MAX_QUEUED} calls are waiting for {}", call.to)))
        };
        match find_ring(call).map(Kind::Ring).or_else(full) {
            Some(refusal) => self.finish(id, refusal.into(), now, post),
            None => self.keys.enqueue(&call.to, id, now.instant),
        }
    }

    fn finish(&mut self, id: ServiceCallId, ending: Ending, now: Now, post: &mut Post) {
        let Some(call) = self.calls.get(&id) else { return };
        if call.origin != Origin::Schedule {
            *self.outcomes.entry(ending.label()).or_default() += 1;
        }
        let (key, (share, unheard)) =
            (call.to.clone(), ending.into_share(&id, call, now.instant, now.unix));
        unheard.into_iter().for_each(|line| self.log(line));
        for (timer, _) in
            share.changes.timers.iter().filter(|(it, timer)| timer.is_none() && **it != id)
        {
            self.calls
                .get_mut(timer)
                .filter(|it| it.to == key && it.expires.is_none())
                .into_iter()
                .for_each(|it| it.is_cancelled = true);
        }
        if let Some(share) = self.unsaved.add(&key, share, self.partitions.is_sure(now.instant)) {
            self.give_out(share, post);
        }
    }

    fn give_out(&mut self, share: Share, post: &mut Post) {
        for (topic, json) in share.published {
            self.published.published.entry(topic).or_default().push(json);
        }
        share.answers.iter().for_each(|(id, outcome)| self.calls.answer(id, outcome, post));
    }
}
