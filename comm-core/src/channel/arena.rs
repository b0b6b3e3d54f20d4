//! The node's shared memory: one window for the life of MPI, of which each rank hands out its own
//! segment.

use std::cell::{Cell, Ref, RefCell};
use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;

use super::protocol::{close, is_closed};
use super::shared::Block;
use crate::error::{ErrorKind, Result, error};
use crate::sys::comm::Comm;
use crate::sys::window::Window;

/// A rank's share. Only the pages that channels have used take up memory.
const SEGMENT: usize = 32 << 20;
const SMALLEST_SEGMENT: usize = 64 << 10;

/// Two cache lines, which processors fetch together.
pub(super) const ALIGN: usize = 128;

pub(crate) struct Arena {
    window: Cell<Option<Window>>,
    /// The aligned part of each rank's segment.
    segments: Vec<*mut [u8]>,
    node_rank: usize,
    free: RefCell<FreeList>,
    /// Our block and the peer's for each open end, by the offset of ours.
    open: RefCell<BTreeMap<usize, [Block; 2]>>,
    /// Borrowed while a slot is, since a user's closure could finalise MPI meanwhile.
    lent: RefCell<()>,
    /// Blocks that we have closed and the peer may not have.
    retired: RefCell<Vec<Block>>,
}

impl Arena {
    /// Collective, on new communicators. No rank gets an arena unless all want one and can have it.
    pub(crate) fn create(all: &Comm, node: &Comm, wanted: bool) -> Result<Option<Self>> {
        // SAFETY: only this function is using the communicator, and all ranks take one path in it.
        let least =
            |value: usize| unsafe { all.all_gather_value(value) }.map(|v| v.into_iter().min());
        let bytes = least(if wanted { affordable(node.size) } else { 0 })?.unwrap_or(0);
        if bytes < SMALLEST_SEGMENT {
            return Ok(None);
        }
        let arena = (node.size > 1).then(|| Self::map(node, bytes)).transpose();
        // Where only some ranks got a window, freeing it would wait for the others; it stays.
        let everywhere = least(arena.is_ok().into())? == Some(1);
        Ok(arena.ok().flatten().filter(|_| everywhere))
    }

    fn map(node: &Comm, bytes: usize) -> Result<Self> {
        let window = Window::allocate(node, bytes)?;
        let aligned = |segment: *mut [u8]| {
            // Open MPI 4 aligns to 8 bytes. Mappings start on a page, so all ranks skip alike.
            let skip = segment.addr().wrapping_neg() % ALIGN;
            let len = segment.len().min(bytes).saturating_sub(skip) / ALIGN * ALIGN;
            std::ptr::slice_from_raw_parts_mut(segment.cast::<u8>().wrapping_add(skip), len)
        };
        let segments = (0..node.size).map(|rank| window.segment(rank).map(aligned));
        let segments: Vec<_> = segments.collect::<Result<_>>()?;
        Ok(Self {
            window: Cell::new(Some(window)),
            free: RefCell::new(FreeList::new(segments[node.rank].len())),
            segments,
            node_rank: node.rank,
            open: RefCell::default(),
            lent: RefCell::default(),
            retired: RefCell::default(),
        })
    }

    /// A block of our segment for messages of `capacity` bytes, if there is room.
    pub(super) fn allocate(&self, capacity: usize) -> Option<Block> {
        if capacity > SEGMENT {
            return None;
        }
        let offset = self.free.borrow_mut().take(Block::size(capacity))?;
        let block = self.block(self.node_rank, offset, capacity);
        block.clear();
        Some(block)
    }

    /// The block that a rank of the node allocated.
    pub(super) fn block(&self, node_rank: usize, offset: usize, capacity: usize) -> Block {
        let segment = self.segments[node_rank];
        assert!(offset.is_multiple_of(ALIGN) && offset + Block::size(capacity) <= segment.len());
        // SAFETY: the block is aligned and within the window, and channels stop using their blocks
        // when MPI ends, which is when the window is freed.
        unsafe { Block::new(segment.cast::<u8>().add(offset), offset, capacity) }
    }

    /// Takes back a block of ours that no peer uses.
    pub(super) fn release(&self, block: &Block) {
        self.free.borrow_mut().give(block.offset..block.offset + Block::size(block.capacity));
    }

    pub(super) fn open(&self, ours: Block, theirs: Block) {
        self.open.borrow_mut().insert(ours.offset, [ours, theirs]);
    }

    /// Closes an end, unless `close_all` has: the window may be gone by then. Its block is taken
    /// back once the peer has closed too.
    pub(super) fn close(&self, ours: &Block) {
        if let Some([ours, theirs]) = self.open.borrow_mut().remove(&ours.offset) {
            close(&theirs);
            self.retired.borrow_mut().push(ours);
        }
    }

    pub(crate) fn close_all(&self) {
        self.open.take().values().for_each(|[_, theirs]| close(theirs));
    }

    /// Keeps the window from being freed.
    #[inline]
    pub(super) fn lend(&self) -> Ref<'_, ()> {
        self.lent.borrow()
    }

    pub(super) fn reap(&self) {
        let mut retired = self.retired.borrow_mut();
        retired.extract_if(.., |block| is_closed(block)).for_each(|block| self.release(&block));
    }

    /// Collective over the node.
    ///
    /// # Safety
    /// It follows `close_all`, and no channel may send or receive afterwards.
    pub(crate) unsafe fn free(&self) -> Result<()> {
        if self.lent.try_borrow_mut().is_err() {
            return Err(error(ErrorKind::Finalized, "MPI was finalised within an exchange"));
        }
        // SAFETY: the blocks are the only users of the window.
        self.window.take().map_or(Ok(()), |window| unsafe { window.free() })
    }
}

impl fmt::Debug for Arena {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Arena({} ranks)", self.segments.len())
    }
}

/// The segment that leaves half of the node's free shared memory to others. Asking for more than
/// there is can hang Open MPI, and gives MPICH a window that kills whoever touches it.
fn affordable(ranks: usize) -> usize {
    let free = rustix::fs::statvfs("/dev/shm").map(|fs| fs.f_bavail.saturating_mul(fs.f_frsize));
    free.map_or(SEGMENT, |free| SEGMENT.min(free as usize / 2 / ranks))
}

/// The unused ranges of a segment, as a map from start to end. No two touch.
#[derive(Debug, PartialEq)]
struct FreeList(BTreeMap<usize, usize>);

impl FreeList {
    fn new(len: usize) -> Self {
        Self(BTreeMap::from([(0, len)]))
    }

    /// The lowest fit, so that pages already in memory are used again.
    fn take(&mut self, len: usize) -> Option<usize> {
        let (&start, &end) = self.0.iter().find(|&(start, end)| end - start >= len)?;
        self.0.remove(&start);
        if start + len < end {
            self.0.insert(start + len, end);
        }
        Some(start)
    }

    fn give(&mut self, range: Range<usize>) {
        let end = self.0.remove(&range.end).unwrap_or(range.end);
        let before =
            self.0.range(..range.start).next_back().filter(|(_, end)| **end == range.start);
        self.0.insert(before.map_or(range.start, |(&start, _)| start), end);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn freed_ranges_join_in_any_order() {
        for order in [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]] {
            let mut free = FreeList::new(30);
            assert_eq!([10, 10, 11, 10].map(|n| free.take(n)), [Some(0), Some(10), None, Some(20)]);
            assert_eq!(free.take(1), None);
            order.into_iter().for_each(|i| free.give(10 * i..10 * i + 10));
            assert_eq!(free, FreeList::new(30));
        }
    }
}
