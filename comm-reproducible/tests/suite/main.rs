//! The crate through its public API, mostly on real ranks.

mod allocation;
mod batches;
mod data;
mod exact;
mod example;
mod index_map;
mod pinned;
#[cfg(feature = "rayon")]
mod threads;
mod tree;
