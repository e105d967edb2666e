//! The `refund` option of `store`, `leaderboard` and `service`: a letter that is sent if what was paid for fails.
//!
//! It goes with the write or the call, and so does not depend on the script being there to hear of a failure.

use std::cell::Cell;
use std::rc::Rc;

use mlua::{Function, MultiValue, Value};
use outrigger_storable::Size;
use outrigger_store_core::{Key, Refund};

use super::Store;
use crate::Result;
use crate::kernel::{Charge, Text, read_options, receiver, refuse};
use crate::side::Role;

const SHAPE: &str = "a refund is a table with a store's name, a key and a letter";

/// The refund that an object was made with, if any. It is good for one call.
pub struct RefundOption(Option<HeldRefund>);

struct HeldRefund {
    refund: Refund,
    /// Whether it has been sent, or has gone with a call.
    is_spent: Rc<Cell<bool>>,
    _charge: Charge,
}

impl RefundOption {
    pub fn read(store: &Store, option: Value) -> Result<Self> {
        if option.is_nil() {
            return Ok(Self(None));
        }
        if store.side.role == Role::Services {
            return refuse!(
                "a service needs no refund, since a method that fails has paid nothing"
            );
        }
        let Value::Table(option) = option else { return refuse!("{SHAPE}") };
        let [name, key, letter] = read_options(Some(option), ["store", "key", "letter"])?;
        if !name.is_string() || key.is_nil() || letter.is_nil() {
            return refuse!("{SHAPE}");
        }
        let lua = store.kernel.lua();
        let (Text(name), Text(key)) = (lua.convert(name)?, lua.convert(key)?);
        let to = Key::new(name, key).map_err(mlua::Error::runtime)?;
        let json = store.requests.storable.encode(&letter, "letter", Size::Mail)?;
        let _charge = store.kernel.memory.charge_briefly(json.len())?;
        Ok(Self(Some(HeldRefund { refund: Refund { to, json }, is_spent: Rc::default(), _charge })))
    }

    fn spend(&self, store: &Store) -> Result<Option<Refund>> {
        let Some(held) = &self.0 else { return Ok(None) };
        if held.is_spent.get() {
            return refuse!("a refund is for one call: give each payment a refund of its own");
        }
        store.undo.set(&held.is_spent);
        Ok(Some(held.refund.clone()))
    }
}

/// Makes a method that waits and may have been paid for. `call` takes its object's refund along. If the call
/// cannot even be made, the refund is sent from here, and saved with the sessions as the call would have been.
pub fn payable_method<O: 'static>(
    store: &Rc<Store>,
    option_of: fn(&O) -> &RefundOption,
    call: impl Fn(&Store, &O, MultiValue, Option<Refund>) -> Result<MultiValue> + 'static,
) -> Result<Function> {
    let method = move |store: &Store, (object, args): (Value, MultiValue)| {
        let object = receiver::<O>(&object)?;
        let refund = option_of(&object).spend(store)?;
        call(store, &object, args, refund.clone())
            .inspect_err(|_| refund.into_iter().for_each(|it| store.writes.push_refund(it)))
    };
    let cannot_wait = move |store: &Store, object: Value| {
        let refund = option_of(&*receiver::<O>(&object)?).spend(store)?;
        refund.into_iter().for_each(|it| store.writes.push_refund(it));
        Ok(())
    };
    let kernel = &store.kernel;
    kernel
        .sandbox
        .waiting(kernel.function(store, method)?, Some(kernel.function(store, cannot_wait)?))
}
