//! What the log says of players. Each line has the id, so that one search follows a player across a fleet.

use outrigger_proto as pb;
use outrigger_runtime::{LeaveReason, Level, Log};
use tonic::Status;

use crate::server::protocol::Output;

pub fn joined(who: &pb::Identity) -> Output {
    output(about(who, "a player has arrived").with("name", &*who.name))
}

/// With no goodbye, the player has hung up.
pub fn left(
    who: &pb::Identity,
    goodbye: Option<&pb::Goodbye>,
    hang_up: Option<LeaveReason>,
) -> Output {
    let log = about(who, "a player has left");
    output(match goodbye {
        Some(goodbye) => {
            let log = log.with("reason", goodbye.label());
            match &goodbye.transfer {
                Some(seat) => log.with("to", &*seat.server_id),
                None => log.with("detail", &*goodbye.detail),
            }
        }
        None => log.with("reason", hang_up.unwrap_or(LeaveReason::Closed).name()),
    })
}

/// `cause` is why they are being moved.
pub fn moved(who: &pb::Identity, cause: &str, seat: Result<&pb::JoinResponse, &Status>) -> Output {
    output(match seat {
        Ok(seat) => about(who, "a player is being transferred")
            .with("reason", cause)
            .with("to", &*seat.server_id),
        Err(why) => about(who, "a player cannot be transferred")
            .with("reason", cause)
            .with("detail", why.message()),
    })
}

fn about(who: &pb::Identity, text: &str) -> Log {
    Log::new(Level::Note, text).with("player", &*who.id)
}

fn output(log: Log) -> Output {
    Output::Report(log.into())
}
