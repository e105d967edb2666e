//! What tests do at the admin port, as staff and backends would.

use serde_json::Value;

use super::*;

pub const OFFICE: &str = "tests/games/office";

/// What `outrigger` prints with this token for its secret, or its error.
pub async fn run_as(token: &str, args: &str) -> Result<String, String> {
    let (process, code) = Process::run(outrigger(args).env("OUTRIGGER_SECRET", token)).await;
    if code == 0 { Ok(process.stdout()) } else { Err(process.stderr()) }
}

pub async fn key(name: &str, role: &str) -> String {
    run_as(SECRET, &format!("key {name} --role {role}")).await.unwrap()
}

#[derive(Clone)]
pub struct Backend {
    admin: String,
    token: String,
    idempotency_key: Option<String>,
}

impl Backend {
    pub fn new(gateway: &Part, token: &str) -> Self {
        Self { admin: gateway.admin.clone(), token: token.to_owned(), idempotency_key: None }
    }

    pub fn once(&self, key: &str) -> Self {
        Self { idempotency_key: Some(key.to_owned()), ..self.clone() }
    }

    /// `call` is a method and a path. Gives the status, a space and the body.
    pub async fn send(&self, call: &str, body: &str) -> String {
        let (method, path) = call.split_once(' ').unwrap();
        let mut request = http().request(method.parse().unwrap(), format!("{}{path}", self.admin));
        if let Some(key) = &self.idempotency_key {
            request = request.header("Idempotency-Key", key);
        }
        if path.starts_with("/console") {
            request = request.header("Content-Type", "application/json");
        }
        let response = request.bearer_auth(&self.token).body(body.to_owned()).send().await.unwrap();
        format!("{} {}", response.status().as_u16(), response.text().await.unwrap())
    }

    /// The body of a call that must succeed.
    pub async fn ask(&self, call: &str, body: &str) -> Value {
        let answer = self.send(call, body).await;
        serde_json::from_str(answer.strip_prefix("200 ").expect(&answer)).unwrap()
    }

    pub async fn fails(&self, call: &str, body: &str, status: u16, text: &str) {
        let answer = self.send(call, body).await;
        assert!(
            answer.starts_with(&format!("{status} ")) && answer.contains(text),
            "{call}: {answer}"
        );
    }
}
