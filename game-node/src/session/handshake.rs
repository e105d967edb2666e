//! What becomes of a new link: it starts a session, resumes one, or is refused.

use std::sync::Arc;
use std::time::{Instant, SystemTime};

use outrigger_proto::{self as pb, goodbye::Reason};
use outrigger_transport::Link;
use tokio::sync::mpsc::{self, UnboundedReceiver};

use super::{Command, Outlet, Session, Task};
use crate::host::Input;
use crate::hosted::Seat;
use crate::meters;
use crate::servers::Servers;

pub async fn accept(servers: Arc<Servers>, link: Link) {
    // The handshake is a large future, which an idle player should not go on paying for.
    if let Some(outlet) = Box::pin(shake_hands(servers, link)).await {
        outlet.run().await;
    }
}

/// Returns the session, if the link starts one.
async fn shake_hands(servers: Arc<Servers>, mut link: Link) -> Option<Outlet> {
    let hello = match outrigger_transport::read_hello(&mut link).await {
        Ok(hello) => hello,
        Err(goodbye) => return refuse(link, goodbye?).await,
    };
    let Some(server) = servers.get(hello.server_id()) else {
        return refuse(link, bad_ticket()).await;
    };
    if !hello.resume_token.is_empty() {
        let Some(session) = server.session(&hello.resume_token) else {
            return refuse(link, bad_ticket()).await;
        };
        let _ = session.commands.send(Command::Resume(Box::new((link, hello))));
        return None;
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
    let token = hello.resumable.then(|| pb::resume_token(&seat.name(), rand::random()));
    let session = Session::new(Instant::now(), token, hello.takes_pieces);
    let outlet = Outlet(Arc::new(Task::new(id, server.clone(), session, link, commands).into()));
    server.send(Input::Join(Box::new(seat), outlet.clone(), data_json));
    Some(outlet)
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
                return Some(*goodbye);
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

/// There is then no session, so it returns `None`.
pub async fn refuse(link: Link, goodbye: pb::Goodbye) -> Option<Outlet> {
    meters::goodbyes(goodbye.reason()).increment(1);
    outrigger_transport::refuse(link, goodbye).await;
    None
}

pub fn bad_ticket() -> pb::Goodbye {
    pb::Goodbye::new(Reason::BadTicket, "the ticket is unknown, used or expired")
}
