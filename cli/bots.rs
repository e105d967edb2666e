//! The bots of `dev`, which join its servers in turn.

use std::sync::Arc;

use futures_util::future::join_all;
use outrigger_client::JoinOptions;
use outrigger_node::Node;
use outrigger_proto::{self as pb, join_request::Login};
use outrigger_transport::{Protocol, Url};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use crate::client::Terminal;
use crate::output;

/// Each bot starts once the one before is in, or has been turned away. Returns how many uncaught
/// errors their scripts raised.
pub async fn run(
    url: &Url,
    nodes: &[Arc<Node>],
    count: usize,
    data_json: &str,
    stop: &CancellationToken,
) -> u64 {
    stop.run_until_cancelled(join_all(nodes.iter().map(|node| node.until_ready()))).await;
    let servers: Vec<_> = nodes.iter().flat_map(|node| node.server_ids()).collect();
    let turns: Vec<_> = (0..=count).map(|_| CancellationToken::new()).collect();
    turns[0].cancel();
    let bots = turns.windows(2).zip(1..).zip(servers.iter().cycle()).map(
        async |((turn, number), server)| {
            turn[0].cancelled().await;
            let _next_turn = turn[1].clone().drop_guard();
            run_one(url, format!("bot-{number}"), server, data_json, turn[1].clone(), stop).await
        },
    );
    join_all(bots).await.into_iter().sum()
}

/// A bot whose server is full joins wherever there is room.
async fn run_one(
    url: &Url,
    name: String,
    server: &str,
    data_json: &str,
    arrived: CancellationToken,
    stop: &CancellationToken,
) -> u64 {
    let mut terminal = Terminal { errors: 0, arrived };
    for server_id in [server.to_owned(), String::new()] {
        let request = pb::JoinRequest {
            login: Some(Login::GuestName(name.clone())),
            server_id,
            data_json: data_json.to_owned(),
            ..Default::default()
        };
        let options = JoinOptions::new(vec![url.clone()], request, Protocol::WebSocket);
        let is_first_try = !options.request.server_id.is_empty();
        match outrigger_client::play(options, mpsc::channel(1).1, &mut terminal, stop.clone()).await
        {
            Err(outrigger_client::ClientError::Join(_)) if is_first_try => continue,
            Err(error) => tracing::warn!("[{name}] {}", output::plain(&error.to_string())),
            Ok(()) => {}
        }
        break;
    }
    terminal.errors
}
