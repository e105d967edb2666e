//! Asks a gateway for a seat. A client that will play over a WebSocket asks in JSON, so that it needs
//! nothing but HTTP/1.1 of whatever stands between.

use std::sync::LazyLock;
use std::time::Duration;

use outrigger_proto::{self as pb, gateway_client::GatewayClient, join_request::Login};
use outrigger_transport::{Protocol, Url, explain, failure_of};
use reqwest::header::CONTENT_TYPE;
use serde_json::{Value, json};
use tonic::{Code, Status};

const JOIN_TIME: Duration = Duration::from_secs(10);

/// It is shared because it reads the system's roots. It keeps no connection, and like a link it uses no proxy.
static HTTP: LazyLock<reqwest::Result<reqwest::Client>> = LazyLock::new(|| {
    let builder = reqwest::Client::builder().http1_only().no_proxy().pool_max_idle_per_host(0);
    builder.redirect(reqwest::redirect::Policy::none()).build()
});

enum Failure {
    /// The gateway's own answer.
    Refused(Status),
    OutOfReach(String),
    NoGateway,
}

pub async fn ask_for_seat(
    gateway: Url,
    protocol: Protocol,
    request: pb::JoinRequest,
) -> Result<pb::JoinResponse, Status> {
    let ask = async {
        match protocol {
            Protocol::Grpc => over_grpc(&gateway, request).await,
            Protocol::WebSocket => over_http(&gateway, request).await,
        }
    };
    let silent = |_| Err(Failure::OutOfReach("it does not answer".to_owned()));
    tokio::time::timeout(JOIN_TIME, ask).await.unwrap_or_else(silent).map_err(|failure| {
        match failure {
            Failure::Refused(status) => status,
            Failure::OutOfReach(why) => {
                Status::unavailable(format!("{gateway} is out of reach: {why}"))
            }
            Failure::NoGateway => {
                Status::unimplemented(format!("{gateway} is not a gateway's port for players"))
            }
        }
    })
}

/// The public servers that take players, of one place or with `""` of all. It asks in gRPC.
pub async fn list_servers(gateway: &Url, place: &str) -> Result<Vec<pb::ServerInfo>, Status> {
    let channel = gateway.channel().map_err(|it| Status::invalid_argument(it.to_string()))?;
    let mut request = tonic::Request::new(pb::ListServersRequest { place: place.to_owned() });
    request.set_timeout(JOIN_TIME);
    Ok(GatewayClient::new(channel).list_servers(request).await?.into_inner().servers)
}

async fn over_grpc(gateway: &Url, request: pb::JoinRequest) -> Result<pb::JoinResponse, Failure> {
    let channel = gateway
        .channel()
        .map_err(|it| Failure::Refused(Status::invalid_argument(it.to_string())))?;
    match GatewayClient::new(channel).join(request).await {
        Ok(seat) => Ok(seat.into_inner()),
        Err(status) if status.code() == Code::Unimplemented => Err(Failure::NoGateway),
        Err(status) => {
            Err(failure_of(&status).map_or(Failure::Refused(status), Failure::OutOfReach))
        }
    }
}

async fn over_http(gateway: &Url, request: pb::JoinRequest) -> Result<pb::JoinResponse, Failure> {
    let broken = |error: &reqwest::Error| Failure::OutOfReach(explain(error));
    let post = HTTP.as_ref().map_err(broken)?.post(format!("{gateway}/v1/join"));
    let post = post.header(CONTENT_TYPE, "application/json").body(body_of(request)?.to_string());
    let response = post.send().await.map_err(|error| broken(&error.without_url()))?;
    let status = response.status();
    let body = response.bytes().await.map_err(|error| broken(&error.without_url()))?;
    let body: Value = serde_json::from_slice(&body).unwrap_or_default();
    let text = |name: &str| body[name].as_str().unwrap_or_default().to_owned();
    if status.is_success() && body["ticket"].is_string() {
        Ok(pb::JoinResponse {
            ticket: text("ticket"),
            url: text("url"),
            server_id: text("serverId"),
        })
    } else if let Some(code) = outrigger_transport::code_named(&text("code")) {
        Err(Failure::Refused(Status::new(code, text("message"))))
    } else if status.is_server_error() || [408, 429].contains(&status.as_u16()) {
        // A proxy in front of the gateways answers in its own way while they are away.
        Err(Failure::OutOfReach(status.to_string()))
    } else {
        Err(Failure::NoGateway)
    }
}

fn body_of(request: pb::JoinRequest) -> Result<Value, Failure> {
    let mut body = json!({ "place": request.place, "serverId": request.server_id });
    match request.login {
        Some(Login::Token(token)) => body["token"] = token.into(),
        Some(Login::GuestName(name)) => {
            (body["guestName"], body["guestKey"]) = (name.into(), request.guest_key.into());
        }
        None => {}
    }
    if !request.filter_json.is_empty() {
        let bad =
            |_| Failure::Refused(Status::invalid_argument("the filter must be a JSON object"));
        body["filter"] = Value::Object(serde_json::from_str(&request.filter_json).map_err(bad)?);
    }
    if !request.data_json.is_empty() {
        let bad = |_| Failure::Refused(Status::invalid_argument("the join's data must be JSON"));
        body["data"] = serde_json::from_str(&request.data_json).map_err(bad)?;
    }
    Ok(body)
}
