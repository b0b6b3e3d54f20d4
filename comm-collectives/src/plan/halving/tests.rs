//! Runs the schedules, long and short, for many ranks in one process.

use std::collections::{HashMap, VecDeque};

use comm_core::internal::plan::schedule::simulation::{Cluster, clusters, small_clusters};
use comm_core::internal::plan::schedule::{self, Step};

use super::*;

/// The ranks that went into a value, and a hash of how they were grouped.
type Value = (Range<usize>, u64);

fn join(left: &Value, right: &Value) -> Value {
    assert_eq!(left.0.end, right.0.start, "only adjacent runs merge, the lower on the left");
    (
        left.0.start..right.0.end,
        (left.1 ^ 0x55).wrapping_mul(0x9E37_79B9_7F4A_7C15).rotate_left(23) ^ right.1,
    )
}

fn leaf(rank: usize, index: usize) -> Value {
    (rank..rank + 1, (rank * 1000 + index) as u64)
}

fn tree(size: usize, index: usize) -> Value {
    let mut level: Vec<Value> = (0..size).map(|rank| leaf(rank, index)).collect();
    while level.len() > 1 {
        let up =
            |pair: &[Value]| pair.get(1).map_or(pair[0].clone(), |right| join(&pair[0], right));
        level = level.chunks(2).map(up).collect();
    }
    level.remove(0)
}

struct Rank {
    moves: VecDeque<Move>,
    stores: [Vec<Value>; 2],
    sent: bool,
    moved: usize,
}

/// Returns every rank's result, the rounds taken, and the most elements that a rank moved. In a
/// round a rank makes one move, and gets only what was sent by the start of its second half.
fn simulate(size: usize, count: usize, moves: Schedule<'_>) -> (Vec<Vec<Value>>, u32, usize) {
    let rank = |rank| {
        let values: Vec<Value> = (0..count).map(|index| leaf(rank, index)).collect();
        Rank {
            moves: moves(rank, size).into(),
            stores: [values.clone(), values],
            sent: false,
            moved: 0,
        }
    };
    let mut ranks: Vec<Rank> = (0..size).map(rank).collect();
    let mut mail: HashMap<(usize, usize), VecDeque<Vec<Value>>> = HashMap::new();
    let mut rounds = 0;
    while ranks.iter().any(|rank| !rank.moves.is_empty()) {
        rounds += 1;
        assert!(rounds < 200, "{size} ranks deadlock");
        for (me, rank) in ranks.iter_mut().enumerate().filter(|(_, rank)| !rank.sent) {
            if let Some(&Move::Transfer { peer, store, send: Some(fraction), .. }) =
                rank.moves.front()
            {
                let values = rank.stores[store as usize][fraction.range(count)].to_vec();
                (rank.sent, rank.moved) = (true, rank.moved + values.len());
                mail.entry((me, peer)).or_default().push_back(values);
            }
        }
        for (me, rank) in ranks.iter_mut().enumerate() {
            let (store, fraction, merge, theirs) = match rank.moves.front() {
                Some(&Move::Transfer { peer, store, receive: Some((fraction, merge)), .. }) => {
                    let Some(theirs) = mail.get_mut(&(peer, me)).and_then(VecDeque::pop_front)
                    else {
                        continue;
                    };
                    rank.moved += theirs.len();
                    (store, fraction.range(count), merge, theirs)
                }
                Some(Move::Join(fraction)) => {
                    let theirs =
                        rank.stores[Store::Scratch as usize][fraction.range(count)].to_vec();
                    (Store::Buffer, fraction.range(count), Merge::Right, theirs)
                }
                _ => (Store::Buffer, 0..0, Merge::Replace, Vec::new()),
            };
            assert_eq!(fraction.len(), theirs.len());
            for (ours, theirs) in rank.stores[store as usize][fraction].iter_mut().zip(theirs) {
                *ours = match merge {
                    Merge::Left => join(&theirs, ours),
                    Merge::Right => join(ours, &theirs),
                    Merge::Replace => theirs,
                };
            }
            rank.moves.pop_front();
            rank.sent = false;
        }
    }
    assert!(mail.values().all(VecDeque::is_empty), "a message was never received");
    let moved = ranks.iter().map(|rank| rank.moved).max().unwrap();
    (ranks.into_iter().map(|Rank { stores: [buffer, _], .. }| buffer).collect(), rounds, moved)
}

type Schedule<'a> = &'a dyn Fn(usize, usize) -> Vec<Move>;

fn whole(steps: Vec<Step>) -> Vec<Move> {
    let transfer = |Step { peer, send, receive }| Move::Transfer {
        peer,
        store: Store::Buffer,
        send: send.then_some(Fraction::WHOLE),
        receive: receive.map(|merge| (Fraction::WHOLE, merge)),
    };
    steps.into_iter().map(transfer).collect()
}

/// Checks every rank's result, and returns the rounds and the elements moved.
fn check(size: usize, count: usize, moves: Schedule<'_>, in_tree_order: bool) -> (u32, usize) {
    let (results, rounds, moved) = simulate(size, count, moves);
    assert!(results.iter().all(|result| *result == results[0]), "{size} ranks differ");
    for (index, value) in results[0].iter().enumerate() {
        assert_eq!(value.0, 0..size);
        assert!(!in_tree_order || *value == tree(size, index), "{size} ranks leave the tree");
    }
    (rounds, moved)
}

fn depth(size: usize) -> u32 {
    size.next_power_of_two().ilog2()
}

#[test]
fn short_vectors_take_logarithmic_rounds() {
    for size in (1..=130).chain([4095, 4097, 65_535, 65_536]) {
        let (rounds, _) =
            check(size, 1, &|rank, size| whole(schedule::tree_order(rank, size)), true);
        assert!(rounds <= 2 * depth(size), "{rounds} rounds on {size} ranks");
        assert!(!size.is_power_of_two() || rounds == depth(size));
        let (rounds, _) =
            check(size, 1, &|rank, size| whole(schedule::fewest_rounds(rank, size)), false);
        assert!(rounds <= size.ilog2() + 2, "{rounds} rounds on {size} ranks");
    }
}

#[test]
fn long_vectors_move_a_constant_number_of_times() {
    let sizes = (1..=70).map(|size| (size, 257)).chain([(257, 1024), (511, 1024)]);
    for (size, count) in sizes {
        for (moves, in_tree_order) in [(&tree_order as Schedule<'_>, true), (&fastest, false)] {
            let (_, moved) = check(size, count, moves, in_tree_order);
            assert!(moved <= 7 * count + 32, "{moved} of {count} elements on {size} ranks");
        }
    }
}

#[test]
fn long_vectors_take_logarithmic_rounds() {
    for size in [3, 127, 129, 4095, 65_535, 65_536] {
        let (rounds, _) = check(size, 3, &tree_order, true);
        assert!(rounds <= 5 * depth(size), "{rounds} rounds on {size} ranks");
    }
}

#[test]
fn long_vectors_merge_in_the_order_of_the_positions() {
    let larger = clusters(250, 12).into_iter().chain(clusters(240, 48));
    for Cluster { node_of, .. } in small_clusters().chain(larger) {
        let nodes = NodeMap::new(&node_of);
        let among_positions = |position, _| {
            let mut moves = by_node(&nodes, position);
            for step in &mut moves {
                if let Move::Transfer { peer, .. } = step {
                    *peer = nodes.position(*peer);
                }
            }
            moves
        };
        check(node_of.len(), 67, &among_positions, false);
    }
}

/// How many times over the busiest node sends a vector to others, and how many of its ranks do.
fn across_the_network(node_of: &[usize]) -> (usize, usize) {
    const COUNT: usize = 1 << 20;
    let nodes = NodeMap::new(node_of);
    let mut sent = vec![(0, 0); node_of.len()];
    for (position, &rank) in nodes.ranks().iter().enumerate() {
        let leaving = by_node(&nodes, position).into_iter().map(|step| match step {
            Move::Transfer { peer, send: Some(part), .. } if node_of[peer] != node_of[rank] => {
                part.range(COUNT).len()
            }
            _ => 0,
        });
        let (leaving, (elements, ranks)) = (leaving.sum::<usize>(), sent[node_of[rank]]);
        sent[node_of[rank]] = (elements + leaving, ranks + usize::from(leaving > 0));
    }
    let (elements, ranks) = sent.into_iter().max().unwrap();
    (elements.div_ceil(COUNT), ranks)
}

#[test]
fn a_node_sends_a_long_vector_a_few_times_however_many_ranks_it_has() {
    for (per_node, working) in [(48, 32), (96, 64), (128, 128)] {
        for (nodes, times) in [(16, 2), (21, 3)] {
            let [blocks, uneven, round_robin] = clusters(nodes * per_node, per_node);
            assert_eq!(across_the_network(&blocks.node_of), (times, working));
            assert_eq!(across_the_network(&round_robin.node_of), (times, working));
            assert!(across_the_network(&uneven.node_of).0 <= 2 * depth(per_node) as usize);
        }
    }
}
