//! Runs the ranks' schedules against each other in one process.

use comm_core::internal::plan::schedule::simulation::{Cluster, Player, clusters, simulate};
use comm_core::internal::plan::schedule::{NodeMap, UNMERGED_BYTES};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::schedule::schedule;
use super::*;
use crate::index_map::layout::{Claim, Layout};
use crate::serial;
use crate::terms::Feed;

/// Neither associative nor commutative, so any other order gives another result.
fn scramble(left: u64, right: u64) -> u64 {
    (left.rotate_left(23) ^ right).wrapping_mul(0x9E37_79B9_7F4A_7C15).wrapping_add(left)
}

/// One rank's state once it has reduced its own part, in which each value is its index.
fn reduce_locally(layout: &Layout, nodes: &NodeMap, position: usize) -> Lists<u64> {
    let ranges = layout.ranges(nodes.ranks()[position]);
    let values: Vec<u64> = ranges.iter().cloned().flatten().collect();
    let mut lists = Lists::new(schedule(layout, nodes, position).unwrap(), 1, 0).unwrap();
    let fill = |stack: &mut Vec<u64>| {
        values.chunks(position % 40 + 1).feed(TreeSink {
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

/// The layout, and the nodes lined up for it.
fn lay_out(node_of: &[usize], claims: Vec<Claim>) -> (Layout, NodeMap) {
    let layout = Layout::new(node_of.len(), claims).unwrap();
    let nodes = NodeMap::new(node_of).in_order(layout.ranks_by_first_index().unwrap());
    (layout, nodes)
}

/// Checks every rank's result, and returns the number of rounds on the longest chain of messages.
fn check_on(node_of: &[usize], claims: Vec<Claim>) -> usize {
    let (layout, nodes) = lay_out(node_of, claims);
    let mut states: Vec<_> =
        (0..node_of.len()).map(|p| reduce_locally(&layout, &nodes, p)).collect();
    let mut players = Vec::new();
    for (&rank, lists) in nodes.ranks().iter().zip(&mut states) {
        let bytes = (0..).map(|step| lists.message_bytes(step));
        let steps = lists.schedule.steps().into_iter().zip(bytes).collect();
        players.push(Player { rank, steps, partial: Merging { lists, op: Some(scramble) } });
    }
    let rounds = simulate(&mut players);
    let expected = serial::reduce(&(0..layout.len()).collect::<Vec<_>>(), scramble);
    for lists in &states {
        assert_eq!(lists.roots().unwrap().collect::<Vec<_>>(), [expected]);
    }
    rounds
}

/// `check_on` one node.
fn check(size: usize, claims: Vec<Claim>) -> usize {
    check_on(&vec![0; size], claims)
}

/// Consecutive ranges with these lengths and owners.
fn consecutive(ranges: impl IntoIterator<Item = (u64, usize)>) -> Vec<Claim> {
    let claim = |end: &mut u64, (len, rank)| {
        *end += len;
        Some([*end - len, *end, rank as u64])
    };
    ranges.into_iter().scan(0, claim).collect()
}

fn one_range_each(size: usize) -> Vec<Claim> {
    consecutive((0..size).map(|rank| (scramble(rank as u64, 1) % 23, rank)))
}

fn long_range_each(size: usize) -> Vec<Claim> {
    consecutive((0..size).map(|rank| (1_000_000_007 + rank as u64, rank)))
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

    #[test]
    fn so_does_any_placement(
        (size, claims) in shuffled_claims(),
        nodes in 2..12usize,
        dice in prop::collection::vec(0..1000usize, 70),
    ) {
        check_on(&Vec::from_iter(dice[..size].iter().map(|die| die % nodes % size)), claims);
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
    for Cluster { node_of, .. } in [48, 96, 128].into_iter().flat_map(|it| clusters(3001, it)) {
        check_on(&node_of, one_range_each(3001));
    }
}

#[test]
fn rounds_traffic_and_memory_are_logarithmic_on_65536_ranks() {
    for size in [65_536usize, 65_535, 40_001] {
        let (layout, nodes) = lay_out(&vec![0; size], long_range_each(size));
        let (log_p, log_n) = (size.ilog2() as usize, layout.len().ilog2() as usize + 1);
        for position in (0..size).step_by(997).chain([1, size - 1]) {
            let schedule = schedule(&layout, &nodes, position).unwrap();
            assert!(schedule.stages.len() <= log_p + 2 && schedule.root.is_some());
            assert!(schedule.width() <= 2 * log_n);
            assert!(schedule.slots <= 4 * log_n * (log_p + 2));
        }
    }
}

#[test]
fn a_sum_on_65536_ranks_need_not_fall_back_on_the_flat_schedule() {
    for per_node in [48, 96, 128] {
        for Cluster { name, node_of } in clusters(65_536, per_node) {
            let (layout, nodes) = lay_out(&node_of, long_range_each(65_536));
            let runs = if nodes.is_interleaved() { per_node } else { 1 };
            let log_n = layout.len().ilog2() as usize + 1;
            for rank in [0, 1000, 40_000, 65_535] {
                let leader = node_of.iter().position(|&node| node == node_of[rank]).unwrap();
                let position = nodes.position(leader);
                let schedule = schedule(&layout, &nodes, position).unwrap();
                assert_eq!(schedule.steps(), NodeMap::new(&node_of).steps(position), "{name}");
                assert!(schedule.width() <= runs * 2 * log_n, "{name}: {}", schedule.width());
                assert!(schedule.width() * size_of::<f64>() <= UNMERGED_BYTES, "{name}");
            }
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
#[ignore = "heavy: builds 65,536 schedules many times"]
fn all_of_65536_ranks_get_the_serial_result_on_any_nodes() {
    for Cluster { node_of, .. } in [48, 96, 128].into_iter().flat_map(|it| clusters(65_536, it)) {
        check_on(&node_of, one_range_each(65_536));
    }
}

#[test]
fn indices_reach_the_end_of_u64() {
    let layout = Layout::new(2, vec![[0, 5, 1], [5, u64::MAX, 0]]).unwrap();
    let schedule = schedule(&layout, &NodeMap::flat(vec![1, 0]), 0).unwrap();
    // 5..8 is two blocks, 8..2^63 is sixty, and the rest has one for each bit of 2^63 - 1.
    assert_eq!((schedule.stages[0].send.len(), schedule.stages[0].receive), (2, 2 + 60 + 63));
    assert_eq!(schedule.root, Some(schedule.slots as u32 - 1));
}
