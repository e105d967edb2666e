//! Finds a game's syntax errors without running it.

use crate::game::{Game, is_in_package};
use crate::kernel;

#[derive(Debug, thiserror::Error)]
#[error("syntax error in {path}:{detail}")]
pub struct SyntaxError {
    path: String,
    /// The line, a colon and the fault.
    detail: String,
}

/// Compiles every file, but for those of packages, which may hold more than the game uses. It runs none.
/// It needs a stack of [`STACK_BYTES`](kernel::STACK_BYTES).
pub fn syntax_errors(game: &Game) -> impl Iterator<Item = SyntaxError> {
    game.files.iter().filter(|(path, _)| !is_in_package(path)).filter_map(|(path, source)| {
        let error = kernel::compiler().compile(source).err()?;
        Some(SyntaxError { path: path.clone(), detail: kernel::message(&error) })
    })
}
