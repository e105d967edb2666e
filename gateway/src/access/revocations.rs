//! Which keys have been revoked.
//!
//! Each gateway swaps what it knows with one node every second, and that node with the database. Redis
//! has no part in it. A key passes only if the list is fresh, and is known to reach back to the key's
//! making. So whatever is lost or cut off, a revoked key does not come back.

use std::sync::Arc;
use std::time::{Duration, Instant};

use outrigger_proto::{self as pb, node_client::NodeClient};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tonic::Status;

use super::keys::{StaffKey, unix_ms};
use crate::router::Router;
use crate::seating::Nodes;

const INTERVAL: Duration = Duration::from_secs(1);
const RETRY_DELAY: Duration = Duration::from_millis(250);
/// How long the list is trusted while no node answers.
const FRESH_TIME: Duration = Duration::from_secs(10);
/// How long a call waits for a gateway that has just started to learn the list.
const LEARNING_TIME: Duration = Duration::from_secs(3);
const SAVING_TIME: Duration = Duration::from_secs(8);

pub struct Revocations {
    router: Arc<Router>,
    known: watch::Sender<Known>,
}

#[derive(Default)]
struct Known {
    all: pb::Revocations,
    /// When the last node to answer was asked, and whether any has had a store.
    asked: Option<Instant>,
    has_store: bool,
}

impl Known {
    /// It is UNAVAILABLE while there is no telling.
    fn verdict(&self, StaffKey { name, made, .. }: &StaffKey) -> Result<(), Status> {
        if self.all.until_ms.get(name).is_some_and(|until| made <= until) {
            Err(Status::unauthenticated(format!("the key {name} has been revoked")))
        } else if self.asked.is_none_or(|at| at.elapsed() > FRESH_TIME) {
            Err(Status::unavailable("no key can be checked while no node answers"))
        } else if self.all.complete_since_ms <= *made {
            Ok(())
        } else if self.has_store {
            Err(Status::unavailable(
                "no key can be checked until a node has read the store's database",
            ))
        } else {
            Err(Status::unauthenticated(format!(
                "the key {name} was made before this fleet started, and with no --store the fleet \
                cannot tell whether it was revoked: make a new one"
            )))
        }
    }
}

impl Revocations {
    pub fn new(router: Arc<Router>) -> Self {
        let all = pb::Revocations { complete_since_ms: unix_ms(), ..Default::default() };
        Self { router, known: watch::Sender::new(Known { all, ..Known::default() }) }
    }

    /// Never returns.
    pub async fn keep_fresh(&self) {
        loop {
            sleep(if self.share().await.is_ok() { INTERVAL } else { RETRY_DELAY }).await;
        }
    }

    pub async fn check(&self, key: &StaffKey) -> Result<(), Status> {
        let is_settled = |it: &Known| {
            it.verdict(key).err().is_none_or(|it| it.code() != tonic::Code::Unavailable)
        };
        drop(timeout(LEARNING_TIME, self.known.subscribe().wait_for(is_settled)).await);
        self.known.borrow().verdict(key)
    }

    /// Returns once the database has it, or if there is none, once the nodes do.
    pub async fn revoke(&self, name: String, until_ms: u64) -> Result<(), Status> {
        let news =
            &pb::Revocations { until_ms: [(name, until_ms)].into(), complete_since_ms: u64::MAX };
        self.known.send_modify(|known| known.all.merge(news.clone()));
        self.router.catch_up().await;
        let nodes = Vec::from_iter(self.router.view().lock().nodes().map(|it| it.report.id()));
        let tell =
            |mut node: NodeClient<_>| async move { node.share_revocations(news.clone()).await };
        let telling =
            futures_util::future::join_all(nodes.iter().map(|it| self.router.call(it, tell)));
        let saving = async {
            while !self.share().await.is_ok_and(|is_kept| is_kept) {
                sleep(RETRY_DELAY).await;
            }
        };
        let (told, saved) = tokio::join!(telling, timeout(SAVING_TIME, saving));
        let is_saved = saved.is_ok() || told.iter().flatten().any(|it| it.is_saved);
        is_saved.then_some(()).ok_or_else(|| {
            Status::unavailable(
                "this gateway refuses the key, but no node has saved that yet: try again",
            )
        })
    }

    /// Gives whether the node has kept the list as well as it can.
    async fn share(&self) -> Result<bool, Status> {
        let (all, asked) = (self.known.borrow().all.clone(), Some(Instant::now()));
        let all = &all;
        let share =
            |mut node: NodeClient<_>| async move { node.share_revocations(all.clone()).await };
        let pb::SharedRevocations { all, has_store, is_saved } =
            self.router.call_any(Duration::ZERO, share).await?;
        self.known.send_modify(|known| {
            all.into_iter().for_each(|all| known.all.merge(all));
            (known.asked, known.has_store) = (known.asked.max(asked), known.has_store || has_store);
        });
        Ok(is_saved || !self.known.borrow().has_store)
    }
}
