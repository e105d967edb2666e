//! Two players trade, and their node is struck at each step that follows. They have 20 items between
//! them before, and must have 20 after.

use futures_util::future::join_all;
use outrigger_proto as pb;

use crate::fleet::harness::*;

const STEPS: [&str; 4] = ["traded", "saving", "leaving", "locking"];

/// `signal` strikes a node of its own for each step. The last node takes their players.
async fn trade_under(signal: &str) {
    let database = Database::postgres().await;
    let victim = format!("{} --max-servers 1", database.flag());
    let mut fleet = Fleet::start(&[&*victim; STEPS.len()]).await;
    fleet.add_node(&database.flag()).await;
    let refuge = &fleet.nodes[STEPS.len()].process;

    let trades = STEPS.iter().zip(&fleet.nodes).map(async |(step, node)| {
        let (names, mut bots) = (["a", "b"].map(|it| format!("trader-{step}-{it}")), Vec::new());
        for name in &names {
            bots.push(
                fleet
                    .bot(pb::JoinRequest {
                        place: "refuge".into(),
                        ..login_to(name, &node.server().await)
                    })
                    .await,
            );
            node.process.line(&format!("loaded {name} 10")).await;
        }
        bots[0].ask("save", &[]).await.unwrap();
        bots[0].order("trade", &[text(&names[1]), text(step)]);
        node.process.line("at the step").await;
        node.process.signal(signal);

        let mut items = Vec::new();
        for name in &names {
            let line = refuge.line(&format!("loaded {name}")).await;
            items.push(line.rsplit(' ').next().unwrap().parse::<u32>().expect(&line));
        }
        // A drain loses nothing. A crash may lose the trade, but only whole.
        assert!(items == [7, 13] || (items == [10, 10] && signal != "TERM"), "{step}: {items:?}");
        (names, items)
    });
    let trades = join_all(trades).await;

    // Whatever the struck nodes still have to write, they write now.
    for node in &mut fleet.nodes[..STEPS.len()] {
        if signal == "STOP" {
            node.process.signal("CONT");
            node.process.signal("TERM");
        }
        node.process.ending().await;
    }
    fleet.nodes[STEPS.len()].process.signal("TERM");
    assert_eq!(fleet.nodes[STEPS.len()].process.exit_code().await, 0);
    for (name, items) in trades.iter().flat_map(|(names, items)| names.iter().zip(items)) {
        assert_eq!(
            database.ask(&format!("get wallets {name}")).await,
            Ok(items.to_string()),
            "{name}"
        );
    }
}

#[tokio::test]
async fn no_item_is_made_or_lost_when_nodes_are_killed() {
    trade_under("KILL").await;
}

#[tokio::test]
async fn no_item_is_made_or_lost_when_nodes_are_paused_past_their_lease() {
    trade_under("STOP").await;
}

#[tokio::test]
async fn no_item_is_made_or_lost_when_nodes_are_drained() {
    trade_under("TERM").await;
}
