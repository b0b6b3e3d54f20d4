//! A rank's arrays: their layout in memory, their regions, and the types that may hold them.

pub(crate) mod fields;
pub(crate) mod frame;
pub(crate) mod layout;
#[cfg(feature = "ndarray")]
mod ndarray;
pub(crate) mod region;
