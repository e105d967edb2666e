//! Which side of a game a VM is.

use std::sync::Arc;

use outrigger_proto::ServerId;
use outrigger_tree::InstanceId;

use crate::Result;
use crate::game::Game;
use crate::kernel::{self, Kernel, refuse};
use crate::report::Drops;

/// Why a server or a client cannot go on. A script's error is never one.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Fault(pub(crate) String);

impl From<mlua::Error> for Fault {
    fn from(error: mlua::Error) -> Self {
        Self(kernel::message(&error))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Server {
        in_fleet: bool,
        shares_errors: bool,
        has_store: bool,
    },
    Client {
        player: InstanceId,
    },
    /// The services that a node hosts.
    Services,
    /// A test, which stands outside the game and drives it.
    Test,
}

/// What all the features of a VM share about it.
pub(crate) struct Side {
    pub role: Role,
    pub server_id: ServerId,
    /// Tells this VM from the earlier ones with the same id.
    pub run: u32,
    pub place: String,
    /// For `game.reservedData`, or empty.
    pub data_json: String,
    pub game: Arc<Game>,
    pub drops: Drops,
}

impl Side {
    pub fn is_server(&self) -> bool {
        matches!(self.role, Role::Server { .. } | Role::Services)
    }

    /// Fails unless `what`, which keeps its data in the store, can be used here.
    pub fn needs_store(&self, what: &str) -> Result<()> {
        self.server_only(what)?;
        match self.role {
            Role::Server { has_store: false, .. } => {
                refuse!(
                    "this node has no store: start it with --store postgres://… or --store sqlite:FILE"
                )
            }
            _ => Ok(()),
        }
    }

    pub fn server_only(&self, what: &str) -> Result<()> {
        if self.is_server() { Ok(()) } else { refuse!("{what} can only be used on the server") }
    }

    /// An error as the other side may hear it, with no file or line.
    pub fn for_other_side(&self, kernel: &Kernel, message: &str) -> String {
        kernel::without_locations(&self.without_engine_details(kernel, message), &self.game)
    }

    /// A server that does not share its errors gives only the code of each of the engine's own.
    pub fn without_engine_details(&self, kernel: &Kernel, text: &str) -> String {
        match self.role {
            Role::Server { shares_errors: false, .. } => kernel.engine_errors.reduce_to_codes(text),
            _ => text.to_owned(),
        }
    }

    pub fn client_only(&self, what: &str) -> Result<()> {
        if self.is_server() { refuse!("{what} can only be used on a client") } else { Ok(()) }
    }
}
