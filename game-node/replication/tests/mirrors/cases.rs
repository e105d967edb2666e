//! Particular things that random edits would seldom show.

use std::time::Duration;

use glam::{Quat, Vec3};
use outrigger_proto as pb;
use outrigger_replication::{Follower, Fragment, Settings};
use outrigger_tree::{Audience, Class, InstanceId, Tree, Value};
use prost::Message;

use crate::edits::RADIUS;
use crate::game::Game;

const WORLD: InstanceId = InstanceId::WORLD;
const STREAMED: Settings = Settings { stream_radius: Some(RADIUS), position_precision: None };
const PRECISE: Settings = Settings { stream_radius: None, position_precision: Some(0.01) };

impl Game {
    /// With one player, who looks from the origin.
    fn with_parts(settings: Settings, count: usize) -> (Self, Vec<InstanceId>) {
        let mut game = Self::new(settings, 1);
        game.players[0].focus.centre = Some(Vec3::ZERO);
        let parts = Vec::from_iter((0..count).map(|_| game.add(Class::Part, WORLD)));
        game.tick();
        (game, parts)
    }

    fn put(&mut self, part: InstanceId, position: Vec3) {
        self.tree.set(part, "position", Value::Vec3(position)).unwrap();
    }

    fn last_update(&self) -> pb::ServerFrame {
        Message::decode(&self.players[0].frames.concat()[..]).unwrap()
    }

    fn seen_at(&self, part: InstanceId) -> Option<Vec3> {
        self.players[0].mirror.get(part)?.location()
    }
}

#[test]
fn a_large_snapshot_is_split_into_frames_of_which_only_the_last_has_the_tick() {
    for joiners in [1, 2] {
        let mut game = Game::new(Settings::default(), joiners);
        for size in [1 << 20; 4].into_iter().chain([10; 20_000]) {
            let id = game.add(Class::StringValue, WORLD);
            game.tree.set(id, "value", Value::Text("x".repeat(size))).unwrap();
        }
        assert_eq!(game.send()[0], Some(game.players[0].mirror.digest()));
        let frames = &game.players[0].frames;
        assert!(
            (joiners == 1 || frames.len() < 30)
                && frames.iter().all(|frame| frame.len() <= pb::MAX_SERVER_FRAME)
        );
        let ticks = frames.iter().map(|frame| pb::ServerFrame::decode(frame.clone()).unwrap().tick);
        assert_eq!(ticks.rev().take(2).collect::<Vec<_>>(), [1, 0]);
    }
}

#[test]
fn with_no_settings_a_delta_holds_the_last_values_of_a_property_in_one_named_column() {
    let (mut game, parts) = Game::with_parts(Settings::default(), 2);
    for x in [1.0, 2.0] {
        parts.iter().for_each(|part| game.put(*part, Vec3::X * x));
    }
    game.tick();
    let [column] = &game.last_update().columns[..] else { panic!("expected one column") };
    assert_eq!(
        (&*column.name, &column.vec3s[..]),
        ("position", &[2.0, 0.0, 0.0, 2.0, 0.0, 0.0][..])
    );
}

#[test]
fn a_very_deep_tree_replicates_clones_and_is_removed() {
    let (mut game, parts) = Game::with_parts(STREAMED, 1);
    let deepest = (0..50_000).fold(parts[0], |parent, _| game.add(Class::Folder, parent));
    game.send();
    assert_eq!(game.players[0].mirror.lineage(deepest).count(), 50_002);
    let copy = game.tree.duplicate(parts[0]).unwrap();
    assert_eq!(game.tree.remove(copy).unwrap().len(), 50_001);
}

#[test]
fn a_part_at_the_edge_does_not_flicker_and_its_going_is_told_from_its_end() {
    let (mut game, parts) = Game::with_parts(STREAMED, 2);
    let seen = [10.9, 9.9, 10.9, 11.1, 10.1, 10.9, 9.9].map(|x| {
        game.put(parts[0], Vec3::X * x);
        game.tick();
        game.seen_at(parts[0]).is_some()
    });
    assert_eq!(seen, [true, true, true, false, false, false, true]);
    game.put(parts[0], Vec3::X * 50.0);
    game.tree.remove(parts[1]).unwrap();
    game.tick();
    let update = game.last_update();
    assert_eq!((update.out_of_range, update.removed), (vec![parts[0].0], vec![parts[1].0]));
}

#[test]
fn a_step_takes_three_bytes_or_five_with_a_turn_and_no_error_builds_up() {
    let (mut game, parts) = Game::with_parts(PRECISE, 10);
    for tick in 1..=500 {
        let (position, is_turning) = (Vec3::new(0.2549, 0.0, -0.0149) * tick as f32, tick % 2 == 0);
        for part in &parts {
            game.put(*part, position);
            let rotation = Value::Quat(Quat::from_rotation_y(tick as f32));
            is_turning.then(|| game.tree.set(*part, "rotation", rotation).unwrap());
        }
        game.tick();
        assert_eq!(game.last_update().poses.concat().len(), 10 * if is_turning { 5 } else { 3 });
        assert_eq!(game.tree.get(parts[0]).unwrap().location(), Some(position));
    }
}

#[test]
fn a_tumble_takes_three_bytes_in_most_ticks_and_no_error_builds_up() {
    let (mut game, parts) = Game::with_parts(PRECISE, 1);
    let sizes = Vec::from_iter((1..=500).map(|tick| {
        let rotation = Quat::from_axis_angle(Vec3::new(0.6, 0.8, 0.0), tick as f32 / 10.0);
        game.tree.set(parts[0], "rotation", Value::Quat(rotation)).unwrap();
        game.tick();
        game.last_update().poses.concat().len() - 1
    }));
    let count = |size| sizes.iter().filter(|it| **it == size).count();
    assert!(count(3) > 470 && count(3) + count(4) == 500, "{sizes:?}");
}

#[test]
fn a_slow_link_gets_the_latest_values_nearest_first_and_the_furthest_in_the_end() {
    let (mut game, parts) = Game::with_parts(Settings::default(), 50);
    let place =
        |index: usize, tick: u32| Vec3::new(500.0 - 10.0 * index as f32, tick as f32 / 1e3, 0.0);
    let mut updates = [0; 50];
    game.players[0].room = Some(60);
    for tick in 1..=200 {
        parts.iter().enumerate().for_each(|(index, part)| game.put(*part, place(index, tick)));
        // With a message in each tick, there is always one waiting for a far part.
        game.players[0].is_told = true;
        game.send();
        let sent =
            Vec::from_iter(game.last_update().columns.into_iter().flat_map(|it| it.instances));
        assert!(sent.len() <= 7 && (tick > 1 || sent.contains(&parts[49].0)));
        for (index, part) in parts.iter().enumerate().filter(|(_, it)| sent.contains(&it.0)) {
            assert_eq!(game.seen_at(*part), Some(place(index, tick)));
            updates[index] += 1;
        }
    }
    assert!(updates[0] > 3 && updates[49] > 4 * updates[0], "{updates:?}");
    assert!(game.players[0].unheard.len() < 40);
    assert_eq!([1 << 20, 1000].map(|most| game.replicator.remove_overflowed(most).len()), [0, 1]);
}

#[test]
fn a_slow_link_that_gets_many_messages_is_still_streamed_what_is_new() {
    let (mut game, parts) = Game::with_parts(STREAMED, 1000);
    game.players[0].room = Some(400);
    let mut new = WORLD;
    for tick in 1..=300 {
        parts.iter().for_each(|part| game.put(*part, Vec3::X * (tick as f32 / 100.0)));
        new = if tick == 150 { game.add(Class::Part, WORLD) } else { new };
        let messages = vec![pb::Message::default(); 30];
        let part =
            Fragment::reliable(pb::ServerFrame { messages, ..Default::default() }.encode_to_vec());
        game.replicator.share_message(&Audience::EVERYONE, &part, None);
        game.send();
    }
    assert_eq!(game.seen_at(new), Some(Vec3::ZERO));
}

#[test]
fn a_slow_link_loses_unreliable_messages_and_is_given_up_for_too_many_reliable_ones() {
    let (mut game, _) = Game::with_parts(Settings::default(), 0);
    game.players[0].room = Some(0);
    game.send();
    let tell = |game: &mut Game, reliable| {
        let part = Fragment { bytes: vec![0; 1 << 20].into(), reliable };
        let dropped = game.replicator.share_message(&Audience::EVERYONE, &part, None);
        game.send();
        (dropped, game.replicator.remove_overflowed(1 << 20).len())
    };
    assert_eq!([true, false].map(|reliable| tell(&mut game, reliable)), [(0, 0), (1, 0)]);
    assert_eq!((2..).find(|_| tell(&mut game, true) == (0, 1)), Some(8));
}

#[test]
fn a_walk_at_ten_ticks_a_second_is_drawn_smoothly_under_jitter_and_a_jump_at_once() {
    let (mut game, parts) = Game::with_parts(PRECISE, 1);
    let mut updates = vec![(0, game.last_update())];
    for tick in 1..=200_u64 {
        game.put(parts[0], Vec3::X * (0.5 * tick as f32 + if tick < 150 { 0.0 } else { 100.0 }));
        game.tree.set(parts[0], "markedJumps", Value::Number(f64::from(tick >= 150))).unwrap();
        game.send();
        let arrival = (100 * tick + tick * tick * 37 % 151).max(updates[tick as usize - 1].0);
        updates.push((arrival, game.last_update()));
    }
    let (mut follower, mut mirror) =
        (Follower::new(&pb::Welcome { tick_rate: 10, ..PRECISE.describe() }), Tree::mirror(&[]));
    let mut updates = updates.into_iter().peekable();
    let drawn = Vec::from_iter((0..2000).map(|frame| {
        while let Some((at, mut update)) = updates.next_if(|(at, _)| *at <= 10 * frame) {
            follower.apply(&mut mirror, &mut update, Duration::from_millis(at)).unwrap();
        }
        follower.interpolated(&mirror, parts[0], Duration::from_millis(10 * frame)).unwrap().0.x
    }));
    let speeds = drawn[300..].windows(2).map(|it| (it[1] - it[0]) * 100.0);
    let odd = Vec::from_iter(speeds.filter(|it| !(4.4..5.6).contains(it)));
    // It stands for the one tick ahead of the jump.
    assert!(odd.len() <= 13 && odd.iter().filter(|it| **it > 5.6).count() == 1, "{odd:?}");
    assert!((follower.server_time(Duration::from_secs(20)) - 20.1).abs() < 0.03);
}

/// Each query brings the index up to date, so it hears of these moves one at a time.
#[test]
fn moves_between_queries_add_up_before_a_range_is_looked_at() {
    // The first part creeps in from beyond the margin. The other jumps to a cell's edge, and steps over it.
    for path in [&[11.2, 10.6, 10.0, 9.5, 9.0][..], &[100.0, 5.1, 4.9]] {
        let (mut game, parts) = Game::with_parts(STREAMED, 1);
        for (step, x) in path.iter().enumerate() {
            game.put(parts[0], Vec3::X * *x);
            game.replicator.near(&mut game.tree, Vec3::ZERO, 1.0, false);
            if step == 0 {
                game.tick();
                assert_eq!(game.seen_at(parts[0]), None);
            }
        }
        game.tick();
        assert_eq!(game.seen_at(parts[0]), Some(Vec3::X * path[path.len() - 1]));
    }
}
