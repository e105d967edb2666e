//! The tree of instances that a server owns and its players mirror.
//!
//! A server changes its [`Tree`], which keeps a journal. Each tick [`Tree::take_delta`] turns the
//! journal into encoded [`Parcel`]s, each for the [`Audience`] that may see it, and a client
//! applies them with [`Tree::apply`]. This crate does no I/O and depends only on `proto`.

mod accepts;
mod audience;
mod browse;
mod class;
pub mod codec;
mod columns;
mod digest;
mod error;
mod journal;
mod kind;
mod math;
mod mirror;
mod node;
mod pages;
mod replicate;
mod schema;
mod slots;
mod snapshot;
mod tick_frames;
mod tree;
mod value;

pub use accepts::Accepts;
pub use audience::Audience;
pub use class::{Access, Class, Property};
pub use columns::Parcel;
pub use error::TreeError;
pub use kind::Kind;
pub use math::{CFrame, Color, UDim2};
pub use mirror::{Applied, Notice};
pub use node::{Node, Slot};
pub use tick_frames::{Part, TickFrames};
pub use tree::Tree;
pub use value::{InstanceId, Value};
