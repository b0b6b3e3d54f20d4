//! Where a rank's padded array lies in the globally padded array, and how it is laid out in memory.

use std::array::from_fn;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Range;

use comm_core::internal::error;
use comm_core::{ErrorKind, Result};

pub use super::extent::Extent;
use super::lineage::Lineage;
use crate::{Decomposition, Layout, Region};

/// Keeps every offset and global index, and every difference of two, within an `isize`.
pub const LIMIT: usize = isize::MAX as usize;

/// A row-major array that covers a box of global indices.
#[derive(Clone, Copy, Debug)]
pub struct Frame<const D: usize> {
    /// The global index of the first cell.
    pub origin: [isize; D],
    pub shape: [usize; D],
    pub strides: [usize; D],
    pub len: usize,
    /// Without corners, the axes that have ghosts: a stencil may step along only one of them.
    pub star: [bool; D],
    /// The padding before and after the tile.
    pub widths: [(usize, usize); D],
    /// Which axis of the global array each of these is.
    pub axes: [usize; D],
    /// The global array's shape.
    pub global: [usize; D],
    pub lineage: Lineage<D>,
    /// For a tile of a decomposition, a digest of its [`Layout`] and the rank.
    pub key: Option<u64>,
}

/// Regions and rows are equal if they are the same cells of the same box, in whichever decomposition.
impl<const D: usize> PartialEq for Frame<D> {
    fn eq(&self, other: &Self) -> bool {
        (self.origin, self.shape, self.star) == (other.origin, other.shape, other.star)
    }
}

impl<const D: usize> Eq for Frame<D> {}

impl<const D: usize> Hash for Frame<D> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.origin, self.shape, self.star).hash(state);
    }
}

impl<const D: usize> Frame<D> {
    /// This rank's tile with `widths[axis]` ghosts before and after it on each axis.
    pub fn of(tiles: &Decomposition<D>, widths: [(usize, usize); D]) -> Result<Self> {
        Layout::from(tiles).padded(widths).frame()
    }

    /// The same for a box that belongs to no decomposition.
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
            widths,
            axes: from_fn(|axis| axis),
            global: from_fn(|axis| tile[axis].end),
            lineage: Lineage::first(0),
            key: None,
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

    /// The offset in memory of the cell with a global `index` that lies in the array.
    #[inline]
    pub(super) fn offset_of(&self, index: [isize; D]) -> usize {
        self.offset(from_fn(|axis| index[axis].wrapping_sub(self.origin[axis]) as usize))
    }

    /// The offset of the global index `first`, if the array holds `shape` cells from there on.
    #[inline(always)]
    pub(super) fn locate(&self, first: [isize; D], shape: [usize; D]) -> Option<usize> {
        for axis in 0..D {
            let position = first[axis].wrapping_sub(self.origin[axis]) as usize;
            if position > self.shape[axis].checked_sub(shape[axis])? {
                return None;
            }
        }
        Some(self.offset_of(first))
    }

    /// [`locate`](Self::locate), or a panic.
    #[inline(always)]
    #[track_caller]
    pub(super) fn reach(&self, first: [isize; D], shape: [usize; D]) -> usize {
        let Some(offset) = self.locate(first, shape) else { outside(self, first, shape) };
        offset
    }

    /// On how many axes a box within the array reaches the ghosts.
    #[inline(always)]
    pub(super) fn axes_left(&self, first: [isize; D], shape: [usize; D]) -> usize {
        let mut count = 0;
        for (axis, (low, high)) in self.widths.into_iter().enumerate() {
            let position = first[axis].wrapping_sub(self.origin[axis]) as usize;
            count +=
                usize::from(position < low || position + shape[axis] + high > self.shape[axis]);
        }
        count
    }

    /// Whether it is row-major and has no padding.
    pub(super) fn is_bare(&self) -> bool {
        self.axes.is_sorted() && self.widths == [(0, 0); D]
    }

    /// What a field must look like to be this array.
    #[inline]
    pub fn extent(&self) -> Extent<'_> {
        Extent { shape: &self.shape, len: self.len, layout: self.key.map(|key| (key, self as _)) }
    }
}

impl<const D: usize> fmt::Display for Frame<D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Axes are listed as in the global array, whatever their order in memory.
        let stored: [usize; D] =
            from_fn(|axis| self.axes.iter().take_while(|&&it| it != axis).count());
        let tile = Region::whole(*self).shrunk(self.widths).ranges();
        let (tile, global) = (stored.map(|k| &tile[k]), stored.map(|k| self.global[k]));
        write!(
            f,
            "the tile {tile:?} of {global:?}, padded by {:?}",
            stored.map(|k| self.widths[k])
        )?;
        if self.axes.is_sorted() {
            Ok(())
        } else {
            write!(f, ", with axes in the order {:?}", self.axes)
        }
    }
}

/// The box of `shape` cells from the global index `first` on.
pub(super) fn ranges<const D: usize>(first: [isize; D], shape: [usize; D]) -> [Range<isize>; D] {
    from_fn(|axis| first[axis]..first[axis].saturating_add_unsigned(shape[axis]))
}

#[cold]
#[track_caller]
fn outside<const D: usize>(array: &Frame<D>, first: [isize; D], shape: [usize; D]) -> ! {
    let (wanted, held) = (ranges(first, shape), ranges(array.origin, array.shape));
    panic!(
        "the cells {wanted:?} reach beyond the ghosts: this rank holds {held:?}, which is {array}"
    )
}
