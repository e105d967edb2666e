//! Logins that are verified with a provider's public keys.

use jsonwebtoken::{Algorithm, EncodingKey, Header};
use outrigger_proto::{self as pb, join_request::Login};
use serde_json::{Value, json};
use tonic::Code;

use super::harness::*;
use super::logins::{base64, now, with};

/// Gives its URL.
async fn serve_file(path: &std::path::Path) -> String {
    let (site, path) =
        (tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap(), path.to_owned());
    let url = format!("http://{}/", site.local_addr().unwrap());
    let page = axum::routing::get(async move || std::fs::read_to_string(&path).unwrap());
    tokio::spawn(axum::serve(site, axum::Router::new().route("/", page)).into_future());
    url
}

/// A login service that signs for many applications with one key.
struct Provider(rcgen::KeyPair);

impl Provider {
    fn new() -> Self {
        Self(rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap())
    }

    fn jwk(&self, id: &str) -> Value {
        let (x, y) = self.0.public_key_raw()[1..].split_at(32);
        json!({ "kty": "EC", "crv": "P-256", "kid": id, "x": base64(x), "y": base64(y) })
    }

    fn login(&self, id: &str, audience: Option<Value>) -> pb::JoinRequest {
        let header = Header { kid: Some(id.to_owned()), ..Header::new(Algorithm::ES256) };
        let mut claims = json!({ "sub": "ann", "exp": now() + 600 });
        claims.as_object_mut().unwrap().extend(audience.map(|it| ("aud".to_owned(), it)));
        let key = EncodingKey::from_ec_der(&self.0.serialize_der());
        with(Login::Token(jsonwebtoken::encode(&header, &claims, &key).unwrap()))
    }
}

#[tokio::test]
async fn public_keys_come_from_a_file_or_a_url_and_may_rotate() {
    let fleet = Fleet::start(&[""]).await;
    let providers = [Provider::new(), Provider::new()];
    let jwks =
        |index: usize| json!({ "keys": [providers[index].jwk(&index.to_string())] }).to_string();
    let login = |index: usize, id: &str| providers[index].login(id, None);
    let folder = folder_with(&[("keys.json", &jwks(0))]);
    let path = folder.path().join("keys.json");
    let url = serve_file(&path).await;

    let mut gateways = Vec::new();
    for source in [path.display().to_string(), url] {
        let gateway = Fleet::gateway(&fleet.redis, &format!("--auth-jwks {source}")).await;
        gateway.join(login(0, "0")).await.unwrap();
        assert_eq!(gateway.join(login(1, "0")).await.unwrap_err().code(), Code::Unauthenticated);
        gateways.push(gateway);
    }
    std::fs::write(&path, jwks(1)).unwrap();
    for gateway in gateways {
        until("the new key to be read", async || gateway.join(login(1, "1")).await.is_ok()).await;
        assert_eq!(gateway.join(login(0, "0")).await.unwrap_err().code(), Code::Unauthenticated);
    }
}

#[tokio::test]
async fn another_applications_token_is_refused_and_unfamiliar_keys_are_passed_over() {
    let (fleet, provider) = (Fleet::start(&[""]).await, Provider::new());
    let but = |id: &str, member: &str, value: Value| {
        let mut jwk = provider.jwk(id);
        jwk[member] = value;
        jwk
    };
    let keys = json!({ "keys": [
        { "kty": "EC", "crv": "P-521", "alg": "ES512", "kid": "good", "x": "AA", "y": "AA" },
        { "kty": "OKP", "crv": "Ed448", "x": "AA" },
        { "kty": "AKP" },
        but("agreeing", "alg", json!("ECDH-ES")),
        but("encrypting", "use", json!("enc")),
        but("wrapping", "key_ops", json!(["wrapKey"])),
        but("good", "use", json!("sig")),
    ] });
    let folder = folder_with(&[("keys.json", &keys.to_string())]);
    let flags = format!("--auth-jwks {}", folder.path().join("keys.json").display());
    let unset = Fleet::gateway(&fleet.redis, &flags).await;
    let set = Fleet::gateway(&fleet.redis, &format!("{flags} --auth-audience ours")).await;

    unset.join(provider.login("good", None)).await.unwrap();
    set.join(provider.login("good", Some(json!("ours")))).await.unwrap();
    for id in ["agreeing", "encrypting", "wrapping"] {
        assert!(
            unset.join(provider.login(id, None)).await.unwrap_err().message().contains("no key"),
            "{id}"
        );
    }
    for gateway in [&unset, &set] {
        for audience in [json!("theirs"), json!(["theirs"]), json!([]), json!(7), Value::Null] {
            let refusal = gateway.join(provider.login("good", Some(audience))).await.unwrap_err();
            assert!(refusal.message().contains("aud"), "{refusal}");
        }
        assert!(gateway.process.line("--auth-audience").await.contains("theirs"));
    }
}

#[tokio::test]
async fn a_gateway_that_can_verify_no_login_is_not_ready_until_it_can() {
    let (fleet, provider) = (Fleet::start(&[""]).await, Provider::new());
    let folder = folder_with(&[("keys.json", r#"{ "keys": [{ "kty": "OKP", "crv": "Ed448" }] }"#)]);
    let (url, path) =
        (serve_file(&folder.path().join("keys.json")).await, folder.path().join("keys.json"));
    let gateway = Part::start(&mut outrigger(&format!(
        "gateway --redis {} --auth-jwks {url}",
        fleet.redis.url()
    )))
    .await;
    until("the reason", async || matches!(gateway.get("/readyz").await, (503, why) if why.contains("it has no RSA"))).await;
    std::fs::write(path, json!({ "keys": [provider.jwk("new")] }).to_string()).unwrap();
    until("the gateway to be ready", async || gateway.get("/readyz").await.0 == 200).await;
    gateway.join(provider.login("new", None)).await.unwrap();
}
