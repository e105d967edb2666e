//! Asks every node how it is doing, and puts the answers together as the console's page wants them.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use outrigger_proto as pb;
use serde_json::{Value, json};

use super::Console;
use crate::server_json;
use outrigger_proto::node_client::NodeClient;

const MAX_PLAYERS: usize = 100;
const MAX_ERRORS: usize = 50;
const MAX_LAG_SECONDS: u64 = 3;

pub async fn gather(console: &Console, since: u64, search: String) -> Value {
    let request = pb::OverviewRequest { since, search, max_players: MAX_PLAYERS as u32 };
    let mut reports: Vec<_> =
        console.router.view.lock().nodes().map(|it| it.report.clone()).collect();
    reports.retain(|report| !(report.draining && report.servers.is_empty()));
    reports.sort_by_key(|report| report.started);
    let answers = reports.iter().map(|report| {
        let request = request.clone();
        let ask = |mut node: NodeClient<_>| async move { node.overview(request).await };
        async move { console.router.call(&report.id(), ask).await }
    });
    let answers: Vec<_> =
        futures_util::future::join_all(answers).await.into_iter().map(Result::ok).collect();
    let overviews = || answers.iter().flatten();

    let mut samples = BTreeMap::<u64, pb::Sample>::new();
    overviews()
        .flat_map(|it| &it.samples)
        .for_each(|it| samples.entry(it.second).or_default().add(it));
    let whole =
        last_whole(overviews().filter_map(|it| it.samples.last()).map(|it| it.second).collect());
    samples.retain(|second, _| Some(*second) <= whole);
    let mut players: Vec<_> = overviews().flat_map(|it| &it.players).collect();
    players.sort_by_key(|it| (Reverse(it.since), &it.id));
    let mut errors: Vec<_> = overviews().flat_map(|it| &it.errors).collect();
    errors.sort_by_key(|it| (Reverse(it.at), &it.text));
    json!({
        "name": console.fleet,
        "nodes": Vec::from_iter(reports.iter().zip(&answers).map(|(report, answer)| node(report, answer.as_ref()))),
        "samples": Vec::from_iter(samples.values().map(sample)),
        "players": Vec::from_iter(players.into_iter().take(MAX_PLAYERS).map(player)),
        "matches": overviews().map(|it| it.matches).sum::<u32>(),
        "errors": Vec::from_iter(errors.into_iter().take(MAX_ERRORS).map(error)),
    })
}

/// A second that only some nodes have finished would show as a dip. A node that has stalled is not
/// waited for.
fn last_whole(latest: Vec<u64>) -> Option<u64> {
    let newest = *latest.iter().max()?;
    latest.into_iter().filter(|second| newest - second <= MAX_LAG_SECONDS).min()
}

fn node(report: &pb::NodeReport, overview: Option<&pb::NodeOverview>) -> Value {
    let server = |server: &pb::ServerInfo| {
        let mut described = server_json(server);
        described["tickMs"] = json!(overview.and_then(|it| it.tick_ms.get(&server.server_id)));
        described
    };
    json!({
        "nodeId": report.node_id,
        "version": report.game_version,
        "started": report.started / 1_000_000,
        "draining": report.draining,
        "answers": overview.is_some(),
        "servers": Vec::from_iter(report.servers.iter().map(server)),
    })
}

fn sample(it: &pb::Sample) -> Value {
    json!({
        "second": it.second,
        "players": it.players,
        "meanTickMs": it.mean_tick_ms(),
        "slowestTickMs": it.slowest_tick_ms,
        "sent": it.bytes_sent,
        "received": it.bytes_received,
    })
}

fn player(it: &pb::PlayerInfo) -> Value {
    json!({ "id": it.id, "name": it.name, "serverId": it.server_id, "since": it.since })
}

fn error(it: &pb::ScriptError) -> Value {
    json!({ "at": it.at, "serverId": it.server_id, "text": it.text, "count": it.count })
}

#[test]
fn charts_wait_for_a_slow_node_and_not_for_a_stalled_one() {
    assert_eq!([last_whole(vec![100, 99]), last_whole(vec![100, 40])], [Some(99), Some(100)]);
}
