//! A player's hold on a fleet, as the rest of a program sees it.

use outrigger_client_core::{ClientError, Event, Receipts, Undelivered};
use outrigger_proto as pb;
use tokio::sync::mpsc::{self, Receiver, UnboundedSender};
use tokio::task::JoinHandle;

use crate::driver::Driver;
use crate::options::JoinOptions;

/// How many of the server's ticks may wait to be taken. Past that, the link is left unread.
const QUEUED_EVENTS: usize = 256;

/// The work goes on in a task of its own, so a busy caller misses no ping. One that takes no event for
/// 256 ticks leaves the link unread, and may have to resume.
pub struct Connection {
    events: Receiver<Event>,
    /// Each frame comes with the number of the visit that it is for.
    frames: UnboundedSender<(u64, pb::ClientFrame)>,
    visits_left: u64,
    /// From the last welcome that was taken.
    run: u32,
    receipts: Receipts,
    task: JoinHandle<Result<(), ClientError>>,
}

impl Connection {
    pub fn open(options: JoinOptions) -> Self {
        let ((events, event_receiver), (frame_sender, frames)) =
            (mpsc::channel(QUEUED_EVENTS), mpsc::unbounded_channel());
        let task = Driver::new(options, events, frames);
        Self {
            events: event_receiver,
            frames: frame_sender,
            visits_left: 0,
            run: 0,
            receipts: Receipts::default(),
            task: tokio::spawn(task.run()),
        }
    }

    /// `None` once the connection has ended for good; [`Connection::close`] then says why.
    pub async fn next(&mut self) -> Option<Event> {
        let event = self.events.recv().await;
        self.visits_left += u64::from(matches!(event, Some(Event::Left(_))));
        event.iter().for_each(|event| self.receipts.hear(event));
        if let Some(Event::Tick(tick)) = &event {
            self.run = tick.welcome.as_ref().map_or(self.run, |welcome| welcome.run);
        }
        event
    }

    /// Sends messages to the server whose ticks [`Connection::next`] is giving.
    pub fn send(&mut self, frame: pb::ClientFrame) {
        self.receipts.send(&frame);
        let _ = self.frames.send((self.visits_left, pb::ClientFrame { run: self.run, ..frame }));
    }

    /// After [`Event::Left`] or a tick with a welcome: what was sent before that, and may not have arrived.
    pub fn take_undelivered(&mut self) -> Vec<Undelivered> {
        self.receipts.take()
    }

    /// If a link is up, sends what is queued and says goodbye.
    pub async fn close(self) -> Result<(), ClientError> {
        self.close_with_undelivered().await.0
    }

    /// Also gives what may not have arrived, unless the server has heard the goodbye.
    pub async fn close_with_undelivered(self) -> (Result<(), ClientError>, Vec<Undelivered>) {
        let Self { events, frames, task, mut receipts, .. } = self;
        drop((events, frames));
        let ending = task.await.unwrap_or_else(|error| Err(ClientError::Fault(error.to_string())));
        match &ending {
            Ok(()) if receipts.has_link() => {}
            Err(ClientError::Dismissed(goodbye)) => receipts.end(Some(goodbye)),
            _ => receipts.end(None),
        }
        (ending, receipts.take())
    }
}
