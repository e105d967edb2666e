//! Applies a tick's changes to the mirror, and then tells the scripts about them.

use outrigger_proto as pb;
use outrigger_tree::{Applied, Class, InstanceId, Notice};
use rustc_hash::FxHashSet;

use crate::Result;
use crate::features::Features;
use crate::instances::TreeWatcher;
use crate::side::Fault;

pub fn apply(features: &Features, frame: &mut pb::ServerFrame) -> Result<Applied, Fault> {
    let applied = features.replication.follow(frame).map_err(|error| Fault(error.to_string()))?;
    moved_under(&applied, InstanceId::PLAYERS)
        .for_each(|player| features.players.directory.enrol(player));
    Ok(applied)
}

/// For a first tick, which scripts find in place and hear no signal about.
pub fn start_what_arrived(features: &Features, applied: &Applied) {
    moved_under(applied, InstanceId::RESOURCES).for_each(|marker| start_resource(features, marker));
    moved_under(applied, InstanceId::WORLD)
        .for_each(|id| features.scripts.instances.moved(id, None));
}

/// What is going is announced first, while it can still be read, and then what has come.
pub fn announce(features: &Features, applied: Applied) {
    let doomed: FxHashSet<_> = applied.doomed.iter().copied().collect();
    let (last_words, notices): (Vec<_>, Vec<_>) = (applied.notices.into_iter())
        .partition(|notice| matches!(notice, Notice::Changed { id, .. } if doomed.contains(id)));
    announce_all(features, last_words);

    for &id in &applied.doomed {
        match features.instances.class(id) {
            Some(Class::Player) => {
                _ = features.kernel.log.or_log(features.players.announce_leave(id, None))
            }
            // It is not running if it failed to start here.
            Some(Class::Resource) => drop(features.scripts.resources.stop(&name(features, id))),
            _ => {}
        }
    }
    for &id in &applied.doomed {
        let parent = features.instances.tree().get(id).and_then(|node| node.parent());
        if !parent.is_some_and(|parent| doomed.contains(&parent)) {
            features.kernel.log.or_log(features.instances.destroy(id));
            features.players.bodies.forget(id);
        }
    }
    // Whatever a handler has moved out of harm's way goes all the same.
    for id in applied.doomed {
        features.kernel.log.or_log(features.instances.destroy(id));
    }

    announce_all(features, notices);
    // New scripts start before the tick's messages, so that they can hear them.
    features.scripts.settle();
}

fn announce_all(features: &Features, notices: Vec<Notice>) {
    for notice in notices {
        features.kernel.log.or_log(announce_one(features, notice));
    }
}

fn announce_one(features: &Features, notice: Notice) -> Result<()> {
    match notice {
        Notice::Moved { id, to: InstanceId::PLAYERS, .. } => features.players.announce_join(id),
        Notice::Moved { id, to: InstanceId::RESOURCES, .. } => {
            start_resource(features, id);
            Ok(())
        }
        Notice::Moved { id, from, to } => features.instances.announce_move(id, from, Some(to)),
        Notice::AttributeChanged { id, name } => features.instances.announce_attribute(id, &name),
        Notice::Changed { id, property } => {
            features.instances.announce_change(id, &property)?;
            match (features.instances.class(id), property.as_str()) {
                (Some(Class::Player), "character") => features.players.bodies.announce_spawn(id),
                (Some(Class::Humanoid), "health") => features.players.health.announce_death(id),
                _ => Ok(()),
            }
        }
    }
}

/// A failure has been logged, and the server's half runs on.
fn start_resource(features: &Features, marker: InstanceId) {
    let _ = features.scripts.resources.follow(&name(features, marker), marker);
}

fn name(features: &Features, id: InstanceId) -> String {
    features.instances.tree().get(id).map(|node| node.name().to_owned()).unwrap_or_default()
}

fn moved_under(applied: &Applied, parent: InstanceId) -> impl Iterator<Item = InstanceId> {
    applied.notices.iter().filter_map(move |notice| match notice {
        Notice::Moved { id, to, .. } if *to == parent => Some(*id),
        _ => None,
    })
}
