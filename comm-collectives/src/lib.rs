#![doc = include_str!("../README.md")]

mod all_to_all;
mod broadcast;
mod carried;
mod collectives;
pub mod device;
mod gather;
mod in_order;
pub mod op;
mod plan;
mod ragged;
mod reduce;
mod scatter;
#[cfg(feature = "serde")]
mod serialized;
mod transfer;

pub use collectives::Collectives;
pub use comm_core::{
    Communicator, Complex, Data, Element, Error, ErrorKind, Result, bytemuck, mpi, run,
};
pub use plan::{AllReduce, Order, Pending};
pub use ragged::Ragged;
