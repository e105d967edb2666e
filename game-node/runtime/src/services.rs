//! `service(name, key)`, through which a script calls a service's methods.

use std::rc::Rc;

use mlua::{
    AnyUserData, Function, LuaString, MetaMethod, MultiValue, Table, UserDataFields,
    UserDataMethods, Value,
};
use outrigger_store_core::{Refund, ServiceCallId, ServiceKey};

use crate::Result;
use crate::kernel::{self, Kernel, Text, read_options, refuse};
use crate::outside::{CallError, Outside, ServiceCall};
use crate::side::Side;
use crate::store::{RefundOption, Store, payable_method};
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
    saves_first: bool,
    refund: RefundOption,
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
        let [saves_first, refund] = read_options(options, ["saveFirst", "refund"])?;
        let saves_first = saves_first != Value::Boolean(false);
        if !saves_first && !refund.is_nil() {
            return refuse!("a call with a refund is always saved first");
        }
        let refund = RefundOption::read(&self.store, refund)?;
        Ok(AnyUserData::wrap(ServiceObject { key, saves_first, refund }))
    }

    fn method(self: &Rc<Self>, name: LuaString) -> Result<Function> {
        if let Some(known) = self.methods.raw_get(&name)? {
            return Ok(known);
        }
        let Text(method) = self.kernel.lua().convert(&name)?;
        let this = self.clone();
        let made = payable_method(
            &self.store,
            |it: &ServiceObject| &it.refund,
            move |_, object, args, refund| this.call(object, &method, &args, refund),
        )?;
        self.methods.raw_set(name, &made).map(|()| made)
    }

    fn call(
        &self,
        object: &ServiceObject,
        method: &str,
        args: &MultiValue,
        refund: Option<Refund>,
    ) -> Result<MultiValue> {
        check_method(method).map_err(mlua::Error::runtime)?;
        let Side { server_id, run, .. } = &*self.side;
        let call = ServiceCall {
            id: ServiceCallId(format!("{server_id}.{run}.{}", self.outside.next_id().0)),
            to: object.key.clone(),
            method: method.to_owned(),
            arguments: self.storable.encode_list(args, "argument")?,
            is_saved: false,
        };
        self.store.call_service(call, object.saves_first, refund).map(|()| kernel::parked())
    }
}
