//! Checks what the other side has fired, which may ignore every rule, and runs its handlers.

use std::cell::RefCell;
use std::rc::Rc;

use bytes::Bytes;
use outrigger_proto as pb;
use outrigger_tree::InstanceId;

use super::arguments::Arguments;
use super::registry::Registry;
use crate::Result;
use crate::instances::{Fresh, Instances};
use crate::kernel::{Kernel, SignalKind, SignalRules, Source, Subject};
use crate::players::Bodies;
use crate::report::DropReason;

/// How many messages wait on a remote for its first `onClient` connection.
const MAX_EARLY: usize = 64;

pub struct Inbox {
    kernel: Rc<Kernel>,
    instances: Rc<Instances>,
    bodies: Rc<Bodies>,
    registry: Rc<Registry>,
    arguments: Rc<Arguments>,
    pub(super) on_server: SignalKind,
    pub(super) on_server_player: SignalKind,
    pub(super) on_client: SignalKind,
    /// The remotes that have just got their first `onClient` connection.
    newly_connected: RefCell<Vec<InstanceId>>,
}

impl Inbox {
    pub fn new(
        kernel: &Rc<Kernel>,
        instances: &Rc<Instances>,
        bodies: &Rc<Bodies>,
        registry: &Rc<Registry>,
        arguments: &Rc<Arguments>,
    ) -> Rc<Self> {
        Rc::new_cyclic(|me| Self {
            kernel: kernel.clone(),
            instances: instances.clone(),
            bodies: bodies.clone(),
            registry: registry.clone(),
            arguments: arguments.clone(),
            on_server: instances.register_signal(),
            on_server_player: instances.register_signal(),
            on_client: kernel.signals.register_with(me),
            newly_connected: RefCell::default(),
        })
    }

    pub fn on_fire(&self, from: Option<InstanceId>, fire: pb::Fire) -> Result<()> {
        let remote = InstanceId(fire.remote);
        if let Some(player) = from {
            return self.fire_on_server(player, remote, fire.args);
        }
        self.release_early();
        let is_there = self.arguments.usable(None, remote).is_some();
        if is_there && !self.registry.with(remote, |it| it.was_connected) {
            self.hold(remote, &fire.args);
            return Ok(());
        }
        self.fire_on_client(remote, fire.args)
    }

    /// Delivers the messages that were waiting for a connection that has now been made.
    pub fn release_early(&self) {
        for id in self.newly_connected.take() {
            for (args, _) in self.registry.take_early(id) {
                self.kernel.log.or_log(self.fire_on_client(id, args));
            }
        }
    }

    fn hold(&self, id: InstanceId, args: &[u8]) {
        if self.registry.with(id, |remote| remote.early.len()) == MAX_EARLY {
            return self.registry.count_drop(Some(id), DropReason::Unheard);
        }
        // It is a copy, so as not to hold on to the whole frame.
        let held = (Bytes::copy_from_slice(args), self.kernel.memory.charge(args.len()));
        self.registry.with(id, |remote| remote.early.push_back(held));
    }

    fn fire_on_client(&self, remote: InstanceId, args: Bytes) -> Result<()> {
        let Ok(values) = self.arguments.accept(None, remote, false, args) else { return Ok(()) };
        let source = self.on_client.of(remote);
        if !self.kernel.signals.is_heard(&source) {
            self.registry.count_drop(Some(remote), DropReason::Unheard);
            return Ok(());
        }
        self.kernel.signals.fire(&source, Fresh::all(&self.instances, &values)?)
    }

    fn fire_on_server(&self, player: InstanceId, remote: InstanceId, args: Bytes) -> Result<()> {
        let Ok(values) = self.arguments.accept(Some(player), remote, false, args) else {
            return Ok(());
        };
        let mut is_heard = false;
        for (kind, sender) in
            [(self.on_server, self.bodies.of(player)), (self.on_server_player, Some(player))]
        {
            let source = kind.of(remote);
            if self.kernel.signals.is_heard(&source) {
                is_heard = true;
                self.kernel.signals.fire(&source, self.arguments.with_sender(sender, &values)?)?;
            }
        }
        if !is_heard {
            self.registry.count_drop(Some(remote), DropReason::Unheard);
        }
        Ok(())
    }
}

/// These are the rules of `onClient`.
impl SignalRules for Inbox {
    fn can_fire(&self, source: &Source) -> bool {
        self.instances.can_fire(source)
    }

    fn set_heard(&self, source: &Source, is_heard: bool) {
        if let (Subject::Instance(id), true) = (source.subject, is_heard)
            && !self.registry.with(id, |remote| std::mem::replace(&mut remote.was_connected, true))
        {
            self.newly_connected.borrow_mut().push(id);
        }
    }
}
