//! A channel's back end within a node: the protocol, laid out in the arena.

use std::rc::Rc;
use std::sync::atomic::{AtomicU64, Ordering, fence};

use super::arena::{ALIGN, Arena};
use super::protocol::{Closed, End, Flow, Mailbox, SLOTS, Word};

/// The stamp, padded for alignment. It shares a cache line with the first bytes of the message.
const SLOT_HEADER: usize = 16;

/// A mailbox in shared memory: a line for `Read`, a line for `Closed`, and the slots. The peer writes
/// the first often and we poll the second, so the two are kept apart.
#[derive(Clone, Debug)]
pub(super) struct Block {
    start: *mut u8,
    pub(super) offset: usize,
    pub(super) capacity: usize,
}

impl Block {
    pub(super) fn size(capacity: usize) -> usize {
        Self::slot_offset(capacity, SLOTS as usize)
    }

    #[inline]
    fn slot_offset(capacity: usize, slot: usize) -> usize {
        2 * ALIGN + slot * (SLOT_HEADER + capacity).next_multiple_of(ALIGN)
    }

    /// # Safety
    /// `start` must be aligned to `ALIGN`, and valid for `size(capacity)` bytes whenever it is used.
    pub(super) unsafe fn new(start: *mut u8, offset: usize, capacity: usize) -> Self {
        Self { start, offset, capacity }
    }

    /// Makes a block ready to be announced to its peer.
    pub(super) fn clear(&self) {
        let stamps = (0..SLOTS as usize).map(Word::Stamp);
        for word in stamps.chain([Word::Read, Word::Closed]) {
            self.store(word, 0, Ordering::Relaxed);
        }
        // With the fence in `Shared::new`, this orders the zeros around MPI's announcement.
        fence(Ordering::SeqCst);
    }

    #[inline]
    fn word(&self, word: Word) -> &AtomicU64 {
        let offset = match word {
            Word::Read => 0,
            Word::Closed => ALIGN,
            Word::Stamp(slot) => Self::slot_offset(self.capacity, slot),
        };
        // SAFETY: the word is aligned and within the block, and both ends only use it atomically.
        unsafe { AtomicU64::from_ptr(self.start.add(offset).cast()) }
    }

    #[inline]
    fn payload(&self, slot: usize, len: usize) -> *mut [u8] {
        assert!(len <= self.capacity);
        let start = self.start.wrapping_add(Self::slot_offset(self.capacity, slot) + SLOT_HEADER);
        std::ptr::slice_from_raw_parts_mut(start, len)
    }
}

impl Mailbox for Block {
    #[inline]
    fn load(&self, word: Word, order: Ordering) -> u64 {
        self.word(word).load(order)
    }

    #[inline]
    fn store(&self, word: Word, value: u64, order: Ordering) {
        self.word(word).store(value, order);
    }
}

/// Its methods may be called only while MPI is alive, which `Channel` checks.
#[derive(Debug)]
pub(super) struct Shared {
    end: End<Block>,
    arena: Rc<Arena>,
}

impl Shared {
    pub(super) fn new(arena: Rc<Arena>, ours: Block, theirs: Block, flow: Flow) -> Self {
        // Paired ends write each other's slots.
        let flow = if ours.capacity == theirs.capacity { flow } else { Flow::Free };
        fence(Ordering::SeqCst);
        arena.open(ours.clone(), theirs.clone());
        Self { end: End::new(ours, theirs, flow), arena }
    }

    #[inline]
    pub(super) fn try_send(
        &mut self,
        fill: impl FnOnce(&mut [u8]) -> usize,
    ) -> Result<bool, Closed> {
        let _lent = self.arena.lend();
        self.end.try_send(|block, slot| {
            // SAFETY: the protocol gives us the slot alone until we publish it.
            let len = fill(unsafe { &mut *block.payload(slot, block.capacity) });
            assert!(len <= block.capacity);
            len as u32
        })
    }

    #[inline]
    pub(super) fn arrived(&self) -> Result<bool, Closed> {
        Ok(self.end.arrived()?.is_some())
    }

    #[inline]
    pub(super) fn try_receive<R>(
        &mut self,
        read: impl FnOnce(&[u8]) -> R,
    ) -> Result<Option<R>, Closed> {
        let _lent = self.arena.lend();
        // SAFETY: the protocol keeps the peer off the slot until we count it as read.
        self.end
            .try_receive(|block, slot, len| read(unsafe { &*block.payload(slot, len as usize) }))
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.arena.close(&self.end.ours);
    }
}
