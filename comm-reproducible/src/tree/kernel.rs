//! Cuts terms into aligned blocks, each a power of two long, and reduces each in the tree order.
//!
//! The SIMD kernel is the same tree with vectors for leaves and [`Simd::fold`] for the operation.
//! The stages repeat in a cycle, because after each full cycle the lanes again hold neighbouring
//! subtrees in order. Folding the root vector with itself for one more cycle joins its lanes.

use std::marker::PhantomData;

use arrayvec::ArrayVec;
use bytemuck::{Pod, Zeroable};

use super::schedule::aligned_len;
use crate::buffer::{self, TermBuffer};
use crate::number::Arithmetic;
use crate::simd::{Backend, CACHE_LINE, Load, Simd, dispatch, lanes};
use crate::term_slice::{Stored, TermSlice};

/// The most terms in a block. It is long enough to hide the pause in loading between two.
const MAX_BLOCK: usize = 1 << 16;

/// The values of the blocks of one slice: of each length, at most one on either side of the longest.
pub(crate) type BlockValues<T> = ArrayVec<T, { 2 * MAX_BLOCK.ilog2() as usize }>;

/// How far ahead every cache line is prefetched, in bytes.
const NEAR: usize = 1536;
/// How far ahead an occasional line is, so that its page's address is translated in good time.
const FAR: usize = 8192;

/// No slice of this type that is given to a kernel may cross a multiple of this global index.
pub(super) const fn longest<T, S: TermSlice<T>>() -> usize {
    if S::STORED { MAX_BLOCK } else { buffer::CAPACITY }
}

/// Emits, in order, the value of each maximal aligned block of `terms`, which start at index `first`.
#[inline(always)]
pub(crate) fn reduce_blocks<T>(
    terms: impl TermSlice<T>,
    first: u64,
    op: &impl Fn(T, T) -> T,
    mut emit: impl FnMut(T),
) {
    for block in blocks(terms, first) {
        emit(reduce(block, op));
    }
}

#[inline(always)]
pub(super) fn blocks<T, S: TermSlice<T>>(mut terms: S, mut next: u64) -> impl Iterator<Item = S> {
    std::iter::from_fn(
        #[inline(always)]
        move || {
            let len =
                if terms.len() > 0 { aligned_len(next, terms.len() as u64) } else { return None };
            let block;
            (block, terms) = terms.split_at(len as usize);
            next += len;
            Some(block)
        },
    )
}

#[inline(always)]
fn reduce<T>(block: impl TermSlice<T>, op: &impl Fn(T, T) -> T) -> T {
    let two = |i| op(block.get(i), block.get(i + 1));
    match block.len() {
        1 => block.get(0),
        2 => two(0),
        4 => op(two(0), two(2)),
        8 => eight(block, 0, op),
        _ => reduce_long(&block, op),
    }
}

#[inline(always)]
fn eight<T>(block: impl TermSlice<T>, start: usize, op: &impl Fn(T, T) -> T) -> T {
    let part = block.part(start, 8);
    let two = |i| op(part.get(i), part.get(i + 1));
    op(op(two(0), two(2)), op(two(4), two(6)))
}

fn reduce_long<T>(block: &impl TermSlice<T>, op: &impl Fn(T, T) -> T) -> T {
    let sixteen = |i| op(eight(*block, i, op), eight(*block, i + 8, op));
    match block.len() {
        16 => sixteen(0),
        32 => op(sixteen(0), sixteen(16)),
        len => {
            let (left, right) = block.split_at(len / 2);
            op(reduce_long(&left, op), reduce_long(&right, op))
        }
    }
}

type Kernel<T> = fn(Backend, Stored<T>, u64, &mut BlockValues<T>);

/// [`reduce_blocks`] for sums, through the SIMD `kernel`.
#[inline(always)]
pub(crate) fn sum_blocks<T: Arithmetic, S: TermSlice<T>>(
    backend: Backend,
    terms: S,
    first: u64,
    kernel: Kernel<T>,
    emit: impl FnMut(T),
) {
    let mut values = BlockValues::new();
    if const { S::STORED } {
        kernel(backend, S::stored(&[terms]), first, &mut values);
    } else {
        let mut buffer = TermBuffer::new();
        buffer.append_slice(backend, terms);
        kernel(backend, Stored::Values(&[buffer.take()]), first, &mut values);
    }
    values.iter().copied().for_each(emit);
}

// These are not generic, so that the kernels are compiled once, here, and not in each user's crate.
macro_rules! entry {
    ($name:ident, $float:ty) => {
        pub(crate) fn $name(
            backend: Backend,
            row: Stored<$float>,
            first: u64,
            values: &mut BlockValues<$float>,
        ) {
            match row {
                Stored::Values(row) => {
                    dispatch!(backend, |simd| sum_row(simd, row[0], first, values))
                }
                Stored::Products(row) => {
                    dispatch!(backend, |simd| sum_row(simd, row[0], first, values))
                }
            }
        }
    };
}

entry!(sum_f32, f32);
entry!(sum_f64, f64);

#[inline(always)]
fn sum_row<T: Pod + Arithmetic, S: Simd<T>>(
    simd: S,
    terms: impl Load<T>,
    first: u64,
    values: &mut BlockValues<T>,
) {
    for block in blocks(terms, first) {
        values.push(sum_block(simd, block));
    }
}

#[inline(always)]
fn sum_block<T: Pod + Arithmetic, S: Simd<T>>(simd: S, block: impl Load<T>) -> T {
    let add = |left: T, right: T| left + right;
    let two = |i| add(block.get(i), block.get(i + 1));
    match block.len() / S::LANES {
        0 => match block.len() {
            1 => block.get(0),
            2 => two(0),
            4 => add(two(0), two(2)),
            _ => eight(block, 0, &add),
        },
        1 => Height0::sum(simd, block),
        2 => Height1::sum(simd, block),
        4 => Height2::sum(simd, block),
        8 => Height3::sum(simd, block),
        16 => Height4::sum(simd, block),
        32 => Height5::sum(simd, block),
        vectors @ ..512 => {
            join_lanes(simd, vectors.ilog2(), fold_long::<Height6, _, _>(simd, block))
        }
        vectors => join_lanes(simd, vectors.ilog2(), fold_long::<Streamed, _, _>(simd, block)),
    }
}

/// Folds subtrees in address order, joining them like the carries of a binary counter.
#[inline(always)]
fn fold_long<Part: Subtree, T: Pod + Sync, S: Simd<T>>(simd: S, block: impl Load<T>) -> S::Vector {
    let len = S::LANES << Part::HEIGHT;
    let mut waiting = [S::Vector::zeroed(); (MAX_BLOCK.ilog2() - Height6::HEIGHT) as usize];
    let mut root = S::Vector::zeroed();
    for index in 0..block.len() / len {
        root = Part::fold(simd, block.part(index * len, len), 0);
        let carries = index.trailing_ones();
        for carry in 0..carries {
            root = fold_at(simd, Part::HEIGHT + carry, waiting[carry as usize], root);
        }
        waiting[carries as usize] = root;
    }
    root
}

#[inline(always)]
fn fold_at<T: Pod + Sync, S: Simd<T>>(
    simd: S,
    height: u32,
    a: S::Vector,
    b: S::Vector,
) -> S::Vector {
    simd.fold(height % S::LANES.ilog2(), a, b)
}

#[inline(always)]
fn join_lanes<T: Pod + Sync, S: Simd<T>>(simd: S, height: u32, mut root: S::Vector) -> T {
    for extra in 0..S::LANES.ilog2() {
        root = fold_at(simd, height + extra, root, root);
    }
    lanes(&root)[0]
}

/// A tree of vectors whose height is a type, so that it unrolls into straight-line code.
trait Subtree {
    const HEIGHT: u32;

    /// The root of the subtree that starts at vector `first`.
    fn fold<T: Pod + Sync, S: Simd<T>>(simd: S, block: impl Load<T>, first: usize) -> S::Vector;

    #[inline(always)]
    fn sum<T: Pod + Sync, S: Simd<T>>(simd: S, block: impl Load<T>) -> T {
        let root = Self::fold(simd, block.part(0, S::LANES << Self::HEIGHT), 0);
        join_lanes(simd, Self::HEIGHT, root)
    }
}

/// A subtree that is folded already, so that its root is a vector in memory.
struct Root<const HEIGHT: u32>;
struct Above<Half>(PhantomData<Half>);
type Height0 = Leaf;
type Height1 = Above<Height0>;
type Height2 = Above<Height1>;
type Height3 = Above<Height2>;
type Height4 = Above<Height3>;
type Height5 = Above<Height4>;
type Height6 = Above<Height5>;

impl<const HEIGHT: u32> Subtree for Root<HEIGHT> {
    const HEIGHT: u32 = HEIGHT;

    #[inline(always)]
    fn fold<T: Pod + Sync, S: Simd<T>>(simd: S, block: impl Load<T>, first: usize) -> S::Vector {
        block.load(simd, first >> HEIGHT)
    }
}

impl<Half: Subtree> Subtree for Above<Half> {
    const HEIGHT: u32 = Half::HEIGHT + 1;

    #[inline(always)]
    fn fold<T: Pod + Sync, S: Simd<T>>(simd: S, block: impl Load<T>, first: usize) -> S::Vector {
        let left = Half::fold(simd, block, first);
        let right = Half::fold(simd, block, first + (1 << Half::HEIGHT));
        fold_at(simd, Half::HEIGHT, left, right)
    }
}

/// A vector of terms. It asks for a later one, if it is the first in its cache line's worth of leaves.
struct Leaf;

impl Subtree for Leaf {
    const HEIGHT: u32 = 0;

    #[inline(always)]
    fn fold<T: Pod + Sync, S: Simd<T>>(simd: S, block: impl Load<T>, first: usize) -> S::Vector {
        let offset = first * size_of::<S::Vector>();
        if offset.is_multiple_of(CACHE_LINE) {
            block.prefetch(offset + NEAR);
        }
        block.load(simd, first)
    }
}

/// A subtree for data beyond the first-level cache, whose leaves are read by a short loop.
/// Unrolling all 64 leaves of a `Height6` takes up to half as long again from there.
struct Streamed;

type StreamedPart = Height4;
type StreamedTop = Above<Above<Above<Above<Above<Root<{ StreamedPart::HEIGHT }>>>>>>;

impl Subtree for Streamed {
    const HEIGHT: u32 = StreamedTop::HEIGHT;

    #[inline(always)]
    fn fold<T: Pod + Sync, S: Simd<T>>(simd: S, block: impl Load<T>, first: usize) -> S::Vector {
        let len = S::LANES << StreamedPart::HEIGHT;
        let mut roots = ArrayVec::<_, { 1 << (Streamed::HEIGHT - StreamedPart::HEIGHT) }>::new();
        for index in 0..roots.capacity() {
            let part = block.part(first * S::LANES + index * len, len);
            if index.is_multiple_of(4) {
                part.prefetch(FAR);
            }
            roots.push(StreamedPart::fold(simd, part, 0));
        }
        StreamedTop::fold(simd, bytemuck::cast_slice::<_, T>(&roots), 0)
    }
}
