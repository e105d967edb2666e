//! What a joiner is sent, kept encoded in pages of neighbouring ids.
//!
//! A delta marks the pages that it touches, so a join pays only for what has changed since the last.
//! A large world's first join can be prepared over several ticks.

use std::sync::atomic::Ordering;

use crate::columns::Packer;
use crate::{Audience, InstanceId, Parcel, Tree};

const PAGE_IDS: u64 = 32;
/// About 8 ms of encoding.
const PAGES_PER_TICK: usize = 512;
/// Two parcels that are under this fit in a frame.
const JOINED_BYTES: usize = 512 << 10;
/// Joining parcels copies them, so no more than this is joined.
const MOST_JOINED_BYTES: usize = 8 << 20;
/// After this many deltas with no join, the pages' memory is given back.
const KEPT_DELTAS: u32 = 600;

fn ids_of(page: u64) -> impl Iterator<Item = InstanceId> {
    (page * PAGE_IDS..(page + 1) * PAGE_IDS).map(InstanceId)
}

impl Parcel {
    /// Joins the parcels that are for everyone into a few large ones. A crowd of joiners then shares
    /// those as frames, where each would copy the small ones into frames of their own.
    pub fn consolidate(parcels: Vec<Self>) -> Vec<Self> {
        let (mut joined, mut done, mut copied) = (Vec::new(), Vec::new(), 0);
        let seal = |bytes: Vec<u8>| Self { audience: Audience::EVERYONE, bytes: bytes.into() };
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
}

impl Tree {
    /// Everything that `joiners` may see, and nobody else may be sent it. Call it right after
    /// [`Tree::take_delta`].
    pub fn snapshot(&mut self, joiners: &Audience) -> Vec<Parcel> {
        if joiners.is_nobody() {
            return Vec::new();
        }
        self.encode_pages(usize::MAX);
        let parcels = self.pages.all.values().flatten().flatten();
        parcels.filter(|parcel| !parcel.audience.and(joiners).is_nobody()).cloned().collect()
    }

    /// Does a tick's share of the next snapshot's work. Call it right after [`Tree::take_delta`].
    pub fn prepare_snapshot(&mut self) {
        self.encode_pages(PAGES_PER_TICK);
    }

    /// Whether one could be taken now without holding up a tick.
    pub fn is_snapshot_cheap(&self) -> bool {
        self.pages.all.values().filter(|page| page.is_none()).nth(PAGES_PER_TICK).is_none()
    }

    /// The bytes of snapshots that are still on their way, and that no new joiner could share.
    pub fn outdated_snapshot_bytes(&self) -> usize {
        self.pages.live_bytes.load(Ordering::Relaxed) - self.pages.kept_bytes
    }

    /// Hears which instances a delta has told anybody about.
    pub(crate) fn outdate_pages(&mut self, touched: impl Iterator<Item = InstanceId>) {
        for id in touched {
            let page = id.0 / PAGE_IDS;
            let is_shown = |id| !self.shown_to(id).is_nobody();
            let old = match is_shown(id) || ids_of(page).any(is_shown) {
                true => self.pages.all.insert(page, None),
                false => self.pages.all.remove(&page),
            };
            self.pages.kept_bytes -=
                old.iter().flatten().flatten().map(|it| it.bytes.len()).sum::<usize>();
        }
        self.pages.unused_for = self.pages.unused_for.saturating_add(1);
        if self.pages.unused_for == KEPT_DELTAS {
            self.pages.all.values_mut().for_each(|page| *page = None);
            self.pages.kept_bytes = 0;
        }
    }

    fn encode_pages(&mut self, most: usize) {
        let mut all = std::mem::take(&mut self.pages.all);
        for (&page, parcels) in all.iter_mut().filter(|(_, parcels)| parcels.is_none()).take(most) {
            let mut packer = Packer::default();
            for (id, node) in ids_of(page).filter_map(|id| Some((id, self.get(id)?))) {
                self.pack_instance(&mut packer, &node.shown_to, id, node);
            }
            *parcels = Some(packer.finish().into_iter().map(|it| self.pages.count(it)).collect());
        }
        (self.pages.all, self.pages.unused_for) = (all, 0);
    }
}
