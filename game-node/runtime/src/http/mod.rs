//! `http:request`, as scripts see it.

mod exchange;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
use mlua::{AnyUserData, IntoLuaMulti, LuaString, MultiValue, Table, UserDataRef, Value};

use crate::Result;
use crate::codecs::to_json;
use crate::kernel::{self, Charge, Kernel, Text, read_options, refuse};
use crate::outside::{Callee, HttpResponse, MAX_HTTP_BODY, Outside, Reply, Request};
use crate::secrets::{MAX_MIXED_BYTES, Mixed, Piece, TOO_LONG};
use crate::side::Side;
use crate::values::storable::Storable;
use exchange::Exchange;

const DEFAULT_SECONDS: f64 = 10.0;
const MAX_SECONDS: f64 = 60.0;

struct Http {
    kernel: Rc<Kernel>,
    side: Rc<Side>,
    outside: Rc<Outside>,
    storable: Rc<Storable>,
}

struct ExchangeObject {
    exchange: Rc<RefCell<Exchange>>,
    _charge: Charge,
}

pub(crate) fn add_global(
    kernel: &Rc<Kernel>,
    side: &Rc<Side>,
    outside: &Rc<Outside>,
    storable: &Rc<Storable>,
) -> Result<()> {
    let this = Rc::new(Http {
        kernel: kernel.clone(),
        side: side.clone(),
        outside: outside.clone(),
        storable: storable.clone(),
    });
    let natives = (kernel.function(&this, Http::begin)?, kernel.waiting(&this, Http::send)?);
    let http: Table =
        kernel::engine_script(&kernel.lua(), include_str!("request.luau")).call(natives)?;
    kernel.globals.raw_set("http", http)
}

impl Http {
    fn begin(&self, options: Table) -> Result<AnyUserData> {
        self.side.server_only("http")?;
        let lua = self.kernel.lua();
        let [url, method, given, body, json, seconds] =
            read_options(Some(options), ["url", "method", "headers", "body", "json", "timeout"])?;
        if url.is_nil() {
            return refuse!("a request needs a url");
        }
        let url: Mixed = lua.unpack(url)?;
        let (mut headers, mut weight) = (BTreeMap::new(), url.weight());
        for pair in lua.unpack::<Option<Table>>(given)?.iter().flat_map(Table::pairs) {
            let (Text(name), value): (_, Mixed) = pair?;
            weight += name.len() + value.weight();
            if weight > MAX_MIXED_BYTES {
                return refuse!("{TOO_LONG}");
            }
            headers.insert(name.to_ascii_lowercase(), value);
        }
        let body = match (lua.unpack::<Option<LuaString>>(body)?, json) {
            (Some(_), json) if !json.is_nil() => return refuse!("give a body or json, not both"),
            (Some(body), _) => Some(Bytes::copy_from_slice(
                &body.as_bytes()[..body.as_bytes().len().min(MAX_HTTP_BODY + 1)],
            )),
            (None, Value::Nil) => None,
            (None, json) => {
                let kind = Mixed(vec![Piece::Plain("application/json".into())]);
                headers.entry("content-type".to_owned()).or_insert(kind);
                Some(to_json(&self.storable, &json, "json")?)
            }
        };
        let size = body.as_ref().map_or(0, Bytes::len);
        let seconds = lua.unpack::<Option<f64>>(seconds)?.unwrap_or(DEFAULT_SECONDS);
        if size > MAX_HTTP_BODY {
            return refuse!("the body is too large: the limit is 1 MB");
        } else if !(seconds > 0.0 && seconds <= MAX_SECONDS) {
            return refuse!("the timeout must be over 0, and at most {MAX_SECONDS} seconds");
        }
        let usual = if body.is_some() { "POST" } else { "GET" };
        let method = lua.unpack::<Option<Text>>(method)?.map_or(usual.to_owned(), |it| it.0);
        let deadline = self.kernel.time.now() + Duration::from_secs_f64(seconds);
        let exchange = Exchange::new(&url, &method, headers, body.unwrap_or_default(), deadline);
        let exchange = Rc::new(exchange.map_err(mlua::Error::runtime)?.into());
        lua.create_any_userdata(ExchangeObject {
            exchange,
            _charge: self.kernel.memory.charge_briefly(size + weight)?,
        })
    }

    /// The script gets `nil` after a redirect.
    fn send(&self, object: UserDataRef<ExchangeObject>) -> Result<MultiValue> {
        let (exchange, kernel) = (object.exchange.clone(), self.kernel.clone());
        let request = exchange.borrow().next(&self.side.game.allowed_hosts, kernel.time.now());
        let (request, caller) =
            (request.map_err(mlua::Error::runtime)?, self.outside.park(Callee::Http)?);
        self.outside.call_for(caller, Callee::Http, Request::Http(request), move |reply| {
            let response = match reply {
                Ok(Reply::Http(response)) => Ok(response),
                Ok(other) => return Err(other.unexpected()),
                Err(error) => Err(error),
            };
            let response = exchange.borrow_mut().hear(response).map_err(mlua::Error::runtime)?;
            response
                .map(|it| describe(&kernel.lua(), it))
                .transpose()?
                .into_lua_multi(&kernel.lua())
        });
        Ok(kernel::parked())
    }
}

fn describe(
    lua: &mlua::Lua,
    HttpResponse { status, headers, body }: HttpResponse,
) -> Result<Table> {
    let (response, named) = (lua.create_table_from([("status", status)])?, lua.create_table()?);
    headers
        .into_iter()
        .try_for_each(|(name, value)| named.raw_set(name, lua.create_string(value)?))?;
    response.raw_set("headers", named)?;
    response.raw_set("body", lua.create_string(body)?)?;
    Ok(response)
}
