//! Which Redis is the primary for each lane.
//!
//! A primary that has been replaced may go on answering as if nothing had happened, so the sentinels
//! or the cluster are asked again and again.

use std::time::Duration;

use redis::aio::MultiplexedConnection;
use redis::{RedisResult, Value, from_redis_value};
use tokio::sync::watch;

use super::url::{Address, Mode};
use super::{RedisUrl, connect};

const INTERVAL: Duration = Duration::from_millis(500);

/// Each lane's hash tag, and the slot that it falls in. The slots are spread evenly, so a cluster's
/// primaries get equal shares of the lanes. Every process in a fleet must have the same table.
#[rustfmt::skip]
pub const LANES: [(&str, u16); 32] = [
    ("10", 247), ("292", 729), ("25", 1281), ("32", 1751), ("171", 2277), ("166", 2867),
    ("144", 3347), ("437", 3863), ("11", 4310), ("262", 4839), ("24", 5408), ("33", 5878),
    ("181", 6363), ("167", 6930), ("59", 7450), ("152", 7908), ("102", 8465), ("348", 8959),
    ("137", 9447), ("5", 9974), ("63", 10499), ("74", 10965), ("56", 11509), ("41", 12067),
    ("103", 12592), ("114", 13030), ("452", 13588), ("4", 14039), ("62", 14626), ("75", 15092),
    ("57", 15572), ("40", 16130),
];

/// The primary of each lane, or why it is not known.
pub type Primaries = Result<Vec<Address>, String>;

/// Follows the primaries for as long as somebody holds the receiver. It holds `None` at first.
pub fn follow(url: RedisUrl) -> watch::Receiver<Option<Primaries>> {
    if url.mode == Mode::Single {
        return watch::channel(Some(Ok(url.seeds))).1;
    }
    let (sender, receiver) = watch::channel(None);
    tokio::spawn(async move {
        let mut informants = url.seeds.clone();
        while !sender.is_closed() {
            if let Err(error) = listen_to(&url, &mut informants, &sender).await {
                // The last known primaries stay in use while nobody can be asked.
                sender.send_if_modified(|known| {
                    !matches!(known, Some(Ok(_))) && known.replace(Err(error.to_string())).is_none()
                });
            }
            informants.rotate_left(1);
            tokio::time::sleep(INTERVAL / 5).await;
        }
    });
    receiver
}

/// Asks the first of `informants` until it fails.
async fn listen_to(
    url: &RedisUrl,
    informants: &mut Vec<Address>,
    sender: &watch::Sender<Option<Primaries>>,
) -> RedisResult<()> {
    let mut connection = match url.mode {
        Mode::Sentinel(_) => {
            let [with_credentials, without] = url.sentinel_at(informants[0].clone());
            match connect(with_credentials, None).await {
                Err(error) if !error.is_io_error() => connect(without, None).await?,
                connected => connected?,
            }
        }
        _ => connect(url.at(informants[0].clone()), None).await?,
    };
    while !sender.is_closed() {
        let primaries = match &url.mode {
            Mode::Sentinel(name) => ask_sentinel(&mut connection, name).await?,
            _ => ask_cluster(&mut connection, &informants[0].0).await?,
        };
        if url.mode == Mode::Cluster {
            // The seeds may all be gone one day.
            informants.retain(|it| url.seeds.contains(it) || primaries.contains(it));
            for primary in &primaries {
                informants.extend((!informants.contains(primary)).then(|| primary.clone()));
            }
        }
        let primaries = Some(Ok(primaries));
        sender.send_if_modified(|known| std::mem::replace(known, primaries.clone()) != primaries);
        tokio::time::sleep(INTERVAL).await;
    }
    Ok(())
}

async fn ask_sentinel(
    sentinel: &mut MultiplexedConnection,
    name: &str,
) -> RedisResult<Vec<Address>> {
    let mut command = redis::cmd("SENTINEL");
    let primary: Option<Address> =
        command.arg("GET-MASTER-ADDR-BY-NAME").arg(name).query_async(sentinel).await?;
    primary
        .map(|primary| vec![primary])
        .ok_or_else(|| unknown("the sentinels know no primary of that name"))
}

/// `own_host` stands in for an empty host, by which a node means itself.
async fn ask_cluster(
    node: &mut MultiplexedConnection,
    own_host: &str,
) -> RedisResult<Vec<Address>> {
    let ranges: Vec<Vec<Value>> = redis::cmd("CLUSTER").arg("SLOTS").query_async(node).await?;
    let read = |range: Vec<Value>| {
        let [first, last, primary] = range.first_chunk()?.clone();
        let [host, port] = primary.as_sequence()?.first_chunk()?.clone();
        let host = from_redis_value(host).ok().filter(|host: &String| !host.is_empty());
        let slots = from_redis_value::<u16>(first).ok()?..=from_redis_value(last).ok()?;
        Some((slots, (host.unwrap_or_else(|| own_host.to_owned()), from_redis_value(port).ok()?)))
    };
    let ranges: Vec<_> = ranges.into_iter().filter_map(read).collect();
    let owner =
        |slot| ranges.iter().find(|(slots, _)| slots.contains(&slot)).map(|(_, it)| it.clone());
    let owners: Option<_> = LANES.iter().map(|&(_, slot)| owner(slot)).collect();
    owners.ok_or_else(|| unknown("the cluster has slots that no node serves"))
}

fn unknown(why: &'static str) -> redis::RedisError {
    (redis::ErrorKind::Client, why).into()
}
