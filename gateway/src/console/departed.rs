//! What nodes that no longer answer have left in the directory.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use outrigger_broker::Directory;
use outrigger_proto::{self as pb, HISTORY_TIME};
use parking_lot::Mutex;
use prost::Message;

use super::clock::correct_clock;

/// A history that is this old will not be written again, so it need not be read again.
const FINAL_AGE: Duration = Duration::from_secs(15);

/// Each node's history, by its id.
#[derive(Default)]
pub struct Departed(Mutex<HashMap<String, History>>);

struct History {
    overview: Arc<pb::NodeOverview>,
    expires: Instant,
    is_final: bool,
}

impl Departed {
    /// Also says whether the directory answered. If not, they are as it last gave them.
    pub async fn all_but(
        &self,
        directory: &dyn Directory,
        answering: Vec<String>,
        now: u64,
    ) -> (Vec<Arc<pb::NodeOverview>>, bool) {
        let mut except = answering;
        {
            let mut known = self.0.lock();
            known.retain(|id, history| history.expires > Instant::now() && !except.contains(id));
            except.extend(known.iter().filter(|(_, it)| it.is_final).map(|(id, _)| id.clone()));
        }
        let notes = directory.notes(&except).await;
        let mut known = self.0.lock();
        for note in notes.iter().flatten() {
            let mut overview = Message::decode(note.value.clone()).unwrap_or_default();
            let age = HISTORY_TIME.saturating_sub(note.time_left);
            correct_clock(&mut overview, now - age.as_secs());
            let (overview, is_final) = (Arc::new(overview), age > FINAL_AGE);
            known.insert(
                note.id.clone(),
                History { overview, expires: Instant::now() + note.time_left, is_final },
            );
        }
        (known.values().map(|it| it.overview.clone()).collect(), notes.is_ok())
    }
}
