//! Versions of a game side by side: canaries, and what stays within a version.

use futures_util::future::join_all;
use outrigger_proto::{self as pb, goodbye::Reason};
use outrigger_transport::Protocol;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::harness::*;

/// The office, with a service that no other version has.
fn version(name: &str) -> TempDir {
    let paths = ["game.toml", "server/main.luau", "services/till.luau"];
    let texts = paths.map(|path| std::fs::read_to_string(format!("{OFFICE}/{path}")).unwrap());
    let mut files = Vec::from_iter(paths.into_iter().zip(texts.iter().map(String::as_str)));
    let service = format!("services/{name}.luau");
    files.push((&service, "return { version = function() return game.version end }"));
    folder_with(&files)
}

async fn operate(fleet: &Fleet, words: &str) -> Result<Value, String> {
    let printed =
        run_as(SECRET, &format!("fleet --json --admin {} {words}", fleet.gateways[0].admin)).await;
    printed.map(|it| serde_json::from_str(&it).unwrap())
}

/// The index of each bot's node.
fn nodes_of(fleet: &Fleet, bots: &[Bot]) -> Vec<usize> {
    let index = |bot: &Bot| {
        let node = node_of(bot.seen().servers.last().unwrap());
        fleet.nodes.iter().position(|it| it.node_id() == node).unwrap()
    };
    bots.iter().map(index).collect()
}

async fn until_drained(fleet: &mut Fleet, node: usize, bots: &[Bot]) {
    assert_eq!(fleet.nodes[node].process.exit_code().await, 0);
    until("everybody to arrive", async || !nodes_of(fleet, bots).contains(&node)).await;
    for seen in bots.iter().map(Bot::seen) {
        let reasons =
            Vec::from_iter(seen.left.iter().map(|it| it.as_ref().map(pb::Goodbye::reason)));
        assert!(
            seen.ended.is_none() && reasons.iter().all(|it| *it == Some(Reason::Transferred)),
            "{reasons:?}"
        );
    }
}

#[tokio::test]
async fn a_canary_gets_its_share_and_is_withdrawn_or_promoted_with_nobody_dropped() {
    let (database, mut fleet, game) =
        (Database::sqlite().await, Fleet::start(&[]).await, version("next"));
    let (store, next) = (database.flag(), game.path().to_str().unwrap());
    fleet.add_node_of(OFFICE, &store).await;
    fleet.add_node_of(OFFICE, &store).await;
    fleet.add_node_of(next, &format!("{store} --canary 25%")).await;
    let with_data =
        |id: String| pb::JoinRequest { data_json: r#"{"build": 2}"#.into(), ..login(&id) };
    let bots = join_all((0..40).map(|n| fleet.bot(with_data(format!("p{n}"))))).await;
    let in_canary =
        |fleet: &Fleet| Vec::from_iter(nodes_of(fleet, &bots).into_iter().map(|it| it == 2));
    let chosen = in_canary(&fleet);
    let count = chosen.iter().filter(|it| **it).count();
    assert!((3..=18).contains(&count), "{count} of 40");

    let backend = Backend::new(&fleet.gateways[0], SECRET);
    let player = |is_in| {
        format!("POST /v1/players/p{}/requests", chosen.iter().position(|it| *it == is_in).unwrap())
    };
    backend.fails(&format!("{}/fail", player(true)), "", 422, "no such luck").await;
    let listed = eventually("the figures", async || {
        let is_whole = |it: &Value| {
            it[0]["players"] == 40 - count
                && it[1]["players"] == count
                && it[1]["scriptErrors"] == 1
        };
        operate(&fleet, "versions").await.ok().filter(is_whole)
    })
    .await;
    let [old, new] = [0, 1].map(|index| listed[index]["version"].as_str().unwrap());
    assert_eq!(
        [&listed[0]["canary"], &listed[0]["nodes"], &listed[1]["canary"]],
        [&Value::Null, &json!(2), &json!(25.0)]
    );
    for (name, value) in [("players", count as f64), ("script_errors_total", 1.0)] {
        let series = format!("outrigger_version_{name}{{version=\"{new}\"}}");
        until(&series, async || fleet.nodes[2].metric(&series).await == value).await;
    }

    for (is_in, version) in [(false, old), (true, new)] {
        for _ in 0..4 {
            let opened = backend.ask(&format!("{}/reserve", player(is_in)), "").await;
            let is_on_canary = node_of(opened[1].as_str().unwrap()) == fleet.nodes[2].node_id();
            assert_eq!((opened[0].as_str().unwrap(), is_on_canary), (version, is_in));
        }
        backend.ask(&format!("{}/transfer", player(is_in)), "").await;
        assert_eq!(
            backend.ask(&format!("{}/echo", player(is_in)), "").await[3],
            json!({ "build": 2 })
        );
    }
    assert_eq!(in_canary(&fleet), chosen);
    // The canary runs only those services' keys that the old version cannot.
    for key in 0..20 {
        assert_eq!(backend.ask(&format!("POST /v1/services/till/{key}/version"), "").await[0], old);
    }
    backend.fails("POST /v1/services/next/a/version", "", 404, "no service").await;
    assert_eq!(backend.ask(&format!("{}/version%20of", player(true)), r#""next""#).await[0], new);

    fleet.nodes[0].process.signal("TERM");
    until_drained(&mut fleet, 0, &bots).await;
    assert_eq!(in_canary(&fleet), chosen);
    assert!(operate(&fleet, "withdraw nonsense").await.unwrap_err().contains("no node runs"));
    operate(&fleet, &format!("withdraw {}", &new[..6])).await.unwrap();
    until_drained(&mut fleet, 2, &bots).await;
    assert!(
        operate(&fleet, &format!("withdraw {old}"))
            .await
            .unwrap_err()
            .contains("no node that takes players")
    );

    fleet.add_node_of(next, &format!("{store} --canary 0 --max-servers 1")).await;
    assert!(
        operate(&fleet, &format!("promote {new}")).await.unwrap_err().contains("too little room")
    );
    fleet.add_node_of(next, &format!("{store} --canary 0")).await;
    assert_eq!(nodes_of(&fleet, &[fleet.bot(login("before")).await]), [1]);
    let draining = json!({ "draining": [fleet.nodes[1].node_id()] });
    assert_eq!(operate(&fleet, &format!("promote {new}")).await.unwrap(), draining);
    until_drained(&mut fleet, 1, &bots).await;
    assert!(nodes_of(&fleet, &[fleet.bot(login("after")).await])[0] > 2);

    // It is no canary from now on, beside whatever version comes next.
    fleet.add_node_of(OFFICE, &store).await;
    let listed = operate(&fleet, "versions").await.unwrap();
    assert!(listed.as_array().unwrap().iter().all(|it| it["canary"].is_null()), "{listed}");
}

#[tokio::test]
async fn a_game_turns_an_old_client_away_by_its_join_data() {
    let mut fleet = Fleet::start(&[]).await;
    fleet.add_node_of(OFFICE, "").await;
    let with = |json: String| pb::JoinRequest { data_json: json, ..login("ann") };
    for protocol in [Protocol::WebSocket, Protocol::Grpc] {
        let large = format!("\"{}\"", "x".repeat(1024));
        for (json, why) in
            [(r#"{"build": 1}"#, "build 1 is too old"), (&large, "1 KB"), ("{", "the join's data")]
        {
            let ending =
                Bot::start(&[&fleet.gateways[0].url], with(json.into()), protocol).ending().await;
            assert!(ending.to_string().contains(why), "{ending}");
        }
    }
}
