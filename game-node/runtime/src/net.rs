//! `Net`: events that cross between a server and its clients.

use std::cell::OnceCell;
use std::rc::Rc;

use mlua::{Function, MultiValue, Table, Value};
use outrigger_proto::{self as pb, message::Kind};
use outrigger_tree::InstanceId;
use outrigger_tree::codec::MAX_VALUES;

use crate::Result;
use crate::events::{self, Events};
use crate::instances::{Fresh, Instances};
use crate::kernel::{self, Context, Kernel, Mode, Owner, Text, refuse};
use crate::players::Directory;
use crate::remotes::{Remotes, To};
use crate::report::DropReason;
use crate::scripts::{FileGlobals, Resources, Scripts};
use crate::side::Side;

const MAX_NAME_CHARS: usize = 1024;

pub struct Net {
    kernel: Rc<Kernel>,
    side: Rc<Side>,
    instances: Rc<Instances>,
    events: Rc<Events>,
    resources: Rc<Resources>,
    directory: Rc<Directory>,
    remotes: Rc<Remotes>,
    /// The functions of `Net` that are the same for every file.
    senders: OnceCell<[(&'static str, Function); 5]>,
}

impl Net {
    pub fn new(
        kernel: &Rc<Kernel>,
        side: &Rc<Side>,
        instances: &Rc<Instances>,
        events: &Rc<Events>,
        scripts: &Scripts,
        directory: &Rc<Directory>,
        remotes: &Rc<Remotes>,
    ) -> Result<Rc<Self>> {
        let this = Rc::new(Self {
            kernel: kernel.clone(),
            side: side.clone(),
            instances: instances.clone(),
            events: events.clone(),
            resources: scripts.resources.clone(),
            directory: directory.clone(),
            remotes: remotes.clone(),
            senders: OnceCell::new(),
        });
        let to_server = |this: &Self, (name, args)| {
            this.side.client_only("Net.Send")?;
            this.send(To::Server, name, &args)
        };
        let to_player = |this: &Self, (player, name, args): (Value, _, _)| {
            this.side.server_only("Net.SendToPlayer")?;
            let player = this.directory.named_by(&player)?;
            if player.is_none() {
                this.side.drops.count(DropReason::Gone);
            }
            this.send(To::Players(Vec::from_iter(player)), name, &args)
        };
        let to_players = |this: &Self, (list, name, args): (Value, _, _)| {
            this.side.server_only("Net.SendToPlayers")?;
            this.send(To::Players(this.directory.list_of(&list)?), name, &args)
        };
        let to_everyone = |this: &Self, (name, args)| {
            this.side.server_only("Net.Broadcast")?;
            this.send(To::Everyone, name, &args)
        };
        let sender =
            |this: &Self, ()| this.instances.userdata(this.kernel.threads.context().sender);
        let senders = [
            ("Send", kernel.function(&this, to_server)?),
            ("SendToPlayer", kernel.function(&this, to_player)?),
            ("SendToPlayers", kernel.function(&this, to_players)?),
            ("Broadcast", kernel.function(&this, to_everyone)?),
            ("Sender", kernel.function(&this, sender)?),
        ];
        this.senders.get_or_init(|| senders);
        scripts.modules.set_file_globals(&this);
        Ok(this)
    }

    /// Runs the handlers that were added with `Net.AddEvent`, and no others.
    pub fn receive(&self, sender: Option<InstanceId>, event: pb::NetEvent) -> Result<()> {
        let (Ok(()), Ok(values)) = (
            check_name(&event.name),
            self.remotes.arguments.decode(sender, event.args, MAX_VALUES),
        ) else {
            self.side.drops.count(DropReason::Refused);
            return Ok(());
        };
        let mut is_heard = false;
        let successor = self.resources.other_run(&event.resource, InstanceId(event.resource_run));
        self.events.dispatch(&event.name, |context, mode| {
            if mode != Mode::Marked || Some(context.owner.run) == successor {
                return Ok(None);
            }
            is_heard = true;
            Ok(Some((Context { sender, ..context }, Fresh::all(&self.instances, &values)?)))
        })?;
        if !is_heard {
            self.side.drops.count(DropReason::Unheard);
        }
        Ok(())
    }

    fn send(&self, to: To, Text(name): Text, args: &MultiValue) -> Result<()> {
        check_name(&name)?;
        let arguments = self.remotes.arguments.capture(args, MAX_VALUES)?;
        let (resource, marker) =
            self.resources.identify(self.kernel.threads.context().owner.run).unzip();
        let (resource, resource_run) = (resource.unwrap_or_default(), marker.map_or(0, |it| it.0));
        let event = pb::NetEvent { name, args: arguments.encoded, resource, resource_run };
        self.remotes.outbox.send(to, Kind::NetEvent(event), arguments.values)
    }
}

impl FileGlobals for Net {
    fn add_to(&self, globals: &Table, file: Owner) -> Result<()> {
        let [add, remove] = self.events.add_and_remove(file, Mode::Marked)?;
        let senders = self.senders.get().into_iter().flatten().cloned();
        let functions = senders.chain([("AddEvent", add), ("RemoveEvent", remove)]);
        globals.raw_set("Net", kernel::library(&self.kernel.lua(), functions)?)
    }
}

fn check_name(name: &str) -> Result<()> {
    if events::is_built_in(name) {
        return refuse!("'{name}' is a built-in event, which cannot be sent to the other side");
    }
    match name.chars().nth(MAX_NAME_CHARS) {
        Some(_) => refuse!("an event's name is too long: the limit is {MAX_NAME_CHARS} characters"),
        None => Ok(()),
    }
}
