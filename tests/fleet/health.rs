//! Servers that fill their memory or their log, and nodes that must go on all the same.

use std::process::Stdio;
use std::time::Duration;

use outrigger_proto::{goodbye::Reason, server_info::State};
use tonic::Code;

use super::harness::*;

/// A game in which `fill` runs `step` until the memory limit stops it, in the place `main` alone.
fn filling(limit: &str, step: &str) -> tempfile::TempDir {
    let main = format!(
        "local function step(n) {step} end
        Net.AddEvent('do', function()
            local n = 0
            while pcall(step, n) do n += 1 end
            Net.SendToPlayer(Net.Sender(), 'done', true, n)
        end)
        game.players.leaving:connect(function(player)
            local session = player:session('visits', 0); session.data += 1
        end)"
    );
    let manifest = format!("memory_limit = '{limit}'\nscript_timeout = '60s'");
    folder_with(&[("server/main.luau", &main), ("game.toml", &manifest)])
}

#[tokio::test]
async fn a_full_server_gets_no_newcomers_and_is_closed_with_its_data_saved_and_its_players_moved() {
    let game = filling("16MiB", "world:add('Part')");
    std::fs::write(game.path().join("game.toml"), "memory_limit = '16MiB'\nscript_timeout = '5s'")
        .unwrap();
    let store = format!("--store sqlite:{}/.db", game.path().display());
    let mut fleet = Fleet::start(&[]).await;
    fleet.add_node_of(game.path().to_str().unwrap(), &store).await;
    let (ann, gateway) = (fleet.bot(login("ann")).await, &fleet.gateways[0]);
    ann.ask("fill", &[]).await.unwrap();
    until("it to be noticed", async || gateway.servers().await[0].state() == State::Unhealthy)
        .await;
    assert_ne!(gateway.join(login("bob")).await.unwrap().server_id, ann.server(0).await);

    ann.server(1).await;
    assert_eq!(ann.seen().left[0].as_ref().unwrap().reason(), Reason::Transferred);
    let get = format!("store {store} get visits ann");
    until("the save", async || Process::run(&mut outrigger(&get)).await.0.stdout() == "1").await;
    assert_eq!(fleet.nodes[0].metric("outrigger_sick_servers_closed_total").await, 1.0);
    assert_eq!(fleet.nodes[0].get("/readyz").await.0, 200);
}

#[tokio::test]
async fn real_memory_stays_near_the_limit_whatever_fills_it() {
    for step in [
        "world:add('StringValue', { value = string.rep('x', 1000000) })",
        "world:add('StringValue', { value = string.rep('x', 1500) })",
        "world:add('Folder'):setAttribute('a', n)",
        "world:add('Folder'):setAttribute('a', { b = { c = n } })",
        "messaging:subscribe(`topic {n}`, print)",
    ] {
        let game = filling("96MiB", step);
        let mut fleet = Fleet::start(&[]).await;
        fleet.add_node_of(game.path().to_str().unwrap(), "").await;
        let (ann, node) = (fleet.bot(login("ann")).await, &fleet.nodes[0].process);
        let (before, mut most) = (node.resident_megabytes(), 0);
        let play = async {
            ann.ask("fill", &[]).await.unwrap();
            tokio::join!(fleet.bot_on("a", 0), fleet.bot_on("b", 0), fleet.bot_on("c", 0));
            tokio::time::sleep(Duration::from_secs(1)).await;
        };
        let watch = async {
            loop {
                most = most.max(node.resident_megabytes());
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        };
        tokio::select! { () = play => {}, () = watch => {} }
        println!("{step}: {} MiB", most - before);
        assert!((30..=96 * 13 / 10).contains(&(most - before)), "{step}: {} MiB", most - before);
    }
}

#[tokio::test]
async fn a_node_opens_no_server_that_it_has_no_memory_for() {
    let fleet = Fleet::start(&["--memory 20MiB"]).await;
    let refusal = fleet.gateways[0].join(login_at("ann", "trio")).await.unwrap_err();
    assert_eq!(refusal.code(), Code::ResourceExhausted);
    let ann = fleet.bot(login("ann")).await;
    let refusal = ann.ask("reserve", &[text("match"), text("x")]).await.unwrap_err();
    assert_eq!(refusal, "full: the node has no memory for another server");
}

#[tokio::test]
async fn a_log_that_nobody_reads_stalls_nothing_and_repeats_of_an_error_are_folded() {
    let main = "local line = string.rep('x', 60000)
        for _ = 1, 40 do for _ = 1, 10 do print(line); task.spawn(error, 'again') end; task.wait() end
        warn('still ticking')";
    let game = folder_with(&[("server/main.luau", main)]);
    let log = game.path().join(".log");
    let mut command = outrigger(&format!("serve {} --listen 0 --admin 0", game.path().display()));
    command.stdout(Stdio::piped()).stderr(std::fs::File::create(&log).unwrap());
    let mut child = tokio::process::Command::from(command).kill_on_drop(true).spawn().unwrap();
    let logged = || std::fs::read_to_string(&log).unwrap();
    until("the last tick", async || logged().contains("still ticking")).await;
    let mut stdout = child.stdout.take().unwrap();
    tokio::spawn(async move { tokio::io::copy(&mut stdout, &mut tokio::io::sink()).await });
    until("the count", async || logged().contains("lines were dropped, as standard output")).await;
    until("the fold", async || logged().contains(" more errors like this one: ")).await;
    assert!(logged().matches("again").count() < 20, "{}", logged());
}
