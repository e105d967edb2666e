//! Messages between a server and its clients.
//!
//! A script's verb (`members`) checks its `arguments` and puts a message in the `outbox`. On the other
//! side `inbox` checks it again and runs the handlers. `calls` matches answers with questions.
//!
//! Throughout, `from` is the sending player on a server, and `None` on a client.

mod arguments;
mod calls;
mod inbox;
mod members;
pub mod message;
mod outbox;
mod registry;

use std::rc::Rc;

pub use arguments::Arguments;
pub use calls::{Calls, PLAYER_LEFT, REMOTE_HIDDEN, TOO_MANY_CALLS};
pub use inbox::Inbox;
pub use outbox::{Outbox, Outgoing, To};
pub use registry::{REMOTE_DESTROYED, Registry};

use crate::Result;
use crate::instances::Instances;
use crate::kernel::Kernel;
use crate::outside::Outside;
use crate::players::Players;
use crate::replication::Replication;
use crate::side::Side;

/// How many messages a client may send on one remote in one tick.
pub const PER_REMOTE: u32 = 6;

pub struct Remotes {
    kernel: Rc<Kernel>,
    side: Rc<Side>,
    instances: Rc<Instances>,
    players: Rc<Players>,
    replication: Rc<Replication>,
    pub registry: Rc<Registry>,
    pub arguments: Rc<Arguments>,
    pub outbox: Rc<Outbox>,
    pub calls: Rc<Calls>,
    pub inbox: Rc<Inbox>,
    verbs: members::Verbs,
}

impl Remotes {
    pub fn new(
        kernel: &Rc<Kernel>,
        side: &Rc<Side>,
        outside: &Rc<Outside>,
        instances: &Rc<Instances>,
        players: &Rc<Players>,
        replication: &Rc<Replication>,
    ) -> Result<Rc<Self>> {
        let (registry, outbox) = (
            Registry::new(kernel, side, instances),
            Outbox::new(kernel, instances, &players.roster),
        );
        let arguments = Arguments::new(side, instances, &registry);
        let this = Rc::new(Self {
            kernel: kernel.clone(),
            side: side.clone(),
            instances: instances.clone(),
            players: players.clone(),
            replication: replication.clone(),
            calls: Calls::new(kernel, side, outside, instances, &registry, &arguments, &outbox),
            inbox: Inbox::new(kernel, instances, &players.bodies, &registry, &arguments),
            registry,
            arguments,
            outbox,
            verbs: members::Verbs::default(),
        });
        members::define(&this)?;
        Ok(this)
    }
}
