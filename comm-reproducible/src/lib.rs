#![doc = include_str!("../README.md")]

mod batch;
mod engine;
mod exact;
mod index_map;
mod memory;
mod number;
mod piece;
mod round;
pub mod serial;
mod simd;
mod terms;
mod tree;

pub use comm_collectives::op::Sum;
pub use comm_core::{Communicator, Element, Error, ErrorKind, Result, run};
pub use num_complex::Complex;

pub use batch::{Batch, Pending, Reduction, ToRoot};
#[cfg(feature = "rayon")]
pub use engine::Threads;
pub use exact::{Accumulator, ExactSum};
pub use index_map::{GlobalIndex, IndexMap};
pub use number::{Float, Summand};
pub use terms::{Rows, Terms, map, zip};
pub use tree::TreeReduce;

/// For this workspace's tests and benchmarks. Not part of the stable API.
#[doc(hidden)]
pub mod internal {
    pub use crate::simd::Backend;
}
