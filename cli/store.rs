//! `store`, for support staff, and `--store`.

use std::sync::Arc;

use anyhow::{Result, anyhow, bail, ensure};
use clap::{Args, Subcommand};
use outrigger_storable::Size;
use outrigger_store::{Database, StoreUrl};
use outrigger_store_core::{Key, MailId};
use serde_json::json;

use crate::boards::BoardCommand;
use crate::output::{inert, line, plain};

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
    /// List each name, letter or row as a line of JSON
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
    /// List the leaderboards, print the rows of one, or remove a row
    Board(BoardCommand),
    /// Print the letters that wait for a key, oldest first, each after its number
    Mail {
        #[command(flatten)]
        entry: Entry,
        /// Throw away the letter with this number, unread
        #[arg(long, value_name = "NUMBER")]
        discard: Option<i64>,
    },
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
        let database = Arc::new(Database::new(url));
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
                outrigger_storable::check(text, Size::Stored).map_err(|why| anyhow!(why))?;
                let value = (text != "null").then(|| text.to_owned().into());
                database.write(entry.into_key()?, value).await?;
            }
            Action::Remove(entry) => {
                let key = entry.into_key()?;
                let was_there = database.read(&key).await?.is_some();
                database.write(key.clone(), None).await?;
                ensure!(was_there, "there is no {key}");
            }
            Action::Mail { entry, discard: None } => {
                for letter in database.mail(&entry.into_key()?).await? {
                    let (id, message) =
                        (letter.id.0, inert(&String::from_utf8_lossy(&letter.json)));
                    line(&match self.json {
                        true => format!(r#"{{"number":{id},"message":{message}}}"#),
                        false => format!("{id} {message}"),
                    });
                }
            }
            Action::Mail { entry, discard: Some(number) } => {
                let (key, id) = (entry.into_key()?, MailId(number));
                let is_there = database.mail(&key).await?.iter().any(|letter| letter.id == id);
                ensure!(is_there, "no letter numbered {number} waits for {key}");
                database.discard_letter(id).await?;
            }
            Action::Board(command) => command.run(database, self.json).await?,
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
