#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

// Lets the unit tests share the integration tests' oracle.
#[cfg(test)]
extern crate self as comm_halo;

mod boundary;
mod builder;
mod copy;
mod datatypes;
mod fields;
mod frame;
mod global;
mod halo;
mod message;
#[cfg(feature = "ndarray")]
mod ndarray;
mod packed;
mod region;
mod schedule;

pub use boundary::{Boundary, Side};
pub use builder::{HaloBuilder, Transport};
pub use comm_collectives::{Collectives, op};
pub use comm_core::{Communicator, Element, Error, ErrorKind, Result, run};
pub use comm_topology::{Decomposition, Split, Tiling, Wrap};
pub use fields::{Elements, Field, FieldMut, Fields, FieldsCombine, FieldsMut};
pub use halo::{Halo, Pending};
pub use region::{Region, Row};
