//! Keeps players' mirrors of a server's tree up to date. It does no I/O.
//!
//! A server's [`Replicator`] has each viewer's state, and turns the tree's journal and the game's messages
//! into frames. A client's [`Follower`] makes those frames ready for its mirror, and smooths what moves.
//!
//! | Module | Job |
//! |---|---|
//! | `poses`, `packer`, `frames` | Encoding: positions on a grid, changes for each audience, and one player's update |
//! | `space`, `ranges` | Where the parts are, and who is near which |
//! | `shown` | Who has each instance |
//! | `source`, `pages`, `digest` | What is sent of an instance: in a delta, to a joiner, and as a hash |
//! | `backlog` | What a slow viewer has yet to be sent |
//! | `delta` | One round of changes through all of those |
//! | `viewer`, `replicator` | Each player's frames |

mod backlog;
mod delta;
mod digest;
mod follower;
mod frames;
mod inherit;
mod packer;
mod pages;
mod poses;
mod ranges;
mod replicator;
mod shown;
mod source;
mod space;
mod viewer;

pub use follower::Follower;
pub use frames::{Part, Stamp, TickFrames};
pub use ranges::{Focus, MARGIN};
pub use replicator::{Replicator, Settings, Updates};
