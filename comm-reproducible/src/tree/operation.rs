//! The two kinds of operation in a tree: the built-in sum, and a user's closure.

use comm_collectives::op::Sum;

use super::kernel;
use crate::Summand;
use crate::piece::Piece;
use crate::simd::Backend;

pub trait Operation<T>: Sync {
    const NAME: &str;

    /// The operation as a function that a plan can keep, to complete an abandoned round.
    const DETACHED: Option<fn(T, T) -> T>;

    fn combine(&self, left: T, right: T) -> T;

    fn reduce_block(&self, backend: Backend, block: impl Piece<T>) -> T;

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
    fn reduce_block(&self, backend: Backend, block: impl Piece<T>) -> T {
        T::block_sum(backend, block)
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
    fn reduce_block(&self, _: Backend, block: impl Piece<T>) -> T {
        kernel::reduce(block, self)
    }

    fn result(root: Option<T>) -> Option<T> {
        root
    }
}
