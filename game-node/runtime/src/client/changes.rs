//! Applies a tick's changes to the mirror, and then tells the scripts about them.

use mlua::Lua;
use outrigger_proto as pb;
use outrigger_tree::{Applied, Class, InstanceId, Notice};
use rustc_hash::FxHashSet;

use crate::Result;
use crate::instances::{class, edit, tree};
use crate::output::or_log;
use crate::players::{self, bodies, health};
use crate::scripts::{self, resources};
use crate::side::Fault;

pub fn apply(lua: &Lua, frame: &mut pb::ServerFrame) -> Result<Applied, Fault> {
    let applied = tree(lua).apply(frame).map_err(|error| Fault(error.to_string()))?;
    placed_under(&applied, InstanceId::PLAYERS).for_each(|player| players::enrol(lua, player));
    Ok(applied)
}

/// For a first tick, which scripts find in place and hear no signal about.
pub fn start_what_arrived(lua: &Lua, applied: &Applied) {
    placed_under(applied, InstanceId::RESOURCES).for_each(|marker| start_resource(lua, marker));
    placed_under(applied, InstanceId::WORLD)
        .for_each(|id| scripts::instances::moved(lua, id, None));
}

/// What is going is announced first, while it can still be read, and then what has come.
pub fn announce(lua: &Lua, applied: Applied) {
    let doomed: FxHashSet<_> = applied.doomed.iter().copied().collect();
    let (last_words, notices): (Vec<_>, Vec<_>) = (applied.notices.into_iter())
        .partition(|notice| matches!(notice, Notice::Changed { id, .. } if doomed.contains(id)));
    announce_all(lua, last_words);

    for &id in &applied.doomed {
        match class(lua, id) {
            Some(Class::Player) => _ = or_log(lua, players::announce_leave(lua, id, None)),
            // It is not running if it failed to start here.
            Some(Class::Resource) => drop(resources::stop(lua, &name(lua, id))),
            _ => {}
        }
    }
    for &id in &applied.doomed {
        let parent = tree(lua).get(id).and_then(|node| node.parent());
        if !parent.is_some_and(|parent| doomed.contains(&parent)) {
            or_log(lua, edit::destroy(lua, id));
            bodies::forget(lua, id);
        }
    }
    // Whatever a handler has moved out of harm's way goes all the same.
    for id in applied.doomed {
        or_log(lua, edit::destroy(lua, id));
    }

    announce_all(lua, notices);
    // New scripts start before the tick's messages, so that they can hear them.
    scripts::settle(lua);
}

fn announce_all(lua: &Lua, notices: Vec<Notice>) {
    for notice in notices {
        or_log(lua, announce_one(lua, notice));
    }
}

fn announce_one(lua: &Lua, notice: Notice) -> Result<()> {
    match notice {
        Notice::Placed { id, to: InstanceId::PLAYERS, .. } => players::announce_join(lua, id),
        Notice::Placed { id, to: InstanceId::RESOURCES, .. } => {
            start_resource(lua, id);
            Ok(())
        }
        Notice::Placed { id, from, to } => edit::announce_move(lua, id, from, Some(to)),
        Notice::AttributeChanged { id, name } => edit::announce_attribute(lua, id, &name),
        Notice::Changed { id, property } => {
            edit::announce_change(lua, id, &property)?;
            match (class(lua, id), property.as_str()) {
                (Some(Class::Player), "character") => bodies::announce_spawn(lua, id),
                (Some(Class::Humanoid), "health") => health::announce_death(lua, id),
                _ => Ok(()),
            }
        }
    }
}

/// A failure has been logged, and the server's half runs on.
fn start_resource(lua: &Lua, marker: InstanceId) {
    let _ = resources::follow(lua, &name(lua, marker), marker);
}

fn name(lua: &Lua, id: InstanceId) -> String {
    tree(lua).get(id).map(|node| node.name().to_owned()).unwrap_or_default()
}

fn placed_under(applied: &Applied, parent: InstanceId) -> impl Iterator<Item = InstanceId> {
    applied.notices.iter().filter_map(move |notice| match notice {
        Notice::Placed { id, to, .. } if *to == parent => Some(*id),
        _ => None,
    })
}
