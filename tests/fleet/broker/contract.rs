//! What holds on every backend.

use std::time::Duration;

use outrigger_broker::{Backend, Broker, Changes, Claim, Delivery, Endpoint, FeedContent};

use super::super::harness::*;
use super::{Members, backend, pause};

async fn flushed(broker: &Broker) {
    until("the backend to have it", async || broker.is_flushed()).await;
}

/// The topic, publisher and text of each message, up to one that says `end`.
async fn heard(endpoint: &Endpoint) -> Vec<String> {
    let mut lines = Vec::new();
    while !lines.last().is_some_and(|line: &String| line.ends_with(" end")) {
        let deliveries = tokio::time::timeout(PATIENCE, endpoint.next()).await.unwrap();
        lines.extend(deliveries.into_iter().flat_map(|delivery| match delivery {
            Delivery::Batch { topic, from, messages } => Vec::from_iter(
                messages.iter().map(|it| format!("{topic} {from} {}", String::from_utf8_lossy(it))),
            ),
            Delivery::Gap(topic) => vec![format!("{topic} gap")],
        }));
    }
    lines
}

async fn a_new_subscription_hears_nothing_old_and_a_publisher_not_itself(backend: &Backend) {
    let (here, there) = (Broker::start(backend), Broker::start(backend));
    let [mut ann, mut neighbour, mut far] =
        [here.endpoint("ann"), here.endpoint("neighbour"), there.endpoint("far")];
    ann.subscribe("t".into());
    ann.publish("t".into(), vec!["old".into()]);
    flushed(&here).await;
    pause(100).await;
    neighbour.subscribe("t".into());
    far.subscribe("t".into());
    ann.publish("t".into(), vec!["new".into(), "end".into()]);
    for endpoint in [&neighbour, &far] {
        assert_eq!(heard(endpoint).await, ["t ann new", "t ann end"]);
    }
    far.publish("t".into(), vec!["end".into()]);
    assert_eq!(heard(&ann).await, ["t far end"]);
}

async fn asking_and_listening_for_the_answer_works(backend: &Backend) {
    let (mut asker, mut answerer) =
        (Broker::start(backend).endpoint("asker"), Broker::start(backend).endpoint("answerer"));
    answerer.subscribe("questions".into());
    for number in 0..40 {
        let topic = format!("answer {number}");
        asker.subscribe(topic.as_str().into());
        asker.publish("questions".into(), vec!["end".into()]);
        heard(&answerer).await;
        answerer.publish(topic.as_str().into(), vec!["end".into()]);
        assert_eq!(heard(&asker).await, [format!("{topic} answerer end")]);
        asker.unsubscribe(&topic);
    }
}

async fn no_character_in_a_topic_is_special_and_a_closing_broker_sends_first(backend: &Backend) {
    let (leaving, mut listener) =
        (Broker::start(backend), Broker::start(backend).endpoint("listener"));
    let long = "é".repeat(1024);
    let topics = ["*", "{x}", "}", "a b\r\n\0", "epoch", "../lost:a", &long];
    for topic in topics {
        listener.subscribe(topic.into());
        leaving.endpoint("leaving").publish("unheard".into(), vec!["end".into()]);
        leaving.endpoint("leaving").publish(topic.into(), vec!["end".into()]);
        if topic == long {
            leaving.close().await.unwrap();
        }
        assert_eq!(heard(&listener).await, [format!("{topic} leaving end")]);
    }
}

async fn notes_expire_and_the_later_claim_wins(backend: &Backend) {
    let (directory, long) = (backend.directory(), Duration::from_secs(600));
    directory.put_note("stays", "1".into(), long).await.unwrap();
    directory.put_note("goes", "2".into(), Duration::from_millis(50)).await.unwrap();
    until("the note to expire", async || directory.notes(&[]).await.unwrap().len() == 1).await;
    assert_eq!(directory.notes(&[]).await.unwrap()[0].value, "1");

    let claim =
        |holder: &str, since| Claim { key: "a {player}".into(), holder: holder.into(), since };
    let time = 1_800_000_000_000_001;
    assert_eq!(directory.take(&claim("first", time), long).await, Ok((time, None)));
    assert_eq!(
        directory.take(&claim("second", 5), long).await,
        Ok((time + 1, Some("first".into())))
    );
    let write = async |number: u64, claims: &[Claim], releases: &[Claim]| {
        let (writer, claims, releases) = ("gateway".into(), claims.to_vec(), releases.to_vec());
        let changes =
            Changes { writer, number, entry: number.to_string().into(), claims, releases };
        directory.write(&changes, long).await.unwrap()
    };
    let claims = [claim("second", time + 1), claim("first", time), claim("third", time + 2)];
    assert!(write(1, &claims, &[claim("first", 0)]).await);
    assert_eq!(directory.holder("a {player}").await, Ok(Some("third".into())));
    assert!(write(2, &[], &[claim("third", 0)]).await);
    assert_eq!(directory.holder("a {player}").await, Ok(None));
    assert!(!write(4, &[], &[]).await);

    let feed = directory.read("").await.unwrap();
    let (written, loser) = (
        |it: &'static str| FeedContent::Written(it.into()),
        |it: &str| FeedContent::Loser(it.into()),
    );
    let contents =
        [loser("first"), written("1"), loser("first"), loser("second"), written("2"), written("4")];
    assert_eq!(Vec::from_iter(feed.iter().map(|it| it.content.clone())), contents);
    assert!(feed.iter().all(|it| it.age < outrigger_broker::FEED_TIME));
    assert_eq!(directory.read(&feed[4].position).await.unwrap()[0].content, written("4"));
    assert_eq!(directory.read("9999999999999-0").await.unwrap().len(), 6);
}

async fn check(backend: Backend) {
    Members::new([(); 3].map(|()| backend.clone())).survive(async {}).await;
    a_new_subscription_hears_nothing_old_and_a_publisher_not_itself(&backend).await;
    asking_and_listening_for_the_answer_works(&backend).await;
    no_character_in_a_topic_is_special_and_a_closing_broker_sends_first(&backend).await;
    notes_expire_and_the_later_claim_wins(&backend).await;
}

#[tokio::test]
async fn in_memory() {
    check(Backend::in_memory()).await;
}

#[tokio::test]
async fn on_one_redis() {
    let redis = Redis::configured(free_port(), "requirepass hunter2").await;
    check(backend(&format!("redis://:hunter2@127.0.0.1:{}/3", redis.port))).await;
}

#[tokio::test]
async fn under_sentinel() {
    let sentinels = Sentinels::start().await;
    check(backend(&sentinels.url())).await;
}

#[tokio::test]
async fn on_a_cluster() {
    let cluster = Cluster::start().await;
    check(backend(&cluster.url())).await;
}

#[tokio::test]
async fn fleets_on_one_redis_hear_nothing_of_each_other() {
    let redis = Redis::start().await;
    let other_fleets = [
        Backend::redis(redis.url().parse().unwrap(), "other"),
        backend(&format!("{}/1", redis.url())),
    ];
    let ours = Members::on(&[&redis.url(), &redis.url()]);
    for other in other_fleets {
        let theirs = Members::new([other.clone(), other.clone()]);
        tokio::join!(ours.survive(async {}), theirs.survive(async {}));
        other.directory().put_note("node", "theirs".into(), PATIENCE).await.unwrap();
    }
    assert_eq!(backend(&redis.url()).directory().notes(&[]).await, Ok(vec![]));
    assert!(
        redis
            .ask::<Vec<String>>("KEYS *")
            .await
            .iter()
            .all(|key| key.starts_with("test:") || key.starts_with("other:"))
    );
}
