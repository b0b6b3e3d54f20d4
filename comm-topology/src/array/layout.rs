//! How the tiles of a decomposition lie in their ranks' memory.

use comm_core::internal::error;
use comm_core::{ErrorKind, Result};

use super::frame::Frame;
use crate::Decomposition;

/// How each rank stores its tile of a [`Decomposition`]: bare or padded, and with its axes in which
/// order.
///
/// A `&Decomposition` converts into the layout of bare, row-major tiles, and a `&Halo` of `comm-halo`
/// into that of its padded arrays.
#[derive(Clone, Debug)]
#[must_use]
pub struct Layout<const D: usize> {
    pub(crate) tiles: Decomposition<D>,
    pub(crate) widths: [(usize, usize); D],
    pub(crate) axes: [usize; D],
}

impl<const D: usize> From<&Decomposition<D>> for Layout<D> {
    fn from(tiles: &Decomposition<D>) -> Self {
        Self { tiles: tiles.clone(), widths: [(0, 0); D], axes: std::array::from_fn(|axis| axis) }
    }
}

impl<const D: usize> Layout<D> {
    /// With `(low, high)` cells of padding along each axis of the global array.
    pub fn padded(self, widths: [(usize, usize); D]) -> Self {
        Self { widths, ..self }
    }

    /// With the global array's axes stored in this order, the slowest first, as `numpy.transpose`
    /// takes them: `[1, 0]` makes columns contiguous.
    pub fn permuted(self, axes: [usize; D]) -> Self {
        Self { axes, ..self }
    }

    /// This rank's array, with its axes in the order of memory.
    pub(crate) fn frame(&self) -> Result<Frame<D>> {
        if !(0..D).all(|axis| self.axes.contains(&axis)) {
            let message = format!("{:?} is not a permutation of {D} axes", self.axes);
            return Err(error(ErrorKind::InvalidArgument, message));
        }
        let tile = self.tiles.tile();
        Frame::around(&self.axes.map(|it| tile[it].clone()), self.axes.map(|it| self.widths[it]))
    }
}
