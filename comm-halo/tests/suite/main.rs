//! The halo on real ranks.

mod examples;
mod global;
mod known;
mod misuse;
#[cfg(feature = "ndarray")]
mod ndarray;
mod oracle;
mod overlap;
mod planes;
mod regions;
mod window;

use comm_core::testing::CountingAllocator;

#[global_allocator]
static ALLOCATOR: CountingAllocator = CountingAllocator;
