//! Each way in which Redis or the network can fail, under numbered traffic from three nodes.

use futures_util::StreamExt;

use super::super::harness::*;
use super::{Members, TOPICS, Tally, pause};

async fn three_nodes() -> (Redis, Members) {
    let redis = Redis::start().await;
    let members = Members::on(&[&*redis.url(); 3]);
    (redis, members)
}

/// The first node reaches Redis through the proxy.
async fn one_behind_a_proxy() -> (Redis, Proxy, Members) {
    let redis = Redis::start().await;
    let proxy = Proxy::to(&redis.url()).await;
    let members = Members::on(&[&proxy.url("redis"), &redis.url(), &redis.url()]);
    (redis, proxy, members)
}

#[tokio::test]
async fn client_kill() {
    let (redis, members) = three_nodes().await;
    let fault = async {
        for _ in 0..5 {
            redis.run("CLIENT KILL TYPE pubsub").await;
            pause(230).await;
        }
    };
    members.survive(fault).await;
}

#[tokio::test]
async fn redis_killed_and_restarted_empty() {
    let (mut redis, members) = three_nodes().await;
    let fault = async {
        for (down, up) in [(2000, 250), (100, 0)] {
            redis.process.kill();
            pause(down).await;
            redis.restart().await;
            pause(up).await;
        }
    };
    members.survive(fault).await;
}

#[tokio::test]
async fn the_checker_catches_what_plain_pub_sub_loses() {
    let redis = Redis::start().await;
    let (client, mut tally) = (redis::Client::open(redis.url()).unwrap(), Tally::default());
    for [heard, missed] in [[1, 2], [3, 4]] {
        let mut subscriber = client.get_async_pubsub().await.unwrap();
        subscriber.subscribe("a").await.unwrap();
        redis.run(&format!("PUBLISH a {heard}")).await;
        tally.hear("a", "plain", subscriber.on_message().next().await.unwrap().get_payload_bytes());
        redis.run("CLIENT KILL TYPE pubsub").await;
        redis.run(&format!("PUBLISH a {missed}")).await;
    }
    assert_eq!(tally.faults, ["3 after 1 from plain on a"]);
}

#[tokio::test]
async fn flushall_while_one_node_is_cut_off() {
    let (redis, proxy, members) = one_behind_a_proxy().await;
    members.survive(redis.run("FLUSHALL")).await;
    let fault = async {
        proxy.set(Line::Cut);
        pause(500).await;
        redis.run("FLUSHALL").await;
        redis.run("SCRIPT FLUSH").await;
        proxy.set(Line::Working);
    };
    members.survive(fault).await;
}

#[tokio::test]
async fn an_epoch_with_no_number_is_taken_up_and_not_fought_over() {
    let (redis, members) = three_nodes().await;
    let epoch = format!("0f3a:{}", std::time::UNIX_EPOCH.elapsed().unwrap().as_micros());
    members.survive(redis.run(&format!("SET test:{{10}}:epoch {epoch} PX 80000"))).await;
    assert_eq!(redis.ask::<String>("GET test:{10}:epoch").await, epoch);
}

#[tokio::test]
async fn redis_frozen() {
    let (redis, members) = three_nodes().await;
    let fault = async {
        redis.process.signal("STOP");
        pause(5000).await;
        redis.process.signal("CONT");
    };
    members.survive(fault).await;
}

#[tokio::test]
async fn redis_full() {
    let (redis, members) = three_nodes().await;
    let fault = async {
        redis.run("CONFIG SET maxmemory 1").await;
        pause(300).await;
        let stored: u64 = redis.ask("XLEN test:{10}:topic:a").await;
        pause(2000).await;
        assert_eq!(redis.ask::<u64>("XLEN test:{10}:topic:a").await, stored);
        redis.run("CONFIG SET maxmemory 0").await;
    };
    members.survive(fault).await;
}

#[tokio::test]
async fn a_link_that_drops_traffic_without_closing() {
    let (_redis, proxy, members) = one_behind_a_proxy().await;
    let fault = async {
        proxy.set(Line::Silent);
        pause(1000).await;
        proxy.set(Line::Working);
    };
    members.survive(fault).await;
}

#[tokio::test]
async fn only_one_node_cut_off_for_a_minute_in_which_redis_restarts() {
    let (mut redis, proxy, members) = one_behind_a_proxy().await;
    let fault = async {
        proxy.set(Line::Cut);
        pause(30_000).await;
        redis.process.kill();
        redis.restart().await;
        pause(30_000).await;
        proxy.set(Line::Working);
    };
    members.survive(fault).await;
}

#[tokio::test]
async fn output_buffer_eviction() {
    let redis = Redis::configured(free_port(), "client-output-buffer-limit pubsub 3mb 0 0").await;
    let proxy = Proxy::to(&redis.url()).await;
    let members = Members::on(&[&proxy.url("redis"), &redis.url(), &redis.url()]);
    let fault = async {
        proxy.set(Line::Stalled);
        while !redis.process.stdout().contains("output buffer limits") {
            members.with(1, |member| member.publish(60_000));
            members.flushed(1).await;
        }
        proxy.set(Line::Working);
    };
    members.survive(fault).await;
}

#[tokio::test]
async fn the_last_message_before_silence_lost() {
    let (_redis, proxy, members) = one_behind_a_proxy().await;
    members.survive(async {}).await;
    proxy.set(Line::Silent);
    members.with(1, |member| member.publish(0));
    members.flushed(1).await;
    pause(100).await;
    proxy.set(Line::Working);
    members.settle().await;
}

#[tokio::test]
async fn a_publishers_first_and_last_message_sent_during_a_subscribers_outage() {
    let (_redis, proxy, members) = one_behind_a_proxy().await;
    members.with(1, |member| member.publish(0));
    members.settle().await;
    proxy.set(Line::Cut);
    members.with(2, |member| member.publish(0));
    members.with(2, |member| member.broker.clone()).close().await.unwrap();
    proxy.set(Line::Working);
    members.settle().await;
}

#[tokio::test]
async fn garbage_published_on_our_channels() {
    let (redis, members) = three_nodes().await;
    let fault = async {
        let mut connection = redis::Client::open(redis.url())
            .unwrap()
            .get_multiplexed_async_connection()
            .await
            .unwrap();
        let garbage: [&[u8]; 5] = [
            b"",
            b"hello",
            b"\xff\x00",
            b"1 outrigger/1 \xff\xff",
            b"99999999999999999999 outrigger/1 ",
        ];
        for payload in garbage {
            let heard_by: u64 = redis::cmd("PUBLISH")
                .arg("test:{10}:topic:a")
                .arg(payload)
                .query_async(&mut connection)
                .await
                .unwrap();
            assert_eq!(heard_by, 3);
        }
    };
    members.survive(fault).await;
}

#[tokio::test]
async fn a_sentinel_failover_by_order_and_then_by_a_crash() {
    let mut set = Sentinels::start().await;
    let members = Members::on(&[&*set.url(); 3]);
    let ordered = async {
        set.sentinel.run("SENTINEL FAILOVER games").await;
        set.replica.until("INFO replication", "role:master").await;
        set.primary.until("INFO replication", "master_link_status:up").await;
    };
    members.survive(ordered).await;
    let crash = async {
        // The replica misses the primary's last writes.
        set.primary.run("REPLICAOF 127.0.0.1 1").await;
        pause(300).await;
        set.replica.process.kill();
        set.primary.until("INFO replication", "role:master").await;
    };
    members.survive(crash).await;
}

#[tokio::test]
async fn a_cluster_slot_move_and_failover() {
    let mut cluster = Cluster::start().await;
    let members = Members::on(&[&*cluster.url(); 3]);
    let moves = async {
        for (from, to) in [(0, 1), (1, 2), (2, 0)] {
            let is_home = async || {
                let spare = "PUBSUB SHARDCHANNELS *spare*";
                futures_util::future::join_all(
                    cluster.0.iter().map(|it| it.ask::<Vec<String>>(spare)),
                )
                .await
                .concat()
                .is_empty()
            };
            until("each lane to be in its own slot", is_home).await;
            members.settle().await;
            let channels: Vec<String> = cluster.0[from].ask("PUBSUB SHARDCHANNELS").await;
            assert!(
                (1..TOPICS.len()).contains(&channels.len()),
                "topics are spread over the primaries"
            );
            let slot = cluster.0[from].ask(&format!("CLUSTER KEYSLOT {}", channels[0])).await;
            // Messages cross while the slot is half moved, except in the first, quick move.
            let midway = async {
                if from > 0 {
                    pause(100).await;
                    members.settle().await;
                }
            };
            cluster.move_slot(slot, from, to, midway).await;
            members.settle().await;
        }
    };
    members.survive(moves).await;
    let failover = async {
        cluster.0[0].process.kill();
        cluster.0[3].until("INFO replication", "role:master").await;
    };
    members.survive(failover).await;
}
