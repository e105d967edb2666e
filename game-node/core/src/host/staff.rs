//! Lists, reads and calls services for people and programs outside the game.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use outrigger_proto::{self as pb, QUEUE_SERVICE, envelope, read_service_response};
use outrigger_runtime::{CallError, ServiceCall, check_method};
use outrigger_store_core::{Found, PAGE, Query, ServiceCallId, ServiceKey};
use tonic::Status;

use super::ledger::{Ledger, Purpose};
use super::protocol::{StaffReply, StaffRequest};
use crate::exchange::{for_backends, message_for};
use crate::settings::LoadedGame;

const MAX_OPEN: usize = 4096;

pub enum Errand {
    /// The database has been asked.
    Querying,
    Calling(envelope::Call),
    Done(StaffReply),
}

#[derive(Default)]
pub struct Staff {
    /// The requests that are under way. A reading takes two queries, and has here what the first found.
    open: BTreeMap<u64, pb::ReadServiceResponse>,
}

impl Staff {
    pub fn begin(
        &mut self,
        number: u64,
        request: StaffRequest,
        game: &LoadedGame,
        unix: Duration,
        ledger: &mut Ledger,
    ) -> Result<Errand, Status> {
        let key = |service: String, key| match game.game.find_service(&service) {
            Some(_) => ServiceKey::new(service, key).map_err(Status::invalid_argument),
            None => Err(Status::not_found(format!("there is no service {service:?}"))),
        };
        if self.open.len() >= MAX_OPEN {
            return Err(Status::resource_exhausted(format!(
                "the node has {MAX_OPEN} such calls under way"
            )));
        }
        let errand = match request {
            StaffRequest::List(request) if request.service.is_empty() => {
                let own = game.game.services().into_iter().filter(|name| *name != QUEUE_SERVICE);
                let names = own.map(str::to_owned).collect();
                return Ok(Errand::Done(StaffReply::List(pb::ListServicesResponse {
                    names,
                    has_more: false,
                })));
            }
            StaffRequest::List(request) => {
                ledger.query(
                    Purpose::Staff(number),
                    Query::ServiceKeys(key(request.service, request.from)?),
                );
                Errand::Querying
            }
            StaffRequest::Read(request) => {
                let key = key(request.service, request.key)?;
                ledger.query(Purpose::Staff(number), Query::Data(vec![key.clone()]));
                ledger.query(Purpose::Staff(number), Query::Timers(key));
                Errand::Querying
            }
            StaffRequest::Call(pb::RepeatableCall { call, keep_seconds, attempt }) => {
                let pb::CallServiceRequest { service, key: name, method, arguments_json, id } =
                    call.unwrap_or_default();
                let (to, arguments) = (key(service, name)?, checked_arguments(arguments_json)?);
                check_method(&method).map_err(Status::invalid_argument)?;
                let id = ServiceCallId(id).derive(&["staff", &to.service, &to.key, &method]);
                let call = message_for(
                    ServiceCall { id, to, method, arguments, is_saved: false },
                    game.version(),
                    unix,
                );
                // Another node may have been asked first.
                Errand::Calling(envelope::Call { is_repeat: true, keep_seconds, attempt, ..call })
            }
        };
        self.open.insert(number, Default::default());
        Ok(errand)
    }

    /// Takes what a query has found, unless it has failed. Gives the reply once that is whole.
    pub fn hear_found(
        &mut self,
        number: u64,
        found: Option<Found>,
    ) -> Option<Result<StaffReply, Status>> {
        let mut read = self.open.remove(&number)?;
        Some(match found {
            Some(Found::Names(names)) => Ok(StaffReply::List(pb::ListServicesResponse {
                has_more: names.len() == PAGE,
                names,
            })),
            Some(Found::Data(data)) => {
                read.data_json = data.iter().flatten().map(text).collect();
                self.open.insert(number, read);
                return None;
            }
            Some(Found::Timers(timers)) => {
                read.timers.extend(timers.into_iter().map(|(id, timer)| {
                    read_service_response::Timer {
                        id: id.0,
                        arguments_json: text(&timer.arguments),
                        method: timer.method,
                        due_ms: timer.due.as_millis() as u64,
                        tries: timer.tries,
                    }
                }));
                Ok(StaffReply::Read(read))
            }
            _ => Err(Status::unavailable("the store's database does not answer")),
        })
    }

    pub fn hear_result(
        &mut self,
        number: u64,
        result: Result<Bytes, CallError>,
    ) -> Result<StaffReply, Status> {
        self.open.remove(&number);
        Ok(StaffReply::Call(pb::CallServiceResponse { results_json: for_backends(result)? }))
    }
}

fn checked_arguments(json: String) -> Result<Bytes, Status> {
    let json = if json.trim().is_empty() { "[]".to_owned() } else { json };
    let checked = outrigger_storable::check_list(&json);
    checked
        .map(|()| json.into())
        .map_err(|why| Status::invalid_argument(format!("the arguments: {why}")))
}

fn text(json: &Bytes) -> String {
    String::from_utf8_lossy(json).into_owned()
}
