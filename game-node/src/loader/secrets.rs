//! A game's secrets, which are no part of its folder's version or of its pack.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use outrigger_node_core::LoadedGame;
use outrigger_runtime::{SECRET_PREFIX, Secrets};

use super::LoadError;
use super::files::read_text;

const DEV_FILE: &str = ".outrigger/secrets.toml";

/// Gives the game those of the environment, after those of `dev_folder`'s file.
pub fn with_secrets(
    mut game: LoadedGame,
    dev_folder: Option<&Path>,
) -> Result<Arc<LoadedGame>, LoadError> {
    let text =
        dev_folder.map(|it| it.join(DEV_FILE)).filter(|it| it.exists()).map(|it| read_text(&it));
    let text = text.transpose()?.unwrap_or_default();
    // The parser's own message could quote a secret.
    let in_file: BTreeMap<String, String> = toml::from_str(&text).map_err(|error| {
        let line = 1 + text[..error.span().unwrap_or_default().start].matches('\n').count();
        LoadError::Layout(format!("{DEV_FILE}:{line}: write each secret once, as name = \"value\""))
    })?;
    let in_environment = std::env::vars_os().filter_map(|(name, value)| {
        Some((name.to_str()?.strip_prefix(SECRET_PREFIX)?.to_owned(), value.into_string().ok()?))
    });
    // One that was made from a file often ends in a line break.
    let all = in_file
        .into_iter()
        .chain(in_environment)
        .map(|(name, value)| (name.to_ascii_uppercase(), value.trim().to_owned()));
    Arc::make_mut(&mut game.game).secrets =
        Secrets(all.filter(|(_, value)| !value.is_empty()).collect());
    Ok(Arc::new(game))
}
