//! What each fault does to a spawned fleet, and to nothing else.

use std::time::{Duration, Instant};

use outrigger_harness::{Part, Signal};
use outrigger_proto::admin_client::AdminClient;
use outrigger_proto::{self as pb, server_info::State};
use outrigger_transport::{Authorized, Secret, explain};
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{ConnectOptions, Executor, SqliteConnection};
use tokio::time::sleep;

use super::builds::RUNAWAY_TOPIC;
use super::{SpawnError, Spawned, forward};
use crate::Fault;
use crate::costs::{StruckFault, Victim};

/// How long a gateway or Redis stays away, and how long a drain waits before it is hurried.
const OUTAGE: Duration = Duration::from_secs(2);
const PAUSE: Duration = Duration::from_secs(5);
/// For `SLOW_TIME`, the store is locked and then left free for these times in turn.
const SLOW_TIME: Duration = Duration::from_secs(8);
const SLOW_BEAT: [Duration; 2] = [Duration::from_millis(300), Duration::from_millis(150)];
/// How long a runaway server may take to go. It is ample even for a long `script_timeout`.
const RUNAWAY_TIME: Duration = Duration::from_secs(300);
const POLL_INTERVAL: Duration = Duration::from_millis(500);

impl Spawned {
    /// Returns once what was struck has recovered or been replaced. For a runaway script, that is left
    /// to [`Spawned::contain`].
    pub(crate) async fn strike(
        &mut self,
        fault: Fault,
        number: usize,
    ) -> Result<StruckFault, SpawnError> {
        let (at, node) = (Instant::now(), &self.fleet.nodes[self.pick_node(number)]);
        let victim = match fault {
            Fault::KillNode | Fault::DrainNode | Fault::PauseNode | Fault::BrokenBuild => {
                Victim::Node(node.node_id().to_string())
            }
            Fault::KillGateway => Victim::Other(format!("gateway {}", number % 2 + 1)),
            Fault::RestartRedis | Fault::CutRedis => Victim::Other("Redis".to_owned()),
            Fault::SlowStore => Victim::Other("the store".to_owned()),
            Fault::RunawayScript => {
                let server = self.run_away(number).await.map_err(|why| self.mishandled.push(why));
                server.map_or(Victim::Other("no server".to_owned()), Victim::Server)
            }
        };
        self.injure(fault, number).await.map(|()| StruckFault { fault, at, victim })
    }

    /// Waits for the server whose script has run away to be closed by itself.
    pub(crate) async fn contain(&mut self, id: &str) {
        let closed =
            self.await_servers("a server with a runaway script was not closed", |servers| {
                // A gateway that has just restarted lists none.
                (!servers.is_empty() && servers.iter().all(|it| it.server_id != id)).then_some(())
            });
        let closed = closed.await;
        self.mishandled.extend(closed.err());
    }

    async fn injure(&mut self, fault: Fault, victim: usize) -> Result<(), SpawnError> {
        match fault {
            Fault::KillNode => {
                self.take_node(victim).process.kill();
                self.start_node().await
            }
            Fault::DrainNode => {
                let node = self.take_node(victim);
                self.start_node().await?;
                self.drain(node).await;
                Ok(())
            }
            Fault::KillGateway => {
                self.fleet.gateways[victim % 2].process.kill();
                sleep(OUTAGE).await;
                self.fleet.gateways[victim % 2] = self.fleet.launch_gateway(victim % 2).await?;
                Ok(())
            }
            Fault::RestartRedis => {
                self.fleet.redis.process.kill();
                sleep(OUTAGE).await;
                Ok(self.fleet.redis.relaunch().await?)
            }
            Fault::CutRedis => {
                self.wire.1 = None;
                sleep(OUTAGE).await;
                self.wire.1 = Some(forward(self.wire.0, self.fleet.redis.port).await?);
                Ok(())
            }
            Fault::PauseNode => self.pause_node(victim).await,
            Fault::SlowStore => self.slow_store().await,
            Fault::RunawayScript => Ok(()),
            Fault::BrokenBuild => self.roll_out_broken_build(victim).await,
        }
    }

    async fn drain(&mut self, node: Part) {
        node.process.send(Signal::TERM);
        sleep(OUTAGE).await;
        node.process.send(Signal::TERM);
        self.draining.push(node);
    }

    /// A process that is stopped in mid-write would keep SQLite locked, and so pause the other nodes'
    /// saves too. This fault is about one node, so it is stopped between two writes.
    async fn pause_node(&self, victim: usize) -> Result<(), SpawnError> {
        let (node, mut store) =
            (&self.fleet.nodes[self.pick_node(victim)], self.open_store().await?);
        store.execute("BEGIN IMMEDIATE").await?;
        node.process.send(Signal::STOP);
        sleep(SLOW_BEAT[1]).await;
        let unlocked = store.execute("ROLLBACK").await;
        sleep(PAUSE).await;
        node.process.send(Signal::CONT);
        Ok(unlocked.map(drop)?)
    }

    async fn slow_store(&self) -> Result<(), SpawnError> {
        let (mut store, began) = (self.open_store().await?, Instant::now());
        while began.elapsed() < SLOW_TIME {
            for (statement, lasting) in ["BEGIN IMMEDIATE", "ROLLBACK"].into_iter().zip(SLOW_BEAT) {
                store.execute(statement).await?;
                sleep(lasting).await;
            }
        }
        Ok(())
    }

    /// Gives the server's id. It is one that has players, if any has.
    async fn run_away(&self, victim: usize) -> Result<String, String> {
        let id =
            self.await_servers("no server was open for a script to run away in", |mut servers| {
                servers.retain(|it| it.state() == State::Open);
                servers.sort_by_key(|it| it.players == 0);
                let choices = servers.iter().filter(|it| it.players > 0).count().max(1);
                servers.get(victim % choices).map(|it| it.server_id.clone())
            });
        let id = id.await?;
        let request = pb::PublishRequest {
            topic: RUNAWAY_TOPIC.to_owned(),
            json: format!("{id:?}"),
            wait: true,
        };
        self.admin()?.publish(request).await.map_err(|status| explain(&status))?;
        Ok(id)
    }

    /// The broken node is the newest, which is where a drain would rather send players.
    async fn roll_out_broken_build(&mut self, victim: usize) -> Result<(), SpawnError> {
        let old = self.take_node(victim);
        self.start_node().await?;
        let game = self.plan.source.broken(self.folder.path())?;
        let broken = self.launch_node(&game).await?;
        sleep(OUTAGE).await;
        self.drain(old).await;
        sleep(OUTAGE).await;
        if broken.is_ready().await {
            self.mishandled.push("a node whose main script fails was ready".to_owned());
        }
        broken.process.send(Signal::TERM);
        self.draining.push(broken);
        Ok(())
    }

    async fn open_store(&self) -> Result<SqliteConnection, sqlx::Error> {
        let options = SqliteConnectOptions::new().filename(self.store()).create_if_missing(true);
        options.busy_timeout(Duration::from_secs(30)).connect().await
    }

    /// Lists the servers of the place `main` until `pick` finds something, or fails with `otherwise`.
    async fn await_servers<T>(
        &self,
        otherwise: &str,
        pick: impl Fn(Vec<pb::ServerInfo>) -> Option<T>,
    ) -> Result<T, String> {
        let (began, mut admin) = (Instant::now(), self.admin()?);
        while began.elapsed() < RUNAWAY_TIME {
            let request = pb::ListServersRequest { place: pb::MAIN_PLACE.to_owned() };
            let listed = admin.list_servers(request).await;
            if let Some(found) = listed.ok().and_then(|it| pick(it.into_inner().servers)) {
                return Ok(found);
            }
            sleep(POLL_INTERVAL).await;
        }
        Err(otherwise.to_owned())
    }

    fn admin(&self) -> Result<AdminClient<Authorized>, String> {
        let ([_, admins], secret) = (self.urls(), self.plan.secret.parse::<Secret>());
        let channel = admins[0].channel().map_err(|error| explain(&error))?;
        Ok(AdminClient::new(secret.map_err(|error| explain(&error))?.authorize(channel)))
    }
}
