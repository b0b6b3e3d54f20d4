//! The cells of an [`Array`] that match a row or a region of a related grid, by global index.
//!
//! The accessors are always inlined and use plain loops: the caller's loop vectorises only if the
//! compiler sees that the slices are equally long, and factors that it sees cost no division.

use std::ops::Range;

use super::frame::Frame;
use super::lineage::Lineage;
use crate::{Array, Region, Row, RowsMut, Strided};

impl<T, const D: usize> Array<T, D> {
    /// The cells with the global indices of `row`, which may be of this array's grid or of one that is
    /// [staggered](crate::Decomposition::staggered) against it, with any padding.
    ///
    /// # Panics
    /// If the grids are not so related, or the cells are not all in this rank's padded array. Also if
    /// an owned row reads a corner ghost, and the array was made for a halo without corners.
    #[inline(always)]
    #[track_caller]
    pub fn row(&self, row: Row<D>) -> &[T] {
        self.shifted(row, [0; D])
    }

    /// [`row`](Self::row) for writing.
    #[inline(always)]
    #[track_caller]
    pub fn row_mut(&mut self, row: Row<D>) -> &mut [T] {
        self.shifted_mut(row, [0; D])
    }

    /// The cells that lie `shift` from those of `row`.
    ///
    /// # Panics
    /// As for [`row`](Self::row).
    #[inline(always)]
    #[track_caller]
    pub fn shifted(&self, row: Row<D>, shift: [isize; D]) -> &[T] {
        self.stencil(row, [shift])[0]
    }

    /// [`shifted`](Self::shifted) for writing.
    #[inline(always)]
    #[track_caller]
    pub fn shifted_mut(&mut self, row: Row<D>, shift: [isize; D]) -> &mut [T] {
        check_level(&self.frame, &row.frame, row.shape);
        let offset = self.frame.reach(moved(row.first(), [1; D], shift), row.shape);
        &mut self.cells[offset..][..row.len]
    }

    /// For each of `shifts`, the cells that lie that far from those of `row`.
    ///
    /// # Panics
    /// As for [`row`](Self::row).
    #[inline(always)]
    #[track_caller]
    pub fn stencil<const N: usize>(&self, row: Row<D>, shifts: [[isize; D]; N]) -> [&[T]; N] {
        check_level(&self.frame, &row.frame, row.shape);
        let mut rows = [&self.cells[..0]; N];
        for (cells, shift) in rows.iter_mut().zip(shifts) {
            let offset = read(&self.frame, &row, moved(row.first(), [1; D], shift), row.shape);
            *cells = &self.cells[offset..][..row.len];
        }
        rows
    }

    /// For restriction: the cells under `row`, where this array's grid is `factors` times finer.
    ///
    /// Cell `i` for a shift has the global index `factors * row.index(i) + shift`. With factors of 2,
    /// shifts of 0 and 1 give a cell's children.
    ///
    /// # Panics
    /// If neither grid was derived from the other, or both from a third, by these `factors` in all; if
    /// the row is [merged](Region::merged); and as for [`row`](Self::row).
    #[inline(always)]
    #[track_caller]
    pub fn finer<const N: usize>(
        &self,
        row: Row<D>,
        factors: [usize; D],
        shifts: [[isize; D]; N],
    ) -> [Strided<&[T]>; N] {
        let shape = children(&self.frame, &row, factors);
        let mut rows = [Strided::skipping(&self.cells[..0], row.len, factors[D - 1]); N];
        for (strided, shift) in rows.iter_mut().zip(shifts) {
            let offset = read(&self.frame, &row, moved(row.first(), factors, shift), shape);
            strided.cells = &self.cells[offset..][..shape[D - 1]];
        }
        rows
    }

    /// [`finer`](Self::finer) for writing, at one shift.
    #[inline(always)]
    #[track_caller]
    pub fn finer_mut(
        &mut self,
        row: Row<D>,
        factors: [usize; D],
        shift: [isize; D],
    ) -> Strided<&mut [T]> {
        let shape = children(&self.frame, &row, factors);
        let offset = self.frame.reach(moved(row.first(), factors, shift), shape);
        Strided::skipping(&mut self.cells[offset..][..shape[D - 1]], row.len, factors[D - 1])
    }

    /// For prolongation: the cells over `row`, where this array's grid is `factors` times coarser.
    ///
    /// Cell `i` for a shift is the one that covers the *fine* cell `row.index(i) + shift`. With a factor
    /// of 2, one of the shifts -1 and 1 stays in the parent and the other finds its nearer neighbour,
    /// so weights of 1/4, 1/2 and 1/4 on -1, 0 and 1 interpolate linearly between cell centres.
    ///
    /// # Panics
    /// As for [`finer`](Self::finer).
    #[inline(always)]
    #[track_caller]
    pub fn coarser<const N: usize>(
        &self,
        row: Row<D>,
        factors: [usize; D],
        shifts: [[isize; D]; N],
    ) -> [Strided<&[T]>; N] {
        if !self.frame.lineage.spans(&row.frame.lineage, factors) {
            unrelated(grid(&self.frame), grid(&row.frame), Some((factors, "coarser")));
        }
        check_unmerged(row.shape);
        let factor = factors[D - 1];
        let mut rows = [Strided::repeating(&self.cells[..0], row.len, factor, 0); N];
        for (strided, shift) in rows.iter_mut().zip(shifts) {
            let (mut first, mut shape) = (moved(row.first(), [1; D], shift), [1; D]);
            let phase = first[D - 1].rem_euclid(factor as isize) as usize;
            for axis in 0..D {
                first[axis] = first[axis].div_euclid(factors[axis] as isize);
            }
            shape[D - 1] = (phase + row.len - 1) / factor + 1;
            let cells = &self.cells[read(&self.frame, &row, first, shape)..][..shape[D - 1]];
            *strided = Strided::repeating(cells, row.len, factor, phase);
        }
        rows
    }

    /// This array's cells for each row of `region`, as reductions take them.
    ///
    /// # Panics
    /// If the grids are not related as for [`row`](Self::row), or the region leaves the padded array.
    #[inline]
    #[track_caller]
    pub fn rows(&self, region: Region<D>) -> impl ExactSizeIterator<Item = &[T]> + Clone {
        check_region(&self.frame, &region);
        region.rows().map(|row| &self.cells[self.frame.offset_of(row.first())..][..row.len])
    }

    /// Each row of `region` with this array's cells for it, which threads can share out.
    ///
    /// # Panics
    /// As for [`rows`](Self::rows).
    #[inline]
    #[track_caller]
    pub fn rows_mut(&mut self, region: Region<D>) -> RowsMut<'_, T, D> {
        check_region(&self.frame, &region);
        RowsMut::new(&region, self.frame, &mut self.cells)
    }
}

/// `factors * index + shift`, or somewhere outside every array.
#[inline(always)]
fn moved<const D: usize>(
    mut index: [isize; D],
    factors: [usize; D],
    shift: [isize; D],
) -> [isize; D] {
    for axis in 0..D {
        index[axis] =
            index[axis].saturating_mul(factors[axis] as isize).saturating_add(shift[axis]);
    }
    index
}

/// The offset in `array` of a box that is read on behalf of `row`.
#[inline(always)]
#[track_caller]
fn read<const D: usize>(
    array: &Frame<D>,
    row: &Row<D>,
    first: [isize; D],
    shape: [usize; D],
) -> usize {
    let offset = array.reach(first, shape);
    // Whoever walks over ghosts is filling them by hand, and knows which hold values.
    if array.star != [false; D]
        && array.axes_left(first, shape) > 1
        && row.frame.axes_left(row.first(), row.shape) == 0
    {
        into_a_corner(row.first(), first, shape);
    }
    offset
}

/// The box of the finer `array` that holds one child of each cell of `row`.
#[inline(always)]
#[track_caller]
fn children<const D: usize>(array: &Frame<D>, row: &Row<D>, factors: [usize; D]) -> [usize; D] {
    if !row.frame.lineage.spans(&array.lineage, factors) {
        unrelated(grid(array), grid(&row.frame), Some((factors, "finer")));
    }
    check_unmerged(row.shape);
    let mut shape = [1; D];
    shape[D - 1] = (row.len - 1).saturating_mul(factors[D - 1]).saturating_add(1);
    shape
}

#[inline]
#[track_caller]
fn check_region<const D: usize>(array: &Frame<D>, region: &Region<D>) {
    let shape = if region.is_empty() { [1; D] } else { region.row_shape() };
    check_level(array, &region.frame, shape);
    if !region.is_empty() {
        array.reach(region.frame.index(region.start), region.shape);
    }
}

/// Checks that the cells of `array` are as large as those of `rows`, and a row of `shape` contiguous.
#[inline(always)]
#[track_caller]
fn check_level<const D: usize>(array: &Frame<D>, rows: &Frame<D>, shape: [usize; D]) {
    if array.lineage != rows.lineage {
        unrelated(grid(array), grid(rows), None);
    }
    let mut spanned = false;
    for axis in 1..D {
        spanned |= shape[axis - 1] > 1;
        if spanned && shape[axis] != array.shape[axis] {
            not_contiguous(shape, array.shape);
        }
    }
}

#[inline(always)]
#[track_caller]
fn check_unmerged<const D: usize>(shape: [usize; D]) {
    for axis in 0..D - 1 {
        if shape[axis] > 1 {
            merged(shape);
        }
    }
}

/// What a message says about a grid. Taking a whole frame would keep every row in memory.
type Grid<const D: usize> = ([usize; D], Lineage<D>);

#[inline(always)]
fn grid<const D: usize>(frame: &Frame<D>) -> Grid<D> {
    (frame.global, frame.lineage)
}

#[cold]
#[track_caller]
fn unrelated<const D: usize>(
    (array, ours): Grid<D>,
    (row, theirs): Grid<D>,
    wanted: Option<([usize; D], &str)>,
) -> ! {
    assert!(
        ours.family == theirs.family,
        "the array's grid of {array:?} is not related to the row's of {row:?}: derive one \
         decomposition from the other, and store both with their axes in one order"
    );
    let wanted = wanted.map_or("on the same level as".to_owned(), |(factors, comparative)| {
        format!("{factors:?} times {comparative} than")
    });
    let (ours, theirs) = (ours.cell_size(), theirs.cell_size());
    panic!(
        "the array's grid of {array:?}, with cells of size {ours}, is not {wanted} the row's of \
         {row:?}, with cells of size {theirs}"
    )
}

#[cold]
#[track_caller]
fn into_a_corner<const D: usize>(row: [isize; D], first: [isize; D], shape: [usize; D]) -> ! {
    let cells: [Range<isize>; D] = super::frame::ranges(first, shape);
    panic!(
        "the row at {row:?} needs corner ghosts among {cells:?}, but the array's halo was built with \
         `corners(false)`"
    )
}

#[cold]
#[track_caller]
fn not_contiguous<const D: usize>(row: [usize; D], array: [usize; D]) -> ! {
    panic!("a merged row of {row:?} cells is not contiguous in a padded array of {array:?}")
}

#[cold]
#[track_caller]
fn merged<const D: usize>(row: [usize; D]) -> ! {
    panic!("a merged row of {row:?} cells has no one stride on another level: use unmerged rows")
}
