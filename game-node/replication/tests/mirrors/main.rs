//! Random edits to a server's tree, checked against every player's mirror and bytes.

mod cases;
mod edits;
mod game;
mod views;

use std::collections::BTreeSet;

use glam::Vec3;
use outrigger_replication::Settings;
use outrigger_tree::{Class, InstanceId, Tree, Value};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

use edits::{Edit, RADIUS, crowd, edit, settings, step};
use game::Game;
use views::view;

fn config() -> ProptestConfig {
    let rng_seed = RngSeed::Fixed(20);
    let cases = std::env::var("PROPTEST_CASES").map_or(400, |it| it.parse().unwrap());
    ProptestConfig { cases, rng_seed, failure_persistence: None, ..Default::default() }
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn every_mirror_equals_what_its_player_may_see(
        settings in settings(),
        edits in prop::collection::vec(edit(), 0..200),
    ) {
        let mut game = Game::new(settings, 2);
        edits.into_iter().for_each(|edit| game.apply(edit));
        game.players.iter_mut().for_each(|it| it.room = None);
        (0..2).for_each(|_| game.tick());

        // Once everything is gone, so is the memory that was counted for it.
        game.tree.set(InstanceId::WORLD, "name", Value::Text("world".into())).unwrap();
        for name in ["0", "1", "2", "count"] {
            game.tree.set_attribute(InstanceId::WORLD, name, Value::Nil).unwrap();
        }
        for id in game.ids.iter().chain(game.players.iter().map(|player| &player.id)) {
            let _ = game.tree.remove(*id);
        }
        game.send();
        prop_assert_eq!(game.tree.size(), Tree::server().size());
        let mut fresh = Game::new(settings, 0);
        fresh.send();
        prop_assert_eq!(game.replicator.size(&game.tree), fresh.replicator.size(&fresh.tree));
    }

    #[test]
    fn ranges_stay_right_while_players_and_parts_creep_across_their_edges(
        crowd in crowd(),
        steps in prop::collection::vec(step(), 0..80),
    ) {
        let mut game = Game::new(Settings { stream_radius: Some(RADIUS), ..Settings::default() }, 2);
        let models = [(); 3].map(|()| game.add(Class::Model, InstanceId::WORLD));
        for (spot, model) in crowd {
            let part = game.add(Class::Part, model.map_or(InstanceId::WORLD, |it| *it.get(&models)));
            game.tree.set(part, "position", Value::Vec3(spot)).unwrap();
        }
        game.players.iter_mut().for_each(|it| it.focus.centre = Some(Vec3::ZERO));
        game.tick();
        steps.into_iter().for_each(|step| game.apply(step));
    }

    #[test]
    fn a_clients_own_moves_never_break_its_mirror(
        steps in prop::collection::vec((edit(), any::<(Index, Index, u8)>()), 0..120),
    ) {
        let mut game = Game::new(Settings::default(), 2);
        game.tick();
        let mut destroyed_any = false;
        for (edit, (child, parent, choice)) in steps {
            match edit {
                Edit::Tick => {}
                Edit::Throttle(..) | Edit::Tell(_) | Edit::Leave(_) => continue,
                edit => {
                    game.apply(edit);
                    continue;
                }
            }
            let mirror = &mut game.players[0].mirror;
            let ids = mirror.subtree(InstanceId::WORLD);
            match choice {
                0..16 => destroyed_any |= mirror.remove(*child.get(&ids)).is_ok(),
                _ => drop(mirror.set_parent(*child.get(&ids), Some(*parent.get(&ids)))),
            }
            game.send();
            let (player, tree) = (&game.players[0], &game.tree);
            let has: BTreeSet<_> = view(&player.mirror, |_| true).into_keys().collect();
            let may_see: BTreeSet<_> = view(tree, |id| tree.can_see(player.id, id)).into_keys().collect();
            prop_assert!(has == may_see || (destroyed_any && has.is_subset(&may_see)));
        }
    }
}
