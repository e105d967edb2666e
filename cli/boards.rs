//! `store board`, for support staff.

use std::sync::Arc;

use anyhow::{Result, ensure};
use clap::Args;
use outrigger_store::Database;
use outrigger_store_core::{PAGE, RankedRow, Window};
use serde_json::json;

use crate::output::{inert, line, plain};

#[derive(Args)]
pub struct BoardCommand {
    /// The board's name
    name: Option<String>,
    /// How many rows to print
    #[arg(long, default_value_t = 20, value_parser = clap::value_parser!(u32).range(1..=PAGE as i64))]
    count: u32,
    /// Start after this many rows
    #[arg(long, default_value_t = 0, requires = "name", group = "act")]
    skip: u32,
    /// Print the rows around this key's
    #[arg(long, value_name = "KEY", requires = "name", group = "act")]
    around: Option<String>,
    /// Remove this key's row
    #[arg(long, value_name = "KEY", requires = "name", group = "act")]
    remove: Option<String>,
    /// Delete the whole board
    #[arg(long, requires = "name", group = "act")]
    delete: bool,
}

impl BoardCommand {
    pub async fn run(self, database: Arc<Database>, as_json: bool) -> Result<()> {
        let Self { name, count, skip, around, remove, delete } = self;
        let Some(name) = name else { return list(&database, as_json).await };
        let first = database.rows(name.clone(), Window::Top { skip: 0, count: 1 }).await?;
        ensure!(!first.is_empty(), "there is no board {name:?}");
        if delete {
            database.delete_board(name).await?;
        } else if let Some(key) = remove {
            ensure!(database.remove_row(name, key.clone()).await?, "{key:?} has no row");
        } else {
            let top = Window::Top { skip: skip.into(), count };
            let window = around.clone().map_or(top, |key| Window::Around(key, count));
            let rows = database.rows(name, window).await?;
            ensure!(
                !rows.is_empty() || around.is_none(),
                "{:?} has no row",
                around.unwrap_or_default()
            );
            rows.into_iter().for_each(|row| print_row(row, as_json));
        }
        Ok(())
    }
}

async fn list(database: &Database, as_json: bool) -> Result<()> {
    let mut from = String::new();
    while let boards @ [.., last] = &database.boards(from).await?[..] {
        for it in boards {
            line(&match as_json {
                true => json!({ "name": it.name, "order": it.order.to_string(), "rows": it.rows })
                    .to_string(),
                false => format!("{}\t{} rows, {} first", plain(&it.name), it.rows, it.order),
            });
        }
        from = format!("{}\0", last.name);
    }
    Ok(())
}

fn print_row(RankedRow { key, score, rank, data }: RankedRow, as_json: bool) {
    let data = data.map(|json| inert(&String::from_utf8_lossy(&json)));
    line(&match as_json {
        true => {
            let (key, data) = (inert(&json!(key).to_string()), data.as_deref().unwrap_or("null"));
            format!(r#"{{"rank":{rank},"key":{key},"score":{score},"data":{data}}}"#)
        }
        false => format!("{rank}\t{}\t{score}\t{}", plain(&key), data.unwrap_or_default())
            .trim_end()
            .to_owned(),
    });
}
