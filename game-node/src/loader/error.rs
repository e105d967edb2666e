//! Why a game cannot be loaded.

use std::path::{Path, PathBuf};

use outrigger_runtime::SyntaxError;

pub const MANIFEST: &str = "game.toml";

#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error("cannot read {}: {cause}", path.display())]
    Read { path: PathBuf, cause: String },
    #[error("{} holds no script that would run: a game starts with server/main.luau", .0.display())]
    NoScripts(PathBuf),
    #[error("{MANIFEST}:{line}: {why}")]
    Manifest { line: usize, why: String },
    #[error("{0}")]
    Layout(String),
    #[error("{link} is a link that would give players {what}")]
    Exposure { link: String, what: String },
    #[error(transparent)]
    Syntax(#[from] SyntaxError),
}

pub fn unreadable(path: &Path, cause: impl ToString) -> LoadError {
    LoadError::Read { path: path.to_owned(), cause: cause.to_string() }
}
