//! Changes to leaderboards, from the script's call until they are committed or refused.

use outrigger_store_core::BoardChange;

use super::requests::Requests;
use crate::Result;
use crate::kernel::{Charge, Kernel};
use crate::outside::Caller;

pub struct HeldScore {
    pub change: BoardChange,
    pub caller: Caller,
    _charge: Charge,
}

impl HeldScore {
    /// Parks the calling thread.
    pub fn new(kernel: &Kernel, requests: &Requests, change: BoardChange) -> Result<Self> {
        let _charge = kernel.memory.charge_briefly(change.size())?;
        Ok(Self { change, caller: requests.park()?, _charge })
    }
}
