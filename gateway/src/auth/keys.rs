//! Picks out of a JWK set (RFC 7517) the keys that can verify a token.

use jsonwebtoken::Algorithm::{self, *};
use jsonwebtoken::DecodingKey;
use serde::Deserialize;
use serde_json::Value;

pub struct PublicKey {
    pub id: Option<String>,
    /// What it may verify. There is at least one.
    pub algorithms: Vec<Algorithm>,
    pub key: DecodingKey,
}

/// A key that is of an unknown kind, or meant for something else, is passed over.
pub fn usable_keys(text: &str) -> Result<Vec<PublicKey>, serde_json::Error> {
    #[derive(Deserialize)]
    struct Set {
        keys: Vec<Value>,
    }
    let set: Set = serde_json::from_str(text.trim_start_matches('\u{feff}'))?;
    Ok(set.keys.iter().filter_map(read_key).collect())
}

fn read_key(jwk: &Value) -> Option<PublicKey> {
    let text = |member: &str| jwk[member].as_str();
    let part = |member| text(member).map(|it| it.trim_end_matches('='));
    let curve = || DecodingKey::from_ec_components(part("x")?, part("y")?).ok();
    let (mut algorithms, key) = match (text("kty")?, text("crv")) {
        ("RSA", _) => (
            vec![RS256, RS384, RS512, PS256, PS384, PS512],
            DecodingKey::from_rsa_components(part("n")?, part("e")?).ok()?,
        ),
        ("EC", Some("P-256")) => (vec![ES256], curve()?),
        ("EC", Some("P-384")) => (vec![ES384], curve()?),
        ("OKP", Some("Ed25519")) => {
            (vec![EdDSA], DecodingKey::from_ed_components(part("x")?).ok()?)
        }
        _ => return None,
    };
    // An Ed25519 key may name its curve in place of EdDSA (RFC 9864).
    if let Some(name) = text("alg").filter(|name| *name != "Ed25519") {
        algorithms.retain(|algorithm| name.parse().ok() == Some(*algorithm));
    }
    let is_for_verifying = text("use").is_none_or(|purpose| purpose == "sig")
        && jwk["key_ops"].as_array().is_none_or(|uses| uses.contains(&"verify".into()));
    let id = text("kid").map(str::to_owned);
    (is_for_verifying && !algorithms.is_empty()).then_some(PublicKey { id, algorithms, key })
}
