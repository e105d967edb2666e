//! Players whose links are slow, and not broken.

use std::time::Duration;

use outrigger_transport::Protocol::{Grpc, WebSocket};
use outrigger_tree::InstanceId;

use super::harness::*;

#[tokio::test]
async fn the_largest_value_gets_through_256_kbit_a_second_and_a_cut_link_goes_on_in_mid_frame() {
    let main = "world:add('StringValue', { value = string.rep('x', 1000000) })";
    let game = folder_with(&[("server/main.luau", main)]);
    let mut fleet = Fleet::start(&[]).await;
    fleet.add_node_of(game.path().to_str().unwrap(), "").await;
    let play = async |id, protocol, cuts| {
        let link = Proxy::throttling(&fleet.gateways[0].url, 256_000 / 8).await;
        let bot = Bot::start(&[&link.url("http")], login(id), protocol);
        for _ in 0..cuts {
            tokio::time::sleep(Duration::from_secs(8)).await;
            link.set(Line::Cut);
            tokio::time::sleep(Duration::from_millis(200)).await;
            link.set(Line::Working);
        }
        bot.server(0).await;
        let seen = bot.seen();
        assert!(seen.left.is_empty() && seen.game.tree.size() > 1_000_000);
        seen.resumes
    };
    let resumes =
        tokio::join!(play("ann", WebSocket, 0), play("bob", Grpc, 0), play("cat", WebSocket, 3));
    assert!(resumes.2 > 0, "the cuts did not bite");
}

/// Its changes come to 280 KB a second. A message gives the tick, which every part has for its height.
const BUSY: &str = "
    local parts = {}
    for index = 1, 1000 do parts[index] = world:add('Part', { name = `part {index}` }) end
    game.stepped:connect(function()
        for index, part in parts do part.position = vec3(index, game.tick, 0) end
    end)
    Net.AddEvent('tick', function() Net.SendToPlayer(Net.Sender(), 'tick', game.tick) end)";

#[tokio::test]
async fn a_link_that_carries_a_tenth_of_the_changes_gets_current_values_and_keeps_its_order() {
    let game = folder_with(&[("server/main.luau", BUSY)]);
    let mut fleet = Fleet::start(&[]).await;
    fleet.add_node_of(game.path().to_str().unwrap(), "").await;
    let quick = fleet.bot(login("ann")).await;
    let link = Proxy::throttling(&fleet.gateways[0].url, 30_000).await;
    let slow = Bot::start(&[&link.url("http")], login("bob"), WebSocket);
    slow.server(0).await;
    let height = |bot: &Bot, name: &str| {
        let tree = &bot.seen().game.tree;
        f64::from(
            tree.get(tree.find(InstanceId::WORLD, name).unwrap()).unwrap().location().unwrap().y,
        )
    };
    let first = height(&slow, "part 1");
    until("bob to catch up", async || {
        height(&slow, "part 1") > (first + 100.0).max(height(&quick, "part 1") - 30.0)
    })
    .await;
    slow.send("tick", &[]);
    let tick =
        eventually("the answer", async || Some(slow.seen().events.pop()?.1[0].as_number())).await;
    assert!(height(&slow, "part 1000") >= tick - 1.0);
    assert!(slow.seen().left.is_empty());
}
