//! Brokers that meet on a virtual clock, with the real lanes and no task or socket.

use std::collections::BTreeSet;
use std::time::Duration;

use tokio::sync::mpsc::error::TryRecvError;

use crate::Topic;
use crate::broker::{Broker, Commands};
use crate::lane::shard::Shard;
use crate::lane::{Micros, Request};
use crate::relay::{Command, Relay};

/// Stands in for Redis.
#[derive(Default)]
pub struct SimulatedRedis {
    shard: Shard,
    members: Vec<Member>,
    is_cut: bool,
}

struct Member {
    relay: Relay,
    commands: Commands,
    topics: BTreeSet<Topic>,
    /// Keeps a broker that is leaving from being dropped before it has.
    leaving: Option<Broker>,
    origin: u64,
}

impl SimulatedRedis {
    /// Dropping the broker and its endpoints is a crash.
    pub fn join(&mut self, origin: u64) -> Broker {
        let (broker, relays) = Broker::new(origin, 1);
        let member = |(relay, commands)| Member {
            relay,
            commands,
            topics: BTreeSet::new(),
            leaving: None,
            origin,
        };
        self.members.extend(relays.into_iter().map(member));
        broker
    }

    /// Has the broker send what it has, and leave the fleet.
    pub fn leave(&mut self, broker: Broker) {
        broker.tell_all(|| Command::Leave);
        if let Some(member) = self.members.iter_mut().find(|it| it.origin == broker.origin()) {
            member.leaving = Some(broker);
        }
    }

    pub fn is_cut(&self) -> bool {
        self.is_cut
    }

    /// Ends every connection and refuses new ones, or stops refusing.
    pub fn set_cut(&mut self, is_cut: bool) {
        if is_cut && !self.is_cut {
            for member in &mut self.members {
                member.relay.lane.disconnected();
                member.topics.clear();
            }
        }
        self.is_cut = is_cut;
    }

    /// Loses all that it has, as in a restart.
    pub fn empty(&mut self) {
        let was_cut = self.is_cut;
        self.set_cut(true);
        self.shard = Shard::default();
        self.set_cut(was_cut);
    }

    /// Does all that is due by `now`.
    pub fn advance(&mut self, now: Duration) {
        let now = now.as_micros() as Micros;
        self.members.retain_mut(|member| {
            member.relay.set_down(self.is_cut);
            loop {
                match member.commands.try_recv() {
                    Ok((_, command)) => member.relay.obey(now, command),
                    Err(error) => {
                        break error == TryRecvError::Empty && !member.relay.lane.has_left();
                    }
                }
            }
        });
        for index in (0..self.members.len()).filter(|_| !self.is_cut).collect::<Vec<_>>() {
            while !self.members[index].relay.lane.has_left()
                && let Some(request) = self.members[index].relay.poll_request(now)
            {
                self.serve(index, request, now);
            }
        }
    }

    fn serve(&mut self, index: usize, request: Request, now: Micros) {
        let mut reply = None;
        match request {
            Request::Subscribe(topics) => self.members[index].topics.extend(topics),
            Request::Unsubscribe(topics) => {
                self.members[index].topics.retain(|it| !topics.contains(it))
            }
            Request::Call(caller, op) => {
                let (answer, published) = self.shard.call(now, &caller, op);
                for (topic, payload) in published {
                    for member in self.members.iter_mut().filter(|it| it.topics.contains(&topic)) {
                        member.relay.handle_push(now, &topic, payload.clone());
                    }
                }
                reply = Some(answer);
            }
        }
        self.members[index].relay.handle_reply(now, reply);
    }
}
