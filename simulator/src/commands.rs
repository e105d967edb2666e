//! Carries out what a test asks of `fleet`, whose Luau half is the runtime's `tester/fleet.luau`.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use outrigger_node_core::{Input, LoadedGame, Phase, open_private_server};
use outrigger_proto::{self as pb, ServerId};
use outrigger_runtime::{CallId, Snippet};
use outrigger_store_core::{Failure, Key, ServiceKey};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::clock::until;
use crate::cluster::Cluster;
use crate::fleet::Fleet;
use crate::player::Player;
use crate::web::FakeResponse;

/// A player is named by their number among those who have joined.
#[derive(Deserialize)]
#[serde(tag = "verb", rename_all = "camelCase")]
pub enum Command {
    Start,
    Reserve {
        place: String,
        data: Option<Value>,
        players: Option<Vec<String>>,
    },
    Join {
        id: String,
        name: Option<String>,
        claims: Option<Value>,
        data: Option<Value>,
        place: Option<String>,
        server: Option<String>,
    },
    Servers,
    Read {
        store: String,
        key: String,
    },
    Write {
        store: String,
        key: String,
        value: Option<Value>,
    },
    ReadMail {
        store: String,
        key: String,
    },
    ReadService {
        service: String,
        key: String,
    },
    CutBroker,
    EmptyBroker,
    RestoreBroker,
    Deploy {
        files: Option<BTreeMap<String, String>>,
    },
    Reload {
        files: Option<BTreeMap<String, String>>,
    },
    TakeRequests,
    Respond {
        id: u64,
        response: Option<FakeResponse>,
    },
    Logs,
    AllowError {
        text: String,
    },
    SetMaxServers {
        count: usize,
    },
    SetStoreDelay {
        seconds: f64,
    },
    SkipTime {
        seconds: f64,
    },
    SetTimeLimit {
        seconds: f64,
    },

    RunOnServer {
        server: String,
        #[serde(flatten)]
        code: Code,
    },
    IsOpen {
        server: String,
    },
    Drain {
        server: String,
    },
    Crash {
        server: String,
    },
    Pause {
        server: String,
        seconds: f64,
    },

    RunOnClient {
        player: usize,
        #[serde(flatten)]
        code: Code,
    },
    ServerOf {
        player: usize,
    },
    Goodbye {
        player: usize,
    },
    Leave {
        player: usize,
    },
    CrashClient {
        player: usize,
    },
}

#[derive(Deserialize)]
pub struct Code {
    path: String,
    source: String,
    arguments: Value,
}

/// A fleet, as the commands that are under way share it.
pub struct Commands {
    pub fleet: RefCell<Fleet>,
    pub cluster: Rc<Cluster>,
    pub time_limit: RefCell<Duration>,
}

/// The answer as JSON, or the error to raise.
pub type Answer = Result<Bytes, String>;

impl Commands {
    pub async fn obey(&self, call: CallId, command: Command) -> Answer {
        let fleet = || self.fleet.borrow_mut();
        let mut answer = Value::Null;
        match command {
            Command::Start => answer = self.start().await?,
            Command::Reserve { place, data, players } => {
                let data_json = data.map(|it| it.to_string()).unwrap_or_default();
                if !data_json.is_empty() {
                    outrigger_runtime::check_message("data", Some(&data_json))?;
                }
                let request = pb::OpenRequest {
                    place,
                    data_json,
                    player_ids: players.unwrap_or_default(),
                    ..Default::default()
                };
                let opened = open_private_server(&*self.cluster, request).await;
                answer =
                    self.describe(&opened.map_err(|status| {
                        format!("cannot start the server: {}", status.message())
                    })?);
            }
            Command::Join { id, name, claims, data, place, server } => {
                let join_json = data.map(|it| it.to_string()).unwrap_or_default();
                outrigger_gateway::check_join_data(&join_json)?;
                let request = pb::JoinRequest {
                    place: place.unwrap_or_default(),
                    server_id: server.unwrap_or_default(),
                    ..Default::default()
                };
                let identity = pb::Identity { join_json, ..identity(id, name, claims)? };
                answer = self.join(identity, request).await?.into();
            }
            Command::Servers => {
                let ids = Vec::from_iter(fleet().history.iter().map(|(id, _)| id.clone()));
                answer =
                    ids.iter().filter(|id| self.is_open(id)).map(|id| self.describe(id)).collect();
            }
            Command::Read { store, key } => {
                let value = fleet().database.tables.values.get(&Key::new(store, key)?).cloned();
                return Ok(value.unwrap_or("null".into()));
            }
            Command::Write { store, key, value } => self.write(Key::new(store, key)?, value)?,
            Command::ReadMail { store, key } => {
                let (key, fleet) = (Key::new(store, key)?, fleet());
                let letters = fleet.database.tables.mail.iter().filter(|(to, _)| *to == key);
                let list = Vec::from_iter(letters.map(|(_, it)| &it.json[..])).join(&b',');
                return Ok([b"[", &list[..], b"]"].concat().into());
            }
            Command::ReadService { service, key } => {
                let data = fleet()
                    .database
                    .tables
                    .services
                    .data
                    .get(&ServiceKey::new(service, key)?)
                    .cloned();
                return Ok(data.unwrap_or("null".into()));
            }
            Command::EmptyBroker => fleet().redis.empty(),
            Command::CutBroker => self.set_broker_cut(true),
            Command::RestoreBroker => self.set_broker_cut(false),
            Command::Deploy { files } => self.cluster.deploy(self.edit(files)?),
            Command::Reload { files } => self.reload(self.edit(files)?).await,
            Command::TakeRequests => answer = self.cluster.web.take_requests(),
            Command::Respond { id, response } => self.cluster.web.respond(id, response),
            Command::Logs => answer = json!(fleet().journal.lines),
            Command::AllowError { text } => fleet().journal.allowed_errors.push(text),
            Command::SetMaxServers { count } => self.cluster.max_servers.set(count),
            Command::SetStoreDelay { seconds } => fleet().database.delay = duration(seconds)?,
            Command::SkipTime { seconds } => self.cluster.clock.skip(duration(seconds)?)?,
            Command::SetTimeLimit { seconds } => drop(self.time_limit.replace(duration(seconds)?)),

            Command::RunOnServer { server, code } => {
                self.outwait_reload().await;
                let closed = || format!("the server {server} has closed");
                fleet()
                    .live(&ServerId::new(&server))
                    .ok_or_else(closed)?
                    .handle(Input::Snippet(code.into_snippet(call)));
                return until(|| fleet().journal.outcomes.remove(&call)).await;
            }
            Command::IsOpen { server } => answer = self.is_open(&ServerId::new(server)).into(),
            Command::Drain { server } => {
                let server = ServerId::new(server);
                fleet().drain(&server.node());
                until(|| (!fleet().servers.contains_key(&server)).then_some(())).await;
            }
            Command::Crash { server } => fleet().crash(&ServerId::new(server).node()),
            Command::Pause { server, seconds } => {
                let until = self.cluster.clock.elapsed() + duration(seconds)?;
                fleet()
                    .servers
                    .entry(ServerId::new(server))
                    .and_modify(|it| it.paused_until = until);
            }

            Command::RunOnClient { player, code } => {
                fleet().players[player].run(code.into_snippet(call));
                return until(|| fleet().journal.outcomes.remove(&call)).await;
            }
            Command::ServerOf { player } => {
                answer = self.settle(player).await.map_or(Value::Null, |id| self.describe(&id))
            }
            Command::Goodbye { player } => {
                self.settle(player).await;
                answer = json!(fleet().players[player].goodbye);
            }
            Command::Leave { player } => {
                fleet().players[player].leave();
                until(|| fleet().players[player].has_ended.then_some(())).await;
            }
            Command::CrashClient { player } => {
                let Fleet { players, journal, .. } = &mut *fleet();
                players[player].end(journal);
            }
        }
        Ok(answer.to_string().into())
    }

    async fn start(&self) -> Result<Value, String> {
        let id = self.cluster.add_node(true).server(1);
        self.cluster.advance();
        let listing =
            until(|| self.fleet.borrow().servers.get(&id).map(|it| it.listing.clone())).await;
        if until(|| Some(listing.phase()).filter(|it| *it > Phase::Starting)).await == Phase::Failed
        {
            return Err("cannot start the server: its scripts have failed".to_owned());
        }
        Ok(self.describe(&id))
    }

    async fn join(
        &self,
        identity: pb::Identity,
        request: pb::JoinRequest,
    ) -> Result<usize, String> {
        let number = self.fleet.borrow().players.len();
        self.fleet.borrow_mut().players.push(Player::new(self.cluster.clone(), identity, request));
        until(|| match &self.fleet.borrow().players[number] {
            Player { has_played: true, .. } => Some(Ok(number)),
            Player { has_ended: true, goodbye, .. } => {
                Some(Err(goodbye.clone().unwrap_or_default()))
            }
            _ => None,
        })
        .await
    }

    /// Waits until the player is on a server and is not being sent away from it, or is out of the game.
    async fn settle(&self, player: usize) -> Option<ServerId> {
        until(|| {
            let fleet = self.fleet.borrow();
            let player = &fleet.players[player];
            let is_there =
                |id: &&ServerId| fleet.servers.get(id).is_some_and(|it| it.visits.has(player.id()));
            if player.has_ended {
                Some(None)
            } else {
                player.server().filter(is_there).cloned().map(Some)
            }
        })
        .await
    }

    /// It is refused where `outrigger store set` would be.
    fn write(&self, key: Key, value: Option<Value>) -> Result<(), String> {
        let tables = &mut self.fleet.borrow_mut().database.tables;
        if tables.holder(&key, self.cluster.clock.elapsed()).is_some_and(|lease| !lease.has_lapsed)
        {
            return Err(Failure::Locked(key).to_string());
        }
        tables.put(&key, value.map(|value| value.to_string().into()));
        Ok(())
    }

    fn set_broker_cut(&self, is_cut: bool) {
        self.fleet.borrow_mut().redis.set_cut(is_cut);
        self.cluster.is_redis_cut.set(is_cut);
    }

    fn edit(&self, files: Option<BTreeMap<String, String>>) -> Result<Arc<LoadedGame>, String> {
        let edited = outrigger_node::edit(&self.cluster.game(), files.unwrap_or_default());
        edited.map(Arc::new).map_err(|fault| fault.to_string())
    }

    async fn reload(&self, game: Arc<LoadedGame>) {
        self.cluster.reload(game.clone());
        self.fleet
            .borrow_mut()
            .servers
            .values_mut()
            .for_each(|it| it.handle(Input::Reload(game.clone())));
        self.outwait_reload().await;
    }

    async fn outwait_reload(&self) {
        until(|| self.fleet.borrow().servers.values().all(|it| !it.is_reloading).then_some(()))
            .await;
    }

    fn is_open(&self, id: &ServerId) -> bool {
        self.fleet.borrow_mut().live(id).is_some_and(|server| server.listing.has_opened())
    }

    fn describe(&self, id: &ServerId) -> Value {
        let fleet = self.fleet.borrow();
        json!({ "id": id.as_str(), "place": fleet.history.iter().find(|it| it.0 == *id).map(|it| &it.1) })
    }
}

impl Code {
    fn into_snippet(self, call: CallId) -> Snippet {
        Snippet {
            call,
            path: self.path,
            source: self.source,
            arguments_json: self.arguments.to_string().into(),
        }
    }
}

/// As a gateway would read it from a token with these claims.
fn identity(
    id: String,
    name: Option<String>,
    claims: Option<Value>,
) -> Result<pb::Identity, String> {
    if !outrigger_gateway::is_player_id(&id) {
        return Err(format!("{id:.80?} cannot be a player's id"));
    }
    let mut claims = match claims {
        Some(Value::Object(claims)) => claims,
        Some(other) if other != json!([]) => {
            return Err("claims must be a table with strings for keys".to_owned());
        }
        _ => Default::default(),
    };
    claims.insert("sub".to_owned(), id.clone().into());
    claims.extend(name.map(|name| ("name".to_owned(), name.into())));
    let name = claims.get("name").and_then(Value::as_str).unwrap_or(&id).to_owned();
    Ok(pb::Identity {
        id,
        name,
        claims_json: Value::Object(claims).to_string(),
        ..Default::default()
    })
}

fn duration(seconds: f64) -> Result<Duration, String> {
    Duration::try_from_secs_f64(seconds)
        .map_err(|_| format!("{seconds} is not a number of seconds"))
}
