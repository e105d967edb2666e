//! `messaging:request` and `messaging:handle`: one server asks another, and gets its answer.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::{Rc, Weak};
use std::time::Duration;

use mlua::{Function, IntoLuaMulti, MultiValue, RegistryKey, UserDataRegistry, Value};
use outrigger_proto::{PlayerId, ServerId, envelope, outcome::Kind};
use outrigger_storable::Size;

use crate::Result;
use crate::instances::Instances;
use crate::kernel::{
    self, Charge, Context, Kernel, Members, Outcome, Owner, Text, receiver, refuse, weakly,
};
use crate::outside::{Addressee, CallError, Callee, Outside, Request, ServerRequest};
use crate::players::Players;
use crate::side::Side;
use crate::values::storable::Storable;

const DEFAULT_SECONDS: f64 = 10.0;
const MAX_SECONDS: f64 = 300.0;
const MAX_NAME_CHARS: usize = 128;
const MAX_ID_BYTES: usize = 1024;
/// About how many bytes a handler takes outside the VM.
const HANDLER_BYTES: usize = 1024;

pub struct Requests {
    me: Weak<Self>,
    kernel: Rc<Kernel>,
    side: Rc<Side>,
    outside: Rc<Outside>,
    storable: Rc<Storable>,
    instances: Rc<Instances>,
    players: Rc<Players>,
    handlers: RefCell<BTreeMap<String, Handler>>,
    outcomes: RefCell<Vec<(u64, Kind)>>,
}

struct Handler {
    owner: Owner,
    function: RegistryKey,
    _charge: Charge,
}

impl Requests {
    pub fn new(
        kernel: &Rc<Kernel>,
        side: &Rc<Side>,
        outside: &Rc<Outside>,
        storable: &Rc<Storable>,
        instances: &Rc<Instances>,
        players: &Rc<Players>,
    ) -> Rc<Self> {
        Rc::new_cyclic(|me| Self {
            me: me.clone(),
            kernel: kernel.clone(),
            side: side.clone(),
            outside: outside.clone(),
            storable: storable.clone(),
            instances: instances.clone(),
            players: players.clone(),
            handlers: RefCell::default(),
            outcomes: RefCell::default(),
        })
    }

    /// Adds to the members of `messaging`.
    pub fn add_members<T: 'static>(
        self: &Rc<Self>,
        registry: &mut UserDataRegistry<T>,
    ) -> Result<()> {
        let request = |this: &Self, (object, args): (Value, MultiValue)| {
            receiver::<T>(&object)?;
            this.request(this.kernel.lua().unpack_multi(args)?)
        };
        let mut members = Members::new(self, registry);
        members.constant("request", self.kernel.waiting(self, request)?);
        members.method("handle", |this, _, (Text(name), handler)| this.set_handler(name, handler));
        Ok(())
    }

    /// Runs the handler of another server's request. `number` comes back with its outcome. A server that
    /// `is_starting` may yet get the handler that it lacks.
    pub fn hear(&self, number: u64, request: envelope::Request, is_starting: bool) {
        let started = self.start(number, &request, is_starting);
        let refusal = started.unwrap_or_else(|error| Some(Kind::Failed(kernel::message(&error))));
        self.outcomes.borrow_mut().extend(refusal.map(|refusal| (number, refusal)));
    }

    pub fn take_outcomes(&self) -> Vec<(u64, Kind)> {
        self.outcomes.take()
    }

    /// Gives the outcome, if the handler is not to run.
    fn start(
        &self,
        number: u64,
        request: &envelope::Request,
        is_starting: bool,
    ) -> Result<Option<Kind>> {
        let envelope::Request { name, json, from, player_id, .. } = request;
        let (lua, player) =
            (self.kernel.lua(), self.players.directory.by_id(&PlayerId::new(player_id)));
        let handlers = self.handlers.borrow();
        let handler = handlers.get(name).filter(|it| self.kernel.owners.is_at_work(it.owner));
        let (owner, function) = match handler {
            _ if player.is_none() && !player_id.is_empty() => return Ok(Some(Kind::Absent(true))),
            None if is_starting => return Ok(Some(Kind::Absent(true))),
            None => {
                return Ok(Some(Kind::Unknown(format!("the server has no handler for {name:?}"))));
            }
            Some(handler) => (handler.owner, lua.registry_value(&handler.function)?),
        };
        drop(handlers);
        let args = self.kernel.memory.beyond_limit(|| {
            let player = player.map(|player| self.instances.userdata(player)).transpose()?;
            (self.storable.decode(json)?, from.as_str(), player).into_lua_multi(&lua)
        })?;
        let then = weakly(&self.me, move |this, outcome| {
            let outcome = match outcome {
                Outcome::Returned(results) => (this.storable.encode_list(&results, "result"))
                    .map_or_else(|error| Kind::Failed(kernel::message(&error)), Kind::Results),
                Outcome::Failed(failure) => Kind::Failed(failure.for_caller()),
                Outcome::Stopped => {
                    Kind::Timeout("the handler was stopped before it returned".to_owned())
                }
            };
            this.outcomes.borrow_mut().push((number, outcome));
        });
        self.kernel.threads.supervise_call(Context::handler(owner), function, args, then)?;
        Ok(None)
    }

    fn set_handler(&self, name: String, function: Option<Function>) -> Result<()> {
        self.side.server_only("messaging:handle")?;
        check_name(&name).map_err(mlua::Error::runtime)?;
        let mut handlers = self.handlers.borrow_mut();
        let Some(function) = function else {
            handlers.remove(&name);
            return Ok(());
        };
        self.kernel.memory.make_room(HANDLER_BYTES)?;
        let handler = Handler {
            owner: self.kernel.threads.context().owner,
            function: self.kernel.lua().create_registry_value(function)?,
            _charge: self.kernel.memory.charge(HANDLER_BYTES),
        };
        handlers.insert(name, handler);
        Ok(())
    }

    fn request(
        &self,
        (to, Text(name), message, seconds): (Value, Text, Value, Option<f64>),
    ) -> Result<MultiValue> {
        self.side.server_only("messaging:request")?;
        let timeout = check_request(&name, seconds).map_err(mlua::Error::runtime)?;
        let (to, json) =
            (addressee(&to)?, self.storable.encode(&message, "message", Size::Message)?);
        let charge = self.kernel.memory.charge_briefly(json.len())?;
        let request = ServerRequest { to, name, json, timeout };
        self.outside.call(
            Callee::Server,
            Request::Server(request),
            self.storable.reading_results(charge),
        )
    }
}

fn addressee(to: &Value) -> Result<Addressee> {
    let fields = to.as_table().into_iter().flat_map(|table| table.pairs::<Text, Text>().take(2));
    match &Vec::from_iter(fields)[..] {
        [Ok((_, Text(id)))] if id.is_empty() || id.len() > MAX_ID_BYTES => {
            refuse!(
                "{}",
                CallError::Unknown(format!(
                    "nothing has the id {:?}",
                    &id[..id.floor_char_boundary(80)]
                ))
            )
        }
        [Ok((Text(name), Text(id)))] if name == "serverId" => {
            Ok(Addressee::Server(ServerId::new(id)))
        }
        [Ok((Text(name), Text(id)))] if name == "playerId" => {
            Ok(Addressee::Player(PlayerId::new(id)))
        }
        _ => refuse!(
            "a request goes to {{ serverId = id }} or to {{ playerId = id }}, where the id is a string"
        ),
    }
}

/// Gives the timeout, if a request may have that name and that many seconds.
pub fn check_request(name: &str, seconds: Option<f64>) -> Result<Duration, String> {
    check_name(name)?;
    match seconds.unwrap_or(DEFAULT_SECONDS) {
        seconds if seconds > 0.0 && seconds <= MAX_SECONDS => Ok(Duration::from_secs_f64(seconds)),
        _ => Err(format!("a request's timeout must be over 0, and at most {MAX_SECONDS} seconds")),
    }
}

fn check_name(name: &str) -> Result<(), String> {
    match name.chars().nth(MAX_NAME_CHARS) {
        None => Ok(()),
        Some(_) => {
            Err(format!("a request's name is too long: the limit is {MAX_NAME_CHARS} characters"))
        }
    }
}
