//! The exact sum's fast path: cuts a block of terms into a few slices that add without error.
//!
//! A slice's running sum starts at 1.5 times a power of two far above the terms. Adding a term
//! rounds it to the sum's last place. What was lost is recovered exactly and goes on to the next
//! slice, 44 bits further down. If the first sum never leaves its binade and the last loses
//! nothing, the distances that the sums have moved are the block's exact total. Both conditions
//! are checked along the way, so the slices that suited one block can be tried on the next
//! without looking at it first.

use std::hint::black_box;

use super::total::Total;
use crate::piece::{Piece, Stored};
use crate::simd::{Backend, ExactSimd, Load, dispatch, lanes};

/// A block has 2 to this power vectors.
const BLOCK_BITS: u32 = 7;
/// How far the exponent of a running sum lies above that of the largest value it is given.
const HEADROOM: u32 = BLOCK_BITS + 3;
/// The distance between slices. What one loses is at most 2^-53 of its power of two, and a block
/// of that must move the next by less than half of its own.
const SLICE_BITS: u32 = 53 - BLOCK_BITS - 2;
/// Blocks that need more slices are added term by term.
const MAX_SLICES: u32 = 8;
/// After this many blocks, a window of over two slices is measured again, in case fewer will do.
const WIDE_WINDOW_BLOCKS: u32 = 16;
const MAX_FINITE_EXPONENT: u32 = 2046;

/// The bits that the slices cover. It affects speed only.
#[derive(Clone, Copy, Debug)]
pub(super) struct Window {
    /// The biased exponent of the first running sum.
    top: u32,
    slices: u32,
    blocks: u32,
}

/// Adds the terms to `total`.
pub(super) fn add(backend: Backend, total: &mut Total, terms: Stored<f64>) {
    match &terms {
        Stored::Values(terms) => dispatch!(backend, |simd| add_vectors(simd, total, *terms)),
        Stored::Products(terms) => dispatch!(backend, |simd| add_vectors(simd, total, *terms)),
    }
}

#[inline(always)]
fn add_vectors<S: ExactSimd>(simd: S, total: &mut Total, terms: impl Load<f64>) {
    let (body, tail) = terms.split_at(terms.len() / S::LANES * S::LANES);
    for block in body.parts(S::LANES << BLOCK_BITS) {
        add_block(simd, total, block);
    }
    total.add_each(tail);
}

#[inline(always)]
fn add_block<S: ExactSimd>(simd: S, total: &mut Total, block: impl Load<f64>) {
    let mut guess = total.window.take();
    loop {
        let window = match guess {
            Some(window) => window,
            None => match measure(block) {
                Spread::Within(window) => window,
                Spread::Wide => return total.add_scattered(block),
                Spread::NotFinite => return total.add_each(block),
            },
        };
        let added = match window.slices {
            ..=2 => try_slices::<S, 2>(simd, total, block, window.top),
            3 => try_slices::<S, 3>(simd, total, block, window.top),
            4 | 5 => try_slices::<S, 5>(simd, total, block, window.top),
            _ => try_slices::<S, { MAX_SLICES as usize }>(simd, total, block, window.top),
        };
        if added {
            let keep = window.slices <= 2 || window.blocks < WIDE_WINDOW_BLOCKS;
            total.window =
                keep.then_some(Window { blocks: window.blocks.wrapping_add(1), ..window });
            return total.note_signs(block);
        }
        assert!(guess.take().is_some(), "exact sums need the default floating-point environment");
    }
}

enum Spread {
    Within(Window),
    Wide,
    NotFinite,
}

/// Finds a window that is sure to hold the block.
#[inline(always)]
fn measure(block: impl Piece<f64>) -> Spread {
    let block = block.part(0, block.len());
    let (mut largest, mut smallest) = (0, u64::MAX);
    for index in 0..block.len() {
        let magnitude = block.get(index).to_bits() << 1;
        largest = largest.max(magnitude);
        // Zero wraps around and so does not count.
        smallest = smallest.min(magnitude.wrapping_sub(1));
    }
    let (largest, smallest) = ((largest >> 53) as u32, (smallest >> 53) as u32);
    let top = largest.max(1) + HEADROOM;
    // The last running sum must have an exponent no larger than that of any term.
    let slices = 1 + top.saturating_sub(smallest.max(1)).div_ceil(SLICE_BITS);
    if largest > MAX_FINITE_EXPONENT {
        Spread::NotFinite
    } else if top > MAX_FINITE_EXPONENT || slices > MAX_SLICES {
        Spread::Wide
    } else {
        Spread::Within(Window { top, slices, blocks: 0 })
    }
}

/// Adds the block to `total` if `N` slices from `top` down hold it, and says whether they did.
#[inline(always)]
fn try_slices<S: ExactSimd, const N: usize>(
    simd: S,
    total: &mut Total,
    block: impl Load<f64>,
    top: u32,
) -> bool {
    let exponent = |slice: usize| top.saturating_sub(slice as u32 * SLICE_BITS).max(1);
    let origin = |slice: usize| u64::from(exponent(slice)) << 52 | 1 << 51;
    // The compiler would turn a multiplication by a visible one back into a subtraction.
    let one = simd.splat(black_box(1.0));
    let mut sums = [one; N];
    for (slice, sum) in sums.iter_mut().enumerate() {
        *sum = simd.splat(f64::from_bits(origin(slice)));
    }
    let first = sums[0];
    let (mut moved, mut lost) = (simd.splat(0.0), simd.splat(0.0));

    let mut unread = block.part(0, block.len());
    while unread.len() >= S::LANES {
        let mut rest = unread.load(simd, 0);
        unread = unread.split_at(S::LANES).1;
        for (slice, sum) in sums.iter_mut().enumerate() {
            let before = std::mem::replace(sum, simd.add(*sum, rest));
            let taken = simd.sub_on_multiplier(*sum, before, one);
            if slice + 1 < N {
                rest = simd.sub(rest, taken);
            } else {
                lost = simd.or_difference(lost, rest, taken);
            }
        }
        moved = simd.or_difference(moved, sums[0], first);
    }

    let any = |vector: &S::Vector| lanes::<_, u64>(vector).iter().fold(0, |any, bits| any | bits);
    // A difference in sign alone is one between two zeros.
    if any(&moved) >> 52 != 0 || any(&lost) << 1 != 0 {
        return false;
    }
    for (slice, sum) in sums.iter().enumerate() {
        let steps = lanes::<_, i64>(sum).iter().map(|bits| bits - origin(slice) as i64).sum();
        total.add_scaled(steps, exponent(slice) - 1);
    }
    true
}
