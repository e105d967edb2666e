//! The tree of instances that a server owns and its players mirror.
//!
//! A server changes its [`Tree`], which keeps a journal. `outrigger-replication` turns that into frames,
//! and a client applies them with [`Tree::apply`]. This crate does no I/O and depends only on `proto`.

mod accepts;
mod audience;
mod browse;
mod class;
pub mod codec;
mod digest;
mod error;
mod following;
mod journal;
mod kind;
mod math;
mod mirror;
mod node;
mod schema;
mod slots;
mod tree;
mod value;
mod warm;

pub use accepts::Accepts;
pub use audience::Audience;
pub use class::{Access, Class, Property};
pub use error::TreeError;
pub use journal::{Changes, Relocation, SpaceChanges};
pub use kind::Kind;
pub use math::{CFrame, Color, UDim2};
pub use mirror::{Applied, Notice};
pub use node::{Node, Position, Slot};
pub use tree::Tree;
pub use value::{InstanceId, Value};
pub use warm::warm;
