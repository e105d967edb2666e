//! Loads a fleet with bots that run the game's own client scripts, and checks it as well as timing it.
//!
//! [`run`] drives the `bots`, samples the fleet each second, and feeds the `checks`. With a
//! [`Spawned`] fleet it also injures that. It knows a fleet as a client and through the admin API,
//! and one that it has spawned also by its processes and its database.

mod bots;
mod checks;
mod costs;
mod faults;
mod html;
mod limits;
mod merge;
mod peaks;
mod plan;
mod progress;
mod queues;
mod run;
mod spawn;
mod summary;
mod tally;
mod text;
mod times;
mod watch;

pub use faults::{Fault, PlannedFault, TooShort, schedule};
pub use limits::Limits;
pub use merge::{MergeError, merge};
pub use plan::{Login, Plan};
pub use run::{Target, run};
pub use spawn::{Source, SpawnError, SpawnPlan, Spawned};
pub use summary::{About, Generator, Summary};
