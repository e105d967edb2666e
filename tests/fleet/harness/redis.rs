//! Real Redis servers: alone, under Sentinel, and as a cluster.

use outrigger_harness::Redis;
use redis::{FromRedisValue, RedisResult};

use super::{eventually, free_port};

pub trait TestRedis: Sized {
    async fn start() -> Self {
        Self::configured(free_port(), "").await
    }

    /// `config` is lines for its configuration file.
    async fn configured(port: u16, config: &str) -> Self;

    async fn restart(&mut self);

    /// `command` is split at spaces.
    async fn try_ask<T: FromRedisValue>(&self, command: &str) -> RedisResult<T>;

    async fn ask<T: FromRedisValue>(&self, command: &str) -> T {
        self.try_ask(command).await.unwrap_or_else(|error| panic!("{command}: {error}"))
    }

    async fn run(&self, command: &str) {
        self.ask::<redis::Value>(command).await;
    }

    async fn until(&self, command: &str, text: &str) {
        let holds =
            async || self.try_ask::<String>(command).await.ok().filter(|it| it.contains(text));
        eventually(text, holds).await;
    }
}

impl TestRedis for Redis {
    async fn configured(port: u16, config: &str) -> Self {
        Self::launch(port, config, false).await.unwrap()
    }

    async fn restart(&mut self) {
        self.relaunch().await.unwrap();
    }

    async fn try_ask<T: FromRedisValue>(&self, command: &str) -> RedisResult<T> {
        let mut connection =
            redis::Client::open(self.url())?.get_multiplexed_async_connection().await?;
        connection.set_response_timeout(std::time::Duration::from_secs(20));
        redis::Cmd::new().arg(Vec::from_iter(command.split(' '))).query_async(&mut connection).await
    }
}

pub struct Sentinels {
    pub primary: Redis,
    pub replica: Redis,
    pub sentinel: Redis,
}

impl Sentinels {
    pub async fn start() -> Self {
        let primary = Redis::start().await;
        let replica =
            Redis::configured(free_port(), &format!("replicaof 127.0.0.1 {}", primary.port)).await;
        primary.until("INFO replication", "state=online").await;
        let config = format!(
            "sentinel monitor games 127.0.0.1 {} 1\nsentinel down-after-milliseconds games 2000\n\
             sentinel failover-timeout games 5000",
            primary.port
        );
        let sentinel = Redis::configured(free_port(), &config).await;
        let knows_replica = async || {
            let replicas: Vec<Vec<String>> = sentinel.ask("SENTINEL REPLICAS games").await;
            replicas
                .first()?
                .windows(2)
                .find(|pair| *pair == ["master-link-status", "ok"])
                .map(drop)
        };
        eventually("the sentinel to know the replica", knows_replica).await;
        Self { primary, replica, sentinel }
    }

    /// Its first sentinel does not exist.
    pub fn url(&self) -> String {
        format!("redis+sentinel://127.0.0.1:{},127.0.0.1:{}/games", free_port(), self.sentinel.port)
    }
}

/// Three primaries, and a replica of the first.
pub struct Cluster(pub Vec<Redis>);

impl Cluster {
    pub async fn start() -> Self {
        Self::configured(String::new).await
    }

    /// `more` gives further lines for each node's configuration file.
    pub async fn configured(more: impl Fn() -> String) -> Self {
        let (mut nodes, mut first) = (Vec::new(), None);
        for slots in ["0 5460", "5461 10922", "10923 16383", ""] {
            let bus = free_port();
            let config = format!(
                "cluster-enabled yes\ncluster-port {bus}\ncluster-node-timeout 2000\n{}",
                more()
            );
            let node = Redis::configured(free_port(), &config).await;
            node.run(&format!("CLUSTER SET-CONFIG-EPOCH {}", nodes.len() + 1)).await;
            if !slots.is_empty() {
                node.run(&format!("CLUSTER ADDSLOTSRANGE {slots}")).await;
            }
            let (port, bus) = *first.get_or_insert((node.port, bus));
            node.run(&format!("CLUSTER MEET 127.0.0.1 {port} {bus}")).await;
            nodes.push(node);
        }
        let cluster = Self(nodes);
        for node in &cluster.0 {
            node.until("CLUSTER INFO", "cluster_known_nodes:4").await;
            node.until("CLUSTER INFO", "cluster_state:ok").await;
        }
        cluster.0[3].run(&format!("CLUSTER REPLICATE {}", cluster.id(0).await)).await;
        cluster.0[3].until("INFO replication", "master_link_status:up").await;
        for node in &cluster.0 {
            node.until("CLUSTER NODES", "slave").await;
        }
        cluster
    }

    pub fn url(&self) -> String {
        format!("redis+cluster://127.0.0.1:{}", self.0[0].port)
    }

    /// Moves a slot and its keys, as resharding does.
    /// `midway` runs when some keys have moved.
    pub async fn move_slot(
        &self,
        slot: u16,
        from: usize,
        to: usize,
        midway: impl Future<Output = ()>,
    ) {
        let mut midway = Some(midway);
        let (source, target) = (&self.0[from], &self.0[to]);
        target.run(&format!("CLUSTER SETSLOT {slot} IMPORTING {}", self.id(from).await)).await;
        source.run(&format!("CLUSTER SETSLOT {slot} MIGRATING {}", self.id(to).await)).await;
        while let [key, ..] =
            &source.ask::<Vec<String>>(&format!("CLUSTER GETKEYSINSLOT {slot} 1")).await[..]
        {
            source.run(&format!("MIGRATE 127.0.0.1 {} {key} 0 5000 REPLACE", target.port)).await;
            if let Some(midway) = midway.take() {
                midway.await;
            }
        }
        for node in [target, source] {
            node.run(&format!("CLUSTER SETSLOT {slot} NODE {}", self.id(to).await)).await;
        }
    }

    async fn id(&self, index: usize) -> String {
        self.0[index].ask("CLUSTER MYID").await
    }
}
