//! The node's shared memory: one window for the life of MPI, of which each rank hands out its own
//! segment.

use std::cell::{Cell, Ref, RefCell};
use std::collections::{BTreeMap, VecDeque};
use std::fmt;

use super::free_list::FreeList;
use super::protocol::{close, is_closed};
use super::shared::Block;
use crate::error::{ErrorKind, Result, error};
use crate::settings::Settings;
use crate::sys::comm::Comm;
use crate::sys::window::Window;

/// The default bounds on a rank's share and on a node's total. Mostly only the pages that channels
/// have used take up memory, but MPICH over libfabric pins the whole window.
const SEGMENT: usize = 32 << 20;
const WINDOW: usize = 512 << 20;
const SMALLEST_SEGMENT: usize = 64 << 10;
/// A message's length must fit the half word of its stamp.
const LONGEST_MESSAGE: usize = 1 << 30;

/// How many retired blocks one look finds still in use before it gives up, so that many of them do
/// not slow the building of a plan.
const PATIENCE: usize = 64;

/// Two cache lines, which processors fetch together.
pub(super) const ALIGN: usize = 128;

pub(super) struct Arena {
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
    retired: RefCell<VecDeque<Block>>,
}

/// A node's part, in a network that uses shared memory.
pub(super) struct NodeMemory {
    /// A rank that has its node to itself needs none.
    pub(super) arena: Option<Arena>,
}

impl Arena {
    /// Collective, on new communicators, with the same `bytes` for each segment. No rank gets shared
    /// memory unless all can have it.
    pub(super) fn create(all: &Comm, node: &Comm, bytes: usize) -> Result<Option<NodeMemory>> {
        if bytes < SMALLEST_SEGMENT {
            return Ok(None);
        }
        let arena = (node.size > 1).then(|| Self::map(node, bytes)).transpose();
        let mut failures = [arena.is_err().into()];
        // SAFETY: only this function is using the communicator, and all ranks take one path in it.
        unsafe { all.sum_in_place(&mut failures) }?;
        // Where only some ranks got a window, freeing it would wait for the others; it stays.
        Ok(arena.ok().filter(|_| failures == [0]).map(|arena| NodeMemory { arena }))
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
        if capacity > LONGEST_MESSAGE {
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
            self.retired.borrow_mut().push_back(ours);
        }
    }

    pub(super) fn close_all(&self) {
        self.open.take().values().for_each(|[_, theirs]| close(theirs));
    }

    /// Keeps the window from being freed.
    #[inline]
    pub(super) fn lend(&self) -> Ref<'_, ()> {
        self.lent.borrow()
    }

    /// Takes back blocks that both ends have closed.
    pub(super) fn reap(&self) {
        let mut retired = self.retired.borrow_mut();
        let mut patience = PATIENCE.min(retired.len());
        while patience > 0
            && let Some(block) = retired.pop_front()
        {
            if is_closed(&block) {
                self.release(&block);
            } else {
                retired.push_back(block);
                patience -= 1;
            }
        }
    }

    /// Collective over the node.
    ///
    /// # Safety
    /// It follows `close_all`, and no channel may send or receive afterwards.
    pub(super) unsafe fn free(&self) -> Result<()> {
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

/// The segment that each of a node's `ranks` should have. It leaves half of the node's free shared
/// memory to others: asking for more than there is can hang Open MPI, and gives MPICH a window that
/// kills whoever touches it.
pub(super) fn affordable(settings: Settings, ranks: usize) -> usize {
    let wanted = match settings.node_window {
        _ if !settings.shared_memory => 0,
        Some(window) => window / ranks,
        None => SEGMENT.min(WINDOW / ranks),
    };
    let free = rustix::fs::statvfs("/dev/shm").map(|fs| fs.f_bavail.saturating_mul(fs.f_frsize));
    free.map_or(wanted, |free| wanted.min(free as usize / 2 / ranks))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_node_stays_within_its_window() {
        for ranks in [1, 3, 48, 128, 1000] {
            let default = Settings { shared_memory: true, ..Settings::default() };
            assert!(affordable(default, ranks) * ranks <= 512 << 20);
            let chosen = Settings { node_window: Some(3 << 20), ..default };
            assert_eq!(affordable(chosen, ranks), (3 << 20) / ranks);
        }
    }
}
