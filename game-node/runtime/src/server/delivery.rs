//! Puts together what each player is sent at the end of a tick: tree changes, then messages.
//!
//! Whatever several players get is encoded once, and their batches share the bytes.

use std::collections::BTreeMap;

use bytes::Bytes;
use mlua::Lua;
use outrigger_proto::{self as pb, message::Kind};
use outrigger_tree::{Audience, Batch, Class, InstanceId, Parcel, Part, Value, codec};
use prost::Message;

use super::SessionId;
use super::roster::{self, Stage};
use crate::instances::tree;
use crate::output::DropReason;
use crate::remotes::message::arguments_of;
use crate::remotes::outbox::{self, Outgoing, To};
use crate::remotes::{self, calls};
use crate::side::Side;
use crate::tick;
use crate::{Place, is_for_clients};

pub struct Delivery {
    /// What a first tick starts with.
    files: Vec<Bytes>,
    welcome: pb::Welcome,
    /// Messages for players who have not been admitted yet.
    held: Vec<Outgoing>,
    /// Whether the next tick ends with each player's digest.
    pub audit: bool,
}

struct Recipient {
    session: SessionId,
    /// For a player who was admitted in this tick, the first message to everyone that they hear.
    joined_at: Option<u64>,
    batch: Batch,
}

type Recipients = BTreeMap<InstanceId, Recipient>;

impl Delivery {
    pub fn new(side: &Side, place: &Place, run: u32) -> Self {
        let limits = side.game.limits;
        let welcome = pb::Welcome {
            server_id: side.server_id.clone(),
            place: place.name.clone(),
            player: 0,
            tick_rate: limits.tick_rate,
            main_script: place.client_script.clone().unwrap_or_default(),
            script_timeout_ms: limits.script_timeout.as_millis() as u64,
            memory_limit: limits.memory as u64,
            classes: Class::all().map(Class::describe).collect(),
            run,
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

    pub fn flush(&mut self, lua: &Lua) -> Vec<(SessionId, Batch)> {
        let mut recipients = Recipients::new();
        let tick = tick::count(lua);
        roster::for_each(lua, |player, member| {
            let joined_at = match member.stage {
                Stage::Admitting => return,
                Stage::Joining { since } => Some(since),
                Stage::Playing => None,
            };
            member.stage = Stage::Playing;
            let batch = Batch::new(tick);
            recipients.insert(player, Recipient { session: member.session, joined_at, batch });
        });
        self.send_tree(lua, &mut recipients);
        if std::mem::take(&mut self.audit) {
            send_digests(lua, &mut recipients);
        }
        for message in std::mem::take(&mut self.held).into_iter().chain(outbox::take(lua)) {
            let audience = self.audience(lua, &message, &recipients);
            send_message(lua, message, &audience, &mut recipients);
        }
        let spoken_to = recipients.into_values().filter(|recipient| !recipient.batch.is_empty());
        let mut batches: Vec<_> =
            spoken_to.map(|recipient| (recipient.session, recipient.batch)).collect();
        Batch::share_frames(&mut batches);
        batches
    }

    fn send_tree(&self, lua: &Lua, recipients: &mut Recipients) {
        let mut tree = tree(lua);
        for Parcel { audience, bytes } in tree.take_delta() {
            let part = Part { bytes, reliable: true };
            share(recipients, &audience, &part, |recipient| recipient.joined_at.is_none());
        }
        let mut joiners = Vec::new();
        for (player, joiner) in recipients.iter_mut().filter(|(_, it)| it.joined_at.is_some()) {
            let welcome = Some(pb::Welcome { player: player.0, ..self.welcome.clone() });
            let welcome = pb::ServerFrame { welcome, ..Default::default() }.encode_to_vec().into();
            for bytes in self.files.iter().cloned().chain([welcome]) {
                joiner.batch.push(Part { bytes, reliable: true });
            }
            joiners.push(*player);
        }
        let is_crowd = joiners.len() > 1;
        let parcels = tree.snapshot(&Audience::only(joiners));
        let parcels = if is_crowd { Parcel::consolidate(parcels) } else { parcels };
        for (player, joiner) in recipients.iter_mut().filter(|(_, it)| it.joined_at.is_some()) {
            for parcel in parcels.iter().filter(|parcel| parcel.audience.contains(*player)) {
                joiner.batch.push(Part { bytes: parcel.bytes.clone(), reliable: true });
            }
        }
    }

    /// Who gets a message in this tick. It is held for those who are still being admitted, and
    /// counted for those who were named and cannot have it.
    fn audience(&mut self, lua: &Lua, message: &Outgoing, recipients: &Recipients) -> Audience {
        let remote = message.remote();
        let may_hear =
            remote.map_or(Audience::EVERYONE, |id| message.may_hear.and(tree(lua).shown_to(id)));
        let named = match &message.to {
            To::Player(player) => std::slice::from_ref(player),
            To::Players(players) => players,
            To::Everyone | To::Server => {
                if remote.is_some_and(|id| tree(lua).get(id).is_none()) {
                    remotes::count_drop(lua, remote, DropReason::Gone);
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
                give_up(lua, message, calls::REMOTE_HIDDEN);
            } else if roster::contains(lua, player) {
                self.held.push(message.copy_for(lua, player));
            } else {
                give_up(lua, message, calls::PLAYER_LEFT);
            }
        }
        Audience::only(reached)
    }
}

fn give_up(lua: &Lua, message: &Outgoing, why: &str) {
    remotes::count_drop(lua, message.remote(), DropReason::Gone);
    if let Kind::Call(call) = &message.kind {
        calls::fail(lua, call.id, why);
    }
}

fn send_digests(lua: &Lua, recipients: &mut Recipients) {
    let digests = tree(lua).digests(recipients.keys().copied());
    for (recipient, digest) in recipients.values_mut().zip(digests) {
        let bytes =
            pb::ServerFrame { digest: Some(digest), ..Default::default() }.encode_to_vec().into();
        recipient.batch.push(Part { bytes, reliable: true });
    }
}

fn send_message(
    lua: &Lua,
    mut message: Outgoing,
    audience: &Audience,
    recipients: &mut Recipients,
) {
    let (reliable, serial) = (message.is_reliable(lua), message.serial);
    let is_named = !matches!(message.to, To::Everyone);
    let was_there = |it: &Recipient| is_named || it.joined_at.is_none_or(|since| serial >= since);
    let mut send = |audience: &Audience, kind: Kind| {
        let messages = vec![pb::Message { kind: Some(kind) }];
        let bytes = pb::ServerFrame { messages, ..Default::default() }.encode_to_vec().into();
        share(recipients, audience, &Part { bytes, reliable }, was_there);
    };
    let Some(arguments) = &message.referring else { return send(audience, message.kind) };
    for (audience, view) in tree(lua).views(audience, arguments) {
        if let (Some(encoded), Value::List(view)) = (arguments_of(&mut message.kind), view) {
            *encoded = codec::encode(&view);
        }
        send(&audience, message.kind.clone());
    }
}

/// Adds `part` to the batch of each player in `audience` who is `wanted`.
fn share(
    recipients: &mut Recipients,
    audience: &Audience,
    part: &Part,
    wanted: impl Fn(&Recipient) -> bool,
) {
    let give = |recipient: &mut Recipient| {
        if wanted(recipient) {
            recipient.batch.push(part.clone());
        }
    };
    match audience.members() {
        Some(players) => players.for_each(|it| recipients.get_mut(&it).into_iter().for_each(give)),
        None => (recipients.iter_mut())
            .filter(|(player, _)| audience.contains(**player))
            .for_each(|(_, recipient)| give(recipient)),
    }
}
