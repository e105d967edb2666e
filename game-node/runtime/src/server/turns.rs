//! Runs players' messages in the order in which they arrived, as far as each one's [`Intake`] and the
//! tick's budget allow.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap};
use std::time::Duration;

use outrigger_proto::{self as pb, goodbye::Reason, message::Kind};
use outrigger_tree::InstanceId;

use super::intake::{BACKLOG_BYTES, Intake, Meter, Refusal};
use crate::features::Features;
use crate::remotes::message::remote_of;
use crate::remotes::{REMOTE_DESTROYED, TOO_MANY_CALLS};
use crate::report::DropReason;

/// A player is disconnected for this many timeouts within this time.
const MAX_TIMEOUTS: usize = 3;
const TIMEOUT_MEMORY: Duration = Duration::from_secs(60);

/// A client is told how far the server has got no more often than this. It need not be told for calls,
/// which are answered, or for unreliable messages, until there have been this many.
const RECEIPT_INTERVAL: Duration = Duration::from_secs(1);
const RECEIPT_MESSAGES: u64 = 1024;

const TOO_MANY: &str = "the client sent more messages than the server could run";
const TOO_COSTLY: &str = "the client's messages keep running into the script time limit";

#[derive(Default)]
pub struct Turns {
    arrivals: u64,
    /// Each player who has sent anything.
    senders: BTreeMap<InstanceId, Sender>,
    /// Those who may have something to run. The rest have nothing, or must wait for the next tick.
    ready: BTreeSet<InstanceId>,
}

#[derive(Default)]
struct Sender {
    intake: Intake,
    /// When their messages have lately led to a script timeout.
    timeouts: Vec<Duration>,
    /// How many messages have come, echoes aside, and how many up to the last reliable one.
    received: u64,
    to_confirm: u64,
    /// How many the client has been told of, and when it may next be told.
    confirmed: u64,
    next_receipt: Duration,
}

impl Sender {
    fn handled(&self) -> u64 {
        self.intake.before_first().unwrap_or(self.received)
    }
}

impl Turns {
    /// A remote is looked up now so that made-up ids take no room, and again in its turn.
    pub fn queue(&mut self, features: &Features, player: InstanceId, stamp: u64, message: Kind) {
        let (remotes, remote) = (&features.remotes, remote_of(&message));
        let call = if let Kind::Call(call) = &message { Some(call.id) } else { None };
        let refuse = |reason, why| {
            remotes.registry.count_drop(remote, reason);
            // Until admission a client knows of no remote, and its answers would only pile up.
            if let Some(call) = call
                && features.players.roster.with(player, |state| state.is_admitted()) == Some(true)
            {
                remotes.calls.refuse(Some(player), call, why);
            }
        };
        let sender = self.senders.entry(player).or_default();
        let earlier = sender.received;
        sender.received += u64::from(!matches!(message, Kind::Echo(_)));
        let meter = match remote.map(|id| (id, remotes.arguments.usable(Some(player), id))) {
            None => Meter::Unmetered,
            Some((id, Some(class))) => Meter::of(id, class),
            Some((_, None)) => return refuse(DropReason::Refused, REMOTE_DESTROYED),
        };
        self.arrivals += 1;
        if let (Kind::Fire(_), Meter::Reliable(_)) | (Kind::NetEvent(_) | Kind::Chat(_), _) =
            (&message, meter)
        {
            sender.to_confirm = sender.received;
        }
        match sender.intake.push((self.arrivals, earlier), stamp, meter, message) {
            Err(Refusal::OverRate) => refuse(DropReason::OverRate, TOO_MANY_CALLS),
            Err(Refusal::Backlog) => {
                features.side.drops.count(DropReason::OverRate);
                expel(features, player, TOO_MANY);
            }
            Ok(()) => _ = self.ready.insert(player),
        }
    }

    /// Gives each player a new share of the time and of the rate limit.
    pub fn begin_tick(&mut self, features: &Features) {
        self.expel_offenders(features);
        let (period, players) =
            (features.side.game.limits.tick_period(), features.players.roster.len());
        features.kernel.lineages.budget.borrow_mut().begin_tick(period, players);
        for (player, Sender { intake, .. }) in &mut self.senders {
            intake.begin_tick();
            self.ready.extend((intake.len() > 0).then_some(player));
        }
    }

    /// Runs as many messages as the rate limit allows and there is time for.
    pub fn run(&mut self, features: &Features) {
        let (lineages, mut next) = (&features.kernel.lineages, BinaryHeap::new());
        let first = |player, it: &Sender| Some(Reverse((it.intake.next_arrival()?, player)));
        while let Some(player) = self.ready.pop_first() {
            let sender = self.senders.get_mut(&player).filter(|_| is_heard(features, player));
            let Some(sender) = sender else { continue };
            for skipped in sender.intake.begin_turn() {
                features.remotes.registry.count_drop(Some(skipped), DropReason::OverRate);
            }
            next.extend(first(player, sender));
        }
        while let Some(Reverse((_, player))) = next.pop() {
            // A handler may have kicked the player.
            if is_heard(features, player)
                && lineages.budget.borrow().allows_message(player)
                && let Some(sender) = self.senders.get_mut(&player)
                && let Some(message) = sender.intake.pop()
            {
                lineages.for_message(player, || features.deliver(Some(player), message));
                next.extend(first(player, sender));
            }
        }
    }

    /// The players who are due to be told how many of their messages have been run or refused.
    pub fn take_receipts(&mut self, features: &Features) -> Vec<(InstanceId, u64)> {
        let now = features.kernel.time.now();
        let receipt = |(player, sender): (&InstanceId, &mut Sender)| {
            let (handled, confirmed) = (sender.handled(), sender.confirmed);
            let is_wanted =
                confirmed < sender.to_confirm || handled - confirmed >= RECEIPT_MESSAGES;
            (is_wanted && handled > confirmed && now >= sender.next_receipt).then(|| {
                (sender.confirmed, sender.next_receipt) = (handled, now + RECEIPT_INTERVAL);
                (*player, handled)
            })
        };
        self.senders.iter_mut().filter_map(receipt).collect()
    }

    pub fn handled(&self, player: InstanceId) -> u64 {
        self.senders.get(&player).map_or(0, Sender::handled)
    }

    pub fn has_waiting(&self, player: InstanceId) -> bool {
        self.senders.get(&player).is_some_and(|sender| sender.intake.len() > 0)
    }

    /// Counts what a player who has left still had waiting.
    pub fn forget(&mut self, features: &Features, player: InstanceId) {
        let waiting = self.senders.remove(&player).map_or(0, |sender| sender.intake.len());
        (0..waiting).for_each(|_| features.side.drops.count(DropReason::Gone));
    }

    /// Those who keep causing timeouts, and the one with the most waiting if all together have too much.
    fn expel_offenders(&mut self, features: &Features) {
        let now = features.kernel.time.now();
        for player in features.kernel.lineages.take_blamed() {
            let Some(Sender { timeouts, .. }) = self.senders.get_mut(&player) else { continue };
            timeouts.retain(|at| now - *at < TIMEOUT_MEMORY);
            timeouts.push(now);
            if timeouts.len() >= MAX_TIMEOUTS {
                expel(features, player, TOO_COSTLY);
            }
        }
        let backlogs =
            || self.senders.iter().map(|(player, sender)| (sender.intake.bytes(), *player));
        let allowed = BACKLOG_BYTES.max(features.kernel.memory.limit() / 16);
        if backlogs().map(|(bytes, _)| bytes).sum::<usize>() > allowed {
            backlogs().max().inspect(|(_, player)| expel(features, *player, TOO_MANY));
        }
    }
}

fn is_heard(features: &Features, player: InstanceId) -> bool {
    features.players.roster.with(player, |state| state.is_heard()) == Some(true)
}

fn expel(features: &Features, player: InstanceId, why: &str) {
    features.players.roster.dismiss(player, pb::Goodbye::new(Reason::Flooding, why));
}
