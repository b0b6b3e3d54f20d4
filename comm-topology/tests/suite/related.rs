//! Kernels on arrays of related grids, against serial sums over global indices.

use std::panic::{AssertUnwindSafe, catch_unwind};

use comm_core::testing::on_ranks;
use comm_topology::Wrap::{Bounded, Periodic};
use comm_topology::{Array, Communicator, Decomposition, Layout, Redistribution};

use crate::support::{cells, draw};

type Index = [isize; 2];

fn noise(field: u8, index: Index) -> i64 {
    draw((field, index), 1 << 20) as i64
}

/// This rank's tile and `width` layers around it, each cell set from its global index.
fn window(tiles: &Decomposition<2>, width: usize, value: &dyn Fn(Index) -> i64) -> Array<i64, 2> {
    let places = cells(tiles.tile().map(|range| range.start..range.end + 2 * width));
    let values = places.into_iter().map(|at| value(at.map(|n| n as isize - width as isize)));
    Array::from_vec(Layout::from(tiles).padded([(width, width); 2]), values.collect()).unwrap()
}

#[track_caller]
fn assert_tile(array: &Array<i64, 2>, value: &dyn Fn(Index) -> i64) {
    let expected: Vec<_> =
        cells(array.tile()).into_iter().map(|at| value(at.map(|n| n as isize))).collect();
    assert_eq!(array.owned_rows().collect::<Vec<_>>().concat(), expected, "{array:?}");
}

/// The divergence in the cells, and the gradient on the faces across the last axis.
fn staggered(tiles: &Decomposition<2>) {
    let [down, across] = [0, 1].map(|axis| tiles.staggered([axis]).unwrap());
    let (v, mut u) = (window(&down, 1, &|at| noise(0, at)), window(&across, 2, &|at| noise(1, at)));
    let mut divergence = Array::new(tiles, 0).unwrap();
    for (row, out) in divergence.rows_mut(divergence.owned()) {
        let [north, south] = v.stencil(row, [[0, 0], [1, 0]]);
        let [west, east] = u.stencil(row, [[0, 0], [0, 1]]);
        (0..row.len()).for_each(|i| out[i] = south[i] - north[i] + east[i] - west[i]);
    }
    assert_tile(&divergence, &|[y, x]| {
        noise(0, [y + 1, x]) - noise(0, [y, x]) + noise(1, [y, x + 1]) - noise(1, [y, x])
    });

    let pressure = window(tiles, 1, &|at| noise(2, at));
    for row in u.owned().rows() {
        let [west, east] = pressure.stencil(row, [[0, -1], [0, 0]]);
        u.row_mut(row).iter_mut().enumerate().for_each(|(i, u)| *u -= east[i] - west[i]);
    }
    assert_tile(&u, &|[y, x]| noise(1, [y, x]) - noise(2, [y, x]) + noise(2, [y, x - 1]));
}

/// Restricts 13x7 cells level by level down to one, by factors that divide no axis. Each level also
/// moves onto the last two ranks and back, and is prolonged.
fn levels(world: &Communicator) {
    const FACTORS: [usize; 2] = [2, 3];
    const CHILDREN: [Index; 6] = [[0, 0], [0, 1], [0, 2], [1, 0], [1, 1], [1, 2]];
    // The sum of the finest cells under a cell of a level.
    let total = |level: u32, [y, x]: Index| -> i64 {
        let finest = cells([0..13, 0..7]).into_iter().map(|at| at.map(|n| n as isize));
        let under = |&[j, i]: &Index| [j / 2_isize.pow(level), i / 3_isize.pow(level)] == [y, x];
        finest.filter(under).map(|at| noise(3, at)).sum()
    };
    let last_two = world.split((world.rank() + 2 >= world.size()).then_some(0), 0).unwrap();
    let mut fine = Decomposition::balanced(world, [13, 7], [Bounded; 2]).unwrap();
    for (level, shape) in (1..).zip([[7, 3], [4, 1], [2, 1], [1, 1]]) {
        let coarse = fine.coarsened(FACTORS).unwrap();
        assert_eq!(coarse.shape(), shape);
        let mut below = window(&fine, 2, &|at| total(level - 1, at));
        let mut sums = Array::new(&coarse, 0).unwrap();
        for (row, out) in sums.rows_mut(sums.owned()) {
            let children = below.finer(row, FACTORS, CHILDREN);
            (0..row.len()).for_each(|i| out[i] = children.iter().map(|child| child[i]).sum());
        }
        assert_tile(&sums, &|at| total(level, at));

        let few = last_two.as_ref().map(|it| Decomposition::balanced(it, shape, [Bounded; 2]));
        let few = few.map(|few| Layout::from(&few.unwrap()).padded([(1, 1); 2]));
        let mut plan = Redistribution::<i64>::onto_subset(&coarse, few.clone()).unwrap();
        let mut back = Array::new(&coarse, -1).unwrap();
        if let Some(few) = few {
            let mut moved = Array::new(few, -1).unwrap();
            plan.forward(&sums, &mut moved).unwrap();
            assert_tile(&moved, &|at| total(level, at));
            plan.backward(&moved, &mut back).unwrap();
        } else {
            plan.forward(&sums, &mut []).unwrap();
            plan.backward(&[], &mut back).unwrap();
        }
        assert_tile(&back, &|at| total(level, at));

        let above = window(&coarse, 1, &|at| total(level, at));
        for (row, out) in below.rows_mut(below.owned()) {
            let [parent, beside] = above.coarser(row, FACTORS, [[0, 0], [0, 1]]);
            (0..row.len()).for_each(|i| out[i] = 2 * parent[i] + beside[i]);
        }
        assert_tile(&below, &|[y, x]| {
            2 * total(level, [y / 2, x / 3]) + total(level, [y / 2, (x + 1) / 3])
        });
        fine = coarse;
    }
    assert_eq!(Array::new(&fine, 0_i64).unwrap().owned().is_empty(), world.rank() > 0);
}

#[track_caller]
fn panics(action: &mut dyn FnMut(), words: &str) {
    let panic = catch_unwind(AssertUnwindSafe(action)).expect_err("a panic");
    let text = panic.downcast::<String>().unwrap();
    assert!(text.contains(words), "{text}");
}

/// A row of an 8x9 array has the indices of cells that a padded 9x8 one holds too.
fn mix_ups(world: &Communicator) {
    let balanced = |shape| Decomposition::balanced(world, shape, [Bounded; 2]).unwrap();
    let tiles = balanced([8, 8]);
    let u = window(&tiles.staggered([1]).unwrap(), 1, &|_| 0);
    let (region, row) = (u.owned(), u.owned().rows().next().unwrap());
    for (other, words) in [
        (tiles.staggered([0]).unwrap(), "grid of [9, 8] is not the row's of [8, 9]"),
        (balanced([9, 8]), "grid of [9, 8] is not related to the row's of [8, 9]"),
        (balanced([8, 9]), "grid of [8, 9] is not related to the row's of [8, 9]"),
        (tiles, "grid of [8, 8] is not the row's of [8, 9]"),
    ] {
        let mut v = window(&other, 1, &|_| 0);
        panics(&mut || _ = v.row(row), words);
        panics(&mut || _ = v.row_mut(row), words);
        panics(&mut || _ = v.rows(region), words);
        panics(&mut || _ = v.rows_mut(region), words);
    }
}

#[test]
fn kernels_find_the_matching_cells_and_no_others() {
    on_ranks([1, 6], |world| {
        // On six ranks, `balanced` would cut the 64x65 faces the other way.
        for (shape, wrap) in [([64, 64], Bounded), ([5, 9], Periodic), ([1, 2], Bounded)] {
            staggered(&Decomposition::balanced(world, shape, [Bounded, wrap]).unwrap());
        }
        levels(world);
        mix_ups(world);
    });
}
