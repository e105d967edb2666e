//! Reloading a game when its files are saved.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use notify::{Event, RecommendedWatcher, RecursiveMode, Watcher};
use outrigger_node::{Node, may_matter};
use tokio::sync::Notify;

use crate::output;

/// An editor saves in several steps, so a change counts once the folder has been still for this long.
const STILLNESS: Duration = Duration::from_millis(100);

pub struct Watch {
    folder: PathBuf,
    changed: Arc<Notify>,
    _watcher: RecommendedWatcher,
}

impl Watch {
    pub fn start(folder: &Path) -> Result<Self> {
        let root =
            folder.canonicalize().with_context(|| format!("cannot read {}", folder.display()))?;
        let changed = Arc::new(Notify::new());
        let (notify, within) = (changed.clone(), root.clone());
        let mut watcher = notify::recommended_watcher(move |event: notify::Result<Event>| {
            if !event.is_ok_and(|event| is_idle(&event, &within)) {
                notify.notify_one();
            }
        })?;
        let watching = watcher.watch(&root, RecursiveMode::Recursive);
        watching.with_context(|| format!("cannot watch {}", folder.display()))?;
        Ok(Self { folder: folder.to_owned(), changed, _watcher: watcher })
    }

    /// `version` is the game's as the nodes have it. This compiles scripts, so it needs their stack.
    pub async fn reload(&self, nodes: &[Arc<Node>], mut version: String) {
        let mut fault = None;
        loop {
            self.changed.notified().await;
            while tokio::time::timeout(STILLNESS, self.changed.notified()).await.is_ok() {}
            let loaded = outrigger_node::load(&self.folder);
            match loaded.and_then(|it| outrigger_node::with_secrets(it, Some(&self.folder))) {
                Ok(game) if game.version() != version => {
                    (version, fault) = (game.version().to_owned(), None);
                    tracing::info!(version, "reloading the game");
                    nodes.iter().for_each(|node| node.reload(game.clone()));
                }
                Ok(_) if fault.take().is_some() => tracing::info!("the game is as it was"),
                Ok(_) => {}
                Err(error) => {
                    let error = output::plain(&error.to_string());
                    if fault.replace(error.clone()).as_ref() != Some(&error) {
                        tracing::error!("{error}; the old code keeps running");
                    }
                }
            }
        }
    }
}

/// Loading reads the files, a store writes in `.outrigger`, and a log may never be still. None of these
/// is a change to the game.
fn is_idle(event: &Event, root: &Path) -> bool {
    let is_no_part = |path: &PathBuf| !may_matter(root, path);
    event.kind.is_access() || (!event.need_rescan() && event.paths.iter().all(is_no_part))
}
