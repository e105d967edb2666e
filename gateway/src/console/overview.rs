//! Asks every node how it is doing, and puts the answers together as the console's page wants them.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use outrigger_proto::{self as pb, list_versions_response::Version};
use serde_json::{Value, json};

use super::Console;
use super::clock::correct_clock;
use crate::{admin, server_json};

const MAX_PLAYERS: usize = 100;
const MAX_ERRORS: usize = 200;
const CHART_SECONDS: u64 = 300;
/// By then even a server with one tick a second has handed a second in.
const SETTLING_SECONDS: u64 = 2;

pub async fn gather(console: &Console, since: u64, search: String) -> Value {
    let now = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
    let since = since.max(now.saturating_sub(CHART_SECONDS));
    let request = pb::OverviewRequest {
        since: since.saturating_sub(60),
        search,
        max_players: MAX_PLAYERS as u32,
    };
    let mut nodes = console.router.overviews(request).await;
    nodes.iter_mut().flat_map(|(_, it)| it).for_each(|overview| correct_clock(overview, now));
    let answering = nodes.iter().filter(|(_, it)| it.is_some()).map(|(it, _)| it.node_id.clone());
    let (departed, has_redis) = console
        .departed
        .all_but(&*console.router.members.directory, answering.collect(), now)
        .await;
    let live = || nodes.iter().flat_map(|(_, it)| it);
    let all = || live().chain(departed.iter().map(|it| &**it));

    let mut players = Vec::from_iter(live().flat_map(|it| &it.players));
    players.sort_by_key(|it| (Reverse(it.since), &it.id));
    let samples = timeline(all().flat_map(|it| &it.samples), since..=now - SETTLING_SECONDS);
    json!({
        "name": console.fleet,
        "now": now,
        "hasRedis": has_redis,
        "nodes": Vec::from_iter(nodes.iter().map(|(report, answer)| node(report, answer.as_ref()))),
        "versions": Vec::from_iter(admin::versions(&nodes).iter().map(version_json)),
        "samples": Vec::from_iter(samples.iter().map(sample)),
        "players": Vec::from_iter(players.into_iter().take(MAX_PLAYERS).map(player)),
        "matches": live().map(|it| it.matches).sum::<u32>(),
        "errors": Vec::from_iter(fair_share(all()).into_iter().map(error)),
    })
}

/// Adds up the nodes for each second, from the first that any has. One that none has is empty.
fn timeline<'a>(
    samples: impl Iterator<Item = &'a pb::Sample>,
    seconds: std::ops::RangeInclusive<u64>,
) -> Vec<pb::Sample> {
    let mut sums = BTreeMap::<u64, pb::Sample>::new();
    samples.for_each(|it| sums.entry(it.second).or_default().add(it));
    let first = sums.keys().next().copied().unwrap_or(*seconds.end());
    let known = seconds.filter(|second| *second >= first);
    known
        .map(|second| sums.remove(&second).unwrap_or(pb::Sample { second, ..Default::default() }))
        .collect()
}

/// Takes the nodes' latest errors in turn, so that no node's push out another's. They are then ordered
/// by when each was first raised, which a repeat does not change. Each comes with its game's version.
fn fair_share<'a>(
    nodes: impl Iterator<Item = &'a pb::NodeOverview>,
) -> Vec<(&'a pb::ScriptError, &'a str)> {
    let of =
        |node: &'a pb::NodeOverview| node.errors.iter().rev().map(|it| (it, &*node.game_version));
    let mut errors = Vec::from_iter(nodes.flat_map(|node| of(node).enumerate()));
    errors.sort_by_key(|(turn, (error, _))| (*turn, Reverse(error.at)));
    let mut errors = Vec::from_iter(errors.into_iter().take(MAX_ERRORS).map(|(_, error)| error));
    errors.sort_by_key(|(it, _)| (Reverse(it.first_at), &it.server_id, &it.text));
    errors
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
        "spareServers": report.spare_servers,
        "answers": overview.is_some(),
        "servers": Vec::from_iter(report.servers.iter().map(server)),
    })
}

fn sample(it: &pb::Sample) -> Value {
    json!({
        "second": it.second,
        "players": it.players,
        "meanTickMs": (it.ticks > 0).then(|| it.mean_tick_ms()),
        "slowestTickMs": (it.ticks > 0).then_some(it.slowest_tick_ms),
        "sent": it.bytes_sent,
        "received": it.bytes_received,
    })
}

fn player(it: &pb::PlayerInfo) -> Value {
    json!({ "id": it.id, "name": it.name, "serverId": it.server_id, "since": it.since })
}

/// A version as the page and `fleet versions --json` get it.
pub fn version_json(it: &Version) -> Value {
    json!({
        "version": it.version,
        "nodes": it.nodes,
        "drainingNodes": it.draining_nodes,
        "players": it.players,
        "scriptErrors": it.script_errors,
        "canary": it.canary,
    })
}

fn error((it, version): (&pb::ScriptError, &str)) -> Value {
    json!({ "at": it.at, "version": version, "serverId": it.server_id, "text": it.text, "count": it.count })
}

#[test]
fn a_noisy_node_leaves_room_for_a_quiet_ones_errors() {
    let node = |id: &str, times: std::ops::Range<u64>| pb::NodeOverview {
        errors: times
            .map(|at| pb::ScriptError { server_id: id.into(), at, ..Default::default() })
            .collect(),
        ..Default::default()
    };
    let nodes = [node("quiet", 1..3), node("noisy", 100..900)];
    let shown = fair_share(nodes.iter());
    assert_eq!(
        (shown.len(), shown.iter().filter(|it| it.0.server_id == "quiet").count()),
        (MAX_ERRORS, 2)
    );
}

#[test]
fn a_node_with_a_slow_clock_is_counted_in_the_right_second() {
    let samples = vec![pb::Sample { second: 68, players: 3, ..Default::default() }];
    let mut node = pb::NodeOverview { now: 70, samples, ..Default::default() };
    correct_clock(&mut node, 100);
    let players =
        timeline(node.samples.iter(), 90..=99).into_iter().map(|it| (it.second, it.players));
    assert_eq!(Vec::from_iter(players), [(98, 3), (99, 0)]);
}
