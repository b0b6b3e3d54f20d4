//! An exact sum in two doubles, for as long as they can hold it.
//!
//! Nothing here branches, so loops over pairs are vectorised. All of it needs rounding to nearest.

use bytemuck::{Pod, Zeroable};
use comm_core::Element;

use crate::Float;

/// The number `sum - excess`.
///
/// `sum` is the plain running sum, which stays `-0.0` while every term is. A term of `-0.0` makes
/// `excess` positive, so that the difference has the right sign with and without any terms.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Pair {
    pub(super) sum: f64,
    pub(super) excess: f64,
}

impl Element for Pair {}

impl Pair {
    pub(super) const EMPTY: Self = Self { sum: -0.0, excess: -0.0 };
    /// Stands for a sum that does not fit. Whatever is merged with it does not either.
    pub(super) const UNFIT: Self = Self { sum: f64::NAN, excess: 0.0 };

    /// The sum of one term, which is [unfit](Self::is_unfit) if it is a NaN.
    #[inline(always)]
    pub(super) fn of(term: f64) -> Self {
        Self { sum: term, excess: 0.0 }
    }

    #[inline(always)]
    pub(super) fn is_empty(self) -> bool {
        is_negative_zero(self.sum) & is_negative_zero(self.excess)
    }

    #[inline(always)]
    pub(super) fn is_unfit(self) -> bool {
        self.sum.is_nan()
    }

    /// With one more term, and whether that is exact. It never is after an overflow, an infinity or
    /// a NaN.
    #[inline(always)]
    pub(super) fn plus(self, term: f64) -> (Self, bool) {
        let (sum, surplus) = add_with_surplus(self.sum, term);
        let excess = self.excess + surplus;
        (Self { sum, excess }, is_exact(self.excess, surplus, excess))
    }

    /// The sum of both, or [`UNFIT`](Self::UNFIT). The order of the two makes no difference.
    #[inline(always)]
    pub(super) fn merged(self, other: Self) -> Self {
        let sum = self.sum + other.sum;
        let taken = sum - self.sum;
        // The opposite of the surplus, whose zero would mark two empty pairs as having a term.
        let lost = (self.sum - (sum - taken)) + (other.sum - taken);
        let both = self.excess + other.excess;
        let excess = both - lost;
        // Beside the largest double, `taken` can overflow in one order and not in the other.
        let fits = (self.sum.abs() < f64::MAX)
            & (other.sum.abs() < f64::MAX)
            & is_exact(self.excess, other.excess, both)
            & is_exact(both, -lost, excess);
        Self { sum: if fits { sum } else { f64::NAN }, excess }
    }

    /// The number subtracted from `0.0`, unless it has no terms. It is never `-0.0`, or the sign of a
    /// zero would depend on which terms had already cancelled.
    #[inline(always)]
    pub(super) fn negated(self) -> Self {
        if self.is_empty() { self } else { Self { sum: 0.0 - self.sum, excess: 0.0 - self.excess } }
    }

    /// The same number with the least excess, which leaves the most room for further terms.
    #[inline]
    pub(super) fn normalised(self) -> Self {
        let (sum, excess) = add_with_surplus(self.sum, -self.excess);
        if self.excess != 0.0 && excess.is_finite() { Self { sum, excess } } else { self }
    }

    /// The same number in one double, or else a NaN. No terms give `-0.0`, so terms that are all
    /// `-0.0` give a NaN.
    #[inline(always)]
    pub(super) fn single(self) -> f64 {
        let fits = (self.excess == 0.0) & (!is_negative_zero(self.sum) | self.is_empty());
        if fits { self.sum } else { f64::NAN }
    }

    /// The nearest `T`, ties to even.
    #[inline(always)]
    pub(super) fn round<T: Float>(self) -> T {
        if const { T::PRECISION == f64::MANTISSA_DIGITS } {
            return T::narrowed(self.sum - self.excess);
        }
        // Rounding to odd keeps a sum that is just beside a tie of `T` from landing on it.
        let (near, surplus) = add_with_surplus(self.sum, -self.excess);
        let went_outward = !(near.to_bits() ^ surplus.to_bits()) >> 63;
        let odd = f64::from_bits(near.to_bits().wrapping_sub(went_outward) | 1);
        T::narrowed(if surplus.abs() > 0.0 { odd } else { near })
    }
}

/// The rounded sum, and by how much it exceeds the true one: Knuth's two-sum.
#[inline(always)]
pub(super) fn add_with_surplus(a: f64, b: f64) -> (f64, f64) {
    let sum = a + b;
    let taken = sum - a;
    (sum, ((sum - taken) - a) + (taken - b))
}

/// Whether `sum`, the rounded `a + b`, is finite and exact. Taking away the larger is always exact.
#[inline(always)]
pub(super) fn is_exact(a: f64, b: f64, sum: f64) -> bool {
    (sum - a == b) & (sum - b == a)
}

#[inline(always)]
pub(super) fn is_negative_zero(value: f64) -> bool {
    value.to_bits() == (-0.0f64).to_bits()
}
