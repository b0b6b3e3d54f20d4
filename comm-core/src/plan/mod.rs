//! What plans are made of: one lifecycle, the checked all-reduce, and chunked streams.

pub(crate) mod all_reduce;
pub(crate) mod call;
pub(crate) mod inquiry;
pub(crate) mod lifecycle;
pub(crate) mod placement;
pub mod schedule;
pub mod stream;
pub(crate) mod verdict;
