//! Migration, against a serial list of everybody's items.

use comm_core::testing::on_ranks;
use comm_topology::{Decomposition, ErrorKind, Wrap};

use crate::support::{assert_shared_error, draw, on_last};

const WRAP: [Wrap; 2] = [Wrap::Periodic, Wrap::Bounded];

/// A cell, the rank that the item starts on, and its number there.
type Item = [usize; 4];

fn cell(&[y, x, ..]: &Item) -> [isize; 2] {
    [y as isize, x as isize]
}

#[test]
fn items_reach_their_owners_in_the_stated_order() {
    on_ranks([1, 2, 5, 6], |world| {
        for (shape, count) in [([1, 2], 9), ([7, 5], 0), ([7, 5], 40), ([30, 31], 20_000)] {
            let tiles = Decomposition::balanced(world, shape, WRAP).unwrap();
            let items_of = |rank: usize| {
                let item = move |n| {
                    [draw((rank, n, 'y'), shape[0]), draw((rank, n, 'x'), shape[1]), rank, n]
                };
                (0..if rank == 1 { 0 } else { count }).map(item)
            };
            let mut items: Vec<Item> = items_of(world.rank()).collect();
            tiles.migrate(&mut items, cell).unwrap();

            let [rows, columns] = tiles.tile();
            let all = (0..world.size()).flat_map(items_of);
            let mut expected: Vec<_> =
                all.filter(|[y, x, ..]| rows.contains(y) && columns.contains(x)).collect();
            expected.sort_by_key(|&[_, _, from, _]| from != world.rank());
            assert_eq!(items, expected, "{shape:?}");
        }
    });
}

#[test]
fn mistakes_are_shared_and_move_nothing() {
    on_ranks([3], |world| {
        let tiles = Decomposition::balanced(world, [6, 4], WRAP).unwrap();
        for stray in [[-1, 0], [6, 0], [0, 4], [isize::MIN, isize::MAX]] {
            let before = vec![[0, 0], [5, 3], on_last(world, stray, [2, 2])];
            let mut items = before.clone();
            let result = tiles.migrate(&mut items, |&cell| cell);
            let details = ["rank 2", "item 2", &format!("{stray:?}"), "[6, 4]"];
            assert_shared_error(world, result, ErrorKind::InvalidArgument, &details);
            assert_eq!(items, before);
        }
        let other = on_last(world, tiles.refined([2, 2]).unwrap(), tiles);
        let result = other.migrate(&mut vec![[0, 0]], |&cell| cell);
        assert_shared_error(world, result, ErrorKind::Disagreement, &["[12, 8]", "[6, 4]"]);
    });
}
