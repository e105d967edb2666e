//! Checks the values of `game.toml`, and says on which line one is wrong.

use std::ops::RangeInclusive;
use std::time::Duration;

use outrigger_runtime::Game;
use toml::Spanned;

use super::LoadError;

pub const DAY: Duration = Duration::from_secs(24 * 60 * 60);

pub type Key<T> = Option<Spanned<T>>;

pub struct Reader<'a> {
    pub text: &'a str,
    pub game: &'a Game,
}

impl Reader<'_> {
    /// The script whose path is the value of `key`.
    pub fn file(&self, key: &str, path: &Spanned<String>) -> Result<&str, LoadError> {
        let found = self.game.find(path.get_ref().replace('\\', "/").trim_start_matches("./"));
        let why = format!("{key} = {:?}: there is no such script", path.get_ref());
        found.ok_or_else(|| self.fault(path.span().start, &why))
    }

    pub fn within<T, V: PartialOrd>(
        &self,
        key: Key<T>,
        value: fn(T) -> V,
        range: RangeInclusive<V>,
        rule: &str,
    ) -> Result<Option<V>, LoadError> {
        let Some(key) = key else { return Ok(None) };
        let (offset, value) = (key.span().start, value(key.into_inner()));
        if range.contains(&value) { Ok(Some(value)) } else { Err(self.fault(offset, rule)) }
    }

    pub fn fault(&self, offset: usize, why: &str) -> LoadError {
        LoadError::Manifest { line: self.line_at(offset), why: why.to_owned() }
    }

    pub fn line_at(&self, offset: usize) -> usize {
        1 + self.text.bytes().take(offset).filter(|&byte| byte == b'\n').count()
    }
}
