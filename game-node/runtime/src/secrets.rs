//! `secret(name)`: a value that scripts can use and cannot read. Its text never enters Luau.

use std::rc::Rc;

use mlua::{AnyUserData, FromLua, Lua, MetaMethod, UserDataFields, UserDataMethods, Value};

use crate::Result;
use crate::kernel::{self, Charge, Kernel, Text, refuse};
use crate::side::Side;

/// A secret's variable is this, and then its name in upper case.
pub const SECRET_PREFIX: &str = "OUTRIGGER_GAME_SECRET_";
const MAX_NAME_BYTES: usize = 128;
pub(crate) const MAX_MIXED_BYTES: usize = 32 << 10;
pub(crate) const TOO_LONG: &str =
    "a key, or a URL with its headers, is too long: the limit is 32 KB";
const SECRET_WEIGHT: usize = 1024;

#[derive(Clone)]
pub(crate) enum Piece {
    Plain(Vec<u8>),
    Secret(Rc<str>),
}

/// A string, a secret, or some of each that have been joined with `..`.
#[derive(Clone)]
pub(crate) struct Mixed(pub Vec<Piece>);

impl Mixed {
    /// `write` gives each secret's bytes.
    pub fn join(&self, write: impl Fn(&str) -> String) -> Vec<u8> {
        let bytes = |piece: &Piece| match piece {
            Piece::Plain(bytes) => bytes.clone(),
            Piece::Secret(value) => write(value).into_bytes(),
        };
        self.0.iter().flat_map(bytes).collect()
    }

    pub fn secrets(&self) -> impl Iterator<Item = &str> {
        self.0
            .iter()
            .filter_map(|piece| if let Piece::Secret(it) = piece { Some(&**it) } else { None })
    }

    /// About how many bytes it takes. It does not depend on a secret's length, or a limit would tell that.
    pub fn weight(&self) -> usize {
        let weight = |piece: &Piece| {
            if let Piece::Plain(bytes) = piece { bytes.len() } else { SECRET_WEIGHT }
        };
        self.0.iter().map(|piece| size_of::<Piece>() + weight(piece)).sum()
    }
}

/// What a script holds.
struct SecretObject {
    mixed: Mixed,
    _charge: Charge,
}

fn wrap(kernel: &Kernel, mixed: Mixed) -> Result<AnyUserData> {
    if mixed.weight() > MAX_MIXED_BYTES {
        return refuse!("{TOO_LONG}");
    }
    let _charge = kernel.memory.charge_briefly(mixed.weight())?;
    kernel.lua().create_any_userdata(SecretObject { mixed, _charge })
}

impl FromLua for Mixed {
    fn from_lua(value: Value, lua: &Lua) -> Result<Self> {
        if let Some(object) = value.as_userdata().and_then(|it| it.borrow::<SecretObject>().ok()) {
            return Ok(object.mixed.clone());
        }
        let kind = kernel::a_type_name(&value);
        match lua.coerce_string(value)? {
            Some(text) if text.as_bytes().len() > MAX_MIXED_BYTES => refuse!("{TOO_LONG}"),
            Some(text) => Ok(Self(vec![Piece::Plain(text.as_bytes().to_vec())])),
            None => refuse!("a string or a secret is needed, not {kind}"),
        }
    }
}

/// With `is_simulated`, each secret is `test-` and its name, so that no test needs a real one.
pub(crate) fn add_global(kernel: &Rc<Kernel>, side: &Rc<Side>, is_simulated: bool) -> Result<()> {
    let (joining, naming) = (kernel.clone(), kernel.clone());
    kernel.lua().register_userdata_type::<SecretObject>(|registry| {
        registry.add_meta_field(MetaMethod::Type, "Secret");
        registry.add_meta_function(MetaMethod::ToString, |_, _: Value| -> Result<()> {
            refuse!("a secret cannot be read: join it to text with .. for a header or a URL")
        });
        registry.add_meta_function(MetaMethod::Concat, move |_, (left, right): (Mixed, Mixed)| {
            wrap(&joining, Mixed([left.0, right.0].concat()))
        });
    })?;
    let named = move |side: &Side, Text(name)| {
        side.server_only("secret")?;
        let is_plain = name.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'_');
        if !is_plain || !(1..=MAX_NAME_BYTES).contains(&name.len()) {
            return refuse!(
                "a secret's name is up to {MAX_NAME_BYTES} letters, digits and underscores"
            );
        }
        let upper = name.to_ascii_uppercase();
        let value = if is_simulated {
            Some(format!("test-{name}"))
        } else {
            side.game.secrets.0.get(&upper).cloned()
        };
        match value {
            Some(value) => wrap(&naming, Mixed(vec![Piece::Secret(value.into())])),
            None => refuse!(
                "unknown: there is no secret {name:?}: give the node {SECRET_PREFIX}{upper}"
            ),
        }
    };
    kernel.globals.raw_set("secret", kernel.function(side, named)?)
}
