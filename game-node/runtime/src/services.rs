//! `service(name, key)`, through which a script calls a service's methods.

use std::cell::Cell;
use std::rc::Rc;

use mlua::{
    AnyUserData, Function, LuaString, MetaMethod, MultiValue, Table, UserDataFields,
    UserDataMethods, Value,
};
use outrigger_storable::Size;
use outrigger_store_core::{Key, Refund, ServiceCallId, ServiceKey};

use crate::Result;
use crate::kernel::{self, Kernel, Text, read_options, receiver, refuse};
use crate::outside::{CallError, Outside, ServiceCall};
use crate::side::{Role, Side};
use crate::store::{Payment, Store};
use crate::values::storable::Storable;

const MAX_METHOD_CHARS: usize = 128;

struct Services {
    kernel: Rc<Kernel>,
    side: Rc<Side>,
    outside: Rc<Outside>,
    storable: Rc<Storable>,
    store: Rc<Store>,
    /// The function for each name that has lately been used as a method.
    methods: Table,
}

struct ServiceObject {
    key: ServiceKey,
    payment: Payment,
    /// Whether its refund has been sent, or has gone with a call.
    is_spent: Cell<bool>,
}

pub fn add_global(
    kernel: &Rc<Kernel>,
    side: &Rc<Side>,
    outside: &Rc<Outside>,
    storable: &Rc<Storable>,
    store: &Rc<Store>,
) -> Result<()> {
    let (lua, methods) = (kernel.lua(), kernel.lua().create_table()?);
    methods.set_metatable(Some(lua.create_table_from([("__mode", "v")])?))?;
    let this = Rc::new(Services {
        kernel: kernel.clone(),
        side: side.clone(),
        outside: outside.clone(),
        storable: storable.clone(),
        store: store.clone(),
        methods,
    });
    kernel.globals.raw_set("service", kernel.function(&this, Services::object)?)?;
    lua.register_userdata_type::<ServiceObject>(|registry| {
        registry.add_meta_field(MetaMethod::Type, "Service");
        registry.add_meta_function(MetaMethod::Index, move |_, (_, name): (Value, _)| {
            this.method(name)
        });
    })
}

pub fn check_method(name: &str) -> Result<(), String> {
    match name.chars().count() {
        ..=MAX_METHOD_CHARS => Ok(()),
        _ => {
            Err(format!("a method's name is too long: the limit is {MAX_METHOD_CHARS} characters"))
        }
    }
}

impl Services {
    fn object(
        &self,
        (Text(name), Text(key), options): (Text, Text, Option<Table>),
    ) -> Result<impl mlua::IntoLua + use<>> {
        self.side.needs_store("service")?;
        let key = ServiceKey::new(name, key).map_err(mlua::Error::runtime)?;
        if self.side.game.find_service(&key.service).is_none() {
            return refuse!(
                "{}",
                CallError::Unknown(format!("there is no service {:?}", key.service))
            );
        }
        let payment = match read_options(options, ["saveFirst", "refund"])? {
            [Value::Boolean(false), Value::Nil] => Payment::Unpaid,
            [_, Value::Nil] => Payment::MaybePaid,
            [Value::Boolean(false), _] => {
                return refuse!("a call with a refund is always saved first");
            }
            [_, refund] => Payment::Refundable(self.read_refund(refund)?),
        };
        Ok(AnyUserData::wrap(ServiceObject { key, payment, is_spent: Cell::new(false) }))
    }

    fn read_refund(&self, refund: Value) -> Result<Refund> {
        const SHAPE: &str = "a refund is a table with a store's name, a key and a letter";
        if self.side.role == Role::Services {
            return refuse!(
                "a service needs no refund, since a method that fails has paid nothing"
            );
        }
        let Value::Table(refund) = refund else { return refuse!("{SHAPE}") };
        let [store, key, letter] = read_options(Some(refund), ["store", "key", "letter"])?;
        if !store.is_string() || key.is_nil() || letter.is_nil() {
            return refuse!("{SHAPE}");
        }
        let (Text(store), Text(key)) =
            (self.kernel.lua().convert(store)?, self.kernel.lua().convert(key)?);
        let to = Key::new(store, key).map_err(mlua::Error::runtime)?;
        Ok(Refund { to, json: self.storable.encode(&letter, "letter", Size::Mail)? })
    }

    fn method(self: &Rc<Self>, name: LuaString) -> Result<Function> {
        if let Some(known) = self.methods.raw_get(&name)? {
            return Ok(known);
        }
        let Text(method) = self.kernel.lua().convert(&name)?;
        let call = move |this: &Self, (object, args)| this.call(&object, &method, &args);
        let refund = self.kernel.function(self, Self::refund)?;
        let made = self.kernel.sandbox.waiting(self.kernel.function(self, call)?, Some(refund))?;
        self.methods.raw_set(name, &made).map(|()| made)
    }

    fn call(&self, object: &Value, method: &str, args: &MultiValue) -> Result<MultiValue> {
        let made = self.try_call(&*receiver::<ServiceObject>(object)?, method, args);
        if made.is_err() {
            self.refund(object.clone())?;
        }
        made.map(|()| kernel::parked())
    }

    fn try_call(&self, object: &ServiceObject, method: &str, args: &MultiValue) -> Result<()> {
        if object.is_spent.get() {
            return refuse!("a refund is for one call: use service() again for each payment");
        }
        check_method(method).map_err(mlua::Error::runtime)?;
        let Side { server_id, run, .. } = &*self.side;
        let call = ServiceCall {
            id: ServiceCallId(format!("{server_id}.{run}.{}", self.outside.next_id().0)),
            to: object.key.clone(),
            method: method.to_owned(),
            arguments: self.storable.encode_list(args, "argument")?,
            is_saved: false,
        };
        self.store.call_service(call, &object.payment)?;
        object.is_spent.set(object.payment.refund().is_some());
        Ok(())
    }

    /// For a call that could not be made.
    fn refund(&self, object: Value) -> Result<()> {
        let object = receiver::<ServiceObject>(&object)?;
        if let Some(refund) = object.payment.refund().filter(|_| !object.is_spent.replace(true)) {
            self.store.refund(refund.clone());
        }
        Ok(())
    }
}
