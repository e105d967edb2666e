//! `client` and `token`.

use std::io::BufRead;

use anyhow::{Result, ensure};
use clap::Args;
use outrigger_client::{JoinOptions, Observer, PlayerLocation, Undelivered};
use outrigger_gateway::AuthConfig;
use outrigger_proto::{self as pb, join_request::Login};
use outrigger_runtime::Report;
use outrigger_transport::{Protocol, Url};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use crate::flags::{self, TokenFlags};
use crate::output;
use crate::process::Signals;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Transport {
    Websocket,
    Grpc,
}

impl From<Transport> for Protocol {
    fn from(transport: Transport) -> Self {
        match transport {
            Transport::Websocket => Self::WebSocket,
            Transport::Grpc => Self::Grpc,
        }
    }
}

#[derive(Args)]
pub struct ClientCommand {
    /// A gateway's port for players; may be repeated
    #[arg(long, value_name = "URL", required = true, value_delimiter = ',')]
    gateway: Vec<Url>,
    /// Play as a guest of this name
    #[arg(long, required_unless_present = "token", conflicts_with = "token")]
    name: Option<String>,
    /// Play as the player that this login token names
    #[arg(long)]
    token: Option<String>,
    /// The place to join [default: main]
    #[arg(long)]
    place: Option<String>,
    /// Join this server and no other
    #[arg(long, value_name = "ID")]
    server: Option<String>,
    /// Join only a server whose info has these values, such as {"mode":"duel"}
    #[arg(long, value_name = "JSON")]
    filter: Option<String>,
    /// What scripts get as `player.joinData`, such as {"build":7}
    #[arg(long, value_name = "JSON", value_parser = flags::join_data)]
    join_data: Option<String>,
    /// Leave after this long, such as 10s
    #[arg(long = "for", value_name = "DURATION")]
    duration: Option<humantime::Duration>,
    /// What to play over
    #[arg(long, value_enum, default_value = "websocket")]
    transport: Transport,
}

/// Writes out what a player's scripts log.
pub struct Terminal {
    pub errors: u64,
    /// Cancelled once the scripts have run.
    pub arrived: CancellationToken,
}

impl Observer for Terminal {
    fn report(&mut self, PlayerLocation { name, server, place }: &PlayerLocation, report: Report) {
        self.errors += report.errors;
        report.logs.into_iter().for_each(|log| output::script(name, server, place, log));
        self.arrived.cancel();
    }

    fn undelivered(&mut self, messages: &[Undelivered]) {
        for Undelivered { message, is_lost } in messages {
            if let pb::message::Kind::Chat(line) = message {
                let fate = if *is_lost { "did not arrive" } else { "may not have arrived" };
                tracing::warn!("this line of chat {fate}: {}", output::plain(&line.text));
            }
        }
    }
}

impl ClientCommand {
    pub async fn run(self) -> Result<()> {
        let request = pb::JoinRequest {
            login: self.token.map(Login::Token).or(self.name.map(Login::GuestName)),
            place: self.place.unwrap_or_default(),
            server_id: self.server.unwrap_or_default(),
            filter_json: self.filter.unwrap_or_default(),
            data_json: self.join_data.unwrap_or_default(),
            ..Default::default()
        };
        let options = JoinOptions::new(self.gateway, request, self.transport.into());
        let (stop, mut signals) = (CancellationToken::new(), Signals::new()?);
        let guard = stop.clone().drop_guard();
        tokio::spawn(async move {
            signals.next_within(self.duration).await;
            drop(guard);
        });
        let mut terminal = Terminal { errors: 0, arrived: CancellationToken::new() };
        outrigger_client::play(options, typed_lines(), &mut terminal, stop).await?;
        ensure!(terminal.arrived.is_cancelled(), "never got into the game");
        Ok(())
    }
}

fn typed_lines() -> mpsc::Receiver<String> {
    let (sender, receiver) = mpsc::channel(1);
    std::thread::spawn(move || {
        for line in std::io::stdin().lock().split(b'\n').map_while(Result::ok) {
            let line = String::from_utf8_lossy(&line).trim_end().to_owned();
            if !line.is_empty() && sender.blocking_send(line).is_err() {
                return;
            }
        }
    });
    receiver
}

#[derive(Args)]
pub struct TokenCommand {
    /// The token's `sub`
    player_id: String,
    /// The player's name [default: the id]
    #[arg(long)]
    name: Option<String>,
    /// How long the token lasts
    #[arg(long, value_name = "DURATION", default_value = "1h")]
    ttl: humantime::Duration,
    #[command(flatten)]
    tokens: TokenFlags,
}

impl TokenCommand {
    pub fn run(self) -> Result<()> {
        let config = AuthConfig::from(self.tokens);
        ensure!(config.secret.is_some(), "signing needs the gateway's --auth-secret");
        output::line(&outrigger_gateway::sign_token(
            &config,
            &self.player_id,
            self.name.as_deref(),
            *self.ttl,
        )?);
        Ok(())
    }
}
