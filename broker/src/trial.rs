//! Finds out whether a Redis will carry topics at all, by trying once each thing that a lane does.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::sync::{mpsc, watch};

use crate::connection::Lanes;
use crate::lane::{Caller, Forgotten, Op, Outcome, Position, Request, Standing};
use crate::{Topic, Unavailable};

const INTERVAL: Duration = Duration::from_millis(500);

/// What stands in the way, until it has worked once.
pub type Verdict = watch::Receiver<Result<(), Unavailable>>;

/// Tries every lane, since each primary of a cluster has rights of its own.
pub fn start(lanes: Arc<dyn Lanes>) -> Verdict {
    let untried = Unavailable { why: "still trying Redis".to_owned(), is_refusal: true };
    let (sender, verdict) = watch::channel(Err(untried));
    tokio::spawn(async move {
        for lane in 0..lanes.count() {
            while let Err(why) = attempt(&*lanes, lane).await {
                if sender.send(Err(why)).is_err() {
                    return;
                }
                tokio::time::sleep(INTERVAL).await;
            }
        }
        let _ = sender.send(Ok(()));
    });
    verdict
}

/// It never joins the roster, and nobody hears its topic.
async fn attempt(lanes: &dyn Lanes, lane: usize) -> Result<(), Unavailable> {
    let (pushes, _unread) = mpsc::unbounded_channel();
    let (mut connection, topic) = (lanes.connect(lane, pushes).await?, Topic::from("\0trial"));
    let probe = || Op::Probe { standing: Standing::Restoring, since: 0, absent: Vec::new() };
    let first = connection.request(Request::Call(Caller::default(), probe())).await?;
    let caller =
        Caller { epoch: first.map(|it| it.epoch).unwrap_or_default(), ..Caller::default() };
    let forgotten = Forgotten {
        topic: topic.clone(),
        positions: vec![Position(0, 1)],
        tombstone: Bytes::new(),
    };
    for request in [
        Request::Subscribe(vec![topic.clone()]),
        Request::Call(caller.clone(), probe()),
        Request::Call(caller.clone(), Op::Append(vec![(topic.clone(), Bytes::new())])),
        Request::Call(caller.clone(), Op::Read(vec![(topic.clone(), Position::default())])),
        Request::Call(caller, Op::Forget(vec![forgotten])),
        Request::Unsubscribe(vec![topic]),
    ] {
        match connection.request(request).await?.map(|reply| reply.outcome) {
            Some(Outcome::Stale) => return Err(Unavailable::away("still trying Redis")),
            Some(Outcome::Full) => {
                return Err(Unavailable {
                    why: "Redis is out of memory".to_owned(),
                    is_refusal: true,
                });
            }
            _ => {}
        }
    }
    Ok(())
}
