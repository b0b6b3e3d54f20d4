#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod cartesian;
mod compass;
mod decomposition;
mod factorise;
mod graph;
mod grid;
mod sparse;
mod tiling;

pub use cartesian::Cartesian;
pub use comm_core::{Communicator, Element, Error, ErrorKind, Result, run};
pub use compass::Compass;
pub use decomposition::Decomposition;
pub use graph::{Graph, NeighbourExchange, RaggedExchange};
pub use grid::{Grid, Neighbour, Shift, Wrap};
pub use sparse::sparse_exchange;
pub use tiling::{Split, Tiling};
