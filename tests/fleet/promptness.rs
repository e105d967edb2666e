//! Messages do not wait for the tick, and relayed players do not wait for each other.

use outrigger_proto::{self as pb, goodbye::Reason};
use outrigger_transport::Protocol::{Grpc, WebSocket};
use outrigger_tree::Value;
use tempfile::TempDir;

use super::harness::*;

/// Were each step to wait for a tick, `STEPS` of them would take as many ticks.
const STEPS: f64 = 60.0;
const SERVER: &str = r#"
    local commands, echo = {}, world:add("RemoteFunction", { name = "echo", accepts = "number" })
    echo.onServerInvoke = function(_, number) return number end
    Net.AddEvent("do", function(name, ...)
        local player = Net.Sender()
        Net.SendToPlayer(player, "done", pcall(commands[name], player, ...))
    end)
    function commands.tick() return game.tick end
    function commands.make(_, name) return world:add("Folder", { name = name }) end
    function commands.save(_, steps)
        local began = game.tick
        for step = 1, steps do store("s"):set("key", step) end
        return game.tick - began
    end
    function commands.overrun()
        game.stepped:connect(function()
            local began = os.clock()
            repeat until os.clock() - began > 0.55
        end)
        task.wait()
        task.wait()
    end
    local turns = -1
    local function again() turns += 1; task.defer(again) end
    function commands.defer() again(); return game.tick end
    function commands.turns() return turns end
    local returned = 0
    messaging:subscribe("ball", function(hits, from)
        returned = hits
        if from ~= game.serverId and hits > 0 then messaging:publish("ball", hits - 1) end
    end)
    function commands.rally(_, steps)
        local began = game.tick
        messaging:publish("ball", steps)
        repeat task.wait() until returned == 0
        return game.tick - began
    end
    function commands.part(player)
        task.wait()
        Net.Broadcast("last", 1)
        task.wait()
        Net.AddEvent("go", function()
            Net.Broadcast("last", 2)
            player:kick("bye")
        end)
    end
    function commands.flood(_, name)
        local victim = game.players:byId(name)
        if victim then Net.SendToPlayer(victim, "flood", string.rep("x", 1e6)) end
        return victim == nil
    end"#;
const CLIENT: &str = r#"
    local began = game.tick
    for number = 1, 30 do assert(world.echo:invokeServer(number) == number) end
    print("called in", game.tick - began)"#;

fn game() -> TempDir {
    folder_with(&[
        ("server/main.luau", SERVER),
        ("client/main.luau", CLIENT),
        ("game.toml", "tick_rate = 2"),
    ])
}

async fn fleet_of(game: &TempDir, nodes: usize) -> Fleet {
    let (mut fleet, path) = (Fleet::start(&[]).await, game.path().to_str().unwrap());
    for _ in 0..nodes {
        fleet.add_node_of(path, &format!("--store sqlite:{path}/.db")).await;
    }
    fleet
}

async fn number(bot: &Bot, command: &str) -> f64 {
    bot.ask(command, &[Value::Number(STEPS)]).await.unwrap().as_number()
}

#[tokio::test]
async fn answers_topics_and_saves_come_between_ticks_and_after_the_trees_changes() {
    let game = game();
    let fleet = fleet_of(&game, 2).await;
    for protocol in [WebSocket, Grpc] {
        let bot = Bot::start(&[&fleet.gateways[0].url], login("ann"), protocol);
        bot.server(0).await;
        let began = number(&bot, "tick").await;
        for step in 0..STEPS as u32 {
            // An instance that had not arrived would read as nil.
            let made = bot.ask("make", &[text(&step.to_string())]).await.unwrap();
            assert!(matches!(made, Value::Instance(_)), "{made:?}");
        }
        let asking = number(&bot, "tick").await - began;
        let ticks = [asking, number(&bot, "rally").await, number(&bot, "save").await];
        assert!(ticks.iter().all(|it| *it < STEPS / 2.0), "{ticks:?}");
    }
    fleet.assert_no_script_errors();
}

#[tokio::test]
async fn a_luau_client_that_calls_in_a_loop_is_paced_by_the_rate_limit_and_never_refused() {
    let game = game();
    let fleet = fleet_of(&game, 1).await;
    let gateway = Fleet::gateway(&fleet.redis, "--allow-guests").await;
    let flags = format!("client --gateway {} --name ann", gateway.url);
    let line = Process::start(&mut outrigger(&flags)).line("called in").await;
    let ticks: u32 = line.rsplit(' ').next().unwrap().parse().unwrap();
    assert!((4..20).contains(&ticks), "{line}");
}

#[tokio::test]
async fn a_message_that_waits_for_the_tick_still_comes_before_a_kick() {
    let game = game();
    let fleet = fleet_of(&game, 1).await;
    let bot = fleet.bot(login("ann")).await;
    bot.ask("part", &[]).await.unwrap();
    bot.send("go", &[]);
    assert!(bot.ending().await.to_string().contains("bye"));
    assert_eq!(bot.seen().events.iter().filter(|(name, _)| name == "last").count(), 2);
}

#[tokio::test]
async fn a_relayed_player_who_does_not_read_holds_up_nobody_on_the_same_trunk() {
    let game = game();
    let fleet = fleet_of(&game, 1).await;
    let (ann, gateway) = (fleet.bot(login("ann")).await, &fleet.gateways[0]);
    let ticket = gateway.join(login("eve")).await.unwrap().ticket;
    let mut eve = Raw::with_ticket(&gateway.url, WebSocket, &ticket).await;
    eve.until(|frame| frame.welcome).await;
    assert_eq!(gateway.metric("outrigger_relayed_players").await, 2.0);
    until("eve to be sent away", async || {
        ann.ask("flood", &[text("eve")]).await.unwrap() == Value::Bool(true)
    })
    .await;
    assert_eq!(ann.seen().resumes, 0);
    assert_eq!(eve.goodbye().await.reason(), Reason::TooSlow);
}

#[tokio::test]
async fn a_node_of_another_revision_is_refused() {
    let fleet = Fleet::start(&[]).await;
    let channel = fleet.gateways[0].admin.parse::<outrigger_transport::Url>().unwrap().channel();
    let channel =
        SECRET.parse::<outrigger_transport::Secret>().unwrap().authorize(channel.unwrap());
    let report = pb::NodeReport { fleet: "default".into(), ..Default::default() };
    let mut gateway = pb::membership_client::MembershipClient::new(channel);
    let acks = gateway.register(futures_util::stream::iter([report])).await;
    let refusal = acks.unwrap().into_inner().message().await.unwrap_err();
    assert_eq!(refusal.message(), pb::OTHER_REVISION);
}

#[tokio::test]
async fn a_gateway_lets_go_of_a_player_who_has_stopped_reading() {
    let game = game();
    let fleet = fleet_of(&game, 1).await;
    let (ann, gateway) = (fleet.bot(login("ann")).await, &fleet.gateways[0]);
    let ticket = gateway.join(login("eve")).await.unwrap().ticket;
    let hello = pb::Hello { protocol_version: 1, ticket, resumable: true, ..Default::default() };
    let mut eve = Raw::hello(&gateway.url, WebSocket, hello).await;
    eve.until(|frame| frame.welcome).await;
    for _ in 0..6 {
        ann.ask("flood", &[text("eve")]).await.unwrap();
    }
    until("only ann", async || gateway.metric("outrigger_relayed_players").await == 1.0).await;
}

#[tokio::test]
async fn a_server_whose_ticks_overrun_goes_on_reading_its_own_sockets() {
    let game = game();
    let fleet = fleet_of(&game, 1).await;
    let ticket = fleet.gateways[0].join(login("ann")).await.unwrap().ticket;
    let mut ann = Raw::with_ticket(&fleet.nodes[0].url, WebSocket, &ticket).await;
    ann.until(|frame| frame.welcome).await;
    let mut ticks = Vec::new();
    for command in ["overrun", "tick", "tick", "tick"] {
        ann.send(net_frame("do", &[text(command)])).await;
        ticks.push(ann.until(|frame| (!frame.messages.is_empty()).then_some(frame.tick)).await);
    }
    assert!(ticks[3] - ticks[0] < 25, "{ticks:?}");
}

#[tokio::test]
async fn messages_do_not_hurry_deferred_threads_and_a_loop_of_requests_is_paced() {
    let game = game();
    let fleet = fleet_of(&game, 1).await;
    let bot = fleet.bot(login("ann")).await;
    let began = number(&bot, "defer").await;
    for _ in 0..STEPS as u32 {
        number(&bot, "tick").await;
    }
    let (turns, ticks) = (number(&bot, "turns").await, number(&bot, "tick").await - began);
    assert!(turns <= 2.0 * (ticks + 1.0), "{turns} turns in {ticks} ticks");
    assert!(number(&bot, "save").await >= 5.0);
}
