//! Lets callers in at the admin port, by the fleet's secret or by a staff key.

mod caller;
mod keys;
mod revocations;
mod roles;

use std::sync::Arc;
use std::time::Duration;

use axum::extract::Request;
use axum::http::HeaderMap;
use axum::middleware::{Next, from_fn};
use axum::response::Response;
use outrigger_transport::{Secret, bearer_token};
use tonic::Status;

use crate::router::Router;
use caller::refuse;
pub use caller::{AUDIT_LOG, Caller};
use keys::{StaffKey, read_key, unix_ms};
pub use keys::{is_staff_key, make_key};
use revocations::Revocations;
pub use roles::{Right, Role};

/// How far ahead of a gateway's the clock that has made a key may be.
const CLOCK_LEEWAY_MS: u64 = 10_000;
/// How often the key of a stream is checked again.
const CHECK_INTERVAL: Duration = Duration::from_millis(500);

pub struct Access {
    secret: Secret,
    /// It opens the console and nothing else.
    console_key: Option<Secret>,
    revocations: Revocations,
}

/// One part of the admin port.
#[derive(Clone, Copy)]
pub struct Door {
    pub is_console: bool,
    /// What all its calls need, apart from what each does.
    pub needs: Option<Right>,
    pub refusal: fn(&HeaderMap, Status) -> Response,
}

impl Door {
    pub const PLAIN: Self =
        Self { is_console: false, needs: None, refusal: outrigger_transport::refusal };
}

impl Access {
    pub fn new(router: Arc<Router>, console_key: Option<Secret>) -> Arc<Self> {
        let secret = router.secret.clone();
        Arc::new(Self { secret, console_key, revocations: Revocations::new(router) })
    }

    /// Never returns.
    pub async fn keep_fresh(self: Arc<Self>) {
        self.revocations.keep_fresh().await;
    }

    /// Each request that gets through has a [`Caller`] among its extensions.
    pub fn guard(self: &Arc<Self>, routes: axum::Router, door: Door) -> axum::Router {
        let access = self.clone();
        routes.route_layer(from_fn(move |mut request: Request, next: Next| {
            let access = access.clone();
            async move {
                let (token, call) = (bearer_token(request.headers()), request.uri().path());
                match access.admit(token, door, call).await {
                    Ok(caller) => {
                        request.extensions_mut().insert(caller);
                        next.run(request).await
                    }
                    Err(status) => (door.refusal)(request.headers(), status),
                }
            }
        }))
    }

    /// `call` is for the log of a refusal.
    pub async fn admit(&self, token: &[u8], door: Door, call: &str) -> Result<Caller, Status> {
        if self.secret.is(token) {
            return Ok(Caller::Secret);
        }
        if door.is_console && self.console_key.as_ref().is_some_and(|it| it.is(token)) {
            return Ok(Caller::ConsoleLink);
        }
        let unknown =
            || Status::unauthenticated("the fleet's secret or the key is missing or wrong");
        let key = read_key(&self.secret, token).ok_or_else(|| refuse(None, call, unknown()))?;
        self.check(&key, call).await?;
        let caller = Caller::Key(key);
        door.needs.map_or(Ok(()), |right| caller.needs(right, call)).map(|()| caller)
    }

    /// Returns, with the reason, once the caller's key has expired or been revoked.
    pub async fn until_ended(self: Arc<Self>, caller: Caller, call: &str) -> Status {
        let Caller::Key(key) = caller else { return std::future::pending().await };
        loop {
            tokio::time::sleep(CHECK_INTERVAL).await;
            if let Err(status) = self.check(&key, call).await {
                return status;
            }
        }
    }

    /// `now_ms` is the time by the caller's clock.
    pub async fn revoke(&self, name: String, now_ms: u64) -> Result<(), Status> {
        keys::check_name(&name).map_err(Status::invalid_argument)?;
        let now = unix_ms();
        self.revocations.revoke(name, now_ms.clamp(now, now + CLOCK_LEEWAY_MS)).await
    }

    async fn check(&self, key: &StaffKey, call: &str) -> Result<(), Status> {
        let (name, now) = (&key.name, unix_ms());
        let verdict = if now >= key.expires {
            Err(Status::unauthenticated(format!("the key {name} has expired")))
        } else if key.made > now + CLOCK_LEEWAY_MS {
            let why = format!("the key {name} was made by a clock that is ahead of the gateway's");
            Err(Status::unauthenticated(why))
        } else {
            self.revocations.check(key).await
        };
        verdict.map_err(|status| refuse(Some(name), call, status))
    }
}
