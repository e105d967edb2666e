//! A server and its players, whose mirrors and bytes are checked at each tick.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use bytes::Bytes;
use glam::Quat;
use outrigger_proto as pb;
use outrigger_replication::{Focus, Follower, Fragment, Replicator, Room, Settings, Stamp};
use outrigger_tree::{Audience, Class, InstanceId, Tree, Value};
use proptest::sample::Index;
use prost::Message;
use rustc_hash::FxHashSet;

use crate::edits::{Edit, RADIUS};
use crate::views::{assert_alike, is_in_range, view};

const CLASSES: [Class; 10] = [
    Class::Folder,
    Class::Part,
    Class::Part,
    Class::Part,
    Class::Model,
    Class::StringValue,
    Class::NumberValue,
    Class::ObjectValue,
    Class::Script,
    Class::ServerStorage,
];

/// Each instance that a player has, and its count.
type Counts = BTreeMap<InstanceId, f64>;

pub struct Player {
    pub id: InstanceId,
    pub mirror: Tree,
    pub follower: Follower,
    pub focus: Focus,
    /// How many bytes their link takes in a tick, and for how many more ticks they may be behind.
    pub room: Option<usize>,
    lag: u8,
    /// Whether they are due a message, and for each that is on its way what they should have by then.
    pub is_told: bool,
    pub unheard: VecDeque<(u64, Counts)>,
    /// The ids and the values that may be in their bytes.
    known: BTreeSet<InstanceId>,
    visible: String,
    pub frames: Vec<Bytes>,
}

pub struct Game {
    pub tree: Tree,
    pub replicator: Replicator,
    pub players: Vec<Player>,
    /// Every instance ever made, so that edits also meet destroyed ones.
    pub ids: Vec<InstanceId>,
    pub stamp: Stamp,
    remotes: FxHashSet<InstanceId>,
    settings: Settings,
    edits: u32,
}

impl Game {
    pub fn new(settings: Settings, players: usize) -> Self {
        let (tree, replicator, ids) =
            (Tree::server(), Replicator::new(settings), vec![InstanceId::WORLD]);
        let mut game = Self {
            tree,
            replicator,
            players: vec![],
            ids,
            stamp: Stamp::default(),
            remotes: FxHashSet::default(),
            settings,
            edits: 0,
        };
        (0..players).for_each(|_| game.apply(Edit::Join));
        game
    }

    pub fn add(&mut self, class: Class, parent: InstanceId) -> InstanceId {
        let new = self.tree.create(class);
        let _ = self.tree.set_parent(new, Some(parent));
        self.ids.push(new);
        new
    }

    /// Edits that the tree refuses, such as cycles, must leave it as sound as the rest.
    pub fn apply(&mut self, edit: Edit) {
        self.edits += 1;
        let (secret, ids) = (Value::Text(format!("<secret {}>", self.edits)), self.ids.clone());
        let having = |name| {
            Vec::from_iter(ids.iter().copied().filter(|it| {
                *it == InstanceId::WORLD || *self.tree.property(*it, name) != Value::Nil
            }))
        };
        let (parts, pieces) = (having("position"), having("alwaysSent"));
        let (id, part) = (|index: Index| *index.get(&ids), |index: Index| *index.get(&parts));
        let (tree, players) = (&mut self.tree, &mut self.players);
        match edit {
            Edit::Add(class, parent) => {
                let parent =
                    if self.edits.is_multiple_of(2) { InstanceId::WORLD } else { id(parent) };
                let new = self.add(*class.get(&CLASSES), parent);
                self.tree.set(new, "name", secret).unwrap();
            }
            Edit::Move(child, parent) => drop(tree.set_parent(id(child), parent.map(id))),
            Edit::Destroy(doomed) => drop(tree.remove(id(doomed))),
            Edit::Clone(original, parent) => {
                if let Ok(copy) = tree.duplicate(id(original)) {
                    self.ids.extend(tree.subtree(copy));
                    let _ = tree.set_parent(copy, Some(id(parent)));
                }
            }
            Edit::Rename(renamed) => drop(tree.set(id(renamed), "name", secret)),
            Edit::Write(holder, target) => {
                for (name, value) in [
                    ("value", Value::Instance(id(target))),
                    ("value", Value::Number((self.edits % 3).into())),
                    ("value", secret.clone()),
                    ("code", secret),
                ] {
                    let _ = tree.set(id(holder), name, value);
                }
            }
            Edit::Attribute(holder, name, targets) => {
                let value = targets.map_or(Value::Nil, |(a, b)| {
                    let inner = BTreeMap::from([("b".to_owned(), Value::Instance(id(b)))]);
                    Value::List(vec![Value::Instance(id(a)), Value::Table(inner), secret])
                });
                let _ = tree.set_attribute(id(holder), &name.to_string(), value);
            }
            Edit::Limit(limited, mask) => {
                let audience = mask.map_or(Audience::EVERYONE, |mask| {
                    let chosen =
                        players.iter().enumerate().filter(|(bit, _)| (mask >> (bit % 8)) & 1 == 1);
                    Audience::only(chosen.map(|(_, player)| player.id))
                });
                let _ = tree.set_visible_to(id(limited), audience);
            }
            Edit::Put(moved, to) => drop(tree.set(part(moved), "position", Value::Vec3(to))),
            Edit::Nudge(moved, by) => {
                let from = tree.get(part(moved)).and_then(|it| it.location()).unwrap_or_default();
                let _ = tree.set(part(moved), "position", Value::Vec3(from + by));
            }
            Edit::Turn(turned, to) => drop(tree.set(part(turned), "rotation", Value::Quat(to))),
            Edit::Tilt(turned, by) => {
                let from = tree.get(part(turned)).and_then(|it| it.rotation()).unwrap_or_default();
                let _ = tree.set(
                    part(turned),
                    "rotation",
                    Value::Quat(Quat::from_scaled_axis(by) * from),
                );
            }
            Edit::Fire(remote) => _ = self.remotes.insert(*remote.get(&parts)),
            Edit::AlwaysSend(piece, is_on) => {
                drop(tree.set(*piece.get(&pieces), "alwaysSent", Value::Bool(is_on)))
            }
            Edit::Count(holder, target) => {
                let items = [Value::Number(self.edits.into())]
                    .into_iter()
                    .chain(target.map(|it| Value::Instance(id(it))));
                let _ = tree.set_attribute(id(holder), "count", Value::List(items.collect()));
            }
            Edit::Look(player, centre, body) => {
                // With no centre they go on looking from the last one that a tick has seen.
                let focus = &mut player.get_mut(players).focus;
                *focus = Focus {
                    centre: centre.or(focus.centre),
                    body: body.map(part).filter(|it| !it.is_root()),
                };
            }
            Edit::Stroll(player, by) => {
                let centre = &mut player.get_mut(players).focus.centre;
                *centre = Some(centre.unwrap_or_default() + by);
            }
            Edit::Search(middle) => {
                let spot = |tree: &Tree, id| tree.get(id)?.location();
                let centre = spot(tree, part(middle)).unwrap_or_default();
                let found = BTreeSet::from_iter(self.replicator.near(tree, centre, RADIUS, false));
                let is_stored = |id| {
                    tree.lineage(id).any(|it| tree.get(it).unwrap().class() == Class::ServerStorage)
                };
                let is_near = |id: &InstanceId| {
                    !is_stored(*id)
                        && spot(tree, *id).is_some_and(|it| it.distance(centre) <= RADIUS)
                };
                assert_eq!(
                    found,
                    tree.subtree(InstanceId::WORLD).into_iter().filter(is_near).collect()
                );
            }
            Edit::Throttle(player, room) => player.get_mut(players).room = room,
            Edit::Tell(player) => player.get_mut(players).is_told = true,
            Edit::Join => {
                let id = tree.create(Class::Player);
                tree.set_parent(id, Some(InstanceId::PLAYERS)).unwrap();
                self.replicator.add_viewer(id, 0);
                players.push(Player::new(id, self.settings));
            }
            Edit::Leave(player) if players.len() > 1 => {
                let mut left = players.remove(player.index(players.len()));
                for (_, frames) in self.replicator.remove_viewer(tree, left.id, self.stamp) {
                    left.receive(frames.collect());
                }
                assert!(left.unheard.is_empty());
                tree.remove(left.id).unwrap();
            }
            Edit::Leave(_) => {}
            Edit::Share => {
                let focus = |_: &Tree, id| players.iter().find(|it| it.id == id).unwrap().focus;
                self.replicator.share_changes(tree, self.stamp, &FxHashSet::default(), focus);
                for player in players {
                    let seen = view(tree, |it| self.replicator.shown_to(it).contains(player.id));
                    player.known.extend(seen.keys());
                    player.visible += &format!("{seen:?}");
                }
            }
            Edit::Tick => self.tick(),
        }
    }

    /// A tick in which nothing is checked but the order of messages. Gives each player's digest, if they got one.
    pub fn send(&mut self) -> Vec<Option<u64>> {
        let Self { tree, replicator, players, stamp, remotes, .. } = self;
        *stamp = Stamp { tick: stamp.tick + 1, time_ms: stamp.time_ms + 100 };
        let focus = |_: &Tree, id| players.iter().find(|it| it.id == id).unwrap().focus;
        players
            .iter()
            .for_each(|it| replicator.set_room(it.id, it.room.map_or(Room::Plenty, Room::Bytes)));
        replicator.share_changes(tree, *stamp, &std::mem::take(remotes), focus);
        replicator.welcome(tree, |_| Vec::new(), focus);
        replicator.share_departures(*stamp);
        replicator.share_digests(tree);
        for player in players.iter_mut().filter(|it| it.is_told) {
            let messages = vec![pb::Message { kind: Some(pb::message::Kind::Echo(stamp.tick)) }];
            let part = Fragment::reliable(
                pb::ServerFrame { messages, ..Default::default() }.encode_to_vec(),
            );
            replicator.share_message(&Audience::only([player.id]), &part, None);
            player.unheard.push_back((
                stamp.tick,
                counts(tree, |id| replicator.shown_to(id).contains(player.id)),
            ));
            player.is_told = false;
        }
        let mut updates = replicator.release(tree, &Audience::EVERYONE, *stamp);
        let receive = |player: &mut Player| {
            player.frames.clear();
            let own = Vec::from_iter(updates.extract_if(.., |(id, _)| *id == player.id));
            own.into_iter()
                .fold(None, |digest, (_, frames)| player.receive(frames.collect()).or(digest))
        };
        players.iter_mut().map(receive).collect()
    }

    pub fn tick(&mut self) {
        let digests = self.send();
        let Self { tree, replicator, settings, .. } = self;
        for (player, digest) in self.players.iter_mut().zip(digests) {
            player.lag = if player.room.is_some() { 2 } else { player.lag.saturating_sub(1) };
            let Player { id, focus, ref mirror, .. } = *player;
            let expected = match player.lag {
                0 => view(tree, |it| {
                    tree.can_see(id, it) && is_in_range(tree, it, (id, focus), *settings, mirror)
                }),
                _ => view(tree, |it| replicator.shown_to(it).contains(id)),
            };
            if player.room.is_none() {
                assert_alike(view(mirror, |_| true), &expected, *settings);
                assert!(player.unheard.is_empty());
            }
            if player.lag == 0 {
                assert_eq!(digest, Some(mirror.digest()));
            }
            player.known.extend(expected.keys());
            player.visible += &format!("{expected:?}");
            player.assert_nothing_hidden();
            if player.lag == 0 {
                (player.known, player.visible) = (expected.into_keys().collect(), String::new());
            }
        }
    }
}

impl Player {
    fn new(id: InstanceId, settings: Settings) -> Self {
        let follower = Follower::new(&pb::Welcome { tick_rate: 10, ..settings.describe() });
        let (focus, room, lag, is_told, unheard, known, visible, frames) = Default::default();
        Self {
            id,
            mirror: Tree::mirror(&[]),
            follower,
            focus,
            room,
            lag,
            is_told,
            unheard,
            known,
            visible,
            frames,
        }
    }

    fn receive(&mut self, frames: Vec<Bytes>) -> Option<u64> {
        let mut update = pb::ServerFrame::decode(&frames.concat()[..]).unwrap();
        self.frames.extend(frames);
        let now = Duration::from_millis(update.time_ms);
        for id in self.follower.apply(&mut self.mirror, &mut update, now).unwrap().doomed {
            let _ = self.mirror.remove(id);
        }
        for message in update.messages.into_iter().filter(|it| it.kind.is_some()) {
            let ((tick, then), now) =
                (self.unheard.pop_front().unwrap(), counts(&self.mirror, |_| true));
            assert_eq!(message.kind, Some(pb::message::Kind::Echo(tick)));
            assert_eq!(Vec::from_iter(now.keys()), Vec::from_iter(then.keys()));
            assert!(
                now.values().zip(then.values()).all(|(now, then)| now >= then),
                "{now:?} is older than {then:?}"
            );
        }
        update.digest
    }

    fn assert_nothing_hidden(&self) {
        let bytes = &self.frames.concat();
        for start in memchr::memmem::find_iter(bytes, b"<secret ") {
            let end = start + memchr::memchr(b'>', &bytes[start..]).unwrap();
            let secret = std::str::from_utf8(&bytes[start..=end]).unwrap();
            assert!(self.visible.contains(secret), "{secret} is on the wire");
        }
        let mut frame = pb::ServerFrame::decode(&bytes[..]).unwrap();
        // This makes columns of the poses, whatever else it makes of the frame.
        let welcome = Settings { position_precision: Some(1.0), stream_radius: None }.describe();
        let mut poses =
            pb::ServerFrame { poses: std::mem::take(&mut frame.poses), ..Default::default() };
        Follower::new(&welcome).apply(&mut Tree::mirror(&[]), &mut poses, Duration::ZERO).unwrap();
        let columns =
            frame.columns.iter().chain(&poses.columns).flat_map(|column| column.instances.clone());
        let added = frame.added.iter().flat_map(|added| [added.id, added.parent]);
        let moved = frame.moved.iter().flat_map(|moved| [moved.id, moved.parent]);
        for id in columns
            .chain(added)
            .chain(moved)
            .chain(frame.removed)
            .chain(frame.out_of_range)
            .map(InstanceId)
        {
            assert!(id.is_root() || self.known.contains(&id), "{id:?} is on the wire");
        }
    }
}

fn counts(tree: &Tree, sees: impl Fn(InstanceId) -> bool) -> Counts {
    let count = |id| {
        Some((
            id,
            match tree.get(id)?.attributes().get("count") {
                Some(Value::List(items)) => items[0].as_number(),
                _ => 0.0,
            },
        ))
    };
    tree.subtree(InstanceId::WORLD).into_iter().filter(|id| sees(*id)).filter_map(count).collect()
}
