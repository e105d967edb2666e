//! Drives the visits of one server's players, over pipes.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use outrigger_node_core::{Input, Listing, Reservation, ServerCore, Timeout, Visit};
use outrigger_proto::{self as pb, PlayerId, VisitId, VisitNumber, goodbye::Reason};
use outrigger_replication::TickFrames;
use outrigger_runtime::{Arrival, LeaveReason};
use prost::Message;

use crate::cluster::Cluster;
use crate::pipe::{Closed, Pipe};

struct Entry {
    visit: Visit,
    link: Option<Pipe>,
}

pub struct Visits {
    cluster: Rc<Cluster>,
    listing: Arc<Listing>,
    entries: BTreeMap<VisitNumber, Entry>,
    /// Those who are in the game. A visit may outlast that, to deliver its goodbye.
    players: BTreeMap<VisitNumber, PlayerId>,
    last_visit: u64,
    inputs: Vec<Input>,
}

impl Visits {
    pub fn new(cluster: Rc<Cluster>, listing: Arc<Listing>) -> Self {
        let (entries, players, last_visit, inputs) = Default::default();
        Self { cluster, listing, entries, players, last_visit, inputs }
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// Whether the player is in the game.
    pub fn has(&self, player: &str) -> bool {
        self.players.values().any(|it| it.as_str() == player)
    }

    pub fn begin(&mut self, link: Pipe, Reservation { identity, data_json, .. }: Reservation) {
        self.last_visit += 1;
        let (number, player) = (VisitNumber(self.last_visit), PlayerId::new(&identity.id));
        let id = self.listing.id.visit(number);
        let visit = Visit::new(self.cluster.clock.now(), Some(id.resume_token(0)), true);
        self.cluster.presence.borrow_mut().insert(player.clone(), id);
        self.entries.insert(number, Entry { visit, link: Some(link) });
        self.players.insert(number, player);
        self.inputs.push(Input::Join(Arrival { visit: number, identity, data_json }));
    }

    pub fn resume(&mut self, link: Pipe, hello: &pb::Hello) {
        let number = VisitId::of_resume_token(&hello.resume_token).number();
        if let Some(entry) = number.and_then(|number| self.entries.get_mut(&number))
            && entry.visit.resume(self.cluster.clock.now(), hello)
        {
            entry.link = Some(link);
        } else {
            refuse(link, pb::Goodbye::bad_ticket());
        }
    }

    /// Gives the core what the players have sent, and tells it who has gone.
    pub fn read(&mut self, core: &mut ServerCore) {
        let now = self.cluster.clock.now();
        self.inputs.drain(..).for_each(|input| core.handle(input, now));
        self.entries.retain(|&number, Entry { visit, link }| {
            let mut leaving = None;
            while let Some(frame) = link.as_ref().and_then(Pipe::receive) {
                match frame.map(|frame| visit.handle_frame(now, frame)) {
                    Ok(Ok(received)) => {
                        received
                            .round_trip
                            .into_iter()
                            .for_each(|it| core.handle(Input::Latency(number, it), now));
                        core.handle(Input::Messages(number, received.stamped), now);
                        leaving = leaving.or(received.goodbye.then_some(LeaveReason::Left));
                    }
                    Ok(Err(_)) | Err(Closed) => {
                        *link = None;
                        visit.disconnected(now);
                    }
                }
            }
            visit.poll_room(now).inspect(|room| core.handle(Input::Room(number, *room), now));
            let is_over = visit.poll_timeout(now) == Some(Timeout::Over);
            let leaving = leaving.or(is_over.then_some(LeaveReason::Dropped));
            leaving.inspect(|why| core.handle(Input::Leave(number, *why), now)).is_none()
        });
    }

    pub fn push(&mut self, number: VisitNumber, frames: TickFrames) {
        if let Some(Entry { visit, .. }) = self.entries.get_mut(&number)
            && let Err(goodbye) = visit.push(frames)
        {
            self.inputs.push(Input::Leave(number, goodbye.reason().into()));
            visit.end(self.cluster.clock.now(), goodbye);
        }
    }

    pub fn write(&mut self) {
        for Entry { visit, link } in self.entries.values_mut() {
            while let Some(link) = link
                && let Some(frame) = visit.poll_frame(self.cluster.clock.now())
            {
                link.send(frame);
            }
        }
    }

    pub fn see_off(&mut self, number: VisitNumber, goodbye: Option<pb::Goodbye>) {
        let mut presence = self.cluster.presence.borrow_mut();
        if let Some(player) = self.players.remove(&number)
            && presence.get(&player) == Some(&self.listing.id.visit(number))
        {
            presence.remove(&player);
        }
        if let Some(entry) = self.entries.get_mut(&number) {
            entry.visit.end(
                self.cluster.clock.now(),
                goodbye.unwrap_or(pb::Goodbye::new(Reason::ServerClosed, "the server has closed")),
            );
        }
    }

    pub fn close(&mut self) {
        Vec::from_iter(self.players.keys().copied())
            .into_iter()
            .for_each(|number| self.see_off(number, None));
    }
}

pub fn refuse(link: Pipe, goodbye: pb::Goodbye) {
    link.send(
        pb::ServerFrame { goodbye: Some(goodbye), ..Default::default() }.encode_to_vec().into(),
    );
}
