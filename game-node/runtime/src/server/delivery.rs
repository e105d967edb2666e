//! Puts together what each player is sent: tree changes, then messages.
//!
//! A message that leaves between two ticks takes with it all that was ahead of it for its player. The
//! other players' share of those changes is kept for the tick.
//!
//! Whatever several players get is encoded once, and their frames share the bytes.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use outrigger_proto::{self as pb, VisitNumber, message::Kind};
use outrigger_tree::{Audience, Class, InstanceId, Parcel, Part, TickFrames, Value, codec};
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

pub type Frames = Vec<(VisitNumber, TickFrames)>;

pub struct Delivery {
    recipients: Recipients,
    urgency: Urgency,
    /// Whether the game hides things. It may then do so late in a tick, so no change goes ahead of one.
    has_secrets: bool,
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

/// What one player is about to be sent.
struct Recipient {
    visit: VisitNumber,
    /// For a player who was admitted in this tick, the first message to everyone that they hear.
    joined_at: Option<u64>,
    /// Updates that are complete. A client applies each by itself.
    sealed: Vec<TickFrames>,
    frames: TickFrames,
}

type Recipients = BTreeMap<InstanceId, Recipient>;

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
        };
        let files = side.game.files.iter().filter(|(path, _)| is_for_clients(path));
        let files = files.map(|(path, source)| pb::ServerFrame {
            files: vec![pb::SourceFile { path: path.clone(), source: source.clone() }],
            ..Default::default()
        });
        Self {
            files: files.map(|frame| frame.encode_to_vec().into()).collect(),
            welcome,
            recipients: Recipients::new(),
            urgency: Urgency::default(),
            has_secrets: side.game.files.values().any(|source| source.contains(HIDING_METHOD)),
            next_delta: Duration::ZERO,
            early_bytes: 0,
            held: Vec::new(),
            audit: false,
        }
    }

    /// All that there is for anybody, at the end of a tick.
    pub fn flush(&mut self, features: &Features, receipts: Vec<(InstanceId, u64)>) -> Frames {
        let (tick, roster) = (features.kernel.time.tick(), &features.players.roster);
        let mut frames = Frames::with_capacity(self.recipients.len());
        // Those who have left get what was ready for them, and no more.
        for (_, left) in self.recipients.extract_if(.., |player, _| !roster.contains(*player)) {
            release(&mut [&mut { left }], tick, &mut frames);
        }
        roster.for_each(|player, state| {
            if let Stage::Joining { since } = state.stage {
                state.stage = Stage::Playing;
                let (visit, joined_at, sealed) = (state.visit, Some(since), Vec::new());
                let frames = TickFrames::default();
                self.recipients.insert(player, Recipient { visit, joined_at, sealed, frames });
            }
        });
        self.send_delta(features);
        self.welcome_joiners(features);
        if std::mem::take(&mut self.audit) {
            send_digests(features, &mut self.recipients);
        }
        let held = std::mem::take(&mut self.held);
        self.send_messages(features, held);
        self.send_messages(features, features.remotes.outbox.take());
        for (player, handled) in receipts {
            let bytes = pb::ServerFrame { handled, ..Default::default() }.encode_to_vec().into();
            let part = Part { bytes, reliable: true };
            share(&mut self.recipients, &Audience::only([player]), &part, |_| true);
        }
        release(&mut Vec::from_iter(self.recipients.values_mut()), tick, &mut frames);
        self.urgency.end_tick(tick);
        self.early_bytes = 0;
        frames
    }

    /// What should not wait for the next tick.
    pub fn flush_early(&mut self, features: &Features) -> Frames {
        let (time, mut frames) = (&features.kernel.time, Frames::new());
        self.has_secrets |= features.players.has_hidden.get();
        self.urgency.review(&features.remotes.outbox, time.tick());
        let has_changes = features.instances.tree().has_changes();
        if !self.urgency.is_anybody()
            || (has_changes && self.due().is_none_or(|at| at > time.now()))
        {
            return frames;
        }
        self.catch_up(features);
        if std::mem::take(&mut self.urgency.is_everybody) {
            release(&mut Vec::from_iter(self.recipients.values_mut()), time.tick(), &mut frames);
        }
        while let Some(player) = self.urgency.players.pop_first() {
            if let Some(recipient) = self.recipients.get_mut(&player) {
                release(&mut [recipient], time.tick(), &mut frames);
            }
        }
        frames
    }

    /// When [`Delivery::flush_early`] can give what it has had to keep back.
    pub fn due(&self) -> Option<Duration> {
        let may_send_changes = !self.has_secrets && self.early_bytes < EARLY_BYTES;
        (self.urgency.is_anybody() && may_send_changes).then_some(self.next_delta)
    }

    /// Shares out the changes and the messages so far, between two ticks.
    fn catch_up(&mut self, features: &Features) {
        if features.instances.tree().has_changes() {
            let pause = features.side.game.limits.tick_period() / EARLY_DELTAS;
            self.next_delta = features.kernel.time.now() + pause;
            self.early_bytes += self.send_delta(features);
        }
        self.send_messages(features, features.remotes.outbox.take());
    }

    /// Returns how many bytes it has.
    fn send_delta(&mut self, features: &Features) -> usize {
        let (parcels, mut size) = (features.instances.tree_mut().take_delta(), 0);
        if !parcels.is_empty() {
            seal(&mut Vec::from_iter(self.recipients.values_mut()), features.kernel.time.tick());
        }
        for Parcel { audience, bytes } in parcels {
            size += bytes.len();
            let part = Part { bytes, reliable: true };
            share(&mut self.recipients, &audience, &part, |it| it.joined_at.is_none());
        }
        size
    }

    fn send_messages(&mut self, features: &Features, messages: Vec<Outgoing>) {
        for message in messages {
            let audience = self.audience(features, &message);
            send_message(features, message, &audience, &mut self.recipients);
        }
    }

    fn welcome_joiners(&mut self, features: &Features) {
        let (mut tree, recipients) = (features.instances.tree_mut(), &mut self.recipients);
        let mut joiners = Vec::new();
        for (player, joiner) in recipients.iter_mut().filter(|(_, it)| it.joined_at.is_some()) {
            let welcome = Some(pb::Welcome { player: player.0, ..self.welcome.clone() });
            let welcome = pb::ServerFrame { welcome, ..Default::default() }.encode_to_vec().into();
            for bytes in self.files.iter().cloned().chain([welcome]) {
                joiner.frames.push(Part { bytes, reliable: true });
            }
            joiners.push(*player);
        }
        let is_crowd = joiners.len() > 1;
        let parcels = tree.snapshot(&Audience::only(joiners));
        let parcels = if is_crowd { Parcel::consolidate(parcels) } else { parcels };
        for (player, joiner) in recipients.iter_mut().filter(|(_, it)| it.joined_at.is_some()) {
            for parcel in parcels.iter().filter(|parcel| parcel.audience.contains(*player)) {
                joiner.frames.push(Part { bytes: parcel.bytes.clone(), reliable: true });
            }
        }
    }

    /// Who gets a message now. It is held for those who are still being admitted, and
    /// counted for those who were named and cannot have it.
    fn audience(&mut self, features: &Features, message: &Outgoing) -> Audience {
        let remote = message.remote();
        let may_hear = remote.map_or(Audience::EVERYONE, |id| {
            message.may_hear.and(features.instances.tree().shown_to(id))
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
            let is_admitted = self.recipients.contains_key(&player);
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

/// Completes the update that each of them has begun.
fn seal(recipients: &mut [&mut Recipient], tick: u64) {
    TickFrames::complete(recipients, tick, |it| &mut it.frames);
    for recipient in recipients.iter_mut().filter(|it| !it.frames.is_empty()) {
        recipient.sealed.push(std::mem::take(&mut recipient.frames));
    }
}

/// Gives out all that they have.
fn release(recipients: &mut [&mut Recipient], tick: u64, into: &mut Frames) {
    TickFrames::complete(recipients, tick, |it| &mut it.frames);
    for recipient in recipients {
        let last = Some(std::mem::take(&mut recipient.frames)).filter(|it| !it.is_empty());
        let all = std::mem::take(&mut recipient.sealed).into_iter().chain(last);
        into.extend(all.map(|frames| (recipient.visit, frames)));
        recipient.joined_at = None;
    }
}

fn give_up(features: &Features, message: &Outgoing, why: &str) {
    features.remotes.registry.count_drop(message.remote(), DropReason::Gone);
    if let Kind::Call(call) = &message.kind {
        features.remotes.calls.fail(call, why);
    }
}

fn send_digests(features: &Features, recipients: &mut Recipients) {
    let digests = features.instances.tree().digests(recipients.keys().copied());
    for (recipient, digest) in recipients.values_mut().zip(digests) {
        let bytes =
            pb::ServerFrame { digest: Some(digest), ..Default::default() }.encode_to_vec().into();
        recipient.frames.push(Part { bytes, reliable: true });
    }
}

fn send_message(
    features: &Features,
    mut message: Outgoing,
    audience: &Audience,
    recipients: &mut Recipients,
) {
    let class = message.remote().and_then(|id| features.instances.class(id));
    let (reliable, serial) = (class != Some(Class::UnreliableRemote), message.serial);
    let is_named = !matches!(message.to, To::Everyone);
    let was_there = |it: &Recipient| is_named || it.joined_at.is_none_or(|since| serial >= since);
    let mut send = |audience: &Audience, kind: Kind| {
        let messages = vec![pb::Message { kind: Some(kind) }];
        let bytes = pb::ServerFrame { messages, ..Default::default() }.encode_to_vec().into();
        share(recipients, audience, &Part { bytes, reliable }, was_there);
    };
    let Some(arguments) = &message.referring else { return send(audience, message.kind) };
    for (audience, view) in features.instances.tree().views(audience, arguments) {
        if let (Some(encoded), Value::List(view)) = (arguments_of(&mut message.kind), view) {
            *encoded = codec::encode(&view);
        }
        send(&audience, message.kind.clone());
    }
}

/// Adds `part` to the frames of each player in `audience` who is `wanted`.
fn share(
    recipients: &mut Recipients,
    audience: &Audience,
    part: &Part,
    wanted: impl Fn(&Recipient) -> bool,
) {
    let give = |recipient: &mut Recipient| {
        if wanted(recipient) {
            recipient.frames.push(part.clone());
        }
    };
    match audience.members() {
        Some(players) => players.for_each(|it| recipients.get_mut(&it).into_iter().for_each(give)),
        None => (recipients.iter_mut())
            .filter(|(player, _)| audience.contains(**player))
            .for_each(|(_, recipient)| give(recipient)),
    }
}
