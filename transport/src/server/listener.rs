//! One port, which serves HTTP/1, WebSockets and gRPC, with or without TLS.

use std::io;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::Router;
use axum::http::Request;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto::Builder;
use hyper_util::service::TowerToHyperService;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tower::ServiceExt;

use super::movable::Movable;
use crate::Url;
use crate::link::Mover;

/// How long a peer has for the TLS handshake, and then for its first request.
const HANDSHAKE_TIME: Duration = Duration::from_secs(10);
/// Longer than load balancers keep an idle connection, which is up to 600 s. Otherwise one could send a
/// request just as the connection closes.
const IDLE_TIME: Duration = Duration::from_secs(620);
const KEEP_ALIVE: Duration = Duration::from_secs(20);

#[derive(Debug, thiserror::Error)]
pub enum ListenError {
    #[error("cannot listen on {address}: {cause}")]
    Bind { address: String, cause: io::Error },
    #[error("cannot use {} for TLS: {cause}", path.display())]
    Tls { path: PathBuf, cause: String },
}

/// The address that a request came from, as one of its extensions.
#[derive(Clone, Copy, Debug)]
pub struct Peer(pub SocketAddr);

#[derive(Clone)]
pub struct Tls(TlsAcceptor);

impl Tls {
    /// Reads a certificate chain and its key, both in PEM.
    pub fn load(chain_path: &Path, key_path: &Path) -> Result<Self, ListenError> {
        let fault = |path: &Path, cause: &dyn ToString| ListenError::Tls {
            path: path.into(),
            cause: cause.to_string(),
        };
        let chain = CertificateDer::pem_file_iter(chain_path).and_then(Iterator::collect);
        let chain = chain.map_err(|error| fault(chain_path, &error))?;
        let key =
            PrivateKeyDer::from_pem_file(key_path).map_err(|error| fault(key_path, &error))?;
        #[expect(deprecated, reason = "tonic, reqwest and jsonwebtoken are built on ring too")]
        let config = rustls::ServerConfig::builder_with_provider(Arc::new(
            rustls::crypto::ring::default_provider(),
        ))
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key));
        let mut config = config.map_err(|error| fault(chain_path, &error))?;
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        Ok(Self(Arc::new(config).into()))
    }
}

pub struct Listener {
    socket: TcpListener,
    tls: Option<Tls>,
    address: SocketAddr,
}

impl Listener {
    /// `address` is a host and a port, or a port alone for loopback.
    pub async fn bind(address: &str, tls: Option<Tls>) -> Result<Self, ListenError> {
        let address = match address.trim_start_matches(':').parse::<u16>() {
            Ok(port) => format!("127.0.0.1:{port}"),
            Err(_) => address.to_owned(),
        };
        let bound = TcpListener::bind(&address).await.and_then(|it| Ok((it.local_addr()?, it)));
        let (address, socket) = bound.map_err(|cause| ListenError::Bind { address, cause })?;
        Ok(Self { socket, tls, address })
    }

    pub fn url(&self) -> Url {
        Url::new(self.tls.is_some(), self.address.to_string())
    }

    /// Serves in the background until `stop`, which drops every connection but the WebSockets.
    pub fn serve(self, routes: Router, stop: CancellationToken) {
        tokio::spawn(stop.clone().run_until_cancelled_owned(async move {
            loop {
                match self.socket.accept().await {
                    Ok((socket, peer)) => {
                        let connection =
                            secure(socket, self.tls.clone(), Peer(peer), routes.clone());
                        tokio::spawn(stop.clone().run_until_cancelled_owned(connection));
                    }
                    Err(error) => {
                        tracing::warn!("cannot accept a connection on {}: {error}", self.address);
                        sleep(Duration::from_millis(200)).await;
                    }
                }
            }
        }));
    }
}

async fn secure(socket: TcpStream, tls: Option<Tls>, peer: Peer, routes: Router) {
    let _ = socket.set_nodelay(true);
    let mover = Mover::default();
    let socket = Movable::new(socket, mover.clone());
    let Some(Tls(acceptor)) = tls else { return converse(socket, peer, mover, routes).await };
    if let Ok(Ok(socket)) = timeout(HANDSHAKE_TIME, acceptor.accept(socket)).await {
        converse(socket, peer, mover, routes).await;
    }
}

async fn converse(
    socket: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    peer: Peer,
    mover: Mover,
    routes: Router,
) {
    let has_asked = Arc::new(AtomicBool::new(false));
    let asked = has_asked.clone();
    let service = routes.map_request(move |mut request: Request<_>| {
        asked.store(true, Ordering::Relaxed);
        request.extensions_mut().insert(peer);
        request.extensions_mut().insert(mover.clone());
        request
    });
    let mut builder = Builder::new(TokioExecutor::new());
    builder.http1().timer(TokioTimer::new()).header_read_timeout(IDLE_TIME);
    builder.http2().timer(TokioTimer::new()).keep_alive_interval(KEEP_ALIVE);
    let silent = async {
        sleep(HANDSHAKE_TIME).await;
        if has_asked.load(Ordering::Relaxed) {
            std::future::pending::<()>().await;
        }
    };
    tokio::select! {
        _ = builder.serve_connection_with_upgrades(TokioIo::new(socket), TowerToHyperService::new(service)) => {}
        () = silent => {}
    }
}
