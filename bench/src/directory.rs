//! A very large fleet's directory, on one real Redis.
//!
//! The gateways are the real ones' view, seating and directory, each with its own connection. Each node is
//! a table of seats with a real broker, and calls to it are made in memory. Joins are timed at one
//! gateway. The rest of the fleet, which would have machines of its own, runs at the lowest priority.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant, UNIX_EPOCH};

use anyhow::{Result, ensure};
use outrigger_broker::{Backend, Broker};
use outrigger_gateway::{Members, Nodes, Seating, View};
use outrigger_harness::{Redis, free_port};
use outrigger_proto::{self as pb, NodeId, ServerId, server_info::State};
use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::runtime::{Builder, Handle};
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::{interval, sleep, timeout};
use tonic::Status;

use crate::cost::cpu_seconds;
use crate::{Method, compare, state};

const GATEWAYS: usize = 20;
const SERVERS: usize = 10;
const PLAYERS: usize = 500;
const SEATS: u32 = 60;
/// Of a node's players, so many come each second, and as many go.
const CHURN: f64 = 0.005;
/// One gateway's share of the large fleet's joins, in a second.
const TIMED_RATE: f64 = CHURN * (1000 * PLAYERS / GATEWAYS) as f64;
/// What a node leaves for the console every five seconds.
const HISTORY_BYTES: usize = 12 << 10;

struct Node {
    seats: Mutex<Seats>,
    changed: Notify,
}

struct Seats {
    /// Its players and departures are those that have yet to be reported.
    report: pb::NodeReport,
    /// Each with the position of their server, oldest first.
    players: VecDeque<(pb::Presence, usize)>,
}

struct Gateway {
    members: Members,
    nodes: Arc<Vec<Node>>,
}

pub async fn all(method: Method) -> Result<()> {
    let measure = async |nodes: &usize| {
        let nodes = *nodes;
        let run = move || {
            let give_way = || _ = rustix::process::nice(19);
            let rest =
                Builder::new_multi_thread().enable_all().on_thread_start(give_way).build()?;
            let timed = Builder::new_current_thread().enable_all().build()?;
            timed.block_on(measure(method, nodes, rest.handle()))
        };
        tokio::task::spawn_blocking(run).await?
    };
    let [[cores, p50, p99, own_cores, ping], [_, small_p50, small_p99, ..]] =
        method.figures([1000, 10], measure).await?;
    let ours = format!(
        "{:.2} of a core, beside {:.2} for the simulation",
        cores.median(),
        own_cores.median()
    );
    state("1,000 nodes of 500 players, Redis's CPU", &ours, "under 0.5", cores.median() < 0.5);
    compare("1,000 nodes, a join's p50", "ms", p50, ("10 nodes", small_p50), None);
    compare("1,000 nodes, a join's p99", "ms", &p99, ("10 nodes", small_p99), Some(2.0));
    compare("1,000 nodes, a join's p99", "ms", p99, ("a bare PING meanwhile", ping), None);
    Ok(())
}

/// Gives Redis's share of a core, a join's p50 and p99 in milliseconds, this process's share, and the
/// p99 of a PING.
async fn measure(method: Method, count: usize, rest: &Handle) -> Result<[f64; 5]> {
    let redis = Redis::launch(free_port()?, "", false).await?;
    let url: outrigger_broker::RedisUrl = redis.url().parse()?;
    let backend = || Backend::redis(url.clone(), "bench");
    let nodes = Arc::new(Vec::from_iter((0..count).map(Node::new)));
    let gateway = |_| {
        Arc::new(Gateway { members: Members::new(backend().directory()), nodes: nodes.clone() })
    };
    let (gateways, mut tasks) = (Vec::from_iter((0..GATEWAYS).map(gateway)), JoinSet::new());
    let here = Handle::current();
    let home = |gateway: usize| if gateway == 0 { &here } else { rest };
    for (index, gateway) in gateways.iter().cloned().enumerate() {
        tasks.spawn_on(async move { gateway.members.keep_in_step().await }, home(index));
    }
    for index in 0..count {
        tasks.spawn_on(run_node(gateways[index % GATEWAYS].clone(), index, backend()), rest);
        sleep(Duration::from_secs(10) / 1000).await;
    }
    sleep(Duration::from_secs(1)).await;
    let (times, others) = (Arc::default(), Arc::default());
    let rate = CHURN * (count * PLAYERS) as f64;
    // In a small fleet the timed gateway takes them all, to have enough for a percentile.
    let timed_rate = rate.min(TIMED_RATE);
    tasks.spawn(keep_joining(gateways[..1].to_vec(), timed_rate, Arc::clone(&times)));
    if rate > timed_rate {
        tasks.spawn_on(
            keep_joining(gateways[1..].to_vec(), rate - timed_rate, Arc::clone(&others)),
            rest,
        );
    }
    sleep(method.warm_up).await;
    [&times, &others].iter().for_each(|it| it.lock().clear());
    let (before, own) = (cpu_seconds([&redis.process])?, cpu_time::ProcessTime::now());
    let window = 2 * method.window;
    let ping = ping_for(redis.port, window).await?;
    let (cpu, own) = (cpu_seconds([&redis.process])? - before, own.elapsed().as_secs_f64());
    let mut times: Vec<f64> = std::mem::take(&mut times.lock());
    let window = window.as_secs_f64();
    let joins = times.len() + others.lock().len();
    ensure!(joins as f64 > 0.95 * rate * window, "only {joins} joins worked");
    let stayer = nodes[count - 1].seats.lock().players[PLAYERS / 2].0.clone();
    let holder = gateways[0].members.directory.holder(&stayer.player_id).await?;
    ensure!(holder == Some(stayer.visit), "the directory lacks a player");
    let knows_all = |it: &Arc<Gateway>| it.members.view.lock().nodes().count() == count;
    ensure!(gateways.iter().all(knows_all), "a gateway lacks a node");
    times.sort_by(f64::total_cmp);
    Ok([cpu / window, times[times.len() / 2], times[times.len() * 99 / 100], own / window, ping])
}

/// Gives the p99 round trip in milliseconds, which no call to that Redis can beat.
async fn ping_for(port: u16, window: Duration) -> Result<f64> {
    let mut redis = TcpStream::connect(("127.0.0.1", port)).await?;
    let (mut times, end) = (Vec::new(), Instant::now() + window);
    while Instant::now() < end {
        sleep(Duration::from_millis(10)).await;
        let began = Instant::now();
        redis.write_all(b"PING\r\n").await?;
        redis.read_exact(&mut [0; b"+PONG\r\n".len()]).await?;
        times.push(began.elapsed().as_secs_f64() * 1e3);
    }
    times.sort_by(f64::total_cmp);
    Ok(times[times.len() * 99 / 100])
}

async fn keep_joining(gateways: Vec<Arc<Gateway>>, rate: f64, times: Arc<Mutex<Vec<f64>>>) {
    let mut pace = interval(Duration::from_secs_f64(1.0 / rate));
    for gateway in gateways.iter().cycle() {
        pace.tick().await;
        let (gateway, times, began) = (gateway.clone(), times.clone(), Instant::now());
        tokio::spawn(async move {
            if gateway.join().await.is_ok() {
                times.lock().push(began.elapsed().as_secs_f64() * 1e3);
            }
        });
    }
}

/// Reports when a real node would.
async fn run_node(gateway: Arc<Gateway>, index: usize, backend: Backend) {
    let (node, _broker) = (&gateway.nodes[index], Broker::start(&backend));
    let keep_reporting = async {
        let mut with_players = true;
        loop {
            let report = node.seats.lock().report(with_players);
            let is_first = report.sequence == 1;
            with_players = gateway.members.hear(report, is_first).wants_players;
            sleep(Duration::from_millis(50)).await;
            let _ = timeout(Duration::from_millis(950), node.changed.notified()).await;
        }
    };
    let keep_history = async {
        let (id, history) = (index.to_string(), bytes::Bytes::from(vec![1; HISTORY_BYTES]));
        loop {
            sleep(Duration::from_secs(5)).await;
            let _ = backend.directory().put_note(&id, history.clone(), pb::HISTORY_TIME).await;
        }
    };
    tokio::join!(keep_reporting, keep_history);
}

impl Node {
    fn new(index: usize) -> Self {
        let node_id = format!("{index:012}");
        let server = |number| pb::ServerInfo {
            server_id: format!("{node_id}-{number}"),
            node_id: node_id.clone(),
            place: pb::MAIN_PLACE.to_owned(),
            max_players: SEATS,
            state: State::Open.into(),
            ..Default::default()
        };
        let report = pb::NodeReport {
            servers: (0..SERVERS).map(server).collect(),
            places: vec![pb::PlaceInfo {
                name: pb::MAIN_PLACE.to_owned(),
                public: true,
                spread: false,
            }],
            admin_url: format!("http://{node_id}.nodes.test:7101"),
            game_version: "0123456789abcdef".to_owned(),
            node_id,
            ..Default::default()
        };
        let mut seats = Seats { report, players: VecDeque::new() };
        (0..PLAYERS)
            .for_each(|number| _ = seats.add(format!("early {index} {number}"), number % SERVERS));
        Self { seats: seats.into(), changed: Notify::new() }
    }
}

impl Seats {
    fn add(&mut self, player_id: String, server: usize) -> pb::Presence {
        let since = UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64;
        self.report.servers[server].players += 1;
        let visit = format!("{}.{since}", self.report.servers[server].server_id);
        let presence = pb::Presence { player_id, visit, since };
        self.players.push_back((presence.clone(), server));
        self.report.players.push(presence.clone());
        presence
    }

    fn remove_oldest(&mut self) {
        if let Some((presence, server)) = self.players.pop_front() {
            self.report.servers[server].players -= 1;
            self.report.departed.push(presence);
        }
    }

    fn report(&mut self, with_players: bool) -> pb::NodeReport {
        self.report.sequence += 1;
        let (mut players, departed) =
            (std::mem::take(&mut self.report.players), std::mem::take(&mut self.report.departed));
        if with_players {
            players = self.players.iter().map(|(presence, _)| presence.clone()).collect();
        }
        pb::NodeReport { players, departed, ..self.report.clone() }
    }
}

impl Gateway {
    /// Seats a player and records their arrival. Somebody else leaves, on each node in turn.
    async fn join(&self) -> Result<()> {
        static JOINS: AtomicUsize = AtomicUsize::new(0);
        let number = JOINS.fetch_add(1, Ordering::Relaxed);
        let party = vec![pb::Identity { id: format!("player {number}"), ..Default::default() }];
        let player_id = party[0].id.clone();
        let request =
            pb::ReserveRequest { party, place: pb::MAIN_PLACE.to_owned(), ..Default::default() };
        let visit = Seating(self).join(request, Default::default()).await?.ticket;
        let since = UNIX_EPOCH.elapsed()?.as_micros() as u64;
        self.members.take(pb::Presence { player_id, visit, since }).await?;
        let node = &self.nodes[number % self.nodes.len()];
        node.seats.lock().remove_oldest();
        node.changed.notify_one();
        Ok(())
    }
}

impl Nodes for Gateway {
    fn view(&self) -> &Mutex<View> {
        &self.members.view
    }

    fn now(&self) -> Instant {
        Instant::now()
    }

    async fn catch_up(&self) {
        self.members.catch_up().await;
    }

    async fn reserve(
        &self,
        node: &NodeId,
        mut request: pb::ReserveRequest,
    ) -> Result<pb::ReserveResponse, Status> {
        let node = &self.nodes[node.as_str().parse::<usize>().unwrap_or_default()];
        let mut seats = node.seats.lock();
        let will_do = |it: &pb::ServerInfo| {
            it.players < SEATS && ["", &it.server_id].contains(&&*request.server_id)
        };
        let server = seats
            .report
            .servers
            .iter()
            .position(will_do)
            .ok_or_else(|| Status::resource_exhausted("it is full"))?;
        let visit = seats.add(request.party.remove(0).id, server).visit;
        node.changed.notify_one();
        Ok(pb::ReserveResponse {
            tickets: vec![visit],
            server: Some(seats.report.servers[server].clone()),
        })
    }

    async fn open(&self, _: &NodeId, _: pb::OpenRequest) -> Result<pb::ServerInfo, Status> {
        Err(Status::resource_exhausted("these nodes open no more servers"))
    }

    async fn start(&self, _: &ServerId) -> Result<pb::ServerInfo, Status> {
        Err(Status::failed_precondition("these servers have all started"))
    }
}
