//! Counts a node's players each second, and leaves its recent past in the directory, so that the console
//! can show that after the node has gone.

use std::sync::Arc;
use std::time::{Duration, Instant, UNIX_EPOCH};

use outrigger_broker::Directory;
use outrigger_proto::{self as pb, HISTORY_TIME};
use prost::Message;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use crate::meters::VersionMeters;
use crate::recent::unix_seconds;
use crate::servers::Servers;

const SAVE_INTERVAL: Duration = Duration::from_secs(5);
/// After a longer pause than this, the seconds in it are not made up for.
const MAX_MISSED_SECONDS: u64 = 15;

/// Returns after it has saved once more, when `finish` is cancelled.
pub async fn keep(servers: Arc<Servers>, directory: Arc<dyn Directory>, finish: CancellationToken) {
    let recent = &servers.facilities.recent;
    let save = async || {
        let history = pb::NodeOverview {
            samples: recent.samples(0),
            errors: recent.errors(),
            now: unix_seconds(),
            game_version: servers.version(),
            ..Default::default()
        };
        let (id, history) = (servers.node_id.as_str(), history.encode_to_vec().into());
        // The broker logs an outage, and the next save makes up for this one.
        let _ = directory.put_note(id, history, HISTORY_TIME).await;
    };
    let keep_saving = async {
        loop {
            sleep(SAVE_INTERVAL).await;
            save().await;
        }
    };
    finish.run_until_cancelled(async { tokio::join!(count_players(&servers), keep_saving) }).await;
    save().await;
}

/// All nodes count as a second begins, so that a player who moves is seldom counted twice. Those in
/// queues are counted then too.
async fn count_players(servers: &Servers) {
    let (mut counted, mut meters) = (unix_seconds(), VersionMeters::new(servers.version()));
    loop {
        let into_second = UNIX_EPOCH.elapsed().unwrap_or_default().subsec_nanos();
        sleep(Duration::from_secs(1) - Duration::from_nanos(into_second.into())).await;
        let now = unix_seconds();
        let players = servers.all().iter().map(|server| server.player_count()).sum();
        for second in counted.max(now.saturating_sub(MAX_MISSED_SECONDS)) + 1..=now {
            servers.facilities.recent.add(&pb::Sample { second, players, ..Default::default() });
        }
        counted = counted.max(now);
        meters.record(servers.version(), players, servers.facilities.script_errors());
        servers.facilities.queues.lock().publish(Instant::now());
    }
}
