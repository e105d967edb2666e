//! A node's store, and each server's way to it. No method that a server calls waits for the database.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll};
use std::time::Duration;

use outrigger_store_core::{
    Call, Event, Fault, HandleId, Input, Keeper, KeeperId, MAX_JOBS, Output, Request, SAVING_TIME,
};
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};
use tokio::sync::watch;
use tokio::time::{Instant, timeout, timeout_at};
use tokio_util::task::TaskTracker;
use tokio_util::task::task_tracker::TaskTrackerToken;

use crate::script::Dialect;
use crate::{Database, StoreError};

/// How long a node that has saved everything waits to retire its leases. They lapse if it does not.
const RETIRING_TIME: Duration = Duration::from_secs(3);

#[derive(Debug, thiserror::Error)]
pub enum Unsaved {
    #[error("some sessions could not be saved within {SAVING_TIME:?}")]
    Late,
    #[error("sessions whose last changes could not be saved: {0}")]
    Lost(usize),
}

enum Message {
    Opened(HandleId, UnboundedSender<Event>),
    Input(Input),
    /// The sender is dropped once the keeper has finished.
    AwaitFinish(watch::Sender<()>),
}

pub struct Store {
    pub database: Arc<Database>,
    messages: UnboundedSender<Message>,
    last_handle: AtomicU64,
    handles: TaskTracker,
    /// Once a drain has begun, how many sessions have ended without their last changes.
    lost_in_drain: Arc<OnceLock<AtomicUsize>>,
}

/// Dropping it gives up the server's locks, and whatever has not been answered. The runtime bounds
/// how many calls it has in its queues.
pub struct StoreHandle {
    id: HandleId,
    messages: UnboundedSender<Message>,
    events: UnboundedReceiver<Event>,
    _open: TaskTrackerToken,
}

impl Store {
    /// Starts the keeper's task, which ends once this and all its handles have been dropped.
    pub fn new(database: Arc<Database>) -> Self {
        metrics::counter!("outrigger_store_failures_total").increment(0);
        metrics::counter!("outrigger_store_sessions_lost_total").increment(0);
        let (messages, inbox) = mpsc::unbounded_channel();
        let (last_handle, handles, lost_in_drain) = Default::default();
        let store =
            Self { database: database.clone(), messages, last_handle, handles, lost_in_drain };
        tokio::spawn(keep(
            database,
            inbox,
            store.messages.downgrade(),
            store.lost_in_drain.clone(),
        ));
        store
    }

    pub fn handle(&self) -> StoreHandle {
        let id = HandleId(self.last_handle.fetch_add(1, Ordering::Relaxed));
        let (sender, events) = mpsc::unbounded_channel();
        let _ = self.messages.send(Message::Opened(id, sender));
        StoreHandle { id, messages: self.messages.clone(), events, _open: self.handles.token() }
    }

    /// Makes [`Store::close`] wait until the token is dropped, for a server that may yet need a handle.
    pub fn hold_open(&self) -> TaskTrackerToken {
        self.handles.token()
    }

    /// From now on, a session that ends unsaved makes [`Store::close`] fail.
    pub fn begin_drain(&self) {
        self.lost_in_drain.get_or_init(AtomicUsize::default);
    }

    /// Waits until every handle has been dropped, as a server's is once it has saved everything.
    pub async fn close(&self) -> Result<(), Unsaved> {
        self.handles.close();
        let mut progress = self.database.progress();
        while timeout(SAVING_TIME, self.handles.wait()).await.is_err() {
            if std::mem::replace(&mut progress, self.database.progress()) == progress {
                return Err(Unsaved::Late);
            }
        }
        let (sender, mut finished) = watch::channel(());
        let _ = self.messages.send(Message::AwaitFinish(sender));
        let _ = timeout(RETIRING_TIME, finished.changed()).await;
        match self.lost_in_drain.get().map_or(0, |count| count.load(Ordering::Relaxed)) {
            0 => Ok(()),
            count => Err(Unsaved::Lost(count)),
        }
    }
}

impl StoreHandle {
    pub fn send(&self, requests: Vec<(Call, Request)>) {
        if !requests.is_empty() {
            let _ = self.messages.send(Message::Input(Input::Requests(self.id, requests)));
        }
    }

    pub fn poll_event(&mut self, cx: &mut Context) -> Poll<Option<Event>> {
        self.events.poll_recv(cx)
    }

    pub(crate) async fn next_event(&mut self) -> Option<Event> {
        self.events.recv().await
    }
}

impl Drop for StoreHandle {
    fn drop(&mut self) {
        let _ = self.messages.send(Message::Input(Input::Closed(self.id)));
    }
}

/// Drives a node's [`Keeper`].
async fn keep(
    database: Arc<Database>,
    mut inbox: UnboundedReceiver<Message>,
    own_address: mpsc::WeakUnboundedSender<Message>,
    lost_in_drain: Arc<OnceLock<AtomicUsize>>,
) {
    let max_jobs = if database.dialect() == Dialect::Postgres { MAX_JOBS } else { 1 };
    let mut keeper = Keeper::new(KeeperId(rand::random_range(1..i64::MAX)), max_jobs);
    let (started, mut handles, mut awaiting_finish) = (Instant::now(), BTreeMap::new(), Vec::new());
    let (mut messages, mut deadline) = (Vec::new(), None);
    loop {
        let receive = inbox.recv_many(&mut messages, usize::MAX);
        let received = match deadline {
            Some(deadline) => timeout_at(started + deadline, receive).await,
            None => Ok(receive.await),
        };
        if received == Ok(0) {
            return;
        }
        let now = started.elapsed();
        for message in messages.drain(..) {
            match message {
                Message::Opened(handle, events) => _ = handles.insert(handle, events),
                Message::AwaitFinish(sender) => awaiting_finish.push(sender),
                Message::Input(input) => {
                    if let Input::Closed(handle) = &input {
                        handles.remove(handle);
                    }
                    keeper.handle(input, now);
                }
            }
        }
        while let Some(output) = keeper.poll_output(now) {
            match output {
                Output::Tell(handle, event) => drop(handles.get(&handle).map(|it| it.send(event))),
                Output::SessionsLost(sessions) => count_lost(sessions, &lost_in_drain),
                Output::Run(job, operation) => {
                    let (database, address) = (database.clone(), own_address.clone());
                    tokio::spawn(async move {
                        let result =
                            database.execute(&operation).await.map_err(|error| match error {
                                StoreError::Unavailable { fault, .. } => fault,
                                StoreError::Refused(_) => Fault::Failed,
                            });
                        let finished = Message::Input(Input::Finished(job, result));
                        if let Some(address) = address.upgrade() {
                            let _ = address.send(finished);
                        }
                    });
                }
            }
        }
        if keeper.is_finished() {
            awaiting_finish.clear();
        }
        deadline = keeper.next_deadline(now);
    }
}

fn count_lost(sessions: usize, in_drain: &OnceLock<AtomicUsize>) {
    if sessions > 0 {
        tracing::error!(
            sessions,
            "another server has taken a server's locks; its changes since the last save are not kept"
        );
        metrics::counter!("outrigger_store_sessions_lost_total").increment(sessions as u64);
        in_drain.get().map(|count| count.fetch_add(sessions, Ordering::Relaxed));
    }
}
