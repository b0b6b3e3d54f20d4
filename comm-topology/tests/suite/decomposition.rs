//! Decompositions on real ranks. The arithmetic behind them is tested in `tiling`.

use comm_core::testing::on_ranks;
use comm_topology::Split::{Auto, Lengths};
use comm_topology::Wrap::{Bounded, Periodic};
use comm_topology::{Decomposition, ErrorKind, sparse_exchange};

use crate::support::{assert_shared_error, on_last};

#[test]
fn every_cell_has_one_owner() {
    on_ranks([1, 4, 7], |world| {
        for shape in [[257, 19], [3, 2], [1, 1], [0, 5]] {
            let tiles = Decomposition::balanced(world, shape, [Periodic, Bounded]).unwrap();
            assert_eq!(tiles.communicator().rank(), world.rank());
            assert_eq!(tiles.cartesian().grid(), tiles.tiling().grid());

            let mine: Vec<u64> = tiles.owned_ranges().flatten().collect();
            let heard = sparse_exchange(tiles.communicator(), [(0, mine)]).unwrap();
            let mut all: Vec<u64> = heard.into_iter().flat_map(|(_, cells)| cells).collect();
            all.sort_unstable();
            let cells = if world.rank() == 0 { shape[0] * shape[1] } else { 0 };
            assert!(all.into_iter().eq(0..cells as u64));
        }
    });
}

#[test]
fn given_tiles_are_kept_and_mistakes_are_shared() {
    use ErrorKind::{Disagreement, InvalidArgument, Limit};
    on_ranks([3], |world| {
        let balanced = |shape| Decomposition::balanced(world, shape, [Bounded; 2]);
        let shapes = balanced(on_last(world, [8, 9], [8, 8]));
        assert_shared_error(world, shapes, Disagreement, &["rank 2", "[8, 9]", "[8, 8]"]);
        assert_shared_error(world, balanced([1 << 40; 2]), Limit, &["1099511627776"]);
        let absurd_on_one = balanced(on_last(world, [usize::MAX; 2], [8, 8]));
        assert_shared_error(world, absurd_on_one, Disagreement, &["rank 2"]);
        let wraps = Decomposition::balanced(world, [8], [on_last(world, Periodic, Bounded)]);
        assert_shared_error(world, wraps, Disagreement, &["rank 2", "Periodic"]);

        let given = |lengths: &[usize]| {
            Decomposition::new(world, [4, 10], [Bounded; 2], [Auto, Lengths(lengths)])
        };
        let lengths = given(on_last(world, &[1, 1, 8], &[0, 2, 8]));
        assert_shared_error(world, lengths, Disagreement, &["rank 2", "[1, 1, 8]"]);
        assert_shared_error(world, given(&[5, 5]), InvalidArgument, &["3 ranks", "[any, 2]"]);
        assert_shared_error(world, given(&[1, 1, 1]), InvalidArgument, &["10", "3"]);

        let columns = [0..0, 0..2, 2..10][world.rank()].clone();
        assert_eq!(given(&[0, 2, 8]).unwrap().tile(), [0..4, columns]);
    });
}
