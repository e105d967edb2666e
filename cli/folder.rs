//! `new` and `check`: a game's folder, with nothing running.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;

use crate::output::{line, plain};

const TEMPLATE: [(&str, &str); 11] = [
    ("game.toml", include_str!("template/game.toml")),
    ("server/main.luau", include_str!("template/server/main.luau")),
    ("client/main.luau", include_str!("template/client/main.luau")),
    ("tests/bell.test.luau", include_str!("template/tests/bell.test.luau")),
    ("web/index.html", include_str!("template/web/index.html")),
    ("web/main.js", include_str!("template/web/main.js")),
    ("outrigger.d.luau", outrigger_runtime::TYPE_DEFINITIONS),
    (".luaurc", include_str!("template/luaurc.json")),
    (".vscode/settings.json", include_str!("template/vscode-settings.json")),
    (".vscode/extensions.json", "{ \"recommendations\": [\"johnnymorganz.luau-lsp\"] }\n"),
    (".gitignore", ".outrigger/\n"),
];

#[derive(Args)]
pub struct NewCommand {
    /// The folder to make the game in. No file in it is overwritten
    dir: PathBuf,
}

impl NewCommand {
    pub fn run(self) -> Result<()> {
        let mut files = Vec::new();
        for (name, text) in TEMPLATE {
            let path = self.dir.join(name);
            match path.symlink_metadata() {
                Err(_) => files.push((path, text)),
                // A new repository may come with settings of its own.
                Ok(_) if name.starts_with('.') => {
                    line(&format!("Kept your {name}. Ours would say: {}", text.trim_end()))
                }
                Ok(_) => bail!("{} exists already: pick another folder", path.display()),
            }
        }
        for (path, text) in files {
            let made = path.parent().map_or(Ok(()), std::fs::create_dir_all);
            made.and_then(|()| std::fs::write(&path, text))
                .with_context(|| format!("cannot write {}", path.display()))?;
        }
        let folder = shlex::try_quote(&self.dir.to_string_lossy())?.into_owned();
        line(&plain(&format!("Made a game. To play it: outrigger dev {folder} --bots 2")));
        Ok(())
    }
}

#[derive(Args)]
pub struct CheckCommand {
    /// The game's folder
    game: PathBuf,
}

impl CheckCommand {
    pub fn run(self) -> Result<()> {
        let remarks = outrigger_node::check(&self.game);
        for remark in &remarks {
            eprintln!("{}{}", if remark.is_fault { "" } else { "warning: " }, plain(&remark.text));
        }
        let faults = remarks.iter().filter(|remark| remark.is_fault).count();
        ensure!(faults == 0, "faults found: {faults}");
        line(&match remarks.len() {
            0 => "No faults found.".to_owned(),
            count => format!("No faults found, but look at the warnings: {count}."),
        });
        Ok(())
    }
}
