//! Decides when the tree's changes leave, and who gets each message.
//!
//! A message that leaves between two ticks takes with it all that was ahead of it for its player. The
//! other players' share of those changes is kept for the tick.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use outrigger_proto::{self as pb, VisitNumber, message::Kind};
use outrigger_replication::{Fragment, Stamp, TickFrames};
use outrigger_tree::{Audience, Class, InstanceId, Tree, Value, codec};
use prost::Message;

use super::urgency::Urgency;
use crate::features::Features;
use crate::game::{Place, is_for_clients};
use crate::players::{HIDING_METHOD, Stage};
use crate::remotes::message::arguments_of;
use crate::remotes::{Outgoing, PLAYER_LEFT, REMOTE_HIDDEN, To};
use crate::report::DropReason;
use crate::side::Side;

/// Each set of changes that goes ahead of a tick costs every player a frame, so there are at most so many.
const EARLY_DELTAS: u32 = 16;
/// Once they have come to this many bytes, messages that follow further changes wait for the tick.
const EARLY_BYTES: usize = 256 << 10;
/// What slow players' values may take together, unless a quarter of the memory limit is more.
const LEAST_BACKLOG_BYTES: usize = 64 << 20;

pub type Frames = Vec<(VisitNumber, TickFrames)>;

pub struct Delivery {
    /// Of the players who have been admitted.
    visits: BTreeMap<InstanceId, VisitNumber>,
    urgency: Urgency,
    /// Whether no change goes ahead of a tick. A game that hides things may do so late in one, and what is
    /// in each player's range is worked out once in each.
    keeps_changes: bool,
    /// When changes may next go ahead of the tick, and how many bytes have since the last one.
    next_delta: Duration,
    early_bytes: usize,
    /// What a first tick starts with.
    files: Vec<Bytes>,
    welcome: pb::Welcome,
    /// Messages for players who have not been admitted yet.
    held: Vec<Outgoing>,
    /// Whether the next tick ends with each player's digest.
    pub audit: bool,
}

impl Delivery {
    pub fn new(side: &Side, place: &Place, run: u32) -> Self {
        let limits = side.game.limits;
        let welcome = pb::Welcome {
            server_id: side.server_id.to_string(),
            place: place.name.clone(),
            player: 0,
            tick_rate: limits.tick_rate,
            main_script: place.client_script.clone().unwrap_or_default(),
            script_timeout_ms: limits.script_timeout.as_millis() as u64,
            memory_limit: limits.memory as u64,
            classes: Class::all().map(Class::describe).collect(),
            run,
            aliases: side.game.aliases_for_clients(),
            ..place.replication.describe()
        };
        let files = side.game.files.iter().filter(|(path, _)| is_for_clients(path));
        let files = files.map(|(path, source)| pb::ServerFrame {
            files: vec![pb::SourceFile { path: path.clone(), source: source.clone() }],
            ..Default::default()
        });
        Self {
            files: files.map(|frame| frame.encode_to_vec().into()).collect(),
            welcome,
            visits: BTreeMap::new(),
            urgency: Urgency::default(),
            keeps_changes: place.replication.stream_radius.is_some()
                || side.game.files.values().any(|source| source.contains(HIDING_METHOD)),
            next_delta: Duration::ZERO,
            early_bytes: 0,
            held: Vec::new(),
            audit: false,
        }
    }

    /// All that there is for anybody, at the end of a tick.
    pub fn flush(&mut self, features: &Features, receipts: Vec<(InstanceId, u64)>) -> Frames {
        let Features { instances, replication, .. } = features;
        let (roster, mut frames) = (&features.players.roster, Frames::new());
        // Those who have left get what was ready for them, and no more.
        for (player, visit) in self.visits.extract_if(.., |player, _| !roster.contains(*player)) {
            let last = replication.replicator_mut().remove_viewer(
                &instances.tree(),
                player,
                stamp(features),
            );
            frames.extend(last.into_iter().map(|(_, update)| (visit, update)));
        }
        roster.for_each(|player, state| {
            if let Stage::Joining { since } = state.stage {
                state.stage = Stage::Playing;
                self.visits.insert(player, state.visit);
                replication.replicator_mut().add_viewer(player, since);
            }
        });
        share_changes(features);
        let focus = |tree: &Tree, player| replication.focus_of(tree, player);
        replication.replicator_mut().welcome(
            &mut instances.tree_mut(),
            |it| self.greeting(it),
            focus,
        );
        let mut messages = std::mem::take(&mut self.held);
        messages.extend(features.remotes.outbox.take());
        self.send_messages(features, messages);
        replication.replicator_mut().share_departures(stamp(features));
        if std::mem::take(&mut self.audit) {
            replication.replicator_mut().share_digests(&instances.tree());
        }
        for (player, handled) in receipts {
            let part = Fragment::reliable(
                pb::ServerFrame { handled, ..Default::default() }.encode_to_vec(),
            );
            replication.replicator_mut().share_message(&Audience::only([player]), &part, None);
        }
        self.release(features, &Audience::EVERYONE, &mut frames);
        let most_bytes = LEAST_BACKLOG_BYTES.max(features.kernel.memory.limit() / 4);
        for player in replication.replicator_mut().remove_overflowed(most_bytes) {
            roster.dismiss(player, pb::Goodbye::too_slow());
        }
        self.urgency.end_tick(features.kernel.time.tick());
        self.early_bytes = 0;
        frames
    }

    /// What should not wait for the next tick.
    pub fn flush_early(&mut self, features: &Features) -> Frames {
        let (time, mut frames) = (&features.kernel.time, Frames::new());
        self.keeps_changes |= features.players.has_hidden.get();
        self.urgency.review(&features.remotes.outbox, time.tick());
        let has_changes = features.replication.has_changes();
        if !self.urgency.is_anybody()
            || (has_changes && self.due().is_none_or(|at| at > time.now()))
        {
            return frames;
        }
        self.catch_up(features);
        let players = Audience::only(std::iter::from_fn(|| self.urgency.players.pop_first()));
        let is_everybody = std::mem::take(&mut self.urgency.is_everybody);
        self.release(
            features,
            &if is_everybody { Audience::EVERYONE } else { players },
            &mut frames,
        );
        frames
    }

    /// When [`Delivery::flush_early`] can give what it has had to keep back.
    pub fn due(&self) -> Option<Duration> {
        let may_send_changes = !self.keeps_changes && self.early_bytes < EARLY_BYTES;
        (self.urgency.is_anybody() && may_send_changes).then_some(self.next_delta)
    }

    /// Shares out the changes and the messages so far, between two ticks.
    fn catch_up(&mut self, features: &Features) {
        if features.replication.has_changes() {
            let pause = features.side.game.limits.tick_period() / EARLY_DELTAS;
            self.next_delta = features.kernel.time.now() + pause;
            self.early_bytes += share_changes(features);
        }
        self.send_messages(features, features.remotes.outbox.take());
    }

    fn send_messages(&mut self, features: &Features, messages: Vec<Outgoing>) {
        for message in messages {
            let audience = self.audience(features, &message);
            send_message(features, message, &audience);
        }
    }

    fn greeting(&self, player: InstanceId) -> Vec<Fragment> {
        let welcome = Some(pb::Welcome { player: player.0, ..self.welcome.clone() });
        let welcome = pb::ServerFrame { welcome, ..Default::default() }.encode_to_vec().into();
        self.files.iter().cloned().chain([welcome]).map(Fragment::reliable).collect()
    }

    fn release(&self, features: &Features, players: &Audience, into: &mut Frames) {
        let updates = features.replication.replicator_mut().release(
            &features.instances.tree(),
            players,
            stamp(features),
        );
        into.extend(updates.into_iter().map(|(player, update)| (self.visits[&player], update)));
    }

    /// Who gets a message now. It is held for those who are still being admitted, and
    /// counted for those who were named and cannot have it.
    fn audience(&mut self, features: &Features, message: &Outgoing) -> Audience {
        let remote = message.remote();
        let may_hear = remote.map_or(Audience::EVERYONE, |id| {
            message.may_hear.and(&features.replication.replicator().shown_to(id))
        });
        let named = match &message.to {
            To::Player(player) => std::slice::from_ref(player),
            To::Players(players) => players,
            To::Everyone | To::Server => {
                if remote.is_some_and(|id| features.instances.tree().get(id).is_none()) {
                    features.remotes.registry.count_drop(remote, DropReason::Gone);
                }
                return may_hear;
            }
        };
        let mut reached = Vec::new();
        for &player in named {
            let is_admitted = features.replication.replicator().has_viewer(player);
            if is_admitted && may_hear.contains(player) {
                reached.push(player);
            } else if is_admitted {
                give_up(features, message, REMOTE_HIDDEN);
            } else if features.players.roster.contains(player) {
                self.held.push(features.remotes.outbox.copy_for(message, player));
            } else {
                give_up(features, message, PLAYER_LEFT);
            }
        }
        Audience::only(reached)
    }
}

fn stamp(features: &Features) -> Stamp {
    let time = &features.kernel.time;
    Stamp { tick: time.tick(), time_ms: time.unix().as_millis() as u64 }
}

/// Returns how many bytes they take.
fn share_changes(features: &Features) -> usize {
    let Features { instances, replication, .. } = features;
    let focus = |tree: &Tree, player| replication.focus_of(tree, player);
    let remotes = features.remotes.outbox.since(0).iter().filter_map(Outgoing::remote).collect();
    replication.replicator_mut().share_changes(
        &mut instances.tree_mut(),
        stamp(features),
        &remotes,
        focus,
    )
}

fn give_up(features: &Features, message: &Outgoing, why: &str) {
    features.remotes.registry.count_drop(message.remote(), DropReason::Gone);
    if let Kind::Call(call) = &message.kind {
        features.remotes.calls.fail(call, why);
    }
}

fn send_message(features: &Features, mut message: Outgoing, audience: &Audience) {
    let class = message.remote().and_then(|id| features.instances.class(id));
    let reliable = class != Some(Class::UnreliableRemote);
    let serial = matches!(message.to, To::Everyone).then_some(message.serial);
    let send = |audience: &Audience, kind: Kind| {
        let messages = vec![pb::Message { kind: Some(kind) }];
        let bytes = pb::ServerFrame { messages, ..Default::default() }.encode_to_vec().into();
        let dropped = features.replication.replicator_mut().share_message(
            audience,
            &Fragment { bytes, reliable },
            serial,
        );
        (0..dropped).for_each(|_| features.side.drops.count(DropReason::Congested));
    };
    let Some(arguments) = &message.referring else { return send(audience, message.kind) };
    let views = features.replication.replicator().views(audience, arguments);
    for (audience, view) in views {
        if let (Some(encoded), Value::List(view)) = (arguments_of(&mut message.kind), view) {
            *encoded = codec::encode(&view);
        }
        send(&audience, message.kind.clone());
    }
}
