//! `json`, `base64` and `crypto`.

use std::cell::RefCell;
use std::rc::Rc;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use hmac::{Hmac, Mac};
use mlua::{BString, IntoLua, Lua, LuaString, Value};
use outrigger_storable::Size;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::Value as Json;
use sha2::{Digest, Sha256};

use crate::Result;
use crate::kernel::{self, Kernel, Machine, Text, refuse};
use crate::secrets::Mixed;
use crate::values::storable::Storable;

struct Codecs {
    kernel: Rc<Kernel>,
    storable: Rc<Storable>,
    random: RefCell<StdRng>,
}

pub fn add_globals(kernel: &Rc<Kernel>, storable: &Rc<Storable>, machine: Machine) -> Result<()> {
    // A simulation's ids repeat with its seed.
    let random = if machine.has_virtual_time {
        StdRng::seed_from_u64(machine.seed as u64)
    } else {
        rand::make_rng()
    };
    let this = &Rc::new(Codecs {
        kernel: kernel.clone(),
        storable: storable.clone(),
        random: random.into(),
    });
    let json = vec![
        (
            "encode",
            kernel.function(this, |this, value| {
                Ok(BString::from(&*to_json(&this.storable, &value, "value")?))
            })?,
        ),
        ("decode", kernel.function(this, Codecs::read_json)?),
    ];
    let base64 = vec![
        ("encode", kernel.function(this, |_, data| Ok(BASE64_STANDARD.encode(&*bounded(&data)?)))?),
        ("decode", kernel.function(this, read_base64)?),
    ];
    let crypto = vec![
        (
            "sha256",
            kernel.function(this, |_, (data, form)| {
                written(&Sha256::digest(&*bounded(&data)?), form)
            })?,
        ),
        ("hmac", kernel.function(this, sign)?),
        ("randomId", kernel.function(this, Codecs::random_id)?),
    ];
    for (name, functions) in [("json", json), ("base64", base64), ("crypto", crypto)] {
        kernel.globals.raw_set(name, kernel::library(&kernel.lua(), functions)?)?;
    }
    Ok(())
}

/// Refuses what only Outrigger's own forms could hold, since no other program would know them.
pub fn to_json(storable: &Storable, value: &Value, name: &str) -> Result<Bytes> {
    const FORM: &[u8] = b"[null,\"";
    let json = storable.encode(value, name, Size::Stored)?;
    // Where a string ends in those bytes, punctuation follows.
    let is_form = |at: usize| json.get(at + FORM.len()).is_some_and(u8::is_ascii_alphabetic);
    if memchr::memmem::find_iter(&json, FORM).any(is_form) {
        return refuse!(
            "{name}: JSON has only booleans, finite numbers, UTF-8 text, lists with no holes, and tables whose keys are text"
        );
    }
    Ok(json)
}

impl Codecs {
    fn read_json(&self, text: LuaString) -> Result<Value> {
        let (bytes, lua) = (bounded(&text)?, &self.kernel.lua());
        match serde_json::from_slice(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes)) {
            Ok(json) => self.value_of(lua, json),
            Err(error) => refuse!("the text is not JSON: {error}"),
        }
    }

    /// Unlike a storable value's reader, this gives no list a special meaning.
    fn value_of(&self, lua: &Lua, json: Json) -> Result<Value> {
        match json {
            Json::Null => Ok(Value::Nil),
            Json::Bool(it) => it.into_lua(lua),
            // An id's type must not depend on whether it happens to be exact.
            Json::Number(it) if it.as_i128().is_some_and(|it| it.abs() > 1 << 53) => {
                it.to_string().into_lua(lua)
            }
            Json::Number(it) => it.as_f64().into_lua(lua),
            Json::String(it) => it.into_lua(lua),
            Json::Array(items) => {
                let list = lua.create_table_with_capacity(items.len(), 0)?;
                (1..)
                    .zip(items)
                    .try_for_each(|(index, item)| list.raw_set(index, self.value_of(lua, item)?))?;
                Ok(Value::Table(list))
            }
            Json::Object(fields) if fields.is_empty() => self.storable.decode(b"{}"),
            Json::Object(fields) => {
                let table = lua.create_table()?;
                fields.into_iter().try_for_each(|(name, field)| {
                    table.raw_set(name, self.value_of(lua, field)?)
                })?;
                Ok(Value::Table(table))
            }
        }
    }

    fn random_id(&self, (): ()) -> Result<String> {
        Ok(uuid::Builder::from_random_bytes(self.random.borrow_mut().random())
            .into_uuid()
            .to_string())
    }
}

fn read_base64(_: &Codecs, text: LuaString) -> Result<BString> {
    let decoded = BASE64_STANDARD.decode(bounded(&text)?.trim_ascii());
    decoded
        .map(BString::from)
        .map_err(|error| mlua::Error::runtime(format!("the text is not base64: {error}")))
}

fn sign(_: &Codecs, (key, data, form): (Mixed, LuaString, Option<Text>)) -> Result<String> {
    // A script that could add to a secret could find its length, by where a key begins to be hashed.
    if key.0.len() > 1 {
        return refuse!("a key is a string or a secret, with nothing joined to it");
    }
    let mac =
        Hmac::<Sha256>::new_from_slice(&key.join(str::to_owned)).map_err(mlua::Error::external)?;
    written(&mac.chain_update(&*bounded(&data)?).finalize().into_bytes(), form)
}

fn written(digest: &[u8], form: Option<Text>) -> Result<String> {
    match form.as_ref().map_or("hex", |it| &it.0) {
        "hex" => Ok(hex::encode(digest)),
        "base64" => Ok(BASE64_STANDARD.encode(digest)),
        _ => refuse!("a digest is written as \"hex\" or as \"base64\""),
    }
}

/// No time limit can stop these functions, so each takes only what it is quick with.
fn bounded(text: &LuaString) -> Result<mlua::BorrowedBytes> {
    match text.as_bytes() {
        bytes if bytes.len() > Size::Stored.max_bytes() => {
            refuse!("the text is too long: the limit is 4 MB")
        }
        bytes => Ok(bytes),
    }
}
