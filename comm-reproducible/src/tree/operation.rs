//! The two kinds of operation in a tree: the built-in sum, and a user's closure.

use comm_collectives::op::Sum;

use super::kernel;
use crate::Summand;
use crate::simd::Backend;
use crate::term_slice::TermSlice;

pub trait Operation<T>: Sync {
    const NAME: &str;

    /// The operation as a function that a plan can keep, to complete an abandoned round.
    const DETACHED: Option<fn(T, T) -> T>;

    fn combine(&self, left: T, right: T) -> T;

    /// As [`kernel::reduce_blocks`].
    fn blocks(&self, backend: Backend, terms: impl TermSlice<T>, first: u64, emit: impl FnMut(T));

    /// The result, given the root of the tree if the array is not empty.
    fn result(root: Option<T>) -> Option<T>;
}

impl<T: Summand> Operation<T> for Sum {
    const NAME: &str = "sum";
    const DETACHED: Option<fn(T, T) -> T> = Some(|left, right| left + right);

    #[inline(always)]
    fn combine(&self, left: T, right: T) -> T {
        left + right
    }

    #[inline(always)]
    fn blocks(&self, backend: Backend, terms: impl TermSlice<T>, first: u64, emit: impl FnMut(T)) {
        T::sum_blocks(backend, terms, first, emit);
    }

    fn result(root: Option<T>) -> Option<T> {
        Some(root.map_or(T::zero(), T::canonical))
    }
}

impl<T, F: Fn(T, T) -> T + Sync> Operation<T> for F {
    const NAME: &str = "closure";
    const DETACHED: Option<fn(T, T) -> T> = None;

    #[inline(always)]
    fn combine(&self, left: T, right: T) -> T {
        self(left, right)
    }

    #[inline(always)]
    fn blocks(&self, _: Backend, terms: impl TermSlice<T>, first: u64, emit: impl FnMut(T)) {
        kernel::reduce_blocks(terms, first, self, emit);
    }

    fn result(root: Option<T>) -> Option<T> {
        root
    }
}
