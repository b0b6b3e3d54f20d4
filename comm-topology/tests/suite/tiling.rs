//! The factoriser against exhaustive search, and tiles against cell-by-cell enumeration.

use std::cmp::Reverse;

use comm_core::testing::allocations;
use comm_topology::Wrap::{Bounded, Periodic};
use comm_topology::{ErrorKind, Grid, Split, Tiling};
use proptest::array::uniform3;
use proptest::prelude::*;

use crate::support::{assert_error, cells, seeded};

fn grid_for<const D: usize>(size: usize, shape: [usize; D], splits: [Split; D]) -> [usize; D] {
    Tiling::new(size, shape, [Periodic; D], splits).unwrap().grid().shape()
}

#[test]
fn known_factorisations() {
    use Split::{Auto, Even, Whole};
    assert_eq!(Grid::balanced(72, [Bounded; 2]).unwrap().shape(), [9, 8]);
    assert_eq!(Grid::balanced(24, [Bounded; 3]).unwrap().shape(), [4, 3, 2]);
    assert_eq!(grid_for(72, [500, 500], [Auto; 2]), [9, 8]);
    assert_eq!(grid_for(4, [1000, 10], [Auto; 2]), [4, 1]);
    assert_eq!(grid_for(4, [10, 1000], [Auto; 2]), [1, 4]);
    assert_eq!(grid_for(4, [8, 8, 1], [Auto; 3]), [2, 2, 1]);
    assert_eq!(grid_for(12, [64; 3], [Whole, Auto, Auto]), [1, 4, 3]);
    assert_eq!(grid_for(12, [64; 3], [Auto, Auto, Even(6)]), [2, 1, 6]);
}

#[test]
fn billions_of_factorisations_are_not_listed() {
    // 2^6 3^3 5^2 7 11 13 17 can be spread over eight axes in 3 * 10^10 ways.
    let shape = Grid::balanced(735_134_400, [Bounded; 8]).unwrap().shape();
    assert_eq!(shape.iter().product::<usize>(), 735_134_400);
    assert!(shape.iter().all(|ranks| (10..=17).contains(ranks)), "{shape:?}");
}

#[test]
fn an_even_tiling_of_a_billion_ranks_holds_no_table() {
    let tiling = Tiling::balanced(1 << 30, [(1 << 31) + 1, 1 << 31], [Bounded; 2]).unwrap();
    let last = (1 << 30) - 1;
    let queries = || {
        assert_eq!(tiling.tile(0), [0..65_537, 0..65_536]);
        assert_eq!(tiling.owner([1 << 31, (1 << 31) - 1]), Some(last));
        assert_eq!(tiling.owned_ranges(last).last().unwrap().end, (1 << 62) + (1 << 31));
        assert_eq!(tiling.grid().neighbours(last).count(), 3);
    };
    assert_eq!(allocations(queries), 0);
}

#[test]
fn the_first_tiles_take_the_remainder() {
    let tiles = |cells, size| {
        let tiling = Tiling::balanced(size, [cells], [Bounded]).unwrap();
        (0..size).flat_map(|rank| tiling.tile(rank)).collect::<Vec<_>>()
    };
    assert_eq!(tiles(11, 4), [0..3, 3..6, 6..9, 9..11]);
    assert_eq!(tiles(2, 4), [0..1, 1..2, 2..2, 2..2]);
    assert_eq!(tiles(0, 2), [0..0, 0..0]);
}

#[test]
fn tilings_with_the_same_tiles_are_equal() {
    let given = |lengths| Tiling::new(3, [7], [Bounded], [Split::Lengths(lengths)]).unwrap();
    assert_eq!(given(&[3, 2, 2]), Tiling::balanced(3, [7], [Bounded]).unwrap());
    assert_ne!(given(&[3, 2, 2]), given(&[2, 2, 3]));
}

#[test]
fn impossible_tilings_are_refused() {
    use ErrorKind::{InvalidArgument, Limit};
    use Split::{Auto, Even, Lengths, Whole};
    let cut = |splits| Tiling::new(6, [10, 10], [Bounded; 2], splits);
    assert_error(cut([Even(4), Auto]), InvalidArgument, &["6 ranks", "[4, any]"]);
    assert_error(cut([Whole, Even(3)]), InvalidArgument, &["6 ranks", "[1, 3]"]);
    assert_error(cut([Even(0), Auto]), InvalidArgument, &["[0, any]"]);
    assert_error(cut([Lengths(&[]), Auto]), InvalidArgument, &["[0, any]"]);
    assert_error(cut([Auto, Lengths(&[4, 5])]), InvalidArgument, &["axis 1", "10", "9"]);
    assert_error(cut([Lengths(&[usize::MAX, 11]), Auto]), InvalidArgument, &["axis 0"]);
    assert_error(Tiling::balanced(6, [1 << 32; 2], [Bounded; 2]), Limit, &["4294967296"]);
    assert_error(Tiling::balanced(6, [0, usize::MAX], [Bounded; 2]), Limit, &["limit"]);
}

/// Checks every query against the cells that `lengths` gives each rank.
fn check(tiling: &Tiling<3>, lengths: &[Vec<usize>; 3]) {
    let shape = tiling.shape();
    let everything = cells(shape.map(|extent| 0..extent));
    let mut owned = 0;
    for (rank, at) in cells(lengths.each_ref().map(|pieces| 0..pieces.len())).iter().enumerate() {
        let tile = [0, 1, 2].map(|axis| {
            let start: usize = lengths[axis][..at[axis]].iter().sum();
            start..start + lengths[axis][at[axis]]
        });
        assert_eq!(tiling.tile(rank), tile);
        let extents = tile.clone().map(|range| range.len());
        let mine = cells(tile);
        for (&cell, local) in mine.iter().zip(cells(extents.map(|extent| 0..extent))) {
            assert_eq!(tiling.owner(cell), Some(rank));
            assert_eq!(tiling.to_local(rank, cell), Some(local));
            assert_eq!(tiling.to_global(rank, local), Some(cell));
        }
        let found = everything.iter().filter_map(|&cell| tiling.to_local(rank, cell)).count();
        assert_eq!(found, mine.len());
        assert_eq!(tiling.to_global(rank, [0, extents[1], 0]), None);

        let rows = tiling.owned_ranges(rank);
        assert_eq!(rows.len(), if mine.is_empty() { 0 } else { extents[0] * extents[1] });
        assert_eq!(rows.flatten().map(|flat| everything[flat as usize]).collect::<Vec<_>>(), mine);
        owned += mine.len();
    }
    assert_eq!(owned, everything.len());
    assert_eq!(tiling.owner([0, shape[1], 0]), None);
}

proptest! {
    #![proptest_config(seeded(128))]

    #[test]
    fn the_factoriser_finds_the_best_grid(
        size in 1..400_usize,
        shape in uniform3(prop_oneof![1..6_usize, 1..200_usize]),
    ) {
        let [x, y, z] = shape;
        let best = cells([1..size + 1, 1..size + 1])
            .into_iter()
            .filter(|[a, b]| size % (a * b) == 0)
            .map(|[a, b]| [a, b, size / (a * b)])
            .max_by_key(|&[a, b, c]| {
                let surface = (a - 1) * y * z + (b - 1) * x * z + (c - 1) * x * y;
                (a.min(x) * b.min(y) * c.min(z), Reverse(surface), [a, b, c])
            });
        prop_assert_eq!(Some(grid_for(size, shape, [Split::Auto; 3])), best);
    }

    #[test]
    fn even_tiles_partition_the_array(size in 1..100_usize, shape in uniform3(0..12_usize)) {
        let tiling = Tiling::balanced(size, shape, [Bounded; 3]).unwrap();
        let dealt = [0, 1, 2].map(|axis| {
            let ranks = tiling.grid().shape()[axis];
            (0..ranks).map(|rank| (rank..shape[axis]).step_by(ranks).count()).collect()
        });
        check(&tiling, &dealt);
    }

    #[test]
    fn given_tiles_partition_the_array(lengths in uniform3(prop::collection::vec(0..4_usize, 1..5))) {
        let size = lengths.iter().map(Vec::len).product();
        let shape = lengths.each_ref().map(|pieces| pieces.iter().sum());
        let splits = lengths.each_ref().map(|pieces| Split::Lengths(pieces));
        check(&Tiling::new(size, shape, [Bounded; 3], splits).unwrap(), &lengths);
    }
}
