//! Calls to whichever of a node's gateways answers.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use outrigger_node_core::Gateway;
use outrigger_proto::{
    self as pb, PlayerId, ServerId, admin_client::AdminClient, membership_client::MembershipClient,
};
use outrigger_runtime::Addressee;
use outrigger_transport::{Authorized, LinkError, Secret, Url};
use tonic::{Response, Status};

const CALL_TIME: Duration = Duration::from_secs(8);
/// A little more than a gateway takes to give up on Redis or another node.
const ARRIVAL_TIME: Duration = Duration::from_millis(2200);

#[derive(Clone)]
pub struct Gateways {
    all: Arc<[(Url, Authorized)]>,
    /// The one that the node is registered with, or is trying.
    current: Arc<AtomicUsize>,
}

impl Gateways {
    /// There must be at least one.
    pub fn new(urls: &[Url], secret: &Secret) -> Result<Self, LinkError> {
        let all = urls.iter().map(|url| Ok((url.clone(), secret.authorize(url.channel()?))));
        Ok(Self { all: all.collect::<Result<_, LinkError>>()?, current: Arc::default() })
    }

    pub fn current(&self) -> (Url, Authorized) {
        self.all[self.current.load(Ordering::Relaxed) % self.all.len()].clone()
    }

    pub fn rotate(&self) {
        self.current.fetch_add(1, Ordering::Relaxed);
    }

    pub async fn arrive(&self, presence: pb::Presence) -> Result<pb::Presence, Status> {
        self.call(ARRIVAL_TIME, presence, |it, request| async {
            MembershipClient::new(it).arrive(request).await
        })
        .await
    }

    pub async fn transfer(
        &self,
        request: pb::TransferRequest,
    ) -> Result<Vec<pb::JoinResponse>, Status> {
        let call = |it, request| async { MembershipClient::new(it).transfer(request).await };
        Ok(self.call(CALL_TIME, request, call).await?.seats)
    }

    /// Goes on to the next gateway only when the connection fails. Repeating a call is harmless,
    /// since unused seats and servers free themselves.
    async fn call<R: Clone, T, F: Future<Output = Result<Response<T>, Status>>>(
        &self,
        limit: Duration,
        request: R,
        call: impl Fn(Authorized, R) -> F,
    ) -> Result<T, Status> {
        let first = self.current.load(Ordering::Relaxed);
        let attempts = async {
            // The first gets a second try, since one address may stand for many gateways.
            for index in first..=first + self.all.len() {
                match call(self.all[index % self.all.len()].1.clone(), request.clone()).await {
                    Err(status) if outrigger_transport::failure_of(&status).is_some() => {}
                    answered => return Some(answered.map(Response::into_inner)),
                }
            }
            None
        };
        let answered = tokio::time::timeout(limit, attempts).await.ok().flatten();
        answered.unwrap_or_else(|| Err(Status::unavailable("no gateway answers")))
    }
}

impl Gateway for Gateways {
    fn now(&self) -> Instant {
        Instant::now()
    }

    async fn sleep(&self, duration: Duration) {
        tokio::time::sleep(duration).await;
    }

    async fn servers(&self, place: String) -> Result<Vec<pb::ServerInfo>, Status> {
        let call = |it, request| async {
            AdminClient::new(it).max_decoding_message_size(usize::MAX).list_servers(request).await
        };
        Ok(self.call(CALL_TIME, pb::ListServersRequest { place }, call).await?.servers)
    }

    async fn find(&self, player: PlayerId) -> Result<Option<ServerId>, Status> {
        let call = |it, request| async { AdminClient::new(it).find_player(request).await };
        let found = self
            .call(CALL_TIME, pb::FindPlayerRequest { player_id: player.to_string() }, call)
            .await?;
        Ok(server_of(found))
    }

    async fn locate(&self, to: Addressee) -> Result<Option<ServerId>, Status> {
        let request = match to {
            Addressee::Server(id) => {
                pb::LocateRequest { server_id: id.to_string(), ..Default::default() }
            }
            Addressee::Player(id) => {
                pb::LocateRequest { player_id: id.to_string(), ..Default::default() }
            }
        };
        let call = |it, request| async { MembershipClient::new(it).locate(request).await };
        self.call(CALL_TIME, request, call).await.map(server_of)
    }

    async fn open(&self, request: pb::OpenRequest) -> Result<pb::ServerInfo, Status> {
        self.call(CALL_TIME, request, |it, request| async {
            MembershipClient::new(it).open(request).await
        })
        .await
    }

    async fn start(&self, server: &ServerId) -> Result<pb::ServerInfo, Status> {
        let request = pb::StartRequest { server_id: server.to_string() };
        self.call(CALL_TIME, request, |it, request| async {
            MembershipClient::new(it).start(request).await
        })
        .await
    }
}

fn server_of(found: pb::FindPlayerResponse) -> Option<ServerId> {
    Some(found.server_id).filter(|id| !id.is_empty()).map(ServerId::new)
}
