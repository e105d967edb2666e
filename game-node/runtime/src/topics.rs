//! `messaging`: topics between the scripts of one side, and between the servers of a fleet.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use bytes::Bytes;
use mlua::{AnyUserData, Function, IntoLua, UserDataRegistry, Value};
use outrigger_storable::Size;

use crate::Result;
use crate::kernel::{
    self, Kernel, ListenerId, Members, Mode, Signal, SignalKind, SignalRules, Source, Text, refuse,
};
use crate::side::{Role, Side};
use crate::values::storable::Storable;

const MAX_TOPIC_CHARS: usize = 1024;
/// About how many bytes the broker takes for a subscription, besides its copies of the name.
const TOPIC_BYTES: usize = 1024;

/// What a server asks of the broker. Subscriptions must be made before the publishes.
#[derive(Debug, Default, PartialEq)]
pub struct TopicChanges {
    /// The topics that it has begun to hear, as `true`, and those that it no longer does.
    pub subscribed: BTreeMap<String, bool>,
    /// Each topic's messages as JSON, in order.
    pub published: BTreeMap<String, Vec<Bytes>>,
}

pub(crate) struct Topics {
    kernel: Rc<Kernel>,
    side: Rc<Side>,
    storable: Rc<Storable>,
    topic: SignalKind,
    /// The topic that was last used, which is most often the next.
    last: RefCell<Source>,
    /// The `from` of this side's own messages.
    own_name: Value,
    gap: Source,
    changes: RefCell<TopicChanges>,
    /// With none, any amount may be published.
    room: Cell<Option<PublishRoom>>,
}

struct Subscription(ListenerId);

/// What the broker can still queue.
#[derive(Clone, Copy)]
pub struct PublishRoom {
    pub bytes: usize,
    /// How many of those a batch of messages on a topic takes.
    pub weigh: fn(&str, &[Bytes]) -> usize,
}

/// Says what is wrong with a topic's name, if anything.
pub fn check_topic(topic: &str) -> Result<(), String> {
    if topic.is_empty() {
        return Err("a topic cannot be empty".to_owned());
    }
    if topic.len() > MAX_TOPIC_CHARS && topic.chars().count() > MAX_TOPIC_CHARS {
        return Err(format!("a topic is too long: the limit is {MAX_TOPIC_CHARS} characters"));
    }
    Ok(())
}

/// Says why scripts could not be handed this topic, or this message on it, if they could not.
pub fn check_message(topic: &str, json: Option<&str>) -> Result<(), String> {
    check_topic(topic)?;
    json.map_or(Ok(()), |json| outrigger_storable::check(json, Size::Message))
}

impl Topics {
    pub fn new(kernel: &Rc<Kernel>, side: &Rc<Side>, storable: &Rc<Storable>) -> Result<Rc<Self>> {
        let own_name =
            side.is_server().then_some(side.server_id.as_str()).into_lua(&kernel.lua())?;
        let this = Rc::new_cyclic(|me| {
            let topic = kernel.signals.register_with(me);
            Self {
                kernel: kernel.clone(),
                side: side.clone(),
                storable: storable.clone(),
                topic,
                last: topic.source().into(),
                own_name,
                gap: kernel.signals.register().source(),
                changes: RefCell::default(),
                room: Cell::new(None),
            }
        });
        kernel::define(&kernel.lua(), "a subscription", |registry| {
            Members::new(&kernel.signals, registry).method(
                "unsubscribe",
                |signals, Subscription(it), ()| {
                    signals.disconnect(*it);
                    Ok(())
                },
            );
            Ok(())
        })?;
        Ok(this)
    }

    /// Adds to the members of `messaging`.
    pub fn add_members<T: 'static>(self: &Rc<Self>, registry: &mut UserDataRegistry<T>) {
        let mut members = Members::new(self, registry);
        members.constant("gap", Signal(self.gap.clone()));
        members.method("publish", |this, _, (topic, it)| {
            this.publish(&topic, &it, this.is_in_fleet())
        });
        members.method("publishLocal", |this, _, (topic, it)| this.publish(&topic, &it, false));
        members.method("subscribe", |this, _, (Text(topic), handler): (_, Function)| {
            check_topic(&topic).map_err(mlua::Error::runtime)?;
            let (source, owner) = (this.topic.named(topic), this.kernel.threads.context().owner);
            let listener = this.kernel.signals.connect(source, owner, handler, Mode::Always)?;
            Ok(AnyUserData::wrap(Subscription(listener)))
        });
    }

    pub fn set_room(&self, room: PublishRoom) {
        self.room.set(Some(room));
    }

    pub fn take_changes(&self) -> TopicChanges {
        self.changes.take()
    }

    /// Runs the handlers of messages from another server. One that cannot be read is a gap.
    pub fn hear<'a>(&self, topic: &str, messages: impl Iterator<Item = &'a Bytes>, from: &str) {
        let Kernel { log, memory, signals, .. } = &*self.kernel;
        let from = memory.beyond_limit(|| self.kernel.lua().create_string(from));
        let source = self.source(topic);
        for json in messages {
            let fits = (1..=Size::Message.max_bytes()).contains(&json.len());
            log.or_log(match (memory.beyond_limit(|| self.storable.decode(json)), &from) {
                (Ok(message), Ok(from)) if fits => signals.fire_with(&source, (&message, from)),
                _ => self.report_gap(topic),
            });
        }
    }

    pub fn report_gap(&self, topic: &str) -> Result<()> {
        if self.kernel.signals.is_heard(&self.topic.named(topic)) {
            self.kernel.signals.fire(&self.gap, topic)?;
        }
        Ok(())
    }

    fn is_in_fleet(&self) -> bool {
        matches!(self.side.role, Role::Server { in_fleet: true, .. })
    }

    fn source(&self, topic: &str) -> Source {
        let mut last = self.last.borrow_mut();
        if last.name.as_deref() != Some(topic) {
            *last = self.topic.named(topic);
        }
        last.clone()
    }

    fn publish(&self, topic: &Value, message: &Value, to_fleet: bool) -> Result<()> {
        let topic = &*Text::borrow(topic)?;
        check_topic(topic).map_err(mlua::Error::runtime)?;
        self.kernel.signals.check_nesting()?;
        if to_fleet {
            self.queue(topic, self.storable.encode(message, "message", Size::Message)?)?;
        }
        self.kernel.signals.fire_with(&self.source(topic), (message, &self.own_name))
    }

    fn queue(&self, topic: &str, json: Bytes) -> Result<()> {
        let published = &mut self.changes.borrow_mut().published;
        if let Some(PublishRoom { bytes, weigh }) = self.room.get() {
            let paid = if published.contains_key(topic) { weigh(topic, &[]) } else { 0 };
            let Some(bytes) = (bytes + paid).checked_sub(weigh(topic, std::slice::from_ref(&json)))
            else {
                return refuse!("cannot publish: the queue of messages for other servers is full");
            };
            self.set_room(PublishRoom { bytes, weigh });
        }
        match published.get_mut(topic) {
            Some(earlier) => earlier.push(json),
            None => drop(published.insert(topic.to_owned(), vec![json])),
        }
        Ok(())
    }
}

impl SignalRules for Topics {
    /// Until they are taken, a topic's first subscriber and the loss of its last cancel out.
    fn set_heard(&self, source: &Source, is_heard: bool) {
        let subscribed = &mut self.changes.borrow_mut().subscribed;
        if let Some(topic) = source.name.as_deref().filter(|_| self.is_in_fleet())
            && subscribed.remove(topic).is_none()
        {
            subscribed.insert(topic.to_owned(), is_heard);
        }
    }

    fn extra_bytes(&self, source: &Source) -> usize {
        TOPIC_BYTES + 3 * source.name.as_deref().map_or(0, str::len)
    }
}
