//! Random edits to a server's tree, checked against every player's mirror and bytes.

use std::collections::{BTreeMap, BTreeSet};

use glam::Vec3;
use outrigger_proto as pb;
use outrigger_tree::{Audience, Class, InstanceId, Parcel, Part, Slot, TickFrames, Tree, Value};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use prost::Message;

const CLASSES: [Class; 7] = [
    Class::Folder,
    Class::Part,
    Class::StringValue,
    Class::NumberValue,
    Class::ObjectValue,
    Class::Script,
    Class::ServerStorage,
];

#[derive(Clone, Debug)]
enum Edit {
    Add(Index, Index),
    Move(Index, Option<Index>),
    Destroy(Index),
    Clone(Index, Index),
    Rename(Index),
    Write(Index, Index),
    Attribute(Index, u8, Option<(Index, Index)>),
    Limit(Index, Option<u8>),
    Join,
    Tick,
}

fn edit() -> impl Strategy<Value = Edit> {
    let index = any::<Index>;
    let maybe = |weight| proptest::option::weighted(weight, index());
    prop_oneof![
        6 => (index(), index()).prop_map(|(class, parent)| Edit::Add(class, parent)),
        4 => (index(), maybe(0.9)).prop_map(|(id, parent)| Edit::Move(id, parent)),
        1 => index().prop_map(Edit::Destroy),
        1 => (index(), index()).prop_map(|(id, parent)| Edit::Clone(id, parent)),
        1 => index().prop_map(Edit::Rename),
        4 => (index(), index()).prop_map(|(id, target)| Edit::Write(id, target)),
        3 => (index(), 0..3u8, any::<Option<(Index, Index)>>())
            .prop_map(|(id, name, targets)| Edit::Attribute(id, name, targets)),
        4 => (index(), any::<Option<u8>>()).prop_map(|(id, mask)| Edit::Limit(id, mask)),
        1 => Just(Edit::Join),
        4 => Just(Edit::Tick),
    ]
}

struct Player {
    id: InstanceId,
    /// `None` until the first tick.
    mirror: Option<Tree>,
}

struct Fleet {
    tree: Tree,
    players: Vec<Player>,
    /// Every instance ever made, so that edits also meet destroyed ones.
    ids: Vec<InstanceId>,
    secrets: u32,
}

impl Fleet {
    fn new() -> Self {
        let mut fleet = Self {
            tree: Tree::server(),
            players: vec![],
            ids: vec![InstanceId::WORLD],
            secrets: 0,
        };
        fleet.apply(Edit::Join);
        fleet.apply(Edit::Join);
        fleet
    }

    fn secret(&mut self) -> Value {
        self.secrets += 1;
        Value::Text(format!("<secret {}>", self.secrets))
    }

    /// Edits that the tree refuses, such as cycles, must leave it as sound as the rest.
    fn apply(&mut self, edit: Edit) {
        let ids = self.ids.clone();
        let id = |index: Index| *index.get(&ids);
        let secret = self.secret();
        let tree = &mut self.tree;
        match edit {
            Edit::Add(class, parent) => {
                let new = tree.create(*class.get(&CLASSES));
                tree.set(new, "name", secret).unwrap();
                let _ = tree.set_parent(new, Some(id(parent)));
                self.ids.push(new);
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
                let number = self.secrets % 3;
                for (name, value) in [
                    ("value", Value::Instance(id(target))),
                    ("value", Value::Number(number.into())),
                    ("position", Value::Vec3(Vec3::splat(number as f32))),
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
                    let players = self.players.iter().enumerate();
                    let chosen = players.filter(|(bit, _)| (mask >> (bit % 8)) & 1 == 1);
                    Audience::only(chosen.map(|(_, player)| player.id))
                });
                let _ = tree.set_visible_to(id(limited), audience);
            }
            Edit::Join => {
                let id = tree.create(Class::Player);
                tree.set_parent(id, Some(InstanceId::PLAYERS)).unwrap();
                self.players.push(Player { id, mirror: None });
            }
            Edit::Tick => self.tick(),
        }
    }

    fn tick(&mut self) {
        let delta = self.tree.take_delta();
        let joiners = self.players.iter().filter(|player| player.mirror.is_none());
        let snapshot = self.tree.snapshot(&Audience::only(joiners.map(|player| player.id)));
        let snapshot = Parcel::consolidate(snapshot);
        for player in &mut self.players {
            let parcels = if player.mirror.is_some() { &delta } else { &snapshot };
            let bytes = frames(parcels, player.id).concat();
            let mirror = player.mirror.get_or_insert_with(|| Tree::mirror(&[]));
            let mut known: BTreeSet<_> = view(mirror, None).into_keys().collect();
            receive(mirror, &bytes);
            let expected = view(&self.tree, Some(player.id));
            assert_eq!(view(mirror, None), expected);
            assert_eq!(self.tree.digests([player.id].into_iter()), [mirror.digest()]);
            known.extend(expected.keys());
            assert_nothing_hidden(&bytes, &expected, &known);
        }
    }
}

fn frames(parcels: &[Parcel], player: InstanceId) -> Vec<bytes::Bytes> {
    let mut frames = TickFrames::new(1);
    for parcel in parcels.iter().filter(|parcel| parcel.audience.contains(player)) {
        frames.push(Part { bytes: parcel.bytes.clone(), reliable: true });
    }
    frames.collect()
}

fn receive(mirror: &mut Tree, bytes: &[u8]) {
    for id in mirror.apply(&mut pb::ServerFrame::decode(bytes).unwrap()).unwrap().doomed {
        let _ = mirror.remove(id);
    }
}

/// A name, the children in order, and the values.
type View = BTreeMap<InstanceId, (String, Vec<InstanceId>, Vec<(Slot, Value)>)>;

/// What `player` may see of a server's tree, or all of a mirror.
fn view(tree: &Tree, player: Option<InstanceId>) -> View {
    let sees = |id: InstanceId| player.is_none_or(|player| tree.can_see(player, id));
    let all = [InstanceId::WORLD, InstanceId::PLAYERS].into_iter().flat_map(|id| tree.subtree(id));
    let describe = |id| {
        let node = tree.get(id).unwrap();
        let slots = node.slots().map(|(slot, value)| {
            let mut value = value.clone();
            value.retain_references(&|reference| sees(reference.as_id().unwrap()));
            if player.is_some() && node.class() == Class::Script && slot == Slot::Property(2) {
                value = Value::Text(String::new());
            }
            (slot, value)
        });
        let children = tree.children(id).filter(|&child| sees(child)).collect();
        (id, (node.name().to_owned(), children, slots.collect()))
    };
    all.filter(|&id| sees(id)).map(describe).collect()
}

fn assert_nothing_hidden(bytes: &[u8], visible: &View, known: &BTreeSet<InstanceId>) {
    let visible = format!("{visible:?}");
    for start in memchr::memmem::find_iter(bytes, b"<secret ") {
        let end = start + memchr::memchr(b'>', &bytes[start..]).unwrap();
        let secret = std::str::from_utf8(&bytes[start..=end]).unwrap();
        assert!(visible.contains(secret), "{secret} is on the wire");
    }
    let frame = pb::ServerFrame::decode(bytes).unwrap();
    let columns = frame.columns.iter().flat_map(|column| column.instances.clone());
    let added = frame.added.iter().flat_map(|added| [added.id, added.parent]);
    let moved = frame.moved.iter().flat_map(|moved| [moved.id, moved.parent]);
    for id in columns.chain(added).chain(moved).chain(frame.removed.iter().copied()) {
        assert!(
            InstanceId(id).is_root() || known.contains(&InstanceId(id)),
            "the id {id} is on the wire"
        );
    }
}

fn config() -> ProptestConfig {
    let rng_seed = RngSeed::Fixed(20);
    ProptestConfig { cases: 300, rng_seed, failure_persistence: None, ..Default::default() }
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn every_mirror_equals_what_its_player_may_see(edits in prop::collection::vec(edit(), 0..120)) {
        let mut fleet = Fleet::new();
        edits.into_iter().for_each(|edit| fleet.apply(edit));
        fleet.tick();
        prop_assert!(fleet.tree.take_delta().is_empty());

        // Once everything is gone, so is the memory that was counted for it.
        fleet.tree.set(InstanceId::WORLD, "name", Value::Text("world".into())).unwrap();
        for name in ["0", "1", "2"] {
            fleet.tree.set_attribute(InstanceId::WORLD, name, Value::Nil).unwrap();
        }
        for id in fleet.ids.iter().chain(fleet.players.iter().map(|player| &player.id)) {
            let _ = fleet.tree.remove(*id);
        }
        fleet.tree.take_delta();
        prop_assert_eq!(fleet.tree.size(), Tree::server().size());
    }

    #[test]
    fn a_clients_own_moves_never_break_its_mirror(
        steps in prop::collection::vec((edit(), any::<(Index, Index, u8)>()), 0..120),
    ) {
        let mut fleet = Fleet::new();
        fleet.tick();
        let Player { id: player, mirror } = fleet.players.remove(0);
        let mut mirror = mirror.unwrap();
        let mut destroyed_any = false;
        for (edit, (child, parent, choice)) in steps {
            if !matches!(edit, Edit::Tick) {
                fleet.apply(edit);
                continue;
            }
            let ids = mirror.subtree(InstanceId::WORLD);
            match choice {
                0..16 => destroyed_any |= mirror.remove(*child.get(&ids)).is_ok(),
                _ => drop(mirror.set_parent(*child.get(&ids), Some(*parent.get(&ids)))),
            }
            receive(&mut mirror, &frames(&fleet.tree.take_delta(), player).concat());
            let has: BTreeSet<_> = view(&mirror, None).into_keys().collect();
            let may_see: BTreeSet<_> = view(&fleet.tree, Some(player)).into_keys().collect();
            prop_assert!(has == may_see || (destroyed_any && has.is_subset(&may_see)));
        }
    }
}

#[test]
fn a_large_snapshot_is_split_into_frames_of_which_only_the_last_has_the_tick() {
    let mut tree = Tree::server();
    for size in [1 << 20; 4].into_iter().chain([10; 20_000]) {
        let id = tree.create(Class::StringValue);
        tree.set(id, "value", Value::Text("x".repeat(size))).unwrap();
        tree.set_parent(id, Some(InstanceId::WORLD)).unwrap();
    }
    tree.take_delta();
    let pages = tree.snapshot(&Audience::EVERYONE);
    let joined = Parcel::consolidate(pages.clone());
    assert!(pages.len() > 600 && joined.len() < 10, "{} became {}", pages.len(), joined.len());
    for parcels in [pages, joined] {
        let frames = frames(&parcels, InstanceId(9));
        assert!(frames.iter().all(|frame| frame.len() <= pb::MAX_SERVER_FRAME));
        let ticks = frames.iter().map(|frame| pb::ServerFrame::decode(frame.clone()).unwrap().tick);
        assert_eq!(ticks.rev().take(2).collect::<Vec<_>>(), [1, 0]);
        let mut mirror = Tree::mirror(&[]);
        receive(&mut mirror, &frames.concat());
        assert!(view(&mirror, None) == view(&tree, None));
    }
}

#[test]
fn a_delta_holds_the_last_values_of_a_property_in_one_column() {
    let mut tree = Tree::server();
    let parts = [(); 2].map(|()| tree.create(Class::Part));
    parts.iter().for_each(|&id| drop(tree.set_parent(id, Some(InstanceId::WORLD))));
    tree.take_delta();
    for x in [1.0, 2.0] {
        parts.iter().for_each(|&id| drop(tree.set(id, "position", Value::Vec3(Vec3::X * x))));
    }
    let [parcel] = &tree.take_delta()[..] else { panic!("expected one parcel") };
    let frame = pb::ServerFrame::decode(parcel.bytes.clone()).unwrap();
    assert_eq!(frame.columns.len(), 1);
    assert_eq!(frame.columns[0].vec3s, [2.0, 0.0, 0.0, 2.0, 0.0, 0.0]);
}

#[test]
fn a_very_deep_tree_replicates_clones_and_is_removed() {
    let mut tree = Tree::server();
    let mut parent = InstanceId::WORLD;
    for _ in 0..50_000 {
        let child = tree.create(Class::Folder);
        tree.set_parent(child, Some(parent)).unwrap();
        parent = child;
    }
    let mut mirror = Tree::mirror(&[]);
    receive(&mut mirror, &frames(&tree.take_delta(), InstanceId(9)).concat());
    assert_eq!(mirror.lineage(parent).count(), 50_001);
    let top = tree.find(InstanceId::WORLD, "Folder").unwrap();
    let copy = tree.duplicate(top).unwrap();
    assert_eq!(tree.remove(copy).unwrap().len(), 50_000);
}
