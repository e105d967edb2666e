//! The Rust client, as the suite drives it.

mod json;

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use outrigger_client::{
    ClientError, Connection, Event, Game, Heard, JoinOptions, Undelivered, list_servers,
};
use outrigger_proto::{self as pb, join_request::Login, message::Kind};
use outrigger_transport::Protocol;
use outrigger_tree::{InstanceId, Notice, Value};
use serde_json::{Value as Json, json};

use json::{from_json, to_json};

struct Puppet {
    suite: TcpStream,
    connection: Option<Connection>,
    game: Game,
    is_joining: bool,
    /// The names of the players and of the stage's children, with what to tell when each goes.
    watched: HashMap<InstanceId, (&'static str, String)>,
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let suite =
        TcpStream::connect(format!("127.0.0.1:{}", std::env::args().next_back().unwrap())).unwrap();
    suite.set_nodelay(true).unwrap();
    let ((sender, mut orders), lines) = (
        tokio::sync::mpsc::unbounded_channel(),
        BufReader::new(suite.try_clone().unwrap()).lines(),
    );
    std::thread::spawn(move || lines.map_while(Result::ok).try_for_each(|it| sender.send(it)));
    let game = Game::new(pb::Welcome::default(), Instant::now());
    let mut puppet =
        Puppet { suite, connection: None, game, is_joining: false, watched: HashMap::new() };
    loop {
        let connection = puppet.connection.as_mut();
        tokio::select! {
            order = orders.recv() => match puppet.obey(serde_json::from_str(&order.unwrap_or_else(|| std::process::exit(0))).unwrap()).await {
                Ok(Some(results)) => puppet.tell("reply", to_json(&puppet.game, &Value::List(results))),
                Ok(None) => {}
                Err(why) => puppet.tell("reply", json!({ "error": why.to_string() })),
            },
            Some(event) = async { Some(connection?.next().await) } => puppet.take(event).await,
            () = tokio::time::sleep(Duration::from_millis(10)) => {
                puppet.game.handle_timeout(Instant::now()).into_iter().for_each(|it| puppet.hear(it));
            }
        }
    }
}

impl Puppet {
    fn tell(&self, what: &str, details: Json) {
        (&self.suite).write_all(format!("{}\n", json!([what, details])).as_bytes()).unwrap();
    }

    fn send(&mut self, frame: pb::ClientFrame) {
        self.connection.as_mut().unwrap().send(frame);
    }

    /// Gives nothing if the reply has to wait.
    async fn obey(&mut self, order: Json) -> anyhow::Result<Option<Vec<Value>>> {
        let (text, now) =
            (|key: &str| order[key].as_str().unwrap_or_default().to_owned(), Instant::now());
        let mut path = order["path"].as_array().into_iter().flatten();
        let target = path
            .try_fold(InstanceId::WORLD, |above, step| self.game.tree.find(above, step.as_str()?));
        let target = target.ok_or(anyhow::anyhow!("there is no such instance"))?;
        let args = Vec::from_iter(
            order["args"].as_array().into_iter().flatten().map(|it| from_json(&self.game, it)),
        );
        let (game, mut results) = (&mut self.game, Vec::new());
        match &*text("do") {
            "join" => {
                let login = if order["token"].is_null() {
                    Login::GuestName(text("name"))
                } else {
                    Login::Token(text("token"))
                };
                let data_json = order.get("data").map(Json::to_string).unwrap_or_default();
                let request = pb::JoinRequest {
                    login: Some(login),
                    place: text("place"),
                    data_json,
                    ..Default::default()
                };
                let options =
                    JoinOptions::new(vec![text("gateway").parse()?], request, Protocol::WebSocket);
                (self.connection, self.is_joining) = (Some(Connection::open(options)), true);
                return Ok(None);
            }
            "invoke" => {
                return Ok(game
                    .invoke(target, &args, now)
                    .map(|(_, it)| self.send(it))
                    .map(|()| None)?);
            }
            "fire" => game.fire(target, &args).map(|it| self.send(it))?,
            "net" => game.send_net(&text("name"), &args).map(|it| self.send(it))?,
            "chat" => game.chat(&text("text")).map(|it| self.send(it))?,
            "servers" => results.extend(
                list_servers(&text("gateway").parse()?, "")
                    .await?
                    .into_iter()
                    .map(|it| Value::Text(it.place)),
            ),
            "property" => results.push(game.tree.property(target, &text("name")).clone()),
            "attribute" => results.push(
                game.tree
                    .node(target)?
                    .attributes()
                    .get(&text("name"))
                    .cloned()
                    .unwrap_or_default(),
            ),
            "children" => results.extend(
                game.tree
                    .children(target)
                    .flat_map(|it| game.tree.get(it))
                    .map(|it| Value::Text(it.name().into())),
            ),
            "drawn" => {
                results.extend(game.interpolated(target, now).map(|it| Value::Vec3(it.position)))
            }
            "time" => results.push(Value::Number(game.server_time(now))),
            _ => self.close(None).await,
        }
        Ok(Some(results))
    }

    async fn take(&mut self, event: Option<Event>) {
        let mut tick = match event {
            None => return self.close(None).await,
            Some(Event::Tick(tick)) => *tick,
            Some(Event::Disconnected(_)) => return self.tell("link", json!(false)),
            Some(Event::Resumed) => return self.tell("link", json!(true)),
            Some(Event::Left(_)) => return,
        };
        let is_first =
            tick.welcome.take().map(|it| self.game = Game::new(it, Instant::now())).is_some();
        let heard = match self.game.take_tick(tick, Instant::now()) {
            Ok(heard) => heard,
            Err(error) => return self.close(Some(error)).await,
        };
        if is_first {
            self.watched.clear();
            self.tell("arrived", json!(self.game.welcome.place));
            std::mem::take(&mut self.is_joining).then(|| self.tell("reply", json!([])));
        }
        heard
            .into_iter()
            .filter(|it| !(is_first && matches!(it, Heard::Changed(_))))
            .for_each(|it| self.hear(it));
    }

    fn hear(&mut self, heard: Heard) {
        let (tree, values) = (&self.game.tree, |values| to_json(&self.game, &Value::List(values)));
        let (name, stage) = (
            |id| tree.get(id).map_or("", |it| it.name()).to_owned(),
            tree.find(InstanceId::WORLD, "stage"),
        );
        match heard {
            Heard::Changed(Notice::Moved { id, to, .. })
                if to == InstanceId::PLAYERS || Some(to) == stage =>
            {
                let [comes, goes] =
                    if Some(to) == stage { ["added", "removed"] } else { ["joined", "left"] };
                self.tell(comes, json!(name(id)));
                self.watched.insert(id, (goes, name(id)));
            }
            Heard::Changed(Notice::Changed { id, property }) if self.watched.contains_key(&id) => {
                self.tell("changed", json!(property));
                self.watched.entry(id).and_modify(|it| it.1 = name(id));
            }
            Heard::Changed(Notice::AttributeChanged { name, .. }) => {
                self.tell("attribute", json!(name))
            }
            Heard::Removed(id) | Heard::OutOfRange(id) => match self.watched.remove(&id) {
                Some(("left", name)) => self.tell("left", json!(name)),
                Some((what, name)) => {
                    self.tell(what, json!([name, heard == Heard::OutOfRange(id)]))
                }
                None => {}
            },
            Heard::Fired(_, args) => self.tell("fired", values(args)),
            Heard::Net(name, args) => self.tell("net", json!([name, values(args)])),
            Heard::Chat(speaker, text) => self.tell(
                "chat",
                values(vec![speaker.map_or(Value::Nil, Value::Player), Value::Text(text)]),
            ),
            Heard::Answered(_, outcome) => {
                self.tell("reply", outcome.map_or_else(|why| json!({ "error": why }), values))
            }
            Heard::Called(call, _, args) => self.send(match &args[0] {
                Value::List(results) if !results.is_empty() => self.game.answer(call, Ok(results)),
                _ => self.game.answer(call, Err("no luck".to_owned())),
            }),
            Heard::Changed(_) | Heard::ScriptError(_) => {}
        }
    }

    async fn close(&mut self, fault: Option<ClientError>) {
        let (ending, undelivered) = self.connection.take().unwrap().close_with_undelivered().await;
        let describe = |Undelivered { message, is_lost }| {
            json!([
                match message {
                    Kind::Fire(_) => "remote",
                    Kind::Chat(_) => "chat",
                    _ => "net",
                },
                is_lost
            ])
        };
        (!undelivered.is_empty())
            .then(|| self.tell("undelivered", undelivered.into_iter().map(describe).collect()));
        let (code, detail) = match fault.or(ending.err()) {
            None => Default::default(),
            Some(ClientError::Join(status)) => (
                format!("{:?}", status.code()).replace("NotF", "NOT_F").to_uppercase(),
                String::new(),
            ),
            Some(ClientError::Dismissed(it)) => {
                (it.reason().as_str_name().replace("REASON_", ""), it.detail)
            }
            Some(ClientError::Backlog) => ("FLOODING".to_owned(), String::new()),
            Some(ClientError::Fault(_)) => ("MALFORMED".to_owned(), String::new()),
        };
        self.tell("closed", json!([code, detail]));
        std::mem::take(&mut self.is_joining).then(|| self.tell("reply", json!({ "error": code })));
    }
}
