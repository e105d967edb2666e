//! Hands the game's HTTP requests to the test's fake.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

use outrigger_runtime::{CallError, HttpRequest, HttpResponse, MAX_HTTP_BODY, Reply};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::clock::{VirtualClock, until};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FakeResponse {
    status: Option<u16>,
    headers: Option<BTreeMap<String, String>>,
    body: Option<String>,
}

#[derive(Default)]
pub struct Web {
    has_fake: Cell<bool>,
    last_request: Cell<u64>,
    untaken: RefCell<Vec<Value>>,
    /// `None` is a connection that breaks.
    responses: RefCell<BTreeMap<u64, Option<FakeResponse>>>,
}

impl Web {
    pub async fn fetch(
        &self,
        clock: &VirtualClock,
        request: HttpRequest,
    ) -> Result<Reply, CallError> {
        if !self.has_fake.get() {
            return Err(CallError::Unreachable(
                "a test has no network: use fleet:fakeHttp".to_owned(),
            ));
        }
        self.last_request.update(|last| last + 1);
        let (id, deadline, text) =
            (self.last_request.get(), clock.elapsed() + request.timeout, String::from_utf8_lossy);
        let headers =
            BTreeMap::from_iter(request.headers.iter().map(|(name, value)| (name, text(value))));
        let shown = json!({ "url": request.url, "method": request.method, "headers": headers, "body": text(&request.body) });
        self.untaken.borrow_mut().push(json!({ "id": id, "request": shown }));
        let timeout = || (clock.elapsed() >= deadline).then(|| Err(CallError::http_timeout()));
        let response =
            until(|| self.responses.borrow_mut().remove(&id).map(Ok).or_else(timeout)).await?;
        let FakeResponse { status, headers, body } =
            response.ok_or(CallError::Failed("the connection broke".to_owned()))?;
        if body.as_ref().is_some_and(|body| body.len() > MAX_HTTP_BODY) {
            return Err(CallError::http_too_large());
        }
        let headers = headers
            .into_iter()
            .flatten()
            .map(|(name, value)| (name.to_ascii_lowercase(), value.into_bytes()));
        Ok(Reply::Http(HttpResponse {
            status: status.unwrap_or(200),
            headers: headers.collect(),
            body: body.unwrap_or_default().into(),
        }))
    }

    pub fn take_requests(&self) -> Value {
        self.has_fake.set(true);
        self.untaken.take().into()
    }

    pub fn respond(&self, id: u64, response: Option<FakeResponse>) {
        self.responses.borrow_mut().insert(id, response);
    }
}
