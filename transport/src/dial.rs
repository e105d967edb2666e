//! The connecting end: of a player's link, and of gRPC calls.

use std::fmt;
use std::future::ready;
use std::str::FromStr;
use std::time::Duration;

use futures_util::{SinkExt, StreamExt};
use outrigger_proto as pb;
use tokio_tungstenite::tungstenite::Error as WsError;
use tokio_tungstenite::tungstenite::client::IntoClientRequest;
use tokio_tungstenite::tungstenite::protocol::{Message as Ws, WebSocketConfig};
use tonic::codegen::http::uri::{PathAndQuery, Uri};
use tonic::transport::{Channel, ClientTlsConfig, Endpoint};

use crate::codec::{PLAY_METHOD, Verbatim};
use crate::link::{Outgoing, READ_BUFFER, SocketKind, grpc_queue};
use crate::{Link, LinkError, Secret};

const CONNECT_TIME: Duration = Duration::from_secs(3);
const KEEP_ALIVE: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Protocol {
    Grpc,
    WebSocket,
}

#[derive(Debug, thiserror::Error)]
#[error("expected a URL such as http://127.0.0.1:7770 or https://play.example.com")]
pub struct BadUrl;

/// Where a gateway's or a node's port is. With TLS, the system's roots are trusted, or those in the
/// file that `SSL_CERT_FILE` names.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Url {
    tls: bool,
    authority: String,
}

impl FromStr for Url {
    type Err = BadUrl;

    fn from_str(text: &str) -> Result<Self, BadUrl> {
        let uri: Uri = text.trim().parse().map_err(|_| BadUrl)?;
        let tls = match uri.scheme_str() {
            None | Some("http" | "ws") => false,
            Some("https" | "wss") => true,
            Some(_) => return Err(BadUrl),
        };
        let authority = uri.authority().map(ToString::to_string).filter(|it| !it.contains('@'));
        let has_path = !["", "/", "/play"].contains(&uri.path());
        Ok(Self { tls, authority: authority.filter(|_| !has_path).ok_or(BadUrl)? })
    }
}

impl fmt::Display for Url {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}://{}", if self.tls { "https" } else { "http" }, self.authority)
    }
}

impl Url {
    #[cfg(feature = "server")]
    pub(crate) fn new(tls: bool, authority: String) -> Self {
        Self { tls, authority }
    }

    /// A channel for gRPC calls, which connects when it is used and again after a failure.
    pub fn channel(&self) -> Result<Channel, LinkError> {
        Ok(self.endpoint().map_err(|error| LinkError::of(&error))?.connect_lazy())
    }

    fn endpoint(&self) -> Result<Endpoint, tonic::transport::Error> {
        let endpoint = Endpoint::from_shared(self.to_string())?.connect_timeout(CONNECT_TIME);
        let endpoint =
            endpoint.http2_keep_alive_interval(KEEP_ALIVE).keep_alive_timeout(KEEP_ALIVE);
        if self.tls {
            endpoint.tls_config(ClientTlsConfig::new().with_native_roots())
        } else {
            Ok(endpoint)
        }
    }
}

/// Opens a player's link.
pub async fn dial(url: &Url, protocol: Protocol) -> Result<Link, LinkError> {
    let kind =
        SocketKind { path: "/play", read_buffer: READ_BUFFER, max_message: pb::MAX_SERVER_FRAME };
    match protocol {
        Protocol::Grpc => in_time(dial_grpc(url)).await,
        Protocol::WebSocket => in_time(dial_websocket(url, kind, None)).await,
    }
}

pub(crate) async fn in_time(
    connect: impl Future<Output = Result<Link, LinkError>>,
) -> Result<Link, LinkError> {
    let connected = tokio::time::timeout(CONNECT_TIME, connect).await;
    connected.unwrap_or_else(|_| Err(LinkError::Broken("the connection timed out".to_owned())))
}

async fn dial_grpc(url: &Url) -> Result<Link, LinkError> {
    let broken = |error: tonic::transport::Error| LinkError::of(&error);
    let channel = url.endpoint().map_err(broken)?.connect().await.map_err(broken)?;
    let mut grpc =
        tonic::client::Grpc::new(channel).max_decoding_message_size(pb::MAX_SERVER_FRAME);
    grpc.ready().await.map_err(broken)?;
    let (sender, frames) = grpc_queue();
    let method = PathAndQuery::from_static(PLAY_METHOD);
    let response = grpc.streaming(tonic::Request::new(frames), method, Verbatim).await?;
    Ok(Link::over_grpc(response.into_inner(), sender))
}

pub(crate) async fn dial_websocket(
    url: &Url,
    kind: SocketKind,
    secret: Option<&Secret>,
) -> Result<Link, LinkError> {
    let address =
        format!("{}://{}{}", if url.tls { "wss" } else { "ws" }, url.authority, kind.path);
    let mut request = address.into_client_request().map_err(|error| LinkError::of(&error))?;
    request.headers_mut().extend(secret.map(Secret::header));
    let config = WebSocketConfig::default().read_buffer_size(kind.read_buffer).write_buffer_size(0);
    let config = config.max_message_size(Some(kind.max_message));
    let connected = tokio_tungstenite::connect_async_with_config(request, Some(config), true).await;
    let (socket, _) = connected.map_err(|error| LinkError::of(&error))?;
    let (sink, stream) = socket.split();
    let frames = stream.filter_map(|message| {
        ready(match message {
            Ok(Ws::Binary(frame)) => Some(Ok(frame)),
            Ok(Ws::Text(_)) => Some(Err(LinkError::not_binary())),
            Ok(_) => None,
            Err(error) => Some(Err(LinkError::of(&error))),
        })
    });
    let sink = Outgoing(sink.with(|frame| ready(Ok::<_, WsError>(Ws::Binary(frame)))));
    Ok(Link { incoming: frames.boxed(), outgoing: Box::pin(sink), mover: None })
}
