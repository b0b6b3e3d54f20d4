//! Counts heap allocations, to show that running a plan makes none.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::hint::black_box;

thread_local! {
    static COUNT: Cell<usize> = const { Cell::new(0) };
}

/// The system allocator, counting each thread's allocations. Install with `#[global_allocator]`.
#[derive(Debug, Default, Clone, Copy)]
pub struct CountingAllocator;

// SAFETY: every request goes unchanged to `System`, and the counter itself never allocates.
// The provided `realloc` calls `alloc`, so it is counted too.
unsafe impl GlobalAlloc for CountingAllocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        COUNT.set(COUNT.get() + 1);
        // SAFETY: the caller upholds the same contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        COUNT.set(COUNT.get() + 1);
        // SAFETY: the caller upholds the same contract.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: `pointer` came from `System`, with this layout.
        unsafe { System.dealloc(pointer, layout) }
    }
}

/// How many times `work` allocates or reallocates on this thread.
///
/// # Panics
///
/// If [`CountingAllocator`] is not the global allocator, since the answer would always be 0.
#[track_caller]
pub fn allocations(work: impl FnOnce()) -> usize {
    let before_probe = COUNT.get();
    drop(black_box(Box::new(0_u8)));
    let before = COUNT.get();
    assert!(before > before_probe, "CountingAllocator is not this binary's #[global_allocator]");
    work();
    COUNT.get() - before
}
