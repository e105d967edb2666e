//! `fleet versions`, `fleet promote` and `fleet withdraw`.

use anyhow::Result;
use clap::Subcommand;
use outrigger_gateway::version_json;
use outrigger_proto::{self as pb, admin_client::AdminClient, list_versions_response::Version};
use outrigger_transport::Authorized;
use serde_json::{Value, json};

use crate::output::{line, table};

#[derive(Subcommand)]
pub enum Action {
    /// List the versions of the game that are running, with their players and errors
    Versions,
    /// Move everybody to this version, by draining the nodes of all the others
    Promote {
        /// From `fleet versions`; its first few characters will do
        #[arg(id = "game_version", value_name = "VERSION")]
        version: String,
    },
    /// Take a version back, by draining its nodes
    Withdraw {
        /// From `fleet versions`; its first few characters will do
        #[arg(id = "game_version", value_name = "VERSION")]
        version: String,
    },
}

pub async fn act(mut admin: AdminClient<Authorized>, action: Action, as_json: bool) -> Result<()> {
    let drained = match action {
        Action::Versions => {
            let listed = admin.list_versions(pb::ListVersionsRequest {}).await?.into_inner();
            line(&show(&listed.versions, as_json));
            return Ok(());
        }
        Action::Promote { version } => admin.promote(pb::RolloutRequest { version }).await?,
        Action::Withdraw { version } => admin.withdraw(pb::RolloutRequest { version }).await?,
    };
    line(&match drained.into_inner().draining_node_ids {
        ids if as_json => json!({ "draining": ids }).to_string(),
        ids if ids.is_empty() => "no node is left to drain".to_owned(),
        ids => format!("draining {}", ids.join(" ")),
    });
    Ok(())
}

fn show(versions: &[Version], as_json: bool) -> String {
    let row = |it: &Version| {
        let state = match it.canary {
            Some(share) => format!("canary, {share}%"),
            None if it.draining_nodes == it.nodes => "draining".to_owned(),
            None => "live".to_owned(),
        };
        let [nodes, players] = [it.nodes, it.players].map(|count| count.to_string());
        [it.version.clone(), state, nodes, players, it.script_errors.to_string()]
    };
    match as_json {
        true => Value::from_iter(versions.iter().map(version_json)).to_string(),
        false => {
            table(["VERSION", "STATE", "NODES", "PLAYERS", "ERRORS"], versions.iter().map(row))
        }
    }
}
