//! Turns a login into an identity.

mod jwks;
mod keys;

use std::collections::HashMap;
use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{Algorithm, DecodingKey, EncodingKey, Header, Validation};
use outrigger_proto::{self as pb, join_request::Login};
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};
use tonic::Status;

use jwks::Jwks;

/// No token's `sub` may start with this, so a guest can never have a real player's id.
const GUEST_PREFIX: &str = "guest:";
const MAX_NAME_CHARS: usize = 64;
const MAX_ID_CHARS: usize = 256;
const MAX_TOKEN_BYTES: usize = 16 << 10;
const MIN_SECRET_CHARS: usize = 16;
/// How far the login service's clock may be from the gateway's.
const LEEWAY: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Guests {
    #[default]
    Refused,
    /// Each gets an id of its own.
    Allowed,
    /// A guest's name is its id. Anybody can be anybody, so this is for working on a game.
    ByName,
}

#[derive(Clone, Default)]
pub struct AuthConfig {
    pub guests: Guests,
    /// For HS256.
    pub secret: Option<String>,
    /// A file or a URL.
    pub jwks: Option<String>,
    pub issuer: Option<String>,
    pub audience: Option<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum AuthError {
    #[error("the auth secret must be at least {MIN_SECRET_CHARS} characters")]
    WeakSecret,
    #[error("cannot use the JWKS: {0}")]
    Jwks(String),
    #[error("cannot sign the token: {0}")]
    Sign(#[from] jsonwebtoken::errors::Error),
}

pub struct Auth {
    config: AuthConfig,
    key: Option<DecodingKey>,
    jwks: Option<Jwks>,
    /// Paces the log's lines about audiences.
    warnings: DefaultDirectRateLimiter,
}

/// Signs a login token with the configuration's secret, issuer and audience.
pub fn sign_token(
    config: &AuthConfig,
    player_id: &str,
    name: Option<&str>,
    lifetime: Duration,
) -> Result<String, AuthError> {
    let key = EncodingKey::from_secret(secret(config)?.ok_or(AuthError::WeakSecret)?);
    let expiry =
        SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().saturating_add(lifetime).as_secs();
    let mut claims = json!({ "sub": player_id, "exp": expiry });
    for (claim, value) in
        [("name", name), ("iss", config.issuer.as_deref()), ("aud", config.audience.as_deref())]
    {
        if let Some(value) = value {
            claims[claim] = value.into();
        }
    }
    Ok(jsonwebtoken::encode(&Header::default(), &claims, &key)?)
}

fn secret(config: &AuthConfig) -> Result<Option<&[u8]>, AuthError> {
    match config.secret.as_deref().map(str::trim) {
        Some(secret) if secret.chars().count() < MIN_SECRET_CHARS => Err(AuthError::WeakSecret),
        secret => Ok(secret.map(str::as_bytes)),
    }
}

impl Auth {
    pub async fn new(config: AuthConfig) -> Result<Self, AuthError> {
        let key = secret(&config)?.map(DecodingKey::from_secret);
        let jwks = match &config.jwks {
            Some(source) => Some(Jwks::open(source).await.map_err(AuthError::Jwks)?),
            None => None,
        };
        let warnings = RateLimiter::direct(Quota::per_minute(NonZeroU32::MIN));
        Ok(Self { config, key, jwks, warnings })
    }

    /// Why nobody could join, if that is for want of the public keys.
    pub fn ready(&self) -> Result<(), String> {
        let is_only_way = self.key.is_none() && self.config.guests == Guests::Refused;
        let fault = self.jwks.as_ref().filter(|_| is_only_way).and_then(Jwks::fault);
        fault.map_or(Ok(()), |why| Err(AuthError::Jwks(why).to_string()))
    }

    pub async fn keep_keys(self: Arc<Self>) {
        if let Some(jwks) = &self.jwks {
            jwks.keep_trying().await;
        }
    }

    pub async fn identify(
        &self,
        login: Option<Login>,
        guest_key: &str,
    ) -> Result<pb::Identity, Status> {
        match login {
            Some(Login::Token(token)) => self.player(token.trim()).await,
            Some(Login::GuestName(name)) => self.guest(name.trim(), guest_key),
            None => Err(Status::unauthenticated("a join needs a token or a guest name")),
        }
    }

    fn guest(&self, name: &str, key: &str) -> Result<pb::Identity, Status> {
        let id = match self.config.guests {
            Guests::Refused => {
                return Err(Status::unauthenticated("this game does not allow guests"));
            }
            Guests::Allowed => guest_id(key)?,
            Guests::ByName => name.to_owned(),
        };
        if !is_plain(name, MAX_NAME_CHARS) {
            let why = format!(
                "a name must be 1 to {MAX_NAME_CHARS} characters, with no control character"
            );
            return Err(Status::invalid_argument(why));
        }
        Ok(pb::Identity { id, name: name.to_owned(), ..Default::default() })
    }

    async fn player(&self, token: &str) -> Result<pb::Identity, Status> {
        let header =
            jsonwebtoken::decode_header(token).ok().filter(|_| token.len() <= MAX_TOKEN_BYTES);
        let header = header.ok_or_else(|| refused("it is malformed, too long or unsigned"))?;
        if has_critical_extension(token) {
            return Err(refused("its header has crit, and this gateway knows no extension"));
        }
        // The algorithm picks the kind of key, so a public key is never taken for a shared secret.
        let key = match (header.alg, &self.jwks) {
            (Algorithm::HS256, _) => self.key.clone(),
            (Algorithm::HS384 | Algorithm::HS512, _) | (_, None) => None,
            (_, Some(jwks)) => jwks.key(&header).await?,
        };
        let key = key.ok_or_else(|| refused("this gateway has no key for it"))?;
        let decoded =
            jsonwebtoken::decode::<Box<RawValue>>(token, &key, &self.validation(header.alg));
        let json = decoded.map_err(|error| refused(&describe(error.kind())))?.claims;
        let malformed = |_| refused("its claims are malformed");
        let claims: Map<String, Value> = serde_json::from_str(json.get()).map_err(malformed)?;
        if claims.get("nbf").is_some_and(|time| !time.is_number()) {
            return Err(refused("its nbf is not a number"));
        }
        self.check_audience(claims.get("aud"), header.alg)?;

        let id = match claims.get("sub") {
            Some(Value::Number(_)) => digits_of_subject(json.get()),
            other => other.and_then(Value::as_str).map(str::to_owned),
        };
        let id = id
            .filter(|id| is_player_id(id))
            .ok_or_else(|| refused("its sub cannot be a player's id"))?;
        let name = claims.get("name").and_then(Value::as_str);
        let name = name.filter(|name| is_plain(name, MAX_NAME_CHARS)).unwrap_or(&id).to_owned();
        Ok(pb::Identity { id, name, claims_json: json.get().to_owned(), ..Default::default() })
    }

    /// A provider may sign all its customers' tokens with the same keys, so only `aud` says whom one is
    /// for (RFC 7519, 4.1.3). A shared secret is the studio's alone.
    fn check_audience(&self, claim: Option<&Value>, algorithm: Algorithm) -> Result<(), Status> {
        let names = |ours: &str, claim: &Value| {
            claim == ours || claim.as_array().is_some_and(|list| list.iter().any(|it| it == ours))
        };
        let (claim, advice) = match (&self.config.audience, claim) {
            (Some(_), None) => (&Value::Null, "is not the --auth-audience"),
            (Some(ours), Some(claim)) if !names(ours, claim) => {
                (claim, "is not the --auth-audience")
            }
            (None, Some(claim)) if algorithm != Algorithm::HS256 => {
                (claim, "may be another application's: give your own as --auth-audience")
            }
            _ => return Ok(()),
        };
        if self.warnings.check().is_ok() {
            tracing::warn!("a token is refused, as its aud {:.200} {advice}", claim.to_string());
        }
        Err(refused(if claim.is_null() && self.config.audience.is_some() {
            "it has no aud claim"
        } else {
            "it has the wrong audience"
        }))
    }

    fn validation(&self, algorithm: Algorithm) -> Validation {
        let mut validation = Validation::new(algorithm);
        (validation.leeway, validation.validate_nbf) = (LEEWAY.as_secs(), true);
        // The library would let an `aud` pass that is not text.
        validation.validate_aud = false;
        if let Some(issuer) = &self.config.issuer {
            validation.set_issuer(&[issuer]);
            validation.required_spec_claims.insert("iss".to_owned());
        }
        validation
    }
}

/// Other players see the id, so it must not give the key away.
fn guest_id(key: &str) -> Result<String, Status> {
    let bytes = match key.len() {
        0 => uuid::Uuid::new_v4().into_bytes().to_vec(),
        1..MIN_SECRET_CHARS => {
            let why = format!("a guest's key must be at least {MIN_SECRET_CHARS} bytes");
            return Err(Status::invalid_argument(why));
        }
        _ => Sha256::digest(key)[..16].to_vec(),
    };
    Ok(format!("{GUEST_PREFIX}{}", hex::encode(bytes)))
}

/// Whether a token may have this as its `sub`.
pub fn is_player_id(id: &str) -> bool {
    is_plain(id, MAX_ID_CHARS) && !id.starts_with(GUEST_PREFIX)
}

/// It is read from the text, since it may have more digits than a number can hold.
fn digits_of_subject(claims: &str) -> Option<String> {
    let claims: HashMap<String, &RawValue> = serde_json::from_str(claims).ok()?;
    let written = claims.get("sub")?.get();
    let whole = written.strip_suffix(".0").unwrap_or(written);
    (!whole.contains(['.', 'e', 'E'])).then(|| whole.to_owned())
}

fn is_plain(text: &str, max_chars: usize) -> bool {
    !text.is_empty() && text.chars().nth(max_chars).is_none() && !text.contains(char::is_control)
}

fn describe(kind: &ErrorKind) -> String {
    match kind {
        ErrorKind::ExpiredSignature => "it has expired".to_owned(),
        ErrorKind::ImmatureSignature => "it is not valid yet".to_owned(),
        ErrorKind::InvalidIssuer => "it has the wrong issuer".to_owned(),
        ErrorKind::MissingRequiredClaim(claim) => format!("it has no {claim} claim"),
        _ => "its signature or its form is wrong".to_owned(),
    }
}

/// RFC 7515 has such a token refused by whoever does not know the extension. The library does not look.
fn has_critical_extension(token: &str) -> bool {
    let json = BASE64_URL_SAFE_NO_PAD.decode(token.split('.').next().unwrap_or_default());
    let header = serde_json::from_slice::<Value>(&json.unwrap_or_default());
    header.is_ok_and(|it| it.get("crit").is_some())
}

fn refused(why: &str) -> Status {
    Status::unauthenticated(format!("the token is refused: {why}"))
}
