//! Changes to leaderboards, from the script's call until they are committed or refused.

use outrigger_store_core::{BoardChange, Refund};

use super::requests::{Requests, size_of_letter};
use crate::Result;
use crate::kernel::{Charge, Kernel};
use crate::outside::Caller;

pub struct HeldScore {
    pub change: BoardChange,
    pub caller: Caller,
    pub refund: Option<Refund>,
    _charge: Charge,
}

impl HeldScore {
    /// Parks the calling thread.
    pub fn new(
        kernel: &Kernel,
        requests: &Requests,
        change: BoardChange,
        refund: Option<Refund>,
    ) -> Result<Self> {
        let _charge = kernel.memory.charge_briefly(change.size() + size_of_letter(&refund))?;
        Ok(Self { change, caller: requests.park()?, refund, _charge })
    }
}
