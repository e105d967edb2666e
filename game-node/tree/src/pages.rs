//! The encoded pages of the snapshot, and a count of the memory that they hold.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::Bytes;
use rustc_hash::FxHashMap;

use crate::Parcel;

#[derive(Debug)]
pub(crate) struct Pages {
    /// Each page that has an instance that anybody may see. `None` until it is encoded.
    pub all: FxHashMap<u64, Option<Vec<Parcel>>>,
    pub unused_for: u32,
    /// The bytes in `all`.
    pub kept_bytes: usize,
    /// Those, and the bytes of dropped pages that joiners have yet to be sent.
    pub live_bytes: Arc<AtomicUsize>,
}

/// A parcel's bytes, counted for as long as anybody holds them.
struct Counted(Bytes, Arc<AtomicUsize>);

impl AsRef<[u8]> for Counted {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.1.fetch_sub(self.0.len(), Ordering::Relaxed);
    }
}

impl Default for Pages {
    fn default() -> Self {
        let all = [(0, None)].into_iter().collect();
        Self { all, unused_for: 0, kept_bytes: 0, live_bytes: Arc::default() }
    }
}

impl Pages {
    pub fn count(&mut self, Parcel { audience, bytes }: Parcel) -> Parcel {
        self.kept_bytes += bytes.len();
        self.live_bytes.fetch_add(bytes.len(), Ordering::Relaxed);
        Parcel { audience, bytes: Bytes::from_owner(Counted(bytes, self.live_bytes.clone())) }
    }
}
