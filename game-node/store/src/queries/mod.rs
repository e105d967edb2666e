//! The SQL of each operation, and the reading of its rows.
//!
//! A script cannot branch, so each statement carries the condition under which it acts. A locking or
//! a commit begins by writing its lease's row, which holds off a revocation and any repeat of itself
//! until it ends. Values are read after the transaction, so that a node which stalls while they are
//! sent holds up nobody.

pub mod commits;
pub mod entries;
pub mod leases;
pub mod locks;
pub mod mail;
pub mod overflow;

/// How a transaction ends.
#[derive(Clone, Copy)]
pub enum Ending {
    Commit,
    /// It is rolled back, to see only whether the database raises an error.
    Rehearsal,
}

impl Ending {
    fn statement(self) -> &'static str {
        match self {
            Self::Commit => "COMMIT",
            // The update takes no row. It fails if the table as a whole is out of reach.
            Self::Rehearsal => "UPDATE outrigger_entries SET fence = NULL WHERE FALSE; ROLLBACK",
        }
    }
}
