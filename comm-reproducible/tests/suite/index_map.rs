//! Every way to describe a distribution, and every way to get one wrong.

use std::collections::HashMap;

use comm_core::testing::on_ranks;
use comm_reproducible::ErrorKind::{Disagreement, InvalidArgument, Limit};
use comm_reproducible::{Communicator, IndexMap, Result};

use crate::data::assert_fails;

#[track_caller]
fn assert_owners(map: Result<IndexMap>, owners: &[usize]) {
    let map = map.unwrap();
    let len = owners.len() as u64;
    assert_eq!((0..=len).map_while(|index| map.owner(index)).collect::<Vec<_>>(), owners);
    let rank = map.communicator().rank();
    let mine: Vec<u64> = (0..len).filter(|&index| owners[index as usize] == rank).collect();
    assert_eq!(map.local_ranges().flatten().collect::<Vec<_>>(), mine);
    assert_eq!((map.global_len(), map.local_len()), (len, mine.len()));
}

fn good_maps(world: &Communicator) {
    let rank = world.rank();
    assert_owners(IndexMap::from_local_len(world, rank), &[1, 2, 2]);
    assert_owners(IndexMap::from_local_len(world, 0), &[]);
    let owners = [2, 2, 2, 1, 1];
    assert_owners(IndexMap::from_local_range(world, [9..9, 3..5, 0..3][rank].clone()), &owners);
    assert_owners(IndexMap::from_counts(world, &[0, 2, 3], &[0, 3, 0]), &owners);
    assert_owners(IndexMap::from_starts(world, HashMap::from([(0, 2), (3, 1), (5, 3)])), &owners);
    assert_owners(IndexMap::from_starts(world, [(3, 3), (0, 0), (0, 1), (2, 0)]), &[1, 1, 0]);
    assert_owners(IndexMap::from_starts(world, [(0, 3)]), &[]);
    assert_owners(IndexMap::even(world, 5), &[0, 0, 1, 1, 2]);
    assert_owners(IndexMap::even(world, 1), &[0]);
    assert_owners(IndexMap::block_cyclic(world, 9, 2), &[0, 0, 1, 1, 2, 2, 0, 0, 1]);

    let given = [&[6..7, 7..9, 4..4, 0..2][..], &[], &[2..4, 4..6]][rank];
    let map = IndexMap::from_local_ranges(world, given.iter().cloned()).unwrap();
    let ends: Vec<_> = map.local_ranges().map(|range| (range.start, range.end)).collect();
    assert_eq!(ends, [&[(6, 9), (0, 2)][..], &[], &[(2, 6)]][rank]);

    let huge = IndexMap::block_cyclic(world, u64::MAX, 1 << 62).unwrap();
    assert_eq!([1 << 63, u64::MAX - 1, u64::MAX].map(|i| huge.owner(i)), [Some(2), Some(0), None]);
}

fn bad_maps(world: &Communicator) {
    let rank = world.rank();
    let ranges = |all: [(i32, i32); 3]| IndexMap::from_local_range(world, all[rank].0..all[rank].1);
    assert_fails(ranges([(1, 2), (2, 3), (3, 4)]), InvalidArgument, &["index 0", "start at 0"]);
    assert_fails(ranges([(0, 2), (2, 3), (4, 5)]), InvalidArgument, &["index 3", "gap"]);
    assert_fails(ranges([(0, 2), (2, 5), (4, 6)]), InvalidArgument, &["index 4", "overlap"]);
    assert_fails(ranges([(0, 2), (2, 5), (7, 5)]), InvalidArgument, &["rank 2", "7..5"]);
    assert_fails(ranges([(0, 2), (2, 5), (-1, 0)]), InvalidArgument, &["rank 2", "-1"]);
    assert_fails(IndexMap::from_local_ranges(world, [0..1, 0..1]), InvalidArgument, &["index 0"]);

    let counts = |counts: &[u64], starts: &[u64]| IndexMap::from_counts(world, counts, starts);
    assert_fails(counts(&[1, 1], &[0, 1, 2]), InvalidArgument, &["3 entries", "2 counts"]);
    assert_fails(counts(&[1, 1, 1], &[0, 1, 3]), InvalidArgument, &["index 2", "gap"]);
    assert_fails(counts(&[1, 1, u64::MAX], &[0, 1, 2]), InvalidArgument, &["2^64"]);
    let shift = u64::from(rank == 2);
    let moved = counts(&[4, 3 + shift, 3 - shift], &[0, 4, 7 + shift]);
    assert_fails(moved, Disagreement, &["index 7", "rank 2"]);
    assert_fails(counts(&[4, 3, 3 + shift], &[0, 4, 7]), Disagreement, &["index 10", "no rank"]);

    let starts = |entries: &[(u64, usize)]| IndexMap::from_starts(world, entries.to_vec());
    assert_fails(starts(&[]), InvalidArgument, &["sentinel"]);
    assert_fails(starts(&[(0, 0), (5, 1)]), InvalidArgument, &["index 5", "sentinel"]);
    assert_fails(starts(&[(2, 0), (5, 3)]), InvalidArgument, &["index 0"]);
    assert_fails(starts(&[(5, 3)]), InvalidArgument, &["index 0"]);
    assert_fails(starts(&[(0, 0), (2, 7), (5, 3)]), InvalidArgument, &["index 2", "rank 7"]);
    assert_fails(starts(&[(0, 0), (2, rank), (5, 3)]), Disagreement, &["index 2"]);

    assert_fails(IndexMap::even(world, 10 + shift), Disagreement, &["10", "11"]);
    assert_fails(IndexMap::block_cyclic(world, 10, 0), InvalidArgument, &["blocks of 0"]);
}

fn absurd_maps(world: &Communicator) {
    assert_fails(IndexMap::from_local_len(world, usize::MAX), InvalidArgument, &["2^64"]);
    assert_fails(IndexMap::block_cyclic(world, 1 << 60, 1), Limit, &["1152921504606846976"]);
    let count = if world.rank() == 2 { 1u64 << 60 } else { 0 };
    let ranges = (0..count).map(|i| 2 * i..2 * i + 1);
    assert_fails(IndexMap::from_local_ranges(world, ranges), Limit, &["rank 2", "limit"]);
}

#[test]
fn maps_are_built_or_refused_on_all_ranks() {
    on_ranks([3], |world| {
        bad_maps(world);
        absurd_maps(world);
        good_maps(world);
    });
}
