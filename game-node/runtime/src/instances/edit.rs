//! Changes to the tree, with the signals and the clean-up that go with each.
//!
//! A change is always carried through. If its handlers cannot run, because dispatches nest too deep
//! or the script is out of time, that error comes afterwards.

use mlua::{AnyUserData, IntoLua, Lua};
use outrigger_tree::{Class, InstanceId, Value};
use rustc_hash::FxHashSet;

use super::{Lazy, class, refusal, tree};
use crate::players::health;
use crate::tasks::signal::{self, InstanceSignal, Source};
use crate::vm::{memory, state};
use crate::{Result, remotes, scripts};

/// The instances whose `destroying` has fired, and that are still in the tree.
#[derive(Default)]
struct Destroying(FxHashSet<InstanceId>);

pub fn install(lua: &Lua) {
    lua.set_app_data(Destroying::default());
}

pub fn set(lua: &Lua, id: InstanceId, property: &str, value: Value) -> Result<()> {
    /// Smaller values are covered by the room that was made for their instance.
    const WORTH_CHECKING: usize = 128;
    if value.heap_size() > WORTH_CHECKING {
        memory::make_room(lua, value.heap_size())?;
    }
    let changed = tree(lua).set(id, property, value).map_err(refusal)?;
    if changed { announce_change(lua, id, property) } else { Ok(()) }
}

pub fn set_parent(lua: &Lua, id: InstanceId, to: Option<InstanceId>) -> Result<()> {
    let from = tree(lua).node(id).map_err(refusal)?.parent();
    let changed = tree(lua).set_parent(id, to).map_err(refusal)?;
    if changed { announce_move(lua, id, from, to) } else { Ok(()) }
}

pub fn announce_change(lua: &Lua, id: InstanceId, property: &str) -> Result<()> {
    scripts::instances::changed(lua, id, property);
    if property == "restarts" {
        return Ok(());
    }
    signal::fire(lua, &Source::Of(id, InstanceSignal::Changed), property)?;
    if property == "name" { announce_name(lua, id) } else { Ok(()) }
}

pub fn announce_attribute(lua: &Lua, id: InstanceId, name: &str) -> Result<()> {
    signal::fire(lua, &Source::Of(id, InstanceSignal::AttributeChanged), name)
}

pub fn announce_move(
    lua: &Lua,
    id: InstanceId,
    from: Option<InstanceId>,
    to: Option<InstanceId>,
) -> Result<()> {
    scripts::instances::moved(lua, id, from);
    let is_there = |parent| tree(lua).get(id).is_some_and(|node| node.parent() == Some(parent));
    if let Some(from) = from.filter(|_| class(lua, id).is_some()) {
        signal::fire(lua, &Source::Of(from, InstanceSignal::ChildRemoved), Lazy(id))?;
    }
    if let Some(to) = to.filter(|&to| is_there(to)) {
        signal::fire(lua, &Source::Of(to, InstanceSignal::ChildAdded), Lazy(id))?;
        announce_name(lua, id)?;
    }
    signal::fire(lua, &Source::Of(id, InstanceSignal::Changed), "parent")
}

/// Wakes the threads that wait for a child of this name.
fn announce_name(lua: &Lua, id: InstanceId) -> Result<()> {
    let found = tree(lua).get(id).and_then(|node| Some((node.parent()?, node.name().into())));
    let Some((parent, name)) = found else { return Ok(()) };
    signal::fire(lua, &Source::Of(parent, InstanceSignal::Child(name)), Lazy(id))
}

/// Destroys an instance and its descendants. One that is gone or going already is left alone.
pub fn destroy(lua: &Lua, id: InstanceId) -> Result<()> {
    if class(lua, id).is_none() || state::<Destroying>(lua).0.contains(&id) {
        return Ok(());
    }
    tree(lua).movable(id).map_err(refusal)?;
    let mut doomed = tree(lua).subtree(id);
    doomed.retain(|&id| state::<Destroying>(lua).0.insert(id));
    let warned = (doomed.iter())
        .try_for_each(|&id| signal::fire(lua, &Source::Of(id, InstanceSignal::Destroying), ()));
    for id in &doomed {
        state::<Destroying>(lua).0.remove(id);
    }
    warned.and(remove(lua, id))
}

fn remove(lua: &Lua, id: InstanceId) -> Result<()> {
    let Some(parent) = tree(lua).get(id).map(|node| node.parent()) else { return Ok(()) };
    let child_removed = parent.map(|parent| Source::Of(parent, InstanceSignal::ChildRemoved));
    let child_removed = child_removed.filter(|source| signal::is_heard(lua, source));
    let handle = child_removed.as_ref().map(|_| Lazy(id).into_lua(lua));
    let mut result = keep_humanoids(lua, id);

    let removed = tree(lua).remove(id).map_err(refusal)?;
    let ids: Vec<_> = removed.iter().map(|(id, node)| (*id, node.class())).collect();
    for (id, node) in removed {
        result = result.and(super::bury(lua, id, node));
    }
    for (id, class) in ids {
        signal::forget_instance(lua, id);
        scripts::forget_instance(lua, id);
        if class.is_remote() {
            remotes::forget(lua, id);
        }
    }
    memory::tidy(lua);
    match child_removed.zip(handle) {
        Some((source, handle)) => result.and(signal::fire(lua, &source, handle?)),
        None => result,
    }
}

/// Lets `body.humanoid` be read after the blow that destroyed the body.
fn keep_humanoids(lua: &Lua, id: InstanceId) -> Result<()> {
    let subtree = tree(lua).subtree(id);
    let is_held_body =
        |&id: &_| class(lua, id) == Some(Class::Character) && super::has_handle(lua, id);
    subtree.into_iter().filter(is_held_body).try_for_each(|body| {
        let data: AnyUserData = lua.convert(Lazy(body))?;
        data.set_user_value(health::humanoid(lua, body).map(Lazy))
    })
}
