//! What a studio has to find out why: the log's lines, slow ticks, profiles and the list of players.

use serde_json::{Value, json};

use super::harness::*;

async fn ask(fleet: &Fleet, words: &str) -> String {
    let (process, code) =
        Process::run(&mut outrigger(&format!("fleet --admin {} {words}", fleet.gateways[0].admin)))
            .await;
    assert_eq!(code, 0, "{}", process.stderr());
    process.stdout()
}

#[tokio::test]
async fn a_slow_handler_is_named_in_the_log_and_in_a_profile() {
    let script = "local function grind()
            local began = os.clock()
            repeat local _ = 1 until os.clock() - began > 0.2
        end
        game.stepped:connect(function() end)
        game.stepped:connect(function()
            grind()
        end)";
    let (mut fleet, game) = (Fleet::start(&[]).await, folder_with(&[("server/main.luau", script)]));
    fleet.add_node_of(&game.path().display().to_string(), "").await;
    let (node, server) = (&fleet.nodes[0], fleet.nodes[0].server().await);
    let warning = node
        .process
        .line("in the handler at server/main.luau:6, mostly at server/main.luau:3 (grind)")
        .await;
    assert!(
        warning.contains(&format!(" WARN main [{server}] ")) && warning.contains("slow tick"),
        "{warning}"
    );

    let profile: Value =
        serde_json::from_str(&ask(&fleet, &format!("--json profile {server} --for 1s")).await)
            .unwrap();
    assert_eq!(
        [&profile["handlers"][0]["location"], &profile["lines"][0]["location"]],
        ["server/main.luau:6", "server/main.luau:3 (grind)"]
    );
    assert!(profile["scriptsMs"].as_f64() > profile["engineMs"].as_f64(), "{profile}");
    assert!(
        ask(&fleet, &format!("profile {server} --for 1s"))
            .await
            .contains("%  server/main.luau:3 (grind)")
    );
    assert!(node.metric("outrigger_tick_seconds_count{place=\"main\"}").await > 0.0);
}

#[tokio::test]
async fn one_search_follows_a_player_across_the_fleet() {
    let mut fleet = Fleet::start(&["--log-format json"]).await;
    let ann = fleet.bot(login("ann")).await;
    let _bob = fleet.bot(login("bob")).await;
    fleet.add_node("--log-format json").await;
    let [old, new] = [fleet.nodes[0].server().await, fleet.nodes[1].server().await];
    let listed: Value = serde_json::from_str(&ask(&fleet, "--json players AN").await).unwrap();
    assert_eq!(
        (listed.as_array().unwrap().len(), &listed[0]["playerId"], &listed[0]["serverId"]),
        (1, &json!("ann"), &json!(old))
    );
    assert_eq!(
        Vec::from_iter(ask(&fleet, "players").await.lines().map(|it| &it[..4])),
        ["PLAY", "ann ", "bob "]
    );

    fleet.nodes[0].process.signal("TERM");
    ann.server(1).await;
    until("ann to be found", async || fleet.gateways[0].find("ann").await == new).await;
    ask(&fleet, "kick ann rude").await;
    fleet.nodes[1].process.line("\"rude\"").await;
    let log = String::from_iter(fleet.nodes.iter().map(|node| node.process.stderr() + "\n"));
    let lines = log
        .lines()
        .flat_map(serde_json::from_str::<Value>)
        .filter(|it| it["fields"]["player"] == "ann");
    let story = lines.map(|it| {
        assert!(it["timestamp"].is_string() && it["place"] == "main");
        json!([it["server"], it["message"], it["fields"]["reason"], it["fields"]["to"]])
    });
    assert_eq!(
        Value::from_iter(story),
        json!([
            [old, "a player has arrived", null, null],
            [old, "a player is being transferred", "drain", new],
            [old, "a player has left", "transferred", new],
            [new, "a player has arrived", null, null],
            [new, "a player has left", "kicked", null],
        ])
    );
}

#[tokio::test]
async fn a_printed_line_has_its_time_server_place_fields_and_tables() {
    let script = r#"print("bag", { 1, gems = { red = "नमस्ते" } }, setmetatable({}, { __tostring = function() return "own" end }))
        game.players.joined:connect(function(player) game:log("bought", { player = player, price = 1.5, server = "fake\n", items = { "a" } }) end)"#;
    let game = folder_with(&[("server/main.luau", script)]);
    let dev = async |format| {
        Part::start(
            outrigger(&format!("dev --solo --bots 1 --log-format {format}")).arg(game.path()),
        )
        .await
    };
    let (text, json) = (dev("text").await, dev("json").await);
    let node = async |part: &Part| part.process.line("a node has started").await;
    let (line, started) = (text.process.line("bag").await, node(&text).await);
    let server = format!("{}-1", started.split('"').nth(1).unwrap());
    let (time, rest) = line.split_once(' ').unwrap();
    assert!(humantime::parse_rfc3339(time).is_ok());
    assert_eq!(rest, format!(r#"main [{server}] bag {{ 1, gems = {{ red = "नमस्ते" }} }} own"#));
    assert!(
        text.process
            .line("bought")
            .await
            .ends_with(r#"bought items="{ \"a\" }" player="bot-1" price=1.5 server="fake\n""#)
    );
    let line: Value = serde_json::from_str(&json.process.line("bought").await).unwrap();
    let started: Value = serde_json::from_str(&node(&json).await).unwrap();
    assert!(humantime::parse_rfc3339(line["timestamp"].as_str().unwrap()).is_ok());
    assert_eq!(
        [&line["server"], &line["place"], &line["fields"]["price"]],
        [&json!(format!("{}-1", started["node"].as_str().unwrap())), &json!("main"), &json!(1.5)]
    );
}
