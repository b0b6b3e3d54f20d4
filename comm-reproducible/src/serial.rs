//! The specification of the tree order, on one array in one process.
//!
//! [`TreeReduce`](crate::TreeReduce) gives the bits of these functions applied to the global
//! array, whatever the distribution, the processor and the number of threads.

use crate::Summand;
use crate::float_mode::in_default_mode;

/// Reduces `values` in the tree order, or gives `None` if there are none.
///
/// Adjacent values are paired, the lower index on the left. An unpaired last value moves up
/// unchanged. That repeats until one value is left.
///
/// ```
/// use comm_reproducible::serial;
///
/// // ((5 - 2) - (3 - 1)) - 7
/// assert_eq!(serial::reduce(&[5, 2, 3, 1, 7], |left, right| left - right), Some(-6));
/// ```
pub fn reduce<T: Copy>(values: &[T], op: impl Fn(T, T) -> T) -> Option<T> {
    let mut level = values.to_vec();
    in_default_mode(|| {
        while level.len() > 1 {
            level = level.chunks(2).filter_map(|pair| pair.iter().copied().reduce(&op)).collect();
        }
    });
    level.pop()
}

/// Sums `values` in the tree order. No values give zero, and any NaN becomes the canonical one:
/// positive and quiet, with no payload.
pub fn sum<T: Summand>(values: &[T]) -> T {
    reduce(values, |left, right| left + right).map_or(T::zero(), T::canonical)
}
