//! Servers that are starting, that cannot start, and that close themselves.

use std::time::Duration;

use outrigger_proto::{self as pb, goodbye::Reason, join_request::Login, server_info::State};
use outrigger_transport::Protocol::WebSocket;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tonic::Code;

use super::harness::*;

const PLACES: &str = "[places.brief]\nserver = 'server/brief.luau'
    [places.bad]\nserver = 'server/bad.luau'\npublic = true
    [places.match]\nserver = 'server/match.luau'";

/// A lobby that reserves a server for whoever asks.
async fn lobby(flags: &[&str]) -> (Fleet, tempfile::TempDir) {
    let game = folder_with(&[
        ("game.toml", PLACES),
        (
            "server/main.luau",
            "Net.AddEvent('do', function(_, place)
                Net.SendToPlayer(Net.Sender(), 'done', pcall(game.fleet.reserve, game.fleet, place))
            end)",
        ),
        ("server/brief.luau", "game:close(); game.fleet:servers()"),
        ("server/bad.luau", "game.fleet:servers(); error('a secret')"),
        ("server/match.luau", "print('match runs'); for _ = 1, 10 do game.fleet:servers() end"),
    ]);
    let mut fleet = Fleet::start(&[]).await;
    for flags in flags {
        fleet.add_node_of(game.path().to_str().unwrap(), flags).await;
    }
    (fleet, game)
}

#[tokio::test]
async fn reserve_and_join_give_only_a_server_that_has_opened() {
    let (fleet, _game) = lobby(&[""]).await;
    let (ann, gateway) = (fleet.bot(login("ann")).await, &fleet.gateways[0]);
    let id = ann.ask_text("reserve", &[text("match")]).await;
    let listed = gateway.servers().await.into_iter().find(|it| it.server_id == id).unwrap();
    assert_eq!(listed.state(), State::Open);
    let refusal = ann.ask("reserve", &[text("bad")]).await.unwrap_err();
    assert_eq!(refusal, "failed: the server's scripts did not start");
    let refusal = ann.ask("reserve", &[text("brief")]).await.unwrap_err();
    assert_eq!(refusal, "refused: the server closed before it could open");
    let refusal = gateway.join(login_at("bob", "bad")).await.unwrap_err();
    assert_eq!(
        (refusal.code(), refusal.message()),
        (Code::Unavailable, "no server's scripts would start")
    );
}

#[tokio::test]
async fn one_reserve_runs_one_match_though_a_node_is_paused() {
    let (fleet, _game) = lobby(&["", ""]).await;
    let (ann, paused) = (fleet.bot_on("ann", 0).await, &fleet.nodes[1]);
    paused.process.signal("STOP");
    let id = ann.ask_text("reserve", &[text("match")]).await;
    paused.process.signal("CONT");
    assert_eq!(node_of(&id), node_of(&fleet.nodes[0].server().await));
    fleet.nodes[0].process.line("match runs").await;
    tokio::time::sleep(Duration::from_secs(3)).await;
    let runs = fleet.nodes.iter().map(|it| it.process.stdout().matches("match runs").count());
    assert_eq!(Vec::from_iter(runs), [1, 0]);
}

#[tokio::test]
async fn a_broken_build_is_never_ready_and_gets_no_player_until_a_retry_works() {
    let main = "assert(store('s'):get('fixed'), 'not yet')";
    let game = folder_with(&[("server/main.luau", main)]);
    let store = format!("--store sqlite:{}/.db", game.path().display());
    let mut fleet = Fleet::start(&["", ""]).await;
    let ann = fleet.bot_on("ann", 0).await;
    let broken = fleet.start_node(game.path().to_str().unwrap(), &store).await;
    until("a retry", async || broken.metric("outrigger_failed_starts_total").await >= 2.0).await;
    assert_eq!(
        broken.get("/readyz").await,
        (503, "a standing server has failed to start\n".into())
    );
    assert_eq!(broken.get("/healthz").await.0, 200);
    fleet.nodes[0].process.signal("TERM");
    assert_eq!(ann.server(1).await, fleet.nodes[1].server().await);
    assert_eq!(fleet.nodes[0].process.exit_code().await, 0);

    assert_eq!(Process::run(&mut outrigger(&format!("store {store} set s fixed true"))).await.1, 0);
    until("it to be ready", async || broken.get("/readyz").await.0 == 200).await;
}

#[tokio::test]
async fn time_spent_waiting_for_a_core_does_not_count_against_a_script() {
    // Each does the same work, which takes a fraction of the limit even on a slow machine.
    let main = "local sum = 0; for n = 1, 3e6 do sum += n end; print('ready')";
    let game =
        folder_with(&[("server/main.luau", main), ("game.toml", "script_timeout = '500ms'")]);
    let fleet = Fleet::start(&[]).await;
    let servers = format!("--servers {}", 50 * std::thread::available_parallelism().unwrap().get());
    let node = fleet.start_node(game.path().to_str().unwrap(), &servers).await;
    until("all to open", async || node.get("/readyz").await.0 == 200).await;
    assert_eq!(node.metric("outrigger_script_errors_total").await, 0.0);
}

#[tokio::test]
async fn close_moves_players_to_main_and_frees_the_slot_at_once() {
    let fleet = Fleet::start(&["--max-servers 2"]).await;
    let (ann, bob) = (fleet.bot(login("ann")).await, fleet.bot(login_at("bob", "trio")).await);
    assert!(
        ann.ask("reserve", &[text("match"), text("x")]).await.unwrap_err().starts_with("full:")
    );
    bob.ask("closeSlowly", &[outrigger_tree::Value::Number(25.0)]).await.unwrap();
    bob.order("close", &[]);
    assert_eq!(bob.server(1).await, ann.server(0).await);
    fleet.nodes[0].process.line("leaving bob transferred").await;
    ann.ask("reserve", &[text("match"), text("x")]).await.unwrap();

    ann.order("close", &[]);
    assert_ne!(ann.server(1).await, ann.server(0).await);
    assert_eq!(ann.seen().left[0].as_ref().unwrap().reason(), Reason::Transferred);
}

#[tokio::test]
async fn a_draining_server_takes_back_its_own_players_and_refuses_others_for_good() {
    let fleet = Fleet::start(&[""]).await;
    let (gateway, node) = (&fleet.gateways[0], &fleet.nodes[0].process);
    let id = fleet.bot(login_at("bob", "trio")).await.server(0).await;
    let (_cat, seat) =
        (fleet.bot(login_to("cat", &id)).await, gateway.join(login_to("ann", &id)).await);
    let mut crashing = Raw::with_ticket(&gateway.url, WebSocket, &seat.unwrap().ticket).await;
    crashing.until(|frame| frame.welcome).await;
    node.signal("TERM");
    node.line(&format!("[{id}] draining")).await;
    drop(crashing);
    node.line("leaving ann dropped").await;
    node.line("leaving bob left").await;
    assert_eq!(fleet.bot(login_to("ann", &id)).await.server(0).await, id);
    assert_eq!(
        gateway.join(login_to("dan", &id)).await.unwrap_err().code(),
        Code::FailedPrecondition
    );
}

#[tokio::test]
async fn one_address_cannot_hold_every_server_or_a_request_for_ever() {
    let game = folder_with(&[("server/main.luau", ""), ("game.toml", "max_players = 1")]);
    let mut fleet = Fleet::start(&[]).await;
    fleet.add_node_of(game.path().to_str().unwrap(), "--max-servers 8").await;
    let gateway = Fleet::gateway(&fleet.redis, "--allow-guests").await;
    let guest = pb::JoinRequest { login: Some(Login::GuestName("x".into())), ..Default::default() };
    let joins = futures_util::future::join_all((0..20).map(|_| gateway.join(guest.clone()))).await;
    assert_eq!(joins.iter().flatten().count(), 4);
    assert!(joins.iter().flat_map(|it| it.as_ref().err()).all(|it| it.code() == Code::Unavailable));
    gateway.join(login("ann")).await.unwrap();

    let address = gateway.url.trim_start_matches("http://");
    let (mut socket, mut answer) =
        (tokio::net::TcpStream::connect(address).await.unwrap(), String::new());
    let half = "POST /v1/join HTTP/1.1\r\nhost: x\r\ncontent-type: application/json\r\ncontent-length: 99\r\n\r\n{";
    socket.write_all(half.as_bytes()).await.unwrap();
    tokio::time::timeout(PATIENCE, socket.read_to_string(&mut answer)).await.unwrap().unwrap();
    assert!(answer.starts_with("HTTP/1.1 408"), "{answer}");
}

#[tokio::test]
async fn players_wait_out_a_reload_whose_main_script_fails() {
    let greet = "game.players.joined:connect(function() print('joined', game.serverId) end)";
    let game = folder_with(&[("server/main.luau", greet)]);
    let dev = Process::start(&mut outrigger(&format!(
        "dev {} --nodes 1 --bots 1 --listen 0 --admin 0",
        game.path().display()
    )));
    let line = dev.line("] joined").await;
    let (_time, joined) = line.split_once(' ').unwrap();
    let save = |text: &str| std::fs::write(game.path().join("server/main.luau"), text).unwrap();
    save("error('a slip')");
    dev.line("a slip").await;
    save(greet);
    until("the same server", async || dev.stdout().matches(joined).count() == 2).await;
}
