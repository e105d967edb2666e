//! A handler that is assigned rather than connected.

use mlua::{Function, RegistryKey};

use super::{Kernel, Owner};
use crate::Result;

/// The handler is gone once its script has ended. What another run had assigned then comes back, so
/// that a resource which stops or fails does not take the game's own handler with it.
#[derive(Default)]
pub struct Hook(Vec<(Owner, Option<RegistryKey>)>);

impl Hook {
    pub fn assign(&mut self, kernel: &Kernel, handler: Option<Function>) -> Result<()> {
        let key = handler.map(|handler| kernel.lua().create_registry_value(handler)).transpose()?;
        let owner = kernel.threads.context().owner;
        self.0.retain(|(other, _)| other.run != owner.run && kernel.owners.is_alive(*other));
        self.0.push((owner, key));
        Ok(())
    }

    pub fn is_live(&self, kernel: &Kernel) -> bool {
        self.0.iter().any(|(owner, _)| kernel.owners.is_alive(*owner))
    }

    pub fn get(&self, kernel: &Kernel) -> Result<Option<(Owner, Function)>> {
        match self.in_force(kernel) {
            Some((owner, Some(key))) => Ok(Some((*owner, kernel.lua().registry_value(key)?))),
            _ => Ok(None),
        }
    }

    /// Whether a script that is still at work has assigned it, if only to `nil`.
    pub fn is_assigned(&self, kernel: &Kernel) -> bool {
        self.in_force(kernel).is_some()
    }

    fn in_force(&self, kernel: &Kernel) -> Option<&(Owner, Option<RegistryKey>)> {
        self.0.iter().rfind(|(owner, _)| kernel.owners.is_at_work(*owner))
    }
}
