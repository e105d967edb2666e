//! A node's store, and each server's way to it. No method waits for the database.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use outrigger_runtime::saved::{Answer, Call, Event, Request};
use tokio::runtime::Handle;
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};
use tokio_util::task::TaskTracker;

use crate::keeper::{Keeper, Orders};
use crate::{Database, StoreError};

const FLUSH_TIME: Duration = Duration::from_secs(30);

#[derive(Debug, thiserror::Error)]
pub enum Unsaved {
    #[error("some sessions could not be saved within {FLUSH_TIME:?}")]
    Late,
    #[error("sessions whose last changes could not be saved: {0}")]
    Lost(usize),
}

/// Counts the sessions that end without their last changes. Only those of a drain are kept.
#[derive(Clone, Default)]
pub(crate) struct Losses(Arc<OnceLock<AtomicUsize>>);

impl Losses {
    pub fn add(&self, sessions: usize) {
        metrics::counter!("outrigger_store_sessions_lost_total").increment(sessions as u64);
        if let Some(in_drain) = self.0.get() {
            in_drain.fetch_add(sessions, Ordering::Relaxed);
        }
    }
}

#[derive(Clone)]
pub struct Store {
    database: Arc<Database>,
    tasks: TaskTracker,
    tokio: Handle,
    losses: Losses,
}

/// Dropping it gives up the server's locks, after saving what has been sent. The runtime bounds how
/// many calls it has in its queues.
pub struct StoreLink {
    store: Store,
    orders: UnboundedSender<Orders>,
    answers: UnboundedSender<Event>,
    events: UnboundedReceiver<Event>,
}

impl Store {
    pub fn new(database: Arc<Database>) -> Self {
        metrics::counter!("outrigger_store_failures_total").increment(0);
        metrics::counter!("outrigger_store_sessions_lost_total").increment(0);
        Self {
            database,
            tasks: TaskTracker::new(),
            tokio: Handle::current(),
            losses: Losses::default(),
        }
    }

    pub fn link(&self) -> StoreLink {
        let (orders, receiver) = mpsc::unbounded_channel();
        let (answers, events) = mpsc::unbounded_channel();
        let keeper = Keeper::new(self.database.clone(), answers.clone(), self.losses.clone());
        self.tasks.spawn_on(keeper.run(receiver), &self.tokio);
        StoreLink { store: self.clone(), orders, answers, events }
    }

    /// From now on, a session that ends unsaved makes [`Store::close`] fail.
    pub fn begin_drain(&self) {
        self.losses.0.get_or_init(AtomicUsize::default);
    }

    /// Waits for what was sent through links that have all been dropped.
    pub async fn close(&self) -> Result<(), Unsaved> {
        self.tasks.close();
        tokio::time::timeout(FLUSH_TIME, self.tasks.wait()).await.map_err(|_| Unsaved::Late)?;
        match self.losses.0.get().map_or(0, |count| count.load(Ordering::Relaxed)) {
            0 => Ok(()),
            count => Err(Unsaved::Lost(count)),
        }
    }
}

impl StoreLink {
    /// Takes one tick's requests.
    pub fn send(&self, requests: Vec<(Call, Request)>) {
        let mut orders = Orders::default();
        for (call, request) in requests {
            let database = self.store.database.clone();
            match request {
                Request::Save(checkpoint) => orders.saves.push((call, checkpoint)),
                Request::Lock(key) => orders.locks.push((call, key)),
                Request::Read(key) => {
                    self.answer(call, async move { database.read(&key).await.map(Answer::Value) })
                }
                Request::Write { key, expected, value } => {
                    self.answer(call, async move {
                        database.write(&key, &expected, value.as_deref()).await
                    });
                }
            }
        }
        if !orders.saves.is_empty() || !orders.locks.is_empty() {
            let _ = self.orders.send(orders);
        }
    }

    /// What has come since the last call.
    pub fn events(&mut self) -> impl Iterator<Item = Event> {
        (0..self.events.len()).map_while(|_| self.events.try_recv().ok())
    }

    fn answer(
        &self,
        call: Call,
        answer: impl Future<Output = Result<Answer, StoreError>> + Send + 'static,
    ) {
        let answers = self.answers.clone();
        let task = async move {
            answers.send(Event::Answered(call, answer.await.map_err(|it| it.for_scripts())))
        };
        self.store.tasks.spawn_on(task, &self.store.tokio);
    }
}
