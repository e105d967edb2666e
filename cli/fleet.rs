//! `fleet`: the operator's tool.

use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Result, anyhow, bail, ensure};
use clap::{Args, Subcommand};
use outrigger_gateway::{profile_json, server_json};
use outrigger_proto::{self as pb, admin_client::AdminClient};
use outrigger_transport::{Authorized, Url, failure_of};
use serde_json::{Value, json};
use tonic::{Code, Status};

use crate::output::{line, plain, table};
use crate::{flags, rollouts, services};

#[derive(Args)]
pub struct FleetCommand {
    /// A gateway's admin port
    #[arg(long, global = true, value_name = "URL", default_value = "http://127.0.0.1:7771")]
    admin: Url,
    /// Answer in JSON
    #[arg(long, global = true)]
    json: bool,
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// List the servers, with the version of the game that each runs
    List,
    /// List the players, with their servers
    Players {
        /// Only those whose name or id has this in it
        search: Option<String>,
    },
    /// Sample a running server, and say where its time goes
    Profile {
        /// From the SERVER column of `fleet list`
        server_id: String,
        /// How long to sample, up to a minute
        #[arg(long = "for", value_name = "DURATION", default_value = "5s")]
        duration: humantime::Duration,
    },
    /// Say which server a player is on, by their id and not their name
    Find { player_id: String },
    /// Drain a node, as SIGTERM does
    Drain {
        /// From the NODE column of `fleet list`
        node_id: String,
    },
    /// Disconnect a player
    Kick {
        player_id: String,
        /// For the player to read
        reason: Option<String>,
    },
    /// Publish a message to every server, from "gateway"
    Publish {
        topic: String,
        #[arg(value_name = "JSON", allow_hyphen_values = true)]
        message: String,
    },
    /// Print what is published on a topic from now on
    Tail { topic: String },
    #[command(flatten)]
    Service(services::Action),
    #[command(flatten)]
    Rollout(rollouts::Action),
    /// End every staff key of this name that has been made so far
    Revoke { name: String },
}

impl FleetCommand {
    pub async fn run(self) -> Result<()> {
        let admin = AdminClient::new(flags::secret_or_key()?.authorize(self.admin.channel()?));
        let outcome =
            act(admin.max_decoding_message_size(usize::MAX), self.action, self.json).await;
        outcome.map_err(|error| match error.downcast_ref::<Status>() {
            Some(status) => match failure_of(status) {
                Some(cause) => {
                    anyhow!("cannot reach the gateway at {}: {cause}", self.admin)
                }
                None if status.code() == Code::Unimplemented => {
                    anyhow!("{} is not a gateway's admin port", self.admin)
                }
                None => anyhow!("{}", status.message()),
            },
            None => error,
        })
    }
}

async fn act(mut admin: AdminClient<Authorized>, action: Action, as_json: bool) -> Result<()> {
    let done = |what: &str| {
        line(&if as_json { json!({ "done": what }).to_string() } else { what.to_owned() })
    };
    match action {
        Action::List => {
            let mut servers =
                admin.list_servers(pb::ListServersRequest::default()).await?.into_inner().servers;
            servers.sort_by_key(|it| (it.node_id.clone(), it.server_id.len()));
            let describe = |server: &pb::ServerInfo| {
                let mut described = server_json(server);
                described["gameVersion"] = server.game_version.as_str().into();
                described
            };
            let servers: Vec<_> = servers.iter().map(describe).collect();
            line(&if as_json { Value::Array(servers).to_string() } else { server_table(&servers) });
        }
        Action::Players { search } => {
            let request = pb::ListPlayersRequest { search: search.unwrap_or_default() };
            let pb::ListPlayersResponse { players, silent_nodes } =
                admin.list_players(request).await?.into_inner();
            line(&show_players(players, as_json));
            ensure!(
                silent_nodes.is_empty(),
                "the players on {} are missing, as no answer came",
                silent_nodes.join(" and ")
            );
        }
        Action::Profile { server_id, duration } => {
            let request =
                pb::ProfileRequest { server_id, seconds: duration.as_secs_f64().ceil() as u32 };
            let profile = admin.profile(request).await?.into_inner();
            line(&if as_json {
                profile_json(&profile).to_string()
            } else {
                show_profile(&profile)
            });
        }
        Action::Find { player_id } => {
            let request = pb::FindPlayerRequest { player_id: player_id.clone() };
            let server_id = Some(admin.find_player(request).await?.into_inner().server_id)
                .filter(|it| !it.is_empty());
            match server_id {
                _ if as_json => {
                    line(&json!({ "playerId": player_id, "serverId": server_id }).to_string())
                }
                Some(server_id) => line(&server_id),
                None => bail!("the player with the id {player_id:?} is on no server"),
            }
        }
        Action::Drain { node_id } => {
            admin.drain(pb::DrainRequest { node_id }).await.map(|_| done("draining"))?
        }
        Action::Kick { player_id, reason } => {
            let request = pb::KickRequest { player_id, reason: reason.unwrap_or_default() };
            admin.kick(request).await.map(|_| done("kicked"))?;
        }
        Action::Publish { topic, message } => {
            let request = pb::PublishRequest { topic, json: message, wait: true };
            let is_stored = admin.publish(request).await?.get_ref().stored;
            done(match (is_stored, as_json) {
                (true, _) => "published",
                (false, true) => "queued",
                (false, false) => "queued: it will be delivered once Redis takes it",
            });
        }
        Action::Service(action) => return services::act(admin, action, as_json).await,
        Action::Rollout(action) => return rollouts::act(admin, action, as_json).await,
        Action::Revoke { name } => {
            let now_ms = UNIX_EPOCH.elapsed()?.as_millis() as u64;
            let said = format!("revoked every key named {name:?}");
            admin.revoke(pb::RevokeRequest { name, now_ms }).await.map(|_| done(&said))?;
        }
        Action::Tail { topic } => return tail(admin, topic, as_json).await,
    }
    Ok(())
}

async fn tail(mut admin: AdminClient<Authorized>, topic: String, as_json: bool) -> Result<()> {
    let mut events = admin.subscribe(pb::SubscribeRequest { topic }).await?.into_inner();
    tracing::info!("listening for what is published from now on");
    while let Some(event) = events.message().await? {
        let message = serde_json::from_str(&event.json).unwrap_or(Value::Null);
        let text = match (event.gap, as_json) {
            (true, true) => json!({ "gap": true }).to_string(),
            (true, false) => "(gap: messages may have been lost)".to_owned(),
            (false, true) => json!({ "from": event.from, "message": message }).to_string(),
            (false, false) => plain(&format!("[{}] {message}", event.from)),
        };
        // Unlike a server, this has nothing more to do once nobody reads it.
        if std::io::Write::write_all(&mut std::io::stdout(), format!("{text}\n").as_bytes())
            .is_err()
        {
            return Ok(());
        }
    }
    bail!("the gateway has stopped")
}

fn server_table(servers: &[Value]) -> String {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let row = |it: &Value| {
        let privacy = if it["private"] == true { ", private" } else { "" };
        let (players, state) =
            (format!("{}/{}", it["players"], it["maxPlayers"]), text(&it["state"]) + privacy);
        [
            text(&it["serverId"]),
            text(&it["nodeId"]),
            text(&it["place"]),
            players,
            state,
            text(&it["gameVersion"]),
        ]
    };
    table(["SERVER", "NODE", "PLACE", "PLAYERS", "STATE", "GAME"], servers.iter().map(row))
}

fn show_players(mut players: Vec<pb::PlayerInfo>, as_json: bool) -> String {
    players.sort_by(|a, b| (&a.server_id, &a.id).cmp(&(&b.server_id, &b.id)));
    let rows = players.into_iter().map(|it| {
        let since = humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_secs(it.since));
        [it.id, it.name, it.server_id, it.place, since.to_string()]
    });
    let object = |row| {
        Value::from_iter(["playerId", "name", "serverId", "place", "since"].into_iter().zip(row))
    };
    match as_json {
        true => Value::from_iter(rows.map(object)).to_string(),
        false => table(["PLAYER", "NAME", "SERVER", "PLACE", "SINCE"], rows),
    }
}

fn show_profile(profile: &pb::ServerProfile) -> String {
    let pb::ServerProfile { total_ms, scripts_ms, engine_ms, handlers, lines } = profile;
    let share = |ms: f64| format!("{:.1}%", 100.0 * ms / total_ms.max(1.0));
    let [scripts, engine, idle] =
        [*scripts_ms, *engine_ms, (total_ms - scripts_ms - engine_ms).max(0.0)].map(share);
    let mut text = format!(
        "In {:.1} s: {scripts} in scripts, {engine} in the engine, {idle} idle",
        total_ms / 1e3
    );
    for (heading, entries) in
        [("HANDLER", handlers), ("LINE", lines)].into_iter().filter(|it| !it.1.is_empty())
    {
        let rows = entries.iter().map(|it| [share(it.ms), it.location.clone()]);
        text += &format!("\n\n{}", table(["TIME", heading], rows));
    }
    text
}
