//! Starting and stopping scripts: files, modules, `Script` instances and resources.

mod added;
mod modules;
mod resources;
mod script_instances;

use std::rc::Rc;

pub use modules::{FileGlobals, Modules, Script};
pub use resources::Resources;
pub use script_instances::ScriptInstances;

use crate::Result;
use crate::events::Events;
use crate::instances::Instances;
use crate::kernel::Kernel;
use crate::side::Side;
use added::AddedInstances;

pub struct Scripts {
    pub modules: Rc<Modules>,
    pub resources: Rc<Resources>,
    pub instances: Rc<ScriptInstances>,
    added: Rc<AddedInstances>,
}

impl Scripts {
    pub fn new(
        kernel: &Rc<Kernel>,
        side: &Rc<Side>,
        instances: &Rc<Instances>,
        events: &Rc<Events>,
    ) -> Result<Self> {
        let (modules, added) =
            (Modules::new(kernel, side, events), AddedInstances::new(kernel, instances));
        let resources = Resources::new(kernel, side, instances, events, &modules, &added)?;
        let instances = ScriptInstances::new(kernel, side, instances, &modules, &resources, &added);
        Ok(Self { modules, resources, instances, added })
    }

    /// Carries out the starts and stops that were put off.
    pub fn settle(&self) {
        self.resources.advance();
        self.instances.start_pending();
        self.added.destroy_strays();
    }
}
