//! `messaging`: topics between the scripts of one side, and between the servers of a fleet.

use std::collections::BTreeMap;

use bytes::Bytes;
use mlua::{Function, IntoLuaMulti, Lua, Table, UserData, UserDataFields, UserDataMethods};
use outrigger_storable::Size;

use crate::Result;
use crate::side::{Role, Side};
use crate::tasks::signal::{self, ListenerId, Mode, Source};
use crate::tasks::{Signal, scheduler};
use crate::values::storable;
use crate::vm::{self, Text, memory, refuse, state};

const MAX_TOPIC_CHARS: usize = 1024;

/// What a server asks of the broker after a tick. Subscriptions must be made before the publishes.
#[derive(Debug, Default, PartialEq)]
pub struct TopicChanges {
    /// The topics that it has begun to hear, as `true`, and those that it no longer does.
    pub subscribed: BTreeMap<String, bool>,
    /// Each topic's messages as JSON, in order.
    pub published: BTreeMap<String, Vec<Bytes>>,
}

#[derive(Default)]
struct Topics {
    changes: TopicChanges,
    /// With none, any amount may be published.
    room: Option<PublishRoom>,
}

/// What the broker can still queue.
#[derive(Clone, Copy)]
pub struct PublishRoom {
    pub bytes: usize,
    /// How many of those a batch of messages on a topic takes.
    pub weigh: fn(&str, &[Bytes]) -> usize,
}

/// Says what is wrong with a topic's name, if anything.
fn check_topic(topic: &str) -> Result<(), String> {
    if topic.is_empty() {
        return Err("a topic cannot be empty".to_owned());
    }
    match topic.chars().nth(MAX_TOPIC_CHARS) {
        Some(_) => Err(format!("a topic is too long: the limit is {MAX_TOPIC_CHARS} characters")),
        None => Ok(()),
    }
}

/// Says why scripts could not be handed this topic, or this message on it, if they could not.
pub fn check_message(topic: &str, json: Option<&str>) -> Result<(), String> {
    check_topic(topic)?;
    json.map_or(Ok(()), |json| outrigger_storable::check(json, Size::Message))
}

pub(crate) fn install(lua: &Lua, globals: &Table) -> Result<()> {
    lua.set_app_data(Topics::default());
    globals.raw_set("messaging", Messaging)
}

pub(crate) fn set_room(lua: &Lua, room: PublishRoom) {
    state::<Topics>(lua).room = Some(room);
}

pub(crate) fn take_changes(lua: &Lua) -> TopicChanges {
    std::mem::take(&mut state::<Topics>(lua).changes)
}

/// Hears that a topic has got its first subscriber, or lost its last. Within a tick those cancel out.
pub(crate) fn set_subscribed(lua: &Lua, topic: &str, is_subscribed: bool) {
    if in_fleet(lua) {
        let subscribed = &mut state::<Topics>(lua).changes.subscribed;
        if subscribed.remove(topic).is_none() {
            subscribed.insert(topic.to_owned(), is_subscribed);
        }
    }
}

/// Runs the handlers of a message from another server. One that cannot be read is a gap.
pub(crate) fn hear(lua: &Lua, topic: &str, json: &[u8], from: &str) -> Result<()> {
    match memory::beyond_limit(lua, || (storable::decode(lua, json)?, from).into_lua_multi(lua)) {
        Ok(args) if (1..=Size::Message.max_bytes()).contains(&json.len()) => {
            signal::fire(lua, &Source::Topic(topic.into()), args)
        }
        _ => gap(lua, topic),
    }
}

pub(crate) fn gap(lua: &Lua, topic: &str) -> Result<()> {
    if signal::is_heard(lua, &Source::Topic(topic.into())) {
        signal::fire(lua, &Source::Gap, topic)?;
    }
    Ok(())
}

fn in_fleet(lua: &Lua) -> bool {
    matches!(Side::of(lua).role, Role::Server { in_fleet: true, .. })
}

fn publish(lua: &Lua, topic: &str, message: mlua::Value, to_fleet: bool) -> Result<()> {
    check_topic(topic).map_err(mlua::Error::runtime)?;
    signal::check_nesting(lua)?;
    if to_fleet {
        let json = storable::encode(lua, &message, "message", Size::Message)?;
        let topics = &mut *state::<Topics>(lua);
        if let Some(PublishRoom { bytes, weigh }) = &mut topics.room {
            let is_first = !topics.changes.published.contains_key(topic);
            let paid = if is_first { 0 } else { weigh(topic, &[]) };
            let Some(left) = (*bytes + paid).checked_sub(weigh(topic, std::slice::from_ref(&json)))
            else {
                return refuse!("cannot publish: the queue of messages for other servers is full");
            };
            *bytes = left;
        }
        topics.changes.published.entry(topic.to_owned()).or_default().push(json);
    }
    let side = Side::of(lua);
    let from = side.is_server().then_some(side.server_id.as_str());
    signal::fire(lua, &Source::Topic(topic.into()), (message, from))
}

struct Messaging;

impl UserData for Messaging {
    fn add_fields<F: UserDataFields<Self>>(fields: &mut F) {
        fields.add_field("gap", Signal(Source::Gap));
    }

    fn add_methods<M: UserDataMethods<Self>>(methods: &mut M) {
        methods.add_method("publish", |lua, _, (Text(topic), message)| {
            publish(lua, &topic, message, in_fleet(lua))
        });
        methods.add_method("publishLocal", |lua, _, (Text(topic), message)| {
            publish(lua, &topic, message, false)
        });
        methods.add_method("subscribe", |lua, _, (Text(topic), handler): (_, Function)| {
            check_topic(&topic).map_err(mlua::Error::runtime)?;
            let owner = scheduler::context(lua).owner;
            signal::connect(lua, Source::Topic(topic.into()), owner, handler, Mode::Always)
                .map(Subscription)
        });
        vm::refuse_other_members(methods, "messaging");
    }
}

struct Subscription(ListenerId);

impl UserData for Subscription {
    fn add_methods<M: UserDataMethods<Self>>(methods: &mut M) {
        methods.add_method("unsubscribe", |lua, this, ()| {
            signal::disconnect(lua, this.0);
            Ok(())
        });
        vm::refuse_other_members(methods, "a subscription");
    }
}
