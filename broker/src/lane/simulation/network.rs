//! Lanes and shards on a virtual clock, with a network that delays, cuts and stalls.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use rand::RngExt;
use rand::rngs::SmallRng;

use super::checker::Checker;
use crate::Topic;
use crate::lane::shard::Shard;
use crate::lane::{Lane, Micros, Op, Reply, Request, SECOND};

/// As the Redis backend and the driver have them.
const TIMEOUT: Micros = 3 * SECOND;
const RECONNECT_DELAY: Micros = SECOND / 5;

pub struct Primary {
    pub shard: Shard,
    /// How far its clock is from the nodes'.
    pub skew: Micros,
    pub down_until: Micros,
    pub full_until: Micros,
}

pub struct Node {
    pub lane: Lane,
    pub alive: bool,
    /// Until then, nothing that it sends or is sent arrives.
    pub cut_until: Micros,
    /// The primary that it takes to be the current one.
    pub primary: usize,
    connection: Option<usize>,
    /// When its request was sent, while one is in flight.
    waiting_since: Option<Micros>,
    wake_at: Micros,
}

/// Packets on a connection keep their order, and once one is lost so are all after it.
struct Connection {
    node: usize,
    primary: usize,
    broken: bool,
    topics: BTreeSet<Topic>,
    last_arrival: Micros,
}

enum Packet {
    Request(usize, Request),
    Reply(usize, Option<Reply>),
    Push(usize, Topic, Bytes),
    Wake(usize),
}

pub struct Network {
    pub now: Micros,
    pub rng: SmallRng,
    pub nodes: Vec<Node>,
    pub primaries: Vec<Primary>,
    pub checker: Checker,
    /// How many more requests pass before the shard is flushed in the middle of a repair.
    pub flush_in: Option<u8>,
    connections: Vec<Connection>,
    queue: BTreeMap<(Micros, u64), Packet>,
    sent: u64,
}

impl Network {
    pub fn new(rng: SmallRng, nodes: usize, history_bytes: usize) -> Self {
        let node = |index| Node {
            lane: Lane::new(index as u64 + 1, history_bytes),
            alive: true,
            cut_until: 0,
            primary: 0,
            connection: None,
            waiting_since: None,
            wake_at: 0,
        };
        let mut network = Self {
            now: 0,
            rng,
            nodes: (0..nodes).map(node).collect(),
            primaries: Vec::new(),
            checker: Checker::default(),
            flush_in: None,
            connections: Vec::new(),
            queue: BTreeMap::new(),
            sent: 0,
        };
        network.add_primary(Shard::default());
        (0..nodes).for_each(|node| network.pump(node));
        network
    }

    pub fn add_primary(&mut self, shard: Shard) {
        let skew = 1000 * SECOND + self.rng.random_range(0..super::MAX_SKEW);
        self.primaries.push(Primary { shard, skew, down_until: 0, full_until: 0 });
    }

    /// Breaks connections. With `notice` their nodes are told, and otherwise they have to time out.
    pub fn sever(&mut self, notice: bool, which: impl Fn(usize, usize) -> bool) {
        for index in 0..self.nodes.len() {
            let Some(id) = self.nodes[index].connection else { continue };
            if which(index, self.connections[id].primary) {
                self.connections[id].broken = true;
                if notice {
                    self.disconnect(index);
                }
            }
        }
    }

    pub fn run_until(&mut self, end: Micros) {
        while let Some(entry) = self.queue.first_entry().filter(|entry| entry.key().0 <= end) {
            self.now = entry.key().0;
            match entry.remove() {
                Packet::Request(id, request) => self.serve(id, request),
                Packet::Wake(node) if self.nodes[node].wake_at == self.now => self.pump(node),
                Packet::Wake(_) => {}
                Packet::Reply(id, reply) => self.arrive(id, |node, now| {
                    node.waiting_since = None;
                    node.lane.handle_reply(now, reply);
                }),
                Packet::Push(id, topic, payload) => {
                    self.arrive(id, |node, now| node.lane.handle_push(now, &topic, payload));
                }
            }
        }
        self.now = end;
    }

    /// Lets a node connect, time out or send, as its driver would.
    pub fn pump(&mut self, index: usize) {
        let (now, node) = (self.now, &mut self.nodes[index]);
        node.alive &= !node.lane.has_left();
        if !node.alive {
            return;
        }
        if node.waiting_since.is_some_and(|since| now - since >= TIMEOUT) {
            return self.disconnect(index);
        }
        if node.connection.is_none() {
            if now < node.cut_until.max(self.primaries[node.primary].down_until) {
                return self.wake(index, now + RECONNECT_DELAY);
            }
            node.connection = Some(self.connections.len());
            let (primary, topics) = (node.primary, BTreeSet::new());
            self.connections.push(Connection {
                node: index,
                primary,
                broken: false,
                topics,
                last_arrival: 0,
            });
        }
        if let (Some(request), Some(id)) = (node.lane.poll_request(now), node.connection) {
            node.waiting_since = Some(now);
            let arrival = now + self.delay();
            self.schedule(arrival, Packet::Request(id, request));
        }
        let node = &self.nodes[index];
        self.wake(
            index,
            node.waiting_since.map_or(node.lane.idle_until(now), |since| since + TIMEOUT),
        );
    }

    fn disconnect(&mut self, index: usize) {
        let node = &mut self.nodes[index];
        (node.connection, node.waiting_since) = (None, None);
        node.lane.disconnected();
        self.wake(index, self.now + RECONNECT_DELAY);
    }

    /// A request that was on its way when its connection broke may still be carried out.
    fn serve(&mut self, id: usize, request: Request) {
        let connection = &mut self.connections[id];
        let at = connection.primary;
        let primary = &mut self.primaries[at];
        if self.now < primary.down_until || (connection.broken && self.rng.random_bool(0.8)) {
            return;
        }
        let is_repair = matches!(request, Request::Subscribe(_) | Request::Call(_, Op::Read(_)));
        if let Some(left) = self.flush_in.take_if(|_| is_repair) {
            self.flush_in = left.checked_sub(1);
            if left == 0 {
                primary.shard = Shard::default();
            }
        }
        let (caller, op) = match request {
            Request::Call(caller, op) => (caller, op),
            Request::Subscribe(topics) => {
                connection.topics.extend(topics);
                return self.send(id, Packet::Reply(id, None));
            }
            Request::Unsubscribe(topics) => {
                connection.topics.retain(|topic| !topics.contains(topic));
                return self.send(id, Packet::Reply(id, None));
            }
        };
        primary.shard.is_full = self.now < primary.full_until;
        let (reply, published) = primary.shard.call(self.now + primary.skew, &caller, op);
        for (topic, payload) in published {
            self.checker.stored(&payload);
            self.publish(at, topic, payload);
        }
        self.send(id, Packet::Reply(id, Some(reply)));
    }

    pub fn publish(&mut self, primary: usize, topic: Topic, payload: Bytes) {
        for id in Vec::from_iter(self.nodes.iter().filter_map(|node| node.connection)) {
            if self.connections[id].primary == primary
                && self.connections[id].topics.contains(&topic)
            {
                self.send(id, Packet::Push(id, topic.clone(), payload.clone()));
            }
        }
    }

    fn send(&mut self, id: usize, packet: Packet) {
        let arrival = self.connections[id].last_arrival.max(self.now + self.delay());
        self.connections[id].last_arrival = arrival;
        self.schedule(arrival, packet);
    }

    fn arrive(&mut self, id: usize, handle: impl FnOnce(&mut Node, Micros)) {
        let Connection { node: index, broken, .. } = self.connections[id];
        let node = &mut self.nodes[index];
        if broken || !node.alive || node.connection != Some(id) {
            return;
        }
        handle(node, self.now);
        while let Some(event) = node.lane.poll_event() {
            self.checker.heard(self.now, index, event);
        }
        self.pump(index);
    }

    fn wake(&mut self, node: usize, at: Micros) {
        if std::mem::replace(&mut self.nodes[node].wake_at, at) != at {
            self.schedule(at, Packet::Wake(node));
        }
    }

    fn schedule(&mut self, at: Micros, packet: Packet) {
        self.sent += 1;
        self.queue.insert((at, self.sent), packet);
    }

    fn delay(&mut self) -> Micros {
        self.rng.random_range(100..super::MAX_DELAY)
    }
}
