//! Reads the aliases in a game's `.luaurc` and `.config.luau` files.

use std::collections::BTreeMap;
use std::time::Duration;

use mlua::{Lua, Table, VmState};

use super::{BUILT_IN, folders_above, normalize};
use crate::game::{Aliases, is_in_package, split_resource};
use crate::kernel::{self, refuse};

pub const CONFIG_NAMES: [&str; 2] = [".luaurc", ".config.luau"];

const CONFIG_TIME: Duration = Duration::from_secs(2);
const CONFIG_BYTES: usize = 64 << 20;
/// A longer chain of aliases than this is taken for a cycle.
const MAX_CHAIN: usize = 32;

/// Each alias as it was written, by its folder and its name.
type Written = BTreeMap<(String, String), String>;

/// Takes each configuration file's text by its path. Gives what is wrong with any of them too.
pub fn read_aliases(configs: &BTreeMap<String, String>) -> (Aliases, Vec<String>) {
    let (mut written, mut faults) = (Written::new(), Vec::new());
    // A package's own settings are not the studio's to mend, and may be for its tests alone.
    let mut fault = |path: &str, text| faults.extend((!is_in_package(path)).then_some(text));
    for (path, text) in configs {
        let (folder, file) = path.rsplit_once('/').unwrap_or(("", path));
        let read = match file == CONFIG_NAMES[0] {
            true => from_json(text),
            false if configs.contains_key(&path.replace(file, CONFIG_NAMES[0])) => {
                Err("there is a .luaurc beside it: keep one".to_owned())
            }
            false => from_luau(path, text).map_err(|error| kernel::message(&error)),
        };
        // A game's or a resource's own file names the built-in aliases only for an editor.
        let is_top = split_resource(&format!("{folder}/")).1.trim_matches('/').is_empty();
        for (name, target) in
            read.map_err(|why| fault(path, format!("{path}: {why}"))).unwrap_or_default()
        {
            let name = name.trim_start_matches('@').to_ascii_lowercase();
            if !(is_top && BUILT_IN.contains(&&*name)) {
                written.insert((folder.to_owned(), name), target.replace('\\', "/"));
            }
        }
    }
    let mut aliases = Aliases::new();
    for ((folder, name), target) in &written {
        match follow(&written, folder, target, MAX_CHAIN) {
            Ok(target) => drop(aliases.insert((folder.clone(), name.clone()), target)),
            Err(why) => fault(folder, format!("the alias @{name} of the folder ./{folder} {why}")),
        }
    }
    (aliases, faults)
}

/// Gives `None` for a target outside the game.
fn follow(
    written: &Written,
    folder: &str,
    target: &str,
    steps: usize,
) -> Result<Option<String>, String> {
    let (first, rest) = target.split_once('/').unwrap_or((target, ""));
    let Some(name) = first.strip_prefix('@').map(str::to_ascii_lowercase) else {
        let is_absolute = target.starts_with(['/', '~']) || first.ends_with(':');
        return Ok(normalize(&format!("{folder}/{target}")).filter(|_| !is_absolute));
    };
    let mut folders = [folder].into_iter().chain(folders_above(folder));
    let start = match folders.find_map(|it| written.get_key_value(&(it.to_owned(), name.clone()))) {
        Some(((folder, _), next)) => {
            follow(written, folder, next, steps.checked_sub(1).ok_or("leads back to itself")?)?
        }
        None if BUILT_IN.contains(&&*name) => Some(name),
        None => return Err(format!("leads to @{name}, which is not defined")),
    };
    Ok(start.and_then(|start| normalize(&format!("{start}/{rest}"))))
}

/// The JSON may have comments and trailing commas.
fn from_json(text: &str) -> Result<BTreeMap<String, String>, String> {
    #[derive(serde::Deserialize)]
    struct Config {
        #[serde(default)]
        aliases: BTreeMap<String, String>,
    }
    json5::from_str(text).map(|config: Config| config.aliases).map_err(|error| error.to_string())
}

/// It runs with Luau's libraries, and with nothing of the game's or the machine's.
fn from_luau(path: &str, text: &str) -> crate::Result<BTreeMap<String, String>> {
    let (lua, began) = (Lua::new(), kernel::thread_cpu_time());
    lua.set_memory_limit(CONFIG_BYTES)?;
    ["loadstring", "print", "require"]
        .into_iter()
        .try_for_each(|name| lua.globals().raw_remove(name))?;
    lua.set_interrupt(move |_| match kernel::thread_cpu_time() - began < CONFIG_TIME {
        true => Ok(VmState::Continue),
        false => refuse!("it has run for {CONFIG_TIME:?}"),
    });
    let config: Table = lua
        .load(text)
        .set_name(format!("={path}"))
        .set_mode(mlua::chunk::ChunkMode::Text)
        .call(())?;
    let aliases = config
        .get::<Option<Table>>("luau")?
        .map(|it| it.get::<Option<_>>("aliases"))
        .transpose()?;
    Ok(aliases.flatten().unwrap_or_default())
}
