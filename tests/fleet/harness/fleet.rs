//! What tests do with gateways, nodes and whole fleets. A failure here is a panic.

use std::path::Path;

use outrigger_harness::Setup;
use outrigger_proto::admin_client::AdminClient;
use outrigger_proto::gateway_client::GatewayClient;
use outrigger_proto::{self as pb, server_info::State};
use outrigger_transport::{Authorized, Protocol, Secret, Url};
use tonic::Status;

use super::*;

pub trait TestPart {
    fn part(&self) -> &Part;

    async fn start(command: &mut std::process::Command) -> Part {
        Part::launch(command).await.unwrap()
    }

    /// A node's first server.
    async fn server(&self) -> String {
        format!("{}-1", self.part().node_id())
    }

    async fn join(&self, request: pb::JoinRequest) -> Result<pb::JoinResponse, Status> {
        let channel = self.part().url.parse::<Url>().unwrap().channel().unwrap();
        GatewayClient::new(channel).join(request).await.map(tonic::Response::into_inner)
    }

    fn admin(&self) -> AdminClient<Authorized> {
        let channel = self.part().admin.parse::<Url>().unwrap().channel().unwrap();
        AdminClient::new(SECRET.parse::<Secret>().unwrap().authorize(channel))
    }

    async fn servers(&self) -> Vec<pb::ServerInfo> {
        self.admin()
            .list_servers(pb::ListServersRequest::default())
            .await
            .unwrap()
            .into_inner()
            .servers
    }

    /// The player's server, or nothing.
    async fn find(&self, player_id: &str) -> String {
        let found = self
            .admin()
            .find_player(pb::FindPlayerRequest { player_id: player_id.to_owned() })
            .await;
        found.map_or("unavailable".to_owned(), |found| found.into_inner().server_id)
    }

    /// The status and the body of a page on the admin port.
    async fn get(&self, path: &str) -> (u16, String) {
        self.part().fetch(path).await.unwrap()
    }

    /// The sum of the series whose name and labels start with `series`.
    async fn metric(&self, series: &str) -> f64 {
        self.part().sum_of(series).await.unwrap().unwrap_or_default()
    }
}

impl TestPart for Part {
    fn part(&self) -> &Part {
        self
    }
}

pub trait TestFleet {
    fn fleet(&self) -> &Fleet;

    fn push(&mut self, node: Part);

    /// With two gateways, and a node of the `probe` game for each set of flags.
    async fn start(nodes: &[&str]) -> Fleet {
        let (program, secret, redis) =
            (env!("CARGO_BIN_EXE_outrigger").into(), SECRET.into(), Redis::start().await);
        let setup = Setup {
            program,
            secret,
            auth_secret: Some(AUTH_SECRET.into()),
            gateways: 2,
            limits_joins: true,
            has_own_group: false,
        };
        let redis_url = redis.url();
        let mut fleet = Fleet::launch(setup, redis, redis_url).await.unwrap();
        for flags in nodes {
            fleet.add_node(flags).await;
        }
        fleet
    }

    async fn gateway(redis: &Redis, flags: &str) -> Part {
        Part::start(&mut outrigger(&format!(
            "gateway --redis {} --auth-secret {AUTH_SECRET} {flags}",
            redis.url()
        )))
        .await
    }

    /// Returns once both gateways know the node.
    async fn add_node(&mut self, flags: &str) {
        self.add_node_of(PROBE, flags).await;
    }

    /// As [`TestFleet::add_node`], for the game in this folder.
    async fn add_node_of(&mut self, game: &str, flags: &str) {
        let node = self.start_node(game, flags).await;
        let server = node.server().await;
        let is_open = |it: &pb::ServerInfo| it.server_id == server && it.state() == State::Open;
        for gateway in &self.fleet().gateways {
            until("the node to be listed", async || gateway.servers().await.iter().any(is_open))
                .await;
        }
        self.push(node);
    }

    /// A node that is not waited for.
    async fn start_node(&self, game: &str, flags: &str) -> Part {
        self.fleet()
            .launch_node(Path::new(game), &Vec::from_iter(flags.split_whitespace()), false)
            .await
            .unwrap()
    }

    /// A player who has arrived, relayed by the first gateway if that works.
    async fn bot(&self, request: pb::JoinRequest) -> Bot {
        let gateways = Vec::from_iter(self.fleet().gateways.iter().map(|it| &*it.url));
        let bot = Bot::start(&gateways, request, Protocol::WebSocket);
        bot.server(0).await;
        bot
    }

    /// A player on a node's first server.
    async fn bot_on(&self, id: &str, node: usize) -> Bot {
        self.bot(login_to(id, &self.fleet().nodes[node].server().await)).await
    }

    fn assert_no_script_errors(&self) {
        let logs = self.fleet().nodes.iter().map(|node| node.process.stderr());
        logs.for_each(|log| assert!(!log.contains("ERROR"), "{log}"));
    }
}

impl TestFleet for Fleet {
    fn fleet(&self) -> &Fleet {
        self
    }

    fn push(&mut self, node: Part) {
        self.nodes.push(node);
    }
}
