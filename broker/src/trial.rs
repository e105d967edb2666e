//! Finds out whether a Redis will carry topics at all, by trying once each thing that a lane does.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::sync::{mpsc, watch};

use crate::connection::Lanes;
use crate::lane::{Caller, Forgotten, Op, Outcome, Position, Request, Standing};
use crate::{Topic, Unavailable};

const INTERVAL: Duration = Duration::from_secs(1);

/// What stands in the way, as far as is known.
pub type Verdict = watch::Receiver<Result<(), String>>;

/// Tries until it has worked. A Redis that is away is given the benefit of the doubt.
pub fn start(lanes: Arc<dyn Lanes>) -> Verdict {
    let (sender, verdict) = watch::channel(Err("still trying Redis".to_owned()));
    tokio::spawn(async move {
        while !sender.is_closed() {
            match attempt(&*lanes).await {
                Ok(()) => return drop(sender.send(Ok(()))),
                Err(Unavailable { why, is_refusal }) => {
                    drop(sender.send(if is_refusal { Err(why) } else { Ok(()) }))
                }
            }
            tokio::time::sleep(INTERVAL).await;
        }
    });
    verdict
}

/// It never joins the roster, and nobody hears its topic.
async fn attempt(lanes: &dyn Lanes) -> Result<(), Unavailable> {
    let (pushes, _unread) = mpsc::unbounded_channel();
    let (mut connection, topic) = (lanes.connect(0, pushes).await?, Topic::from("\0trial"));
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
        let reply = connection.request(request).await?;
        if reply.is_some_and(|it| matches!(it.outcome, Outcome::Stale | Outcome::Full)) {
            return Err(Unavailable::away("it could not be tried"));
        }
    }
    Ok(())
}
