//! Names for what scripts ask of the outside, among those of one server or host.

use outrigger_runtime::CallId;

/// Counts a server's reloads. Each run has scripts, and locks in the store, of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Run(pub u32);

/// A call of one run's scripts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct CallKey(pub(crate) Run, pub(crate) CallId);
