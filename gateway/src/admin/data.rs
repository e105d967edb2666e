//! The calls about services, stores and boards, which any node with a store can answer.

use std::time::Duration;

use outrigger_proto::{self as pb, node_client::NodeClient};
use tonic::{Code, Status};

use super::Operations;

/// How long a node waits for its database, and for a service.
const QUERY_TIME: Duration = Duration::from_secs(6);
const CALL_TIME: Duration = Duration::from_secs(30);
/// How long a caller's own id makes a repeat safe.
const KEEP_SECONDS: u32 = 30 * 24 * 60 * 60;

macro_rules! passed_on {
    ($($call:ident($request:ident) -> $response:ident;)*) => {
        $(pub async fn $call(&self, request: pb::$request) -> Result<pb::$response, Status> {
            let request = &request;
            let ask = |mut node: NodeClient<_>| async move { node.$call(request.clone()).await };
            self.router.call_any(QUERY_TIME, ask).await
        })*
    };
}

impl Operations {
    passed_on! {
        list_services(ListServicesRequest) -> ListServicesResponse;
        read_service(ReadServiceRequest) -> ReadServiceResponse;
        read_store(ReadStoreRequest) -> ReadStoreResponse;
        look_up(LookUpRequest) -> LookUpResponse;
        list_boards(ListBoardsRequest) -> ListBoardsResponse;
        read_board(ReadBoardRequest) -> ReadBoardResponse;
        remove_score(RemoveScoreRequest) -> RemoveScoreResponse;
    }

    pub async fn call_service(
        &self,
        call: pb::CallServiceRequest,
    ) -> Result<pb::CallServiceResponse, Status> {
        if call.service == pb::QUEUE_SERVICE {
            return Err(Status::not_found("the matchmaker cannot be called from outside"));
        }
        self.call(call).await
    }

    /// A list that holds the list of every queue's figures.
    pub async fn queues(&self) -> Result<pb::CallServiceResponse, Status> {
        let (service, method) = (pb::QUEUE_SERVICE.to_owned(), "all".to_owned());
        self.call(pb::CallServiceRequest { service, method, ..Default::default() }).await
    }

    async fn call(
        &self,
        mut call: pb::CallServiceRequest,
    ) -> Result<pb::CallServiceResponse, Status> {
        let keep_seconds = make_repeatable(&mut call.id);
        let attempt = uuid::Uuid::new_v4().as_fields().0;
        let request = &pb::RepeatableCall { call: Some(call), keep_seconds, attempt };
        let ask = |mut node: NodeClient<_>| async move { node.call_service(request.clone()).await };
        self.router.call_any(CALL_TIME, ask).await.map_err(in_doubt)
    }

    pub async fn send_mail(
        &self,
        mut mail: pb::SendMailRequest,
    ) -> Result<pb::SendMailResponse, Status> {
        // It is most likely a variable that was not set, and nobody would ever read the letter.
        if mail.store.is_empty() || mail.key.is_empty() {
            return Err(Status::invalid_argument(
                "a letter needs a store and a key that are not empty",
            ));
        }
        let keep_seconds = make_repeatable(&mut mail.id);
        let request = &pb::RepeatableMail { mail: Some(mail), keep_seconds };
        let ask = |mut node: NodeClient<_>| async move { node.send_mail(request.clone()).await };
        self.router.call_any(QUERY_TIME, ask).await.map_err(in_doubt)
    }
}

/// Makes up an id if there is none. Gives how many seconds it is to be remembered for.
fn make_repeatable(id: &mut String) -> u32 {
    if !id.is_empty() {
        return KEEP_SECONDS;
    }
    *id = uuid::Uuid::new_v4().to_string();
    0
}

/// A node that has stopped answering may have acted first.
pub fn in_doubt(status: Status) -> Status {
    match status.code() {
        Code::Unavailable => Status::deadline_exceeded(format!(
            "timeout: {}, so the call may or may not take effect",
            status.message()
        )),
        _ => status,
    }
}
