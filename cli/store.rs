//! `store`, for support staff, and `--store`.

use std::sync::Arc;

use anyhow::{Result, anyhow, bail, ensure};
use clap::{Args, Subcommand};
use outrigger_runtime::saved::{Expected, Key, check_value};
use outrigger_store::{Database, StoreUrl};
use serde_json::json;

use crate::output::{line, plain};

/// Starts connecting, so that a mistake in the URL is logged now and not at the first call. It is
/// parsed here, since clap would repeat a bad one, password and all.
pub fn open(url: &str) -> Result<Arc<Database>> {
    let database = Arc::new(Database::new(url.parse()?));
    let checked = database.clone();
    tokio::spawn(async move { checked.check().await });
    Ok(database)
}

#[derive(Args)]
pub struct StoreCommand {
    /// postgres://… or sqlite:FILE; `serve` and `dev` use sqlite:GAME/.outrigger/store.db
    #[arg(long, global = true, value_name = "URL")]
    store: Option<String>,
    /// List each name as a JSON string
    #[arg(long, global = true)]
    json: bool,
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// Print a value as JSON, as it was last saved
    Get(Entry),
    /// Replace a value. It fails while a session has the key
    Set {
        #[command(flatten)]
        entry: Entry,
        /// The value, or - to read it from standard input
        #[arg(value_name = "JSON", allow_hyphen_values = true)]
        value: String,
    },
    /// Remove a value. It fails while a session has the key
    Remove(Entry),
    /// List a store's keys, or the stores
    List { name: Option<String> },
}

#[derive(Args)]
struct Entry {
    /// The store's name
    name: String,
    key: String,
}

impl Entry {
    fn into_key(self) -> Result<Key> {
        Key::new(self.name, self.key).map_err(|why| anyhow!(why))
    }
}

impl StoreCommand {
    pub async fn run(self) -> Result<()> {
        let Some(url) = self.store else {
            bail!("say which database with --store or OUTRIGGER_STORE")
        };
        let url: StoreUrl = url.parse()?;
        // Only a write makes a database, so that a slip in a path does not look like an empty store.
        if let Some(file) = url.file().filter(|file| !file.exists()) {
            ensure!(
                matches!(self.action, Action::Set { .. }),
                "there is no database at {}",
                file.display()
            );
            eprintln!("Making a new database at {}", file.display());
        }
        let database = Database::new(url);
        let show =
            |name: &String| line(&if self.json { json!(name).to_string() } else { plain(name) });
        match self.action {
            Action::Get(entry) => {
                let key = entry.into_key()?;
                let Some(value) = database.read(&key).await? else {
                    bail!("there is no saved value for {key}")
                };
                line(&inert(&String::from_utf8_lossy(&value)));
            }
            Action::Set { entry, value } => {
                let text =
                    if value == "-" { std::io::read_to_string(std::io::stdin())? } else { value };
                let text = text.trim_start_matches('\u{feff}').trim();
                check_value(text.as_bytes()).map_err(|why| anyhow!(why))?;
                let value = Some(text.as_bytes()).filter(|_| text != "null");
                database.write(&entry.into_key()?, &Expected::Anything, value).await?;
            }
            Action::Remove(entry) => {
                let key = entry.into_key()?;
                let was_there = database.read(&key).await?.is_some();
                database.write(&key, &Expected::Anything, None).await?;
                ensure!(was_there, "there is no {key}");
            }
            Action::List { name: None } => database.stores().await?.iter().for_each(show),
            Action::List { name: Some(store) } => {
                let mut from = Key { store, key: String::new() };
                while let keys @ [.., last] = &database.keys(&from).await?[..] {
                    keys.iter().for_each(show);
                    from.key = format!("{last}\0");
                }
                if from.key.is_empty() {
                    eprintln!("Nothing is saved in a store named {:?}.", from.store);
                }
            }
        }
        Ok(())
    }
}

/// The same JSON, with nothing in it that a terminal would obey.
fn inert(json: &str) -> String {
    let escape = |c: char| match c {
        '\r' => String::new(),
        _ if c != '\n' && crate::output::is_special(c) => format!("\\u{:04x}", c as u32),
        _ => c.to_string(),
    };
    json.chars().map(escape).collect()
}
