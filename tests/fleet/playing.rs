//! The main job: a player joins through a gateway, plays on a node, and hears another node's players.

use std::process::Command;

use outrigger_transport::Protocol;
use outrigger_tree::Value;

use super::harness::*;

async fn dev(game: &str, bots: usize) -> Process {
    Process::start(&mut outrigger(&format!(
        "dev examples/{game} --bots {bots} --listen 0 --admin 0"
    )))
}

async fn stop_cleanly(mut process: Process) {
    process.signal("INT");
    assert_eq!(process.exit_code().await, 0);
    assert!(!process.stderr().contains("ERROR"), "{}", process.stderr());
}

/// The server of a line that a script printed.
fn source(line: &str) -> &str {
    line.split(['[', ']']).nth(1).unwrap()
}

#[tokio::test]
async fn under_dev_bots_on_two_servers_hear_each_other() {
    let dev = dev("arena", 4).await;
    let (first, second) = (dev.line("bot-1 joined").await, dev.line("bot-2 joined").await);
    assert_ne!(source(&first), source(&second));
    dev.line(&format!("[bot-1] bot-2 on server {}: hello!", source(&second))).await;
    dev.line(&format!("[bot-2] bot-3 on server {}: hello!", source(&first))).await;
    dev.line("my score is").await;
    dev.line("bot-4 joined").await;
    let output = dev.stdout();
    let order = output.lines().filter_map(|line| line.strip_suffix(" joined")?.rsplit(' ').next());
    assert_eq!(Vec::from_iter(order), ["bot-1", "bot-2", "bot-3", "bot-4"]);
    stop_cleanly(dev).await;
}

#[tokio::test]
async fn the_raceway_example_filters_chat_and_vetoes_a_race() {
    let dev = dev("raceway", 4).await;
    for line in [
        "[bot-1] <bot-3> good luck, all",
        "[bot-1] ! links are not allowed",
        "being swept",
        " wins",
    ] {
        dev.line(line).await;
    }
    assert!(!dev.stdout().contains("https://"));
    stop_cleanly(dev).await;
}

#[tokio::test]
async fn the_duels_example_sends_parties_to_private_matches_and_back() {
    let dev = dev("duels", 4).await;
    let (one, other) =
        (dev.line("[bot-1] in a match on").await, dev.line("[bot-3] in a match on").await);
    assert_eq!(one.rsplit(' ').next(), other.rsplit(' ').next());
    dev.line("bot-1 is back from a match").await;
    stop_cleanly(dev).await;
}

#[tokio::test]
async fn separate_processes_started_in_any_order_make_a_fleet() {
    let orders = [
        ["redis", "gateway", "nodes", "clients"],
        ["clients", "nodes", "gateway", "redis"],
        ["nodes", "redis", "clients", "gateway"],
    ];
    for order in orders {
        let [redis_port, listen, admin] = [(); 3].map(|()| free_port());
        let redis_flag = format!("--redis redis://127.0.0.1:{redis_port}");
        let game = folder_with(&[("game.toml", "max_players = 1")]);
        for folder in ["server", "client", "shared"] {
            let arena = format!("{}/examples/arena/{folder}", env!("CARGO_MANIFEST_DIR"));
            std::os::unix::fs::symlink(arena, game.path().join(folder)).unwrap();
        }
        let node =
            format!("node {} {redis_flag} --gateway 127.0.0.1:{admin}", game.path().display());
        let client = |flags| {
            Process::start(&mut outrigger(&format!(
                "client --gateway http://127.0.0.1:{listen} {flags}"
            )))
        };
        let (mut redis, mut gateway, mut nodes, mut clients) = (None, None, vec![], vec![]);
        for part in order {
            match part {
                "redis" => redis = Some(Redis::configured(redis_port, "").await),
                "gateway" => {
                    let flags = format!(
                        "gateway {redis_flag} --allow-guests --listen {listen} --admin {admin}"
                    );
                    gateway = Some(Part::start(&mut outrigger(&flags)).await);
                }
                "nodes" => {
                    nodes = vec![
                        Part::start(&mut outrigger(&node)).await,
                        Part::start(&mut outrigger(&node)).await,
                    ]
                }
                _ => {
                    if let (Some(gateway), 2) = (&gateway, nodes.len()) {
                        until("both nodes", async || gateway.servers().await.len() == 2).await;
                    }
                    clients = vec![client("--name ann"), client("--name bob --transport grpc")];
                }
            }
        }
        let joined = async |name: &str| {
            let find = async || {
                nodes
                    .iter()
                    .flat_map(|it| {
                        it.process
                            .stdout()
                            .lines()
                            .find(|it| it.ends_with(&format!("{name} joined")))
                            .map(str::to_owned)
                    })
                    .next()
            };
            source(&eventually(name, find).await).to_owned()
        };
        let (anns, bobs) = (joined("ann").await, joined("bob").await);
        // Clients that were waiting may both be seated before the second node has registered.
        assert!(anns != bobs && (order[3] != "clients" || node_of(&anns) != node_of(&bobs)));
        clients[0].type_in("is anybody there?\n");
        clients[1].type_in("over here\r\n");
        clients[1].line(&format!("[bob] ann on server {anns}: is anybody there?")).await;
        clients[0].line(&format!("[ann] bob on server {bobs}: over here")).await;
        drop((redis, gateway));
    }
}

#[tokio::test]
async fn play_is_relayed_or_direct_over_grpc_and_websocket() {
    let port = free_port();
    let fleet =
        Fleet::start(&["", &format!("--listen {port} --public-url http://127.0.0.1:{port}")]).await;
    let mut bots = Vec::new();
    for (node, protocol) in [
        (0, Protocol::Grpc),
        (0, Protocol::WebSocket),
        (1, Protocol::Grpc),
        (1, Protocol::WebSocket),
    ] {
        let (id, server) = (format!("player-{}", bots.len()), fleet.nodes[node].server().await);
        let bot = Bot::start(&[&fleet.gateways[0].url], login_to(&id, &server), protocol);
        assert_eq!(bot.server(0).await, server);
        assert_eq!(bot.ask_text("about", &[]).await, format!("{id} nil main nil nil"));
        until("a ping", async || bot.ask("ping", &[]).await != Ok(Value::Number(0.0))).await;
        bots.push(bot);
    }
    assert_eq!(fleet.gateways[0].metric("outrigger_relayed_players").await, 2.0);
}

#[tokio::test]
async fn a_client_generated_in_python_joins_reads_the_tree_fires_and_calls() {
    let server = r#"
        world:add("NumberValue", { name = "answer", value = 42 })
        local shout = world:add("Remote", { name = "shout", accepts = "string, vec3" })
        shout.onServerPlayer:connect(function(player, text, at) print(player.name, text, at) end)
        world:add("RemoteFunction", { name = "total", accepts = "table" }).onServerInvoke = function(_, order)
            return order.prices[1] + order.prices[2], { currency = "gold" }
        end
    "#;
    let game = folder_with(&[("server/main.luau", server)]);
    let serve = Part::start(outrigger("serve --allow-guests").arg(game.path())).await;
    let mut command =
        Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/target/tools/python/bin/python"));
    command
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .args(["tests/python/client.py", &serve.url["http://".len()..]]);
    let (client, code) = Process::run(&mut command).await;
    assert_eq!((code, client.stdout()), (0, "answer = 42.0\ntotal = 12.0 gold".to_owned()));
    serve.process.line("pia hello 1, 2, 3").await;
}
