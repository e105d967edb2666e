//! Chooses where to ask for seats. The view may be stale, so a choice is only ever a guess, and the
//! node decides.

use std::cmp::Reverse;
use std::collections::HashSet;

use outrigger_proto::{self as pb, NodeId, ServerId, server_info::State};
use serde_json::{Map, Value};
use tonic::Status;

use crate::versions::Fit;
use crate::view::{Known, Target, View};

/// In a larger fleet, a search that has found seats looks at no more nodes than this. That keeps a join's
/// cost level, and gateways from all wanting the same seat.
const ENOUGH_NODES: usize = 32;

#[derive(Clone, Debug, Default)]
pub struct Want {
    pub place: String,
    pub seats: u32,
    /// Only servers whose info has these values will do, so none is opened.
    pub filter: Map<String, Value>,
    pub avoid_server: ServerId,
    /// The version of the game to prefer, or empty for any that is not a canary.
    pub version: String,
    /// Only servers that are open and have the seats will do.
    pub only_open: bool,
    /// Whether to prefer the node that started last, among those that would stay within their share.
    pub newest_first: bool,
}

/// Kinds of guess, best first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Prospect {
    HasSeats,
    /// It will have seats once its scripts have started.
    Starting,
    CanOpen,
    /// It looks full, but somebody may have left.
    LooksFull,
}

/// Fails unless some node that takes players has the place.
pub fn check_place(view: &View, place: &str, must_be_public: bool) -> Result<(), Status> {
    let staying = || view.nodes().filter(|known| !known.report.draining);
    let settings = || staying().filter_map(|known| settings_of(known, place));
    if staying().next().is_none() {
        Err(Status::unavailable("no node is taking players"))
    } else if settings().next().is_none() {
        Err(Status::not_found(format!("there is no place {place:?}")))
    } else if must_be_public && !settings().any(|settings| settings.public) {
        Err(Status::permission_denied(format!("the place {place:?} is private")))
    } else {
        Ok(())
    }
}

/// Whether some node that takes players does not offer the place to them.
pub fn is_lacking(view: &View, place: &str) -> bool {
    view.nodes().any(|it| !it.report.draining && settings_of(it, place).is_none_or(|it| !it.public))
}

/// The best target that has not been tried.
pub fn choose(view: &mut View, want: &Want, tried: &HashSet<Target>) -> Option<(Target, Prospect)> {
    let (mut best, share) = (None, want.newest_first.then(|| share(view)));
    let mut next_cursor = None;
    let staying = view.nodes_from_cursor().filter(|(_, known)| !known.report.draining);
    for (count, (node_id, known)) in staying.enumerate() {
        if count >= ENOUGH_NODES
            && let Some(((false, _, Fit::Wanted, None, Prospect::HasSeats, _), target)) = &best
        {
            // Seats that took long to find are where the next search begins.
            next_cursor =
                Some(if count > ENOUGH_NODES { Target::node(target) } else { node_id.clone() });
            break;
        }
        let Some(settings) = settings_of(known, &want.place).filter(|it| it.public) else {
            continue;
        };
        let age = share.map(|share| match load(known) {
            load if load + i64::from(want.seats) <= share => (0, Reverse(known.report.started)),
            load => (load, Reverse(0)),
        });
        let fit = view.versions().fit(&known.report.game_version, &want.version);
        let mut consider = |prospect, cost: i64, target: &dyn Fn() -> Option<Target>| {
            let rank = (known.suspect, prospect == Prospect::LooksFull, fit, age, prospect, cost);
            let will_do = prospect == Prospect::HasSeats || !want.only_open;
            if will_do
                && best.as_ref().is_none_or(|(best, _)| rank < *best)
                && let Some(target) = target().filter(|it| !tried.contains(it))
            {
                best = Some((rank, target));
            }
        };
        for server in &known.report.servers {
            let taken = i64::from(server.players) + i64::from(server.reserved);
            // Its text is read only if its numbers are the best so far.
            let target = || will_do(server, want).then(|| Target::Server(server.id()));
            let fits = taken + i64::from(want.seats) <= i64::from(server.max_players);
            let cost = if settings.spread { taken } else { -taken };
            match server.state() {
                State::Open if fits => consider(Prospect::HasSeats, cost, &target),
                // A node whose game has not been seen to start has no spare servers.
                State::Starting if fits && known.report.spare_servers > 0 => {
                    consider(Prospect::Starting, cost, &target);
                }
                _ if !want.filter.is_empty() => consider(Prospect::LooksFull, taken, &target),
                _ => {}
            }
        }
        if want.filter.is_empty() {
            let prospect = if known.report.spare_servers > 0 {
                Prospect::CanOpen
            } else {
                Prospect::LooksFull
            };
            consider(prospect, load(known), &|| Some(Target::Node(known.report.id())));
        }
    }
    view.cursor = next_cursor.unwrap_or_default();
    best.map(|((.., prospect, _), target)| (target, prospect))
}

/// The nodes that could open a server of `place`: those of `version` first, and then the least loaded.
pub fn hosts(view: &View, place: &str, version: &str) -> Vec<NodeId> {
    let mut nodes: Vec<_> =
        view.nodes().filter(|it| !it.report.draining && settings_of(it, place).is_some()).collect();
    nodes.sort_by_cached_key(|known| {
        let fit = view.versions().fit(&known.report.game_version, version);
        (known.suspect, known.report.spare_servers == 0, fit, load(known))
    });
    nodes.into_iter().map(|known| known.report.id()).collect()
}

fn settings_of<'a>(known: &'a Known, place: &str) -> Option<&'a pb::PlaceInfo> {
    known.report.places.iter().find(|it| it.name == place)
}

/// Each server counts as one more player, since it ticks even when it is empty.
fn load(known: &Known) -> i64 {
    let servers =
        known.report.servers.iter().map(|it| 1 + i64::from(it.players) + i64::from(it.reserved));
    servers.sum::<i64>() + i64::from(known.expected)
}

/// How much load a drain may bring a node to. With no such bound, an update that replaces every node
/// at once would move the whole fleet's players to one.
fn share(view: &View) -> i64 {
    const SMALL_LOAD: i64 = 50;
    let staying = view.nodes().filter(|known| !known.report.draining).count().max(1) as i64;
    let mean = view.nodes().map(load).sum::<i64>() / staying;
    let heaviest_leaving = view.nodes().filter(|known| known.report.draining).map(load).max();
    mean.max(heaviest_leaving.unwrap_or(0)).max(SMALL_LOAD)
}

fn will_do(server: &pb::ServerInfo, want: &Want) -> bool {
    let matches_filter = || {
        let info: Value = serde_json::from_str(&server.info_json).unwrap_or_default();
        let same =
            |a: &Value, b: &Value| a == b || a.as_f64().is_some_and(|a| Some(a) == b.as_f64());
        want.filter.iter().all(|(key, value)| same(&info[key], value))
    };
    server.place == want.place
        && matches!(server.state(), State::Open | State::Starting)
        && !server.private
        && server.server_id != want.avoid_server.as_str()
        && (want.filter.is_empty() || matches_filter())
}

#[cfg(test)]
mod tests {
    use std::time::Instant;

    use super::*;

    /// Nodes `a`, `b` and so on, started in that order, with the players on each server of ten seats.
    fn view(spread: bool, nodes: &[&[u32]]) -> View {
        let mut view = View::default();
        for (node_id, servers) in ('a'..='z').chain('α'..).zip(nodes) {
            let server = |(number, &players): (usize, &u32)| pb::ServerInfo {
                server_id: format!("{node_id}-{number}"),
                place: "main".into(),
                players,
                max_players: 10,
                state: State::Open.into(),
                info_json: format!(r#"{{"level":{number}}}"#),
                ..Default::default()
            };
            let report = pb::NodeReport {
                node_id: node_id.into(),
                started: node_id.into(),
                spare_servers: 3 - servers.len() as u32,
                places: vec![pb::PlaceInfo { name: "main".into(), public: true, spread }],
                servers: servers.iter().enumerate().map(server).collect(),
                ..Default::default()
            };
            view.learn(report, Instant::now());
        }
        view
    }

    fn order(view: &View, want: Want) -> String {
        let view = &mut view.clone();
        let (mut tried, want) =
            (HashSet::new(), Want { place: "main".into(), seats: want.seats.max(1), ..want });
        let next = || {
            let (target, _) = choose(view, &want, &tried)?;
            tried.insert(target.clone());
            Some(match target {
                Target::Server(id) => id.to_string(),
                Target::Node(id) => id.to_string(),
            })
        };
        Vec::from_iter(std::iter::from_fn(next)).join(" ")
    }

    const FLEET: [&[u32]; 3] = [&[10, 10, 10], &[3, 9], &[5]];

    #[test]
    fn pack_fills_servers_and_then_opens_one_on_the_least_loaded_node() {
        assert_eq!(order(&view(false, &FLEET), Want::default()), "b-1 c-0 b-0 c b a");
    }

    #[test]
    fn spread_evens_servers_out() {
        assert_eq!(order(&view(true, &FLEET), Want::default()), "b-0 c-0 b-1 c b a");
    }

    #[test]
    fn a_party_goes_where_it_fits_and_not_where_it_is() {
        let want = Want { seats: 2, avoid_server: ServerId::new("c-0"), ..Want::default() };
        assert_eq!(order(&view(false, &FLEET), want), "b-0 c b a");
    }

    #[test]
    fn a_drain_prefers_the_node_that_started_last() {
        assert_eq!(
            order(&view(false, &FLEET), Want { newest_first: true, ..Want::default() }),
            "c-0 c b-1 b-0 b a"
        );
    }

    #[test]
    fn a_drain_gives_the_newest_node_no_more_than_its_share() {
        let mut view = view(false, &[&[], &[], &[]]);
        let first = |view: &View| order(view, Want { newest_first: true, ..Want::default() });
        view.expect(&Target::Node(NodeId::new("c")), 49);
        assert_eq!(first(&view), "c b a");
        view.expect(&Target::Node(NodeId::new("c")), 1);
        assert_eq!(first(&view), "b a c");
    }

    #[test]
    fn the_wanted_version_comes_first_while_it_has_room_and_another_canary_last() {
        let mut view = view(false, &[&[10, 10, 10], &[3], &[5], &[9]]);
        let versions = [("1", None), ("1", None), ("2", None), ("3", Some(5.0))];
        for (known, (version, canary)) in view.clone().nodes().zip(versions) {
            let (game_version, old) = (version.into(), known.report.clone());
            view.learn(pb::NodeReport { sequence: 1, game_version, canary, ..old }, Instant::now());
        }
        let wanting = |version: &str| Want { version: version.into(), ..Want::default() };
        assert_eq!(order(&view, wanting("1")), "b-0 b c-0 c d-0 d a");
        assert_eq!(order(&view, wanting("3")), "d-0 d c-0 b-0 b c a");
        assert_eq!(order(&view, wanting("gone")), "c-0 b-0 b c d-0 d a");
        assert_eq!(order(&view, Want { newest_first: true, ..wanting("") }), "c-0 c b-0 b d-0 d a");
        let opens =
            |version| String::from_iter(hosts(&view, "main", version).iter().map(NodeId::as_str));
        assert_eq!([opens("2"), opens("3"), opens("")], ["cbda", "dbca", "bcda"]);
    }

    #[test]
    fn a_filter_opens_no_server() {
        let filter = serde_json::from_str(r#"{"level":1.0}"#).unwrap();
        assert_eq!(order(&view(false, &FLEET), Want { filter, ..Want::default() }), "b-1 a-1");
    }

    #[test]
    fn a_sick_server_is_passed_over_and_a_starting_one_comes_after_those_that_are_open() {
        let mut view = view(false, &FLEET);
        for (id, state) in [("b-1", State::Unhealthy), ("c-0", State::Starting)] {
            let server = view.servers("").into_iter().find(|it| it.server_id == id).unwrap();
            view.update(pb::ServerInfo { state: state.into(), ..server });
        }
        assert_eq!(order(&view, Want::default()), "b-0 c-0 c b a");
        assert_eq!(order(&view, Want { only_open: true, ..Want::default() }), "b-0");
        let filter = serde_json::from_str(r#"{"level":1}"#).unwrap();
        assert_eq!(order(&view, Want { filter, ..Want::default() }), "a-1");
    }

    #[test]
    fn a_large_fleet_is_searched_a_part_at_a_time_and_its_last_seat_is_still_found() {
        let want = Want { place: "main".into(), seats: 1, ..Want::default() };
        let next = |view: &mut View| choose(view, &want, &HashSet::new()).unwrap().0;
        let mut roomy = view(false, &[&[5][..]; 100]);
        assert_eq!(HashSet::from([(); 3].map(|()| next(&mut roomy))).len(), 3);

        let mut nodes = [&[10][..]; 100];
        nodes[70] = &[9];
        let mut full = view(false, &nodes);
        let with_seat = Target::Server(full.servers("")[70].id());
        (0..3).for_each(|_| assert_eq!(next(&mut full), with_seat));
    }

    #[test]
    fn a_node_that_did_not_answer_comes_last() {
        let mut view = view(false, &FLEET);
        view.suspect(&NodeId::new("b"));
        assert_eq!(order(&view, Want::default()), "c-0 c a b-1 b-0 b");
    }
}
