//! Sends on what a tick gives out: to players, to the broker, to the fleet and to the log.

use outrigger_runtime::{Request, ServerTick, TopicChanges, TransferRequest};

use super::Host;

impl Host {
    pub(super) fn send_on(&mut self, tick: ServerTick) {
        // A player who hears that something was published can then count on its being on its way.
        self.relay(tick.topics);
        for (session, batch) in tick.frames {
            if let Some(guest) = self.guests.get(&session) {
                guest.send(batch);
            }
        }
        for (session, goodbye) in tick.departures {
            // One who has neither hung up nor been sent away is leaving only for a reload.
            if goodbye.is_some() || self.guests.get(&session).is_some_and(|guest| guest.has_hung_up)
            {
                self.moving.remove(&session);
                if let (Some(guest), Some(goodbye)) = (self.guests.remove(&session), goodbye) {
                    guest.see_off(goodbye);
                }
            }
        }
        if let Some(info) = tick.info {
            self.hosted.set_info(info);
        }
        let mut for_store = Vec::new();
        for (call, request) in tick.requests {
            match request {
                Request::Fleet(request) => self.ask_fleet(call, request),
                Request::Transfer(TransferRequest { party, place, server, data_json }) => {
                    let (place, server_id) =
                        (place.unwrap_or_default(), server.unwrap_or_default().to_string());
                    self.transfer(
                        call,
                        party,
                        outrigger_proto::ReserveRequest {
                            place,
                            server_id,
                            data_json,
                            ..Default::default()
                        },
                    );
                }
                other => for_store.extend(other.for_store(call)),
            }
        }
        if let Some(store) = &self.store {
            store.send(for_store);
        }
        self.services.report(&self.hosted.id, tick.report);
    }

    fn relay(&mut self, changes: TopicChanges) {
        for (topic, is_subscribed) in changes.subscribed {
            match is_subscribed {
                true => self.endpoint.subscribe(topic.into()),
                false => self.endpoint.unsubscribe(&topic),
            }
        }
        for (topic, messages) in changes.published {
            self.endpoint.publish(topic.into(), messages);
        }
    }
}
