//! Leaderboards as scripts see them.

use std::rc::Rc;

use mlua::{
    AnyUserData, FromLuaMulti, Function, IntoLuaMulti, MetaMethod, MultiValue, Table,
    UserDataFields, Value,
};
use outrigger_storable::Size;
use outrigger_store_core::{
    Board, BoardChange, BoardEdit, Found, MAX_SCORE, Mode, Order, Query, RankedRow, Refund,
    Submission, Window,
};

use super::Store;
use super::objects::{page_size, whole};
use super::refunds::{RefundOption, payable_method};
use super::requests::Requests;
use crate::Result;
use crate::kernel::receiver;
use crate::kernel::{self, Text, read_options, refuse};

/// Takes a change for the calling thread, which it may park.
pub type BoardWriter = Rc<dyn Fn(&Store, BoardChange, Option<Refund>) -> Result<MultiValue>>;

/// What `leaderboard(name)` gives.
struct BoardObject {
    board: Board,
    writer: BoardWriter,
    refund: RefundOption,
}

pub fn define(store: &Rc<Store>) -> Result<()> {
    kernel::define::<BoardObject>(&store.kernel.lua(), "a leaderboard", |registry| {
        registry.add_meta_field(MetaMethod::Type, "Leaderboard");
        registry.add_field("submit", editor(store, submit)?);
        registry.add_field("remove", editor(store, |_, it, Text(key)| it.row(key, None))?);
        registry.add_field("delete", editor(store, |_, _, ()| Ok(BoardEdit::Delete))?);
        registry.add_field("top", method(store, top)?);
        registry.add_field("rank", method(store, rank)?);
        registry.add_field("around", method(store, around)?);
        Ok(())
    })?;
    let write = |store: &Store, change, refund| {
        store.writes.push_score(change, refund).map(|()| kernel::parked())
    };
    set_global(store, Rc::new(write))
}

pub fn set_global(store: &Rc<Store>, writer: BoardWriter) -> Result<()> {
    let named = move |store: &Store, (Text(name), options): (Text, Option<Table>)| {
        store.side.needs_store("leaderboard")?;
        let [order, refund] = read_options(options, ["order", "refund"])?;
        let order =
            match store.kernel.lua().unpack::<Option<Text>>(order)?.as_ref().map(|it| &*it.0) {
                None => None,
                Some("highest") => Some(Order::Highest),
                Some("lowest") => Some(Order::Lowest),
                Some(_) => return refuse!("a board's order is \"highest\" or \"lowest\""),
            };
        let board = Board::new(name, order).map_err(mlua::Error::runtime)?;
        let refund = RefundOption::read(store, refund)?;
        Ok(AnyUserData::wrap(BoardObject { board, writer: writer.clone(), refund }))
    };
    store.kernel.globals.raw_set("leaderboard", store.kernel.function(store, named)?)
}

fn method<A: FromLuaMulti + 'static>(
    store: &Rc<Store>,
    act: fn(&Store, &BoardObject, A) -> Result<MultiValue>,
) -> Result<Function> {
    store.kernel.waiting(store, move |store, (object, args): (Value, MultiValue)| {
        act(store, &*receiver(&object)?, A::from_lua_multi(args, &store.kernel.lua())?)
    })
}

fn editor<A: FromLuaMulti + 'static>(
    store: &Rc<Store>,
    edit: fn(&Store, &BoardObject, A) -> Result<BoardEdit>,
) -> Result<Function> {
    payable_method(
        store,
        |it: &BoardObject| &it.refund,
        move |store, object, args, refund| {
            let edit = edit(store, object, A::from_lua_multi(args, &store.kernel.lua())?)?;
            (object.writer)(store, BoardChange { board: object.board.clone(), edit }, refund)
        },
    )
}

fn submit(
    store: &Store,
    board: &BoardObject,
    (Text(key), score, mode, data): (Text, Value, Option<Text>, Value),
) -> Result<BoardEdit> {
    let score = score.as_number().or(score.as_integer().map(|it| it as f64));
    let Some(score) = score.filter(|it| it.abs() <= MAX_SCORE) else {
        return refuse!("a score must be a number from -2^53 to 2^53");
    };
    let mode = match mode.as_ref().map_or("best", |it| &it.0) {
        "best" => Mode::Best,
        "set" => Mode::Set,
        "add" => Mode::Add,
        _ => return refuse!("the mode is \"best\", \"set\" or \"add\""),
    };
    let encode = || store.requests.storable.encode(&data, "data", Size::Note);
    let data = (!data.is_nil()).then(encode).transpose()?;
    board.row(key, Some(Submission { mode, score, data }))
}

fn top(
    store: &Store,
    board: &BoardObject,
    (count, skip): (f64, Option<f64>),
) -> Result<MultiValue> {
    let skip = whole("skip", skip.unwrap_or_default(), MAX_SCORE as u64)?;
    board.read(store, Window::Top { skip, count: page_size("count", count)? }, list)
}

fn around(
    store: &Store,
    board: &BoardObject,
    (Text(key), count): (Text, f64),
) -> Result<MultiValue> {
    board.read(store, Window::Around(board.key(key)?, page_size("count", count)?), list)
}

fn rank(store: &Store, board: &BoardObject, Text(key): Text) -> Result<MultiValue> {
    board.read(store, Window::At(board.key(key)?), |lua, requests, rows| match rows.first() {
        Some(row) => (row.rank, describe(lua, requests, row)?).into_lua_multi(lua),
        None => Value::Nil.into_lua_multi(lua),
    })
}

fn list(lua: &mlua::Lua, requests: &Requests, rows: Vec<RankedRow>) -> Result<MultiValue> {
    let rows = rows.iter().map(|row| describe(lua, requests, row));
    rows.collect::<Result<Vec<_>>>()?.into_lua_multi(lua)
}

fn describe(lua: &mlua::Lua, requests: &Requests, row: &RankedRow) -> Result<Table> {
    let table = lua.create_table_from([("score", row.score), ("rank", row.rank as f64)])?;
    table.raw_set("key", &*row.key)?;
    table.raw_set("data", requests.decode(row.data.as_ref()).map_err(mlua::Error::runtime)?)?;
    Ok(table)
}

impl BoardObject {
    fn key(&self, key: String) -> Result<String> {
        self.board.check_key(key).map_err(mlua::Error::runtime)
    }

    fn row(&self, key: String, submission: Option<Submission>) -> Result<BoardEdit> {
        Ok(BoardEdit::Row(self.key(key)?, submission))
    }

    fn read(
        &self,
        store: &Store,
        window: Window,
        give: fn(&mlua::Lua, &Requests, Vec<RankedRow>) -> Result<MultiValue>,
    ) -> Result<MultiValue> {
        let (kernel, requests) = (store.kernel.clone(), store.requests.clone());
        store.requests.query(Query::Rows(self.board.name.clone(), window), move |found| {
            give(
                &kernel.lua(),
                &requests,
                if let Found::Rows(rows) = found { rows } else { Vec::new() },
            )
        })
    }
}
