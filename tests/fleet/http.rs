//! Scripts' HTTP requests, to a mock on loopback.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;

use super::harness::*;

const SCRIPT: &str = r#"
local function try(url, timeout)
	local ok, it = pcall(http.request, http, { url = url, timeout = timeout, headers = { key = secret("shop") .. secret("Other") } })
	return if ok then `{it.status} {it.headers.twice} {it.body}` else string.match(it, "^%l+")
end
local own = "http://127.0.0.1:PORT"
print("gave", table.concat({
	try(own .. "/moved"), try(own .. "/large"), try(own .. "/hang", 2), try(own .. "/keep") and try(own .. "/cut"),
	try("http://127.0.0.1:CLOSED/"), try("NAMED://localhost:PORT/named"), (string.match(select(2, pcall(secret, "none")), "%l+")),
}, ", "))
"#;

/// Gives its port, and the head of each request that it has had.
async fn mock() -> (u16, Arc<Mutex<Vec<String>>>) {
    let (listener, heads) =
        (TcpListener::bind("127.0.0.1:0").await.unwrap(), Arc::new(Mutex::new(Vec::new())));
    let (port, seen) = (listener.local_addr().unwrap().port(), heads.clone());
    tokio::spawn(async move {
        let (mut hanging, mut kept) = (Vec::new(), None);
        loop {
            let mut socket = match kept.take() {
                Some(socket) => socket,
                None => listener.accept().await.unwrap().0,
            };
            let mut head = String::new();
            while !head.ends_with("\r\n\r\n") {
                head.push(socket.read_u8().await.unwrap().into());
            }
            seen.lock().push(head.clone());
            let response = match head.split(' ').nth(1).unwrap() {
                "/moved" => "302 Found\r\nconnection: close\r\nlocation: /there\r\n\r\n".to_owned(),
                "/large" => format!("200 OK\r\n\r\n{}", "x".repeat(2 << 20)),
                // A client is most tempted to try again when a connection that it has kept is cut.
                "/keep" => {
                    socket
                        .write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n")
                        .await
                        .unwrap();
                    kept = Some(socket);
                    continue;
                }
                "/cut" => continue,
                "/hang" => {
                    hanging.push(socket);
                    continue;
                }
                _ => "404 No\r\ntwice: a\r\ntwice: b\r\n\r\nnot from-env".to_owned(),
            };
            let _ = socket.write_all(format!("HTTP/1.1 {response}").as_bytes()).await;
        }
    });
    (port, heads)
}

#[tokio::test]
async fn requests_go_out_once_with_their_secrets_and_only_where_they_may() {
    for (is_private, scheme, named) in
        [(false, "https", "refused"), (true, "http", "404 a, b not [secret]")]
    {
        let ((port, heads), closed) = (mock().await, free_port());
        let script =
            SCRIPT.replace("PORT", &port.to_string()).replace("CLOSED", &closed.to_string());
        let allow = format!(
            "http.allow = ['127.0.0.1:{port}', '127.0.0.1:{closed}', {{ host = 'localhost:{port}', private = {is_private} }}]"
        );
        let game = folder_with(&[
            ("server/main.luau", &script.replace("NAMED", scheme)),
            ("game.toml", &allow),
            (".outrigger/secrets.toml", "shop = 'overruled'\nother = '+from-file'"),
        ]);
        let running = Part::start(
            outrigger("dev --nodes 1")
                .env("OUTRIGGER_GAME_SECRET_SHOP", "from-env\n")
                .arg(game.path()),
        )
        .await;
        let line = running.process.line("gave").await;
        let expected = format!(
            "404 a, b not [secret], failed, timeout, failed, unreachable, {named}, unknown"
        );
        assert!(line.ends_with(&expected), "{line}");
        let heads = heads.lock();
        assert_eq!(heads.len(), 6 + usize::from(is_private));
        assert!(heads.iter().all(|head| head.contains("key: from-env+from-file\r\n")));
    }
}
