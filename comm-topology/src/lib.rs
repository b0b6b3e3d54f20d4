#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod compass;
mod factorise;
mod failure;
mod grid;
mod tiling;

pub use compass::Compass;
pub use failure::{Error, ErrorKind, Result};
pub use grid::{Grid, Neighbour, Shift, Wrap};
pub use tiling::{Split, Tiling};
