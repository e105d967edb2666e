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
use crate::kernel::{Text, read_options, receiver, refuse};
use crate::side::Role;

const SHAPE: &str = "a refund is a table with a store's name, a key and a letter";

/// The refund that an object was made with, if any. It is good for one call.
#[derive(Default)]
pub struct RefundOption {
    refund: Option<Refund>,
    /// Whether it has been sent, or has gone with a call.
    is_spent: Cell<bool>,
}

impl RefundOption {
    pub fn read(store: &Store, option: Value) -> Result<Self> {
        if option.is_nil() {
            return Ok(Self::default());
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
        Ok(Self { refund: Some(Refund { to, json }), ..Self::default() })
    }

    /// Gives whether it was still there to be used.
    fn spend(&self) -> bool {
        !self.is_spent.replace(self.refund.is_some())
    }

    /// It is saved with the sessions, as the call would have been.
    fn send(&self, store: &Store) {
        self.refund.iter().for_each(|refund| store.writes.push_refund(refund.clone()));
    }
}

/// Makes a method that waits and may have been paid for. `call` takes its object's refund along. If the call
/// cannot even be made, the refund is sent from here.
pub fn payable_method<O: 'static>(
    store: &Rc<Store>,
    option_of: fn(&O) -> &RefundOption,
    call: impl Fn(&Store, &O, MultiValue, Option<Refund>) -> Result<MultiValue> + 'static,
) -> Result<Function> {
    let method = move |store: &Store, (object, args): (Value, MultiValue)| {
        let object = receiver::<O>(&object)?;
        let option = option_of(&object);
        if !option.spend() {
            return refuse!("a refund is for one call: give each payment a refund of its own");
        }
        call(store, &object, args, option.refund.clone()).inspect_err(|_| option.send(store))
    };
    let cannot_wait = move |store: &Store, object: Value| {
        let object = receiver::<O>(&object)?;
        if option_of(&object).spend() {
            option_of(&object).send(store);
        }
        Ok(())
    };
    let kernel = &store.kernel;
    kernel
        .sandbox
        .waiting(kernel.function(store, method)?, Some(kernel.function(store, cannot_wait)?))
}
