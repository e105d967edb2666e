//! Puts together what each player is sent at the end of a tick: tree changes, then messages.
//!
//! Whatever several players get is encoded once, and their frames share the bytes.

use std::collections::BTreeMap;

use bytes::Bytes;
use outrigger_proto::{self as pb, VisitNumber, message::Kind};
use outrigger_tree::{Audience, Class, InstanceId, Parcel, Part, TickFrames, Value, codec};
use prost::Message;

use crate::features::Features;
use crate::game::{Place, is_for_clients};
use crate::players::Stage;
use crate::remotes::message::arguments_of;
use crate::remotes::{Outgoing, PLAYER_LEFT, REMOTE_HIDDEN, To};
use crate::report::DropReason;
use crate::side::Side;

pub struct Delivery {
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
            held: Vec::new(),
            audit: false,
        }
    }

    pub fn flush(
        &mut self,
        features: &Features,
        receipts: Vec<(InstanceId, u64)>,
    ) -> Vec<(VisitNumber, TickFrames)> {
        let mut recipients = Recipients::new();
        let tick = features.kernel.time.tick();
        features.players.roster.for_each(|player, state| {
            let joined_at = match state.stage {
                Stage::Admitting => return,
                Stage::Joining { since } => Some(since),
                Stage::Playing => None,
            };
            state.stage = Stage::Playing;
            let frames = TickFrames::new(tick);
            recipients.insert(player, Recipient { visit: state.visit, joined_at, frames });
        });
        self.send_tree(features, &mut recipients);
        if std::mem::take(&mut self.audit) {
            send_digests(features, &mut recipients);
        }
        for message in
            std::mem::take(&mut self.held).into_iter().chain(features.remotes.outbox.take())
        {
            let audience = self.audience(features, &message, &recipients);
            send_message(features, message, &audience, &mut recipients);
        }
        for (player, handled) in receipts {
            let bytes = pb::ServerFrame { handled, ..Default::default() }.encode_to_vec().into();
            share(
                &mut recipients,
                &Audience::only([player]),
                &Part { bytes, reliable: true },
                |_| true,
            );
        }
        let spoken_to = recipients.into_values().filter(|recipient| !recipient.frames.is_empty());
        let mut players: Vec<_> =
            spoken_to.map(|recipient| (recipient.visit, recipient.frames)).collect();
        TickFrames::share_frames(&mut players);
        players
    }

    fn send_tree(&self, features: &Features, recipients: &mut Recipients) {
        let mut tree = features.instances.tree_mut();
        for Parcel { audience, bytes } in tree.take_delta() {
            let part = Part { bytes, reliable: true };
            share(recipients, &audience, &part, |recipient| recipient.joined_at.is_none());
        }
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

    /// Who gets a message in this tick. It is held for those who are still being admitted, and
    /// counted for those who were named and cannot have it.
    fn audience(
        &mut self,
        features: &Features,
        message: &Outgoing,
        recipients: &Recipients,
    ) -> Audience {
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
            let is_admitted = recipients.contains_key(&player);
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
