//! What load balancers and ingresses need of a gateway and of its clients.

use std::time::Duration;

use outrigger_transport::Protocol;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use super::harness::*;

#[tokio::test]
async fn a_client_joins_and_plays_through_a_proxy_that_refuses_http_2() {
    let (fleet, proxy) =
        (Fleet::start(&[""]).await, TcpListener::bind("127.0.0.1:0").await.unwrap());
    let (url, gateway) =
        (proxy.local_addr().unwrap().to_string(), fleet.gateways[0].url.replace("http://", ""));
    tokio::spawn(async move {
        while let Ok((mut near, _)) = proxy.accept().await {
            let (mut far, mut start) = (TcpStream::connect(&gateway).await.unwrap(), [0; 3]);
            if near.peek(&mut start).await.is_ok() && start != *b"PRI" {
                tokio::spawn(
                    async move { tokio::io::copy_bidirectional(&mut near, &mut far).await },
                );
            }
        }
    });
    let bot = Bot::start(&[&url], login("ann"), Protocol::WebSocket);
    bot.server(0).await;
    assert!(bot.ask_text("about", &[]).await.starts_with("ann "));
    let client = |transport| {
        outrigger(&format!("client --gateway {url} --name eve --transport {transport}"))
    };
    Process::start(&mut client("websocket")).line("does not allow guests").await;
    Process::start(&mut client("grpc")).line("is out of reach").await;
}

#[tokio::test]
async fn a_connection_may_idle_between_requests_but_not_before_its_first() {
    let fleet = Fleet::start(&[]).await;
    let connect =
        async || TcpStream::connect(fleet.gateways[0].url.replace("http://", "")).await.unwrap();
    let (mut used, mut reply) = (connect().await, [0; 4096]);
    for is_first in [true, false] {
        used.write_all(b"HEAD /healthz HTTP/1.1\r\nhost: game\r\n\r\n").await.unwrap();
        let length = used.read(&mut reply).await.unwrap();
        assert!(reply[..length].starts_with(b"HTTP/1.1 200"));
        if is_first {
            assert_eq!(connect().await.read(&mut reply).await.unwrap(), 0);
            tokio::time::sleep(Duration::from_secs(2)).await;
        }
    }
}
