//! The serving end of a player's connection.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::Request;
use axum::routing::{get, post};
use bytes::Bytes;
use futures_util::{SinkExt, Stream, StreamExt};
use outrigger_proto::{self as pb, goodbye::Reason};
use prost::Message;
use tokio::time::timeout;
use tonic::{Code, Status};

use super::socket;
use crate::codec::{PLAY_METHOD, Verbatim};
use crate::link::grpc_queue;
use crate::{Link, LinkError};

pub const PLAY_SERVICE: &str = "outrigger.v1.Play";

const HELLO_TIME: Duration = Duration::from_secs(5);
/// How long a refused client has to read why.
const REFUSAL_TIME: Duration = Duration::from_secs(2);

/// Serves `Play` over gRPC and at `/play`. `accept` is given each new link, and must not wait.
pub fn play_routes(accept: impl Fn(Link) + Send + Sync + 'static) -> Router {
    let accept = Arc::new(accept);
    let accept_socket = accept.clone();
    let websocket =
        async move |request: Request| socket::upgrade(request, move |link| accept_socket(link));
    let grpc = async move |request: Request| {
        let connect = tower::service_fn(move |request: tonic::Request<_>| {
            let (sender, frames) = grpc_queue();
            accept(Link::over_grpc(request.into_inner(), sender));
            std::future::ready(Ok(tonic::Response::new(frames.flat_map(with_status))))
        });
        let mut grpc =
            tonic::server::Grpc::new(Verbatim).max_decoding_message_size(pb::MAX_CLIENT_FRAME);
        grpc.streaming(connect, request).await
    };
    Router::new().route(socket::PLAY.path, get(websocket)).route(PLAY_METHOD, post(grpc))
}

/// Follows a goodbye that refuses the client with the gRPC status that says the same.
fn with_status(frame: Bytes) -> impl Stream<Item = Result<Bytes, Status>> {
    let goodbye = frame
        .starts_with(&[super::socket::GOODBYE_TAG])
        .then(|| pb::ServerFrame::decode(frame.clone()).ok()?.goodbye);
    let status = goodbye.flatten().and_then(|goodbye| {
        let code = match goodbye.reason() {
            Reason::BadTicket => Code::Unauthenticated,
            Reason::VersionMismatch => Code::FailedPrecondition,
            Reason::Refused => Code::PermissionDenied,
            Reason::BadFrame => Code::InvalidArgument,
            Reason::Flooding | Reason::TooSlow => Code::ResourceExhausted,
            _ => return None,
        };
        Some(Status::new(code, goodbye.detail))
    });
    futures_util::stream::iter([Ok(frame)].into_iter().chain(status.map(Err)))
}

/// Reads a link's first frame, or says why it is no good. A link that is only slow or broken gets no
/// goodbye, since its client may well try again.
pub async fn read_hello(link: &mut Link) -> Result<pb::Hello, Option<pb::Goodbye>> {
    let bad_frame = |why: &str| pb::Goodbye::new(Reason::BadFrame, why);
    let mut frames = link
        .incoming
        .by_ref()
        .filter(|it| std::future::ready(!it.as_ref().is_ok_and(Bytes::is_empty)));
    let frame = match timeout(HELLO_TIME, frames.next()).await {
        Ok(Some(Ok(frame))) => pb::ClientFrame::decode(frame).ok(),
        Ok(Some(Err(LinkError::BadFrame(why)))) => return Err(Some(bad_frame(&why))),
        _ => return Err(None),
    };
    let hello = frame.filter(|frame| frame.messages.is_empty()).and_then(|frame| frame.hello);
    let hello =
        hello.ok_or_else(|| bad_frame("the first frame must be a hello, with no messages"))?;
    let (theirs, ours) = (hello.protocol_version, pb::PROTOCOL_VERSION);
    if theirs != ours {
        let why =
            format!("the client speaks protocol version {theirs}, and this server version {ours}");
        return Err(Some(pb::Goodbye::new(Reason::VersionMismatch, why)));
    }
    Ok(hello)
}

/// Says goodbye and closes the link.
pub async fn refuse(mut link: Link, goodbye: pb::Goodbye) {
    let frame = pb::ServerFrame { goodbye: Some(goodbye), ..Default::default() }.encode_to_vec();
    let part = async {
        link.outgoing.send(frame.into()).await?;
        link.outgoing.close().await?;
        // Closing a socket with unread data resets it, which can cost the peer the goodbye.
        while link.incoming.next().await.transpose()?.is_some() {}
        Ok::<(), LinkError>(())
    };
    let _ = timeout(REFUSAL_TIME, part).await;
}
