//! Keeps players' mirrors of a server's tree up to date. It does no I/O, and depends only on `tree` and `proto`.
//!
//! A server's [`Replicator`] has each viewer's state, and turns the tree's journal and the game's messages
//! into frames. A client's [`Follower`] makes those frames ready for its mirror, and smooths what moves.
//!
//! | Module | Job |
//! |---|---|
//! | `poses`, `packer`, `frames` | Encoding: positions on a grid, changes for each audience, and one player's update |
//! | `cells`, `space`, `ranges` | Where the parts are, and who is near which |
//! | `inherit`, `shown` | What an instance has from its ancestors, and who has each |
//! | `source`, `pages`, `digest` | What is sent of an instance: in a delta, to a joiner, and as a hash |
//! | `outgoing`, `backlog` | What a slow viewer has yet to be sent |
//! | `delta` | One round of changes through all of those |
//! | `viewer`, `replicator` | Each player's frames |
//! | `follower` | A client's half |

mod backlog;
mod cells;
mod delta;
mod digest;
mod follower;
mod frames;
mod inherit;
mod outgoing;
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
pub use frames::{Fragment, Stamp, TickFrames};
pub use ranges::{Focus, MARGIN};
pub use replicator::{Replicator, Settings, Updates};
pub use space::INDEX_BYTES;
pub use viewer::Room;
