//! The answering half of a server: who has asked it things, and the requests that it has yet to answer.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use outrigger_proto::envelope::{self, Kind};
use outrigger_proto::{self as pb, outcome};

use super::post::{Post, address_topic};

const MAX_OPEN: usize = 4096;
const MAX_OPEN_BYTES: usize = 16 << 20;
/// It is far longer than a requester counts on a farewell.
const REMEMBERED: Duration = Duration::from_secs(60);

struct Open {
    address: String,
    /// The requester's number for it.
    number: u64,
    bytes: usize,
    deadline: Instant,
}

#[derive(Default)]
pub struct Requesters {
    /// By address: when each was last heard, and the number of its last request.
    known: BTreeMap<String, (Instant, u64)>,
    open: BTreeMap<u64, Open>,
    open_bytes: usize,
    last_opened: u64,
}

impl Requesters {
    /// Gives a request that is to be run, with the number for [`Requesters::answer`].
    pub fn hear(
        &mut self,
        envelope: pb::Envelope,
        now: Instant,
        post: &mut Post,
    ) -> Option<(u64, envelope::Request)> {
        let pb::Envelope { from: address, number, kind } = envelope;
        let (heard, last) = self.known.entry(address.clone()).or_insert((now, 0));
        (*heard, *last) = (now, number.max(*last));
        match kind? {
            Kind::Greeting(_) => post.send(address_topic(&address), 0, Kind::Welcome(true)),
            Kind::Request(_) if self.open.len() == MAX_OPEN || self.open_bytes > MAX_OPEN_BYTES => {
                let why = format!(
                    "the server has {MAX_OPEN} requests open, or {} MB of them",
                    MAX_OPEN_BYTES >> 20
                );
                post.answer(&address, number, outcome::Kind::Busy(why));
            }
            Kind::Request(request) => {
                let (bytes, deadline) =
                    (request.json.len(), now + Duration::from_millis(request.timeout_ms.into()));
                (self.last_opened, self.open_bytes) =
                    (self.last_opened + 1, self.open_bytes + bytes);
                self.open.insert(self.last_opened, Open { address, number, bytes, deadline });
                return Some((self.last_opened, request));
            }
            _ => {}
        }
        None
    }

    pub fn answer(&mut self, opened: u64, outcome: outcome::Kind, post: &mut Post) {
        if let Some(Open { address, number, bytes, .. }) = self.open.remove(&opened) {
            self.open_bytes -= bytes;
            post.answer(&address, number, outcome);
        }
    }

    /// Forgets what nobody waits for any more.
    pub fn sweep(&mut self, now: Instant) {
        self.open
            .extract_if(.., |_, it| now > it.deadline)
            .for_each(|(_, it)| self.open_bytes -= it.bytes);
        for open in self.open.values() {
            self.known.get_mut(&open.address).into_iter().for_each(|(heard, _)| *heard = now);
        }
        self.known.retain(|_, (heard, _)| now < *heard + REMEMBERED);
    }

    /// Hears that the scripts have ended, and with them the handlers that had not returned.
    pub fn abandon(&mut self, post: &mut Post) {
        let why = "the server's scripts ended before the handler returned";
        for opened in Vec::from_iter(self.open.keys().copied()) {
            self.answer(opened, outcome::Kind::Timeout(why.to_owned()), post);
        }
    }

    pub fn say_farewell(self, post: &mut Post) {
        for (address, (_, last)) in self.known {
            post.send(address_topic(&address), last, Kind::Farewell(true));
        }
    }
}
