//! Finds the `require` calls that would fail or surprise, without running anything.

use std::sync::LazyLock;

use regex::Regex;

use super::{BUILT_IN, inside, module_of, resolve};
use crate::game::{Game, is_for_clients, is_in_package, split_resource};

pub struct Remark {
    /// It starts with the file and the line.
    pub text: String,
    /// Whether it is surely a mistake.
    pub is_fault: bool,
}

struct Require<'a> {
    line: usize,
    request: &'a str,
    /// Whether more is added to the request as the script runs.
    is_computed: bool,
    /// If not, it is a relative path that may well reach `require` in some other way.
    is_call: bool,
}

/// The start of a call that is given a string, of a relative path, of a comment, or of any other string.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    let call = r#"\brequire\s*\(?\s*["'`](?<request>[^"'`{\n]*)(?<more>\{|["'`]\s*\.\.)?["'`]?"#;
    let path = r#"(?:["'`]|\[\[)(?<path>\.\.?/[^"'`{\]\n]*)(?<rest>\{|["'`]\s*\.\.)?["'`]?"#;
    // What is between backticks may hold code.
    let skipped =
        r#"(?:--)?\[(?<level>=*)\[|--.*|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|`[^`{\n]*[`{]"#;
    Regex::new(&format!("{call}|{path}|{skipped}")).expect("the pattern is valid")
});

fn requires(source: &str) -> Vec<Require<'_>> {
    let (mut found, mut at, mut line, mut counted) = (Vec::new(), 0, 1, 0);
    while let Some(token) = TOKEN.captures_at(source, at) {
        let whole = token.get_match();
        at = whole.end();
        let before = &source[..whole.start()];
        let is_member = before.ends_with(['.', ':']) && !before.ends_with("..");
        if let Some(request) = token.name("request").filter(|_| !is_member).or(token.name("path")) {
            line += source[std::mem::replace(&mut counted, whole.start())..whole.start()]
                .matches('\n')
                .count();
            found.push(Require {
                line,
                request: request.as_str(),
                is_computed: token.name("more").or(token.name("rest")).is_some(),
                is_call: token.name("request").is_some(),
            });
        } else if let Some(level) = token.name("level") {
            at = source[at..]
                .find(&format!("]{}]", level.as_str()))
                .map_or(source.len(), |end| at + end + 1);
        }
    }
    found
}

/// Whether any script asks for an alias that only a configuration file could define.
pub fn uses_aliases(game: &Game) -> bool {
    let mut names = game
        .files
        .values()
        .flat_map(|it| requires(it))
        .filter_map(|it| it.request.strip_prefix('@')?.split('/').next());
    names.any(|name| name != "self" && !BUILT_IN.contains(&name))
}

/// Packages are passed over, since they are not the studio's to change.
pub fn review_requires(game: &Game) -> Vec<Remark> {
    let mut remarks = Vec::new();
    for (from, source) in game.files.iter().filter(|(path, _)| !is_in_package(path)) {
        let (module, is_on_client) =
            (module_of(from), split_resource(from).1.starts_with("client/"));
        for Require { line, request, is_computed, is_call } in requires(source) {
            let is_in_init = !from.starts_with(&format!("{module}."));
            let (is_fault, why) = match (resolve(game, from, request), inside(game, from, request))
            {
                _ if is_computed && is_in_init && request.starts_with('.') => {
                    (false, format!("starts beside {module}: for the inside of it, write @self/"))
                }
                _ if is_computed => continue,
                (_, None) if !is_call => continue,
                (Ok(path), _) if is_on_client && !is_for_clients(path) => {
                    (false, format!("is {path}, which players are not sent"))
                }
                (Ok(path), Some(instead)) => (
                    false,
                    format!("is {path}. The file of that name nearer to this one is \"{instead}\""),
                ),
                (Ok(_), None) => continue,
                // The line may never run, or be ready for that.
                (Err(why), instead) => (instead.is_some() && is_call, format!("fails: {why}")),
            };
            remarks.push(Remark {
                text: format!("{from}:{line}: require(\"{request}\") {why}"),
                is_fault,
            });
        }
    }
    remarks
}
