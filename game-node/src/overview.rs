//! What a node tells the console.

use outrigger_proto as pb;

use crate::recent::unix_seconds;
use crate::servers::Servers;

pub fn overview(servers: &Servers, request: &pb::OverviewRequest) -> pb::NodeOverview {
    let (all, recent, search) =
        (servers.all(), &servers.facilities.recent, request.search.trim().to_lowercase());
    let mut players: Vec<_> = all.iter().flat_map(|server| server.players()).collect();
    players
        .retain(|it| [&it.name, &it.id].iter().any(|text| text.to_lowercase().contains(&search)));
    players.sort_by(|a, b| (b.since, &a.id).cmp(&(a.since, &b.id)));
    let matches = players.len() as u32;
    players.truncate(request.max_players as usize);
    pb::NodeOverview {
        samples: recent.samples(request.since),
        tick_ms: all
            .iter()
            .map(|it| (it.listing.id.to_string(), it.traffic.mean_tick_ms()))
            .collect(),
        errors: recent.errors(),
        players,
        matches,
        now: unix_seconds(),
        game_version: servers.version(),
        script_errors: servers.facilities.script_errors(),
    }
}
