//! `fleet services`, `fleet read` and `fleet call`.

use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Result, anyhow};
use clap::Subcommand;
use outrigger_gateway::service_key_json;
use outrigger_proto::{self as pb, admin_client::AdminClient};
use outrigger_transport::Authorized;
use serde_json::Value;

use crate::output::{inert, line, plain};

#[derive(Subcommand)]
pub enum Action {
    /// List the game's services, or the keys of one that have data
    Services { service: Option<String> },
    /// Print the data of a service's key, and its timers
    Read { service: String, key: String },
    /// Call a method of a service's key, and print its results
    Call {
        service: String,
        key: String,
        method: String,
        /// Each argument, as JSON
        #[arg(value_name = "JSON", allow_negative_numbers = true)]
        arguments: Vec<String>,
        /// Makes it safe to repeat: within 30 days, the same id takes effect once
        #[arg(long)]
        id: Option<String>,
    },
}

pub async fn act(mut admin: AdminClient<Authorized>, action: Action, as_json: bool) -> Result<()> {
    match action {
        Action::Services { service } => {
            let mut request = pb::ListServicesRequest {
                service: service.unwrap_or_default(),
                from: String::new(),
            };
            loop {
                let pb::ListServicesResponse { names, has_more } =
                    admin.list_services(request.clone()).await?.into_inner();
                let show = |name: &String| {
                    if as_json { Value::from(&**name).to_string() } else { plain(name) }
                };
                names.iter().for_each(|name| line(&show(name)));
                let Some(last) = names.last().filter(|_| has_more) else { break };
                request.from = format!("{last}\0");
            }
        }
        Action::Read { service, key } => {
            let read =
                admin.read_service(pb::ReadServiceRequest { service, key }).await?.into_inner();
            if as_json {
                line(&service_key_json(&read).to_string());
                return Ok(());
            }
            line(&inert(if read.data_json.is_empty() { "null" } else { &read.data_json }));
            for timer in read.timers {
                let due = humantime::format_rfc3339_seconds(
                    UNIX_EPOCH + Duration::from_millis(timer.due_ms),
                );
                let failures = if timer.tries > 0 {
                    format!(", after {} failures", timer.tries)
                } else {
                    String::new()
                };
                tracing::info!(
                    "timer {}: {} {} at {due}{failures}",
                    timer.id,
                    plain(&timer.method),
                    plain(&timer.arguments_json)
                );
            }
        }
        Action::Call { service, key, method, arguments, id } => {
            for (number, argument) in (1..).zip(&arguments) {
                serde_json::from_str::<Value>(argument)
                    .map_err(|error| anyhow!("argument {number} is not JSON: {error}. Text needs its quotes, as in '\"ann\"'"))?;
            }
            let arguments_json = format!("[{}]", arguments.join(","));
            let request = pb::CallServiceRequest {
                service,
                key,
                method,
                arguments_json,
                id: id.unwrap_or_default(),
            };
            let results = admin.call_service(request).await?.into_inner().results_json;
            let lines = if as_json {
                vec![&*results]
            } else {
                outrigger_storable::split_list(&results).map_err(|why| anyhow!(why))?
            };
            lines.into_iter().for_each(|json| line(&inert(json)));
        }
    }
    Ok(())
}
