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
