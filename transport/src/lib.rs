//! How a fleet's processes listen and connect, and how players' frames travel.
//!
//! A [`Link`] carries frames that are already encoded, over gRPC or a WebSocket alike. Gateways,
//! nodes and clients all use this crate, which depends only on `proto`.

mod codec;
mod codes;
mod dial;
mod link;
mod secret;
#[cfg(feature = "server")]
mod server;

pub use codes::{code_named, http_status};
pub use dial::{BadUrl, Protocol, Url, dial};
pub use link::{Link, LinkError};
pub use secret::{Authorized, Secret, WeakSecret};
#[cfg(feature = "server")]
pub use server::*;

/// An error and its causes on one line, since transports' own messages say little.
pub fn explain(error: &dyn std::error::Error) -> String {
    let mut causes: Vec<_> =
        std::iter::successors(Some(error), |it| it.source()).map(|it| it.to_string()).collect();
    causes.dedup_by(|cause, outer| outer.contains(cause.as_str()));
    causes.join(": ")
}

/// Why a call did not get through, unless the status is the other end's own.
pub fn failure_of(status: &tonic::Status) -> Option<String> {
    std::error::Error::source(status).map(explain)
}
