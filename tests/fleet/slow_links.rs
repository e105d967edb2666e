//! Players whose links are slow, and not broken.

use std::time::Duration;

use outrigger_transport::Protocol::{Grpc, WebSocket};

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
