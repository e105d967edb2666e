//! The messages in `proto/outrigger/v1`, which are the public contract, and the constants that
//! those files state. It needs only prost; the `grpc` feature adds tonic's service stubs.

include!(concat!(env!("OUT_DIR"), "/outrigger.v1.rs"));

/// The value of [`Hello::protocol_version`] that this build speaks.
pub const PROTOCOL_VERSION: u32 = 1;

/// The most bytes in a [`ServerFrame`].
pub const MAX_SERVER_FRAME: usize = 2 << 20;

/// The most bytes in a [`ClientFrame`].
pub const MAX_CLIENT_FRAME: usize = 64 << 10;

/// The most messages in a [`ClientFrame`].
pub const MAX_FRAME_MESSAGES: usize = 1024;

/// The place that players join unless they name another.
pub const MAIN_PLACE: &str = "main";

impl Goodbye {
    pub fn new(reason: goodbye::Reason, detail: impl Into<String>) -> Self {
        Self { reason: reason.into(), detail: detail.into() }
    }
}
