//! The SQL of each operation, and the reading of its rows.
//!
//! A script cannot branch, so each statement carries the condition under which it acts. A locking or
//! a commit begins by writing its lease's row, which holds off a revocation and any repeat of itself
//! until it ends. Values are read after the transaction, so that a node which stalls while they are
//! sent holds up nobody.

pub mod boards;
pub mod commits;
pub mod entries;
pub mod finding;
pub mod leases;
pub mod locks;
pub mod mail;
pub mod overflow;
pub mod ranks;
pub mod services;

use crate::script::{Dialect, Script};

/// How a transaction ends.
#[derive(Clone, Copy)]
pub enum Ending {
    Commit,
    /// It is rolled back, to see only whether the database raises an error.
    Rehearsal,
}

impl Ending {
    fn add_to(self, script: &mut Script) {
        match self {
            Self::Commit => script.add("COMMIT"),
            Self::Rehearsal => {
                script.add_for(Dialect::Postgres, "SET CONSTRAINTS ALL IMMEDIATE");
                // The update takes no row. It fails if the table as a whole is out of reach.
                script.add("UPDATE outrigger_entries SET fence = NULL WHERE FALSE; ROLLBACK");
            }
        }
    }
}
