//! What several test modules share.

use std::fmt::Debug;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::ops::Range;

use comm_topology::{Communicator, Error, ErrorKind, Result, Wrap};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

pub(crate) fn seeded(cases: u32) -> ProptestConfig {
    let rng_seed = RngSeed::Fixed(1);
    ProptestConfig { cases, rng_seed, failure_persistence: None, ..ProptestConfig::default() }
}

pub(crate) fn wrap() -> impl Strategy<Value = Wrap> {
    prop_oneof![Just(Wrap::Periodic), Just(Wrap::Bounded)]
}

/// Every index of a box, the last axis fastest.
pub(crate) fn cells<const D: usize>(ranges: [Range<usize>; D]) -> Vec<[usize; D]> {
    let mut cells = vec![[0; D]];
    for (axis, range) in ranges.into_iter().enumerate() {
        let along = |mut cell: [usize; D]| {
            range.clone().map(move |index| {
                cell[axis] = index;
                cell
            })
        };
        cells = cells.into_iter().flat_map(along).collect();
    }
    cells
}

/// Asserts that `result` failed in the expected way, with a message that has all the `details`.
#[track_caller]
pub(crate) fn assert_error(result: Result<impl Debug>, kind: ErrorKind, details: &[&str]) -> Error {
    let error = result.unwrap_err();
    assert_eq!(error.kind(), kind, "{error}");
    for detail in details {
        assert!(error.to_string().contains(detail), "no `{detail}` in: {error}");
    }
    error
}

/// Like [`assert_error`], and that every rank has the very same error.
#[track_caller]
pub(crate) fn assert_shared_error(
    world: &Communicator,
    result: Result<impl Debug>,
    kind: ErrorKind,
    details: &[&str],
) {
    let mine = assert_error(result, kind, details).to_string().into_bytes();
    let next = (world.rank() + 1) % world.size();
    let previous = comm_topology::sparse_exchange(world, [(next, &mine)]).unwrap();
    assert_eq!(String::from_utf8_lossy(&previous[0].1), String::from_utf8_lossy(&mine));
}

/// `odd` on the last rank and `usual` on the others.
pub(crate) fn on_last<T>(world: &Communicator, odd: T, usual: T) -> T {
    if world.rank() + 1 == world.size() { odd } else { usual }
}

/// A number below `bound` that depends only on `key`, so that any rank can work out another's.
pub(crate) fn draw(key: impl Hash, bound: usize) -> usize {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(key) as usize % bound
}

/// `count` even indices in lists for so many `ranks`, some empty. The indices depend only on `count`
/// and whether `seed` is even. If it is they are ranges, and otherwise shuffled over all 64 bits.
pub(crate) fn deal(seed: usize, count: usize, ranks: usize) -> Vec<Vec<u64>> {
    let ranges = seed.is_multiple_of(2);
    let stride = if ranges { 2 } else { 0x9E37_79B9_7F4A_7C16 };
    let mut all: Vec<_> = (0..count as u64).map(|n| n.wrapping_mul(stride)).collect();
    if !ranges {
        all.sort_by_cached_key(|index| draw((seed, index), usize::MAX));
    }
    let mut rest = &all[..];
    let list = |len| rest.split_off(..len).unwrap().to_vec();
    lengths(seed, count, ranks).into_iter().map(list).collect()
}

/// So many `pieces` that add up to `total`. Some may be zero.
pub(crate) fn lengths(key: impl Hash + Copy, total: usize, pieces: usize) -> Vec<usize> {
    let cut = |n| draw((key, n), total + total / 2 + 1).min(total);
    let mut cuts: Vec<_> = (1..pieces).map(cut).chain([0, total]).collect();
    cuts.sort_unstable();
    let mut lengths: Vec<_> = cuts.windows(2).map(|pair| pair[1] - pair[0]).collect();
    lengths.rotate_left(draw(key, pieces));
    lengths
}
