//! Runs the ranks' schedules against each other in one process.

use std::collections::{HashMap, VecDeque};

use comm_core::internal::Partial;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::index_map::layout::{Claim, Layout};
use crate::serial;
use crate::terms::Feed;

/// Neither associative nor commutative, so any other order gives another result.
fn scramble(left: u64, right: u64) -> u64 {
    (left.rotate_left(23) ^ right).wrapping_mul(0x9E37_79B9_7F4A_7C15).wrapping_add(left)
}

/// One rank's state once it has reduced its own part, in which each value is its index.
fn reduce_locally(layout: &Layout, ranks: &[usize], position: usize) -> Lists<u64> {
    let ranges = layout.ranges(ranks[position]);
    let values: Vec<u64> = ranges.iter().cloned().flatten().collect();
    let mut lists = Lists::new(Schedule::new(layout, ranks, position).unwrap(), 1, 0).unwrap();
    let fill = |stack: &mut Vec<u64>| {
        values.chunks(position % 40 + 1).feed(Local {
            ranges,
            len: values.len(),
            op: &scramble,
            engine: &Engine::new(Backend::fastest()),
            stack,
            #[cfg(feature = "rayon")]
            wave: &mut Vec::new(),
        })
    };
    lists.push(scramble, fill).unwrap();
    lists
}

/// Checks every rank's result, and returns the number of rounds on the longest chain of messages.
fn check(size: usize, claims: Vec<Claim>) -> usize {
    let layout = Layout::new(size, claims).unwrap();
    let ranks = layout.ranks_by_first_index().unwrap();
    let mut states: Vec<_> = (0..size).map(|p| (reduce_locally(&layout, &ranks, p), 0)).collect();
    let mut mail: HashMap<[usize; 2], VecDeque<Vec<u8>>> = HashMap::new();
    let mut sent = vec![None; size];
    let mut rounds = 0;
    while states.iter().any(|(lists, next)| *next < lists.schedule.stages.len()) {
        rounds += 1;
        assert!(rounds < 100, "the schedules are stuck");
        for sending in [true, false] {
            for (&rank, (lists, next)) in ranks.iter().zip(&mut states) {
                let Some(step) = lists.schedule.stages.get(*next).map(|s| s.step) else { continue };
                let mut message = vec![0; lists.message_bytes(*next)];
                let mut partial = Merging { lists, op: Some(scramble) };
                if sending {
                    if step.send && sent[rank].replace(*next) != Some(*next) {
                        let len = partial.write(*next, &mut message);
                        message.truncate(len);
                        mail.entry([rank, step.peer]).or_default().push_back(message);
                    }
                } else if let Some(merge) = step.receive {
                    if let Some(message) = mail.entry([step.peer, rank]).or_default().pop_front() {
                        partial.read(*next, merge, &message).unwrap();
                        *next += 1;
                    }
                } else {
                    *next += 1;
                }
            }
        }
    }
    assert!(mail.values().all(VecDeque::is_empty));
    let expected = serial::reduce(&(0..layout.len()).collect::<Vec<_>>(), scramble);
    for (lists, _) in &states {
        assert_eq!(lists.roots().unwrap().collect::<Vec<_>>(), [expected]);
    }
    rounds
}

/// Consecutive ranges with these lengths and owners.
fn consecutive(ranges: impl IntoIterator<Item = (u64, usize)>) -> Vec<Claim> {
    let claim = |end: &mut u64, (len, rank)| {
        *end += len;
        Some([*end - len, *end, rank as u64])
    };
    ranges.into_iter().scan(0, claim).collect()
}

fn shuffled_claims() -> impl Strategy<Value = (usize, Vec<Claim>)> {
    (1..70usize).prop_flat_map(|size| {
        let ranges = prop::collection::vec((prop_oneof![0..4u64, 0..300u64], 0..size), 0..60);
        (Just(size), ranges.prop_map(consecutive).prop_shuffle())
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn any_ownership_gives_the_serial_result((size, claims) in shuffled_claims()) {
        prop_assert!(check(size, claims) <= size.ilog2() as usize + 2);
    }
}

#[test]
fn every_short_length_gives_the_serial_result() {
    for (len, size) in (0..70).flat_map(|len| (1..10).map(move |size| (len, size))) {
        check(size, consecutive((0..len).map(|index| (1, index * size / len))));
        check(size, consecutive((0..len).map(|index| (1, index % size))));
    }
}

#[test]
fn thousands_of_ranks_give_the_serial_result() {
    for (size, ranges) in [(4096, 4096), (3001, 2000), (1000, 5000)] {
        let scattered = |i| (scramble(i, 1) % 23, (i as usize * 1237) % size);
        assert!(check(size, consecutive((0..ranges).map(scattered))) <= 13);
    }
}

#[test]
fn rounds_traffic_and_memory_are_logarithmic_on_65536_ranks() {
    for size in [65_536usize, 65_535, 40_001] {
        let claims = consecutive((0..size).map(|rank| (1_000_000_007 + rank as u64, rank)));
        let layout = Layout::new(size, claims).unwrap();
        let ranks = layout.ranks_by_first_index().unwrap();
        let (log_p, log_n) = (size.ilog2() as usize, layout.len().ilog2() as usize + 1);
        for position in (0..size).step_by(997).chain([1, size - 1]) {
            let schedule = Schedule::new(&layout, &ranks, position).unwrap();
            assert!(schedule.stages.len() <= log_p + 2 && schedule.root.is_some());
            for stage in &schedule.stages {
                assert!(stage.send.len().max(stage.receive) <= 2 * log_n);
            }
            assert!(schedule.slots <= 4 * log_n * (log_p + 2));
        }
    }
}

#[test]
#[ignore = "heavy: builds 65,536 schedules"]
fn all_of_65536_ranks_get_the_serial_result_in_16_rounds() {
    let claims = consecutive((0..65_536).map(|rank| (1 + scramble(rank as u64, 1) % 23, rank)));
    assert_eq!(check(65_536, claims), 16);
}

#[test]
fn indices_reach_the_end_of_u64() {
    let layout = Layout::new(2, vec![[0, 5, 1], [5, u64::MAX, 0]]).unwrap();
    let schedule = Schedule::new(&layout, &[1, 0], 0).unwrap();
    // 5..8 is two blocks, 8..2^63 is sixty, and the rest has one for each bit of 2^63 - 1.
    assert_eq!((schedule.stages[0].send.len(), schedule.stages[0].receive), (2, 2 + 60 + 63));
    assert_eq!(schedule.root, Some(schedule.slots as u32 - 1));
}
