//! A user's function as an operation.

use super::{Combine, update};

impl<T: Copy, F: Fn(T, T) -> T + Sync> Combine<T> for F {
    fn name(&self) -> &'static str {
        "closure"
    }

    fn append(&self, left: &mut [T], right: &[T]) {
        update(left, right, self);
    }

    fn prepend(&self, left: &[T], right: &mut [T]) {
        update(right, left, |right, left| self(left, right));
    }

    fn commutative(&self) -> bool {
        false
    }
}

/// A closure `Fn(T, T) -> T` whose operands MPI may swap, which lets it use faster algorithms.
#[derive(Clone, Copy, Debug)]
pub struct Commutative<F>(pub F);

impl<T: Copy, F: Fn(T, T) -> T + Sync> Combine<T> for Commutative<F> {
    fn name(&self) -> &'static str {
        "commutative closure"
    }

    fn append(&self, left: &mut [T], right: &[T]) {
        self.0.append(left, right);
    }

    fn prepend(&self, left: &[T], right: &mut [T]) {
        self.0.prepend(left, right);
    }

    fn commutative(&self) -> bool {
        true
    }
}

/// A function `Fn(&mut [T], &[T])` that sets each `left[i]` to `left[i] ∘ right[i]`.
///
/// It is called on pieces of the data, so it must treat every position alike.
#[derive(Clone, Copy, Debug)]
pub struct Slices<F>(pub F);

impl<T: Copy, F: Fn(&mut [T], &[T]) + Sync> Combine<T> for Slices<F> {
    fn name(&self) -> &'static str {
        "function over slices"
    }

    fn append(&self, left: &mut [T], right: &[T]) {
        self.0(left, right);
    }

    fn prepend(&self, left: &[T], right: &mut [T]) {
        // The function writes to its left operand, which is not ours to change.
        fn in_pieces<T: Copy, const N: usize>(op: &impl Combine<T>, left: &[T], right: &mut [T]) {
            for (left, right) in left.chunks(N).zip(right.chunks_mut(N)) {
                let copy = &mut [left[0]; N][..left.len()];
                copy.copy_from_slice(left);
                op.append(copy, right);
                right.copy_from_slice(copy);
            }
        }
        if size_of::<T>() <= 64 {
            in_pieces::<T, 128>(self, left, right);
        } else {
            in_pieces::<T, 1>(self, left, right);
        }
    }

    fn commutative(&self) -> bool {
        false
    }
}
