//! Sends scripts' HTTP requests. Each goes out at most once, and follows no redirect.

use std::collections::BTreeMap;
use std::error::Error;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use outrigger_runtime::{CallError, HttpRequest, HttpResponse, MAX_HTTP_BODY, Reply, is_public};
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::{Client, redirect, retry};
use tokio::sync::Semaphore;

/// For the whole process. With the limit on a body, it bounds the memory that responses take.
const MAX_UNDER_WAY: usize = 512;
/// It is shorter than servers keep an idle connection, so that a request seldom meets one that is closing.
const IDLE_TIME: Duration = Duration::from_secs(2);

static UNDER_WAY: Semaphore = Semaphore::const_new(MAX_UNDER_WAY);
/// They are apart so that neither can use the other's connections.
static TO_ANY: LazyLock<reqwest::Result<Client>> = LazyLock::new(|| builder().build());
static TO_PUBLIC: LazyLock<reqwest::Result<Client>> =
    LazyLock::new(|| builder().dns_resolver(Arc::new(PublicOnly)).build());

/// The addresses that it checks are those that are connected to, so a name cannot change in between.
struct PublicOnly;

#[derive(Debug, thiserror::Error)]
#[error(
    "the host has a private address, and its entry in [http] allow does not say private = true"
)]
struct PrivateAddress;

impl Resolve for PublicOnly {
    fn resolve(&self, name: Name) -> Resolving {
        Box::pin(async move {
            let found = Vec::from_iter(tokio::net::lookup_host((name.as_str(), 0)).await?);
            match found.iter().all(|it| is_public(it.ip())) {
                true => Ok(Box::new(found.into_iter()) as Addrs),
                false => Err(PrivateAddress.into()),
            }
        })
    }
}

pub async fn fetch(request: HttpRequest) -> Result<Reply, CallError> {
    let busy = |_| CallError::Busy(format!("the node has {MAX_UNDER_WAY} HTTP requests under way"));
    let _place = UNDER_WAY.try_acquire().map_err(busy)?;
    tokio::time::timeout(request.timeout, send(request))
        .await
        .unwrap_or(Err(CallError::http_timeout()))
        .map(Reply::Http)
}

async fn send(
    HttpRequest { url, method, headers, body, may_be_private, .. }: HttpRequest,
) -> Result<HttpResponse, CallError> {
    let unsent = |why: &str| CallError::Unreachable(why.to_owned());
    let client = if may_be_private { &TO_ANY } else { &TO_PUBLIC }.as_ref();
    let client = client.map_err(|_| unsent("the node cannot set up TLS"))?;
    let may_have_body = ["POST", "PUT", "PATCH"].contains(&&*method);
    let method = method.parse().map_err(|_| unsent("the method is malformed"))?;
    let request = headers
        .into_iter()
        .fold(client.request(method, url), |request, (name, value)| request.header(name, value));
    // Some servers refuse a POST that does not say that it is empty.
    let request =
        if may_have_body { request.header("content-length", body.len()) } else { request };
    let mut response = request.body(body).send().await.map_err(for_scripts)?;

    let mut headers = BTreeMap::<String, Vec<u8>>::new();
    for name in response.headers().keys() {
        let values =
            Vec::from_iter(response.headers().get_all(name).iter().map(|it| it.as_bytes()));
        headers.insert(name.to_string(), values.join(&b", "[..]));
    }
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(for_scripts)? {
        body.extend_from_slice(&chunk);
        if body.len() > MAX_HTTP_BODY {
            return Err(CallError::http_too_large());
        }
    }
    Ok(HttpResponse { status: response.status().as_u16(), headers, body: body.into() })
}

fn builder() -> reqwest::ClientBuilder {
    let builder =
        Client::builder().no_proxy().redirect(redirect::Policy::none()).retry(retry::never());
    builder
        .pool_idle_timeout(IDLE_TIME)
        .user_agent(concat!("Outrigger/", env!("CARGO_PKG_VERSION")))
}

/// Only the root cause is given, as the others name the URL, which may hold a secret.
fn for_scripts(error: reqwest::Error) -> CallError {
    let error = error.without_url();
    let causes = std::iter::successors(Some(&error as &dyn Error), |it| (*it).source());
    match causes.last().unwrap_or(&error) {
        cause if cause.is::<PrivateAddress>() => CallError::Refused(cause.to_string()),
        cause if error.is_connect() => {
            CallError::Unreachable(format!("no connection could be made: {cause}"))
        }
        cause => CallError::Failed(format!("the connection broke: {cause}")),
    }
}
