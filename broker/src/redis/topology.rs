//! Where each lane is: on which primary, and under which hash tag.
//!
//! A primary that has been replaced may go on answering as if nothing had happened, so the sentinels
//! or the cluster are asked again and again.
//!
//! A cluster runs no script on a slot that is migrating. For that time a lane moves to a spare place in
//! another slot, which to the lane is a failover to an empty Redis.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, ConnectionInfo, RedisResult, Value, from_redis_value};
use tokio::sync::watch;

use super::dial;
use super::url::{Address, Mode, RedisUrl};
use crate::Unavailable;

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

#[derive(Clone, PartialEq)]
pub struct Home {
    pub primary: Address,
    /// What the name of each of the lane's keys and channels starts with.
    pub prefix: Arc<str>,
}

/// Each lane's home, or why it is not known.
pub type Homes = Result<Vec<Home>, Unavailable>;

/// The lanes whose slots may be migrating, a bit for each.
#[derive(Default)]
pub struct Migrations(AtomicU32);

impl Migrations {
    pub fn suspect(&self, lane: usize) {
        self.0.fetch_or(1 << lane, Ordering::Relaxed);
    }

    fn is_suspect(&self, lane: usize) -> bool {
        self.0.load(Ordering::Relaxed) & 1 << lane != 0
    }

    fn clear(&self, lane: usize) {
        self.0.fetch_and(!(1 << lane), Ordering::Relaxed);
    }
}

struct Follower {
    url: RedisUrl,
    fleet: String,
    migrations: Arc<Migrations>,
    sender: watch::Sender<Option<Homes>>,
}

/// Follows the homes for as long as somebody holds the receiver. It holds `None` at first.
pub fn follow(
    url: RedisUrl,
    fleet: String,
    migrations: Arc<Migrations>,
) -> watch::Receiver<Option<Homes>> {
    let (sender, receiver) = watch::channel(None);
    let follower = Follower { url, fleet, migrations, sender };
    match follower.url.mode {
        Mode::Single => {
            drop(follower.sender.send(Some(Ok(vec![follower.usual_home(0, &follower.url.seeds)]))))
        }
        _ => drop(tokio::spawn(follower.run())),
    }
    receiver
}

impl Follower {
    async fn run(self) {
        let mut informants = self.url.seeds.clone();
        while !self.sender.is_closed() {
            if let Err(error) = self.listen_to(&mut informants).await {
                // The last known homes stay in use while nobody can be asked. A refusal says more than
                // another informant's absence.
                let why = dial::unavailable(error);
                let is_news = |known: &Option<Homes>| match known {
                    Some(known) => known.as_ref().is_err_and(|it| why.is_refusal || !it.is_refusal),
                    None => true,
                };
                self.sender.send_if_modified(|known| {
                    is_news(known) && known.replace(Err(why.clone())).is_none()
                });
            }
            informants.rotate_left(1);
            tokio::time::sleep(INTERVAL / 5).await;
        }
    }

    /// Asks the first of `informants` until it fails.
    async fn listen_to(&self, informants: &mut Vec<Address>) -> RedisResult<()> {
        let url = &self.url;
        let mut connection = match url.mode {
            Mode::Sentinel(_) => {
                let [with_credentials, without] = url.sentinel_at(informants[0].clone());
                match self.connect(with_credentials).await {
                    Err(error) if !error.is_io_error() => self.connect(without).await?,
                    connected => connected?,
                }
            }
            _ => self.connect(url.at(informants[0].clone())).await?,
        };
        while !self.sender.is_closed() {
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
            let mut homes = Vec::new();
            for lane in 0..primaries.len() {
                homes.push(self.home(lane, &primaries).await);
            }
            self.sender.send_replace(Some(Ok(homes)));
            tokio::time::sleep(INTERVAL).await;
        }
        Ok(())
    }

    async fn home(&self, lane: usize, primaries: &[Address]) -> Home {
        let usual = self.usual_home(lane, primaries);
        if !self.migrations.is_suspect(lane) || !self.is_migrating(&usual).await {
            self.migrations.clear(lane);
            return usual;
        }
        for step in LANES.len() / 2..LANES.len() {
            let Home { primary, prefix } =
                self.usual_home((lane + step) % primaries.len(), primaries);
            let spare = Home { primary, prefix: format!("{prefix}spare{lane}:").into() };
            if !self.is_migrating(&spare).await {
                return spare;
            }
        }
        usual
    }

    fn usual_home(&self, lane: usize, primaries: &[Address]) -> Home {
        let prefix = format!("{}:{{{}}}:", self.fleet, LANES[lane].0);
        Home { primary: primaries[lane].clone(), prefix: prefix.into() }
    }

    /// The owner of a migrating slot sends on any question about a key that it does not have.
    async fn is_migrating(&self, Home { primary, prefix }: &Home) -> bool {
        let Ok(mut owner) = self.connect(self.url.at(primary.clone())).await else { return false };
        let answer =
            redis::cmd("EXISTS").arg(format!("{prefix}never")).exec_async(&mut owner).await;
        answer.is_err_and(|error| error.code() == Some("ASK"))
    }

    async fn connect(&self, info: ConnectionInfo) -> RedisResult<MultiplexedConnection> {
        dial::connect(&self.url, info, AsyncConnectionConfig::new()).await
    }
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
