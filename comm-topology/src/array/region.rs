//! Boxes and rows of a padded array, addressed by global index, so that users do no offset arithmetic.

use std::array::from_fn;
use std::ops::Range;

use super::frame::Frame;

/// A box of cells in a rank's padded array: a halo's `owned` cells, its `core`, a piece of its
/// `rim`, or the whole `padded` array.
///
/// Cells go by their global index. Ghosts continue the numbering without wrapping, so those before the
/// array's first cell are negative. A region borrows nothing and serves every field of its plan.
///
/// ```
/// use comm_topology::Region;
///
/// /// Writes the five-point Laplacian of `u` to `v`. The inner loop vectorises.
/// fn laplacian(region: Region<2>, u: &[f64], v: &mut [f64]) {
///     for row in region.rows() {
///         let [here, north, south, west, east] =
///             row.stencil(u, [[0, 0], [-1, 0], [1, 0], [0, -1], [0, 1]]);
///         let out = row.of_mut(v);
///         for i in 0..row.len() {
///             out[i] = north[i] + south[i] + west[i] + east[i] - 4.0 * here[i];
///         }
///     }
/// }
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Region<const D: usize> {
    frame: Frame<D>,
    /// The position of the first cell in the frame.
    start: [usize; D],
    shape: [usize; D],
}

impl<const D: usize> Region<D> {
    #[doc(hidden)]
    pub fn whole(frame: Frame<D>) -> Self {
        Self { frame, start: [0; D], shape: frame.shape }
    }

    /// The number of cells along each axis.
    pub fn shape(&self) -> [usize; D] {
        self.shape
    }

    /// The number of cells.
    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    /// Whether there are no cells.
    pub fn is_empty(&self) -> bool {
        self.shape.contains(&0)
    }

    /// The global indices along each axis.
    pub fn ranges(&self) -> [Range<isize>; D] {
        let first = self.frame.index(self.start);
        from_fn(|axis| first[axis]..first[axis] + self.shape[axis] as isize)
    }

    /// The cells whose global indices lie in `ranges`. There may be none.
    #[must_use]
    pub fn within(mut self, ranges: [Range<isize>; D]) -> Self {
        for (axis, (mine, wanted)) in self.ranges().into_iter().zip(ranges).enumerate() {
            let start = wanted.start.clamp(mine.start, mine.end);
            self.start[axis] += start.abs_diff(mine.start);
            self.shape[axis] = wanted.end.clamp(start, mine.end).abs_diff(start);
        }
        self
    }

    /// Where in a padded array the cell with this global `index` is, if it belongs to the region.
    pub fn offset(&self, index: [isize; D]) -> Option<usize> {
        let inside = self.ranges().iter().zip(&index).all(|(range, index)| range.contains(index));
        let position = from_fn(|axis| index[axis].abs_diff(self.frame.origin[axis]));
        inside.then(|| self.frame.offset(position))
    }

    /// Each cell's global index and its offset in a padded array, in memory order.
    pub fn cells(&self) -> impl Iterator<Item = ([isize; D], usize)> + Clone + use<D> {
        self.rows().flat_map(|row| (0..row.len).map(move |i| (row.index(i), row.offset + i)))
    }

    /// The runs of cells along the last axis, in memory order. An empty region has none.
    #[inline]
    pub fn rows(&self) -> impl ExactSizeIterator<Item = Row<D>> + Clone + use<D> {
        let Self { frame, start, shape } = *self;
        let count = if self.is_empty() { 0 } else { shape[..D - 1].iter().product() };
        let mut position = start;
        (0..count).map(move |_| {
            let row = Row { frame, position, offset: frame.offset(position), len: shape[D - 1] };
            for axis in (0..D - 1).rev() {
                position[axis] += 1;
                if position[axis] < start[axis] + shape[axis] {
                    break;
                }
                position[axis] = start[axis];
            }
            row
        })
    }

    /// The rows of `array` as disjoint mutable slices.
    #[track_caller]
    #[doc(hidden)]
    pub fn slices_mut<'a, T>(
        &self,
        mut array: &'a mut [T],
    ) -> impl ExactSizeIterator<Item = &'a mut [T]> + use<'a, T, D> {
        check_length(array.len(), self.frame.len);
        let mut passed = 0;
        self.rows().map(move |row| {
            let rest = &mut std::mem::take(&mut array)[row.offset - passed..];
            let (cells, rest) = rest.split_at_mut(row.len);
            (array, passed) = (rest, row.offset + row.len);
            cells
        })
    }

    /// The rows of `array` as slices.
    #[track_caller]
    #[doc(hidden)]
    pub fn slices<'a, T>(
        &self,
        array: &'a [T],
    ) -> impl ExactSizeIterator<Item = &'a [T]> + Clone + use<'a, T, D> {
        check_length(array.len(), self.frame.len);
        self.rows().map(|row| &array[row.offset..][..row.len])
    }

    /// What is left after taking `widths[axis]` cells off the two ends of each axis.
    #[doc(hidden)]
    pub fn shrunk(mut self, widths: [(usize, usize); D]) -> Self {
        for (axis, (low, high)) in widths.into_iter().enumerate() {
            let low = low.min(self.shape[axis]);
            self.start[axis] += low;
            self.shape[axis] = (self.shape[axis] - low).saturating_sub(high);
        }
        self
    }

    /// Disjoint, non-empty boxes that cover all but `inner`. The first ones have the longest rows.
    #[doc(hidden)]
    pub fn around(self, inner: Self) -> impl Iterator<Item = Self> + Clone {
        let slabs = move |axis: usize| {
            let mut low = self;
            low.start[..axis].copy_from_slice(&inner.start[..axis]);
            low.shape[..axis].copy_from_slice(&inner.shape[..axis]);
            let mut high = low;
            low.shape[axis] = inner.start[axis] - self.start[axis];
            high.start[axis] = inner.start[axis] + inner.shape[axis];
            high.shape[axis] -= low.shape[axis] + inner.shape[axis];
            [low, high]
        };
        (0..D).flat_map(slabs).filter(|slab| !slab.is_empty())
    }
}

/// A run of cells along the last axis of a [`Region`].
///
/// The methods that take an array panic unless it has the padded length.
/// Their slices all have [`len`](Self::len) cells, so a loop over `0..row.len()` needs no bounds checks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Row<const D: usize> {
    frame: Frame<D>,
    position: [usize; D],
    offset: usize,
    len: usize,
}

impl<const D: usize> Row<D> {
    /// The number of cells, at least one.
    #[expect(clippy::len_without_is_empty, reason = "a row is never empty")]
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    /// The global index of the row's `i`-th cell.
    #[inline]
    pub fn index(&self, i: usize) -> [isize; D] {
        let mut index = self.frame.index(self.position);
        index[D - 1] += i as isize;
        index
    }

    #[doc(hidden)]
    pub fn range(&self) -> Range<usize> {
        self.offset..self.offset + self.len
    }

    /// This row's cells in `array`.
    #[inline]
    #[track_caller]
    pub fn of<'a, T>(&self, array: &'a [T]) -> &'a [T] {
        check_length(array.len(), self.frame.len);
        &array[self.offset..][..self.len]
    }

    /// This row's cells in `array`, for writing.
    #[inline]
    #[track_caller]
    pub fn of_mut<'a, T>(&self, array: &'a mut [T]) -> &'a mut [T] {
        check_length(array.len(), self.frame.len);
        &mut array[self.offset..][..self.len]
    }

    /// For each of `shifts`, the cells of `array` that lie that far from this row's.
    ///
    /// # Panics
    /// If a shift reaches beyond the ghosts, or is diagonal while the plan fills no
    /// corners.
    #[inline(always)]
    #[track_caller]
    pub fn stencil<'a, T, const N: usize>(
        &self,
        array: &'a [T],
        shifts: [[isize; D]; N],
    ) -> [&'a [T]; N] {
        // Plain loops, because `array::map` is not reliably inlined, and the caller's loop
        // vectorises only if the compiler sees that the slices are equally long.
        let mut rows = [self.of(array); N];
        for (row, shift) in rows.iter_mut().zip(shifts) {
            let (mut position, mut steps) = (self.position, 0);
            for axis in 0..D {
                steps += usize::from(shift[axis] != 0 && self.frame.star[axis]);
                position[axis] = position[axis].wrapping_add_signed(shift[axis]);
                let cells = if axis == D - 1 { self.len } else { 1 };
                if position[axis] > self.frame.shape[axis] - cells {
                    beyond_the_ghosts(self.index(0), shift);
                }
            }
            if steps > 1 {
                into_a_corner(shift);
            }
            *row = &array[self.frame.offset(position)..][..self.len];
        }
        rows
    }
}

#[inline]
#[track_caller]
fn check_length(len: usize, padded: usize) {
    assert!(len == padded, "the padded array has {padded} cells, but the slice has {len}");
}

#[cold]
#[track_caller]
fn beyond_the_ghosts<const D: usize>(index: [isize; D], shift: [isize; D]) -> ! {
    panic!("the row at {index:?} shifted by {shift:?} reaches beyond the ghosts")
}

#[cold]
#[track_caller]
fn into_a_corner<const D: usize>(shift: [isize; D]) -> ! {
    panic!("the shift {shift:?} needs corner ghosts, but the halo was built with `corners(false)`")
}
