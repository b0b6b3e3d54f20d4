//! Rows of staggered, finer and coarser arrays, against the globally padded array.

use std::array::from_fn;
use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};

use comm_core::testing::on_ranks;
use comm_halo::Wrap::Bounded;
use comm_halo::{Array, Communicator, Decomposition, Halo, Layout, Row};

use crate::oracle::{self, Case, indices};
use crate::window::signed;

/// An exchanged array with one layer of ghosts, and what the oracle has at each of its indices.
struct Level<const D: usize> {
    array: Array<i64, D>,
    expected: BTreeMap<[isize; D], i64>,
}

impl<const D: usize> Level<D> {
    fn new(tiles: &Decomposition<D>, like: &Case<D>) -> Self {
        let (tiling, rank) = (tiles.tiling(), tiles.communicator().rank());
        let lengths = from_fn(|axis| {
            (0..tiling.grid().shape()[axis]).map(|at| tiling.range(axis, at).len()).collect()
        });
        let case = Case::new(lengths, like.wrap, [(1, 1); D], like.rules);
        let mut halo = signed(tiles, &case).build().unwrap();
        let window = &case.windows()[rank];
        let mut array = Array::from_vec(&halo, oracle::before(rank, window)).unwrap();
        halo.exchange(&mut array).unwrap();
        let ranges = tiles.tile().map(|range| range.start as isize - 1..range.end as isize + 1);
        let expected = indices(&ranges).into_iter().zip(oracle::exchanged(rank, window)).collect();
        Self { array, expected }
    }

    /// Asserts that `cells` are those at the indices that `place` gives for the cells of `row`.
    #[track_caller]
    fn has(&self, row: Row<D>, cell: &dyn Fn(usize) -> i64, place: &dyn Fn(usize, isize) -> isize) {
        for i in 0..row.len() {
            let index = from_fn(|axis| place(axis, row.index(i)[axis]));
            assert_eq!(cell(i), self.expected[&index], "{index:?} for {:?}", row.index(i));
        }
    }
}

fn check<const D: usize>(world: &Communicator, case: &Case<D>, number: usize) {
    let tiles = Decomposition::new(world, case.shape(), case.wrap, case.splits()).unwrap();
    let mut cells = Level::new(&tiles, case);
    let bare = Array::new(&tiles, ()).unwrap().owned();

    // A cell has both its faces, and a face both its cells.
    let across: [bool; D] = from_fn(|axis| (number + 1) >> axis & 1 == 1);
    let mut faces = Level::new(&tiles.staggered((0..D).filter(|&a| across[a])).unwrap(), case);
    for shift in indices(&across.map(|across| 0..1 + isize::from(across))) {
        for row in bare.rows() {
            let written = faces.array.shifted_mut(row, shift).to_vec();
            let [low, high] = faces.array.stencil(row, [[0; D], shift]);
            assert_eq!((low, high), (faces.array.shifted(row, [0; D]), &written[..]));
            faces.has(row, &|i| low[i], &|_, at| at);
            faces.has(row, &|i| high[i], &|axis, at| at + shift[axis]);
        }
        for row in faces.array.owned().rows() {
            let before = cells.array.shifted(row, shift.map(|step| -step));
            cells.has(row, &|i| before[i], &|axis, at| at - shift[axis]);
        }
    }

    // One layer of ghosts serves restriction and prolongation, however the tiles lie.
    let factors: [usize; D] = from_fn(|axis| if number % 4 == axis + 1 { 1 } else { 2 });
    let coarse = Level::new(&tiles.coarsened(factors).unwrap(), case);
    transfers(&mut cells, &coarse, factors);
    let factors = from_fn(|axis| 1 + (number + axis) % 3);
    transfers(&mut Level::new(&tiles.refined(factors).unwrap(), case), &cells, factors);
}

fn transfers<const D: usize>(fine: &mut Level<D>, coarse: &Level<D>, factors: [usize; D]) {
    let times = factors.map(|factor| factor as isize);
    for shift in indices(&times.map(|factor| 0..factor)) {
        for row in coarse.array.owned().rows() {
            let [first, child] = fine.array.finer(row, factors, [[0; D], shift]);
            fine.has(row, &|i| first[i], &|axis, at| times[axis] * at);
            fine.has(row, &|i| child[i], &|axis, at| times[axis] * at + shift[axis]);

            let mut children = fine.array.finer_mut(row, factors, shift);
            for i in 0..row.len() {
                let index = from_fn(|axis| times[axis] * row.index(i)[axis] + shift[axis]);
                children[i] += 1 << 50;
                *fine.expected.get_mut(&index).unwrap() += 1 << 50;
            }
        }
    }
    assert!(fine.array.as_slice().iter().eq(fine.expected.values()));
    for shift in indices(&from_fn::<_, D, _>(|_| -1..2)) {
        for row in fine.array.owned().rows() {
            let [over] = coarse.array.coarser(row, factors, [shift]);
            let parent = |axis: usize, at| ((at + shift[axis]) as f64 / times[axis] as f64).floor();
            coarse.has(row, &|i| over[i], &|axis, at| parent(axis, at) as isize);
        }
    }
}

#[test]
fn rows_match_by_global_index() {
    on_ranks([1, 3, 6], |world| {
        let size = world.size();
        Case::<1>::random(size, 5, 6).iter().zip(0..).for_each(|(case, n)| check(world, case, n));
        Case::<2>::random(size, 4, 8).iter().zip(0..).for_each(|(case, n)| check(world, case, n));
        Case::<3>::random(size, 1, 3).iter().zip(4..).for_each(|(case, n)| check(world, case, n));
    });
}

#[track_caller]
pub(crate) fn panics<T>(action: impl FnOnce() -> T, words: &[&str]) {
    let panic = catch_unwind(AssertUnwindSafe(|| drop(action()))).expect_err("a panic");
    let text = panic.downcast::<String>().unwrap();
    assert!(words.iter().all(|word| text.contains(word)), "{text}");
}

#[test]
fn a_wrong_array_or_a_long_reach_panics() {
    on_ranks([1], |world| {
        let array = |tiles: &Decomposition<2>| {
            Array::new(Layout::from(tiles).padded([(1, 1); 2]), 0_u8).unwrap()
        };
        let tiles = Decomposition::balanced(world, [8, 8], [Bounded; 2]).unwrap();
        let mut cells = array(&tiles);
        let [half, quarter] = [2, 4].map(|factor| array(&tiles.coarsened([factor; 2]).unwrap()));
        let [row, coarse] = [&cells, &half].map(|array| array.owned().rows().next().unwrap());

        let mut alien = array(&Decomposition::balanced(world, [9, 8], [Bounded; 2]).unwrap());
        let words = &["grid of [9, 8] is not related to the row's of [8, 8]"];
        panics(|| alien.row(row), words);
        panics(|| alien.row_mut(row), words);
        panics(|| alien.rows(cells.owned()), words);
        panics(|| alien.rows_mut(cells.owned()), words);
        panics(|| alien.coarser(row, [1, 1], [[0, 0]]), words);
        let transposed = Array::new(Layout::from(&tiles).permuted([1, 0]), 0).unwrap();
        panics(|| transposed.row(row), &["axes in one order"]);

        // All of these lie within the arrays.
        panics(|| cells.row(coarse), &["size [1, 1], is not on the same level", "size [2, 2]"]);
        panics(|| cells.finer(coarse, [2, 1], [[0, 0]]), &["not [2, 1] times finer"]);
        panics(|| cells.finer_mut(coarse, [0, 0], [0, 0]), &["not [0, 0] times finer"]);
        panics(|| cells.coarser(coarse, [2, 2], [[0, 0]]), &["not [2, 2] times coarser"]);
        panics(|| quarter.coarser(row, [2, 2], [[0, 0]]), &["[2, 2], with cells of size [4, 4]"]);
        quarter.coarser(coarse, [2, 2], [[0, 0]]);
        array(&tiles.refined([6, 1]).unwrap().coarsened([3, 1]).unwrap()).finer(coarse, [4, 2], []);

        let held = "this rank holds [-1..9, -1..9]";
        panics(|| cells.shifted(row, [0, 2]), &["[0..1, 2..10]", held]);
        panics(|| cells.shifted_mut(row, [-2, 0]), &["[-2..-1, 0..8]", held]);
        panics(|| cells.stencil(row, [[isize::MIN, isize::MAX]]), &[held]);
        panics(|| cells.finer(coarse, [2, 2], [[0, 3]]), &["[0..1, 3..10]", held]);
        panics(|| half.coarser(row, [2, 2], [[0, -3]]), &["[0..1, -2..3]"]);
        panics(|| cells[[3, 9]], &["[3..4, 9..10]", held]);
        assert!(cells.get([9, 0]).is_none() && cells.get_mut([8, -1]).is_some());
        panics(|| half.coarser(row, [2, 2], [[0, -1]])[0][8], &["8 cells, but the index is 8"]);
        let bare = Array::new(&tiles, 0).unwrap();
        panics(|| bare.rows(cells.padded()), &["[-1..9, -1..9] reach", "holds [0..8, 0..8]"]);

        let star = Halo::<u8, 2>::builder(&tiles).corners(false).build().unwrap();
        let star = Array::new(&star, 0).unwrap();
        star.stencil(row, [[-1, 0], [0, -1], [1, 1]]);
        assert_eq!(star.row(star.padded().rows().next().unwrap()).len(), 10);
        panics(|| star.shifted(row, [-1, 1]), &["corner ghosts among [-1..0, 1..9]"]);
        panics(|| star.finer(coarse, [2, 2], [[-1, -1]]), &["corner ghosts"]);
    });
}
