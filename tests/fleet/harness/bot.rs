//! Players for the `probe` game: one on the client library, and one that speaks bare frames.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Instant;

use futures_util::{SinkExt, StreamExt};
use outrigger_client::{ClientError, Connection, Event, Game, Heard, JoinOptions};
use outrigger_proto::{self as pb, message::Kind};
use outrigger_transport::{Link, LinkError, Protocol, dial};
use outrigger_tree::Value;
use outrigger_tree::codec;
use prost::Message;
use tokio::sync::mpsc;

use super::{PATIENCE, eventually};

pub fn text(text: &str) -> Value {
    Value::Text(text.to_owned())
}

pub fn net_frame(name: &str, args: &[Value]) -> pb::ClientFrame {
    let event = Kind::NetEvent(pb::NetEvent {
        name: name.to_owned(),
        args: codec::encode(args),
        ..Default::default()
    });
    pb::ClientFrame { messages: vec![pb::Message { kind: Some(event) }], ..Default::default() }
}

pub struct Seen {
    /// Each server that it has been welcomed on.
    pub servers: Vec<String>,
    pub game: Game,
    pub events: Vec<(String, Vec<Value>)>,
    pub resumes: usize,
    /// How each visit before this one ended.
    pub left: Vec<Option<pb::Goodbye>>,
    pub ended: Option<Result<(), ClientError>>,
}

/// It says goodbye when it is dropped.
pub struct Bot {
    seen: Arc<Mutex<Seen>>,
    frames: mpsc::UnboundedSender<pb::ClientFrame>,
}

impl Bot {
    pub fn start(gateways: &[&str], request: pb::JoinRequest, protocol: Protocol) -> Self {
        let gateways = gateways.iter().map(|url| url.parse().unwrap()).collect();
        let mut connection = Connection::open(JoinOptions {
            patience: PATIENCE,
            ..JoinOptions::new(gateways, request, protocol)
        });
        let seen = Seen {
            servers: vec![],
            game: Game::new(pb::Welcome::default(), Instant::now()),
            events: vec![],
            resumes: 0,
            left: vec![],
            ended: None,
        };
        let (seen, (frames, mut to_send)) = (Arc::new(Mutex::new(seen)), mpsc::unbounded_channel());
        let bot = Self { seen: seen.clone(), frames };
        tokio::spawn(async move {
            loop {
                tokio::select! {
                    frame = to_send.recv() => if let Some(frame) = frame { connection.send(frame) } else { break },
                    event = connection.next() => if let Some(it) = event { seen.lock().unwrap().take(it) } else { break },
                }
            }
            let ended = connection.close().await;
            seen.lock().unwrap().ended = Some(ended);
        });
        bot
    }

    pub fn seen(&self) -> MutexGuard<'_, Seen> {
        self.seen.lock().unwrap()
    }

    /// The id of its `nth` server, counting from 0, once it is there.
    pub async fn server(&self, nth: usize) -> String {
        eventually("a welcome", async || self.seen().servers.get(nth).cloned()).await
    }

    pub async fn ending(&self) -> ClientError {
        eventually("the connection to end", async || self.seen().ended.take()).await.unwrap_err()
    }

    pub fn send(&self, name: &str, args: &[Value]) {
        self.frames.send(self.seen().game.send_net(name, args).unwrap()).unwrap();
    }

    /// Starts one of the game's commands.
    pub fn order(&self, command: &str, args: &[Value]) {
        self.send("do", &[&[text(command)], args].concat());
    }

    /// Runs one of the game's commands, and gives its result or its error.
    pub async fn ask(&self, command: &str, args: &[Value]) -> Result<Value, String> {
        self.seen().events.retain(|(name, _)| name != "done");
        self.order(command, args);
        let done = async || self.seen().events.iter().find(|(name, _)| name == "done").cloned();
        let (_, results) = eventually(command, done).await;
        let result = results.get(1).cloned().unwrap_or_default();
        if results[0] == Value::Bool(true) { Ok(result) } else { Err(result.as_text().to_owned()) }
    }

    pub async fn ask_text(&self, command: &str, args: &[Value]) -> String {
        self.ask(command, args).await.unwrap().as_text().to_owned()
    }
}

impl Seen {
    fn take(&mut self, event: Event) {
        let mut tick = match event {
            Event::Tick(tick) => tick,
            Event::Disconnected(_) => return,
            Event::Resumed => return self.resumes += 1,
            Event::Left(goodbye) => return self.left.push(goodbye),
        };
        if let Some(welcome) = tick.welcome.take() {
            self.servers.push(welcome.server_id.clone());
            self.game = Game::new(welcome, Instant::now());
        }
        for heard in self.game.take_tick(*tick, Instant::now()).unwrap() {
            if let Heard::Net(name, args) = heard {
                self.events.push((name, args));
            }
        }
    }
}

pub struct Raw(pub Link);

impl Raw {
    /// On a busy machine a connection may time out, and is then tried again, as clients do.
    pub async fn open(url: &str, protocol: Protocol) -> Self {
        let url = url.parse().unwrap();
        Self(eventually("a connection", async || dial(&url, protocol).await.ok()).await)
    }

    pub async fn hello(url: &str, protocol: Protocol, hello: pb::Hello) -> Self {
        let mut raw = Self::open(url, protocol).await;
        raw.send(pb::ClientFrame { hello: Some(hello), ..Default::default() }).await;
        raw
    }

    pub async fn with_ticket(url: &str, protocol: Protocol, ticket: &str) -> Self {
        let hello =
            pb::Hello { protocol_version: 1, ticket: ticket.to_owned(), ..Default::default() };
        Self::hello(url, protocol, hello).await
    }

    pub async fn send(&mut self, frame: pb::ClientFrame) {
        self.0.outgoing.send(frame.encode_to_vec().into()).await.unwrap();
    }

    /// Reads frames until `pick` finds something in one.
    pub async fn until<T>(&mut self, pick: impl Fn(pb::ServerFrame) -> Option<T>) -> T {
        let read = async {
            loop {
                let frame = self.0.incoming.next().await.expect("the link closed").unwrap();
                if let Some(found) = pick(Message::decode(frame).unwrap()) {
                    return found;
                }
            }
        };
        tokio::time::timeout(PATIENCE, read).await.expect("no such frame came")
    }

    /// The status with which a gRPC stream ends.
    pub async fn status(&mut self) -> tonic::Code {
        match self.0.incoming.next().await {
            None => tonic::Code::Ok,
            Some(Err(LinkError::Status(status))) => status.code(),
            Some(other) => panic!("the stream went on with {other:?}"),
        }
    }

    pub async fn goodbye(&mut self) -> pb::Goodbye {
        self.until(|frame| frame.goodbye).await
    }
}
