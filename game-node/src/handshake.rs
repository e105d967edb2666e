//! What becomes of a new link: it starts a visit, resumes one, or is refused.

use std::sync::Arc;
use std::time::{Instant, SystemTime};

use outrigger_node_core::{Reservation, Visit};
use outrigger_proto::{self as pb, PlayerId, Ticket, VisitId};
use outrigger_runtime::Arrival;
use outrigger_transport::Link;
use tokio::sync::mpsc::{self, UnboundedReceiver};

use crate::handle::{Command, Mail, Player};
use crate::servers::Servers;
use crate::visit_task::{VisitTask, refuse};

pub async fn accept(servers: Arc<Servers>, link: Link) {
    // The handshake is a large future, which an idle player should not go on paying for.
    if let Some(task) = Box::pin(shake_hands(servers, link)).await {
        task.run().await;
    }
}

/// Returns the visit's task, if the link starts one.
async fn shake_hands(servers: Arc<Servers>, mut link: Link) -> Option<VisitTask> {
    let turn_away = async |link, goodbye| {
        refuse(link, goodbye).await;
        None
    };
    let hello = match outrigger_transport::read_hello(&mut link).await {
        Ok(hello) => hello,
        Err(goodbye) => return turn_away(link, goodbye?).await,
    };
    if !hello.resume_token.is_empty() {
        let Some(visit) = servers.visit(&VisitId::of_resume_token(&hello.resume_token)) else {
            return turn_away(link, pb::Goodbye::bad_ticket()).await;
        };
        let _ = visit.commands.send(Command::Resume(Box::new((link, hello))));
        return None;
    }
    let redeemed = servers.get(&hello.server_id()).and_then(|server| {
        Some((server.listing.redeem(Instant::now(), &Ticket::new(&hello.ticket))?, server))
    });
    let Some((Reservation { identity, data_json, .. }, server)) = redeemed else {
        return turn_away(link, pb::Goodbye::bad_ticket()).await;
    };
    let (sender, mut commands) = mpsc::unbounded_channel();
    let mut player = server.begin_visit(&identity, sender);
    let number = player.visit;
    if let Err(goodbye) = arrive(&servers, &player, &mut commands).await {
        server.listing.release(Instant::now(), &PlayerId::new(identity.id));
        drop(player);
        server.forget_visit(number);
        return turn_away(link, goodbye).await;
    }
    let token = hello.resumable.then(|| player.visit_id().resume_token(rand::random()));
    let visit = Visit::new(Instant::now(), token, hello.takes_pieces);
    let task = VisitTask::new(number, server.clone(), visit, link, commands);
    let writer = task.clone();
    player.writer = Some(Box::new(move |frames| writer.try_send(frames)));
    server.post(Mail::Join(Arrival { visit: number, identity, data_json }, Box::new(player)));
    Some(task)
}

/// Tells the fleet, which ends the player's other visit. If it cannot say, the login goes ahead.
async fn arrive(
    servers: &Servers,
    player: &Player,
    commands: &mut UnboundedReceiver<Command>,
) -> Result<(), pb::Goodbye> {
    let presence =
        player.presence(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64);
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
            player.set_presence(Some(recorded.unwrap_or(presence)));
            Ok(())
        }
    }
}
