#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

// Lets the unit tests share the integration tests' oracle.
#[cfg(test)]
extern crate self as comm_halo;

mod boundary;
mod builder;
mod connect;
mod datatypes;
mod description;
mod field;
mod global;
mod halo;
mod join;
mod layouts;
mod local;
mod regions;
mod schedule;
mod wall;

pub use boundary::{Boundary, Side};
pub use builder::{HaloBuilder, Transport};
pub use comm_collectives::{Collectives, op};
pub use comm_core::{
    Communicator, Element, Error, ErrorKind, Result, SumCells, bytemuck, mpi, run,
};
pub use comm_topology::{
    Array, Decomposition, Elements, Field, FieldMut, Fields, FieldsCombine, FieldsMut, Layout,
    List, Redistribution, Region, Row, RowsMut, Split, Strided, Tiling, Wrap,
};
pub use field::HaloField;
pub use halo::{Halo, Pending};
pub use join::Builders;
pub use wall::Signed;
