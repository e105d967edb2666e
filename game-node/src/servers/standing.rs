//! Keeps the standing servers open: replaces each that closes, and tries again for one that fails.

use std::sync::Arc;
use std::time::Duration;

use outrigger_proto::MAIN_PLACE;
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until, timeout};
use tonic::Status;

use super::Servers;
use crate::host::Purpose;
use crate::hosted::{Hosted, Phase};

/// No slot starts a server more often than this. The delay doubles with each failure in a row.
const FIRST_DELAY: Duration = Duration::from_secs(1);
const LONGEST_DELAY: Duration = Duration::from_secs(30);

/// How a slot's last start went.
#[derive(Clone, Copy, PartialEq)]
enum Slot {
    Untried,
    Opened,
    Failed,
}

pub struct Slots {
    all: watch::Sender<Vec<Slot>>,
    reloads: watch::Sender<()>,
}

impl Slots {
    pub(super) fn new(count: usize) -> Self {
        Self {
            all: watch::Sender::new(vec![Slot::Untried; count]),
            reloads: watch::Sender::new(()),
        }
    }

    pub(super) fn count(&self) -> usize {
        self.all.borrow().len()
    }

    pub fn readiness(&self) -> Result<(), &'static str> {
        match self.all.borrow() {
            all if all.contains(&Slot::Failed) => Err("a standing server has failed to start"),
            all if all.contains(&Slot::Untried) => Err("a standing server is starting"),
            _ => Ok(()),
        }
    }

    pub async fn until_ready(&self) {
        let _ = self.all.subscribe().wait_for(|all| all.iter().all(|it| *it == Slot::Opened)).await;
    }

    /// Whether the game has been seen to start here, if that is ever to be seen.
    pub(super) fn is_proven(&self) -> bool {
        let all = self.all.borrow();
        all.is_empty() || all.contains(&Slot::Opened)
    }

    pub(super) fn is_broken(&self) -> bool {
        !self.is_proven() && self.all.borrow().contains(&Slot::Failed)
    }

    pub(super) fn retry_now(&self) {
        self.reloads.send_replace(());
    }
}

pub fn keep_open(servers: &Arc<Servers>) {
    for slot in 0..servers.standing.count() {
        let first = servers.open(MAIN_PLACE, Purpose::Standing);
        let keep = keep_filled(servers.clone(), slot, first);
        tokio::spawn(servers.draining.clone().run_until_cancelled_owned(keep));
    }
}

async fn keep_filled(servers: Arc<Servers>, slot: usize, mut opened: Result<Arc<Hosted>, Status>) {
    let note = |state| {
        servers.standing.all.send_modify(|all| all[slot] = state);
        servers.services.news.changed();
    };
    let (mut delay, mut reloads) = (FIRST_DELAY, servers.standing.reloads.subscribe());
    loop {
        let began = Instant::now();
        let has_failed = match opened {
            Ok(server) => {
                server.reached(Phase::Open).await;
                if server.has_opened() {
                    note(Slot::Opened);
                }
                let has_failed =
                    server.reached(Phase::Retiring).await == Phase::Failed || !server.has_opened();
                if has_failed {
                    note(Slot::Failed);
                }
                has_failed
            }
            Err(status) => {
                tracing::error!("cannot open a standing server: {}", status.message());
                true
            }
        };
        if has_failed {
            let _ = timeout(delay, reloads.changed()).await;
            delay = LONGEST_DELAY.min(delay * 2);
        } else {
            delay = FIRST_DELAY;
            sleep_until(began + FIRST_DELAY).await;
        }
        reloads.mark_unchanged();
        opened = servers.open(MAIN_PLACE, Purpose::Standing);
    }
}
