//! Consecutive terms with random access, stored or computed: the unit that kernels work on.

use std::ops::Mul;

pub trait TermSlice<T>: Copy + Send + Sync {
    /// Whether SIMD kernels read these terms directly, and not through a buffer.
    const STORED: bool = false;

    fn len(self) -> usize;

    fn get(self, index: usize) -> T;

    /// The `len` terms from `start` on.
    fn part(self, start: usize, len: usize) -> Self;

    /// The form in which kernels read `rows`. Only for terms that are [`STORED`](Self::STORED).
    fn stored(_rows: &[Self]) -> Stored<'_, T> {
        unreachable!("computed terms go through a buffer")
    }

    #[inline(always)]
    fn split_at(self, middle: usize) -> (Self, Self) {
        (self.part(0, middle), self.part(middle, self.len() - middle))
    }

    /// Fills `out` with the first terms.
    #[inline(always)]
    fn write_to<U>(self, out: &mut [U])
    where
        T: Into<U>,
    {
        let terms = self.part(0, out.len());
        for (index, place) in out.iter_mut().enumerate() {
            *place = terms.get(index).into();
        }
    }

    /// Consecutive parts of `len` terms, of which the last may be shorter.
    #[inline(always)]
    fn parts(self, len: usize) -> impl Iterator<Item = Self> {
        let total = self.len();
        (0..total.div_ceil(len)).map(move |i| self.part(i * len, len.min(total - i * len)))
    }
}

/// Rows of terms in memory.
#[derive(Clone, Copy, Debug)]
pub enum Stored<'a, T> {
    Values(&'a [&'a [T]]),
    Products(&'a [Products<'a, T>]),
}

#[derive(Clone, Copy, Debug)]
pub enum EitherFloat<'a> {
    F32(Stored<'a, f32>),
    F64(Stored<'a, f64>),
}

impl<T: Copy + Sync> TermSlice<T> for &[T] {
    const STORED: bool = true;

    #[inline(always)]
    fn len(self) -> usize {
        <[T]>::len(self)
    }

    #[inline(always)]
    fn get(self, index: usize) -> T {
        self[index]
    }

    #[inline(always)]
    fn part(self, start: usize, len: usize) -> Self {
        &self[start..][..len]
    }

    #[inline(always)]
    fn stored(rows: &[Self]) -> Stored<'_, T> {
        Stored::Values(rows)
    }
}

/// The individually rounded products of two slices of one length.
#[derive(Clone, Copy, Debug)]
pub struct Products<'a, T>(pub &'a [T], pub &'a [T]);

impl<T: Copy + Sync + Mul<Output = T>> TermSlice<T> for Products<'_, T> {
    const STORED: bool = true;

    #[inline(always)]
    fn len(self) -> usize {
        self.0.len()
    }

    #[inline(always)]
    fn get(self, index: usize) -> T {
        self.0[index] * self.1[index]
    }

    #[inline(always)]
    fn part(self, start: usize, len: usize) -> Self {
        Self(self.0.part(start, len), self.1.part(start, len))
    }

    #[inline(always)]
    fn stored(rows: &[Self]) -> Stored<'_, T> {
        Stored::Products(rows)
    }
}

/// Terms of `f32`, as the `f64` that equal them.
#[derive(Clone, Copy)]
pub(crate) struct Widened<P>(pub P);

impl<P: TermSlice<f32>> TermSlice<f64> for Widened<P> {
    #[inline(always)]
    fn len(self) -> usize {
        self.0.len()
    }

    #[inline(always)]
    fn get(self, index: usize) -> f64 {
        self.0.get(index).into()
    }

    #[inline(always)]
    fn part(self, start: usize, len: usize) -> Self {
        Self(self.0.part(start, len))
    }
}

/// A function of the values at each index of two slices of one length.
#[derive(Clone, Copy)]
pub(crate) struct Computed<'a, A, B, F>(pub &'a [A], pub &'a [B], pub F);

impl<T, A, B, F> TermSlice<T> for Computed<'_, A, B, F>
where
    A: Copy + Sync,
    B: Copy + Sync,
    F: Fn(A, B) -> T + Copy + Send + Sync,
{
    #[inline(always)]
    fn len(self) -> usize {
        self.0.len()
    }

    #[inline(always)]
    fn get(self, index: usize) -> T {
        self.2(self.0[index], self.1[index])
    }

    #[inline(always)]
    fn part(self, start: usize, len: usize) -> Self {
        Self(self.0.part(start, len), self.1.part(start, len), self.2)
    }
}
