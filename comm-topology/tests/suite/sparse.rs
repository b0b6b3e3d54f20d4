//! The sparse exchange, against a serial list of everybody's messages.

use std::thread::sleep;
use std::time::Duration;

use comm_core::testing::on_ranks;
use comm_topology::{ErrorKind, sparse_exchange};

use crate::support::{assert_shared_error, draw, on_last};

/// What `rank` sends in `round`: often nothing, sometimes several messages to one rank or to itself.
fn outgoing(size: usize, rank: usize, round: usize) -> Vec<(usize, Vec<[usize; 2]>)> {
    let message = |n| {
        let key = (rank, round, n);
        let length = if round == 7 { 70_000 } else { draw((key, "length"), 4) };
        (draw(key, size), (0..length).map(|i| [round, 8 * i + n]).collect())
    };
    (0..draw((rank, round), 6).saturating_sub(1)).map(message).collect()
}

#[test]
fn back_to_back_rounds_never_mix_even_with_a_slow_rank() {
    on_ranks([1, 2, 5, 8], |world| {
        let (me, size) = (world.rank(), world.size());
        for round in 0..120 {
            if round % 3 == 0 && me == round / 30 % size {
                sleep(Duration::from_millis(2));
            }
            let received = sparse_exchange(world, outgoing(size, me, round)).unwrap();
            let from = |source| {
                let mine = outgoing(size, source, round).into_iter().filter(|(to, _)| *to == me);
                mine.map(move |(_, message)| (source, message))
            };
            assert!(received.into_iter().eq((0..size).flat_map(from)), "round {round}");
        }
    });
}

#[test]
fn tens_of_thousands_of_messages_keep_their_order() {
    on_ranks([3], |world| {
        // Some are long enough to travel by themselves, between the packets of the others.
        let message = |from: usize, n: usize| {
            vec![from + 3 * n; if n.is_multiple_of(997) { 1025 } else { n % 5 }]
        };
        let (me, all) = (world.rank(), || 0..60_000);
        let received = sparse_exchange(world, all().map(|n| (n % 3, message(me, n)))).unwrap();
        let from = |from| all().filter(move |n| n % 3 == me).map(move |n| (from, message(from, n)));
        assert!(received.into_iter().eq((0..3).flat_map(from)));
    });
}

#[test]
fn mistakes_are_shared_and_deliver_nothing() {
    on_ranks([3], |world| {
        let beyond = sparse_exchange(world, [(0, [1_u8]), (on_last(world, 3, 1), [2])]);
        assert_shared_error(world, beyond, ErrorKind::InvalidArgument, &["rank 2", "3"]);
        let types = match world.rank() {
            2 => sparse_exchange(world, [(0, [2_u8])]).map(drop),
            _ => sparse_exchange(world, [(0, [true])]).map(drop),
        };
        assert_shared_error(world, types, ErrorKind::Disagreement, &["rank 2", "u8", "bool"]);
        assert_eq!(
            sparse_exchange(world, [(world.rank(), [7_u8])]).unwrap(),
            [(world.rank(), vec![7])]
        );
    });
}
