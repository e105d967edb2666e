//! Who is calling the admin port, and the log of what they do.

use tonic::{Request, Status};

use super::keys::StaffKey;
use super::roles::{Right, Role};

/// The target of these lines, which no filter should hide.
pub const AUDIT_LOG: &str = "outrigger_audit";
/// No key can have this name.
const SECRET_NAME: &str = "the fleet's secret";

#[derive(Clone, Debug)]
pub enum Caller {
    Secret,
    /// Has the key that `dev` prints.
    ConsoleLink,
    Key(StaffKey),
}

impl Caller {
    /// The one that the guard has found for a request.
    pub fn of<T>(request: &Request<T>) -> Result<Self, Status> {
        let caller = request.extensions().get().cloned();
        caller.ok_or_else(|| Status::unauthenticated("the call has not passed the guard"))
    }

    /// A request of the `Admin` service in this caller's name.
    pub fn asks<T>(&self, message: T) -> Request<T> {
        let mut request = Request::new(message);
        request.extensions_mut().insert(self.clone());
        request
    }

    pub fn name(&self) -> &str {
        match self {
            Self::Secret => SECRET_NAME,
            Self::ConsoleLink => "the console's link",
            Self::Key(key) => &key.name,
        }
    }

    /// The secret has these too, besides [`Right::Own`].
    pub fn role(&self) -> Role {
        if let Self::Key(key) = self { key.role } else { Role::Operate }
    }

    /// Fails, and logs that, unless the caller has the right.
    pub fn needs(&self, right: Right, call: &str) -> Result<(), Status> {
        if matches!(self, Self::Secret) || self.role().rights().contains(&right) {
            return Ok(());
        }
        let able = Role::ALL.into_iter().filter(|it| it.rights().contains(&right));
        let needed = match Vec::from_iter(able.map(Role::name)).join(" or ") {
            none if none.is_empty() => SECRET_NAME.to_owned(),
            roles => format!("the role {roles}"),
        };
        let (name, role) = (self.name(), self.role().name());
        let why = format!("that needs {needed}, and the key {name} has the role {role}");
        Err(refuse(Some(name), call, Status::permission_denied(why)))
    }

    /// Logs a change or a reading before it begins, so that a caller who hangs up cannot hide one. If it
    /// fails, only the code is logged, since a script's error may quote its arguments.
    pub async fn logging<T>(
        &self,
        call: &str,
        subject: &str,
        action: impl Future<Output = Result<T, Status>>,
    ) -> Result<T, Status> {
        let (key, subject) = (self.name(), format!("{subject:.1024}"));
        tracing::info!(target: AUDIT_LOG, key, call, subject, "a call is made");
        action.await.inspect_err(|status| {
            tracing::info!(target: AUDIT_LOG, key, call, subject, code = ?status.code(), "a call has failed");
        })
    }
}

/// Logs a refusal, with the key's name if that is known.
pub fn refuse(key: Option<&str>, call: &str, status: Status) -> Status {
    let call = format!("{call:.200}");
    tracing::warn!(target: AUDIT_LOG, key, call, reason = status.message(), "a call is refused");
    status
}
