//! SQL statements that go to the database in one message, and the rows that come back.
//!
//! One message is one round trip. It also leaves no transaction open while a node stalls, and needs no
//! prepared statement or session setting, which a pooler such as PgBouncer would mix up between its
//! clients. The price is that there are no parameters. So the only values that a script can be given
//! are [`Literal`]s: numbers, and bytes that are written in base 16 or 64.

use std::fmt::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use outrigger_store_core::{Key, ServiceKey};

#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    Postgres,
    Sqlite,
}

#[derive(Clone, Copy)]
pub enum Literal<'a> {
    Number(i64),
    /// It must be no greater than 2^53, either way.
    Real(f64),
    Bytes(Option<&'a [u8]>),
    /// Two columns: the store and the key.
    Key(&'a Key),
    /// Two columns: the service and the key.
    ServiceKey(&'a ServiceKey),
}

impl<'a> Literal<'a> {
    pub fn text(text: &'a str) -> Self {
        Self::Bytes(Some(text.as_bytes()))
    }
}

#[derive(Clone)]
pub struct Script {
    pub dialect: Dialect,
    pub sql: String,
}

/// No statement waits long for somebody else's lock, and none is worth compiling.
const POSTGRES_SETTINGS: &str = "SET LOCAL lock_timeout = '2s'; SET LOCAL jit = off";

impl Script {
    /// Starts a script that only reads.
    pub fn reading(dialect: Dialect) -> Self {
        let mut script = Self { dialect, sql: String::new() };
        // PostgreSQL runs the statements of one message as one transaction, which these settings end with.
        script.add_for(Dialect::Postgres, POSTGRES_SETTINGS);
        script
    }

    /// Starts a transaction, which the caller must end. Its commit waits for the disk.
    pub fn writing(dialect: Dialect) -> Self {
        let mut script = Self { dialect, sql: String::new() };
        script.add_for(Dialect::Sqlite, "BEGIN IMMEDIATE");
        script.add_for(Dialect::Postgres, "BEGIN ISOLATION LEVEL READ COMMITTED");
        script.add_for(Dialect::Postgres, POSTGRES_SETTINGS);
        script.add_for(
            Dialect::Postgres,
            "SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off'",
        );
        script
    }

    pub fn add(&mut self, statement: &str) {
        self.sql.extend([statement, ";\n"]);
    }

    pub fn add_for(&mut self, dialect: Dialect, statement: &str) {
        if self.dialect == dialect {
            self.add(statement);
        }
    }

    /// Ends a query so that it locks its rows of `table`, and passes over any that are locked already.
    pub fn skipping_locked(&self, table: &str) -> String {
        match self.dialect {
            Dialect::Postgres => format!("FOR UPDATE OF {table} SKIP LOCKED"),
            Dialect::Sqlite => String::new(),
        }
    }

    /// Adds a statement that can read `rows` as a table, which `heading` names as in
    /// `wanted (store, key)`. With no rows, it adds nothing.
    pub fn add_with<'a, const N: usize>(
        &mut self,
        heading: &str,
        rows: impl IntoIterator<Item = [Literal<'a>; N]>,
        statement: &str,
    ) {
        let mut rows = rows.into_iter().peekable();
        if rows.peek().is_none() {
            return;
        }
        self.sql.extend(["WITH ", heading, " AS (VALUES "]);
        for (index, row) in rows.enumerate() {
            self.sql.push_str(if index == 0 { "(" } else { ", (" });
            for (column, literal) in row.into_iter().enumerate() {
                self.sql.push_str(if column == 0 { "" } else { ", " });
                self.literal(literal);
            }
            self.sql.push(')');
        }
        self.sql.push_str(") ");
        self.add(statement);
    }

    /// SQLite may misread a decimal's last digit. A whole number and powers of two are exact.
    fn real(&mut self, mut number: f64) {
        let mut halvings = 0;
        while number.fract() != 0.0 {
            (number, halvings) = (number * 2.0, halvings + 1);
        }
        _ = write!(self.sql, "CAST({} AS DOUBLE PRECISION)", number as i64);
        for done in (0..halvings).step_by(62) {
            _ = write!(self.sql, " / {}", 1i64 << (halvings - done).min(62));
        }
    }

    fn literal(&mut self, literal: Literal) {
        match (literal, self.dialect) {
            (Literal::Number(number), _) => _ = write!(self.sql, "{number}"),
            (Literal::Real(number), _) => self.real(number),
            (
                Literal::Key(Key { store: name, key })
                | Literal::ServiceKey(ServiceKey { service: name, key }),
                _,
            ) => {
                self.literal(Literal::text(name));
                self.sql.push_str(", ");
                self.literal(Literal::text(key));
            }
            (Literal::Bytes(None), Dialect::Sqlite) => self.sql.push_str("NULL"),
            (Literal::Bytes(None), Dialect::Postgres) => self.sql.push_str("NULL::bytea"),
            (Literal::Bytes(Some(bytes)), Dialect::Sqlite) => {
                self.sql.extend(["x'", &hex::encode(bytes), "'"]);
            }
            (Literal::Bytes(Some(bytes)), Dialect::Postgres) => {
                self.sql.push_str("decode('");
                BASE64_STANDARD.encode_string(bytes, &mut self.sql);
                self.sql.push_str("', 'base64')");
            }
        }
    }
}

/// Numbers for `IN (…)`. SQL has no empty list, so it always holds 0, which is no row's id.
pub fn list(numbers: impl IntoIterator<Item = i64>) -> String {
    numbers.into_iter().fold("0".to_owned(), |mut list, number| {
        let _ = write!(list, ", {number}");
        list
    })
}

pub enum Cell {
    Null,
    Number(i64),
    Real(f64),
    Bytes(Bytes),
}

/// The first column of each row is a label, which says which statement it is from.
pub struct Row(pub Vec<Cell>);

impl Row {
    pub fn number(&self, column: usize) -> Option<i64> {
        if let Cell::Number(number) = self.0.get(column)? { Some(*number) } else { None }
    }

    pub fn real(&self, column: usize) -> Option<f64> {
        if let Cell::Real(number) = self.0.get(column)? { Some(*number) } else { None }
    }

    pub fn bytes(&self, column: usize) -> Option<Bytes> {
        if let Cell::Bytes(bytes) = self.0.get(column)? { Some(bytes.clone()) } else { None }
    }

    pub fn text(&self, column: usize) -> Option<String> {
        self.bytes(column).map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
    }
}

pub struct Rows(pub Vec<Row>);

impl Rows {
    pub fn labelled(&self, label: &str) -> impl Iterator<Item = &Row> {
        self.0.iter().filter(move |row| matches!(&row.0[..], [Cell::Bytes(it), ..] if it == label))
    }

    /// For rows whose second column counts through `items`: each row with its item.
    pub fn about<T>(
        &self,
        label: &str,
        items: impl IntoIterator<Item = T>,
    ) -> impl Iterator<Item = (T, &Row)>
    where
        T: Copy,
    {
        let items = Vec::from_iter(items);
        self.labelled(label)
            .filter_map(move |row| Some((*items.get(row.number(1)? as usize)?, row)))
    }
}

/// Rows of `(n, store, key)`, where `n` counts from 0 as [`Rows::about`] expects.
pub fn numbered<'a>(
    keys: impl IntoIterator<Item = &'a Key>,
) -> impl Iterator<Item = [Literal<'a>; 2]> {
    (0..).zip(keys).map(|(n, key)| [Literal::Number(n), Literal::Key(key)])
}
