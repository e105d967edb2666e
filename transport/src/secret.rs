//! The fleet's secret, which every call to an admin port carries.

use std::fmt;
use std::str::FromStr;

use tonic::Status;
use tonic::codegen::http::header::{AUTHORIZATION, HeaderName, HeaderValue};
use tonic::service::Interceptor;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::Channel;

const MIN_CHARS: usize = 16;

#[derive(Debug, thiserror::Error)]
#[error("OUTRIGGER_SECRET must be at least {MIN_CHARS} characters, with no control character")]
pub struct WeakSecret;

/// It cannot be printed.
#[derive(Clone)]
pub struct Secret(HeaderValue);

/// A channel whose calls carry the secret.
pub type Authorized = InterceptedService<Channel, Secret>;

impl FromStr for Secret {
    type Err = WeakSecret;

    /// Space around it does not count, since files of secrets tend to end in a newline.
    fn from_str(secret: &str) -> Result<Self, WeakSecret> {
        let secret =
            Some(secret.trim()).filter(|it| it.chars().count() >= MIN_CHARS).ok_or(WeakSecret)?;
        let mut header = HeaderValue::from_bytes(format!("Bearer {secret}").as_bytes())
            .map_err(|_| WeakSecret)?;
        header.set_sensitive(true);
        Ok(Self(header))
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("Secret")
    }
}

impl Secret {
    pub fn authorize(&self, channel: Channel) -> Authorized {
        InterceptedService::new(channel, self.clone())
    }

    /// It takes as long to say no whichever character is wrong.
    #[cfg(feature = "server")]
    pub fn is(&self, given: &str) -> bool {
        subtle::ConstantTimeEq::ct_eq(self.0.as_bytes(), format!("Bearer {given}").as_bytes())
            .into()
    }

    pub(crate) fn header(&self) -> (HeaderName, HeaderValue) {
        (AUTHORIZATION, self.0.clone())
    }
}

impl Interceptor for Secret {
    fn call(&mut self, mut request: tonic::Request<()>) -> Result<tonic::Request<()>, Status> {
        request.metadata_mut().as_mut().extend([self.header()]);
        Ok(request)
    }
}
