//! What a joiner is sent, apart from what is streamed, kept encoded in pages of neighbouring ids.
//!
//! A delta marks the pages that it touches, so a join pays only for what has changed since the last.
//! A large world's first join can be prepared over several ticks.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::Bytes;
use outrigger_tree::{Audience, InstanceId, Tree};
use rustc_hash::FxHashMap;

use crate::packer::{Packer, Parcel};
use crate::shown::Shown;
use crate::source::Source;

const PAGE_IDS: u64 = 32;
/// About 8 ms of encoding.
pub const PAGES_PER_TICK: usize = 512;
/// Two parcels that are under this fit in a frame.
const JOINED_BYTES: usize = 512 << 10;
/// Joining parcels copies them, so no more than this is joined.
const MOST_JOINED_BYTES: usize = 8 << 20;
/// After this many deltas with no join, the pages' memory is given back.
const KEPT_DELTAS: u32 = 600;

pub struct Pages {
    /// Each page that has an instance for joiners. `None` until it is encoded.
    all: FxHashMap<u64, Option<Vec<Parcel>>>,
    unused_for: u32,
    /// The bytes in `all`.
    kept_bytes: usize,
    /// Those, and the bytes of dropped pages that joiners have yet to be sent.
    live_bytes: Arc<AtomicUsize>,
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

impl Pages {
    pub fn new() -> Self {
        let all = [(0, None)].into_iter().collect();
        Self { all, unused_for: 0, kept_bytes: 0, live_bytes: Arc::default() }
    }

    /// Everything that any of `joiners` may see. Each parcel is only for its own audience.
    pub fn snapshot(&mut self, tree: &Tree, source: Source, joiners: &Audience) -> Vec<Parcel> {
        self.encode(tree, source, usize::MAX);
        let parcels = self.all.values().flatten().flatten();
        let parcels = parcels.filter(|parcel| !parcel.audience.and(joiners).is_nobody()).cloned();
        match joiners.members() {
            Some([_]) => parcels.collect(),
            _ => consolidate(parcels),
        }
    }

    /// Whether a snapshot could be taken now without holding up a tick.
    pub fn is_cheap(&self) -> bool {
        self.all.values().filter(|page| page.is_none()).nth(PAGES_PER_TICK).is_none()
    }

    /// The bytes of snapshots that are still on their way, and that no new joiner could share.
    pub fn outdated_bytes(&self) -> usize {
        self.live_bytes.load(Ordering::Relaxed) - self.kept_bytes
    }

    /// Hears which instances a delta has told anybody about.
    pub fn outdate(&mut self, shown: &Shown, touched: impl Iterator<Item = InstanceId>) {
        for id in touched {
            let page = id.0 / PAGE_IDS;
            let is_paged = |id| shown.get(id).is_some_and(|it| !it.is_streamed);
            let old = match is_paged(id) || ids_of(page).any(is_paged) {
                true => self.all.insert(page, None),
                false => self.all.remove(&page),
            };
            self.kept_bytes -=
                old.iter().flatten().flatten().map(|it| it.bytes.len()).sum::<usize>();
        }
        self.unused_for = self.unused_for.saturating_add(1);
        if self.unused_for == KEPT_DELTAS {
            self.all.values_mut().for_each(|page| *page = None);
            self.kept_bytes = 0;
        }
    }

    /// Call it right after a delta.
    pub fn encode(&mut self, tree: &Tree, source: Source, most: usize) {
        for (&page, parcels) in
            self.all.iter_mut().filter(|(_, parcels)| parcels.is_none()).take(most)
        {
            let mut packer = Packer::new(source.grid);
            for id in ids_of(page) {
                if let Some((showing, node)) =
                    source.shown.get(id).filter(|it| !it.is_streamed).zip(tree.get(id))
                {
                    source.pack(&mut packer, &showing.audience, id, node);
                }
            }
            let count = |Parcel { audience, bytes }| {
                self.kept_bytes += bytes.len();
                self.live_bytes.fetch_add(bytes.len(), Ordering::Relaxed);
                Parcel {
                    audience,
                    bytes: Bytes::from_owner(Counted(bytes, self.live_bytes.clone())),
                }
            };
            *parcels = Some(packer.finish().into_iter().map(count).collect());
        }
        self.unused_for = 0;
    }
}

fn ids_of(page: u64) -> impl Iterator<Item = InstanceId> {
    (page * PAGE_IDS..(page + 1) * PAGE_IDS).map(InstanceId)
}

/// Joins the parcels that are for everyone into a few large ones. A crowd of joiners then shares
/// those as frames, where each would copy the small ones into frames of their own.
fn consolidate(parcels: impl Iterator<Item = Parcel>) -> Vec<Parcel> {
    let (mut joined, mut done, mut copied) = (Vec::new(), Vec::new(), 0);
    let seal = |bytes: Vec<u8>| Parcel { audience: Audience::EVERYONE, bytes: bytes.into() };
    for parcel in parcels {
        let is_small = parcel.bytes.len() < JOINED_BYTES;
        if parcel.audience != Audience::EVERYONE || !is_small || copied > MOST_JOINED_BYTES {
            done.push(parcel);
            continue;
        }
        copied += parcel.bytes.len();
        joined.extend_from_slice(&parcel.bytes);
        if joined.len() >= JOINED_BYTES {
            done.push(seal(std::mem::take(&mut joined)));
        }
    }
    done.extend((!joined.is_empty()).then(|| seal(joined)));
    done
}
