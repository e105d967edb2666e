//! The tree, its replication and its codec, through the crate's public interface.

mod codec;
