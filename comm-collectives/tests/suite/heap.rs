//! An allocator that measures how much the heap holds.

use std::alloc::{GlobalAlloc, Layout};
use std::cell::Cell;

use comm_core::testing::CountingAllocator;

thread_local! {
    /// The bytes that this thread holds, and the most that it has held.
    pub(crate) static HELD: Cell<[isize; 2]> = const { Cell::new([0; 2]) };
}

/// `CountingAllocator`, which also keeps `HELD`.
pub(crate) struct MeasuringAllocator;

fn hold(bytes: isize) {
    let [now, most] = HELD.get();
    HELD.set([now.wrapping_add(bytes), most.max(now.wrapping_add(bytes))]);
}

// SAFETY: every request goes unchanged to another allocator.
unsafe impl GlobalAlloc for MeasuringAllocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        hold(layout.size() as isize);
        // SAFETY: the caller upholds the same contract.
        unsafe { CountingAllocator.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        hold(layout.size() as isize);
        // SAFETY: as above.
        unsafe { CountingAllocator.alloc_zeroed(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        hold(-(layout.size() as isize));
        // SAFETY: as above.
        unsafe { CountingAllocator.dealloc(pointer, layout) }
    }
}
