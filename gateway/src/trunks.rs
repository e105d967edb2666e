//! The gateway's trunks to nodes. One task runs a trunk and all its players, so that frames cross with no
//! thread woken, and those that are ready together share a write.

use std::collections::HashMap;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use futures_util::future::BoxFuture;
use outrigger_transport::{LinkError, Secret, Trunk, TrunkReader, Url, Wakes, dial_trunk};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};
use tokio::time::timeout;

use crate::relay_threads::RelayThreads;

/// A task has one core, so a node gets another trunk for each so many players.
const TRUNK_PLAYERS: usize = 2048;
/// How long a player waits for somebody else's attempt to connect.
const WAITING_TIME: Duration = Duration::from_secs(3);

type Job = BoxFuture<'static, ()>;

pub struct Trunks {
    secret: Secret,
    threads: RelayThreads,
    by_node: Mutex<HashMap<Url, Arc<tokio::sync::Mutex<Vec<Running>>>>>,
}

#[derive(Clone)]
pub struct Running {
    pub trunk: Trunk,
    jobs: UnboundedSender<Job>,
}

struct Task {
    trunk: Trunk,
    /// `None` once the trunk has failed. The players then get what had come for them.
    reader: Option<TrunkReader>,
    new_jobs: UnboundedReceiver<Job>,
    jobs: FxHashMap<u64, (Job, Waker)>,
    last_job: u64,
    wakes: Wakes,
}

impl Trunks {
    pub fn new(secret: Secret, threads: RelayThreads) -> Self {
        Self { secret, threads, by_node: Mutex::default() }
    }

    /// A trunk that has room, to the node whose admin port is at `url`.
    pub async fn to(&self, url: &Url) -> Result<Running, LinkError> {
        let node = self.by_node.lock().entry(url.clone()).or_default().clone();
        let late = |_| LinkError::Broken("the connection timed out".to_owned());
        let mut trunks = timeout(WAITING_TIME, node.lock()).await.map_err(late)?;
        trunks.retain(|it| it.trunk.load().is_some());
        if let Some(running) = trunks.iter().find(|it| it.trunk.load() < Some(TRUNK_PLAYERS)) {
            return Ok(running.clone());
        }
        self.forget_unused();
        let (url, secret) = (url.clone(), self.secret.clone());
        let start = async move { dial_trunk(&url, &secret).await.map(Running::start) };
        let stopped = |_| LinkError::Broken("the gateway is stopping".to_owned());
        let thread = self.threads.next().map_err(|error| LinkError::Broken(error.to_string()))?;
        let running = thread.spawn(start).await.map_err(stopped)??;
        trunks.push(running.clone());
        Ok(running)
    }

    fn forget_unused(&self) {
        self.by_node.lock().retain(|_, node| {
            let Some(trunks) = Arc::get_mut(node) else { return true };
            trunks.get_mut().iter().any(|it| it.trunk.load().is_some())
        });
    }
}

impl Running {
    fn start(reader: TrunkReader) -> Self {
        let (trunk, (jobs, new_jobs)) = (reader.trunk().clone(), mpsc::unbounded_channel());
        let mut task = Task {
            trunk: trunk.clone(),
            reader: Some(reader),
            new_jobs,
            jobs: FxHashMap::default(),
            last_job: 0,
            wakes: Wakes::default(),
        };
        // The channels' windows bound a turn. Tokio's own budget would end one after 128 players.
        let work = tokio::task::unconstrained(std::future::poll_fn(move |cx| task.poll(cx)));
        tokio::spawn(work);
        Self { trunk, jobs }
    }

    /// Runs a player's job in the trunk's task.
    pub fn run(&self, job: Job) {
        let _ = self.jobs.send(job);
    }
}

impl Task {
    fn poll(&mut self, cx: &mut Context) -> Poll<()> {
        self.wakes.begin();
        self.reader.take_if(|reader| reader.poll(cx, drop).is_ready());
        while let Poll::Ready(Some(job)) = self.new_jobs.poll_recv(cx) {
            self.last_job += 1;
            let waker = self.wakes.waker(self.last_job);
            waker.wake_by_ref();
            self.jobs.insert(self.last_job, (job, waker));
        }
        self.trunk.corked(|| {
            for id in self.wakes.take() {
                if let Some((job, waker)) = self.jobs.get_mut(&id)
                    && job.as_mut().poll(&mut Context::from_waker(waker)).is_ready()
                {
                    self.jobs.remove(&id);
                }
            }
        });
        self.wakes.rest(cx);
        if self.reader.is_none() && self.jobs.is_empty() { Poll::Ready(()) } else { Poll::Pending }
    }
}
