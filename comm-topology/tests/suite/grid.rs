//! The pure grid against known values and a walk of single steps.

use comm_topology::Wrap::{Bounded, Periodic};
use comm_topology::{Compass, ErrorKind, Grid, Shift};
use proptest::array::uniform3;
use proptest::prelude::*;

use crate::support::{assert_error, cells, seeded, wrap};

#[test]
fn a_periodic_cube_has_diagonals_and_faces() {
    let cube = Grid::new([2; 3], [Periodic; 3]).unwrap();
    assert_eq!(cube.shift(0, [1, 1, 0]), Shift { source: Some(6), destination: Some(6) });
    assert_eq!(cube.sub_grid_ranks(0, [0, 1]).unwrap().collect::<Vec<_>>(), [0, 2, 4, 6]);
    assert_eq!(cube.sub_grid_ranks(3, [1, 0]).unwrap().collect::<Vec<_>>(), [1, 5, 3, 7]);
}

#[test]
fn neighbours_are_faces_edges_and_corners() {
    let grid = Grid::new([3; 3], [Bounded; 3]).unwrap();
    let kinds = |rank| {
        [1, 2, 3].map(|axes| grid.neighbours(rank).filter(|n| n.axes_crossed() == axes).count())
    };
    assert_eq!(kinds(13), [6, 12, 8]);
    assert_eq!(kinds(0), [3, 3, 1]);

    let alone = Grid::new([1; 4], [Periodic; 4]).unwrap();
    assert_eq!(alone.neighbours(0).map(|n| n.rank).collect::<Vec<_>>(), [0; 80]);
}

#[test]
fn north_is_the_lower_row_and_edges_have_no_diagonals() {
    let grid = Grid::new([3, 4], [Bounded; 2]).unwrap();
    let around = |at| Compass::ALL.map(|to| grid.neighbour(grid.rank(at), to.offset()));
    assert_eq!(around([1, 1]), [0, 1, 2, 4, 6, 8, 9, 10].map(Some));
    assert_eq!(around([0, 1]), [None, None, None, Some(0), Some(2), Some(4), Some(5), Some(6)]);
    assert_eq!(around([2, 3]), [Some(6), Some(7), None, Some(10), None, None, None, None]);
    assert_eq!(grid.neighbour(5, Compass::North.offset()), Some(1));
    assert_eq!(grid.neighbour(5, Compass::SouthWest.offset()), Some(8));

    let counts: Vec<_> = (0..12).map(|rank| grid.neighbours(rank).count()).collect();
    assert_eq!(counts, [3, 5, 5, 3, 5, 8, 8, 5, 3, 5, 5, 3]);
    assert!(grid.neighbours(5).map(|n| n.offset).eq(Compass::ALL.map(Compass::offset)));
    for direction in Compass::ALL {
        assert_eq!(direction.opposite().offset(), direction.offset().map(|step| -step));
    }
}

#[test]
fn extreme_offsets_do_not_overflow() {
    // 2^63 leaves 1 when divided by 7.
    let ring = Grid::new([7], [Periodic]).unwrap();
    assert_eq!(ring.shift(3, [isize::MIN]), Shift { source: Some(4), destination: Some(2) });
    assert_eq!(ring.neighbour(3, [isize::MAX]), Some(3));
    let line = Grid::new([7], [Bounded]).unwrap();
    assert_eq!(line.shift(3, [isize::MIN]), Shift { source: None, destination: None });
}

#[test]
fn impossible_grids_are_refused() {
    assert_error(Grid::new([2, 0], [Bounded; 2]), ErrorKind::InvalidArgument, &["[2, 0]"]);
    assert_error(Grid::new([1 << 32; 2], [Bounded; 2]), ErrorKind::Limit, &["4294967296"]);
    assert_error(Grid::balanced(0, [Bounded; 2]), ErrorKind::InvalidArgument, &["0"]);
    assert_error(Grid::balanced(usize::MAX, [Bounded; 2]), ErrorKind::Limit, &["2147483647"]);
    let grid = Grid::new([2, 3], [Bounded; 2]).unwrap();
    assert_error(grid.sub_grid([1, 1]), ErrorKind::InvalidArgument, &["[1, 1]"]);
    assert_error(grid.sub_grid([2]), ErrorKind::InvalidArgument, &["[2]"]);
}

#[test]
#[should_panic(expected = "rank 6 is outside a grid of [2, 3]")]
fn a_rank_outside_the_grid_panics() {
    Grid::new([2, 3], [Periodic; 2]).unwrap().coordinates(6);
}

#[test]
#[should_panic(expected = "coordinates [0, 3] are outside a grid of [2, 3]")]
fn coordinates_outside_the_grid_panic() {
    Grid::new([2, 3], [Periodic; 2]).unwrap().rank([0, 3]);
}

proptest! {
    #![proptest_config(seeded(128))]

    #[test]
    fn a_shift_equals_a_walk_of_single_steps(
        shape in uniform3(1..7_usize),
        wrap in uniform3(wrap()),
        offset in uniform3(-8..9_isize),
    ) {
        let grid = Grid::new(shape, wrap).unwrap();
        let positions = cells(shape.map(|ranks| 0..ranks));
        let walk = |mut at: [usize; 3], offset: [isize; 3]| {
            for axis in 0..3 {
                let last = shape[axis] - 1;
                for _ in 0..offset[axis].abs() {
                    at[axis] = match (offset[axis] > 0, at[axis]) {
                        (true, here) if here < last => here + 1,
                        (false, here) if here > 0 => here - 1,
                        _ if wrap[axis] == Bounded => return None,
                        (_, here) => last - here,
                    };
                }
            }
            positions.iter().position(|&position| position == at)
        };
        for (rank, &at) in positions.iter().enumerate() {
            prop_assert_eq!((grid.coordinates(rank), grid.rank(at)), (at, rank));
            let source = walk(at, offset.map(|step| -step));
            prop_assert_eq!(grid.shift(rank, offset), Shift { source, destination: walk(at, offset) });
        }
    }
}
