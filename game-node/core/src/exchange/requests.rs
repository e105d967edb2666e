//! Sees requests through to their servers, and follows players from one server to the next.
//!
//! A request goes only to a server that has lately answered. Such a server says, as it closes, which
//! request it heard last. So the request is sent again only when it is known not to have run.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use outrigger_proto::envelope::{self, Kind};
use outrigger_proto::{PlayerId, ServerId, outcome};
use outrigger_runtime::{Addressee, CallError, ServerRequest};

use super::post::{Post, address_topic};
use super::{Step, result_of};

/// How long after its last word a server is counted on to say farewell.
const ACQUAINTANCE: Duration = Duration::from_secs(5);
/// How long a greeting may go unanswered before a gateway is asked, and then again.
const PATIENCE: Duration = Duration::from_millis(250);
/// How soon a player is looked for again.
const RETRY_DELAY: Duration = Duration::from_millis(100);
const REMEMBERED_PLAYERS: usize = 4096;

enum Stage {
    /// A gateway is to be asked at this time, or with `None` has been.
    Locating(Option<Instant>),
    /// Likewise, unless this server answers first.
    Greeting(ServerId, Option<Instant>),
    Sent(ServerId, u64),
}

struct Pending {
    request: ServerRequest,
    deadline: Instant,
    stage: Stage,
}

pub struct Requests<C> {
    from: String,
    pending: BTreeMap<C, Pending>,
    by_number: BTreeMap<u64, C>,
    /// When each server last answered, and when each of the others was greeted.
    heard: BTreeMap<ServerId, Instant>,
    greeted: BTreeMap<ServerId, Instant>,
    whereabouts: BTreeMap<PlayerId, ServerId>,
}

impl<C: Copy + Ord> Requests<C> {
    pub fn new(from: &str) -> Self {
        let (pending, by_number, heard, greeted, whereabouts) = Default::default();
        Self { from: from.to_owned(), pending, by_number, heard, greeted, whereabouts }
    }

    pub fn is_empty(&self) -> bool {
        self.pending.is_empty()
    }

    pub fn has(&self, asker: C) -> bool {
        self.pending.contains_key(&asker)
    }

    pub fn begin(
        &mut self,
        asker: C,
        request: ServerRequest,
        now: Instant,
        post: &mut Post,
        steps: &mut Vec<Step<C>>,
    ) {
        let server = match &request.to {
            Addressee::Server(server) => Some(server),
            Addressee::Player(player) => {
                self.whereabouts.get(player).filter(|it| self.is_acquainted(it, now))
            }
        };
        let (server, to, deadline) = (server.cloned(), request.to.clone(), now + request.timeout);
        self.pending.insert(asker, Pending { request, deadline, stage: Stage::Locating(None) });
        match server {
            Some(server) => self.go_to(asker, server, now, post),
            None => steps.push(Step::Locate(asker, to)),
        }
    }

    pub fn remove(&mut self, asker: C) {
        if let Some(Pending { stage: Stage::Sent(_, number), .. }) = self.pending.remove(&asker) {
            self.by_number.remove(&number);
        }
    }

    /// `found` is `None` if the fleet could not say.
    pub fn hear_location(
        &mut self,
        asker: C,
        found: Option<Option<ServerId>>,
        now: Instant,
        post: &mut Post,
        steps: &mut Vec<Step<C>>,
    ) {
        let Some(Pending { request, stage, .. }) = self.pending.get_mut(&asker) else { return };
        let (Stage::Locating(next @ None) | Stage::Greeting(_, next @ None)) = stage else {
            return;
        };
        match found {
            None => *next = Some(now + PATIENCE),
            Some(Some(server)) => self.go_to(asker, server, now, post),
            Some(None) => {
                steps.push(Step::Ended(asker, Err(unknown(&request.to))));
                self.remove(asker);
            }
        }
    }

    pub fn hear_welcome(&mut self, server: ServerId, now: Instant, post: &mut Post) {
        self.heard.insert(server.clone(), now);
        self.greeted.remove(&server);
        let waiting = self
            .pending
            .iter()
            .filter(|(_, it)| matches!(&it.stage, Stage::Greeting(to, _) if *to == server));
        for asker in Vec::from_iter(waiting.map(|(asker, _)| *asker)) {
            self.go_to(asker, server.clone(), now, post);
        }
    }

    /// The server has closed, and never heard the requests after `last`.
    pub fn hear_farewell(
        &mut self,
        server: &ServerId,
        last: u64,
        now: Instant,
        steps: &mut Vec<Step<C>>,
    ) {
        self.heard.remove(server);
        self.pending.retain(|asker, Pending { request, stage, .. }| match stage {
            Stage::Sent(to, number) if to == server && *number > last => {
                self.by_number.remove(number);
                *stage = Stage::Locating(Some(now));
                let follows = matches!(request.to, Addressee::Player(_));
                steps.extend((!follows).then(|| Step::Ended(*asker, Err(unknown(&request.to)))));
                follows
            }
            _ => true,
        });
    }

    pub fn hear_outcome(
        &mut self,
        number: u64,
        outcome: outcome::Kind,
        now: Instant,
        steps: &mut Vec<Step<C>>,
    ) {
        let Some(asker) = self.by_number.remove(&number) else { return };
        let Some(Pending { request, deadline, stage: Stage::Sent(server, _) }) =
            self.pending.remove(&asker)
        else {
            return;
        };
        self.heard.insert(server.clone(), now);
        let is_absent = matches!(outcome, outcome::Kind::Absent(_));
        match &request.to {
            Addressee::Player(player) if is_absent => drop(self.whereabouts.remove(player)),
            Addressee::Player(player) => {
                (self.whereabouts.len() == REMEMBERED_PLAYERS)
                    .then(|| self.whereabouts.pop_first());
                self.whereabouts.insert(player.clone(), server);
            }
            Addressee::Server(_) => {}
        }
        if is_absent {
            self.pending.insert(
                asker,
                Pending { request, deadline, stage: Stage::Locating(Some(now + RETRY_DELAY)) },
            );
        } else {
            steps.push(Step::Ended(asker, result_of(outcome)));
        }
    }

    pub fn sweep(&mut self, now: Instant, steps: &mut Vec<Step<C>>) {
        for (asker, late) in self.pending.extract_if(.., |_, it| now >= it.deadline) {
            let seconds = late.request.timeout.as_secs_f64();
            let why = match late.stage {
                Stage::Sent(_, number) => {
                    self.by_number.remove(&number);
                    format!("no answer came in {seconds} s, so the handler may or may not run")
                }
                _ => format!("the request could not be delivered in {seconds} s"),
            };
            steps.push(Step::Ended(asker, Err(CallError::Timeout(why))));
        }
        for (asker, Pending { request, stage, .. }) in &mut self.pending {
            if let Stage::Locating(next) | Stage::Greeting(_, next) = stage
                && next.take_if(|at| now >= *at).is_some()
            {
                steps.push(Step::Locate(*asker, request.to.clone()));
            }
        }
        self.heard.retain(|_, at| now < *at + ACQUAINTANCE);
        self.greeted.retain(|_, at| now < *at + PATIENCE);
    }

    fn is_acquainted(&self, server: &ServerId, now: Instant) -> bool {
        self.heard.get(server).is_some_and(|at| now < *at + ACQUAINTANCE)
    }

    fn go_to(&mut self, asker: C, server: ServerId, now: Instant, post: &mut Post) {
        let (topic, is_acquainted) =
            (address_topic(server.as_str()), self.is_acquainted(&server, now));
        let Some(Pending { request, deadline, stage }) = self.pending.get_mut(&asker) else {
            return;
        };
        if !is_acquainted {
            if post.room.is_connected
                && self.greeted.get(&server).is_none_or(|at| now >= *at + PATIENCE)
            {
                self.greeted.insert(server.clone(), now);
                post.send(topic, 0, Kind::Greeting(Default::default()));
            }
            return *stage = Stage::Greeting(server, Some(now + PATIENCE));
        }
        let request = envelope::Request {
            name: request.name.clone(),
            json: request.json.clone(),
            from: self.from.clone(),
            player_id: if let Addressee::Player(player) = &request.to {
                player.to_string()
            } else {
                String::new()
            },
            timeout_ms: deadline.saturating_duration_since(now).as_millis() as u32,
        };
        let number = post.ask(topic, Kind::Request(request));
        self.by_number.insert(number, asker);
        *stage = Stage::Sent(server, number);
    }
}

fn unknown(to: &Addressee) -> CallError {
    CallError::Unknown(match to {
        Addressee::Server(server) => format!("there is no server {:?}", server.as_str()),
        Addressee::Player(player) => format!("the player {:?} is on no server", player.as_str()),
    })
}
