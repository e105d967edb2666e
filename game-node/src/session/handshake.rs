//! What becomes of a new link: it starts a session, resumes one, or is refused.

use std::sync::Arc;
use std::time::SystemTime;

use outrigger_proto::{self as pb, goodbye::Reason};
use outrigger_transport::Link;
use tokio::sync::mpsc::{self, UnboundedReceiver};

use super::{Command, Task};
use crate::host::Input;
use crate::hosted::Seat;
use crate::meters;
use crate::servers::Servers;

pub async fn accept(servers: Arc<Servers>, mut link: Link) {
    let hello = match outrigger_transport::read_hello(&mut link).await {
        Ok(hello) => hello,
        Err(Some(goodbye)) => return refuse(link, goodbye).await,
        Err(None) => return,
    };
    let Some(server) = servers.get(hello.server_id()) else {
        return refuse(link, bad_ticket()).await;
    };
    if !hello.resume_token.is_empty() {
        let Some(session) = server.session(&hello.resume_token) else {
            return refuse(link, bad_ticket()).await;
        };
        return drop(session.commands.send(Command::Resume(Box::new(link), hello)));
    }
    let (sender, mut commands) = mpsc::unbounded_channel();
    let Some((seat, data_json)) = server.redeem(&hello.ticket, sender) else {
        return refuse(link, bad_ticket()).await;
    };
    let id = seat.session;
    if let Err(goodbye) = arrive(&servers, &seat, &mut commands).await {
        drop(seat);
        server.forget_session(id);
        return refuse(link, goodbye).await;
    }
    let token = hello.resumable.then(|| format!("{}.{:032x}", seat.name(), rand::random::<u128>()));
    server.send(Input::Join(seat, data_json));
    Task::new(id, server, token, link, commands).run().await;
}

/// Tells the fleet, which ends the player's other session. If it cannot say, the login goes ahead.
async fn arrive(
    servers: &Servers,
    seat: &Seat,
    commands: &mut UnboundedReceiver<Command>,
) -> Result<(), pb::Goodbye> {
    let presence =
        seat.presence(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64);
    let evicted = async {
        while let Some(command) = commands.recv().await {
            if let Command::Evict(goodbye) = command {
                return Some(goodbye);
            }
        }
        None
    };
    tokio::select! {
        Some(goodbye) = evicted => Err(goodbye),
        recorded = servers.services.gateways.arrive(presence.clone()) => {
            seat.set_presence(Some(recorded.unwrap_or(presence)));
            Ok(())
        }
    }
}

pub async fn refuse(link: Link, goodbye: pb::Goodbye) {
    meters::goodbyes(goodbye.reason()).increment(1);
    outrigger_transport::refuse(link, goodbye).await;
}

pub fn bad_ticket() -> pb::Goodbye {
    pb::Goodbye::new(Reason::BadTicket, "the ticket is unknown, used or expired")
}
