//! Finds the source of a test's function, so that another VM can compile it.

use mlua::Function;

use crate::Result;
use crate::game::Game;
use crate::kernel::{self, refuse};

const KEYWORD: &str = "function";

/// The function's file, and a chunk that returns the function with its lines numbered as they were.
/// `caller` is the line that has called `run`.
pub fn of(game: &Game, function: &Function, caller: usize) -> Result<(String, String)> {
    let info = function.info();
    let path = info.source.unwrap_or_default().trim_start_matches('=').to_owned();
    let (Some(file), Some(line @ 1..)) = (game.files.get(&path), info.line_defined) else {
        return refuse!("run takes a function that is written in a test");
    };
    if info.num_upvalues > 0 {
        return refuse!(
            "the function runs in another VM, so it cannot use the test's locals: pass them to run as arguments"
        );
    }
    match cut_out(file, line, caller == line) {
        Some(text) => Ok((path, format!("{}return {text}", "\n".repeat(line - 1)))),
        None => {
            refuse!("cannot tell which function on line {line} is meant: give it a line of its own")
        }
    }
}

/// The function that starts on this line, without its name. Of several, it is the one that is given
/// to `run`, if the call is on this line and is the only one there.
fn cut_out(file: &str, line: usize, is_called_here: bool) -> Option<String> {
    let line_start: usize = file.split_inclusive('\n').take(line - 1).map(str::len).sum();
    let text = file[line_start..].lines().next()?;
    let has_parameters = |at: &usize| {
        let after = text[at + KEYWORD.len()..]
            .trim_start_matches(|c: char| c.is_alphanumeric() || "_.: \t".contains(c));
        after.is_empty() || after.starts_with(['<', '('])
    };
    let mut starts = Vec::from_iter(words(text, KEYWORD).filter(has_parameters));
    if starts.len() > 1 && is_called_here && words(text, "run").count() == 1 {
        starts.retain(|at| text[..*at].trim_end().ends_with(":run("));
    }
    let &[start] = &starts[..] else { return None };
    let rest = &file[line_start + start..];
    let rest = &rest[rest.find(['<', '('])?..];
    // The function ends at the first `end` that makes it whole.
    let mut candidates =
        words(rest, "end").map(|at| format!("{KEYWORD}{}", &rest[..at + "end".len()]));
    candidates.find(|text| kernel::compiler().compile(format!("return {text}")).is_ok())
}

/// Where `word` occurs other than as part of a name.
fn words<'a>(text: &'a str, word: &'a str) -> impl Iterator<Item = usize> + 'a {
    let is_in_name = |c: char| c.is_alphanumeric() || c == '_';
    let is_whole = move |at: &usize| {
        !text[..*at].ends_with(is_in_name) && !text[at + word.len()..].starts_with(is_in_name)
    };
    text.match_indices(word).map(|(at, _)| at).filter(is_whole)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_function_is_cut_out_whole_or_not_at_all() {
        for (file, expected) in [
            ("a:run(function() return 'end' end) -- end", Some("function() return 'end' end")),
            (
                "local function send(n)\nif n then end\nend\ndo end",
                Some("function(n)\nif n then end\nend"),
            ),
            ("pcall(function() a:run(function() end) end)", Some("function() end")),
            ("a:run(function() b(function() end) end)", Some("function() b(function() end) end")),
            ("a:run(function() end) b:run(function() end)", None),
            ("local f = function() end a:run(function() end) a:run(f)", None),
            (
                "local function is(x) return x == 'function' end",
                Some("function(x) return x == 'function' end"),
            ),
        ] {
            assert_eq!(super::cut_out(file, 1, true).as_deref(), expected);
        }
        assert_eq!(
            super::cut_out("local f = function() end a:run(function() end)", 1, false),
            None
        );
    }
}
