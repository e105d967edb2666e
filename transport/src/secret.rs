//! The fleet's secret, which every call to an admin port carries.

use std::fmt;
use std::str::FromStr;

use tonic::Status;
use tonic::codegen::http::header::{AUTHORIZATION, HeaderName, HeaderValue};
use tonic::service::Interceptor;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::Channel;

const MIN_CHARS: usize = 16;
const SCHEME: &str = "Bearer ";

#[derive(Debug, thiserror::Error)]
#[error("must be at least {MIN_CHARS} characters, with no control character")]
pub struct WeakSecret;

/// It cannot be printed.
#[derive(Clone)]
pub struct Secret {
    header: HeaderValue,
    /// The one that the fleet is changing to, or from.
    other: Option<HeaderValue>,
}

/// A channel whose calls carry the secret.
pub type Authorized = InterceptedService<Channel, Secret>;

impl FromStr for Secret {
    type Err = WeakSecret;

    /// Space around it does not count, since files of secrets tend to end in a newline.
    fn from_str(secret: &str) -> Result<Self, WeakSecret> {
        let secret =
            Some(secret.trim()).filter(|it| it.chars().count() >= MIN_CHARS).ok_or(WeakSecret)?;
        let mut header = HeaderValue::from_bytes(format!("{SCHEME}{secret}").as_bytes())
            .map_err(|_| WeakSecret)?;
        header.set_sensitive(true);
        Ok(Self { header, other: None })
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("Secret")
    }
}

impl Secret {
    /// Callers may then give `other` in its place.
    pub fn or(self, other: Self) -> Self {
        Self { other: Some(other.header), ..self }
    }

    /// The bytes of this secret, and then of the other.
    pub fn accepted(&self) -> impl Iterator<Item = &[u8]> {
        [&self.header].into_iter().chain(&self.other).map(|it| &it.as_bytes()[SCHEME.len()..])
    }

    pub fn authorize(&self, channel: Channel) -> Authorized {
        InterceptedService::new(channel, self.clone())
    }

    /// It takes as long to say no whichever character is wrong.
    #[cfg(feature = "server")]
    pub fn is(&self, given: &[u8]) -> bool {
        self.accepted().any(|secret| subtle::ConstantTimeEq::ct_eq(secret, given).into())
    }

    pub(crate) fn header(&self) -> (HeaderName, HeaderValue) {
        (AUTHORIZATION, self.header.clone())
    }
}

impl Interceptor for Secret {
    fn call(&mut self, mut request: tonic::Request<()>) -> Result<tonic::Request<()>, Status> {
        request.metadata_mut().as_mut().extend([self.header()]);
        Ok(request)
    }
}
