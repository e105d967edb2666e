//! The game as it is on one server, for a program with no Luau: its mirror, messages and calls.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use bytes::Bytes;
use outrigger_proto::{self as pb, answer::Outcome, message::Kind};
use outrigger_replication::Follower;
use outrigger_tree::codec::{self, CodecError, Direction};
use outrigger_tree::{Accepts, CFrame, InstanceId, Notice, Tree, Value};

use crate::client::ClientError;

const MAX_CHARS: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct CallId(u64);

#[derive(Debug, PartialEq)]
pub enum Heard {
    Changed(Notice),
    Removed(InstanceId),
    /// It is removed for being too far away, and may come back.
    OutOfRange(InstanceId),
    Fired(InstanceId, Vec<Value>),
    /// It is to be answered with [`Game::answer`].
    Called(CallId, InstanceId, Vec<Value>),
    /// The end of a call that [`Game::invoke`] made. Each has one.
    Answered(CallId, Result<Vec<Value>, String>),
    Net(String, Vec<Value>),
    /// With the speaker, unless that is the server.
    Chat(Option<InstanceId>, String),
    ScriptError(String),
}

#[derive(Debug, thiserror::Error)]
pub enum SendError {
    #[error("the remote is destroyed")]
    Gone,
    #[error(transparent)]
    Unfit(#[from] CodecError),
    #[error("{0}")]
    Refused(String),
}

/// What it makes for the server is given back as frames, which are for `Input::Send`.
pub struct Game {
    pub welcome: pb::Welcome,
    pub tree: Tree,
    follower: Follower,
    began: Instant,
    /// Each call's remote, and when it times out.
    calls: BTreeMap<CallId, (InstanceId, Option<Instant>)>,
    last_call: u64,
    last_frame: Cell<u64>,
}

impl Game {
    /// Its first tick is the one that had the welcome.
    pub fn new(welcome: pb::Welcome, now: Instant) -> Self {
        Self {
            tree: Tree::mirror(&welcome.classes),
            follower: Follower::new(&welcome),
            welcome,
            began: now,
            calls: BTreeMap::new(),
            last_call: 0,
            last_frame: Cell::new(0),
        }
    }

    pub fn take_tick(
        &mut self,
        mut tick: pb::ServerFrame,
        now: Instant,
    ) -> Result<Vec<Heard>, ClientError> {
        // A mirror lets these pass, since a client's scripts may have destroyed the instance. Here there are none.
        let added = BTreeSet::from_iter(tick.added.iter().map(|it| it.id));
        let mut placed = tick
            .moved
            .iter()
            .flat_map(|it| [it.id, it.parent])
            .chain(tick.added.iter().map(|it| it.parent));
        if placed.any(|id| self.tree.get(InstanceId(id)).is_none() && !added.contains(&id)) {
            return Err(fault("the server placed an instance that it had not sent"));
        }
        let applied =
            self.follower.apply(&mut self.tree, &mut tick, now - self.began).map_err(fault)?;
        let mut heard = Vec::from_iter(applied.notices.into_iter().map(Heard::Changed));
        let removed =
            applied.doomed.into_iter().flat_map(|id| self.tree.remove(id).unwrap_or_default());
        heard.extend(removed.map(|(id, node)| {
            if node.is_out_of_range() { Heard::OutOfRange(id) } else { Heard::Removed(id) }
        }));
        for message in tick.messages.into_iter().filter_map(|message| message.kind) {
            heard.extend(self.hear(message).map_err(fault)?);
        }
        let orphans = self.calls.extract_if(.., |_, (remote, _)| self.tree.get(*remote).is_none());
        heard.extend(
            orphans.map(|(call, _)| Heard::Answered(call, Err(SendError::Gone.to_string()))),
        );
        Ok(heard)
    }

    /// The server's Unix time in seconds.
    pub fn server_time(&self, now: Instant) -> f64 {
        self.follower.server_time(now - self.began)
    }

    /// Where to draw a part now.
    pub fn interpolated(&mut self, part: InstanceId, now: Instant) -> Option<CFrame> {
        let (position, rotation) =
            self.follower.interpolated(&self.tree, part, now - self.began)?;
        Some(CFrame { position, rotation })
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        self.calls.values().filter_map(|(_, deadline)| *deadline).min()
    }

    pub fn handle_timeout(&mut self, now: Instant) -> Vec<Heard> {
        let late =
            self.calls.extract_if(.., |_, (_, deadline)| deadline.is_some_and(|at| now >= at));
        late.map(|(call, _)| Heard::Answered(call, Err("the call timed out".to_owned()))).collect()
    }

    /// Call it when the player leaves the server, or it welcomes them again.
    pub fn end(self) -> Vec<Heard> {
        let fail = |call| Heard::Answered(call, Err("the player has left the server".to_owned()));
        self.calls.into_keys().map(fail).collect()
    }

    pub fn fire(&self, remote: InstanceId, args: &[Value]) -> Result<pb::ClientFrame, SendError> {
        Ok(self
            .frame(Kind::Fire(pb::Fire { remote: remote.0, args: self.encode_for(remote, args)? })))
    }

    pub fn invoke(
        &mut self,
        remote: InstanceId,
        args: &[Value],
        now: Instant,
    ) -> Result<(CallId, pb::ClientFrame), SendError> {
        let timeout = match self.tree.get(remote).ok_or(SendError::Gone)?.property("timeout") {
            Some(&Value::Number(seconds)) if seconds > 0.0 => {
                Duration::try_from_secs_f64(seconds).ok()
            }
            _ => None,
        };
        let args = self.encode_for(remote, args)?;
        let call = pb::Call { remote: remote.0, id: self.last_call + 1, args };
        self.last_call = call.id;
        self.calls.insert(CallId(call.id), (remote, timeout.and_then(|it| now.checked_add(it))));
        Ok((CallId(call.id), self.frame(Kind::Call(call))))
    }

    pub fn answer(
        &self,
        CallId(call): CallId,
        outcome: Result<&[Value], String>,
    ) -> pb::ClientFrame {
        let results = outcome
            .and_then(|results| encode(results, codec::MOST_VALUES).map_err(|it| it.to_string()));
        let outcome = Some(results.map_or_else(Outcome::Error, Outcome::Results));
        self.frame(Kind::Answer(pb::Answer { call, outcome }))
    }

    pub fn send_net(&self, name: &str, args: &[Value]) -> Result<pb::ClientFrame, SendError> {
        let (name, args) = (short("an event's name", name)?, encode(args, codec::MAX_VALUES)?);
        Ok(self.frame(Kind::NetEvent(pb::NetEvent { name, args, ..Default::default() })))
    }

    pub fn chat(&self, text: &str) -> Result<pb::ClientFrame, SendError> {
        Ok(self.frame(Kind::Chat(pb::Chat { text: short("a chat line", text)?, player: 0 })))
    }

    fn encode_for(&self, remote: InstanceId, args: &[Value]) -> Result<Bytes, SendError> {
        self.tree.get(remote).ok_or(SendError::Gone)?;
        let encoded = encode(args, self.tree.max_values(remote))?;
        let accepts = self.tree.property(remote, "accepts").as_text().parse::<Accepts>();
        accepts.map_or(Ok(()), |it| it.check(args)).map(|()| encoded).map_err(SendError::Refused)
    }

    fn hear(&mut self, message: Kind) -> Result<Option<Heard>, CodecError> {
        let values = |args| codec::decode(args, Direction::ToClient);
        Ok(Some(match message {
            Kind::Fire(it) => Heard::Fired(InstanceId(it.remote), values(it.args)?),
            Kind::Call(it) => Heard::Called(CallId(it.id), InstanceId(it.remote), values(it.args)?),
            Kind::Answer(it) if self.calls.remove(&CallId(it.call)).is_some() => {
                let outcome = match it.outcome {
                    Some(Outcome::Error(why)) => Err(why),
                    Some(Outcome::Results(results)) => Ok(values(results)?),
                    None => Ok(Vec::new()),
                };
                Heard::Answered(CallId(it.call), outcome)
            }
            Kind::NetEvent(it) => Heard::Net(it.name, values(it.args)?),
            Kind::Chat(it) => {
                Heard::Chat((it.player != 0).then_some(InstanceId(it.player)), it.text)
            }
            Kind::ScriptError(text) => Heard::ScriptError(text),
            Kind::Answer(_) | Kind::Echo(_) => return Ok(None),
        }))
    }

    /// Each is stamped as a tick of its own, so a burst waits its turn on the server and is not dropped.
    fn frame(&self, kind: Kind) -> pb::ClientFrame {
        let tick = self.last_frame.replace(self.last_frame.get() + 1) + 1;
        let messages = vec![pb::Message { kind: Some(kind) }];
        pb::ClientFrame { tick, run: self.welcome.run, messages, ..Default::default() }
    }
}

/// Refuses what the server would.
fn encode(values: &[Value], max_values: usize) -> Result<Bytes, CodecError> {
    let bytes = codec::encode(values);
    codec::decode_within(bytes.clone(), Direction::ToServer, max_values).map(|_| bytes)
}

fn short(what: &str, text: &str) -> Result<String, SendError> {
    match text.chars().nth(MAX_CHARS) {
        None => Ok(text.to_owned()),
        Some(_) => Err(SendError::Refused(format!(
            "{what} is too long: the limit is {MAX_CHARS} characters"
        ))),
    }
}

fn fault(error: impl ToString) -> ClientError {
    ClientError::Fault(error.to_string())
}

#[cfg(test)]
mod tests {
    use outrigger_tree::Class;

    use super::*;

    const REMOTE: InstanceId = InstanceId(9);

    fn game_with(class: pb::Class, columns: Vec<pb::Column>, now: Instant) -> Game {
        let added = vec![pb::Added {
            id: REMOTE.0,
            parent: 1,
            class_name: class.name.clone(),
            ..Default::default()
        }];
        let mut game = Game::new(pb::Welcome { classes: vec![class], ..Default::default() }, now);
        game.take_tick(pb::ServerFrame { added, columns, ..Default::default() }, now).unwrap();
        game
    }

    fn column(name: &str, number: f64) -> pb::Column {
        pb::Column {
            name: name.into(),
            instances: vec![REMOTE.0],
            numbers: vec![number],
            ..Default::default()
        }
    }

    #[test]
    fn a_class_or_a_property_that_only_the_server_has_is_mirrored() {
        for name in ["Hologram", "NumberValue"] {
            let mut class = pb::Class { name: name.into(), ..Class::NumberValue.describe() };
            class
                .defaults
                .extend(["glow", "hum"].map(|it| (it.to_owned(), class.defaults["value"].clone())));
            let game =
                game_with(class, vec![column("glow", 3.0), column("value", 4.0)], Instant::now());
            let node = game.tree.get(REMOTE).unwrap();
            assert_eq!(node.class_name(), name);
            assert_eq!(
                ["glow", "hum", "value"].map(|it| node.property(it).cloned()),
                [3.0, 0.0, 4.0].map(|it| Some(Value::Number(it)))
            );
        }
    }

    #[test]
    fn every_call_ends_once() {
        let now = Instant::now();
        let mut game =
            game_with(Class::RemoteFunction.describe(), vec![column("timeout", 5.0)], now);
        let [answered, late, orphaned] = [0, 0, 3]
            .map(|after| game.invoke(REMOTE, &[], now + Duration::from_secs(after)).unwrap().0);
        assert!(game.invoke(REMOTE, &[Value::Number(f64::NAN)], now).is_err());
        let answer = |CallId(call)| {
            let messages =
                vec![pb::Message { kind: Some(Kind::Answer(pb::Answer { call, outcome: None })) }];
            pb::ServerFrame { messages, ..Default::default() }
        };
        let failed = |call, why: &str| [Heard::Answered(call, Err(why.to_owned()))];
        assert_eq!(
            game.take_tick(answer(answered), now).unwrap(),
            [Heard::Answered(answered, Ok(vec![]))]
        );
        assert_eq!(
            game.handle_timeout(game.next_deadline().unwrap()),
            failed(late, "the call timed out")
        );
        let last = game
            .take_tick(pb::ServerFrame { removed: vec![REMOTE.0], ..answer(late) }, now)
            .unwrap();
        assert_eq!(last[1..], failed(orphaned, "the remote is destroyed"));
        assert_eq!(game.end(), []);
    }
}
