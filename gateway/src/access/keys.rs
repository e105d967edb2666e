//! Makes and reads staff keys. Each is a JWT, signed with a hash of the fleet's secret.

use std::time::{Duration, UNIX_EPOCH};

use jsonwebtoken::{DecodingKey, EncodingKey, Header, Validation};
use outrigger_transport::Secret;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::roles::Role;

/// Lets people and secret scanners tell a key from the fleet's secret.
const PREFIX: &str = "outrigger_key_";
const MAX_NAME_CHARS: usize = 64;

/// Times are in Unix milliseconds.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StaffKey {
    pub name: String,
    pub role: Role,
    pub made: u64,
    pub expires: u64,
}

pub fn unix_ms() -> u64 {
    UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64
}

/// Whether what has been given in place of the fleet's secret is a staff key.
pub fn is_staff_key(secret: &Secret) -> bool {
    secret.accepted().any(|it| it.starts_with(PREFIX.as_bytes()))
}

pub fn check_name(name: &str) -> Result<(), String> {
    let is_plain = name.chars().all(|c| c.is_alphanumeric() || "-_.@+".contains(c));
    match is_plain && (1..=MAX_NAME_CHARS).contains(&name.chars().count()) {
        true => Ok(()),
        false => {
            Err(format!("a key's name is 1 to {MAX_NAME_CHARS} letters, digits and any of -_.@+"))
        }
    }
}

pub fn make_key(secret: &Secret, name: &str, role: Role, ttl: Duration) -> Result<String, String> {
    check_name(name)?;
    let (made, lifetime) = (unix_ms(), u64::try_from(ttl.as_millis()).unwrap_or(u64::MAX));
    let key =
        StaffKey { name: name.to_owned(), role, made, expires: made.saturating_add(lifetime) };
    let signer =
        EncodingKey::from_secret(&signing_key(secret.accepted().next().unwrap_or_default()));
    let token = jsonwebtoken::encode(&Header::default(), &key, &signer);
    token.map(|it| format!("{PREFIX}{it}")).map_err(|error| error.to_string())
}

/// Gives nothing unless one of the fleet's secrets has made it. It may have expired or been revoked.
pub fn read_key(secret: &Secret, token: &[u8]) -> Option<StaffKey> {
    let token = str::from_utf8(token).ok()?.strip_prefix(PREFIX)?;
    let mut validation = Validation::default();
    validation.required_spec_claims.clear();
    let read = |secret| {
        jsonwebtoken::decode(token, &DecodingKey::from_secret(&signing_key(secret)), &validation)
            .ok()
    };
    secret.accepted().find_map(read).map(|it| it.claims)
}

/// With the purpose in it, no player's token is a key, even where logins are signed with the same secret.
fn signing_key(secret: &[u8]) -> [u8; 32] {
    Sha256::new_with_prefix("outrigger staff key\n").chain_update(secret).finalize().into()
}
