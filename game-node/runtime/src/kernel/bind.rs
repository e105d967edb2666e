//! The few things that every binding needs.

use std::rc::{Rc, Weak};

use mlua::{
    AnyUserData, BorrowedStr, FromLua, FromLuaMulti, Function, IntoLua, IntoLuaMulti, Lua,
    MetaMethod, ObjectLike, Table, UserDataFields, UserDataMethods, UserDataRef, UserDataRegistry,
    Value,
};

use super::hints;
use crate::Result;

/// Evaluates to an `Err` whose message scripts see as a plain string.
macro_rules! refuse {
    ($($format:tt)*) => { Err(mlua::Error::runtime(format!($($format)*))) };
}
pub(crate) use refuse;

pub fn function<F: 'static, A: FromLuaMulti, R: IntoLuaMulti>(
    lua: &Lua,
    feature: &Rc<F>,
    function: impl Fn(&F, A) -> Result<R> + 'static,
) -> Result<Function> {
    let feature = feature.clone();
    lua.create_function(move |_, args| function(&feature, args))
}

/// Makes a continuation that does not keep its feature alive.
pub fn weakly<F: 'static, A, T: FnOnce(&F, A) + 'static>(
    feature: &Weak<F>,
    then: T,
) -> impl FnOnce(A) + use<F, A, T> {
    let feature = feature.clone();
    move |argument| feature.upgrade().map_or((), |feature| then(&feature, argument))
}

/// A frozen table of functions.
pub fn library<'a>(
    lua: &Lua,
    functions: impl IntoIterator<Item = (&'a str, Function)>,
) -> Result<Table> {
    let library = lua.create_table_from(functions)?;
    library.set_readonly(true);
    Ok(library)
}

/// Gives the userdata of type `T` their members. Errors about any other member call it `what`.
pub fn define<T: 'static>(
    lua: &Lua,
    what: &'static str,
    add_members: impl FnOnce(&mut UserDataRegistry<T>) -> Result<()>,
) -> Result<()> {
    let mut added = Ok(());
    lua.register_userdata_type(|registry| {
        added = add_members(registry);
        refuse_other_members(registry, what);
    })?;
    added
}

/// Adds one feature's members to a type of userdata. Each is handed the feature, and the object.
pub struct Members<'a, F, T> {
    pub registry: &'a mut UserDataRegistry<T>,
    feature: &'a Rc<F>,
}

impl<'a, F: 'static, T: 'static> Members<'a, F, T> {
    pub fn new(feature: &'a Rc<F>, registry: &'a mut UserDataRegistry<T>) -> Self {
        Self { registry, feature }
    }

    pub fn constant(&mut self, name: &str, value: impl IntoLua + 'static) {
        self.registry.add_field(name, value);
    }

    pub fn getter<R: IntoLua>(&mut self, name: &str, get: impl Fn(&F, &T) -> Result<R> + 'static) {
        let feature = self.feature.clone();
        self.registry.add_field_method_get(name, move |_, this| get(&feature, this));
    }

    /// A getter that is handed the userdata itself.
    pub fn userdata_getter<R: IntoLua>(
        &mut self,
        name: &str,
        get: impl Fn(&F, AnyUserData) -> Result<R> + 'static,
    ) {
        let feature = self.feature.clone();
        self.registry.add_field_function_get(name, move |_, this| get(&feature, this));
    }

    pub fn setter<A: FromLua>(
        &mut self,
        name: &str,
        set: impl Fn(&F, &T, A) -> Result<()> + 'static,
    ) {
        let feature = self.feature.clone();
        self.registry.add_field_function_set(name, move |_, this, value| {
            set(&feature, &*this.borrow::<T>()?, value)
        });
    }

    pub fn method<A: FromLuaMulti, R: IntoLuaMulti>(
        &mut self,
        name: &str,
        method: impl Fn(&F, &T, A) -> Result<R> + 'static,
    ) {
        let feature = self.feature.clone();
        self.registry.add_method(name, move |_, this, args| method(&feature, this, args));
    }
}

/// Makes reading or writing a member that a userdata does not have an error that names it.
pub fn refuse_other_members<T>(methods: &mut impl UserDataMethods<T>, what: &'static str) {
    for (method, ending) in [(MetaMethod::Index, ""), (MetaMethod::NewIndex, " that can be set")] {
        methods.add_meta_function(method, move |_, (this, Text(name)): (AnyUserData, Text)| {
            let hint = hints::for_member(&name, |ours| this.get::<Value>(ours).is_ok());
            refuse!("{what} has no member \"{name}\"{ending}{hint}") as Result<()>
        });
    }
}

/// The object on which a method has been called.
pub fn receiver<T: 'static>(value: &Value) -> Result<UserDataRef<T>> {
    let found = value.as_userdata().and_then(|data| data.borrow().ok());
    found.map_or_else(|| refuse!("a method must be called with a colon, as in object:method()"), Ok)
}

/// An argument that must be UTF-8 text. Unlike `String`, it does not take a number.
pub struct Text(pub String);

impl Text {
    pub fn borrow(value: &Value) -> Result<BorrowedStr> {
        match value {
            Value::String(text) => {
                text.to_str().map_err(|_| mlua::Error::runtime("text must be UTF-8"))
            }
            other => refuse!("expected a string, got {}", type_name(other)),
        }
    }
}

impl FromLua for Text {
    fn from_lua(value: Value, _: &Lua) -> Result<Self> {
        Ok(Self(Self::borrow(&value)?.to_owned()))
    }
}

/// The type's name with its article, as in "an Instance".
pub fn a_type_name(value: &Value) -> String {
    let name = type_name(value);
    format!("{} {name}", if name.starts_with(['I', 'e']) { "an" } else { "a" })
}

/// The name that `typeof` gives, for use in errors.
pub fn type_name(value: &Value) -> String {
    match value {
        Value::Integer(_) => "number".to_owned(),
        Value::Vector(_) => "Vector3".to_owned(),
        Value::UserData(data) => {
            data.type_name().map_or("userdata".to_owned(), |name| name.to_string_lossy())
        }
        other => other.type_name().to_owned(),
    }
}

/// The values of the named options. Any other is an error, since it is likely a slip.
pub fn read_options<const N: usize>(
    options: Option<Table>,
    names: [&str; N],
) -> Result<[Value; N]> {
    let mut values = [const { Value::Nil }; N];
    for pair in options.iter().flat_map(Table::pairs) {
        let (Text(name), value) = pair?;
        match names.iter().position(|known| *known == name) {
            Some(index) => values[index] = value,
            None => {
                return refuse!("there is no option \"{name}\"; there are {}", names.join(", "));
            }
        }
    }
    Ok(values)
}
