//! A row of a finer or a coarser array, indexed like the row that it matches.

use std::ops::{Deref, DerefMut, Index, IndexMut};

/// The cells of a [finer](crate::Array::finer) or [coarser](crate::Array::coarser) array that match a
/// [`Row`](crate::Row). `S` is `&[T]` or `&mut [T]`.
///
/// Index it by the row's own `i`. That panics from the row's length on.
#[derive(Clone, Copy, Debug)]
pub struct Strided<S> {
    pub(super) cells: S,
    len: usize,
    step: usize,
    repeats: usize,
    phase: usize,
}

impl<S> Strided<S> {
    /// Every `step`-th cell.
    #[inline(always)]
    pub(super) fn skipping(cells: S, len: usize, step: usize) -> Self {
        Self { cells, len, step, repeats: 1, phase: 0 }
    }

    /// Each cell `repeats` times, but the first `phase` times fewer.
    #[inline(always)]
    pub(super) fn repeating(cells: S, len: usize, repeats: usize, phase: usize) -> Self {
        Self { cells, len, step: 1, repeats, phase }
    }

    #[inline(always)]
    #[track_caller]
    fn place(&self, i: usize) -> usize {
        if i >= self.len {
            beyond_the_row(i, self.len);
        }
        (i * self.step + self.phase) / self.repeats
    }
}

impl<T, S: Deref<Target = [T]>> Index<usize> for Strided<S> {
    type Output = T;

    #[inline(always)]
    #[track_caller]
    fn index(&self, i: usize) -> &T {
        &self.cells[self.place(i)]
    }
}

impl<T, S: DerefMut<Target = [T]>> IndexMut<usize> for Strided<S> {
    #[inline(always)]
    #[track_caller]
    fn index_mut(&mut self, i: usize) -> &mut T {
        let place = self.place(i);
        &mut self.cells[place]
    }
}

#[cold]
#[track_caller]
fn beyond_the_row(i: usize, len: usize) -> ! {
    panic!("the row has {len} cells, but the index is {i}")
}
