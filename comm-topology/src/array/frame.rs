//! Where a rank's padded array lies in the globally padded array, and how it is laid out in memory.

use std::array::from_fn;
use std::ops::Range;

use comm_core::internal::error;
use comm_core::{ErrorKind, Result};

/// Keeps every offset and global index, and every difference of two, within an `isize`.
pub const LIMIT: usize = isize::MAX as usize;

/// A row-major array that covers a box of global indices.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Frame<const D: usize> {
    /// The global index of the first cell.
    pub origin: [isize; D],
    pub shape: [usize; D],
    pub strides: [usize; D],
    pub len: usize,
    /// Without corners, the axes that have ghosts: a stencil may step along only one of them.
    pub star: [bool; D],
}

impl<const D: usize> Frame<D> {
    /// `tile` with `widths[axis]` ghosts before and after it on each axis.
    pub fn around(tile: &[Range<usize>; D], widths: [(usize, usize); D]) -> Result<Self> {
        let padded =
            |axis: usize, n: usize| n.saturating_add(widths[axis].0).saturating_add(widths[axis].1);
        let shape: [usize; D] = from_fn(|axis| padded(axis, tile[axis].len()));
        let cells = shape.iter().fold(1, |cells: usize, &n| cells.saturating_mul(n.max(1)));
        if cells > LIMIT || (0..D).any(|axis| padded(axis, tile[axis].end) > LIMIT) {
            let message = format!(
                "the tile {tile:?} with widths {widths:?} exceeds the limit of {LIMIT} cells"
            );
            return Err(error(ErrorKind::Limit, message));
        }
        Ok(Self {
            origin: from_fn(|axis| tile[axis].start as isize - widths[axis].0 as isize),
            shape,
            strides: from_fn(|axis| shape[axis + 1..].iter().product()),
            len: shape.iter().product(),
            star: [false; D],
        })
    }

    /// The offset in memory of the cell at `position`, counted from the first cell.
    #[inline]
    pub fn offset(&self, position: [usize; D]) -> usize {
        (0..D - 1).map(|axis| position[axis] * self.strides[axis]).sum::<usize>() + position[D - 1]
    }

    /// The global index of the cell at `position`.
    #[inline]
    pub fn index(&self, position: [usize; D]) -> [isize; D] {
        from_fn(|axis| self.origin[axis] + position[axis] as isize)
    }

    /// What a field must look like to be this array.
    #[inline]
    pub fn extent(&self) -> Extent<'_> {
        Extent { shape: &self.shape, len: self.len }
    }
}

/// The shape and length that a field must have. Users cannot name it, which seals `Field`.
#[derive(Clone, Copy, Debug)]
pub struct Extent<'a> {
    pub shape: &'a [usize],
    pub len: usize,
}

impl Extent<'_> {
    #[inline]
    pub fn check(self, len: usize) -> Result<()> {
        if len == self.len { Ok(()) } else { Err(self.wrong_length(len)) }
    }

    #[cold]
    fn wrong_length(self, len: usize) -> comm_core::Error {
        let Self { shape, len: expected } = self;
        let message = format!(
            "this rank's array of {shape:?}, any ghosts included, has {expected} cells, but the slice has {len}"
        );
        error(ErrorKind::Length, message)
    }
}
