//! Adds many terms to one cell, at a cost that suits rows of a hundred.
//!
//! A running sum that starts at a large bias rounds each term to a fixed grid, and a second one takes
//! what is left on a finer grid. Numbers on a grid add up without rounding, in any order.

use super::SumArray;
use crate::Float;
use crate::simd::Backend;

const LANES: usize = 8;
/// Each doubling of a run takes two bits from the spread that its terms may have.
const LONGEST: usize = 512;

/// Needs the default floating-point mode.
#[inline]
pub(super) fn add_to_cell<T: Float>(
    backend: Backend,
    array: &mut SumArray<T>,
    cell: usize,
    terms: &[T],
) {
    for run in terms.chunks(LONGEST) {
        let try_sum = || {
            backend.enter_with(
                run,
                (),
                #[inline(always)]
                |run, ()| two_parts(run),
            )
        };
        match (run.len() >= LANES).then(try_sum).flatten() {
            Some(parts) => array.add_parts(cell, parts),
            None => run.iter().for_each(|&term| array.add(cell, term)),
        }
    }
}

/// Two doubles whose exact sum is that of the terms, unless these spread too far or are not finite.
#[inline(always)]
fn two_parts<T: Float>(terms: &[T]) -> Option<[f64; 2]> {
    let mut largest = [0.0; LANES];
    for_each_group(
        terms,
        #[inline(always)]
        |group| (0..LANES).for_each(|lane| largest[lane] = max(largest[lane], group[lane].abs())),
    );
    let largest = across(largest, max);
    if largest == 0.0 {
        return zeros(terms);
    }
    // The sum of the terms is below a quarter of the coarse binade, and so for what they leave.
    let growth = u64::from(terms.len().next_power_of_two().ilog2()) + 2;
    let exponent = ((largest.to_bits() >> 52) + 1).max(53) + growth;
    if exponent > 2046 {
        return None;
    }
    let bias = |exponent: u64| f64::from_bits(exponent << 52 | 1 << 51);
    let (coarse, fine) = (bias(exponent), bias(exponent - 53 + growth));
    let (mut high, mut low, mut lost) = ([coarse; LANES], [fine; LANES], [0; LANES]);
    for_each_group(
        terms,
        #[inline(always)]
        |group| {
            for lane in 0..LANES {
                let new_high = high[lane] + group[lane];
                let left = group[lane] - (new_high - high[lane]);
                let new_low = low[lane] + left;
                lost[lane] |= (left - (new_low - low[lane])).to_bits();
                (high[lane], low[lane]) = (new_high, new_low);
            }
        },
    );
    for lane in 0..LANES {
        (high[lane], low[lane]) = (high[lane] - coarse, low[lane] - fine);
    }
    let add = |a, b| a + b;
    (across(lost, |a, b| a | b) << 1 == 0).then(|| [across(high, add), across(low, add)])
}

/// The sum of terms that are all zeros, unless a NaN hides among them.
#[inline(always)]
fn zeros<T: Float>(terms: &[T]) -> Option<[f64; 2]> {
    let bits = terms.iter().map(|&term| f64::to_bits(term.into()));
    let (any, all) = bits.fold((0, u64::MAX), |(any, all), bits| (any | bits, all & bits));
    (any << 1 == 0).then(|| [f64::from_bits(all), 0.0])
}

/// The last group is filled up with zeros.
#[inline(always)]
fn for_each_group<T: Float>(terms: &[T], mut visit: impl FnMut([f64; LANES])) {
    let (groups, rest) = terms.as_chunks::<LANES>();
    for group in groups {
        let mut wide = [0.0; LANES];
        (0..LANES).for_each(|lane| wide[lane] = group[lane].into());
        visit(wide);
    }
    if !rest.is_empty() {
        let mut wide = [0.0; LANES];
        (0..LANES).for_each(|lane| wide[lane] = rest.get(lane).map_or(0.0, |&term| term.into()));
        visit(wide);
    }
}

/// Ignores a NaN in `b`, as one instruction does.
#[inline(always)]
fn max(a: f64, b: f64) -> f64 {
    if b > a { b } else { a }
}

#[inline(always)]
fn across<A: Copy>(mut lanes: [A; LANES], combine: impl Fn(A, A) -> A) -> A {
    for half in [4, 2, 1] {
        (0..half).for_each(|lane| lanes[lane] = combine(lanes[lane], lanes[lane + half]));
    }
    lanes[0]
}
