//! Where the promise ends, and what bounds the broker's memory.

use outrigger_broker::Broker;

use super::super::harness::*;
use super::{Members, TOPICS, backend, pause};

#[tokio::test]
async fn an_outage_past_the_history_or_a_publisher_lost_with_redis_gives_a_gap() {
    let past_the_history = async {
        let redis = Redis::start().await;
        let proxy = Proxy::to(&redis.url()).await;
        let members = Members::on(&[&proxy.url("redis"), &redis.url(), &redis.url()]);
        members.survive(async {}).await;
        proxy.set(Line::Cut);
        members.with(1, |member| member.publish(0));
        members.flushed(1).await;
        until("the history to expire", async || {
            redis.ask::<u64>("EXISTS test:{10}:topic:a").await == 0
        })
        .await;
        proxy.set(Line::Working);
        until("gaps", async || members.with(0, |member| member.tally.gaps.len() == TOPICS.len()))
            .await;
        assert_eq!(members.with(2, |idle| idle.tally.gaps.len()), 0);
    };
    let publisher_lost = async {
        let mut redis = Redis::start().await;
        let members = Members::on(&[&redis.url(), &redis.url()]);
        members.survive(async {}).await;
        redis.process.kill();
        members.0.lock().unwrap().pop();
        redis.restart().await;
        until("gaps", async || members.with(0, |member| member.tally.gaps.len() == TOPICS.len()))
            .await;
    };
    tokio::join!(past_the_history, publisher_lost);
}

#[tokio::test]
async fn ten_thousand_topics_subscribed_and_dropped_leave_nothing_in_redis() {
    let redis = Redis::start().await;
    let brokers = [(); 2].map(|()| Broker::start(&backend(&redis.url())));
    let (mut listener, publisher) =
        (brokers[0].endpoint("listener"), brokers[1].endpoint("publisher"));
    for number in 0..10_000 {
        listener.subscribe(number.to_string().into());
        publisher.publish(number.to_string().into(), vec!["x".into()]);
    }
    let mut heard = 0;
    until("every message", async || {
        heard += listener.take().len();
        heard == 10_000
    })
    .await;
    drop(listener);
    until("no channel", async || redis.ask::<Vec<String>>("PUBSUB CHANNELS").await.is_empty())
        .await;
    tokio::try_join!(brokers[0].close(), brokers[1].close()).unwrap();
    until("no key", async || redis.ask::<u64>("DBSIZE").await == 0).await;
}

#[tokio::test]
async fn a_node_receives_a_topic_once_and_only_while_one_of_its_servers_subscribes() {
    let redis = Redis::start().await;
    let broker = Broker::start(&backend(&redis.url()));
    let mut servers = ["one", "two"].map(|id| broker.endpoint(id));
    servers.iter_mut().for_each(|server| server.subscribe("t".into()));
    let subscribers =
        async || redis.ask::<(String, u64)>("PUBSUB NUMSUB test:{10}:topic:t").await.1;
    until("one subscription", async || subscribers().await == 1).await;
    servers[0].unsubscribe("t");
    servers[0].publish("t".into(), vec!["x".into()]);
    assert_eq!(servers[1].next().await.len(), 1);
    servers[1].unsubscribe("t");
    until("no subscription", async || subscribers().await == 0).await;
}

#[tokio::test]
async fn heavy_traffic_shortens_what_can_be_repaired_and_fills_no_memory() {
    let redis = Redis::start().await;
    let proxy = Proxy::to(&redis.url()).await;
    let members = Members::on(&[&proxy.url("redis"), &redis.url(), &redis.url()]);
    members.survive(async {}).await;
    proxy.set(Line::Cut);
    for _ in 0..100 {
        members.with(1, |member| member.publish(250_000));
        members.flushed(1).await;
        members.with(2, |member| assert!(member.tally.gaps.is_empty()));
    }
    let info: redis::InfoDict = redis.ask("INFO memory").await;
    assert!(info.get::<u64>("used_memory").unwrap() < 90 << 20, "200 MB were published");

    proxy.set(Line::Working);
    let total = members.with(1, |member| member.published);
    let has_last = |member: &mut super::Member| {
        member.tally.last.values().filter(|last| **last == total).count() == TOPICS.len()
    };
    until("the rest", async || members.with(0, has_last) && members.with(2, has_last)).await;
    members.with(0, |member| {
        assert!(TOPICS.iter().all(|topic| member.tally.gaps.contains(&topic.to_string())))
    });
}

#[tokio::test]
async fn the_queue_fills_while_redis_is_away_and_a_full_inbox_gives_a_gap() {
    let port = free_port();
    let members = Members::on(&[&*format!("redis://127.0.0.1:{port}"); 2]);
    let mut unread = members.with(1, |member| member.broker.endpoint("unread"));
    TOPICS.into_iter().for_each(|topic| unread.subscribe(topic.into()));
    while members.with(0, |member| member.broker.room()) > 0 {
        members.with(0, |member| member.publish(250_000));
    }
    assert_eq!(members.with(0, |member| member.published), 34, "64 MiB wait");
    pause(100).await;
    let _redis = Redis::configured(port, "").await;
    members.settle().await;
    assert!(matches!(unread.take().last(), Some(outrigger_broker::Delivery::Gap(_))));
}

#[tokio::test]
async fn a_small_inbox_is_taken_a_part_at_a_time_with_its_gap_in_its_place() {
    let redis = Redis::start().await;
    let members = Members::on(&[&redis.url()]);
    let [mut listener, publisher] =
        ["listener", "publisher"].map(|id| members.with(0, |it| it.broker.endpoint(id)));
    listener.limit_inbox(30_000);
    listener.subscribe("t".into());
    let (mut witness, mut seen) = (members.with(0, |it| it.broker.endpoint("witness")), 0);
    witness.subscribe("t".into());
    let mut publish = async |numbers: &[u8]| {
        numbers.iter().for_each(|n| publisher.publish("t".into(), vec![vec![*n; 10_000].into()]));
        seen = 0;
        while seen < numbers.len() {
            seen += witness.next().await.len();
        }
    };
    let take = |bytes| {
        Vec::from_iter(listener.take_about(bytes).into_iter().map(|delivery| match delivery {
            outrigger_broker::Delivery::Batch { messages, .. } => Some(messages[0][0]),
            outrigger_broker::Delivery::Gap(_) => None,
        }))
    };
    publish(&[1, 2, 3, 4, 5]).await;
    assert_eq!(take(15_000), [Some(1), Some(2)]);
    publish(&[6, 7]).await;
    pause(100).await;
    assert_eq!(take(usize::MAX), [Some(3), None, Some(6), Some(7)]);
}
