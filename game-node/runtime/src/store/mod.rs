//! `store`: saved data, as a server's scripts see it. The node's keeper talks to the database.
//!
//! Each module uses only those that are listed before it:
//!
//! | Module | Job |
//! |---|---|
//! | `requests` | Requests to the keeper |
//! | `callbacks` | Running a script's function where it cannot wait |
//! | `sessions` | The data of the keys that this server has locked, and the handles on it |
//! | `openings` | Waiting for a key's lock |
//! | `payments` | Which players may have paid for what is under way |
//! | `calls`, `scores` | Calls of services and changes to leaderboards, which are saved with the sessions |
//! | `writes` | `set`, `update` and `send`, until they are committed or refused |
//! | `saves` | When a commit is made, and what is in it |
//! | `undo`, `mail` | Taking back a failed handler's changes, and `onMail` |
//! | `departures` | The sessions of a player who leaves |
//! | `refunds` | The letter that a script gives with a payment, in case what it paid for fails |
//! | `objects`, `boards` | The Luau API |

mod boards;
mod callbacks;
mod calls;
mod departures;
mod mail;
mod objects;
mod openings;
mod payments;
mod refunds;
mod requests;
mod saves;
mod scores;
mod sessions;
mod undo;
mod writes;

use std::rc::Rc;

use mlua::UserDataRegistry;
use outrigger_store_core::{Failure, Refund};

use crate::Result;
use crate::instances::{Instances, Player};
use crate::kernel::Kernel;
use crate::outside::{Outside, ServiceCall};
use crate::side::Side;
use crate::values::storable::Storable;
pub use boards::set_global as set_leaderboard;
use calls::HeldCall;
use departures::Departures;
use mail::Mail;
use openings::Openings;
use payments::Payments;
pub use refunds::{RefundOption, payable_method};
use requests::Requests;
use saves::Saves;
use sessions::Sessions;
use undo::Undo;
use writes::WriteQueue;

pub struct Store {
    kernel: Rc<Kernel>,
    side: Rc<Side>,
    instances: Rc<Instances>,
    requests: Rc<Requests>,
    sessions: Rc<Sessions>,
    payments: Rc<Payments>,
    openings: Rc<Openings>,
    writes: Rc<WriteQueue>,
    saves: Rc<Saves>,
    undo: Rc<Undo>,
    mail: Rc<Mail>,
    pub departures: Rc<Departures>,
}

impl Store {
    pub fn new(
        kernel: &Rc<Kernel>,
        side: &Rc<Side>,
        outside: &Rc<Outside>,
        storable: &Rc<Storable>,
        instances: &Rc<Instances>,
    ) -> Result<Rc<Self>> {
        let requests = Rc::new(Requests { outside: outside.clone(), storable: storable.clone() });
        let payments = Payments::new(kernel);
        let (sessions, writes) =
            (Sessions::new(kernel, &requests), WriteQueue::new(kernel, &requests, &payments));
        let openings = Openings::new(kernel, &requests, &sessions);
        let saves = Saves::new(kernel, &requests, &sessions, &writes);
        let undo = Undo::new(kernel, &sessions, &writes);
        let this = Rc::new(Self {
            kernel: kernel.clone(),
            side: side.clone(),
            instances: instances.clone(),
            mail: Mail::new(kernel, &requests, &sessions, &saves, &undo),
            departures: Departures::new(kernel, &sessions, &openings, &payments, &saves),
            requests,
            sessions,
            payments,
            openings,
            writes,
            saves,
            undo,
        });
        objects::define(&this)?;
        boards::define(&this).map(|()| this)
    }

    pub fn add_player_members(
        self: &Rc<Self>,
        registry: &mut UserDataRegistry<Player>,
    ) -> Result<()> {
        objects::add_player_members(self, registry)
    }

    /// Parks the calling thread. A call that may have been paid for is made once the sessions' changes so far
    /// are saved.
    pub fn call_service(
        &self,
        call: ServiceCall,
        saves_first: bool,
        refund: Option<Refund>,
    ) -> Result<()> {
        let call = HeldCall::new(&self.kernel, &self.requests, call, refund)?;
        if call.refund.is_some() || (saves_first && !self.sessions.is_empty()) {
            self.writes.push_call(call);
        } else {
            call.send(&self.requests, false, || ());
        }
        Ok(())
    }

    /// Hears that the commit under way has met with a failure or with silence.
    pub fn report_delay(&self) {
        self.saves.report_delay();
        self.openings.report_delay();
    }

    /// Hears that another server has taken a lock. Nothing that was asked for before may outlive that,
    /// whatever scripts then do.
    pub fn lose_locks(&self) {
        let waiting = self.saves.abandon();
        self.sessions.lose_all();
        self.saves.fail(waiting, &Failure::Lost);
    }

    /// Acts on what has been heard. It runs scripts.
    pub fn run(&self) {
        self.saves.proceed();
        self.departures.advance();
        self.openings.advance();
        self.mail.deliver();
    }

    /// Whether [`Store::flush`] would begin a commit that a script has asked for.
    pub fn is_waited_for(&self) -> bool {
        self.saves.is_waited_for()
    }

    /// Makes the requests that are due. No script is running, so no trade is half done.
    pub fn flush(&self) {
        self.departures.advance();
        self.sessions.sweep();
        self.saves.start();
        self.mail.listen();
    }

    /// Ends every handle. What is unsaved is still saved.
    pub fn end(&self) {
        self.sessions.end_all();
    }

    /// Whether a server whose scripts have ended has nothing left to save.
    pub fn has_saved(&self) -> bool {
        self.saves.has_saved()
    }

    /// Whether closing now would cut short no script that waits for a write, and no `leaving` handler
    /// that may be about to make one.
    pub fn is_settled(&self) -> bool {
        !self.saves.has_writes() && self.departures.is_idle()
    }
}
