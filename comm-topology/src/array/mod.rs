//! A rank's arrays: their layout in memory, their regions, and the types that may hold them.

pub(crate) mod cursor;
pub(crate) mod extent;
pub(crate) mod fields;
pub(crate) mod frame;
pub(crate) mod layout;
pub(crate) mod lineage;
pub(crate) mod list;
#[cfg(feature = "ndarray")]
mod ndarray;
pub(crate) mod owned;
pub(crate) mod region;
mod related;
pub(crate) mod row;
pub(crate) mod rows;
pub(crate) mod strided;
