//! The specification, in the slowest and plainest form: pad the whole array axis by axis, then look
//! at it through a window. Also the random cases that the pure and the real tests share.

use std::array::from_fn;
use std::collections::BTreeMap;
use std::ops::Range;

use comm_halo::{Boundary, Split, Wrap};
use comm_topology::Tiling;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;

/// What a cell of the globally padded array holds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Cell {
    /// The global array's cell with this row-major number.
    Copy(usize),
    Constant(u64),
    Untouched,
}

#[derive(Clone, Debug)]
pub(crate) struct Case<const D: usize> {
    /// The tiles' lengths along each axis.
    pub(crate) lengths: [Vec<usize>; D],
    pub(crate) wrap: [Wrap; D],
    pub(crate) widths: [(usize, usize); D],
    pub(crate) rules: [[Boundary<u64>; 2]; D],
    pub(crate) corners: bool,
}

/// A box of indices, in row-major order.
pub(crate) fn indices<const D: usize>(ranges: &[Range<isize>; D]) -> Vec<[isize; D]> {
    (0..D).fold(vec![[0; D]], |prefixes, axis| {
        let extended = |prefix: [isize; D]| {
            ranges[axis].clone().map(move |i| from_fn(|a| if a == axis { i } else { prefix[a] }))
        };
        prefixes.into_iter().flat_map(extended).collect()
    })
}

/// The `width` ghosts beyond the end of `line`, nearest first, by walking one cell at a time.
fn beyond(line: &[Cell], width: usize, wrap: Wrap, rule: Boundary<u64>) -> Vec<Cell> {
    let (up, down) = (line.iter().copied(), line.iter().rev().copied());
    let pattern: Vec<Cell> = match (wrap, rule) {
        (Wrap::Periodic, _) => up.collect(),
        (_, Boundary::Edge) => down.take(1).collect(),
        (_, Boundary::Mirror) => down.chain(up).collect(),
        (_, Boundary::Reflect) if line.len() == 1 => up.collect(),
        (_, Boundary::Reflect) => down.skip(1).chain(up.skip(1)).collect(),
        (_, Boundary::Constant(value)) if line[0] != Cell::Untouched => vec![Cell::Constant(value)],
        _ => vec![Cell::Untouched],
    };
    pattern.into_iter().cycle().take(width).collect()
}

impl<const D: usize> Case<D> {
    pub(crate) fn shape(&self) -> [usize; D] {
        self.lengths.each_ref().map(|lengths| lengths.iter().sum())
    }

    pub(crate) fn splits(&self) -> [Split<'_>; D] {
        self.lengths.each_ref().map(|lengths| Split::Lengths(lengths))
    }

    pub(crate) fn tiling(&self) -> Tiling<D> {
        let ranks = self.lengths.iter().map(Vec::len).product();
        Tiling::new(ranks, self.shape(), self.wrap, self.splits()).unwrap()
    }

    /// The globally padded array.
    fn padded(&self) -> BTreeMap<[isize; D], Cell> {
        let mut ranges = self.shape().map(|n| 0..n as isize);
        let mut cells: BTreeMap<_, _> =
            indices(&ranges).into_iter().zip((0..).map(Cell::Copy)).collect();
        for axis in 0..D {
            let (n, (low, high)) = (ranges[axis].end, self.widths[axis]);
            ranges[axis] = 0..1;
            for first in indices(&ranges) {
                let at = |i: isize| from_fn(|a| if a == axis { i } else { first[a] });
                let mut line: Vec<Cell> = (0..n).map(|i| cells[&at(i)]).collect();
                let after = beyond(&line, high, self.wrap[axis], self.rules[axis][1]);
                line.reverse();
                let before = beyond(&line, low, self.wrap[axis], self.rules[axis][0]);
                cells.extend((n..).map(at).zip(after));
                cells.extend((1..).map(|i| at(-i)).zip(before));
            }
            ranges[axis] = -(low as isize)..n + high as isize;
        }
        cells
    }

    /// Each rank's window, in memory order: whether a cell is owned, and what it holds.
    pub(crate) fn windows(&self) -> Vec<Vec<(bool, Cell)>> {
        let (padded, tiling) = (self.padded(), self.tiling());
        let window = |rank| {
            let tile = tiling.tile(rank).map(|range| range.start as isize..range.end as isize);
            let ranges = from_fn(|axis| {
                let (low, high) = self.widths[axis];
                tile[axis].start - low as isize..tile[axis].end + high as isize
            });
            let cell = |index: [isize; D]| {
                let outside = (0..D).filter(|&axis| !tile[axis].contains(&index[axis])).count();
                let filled = self.corners || outside < 2;
                (outside == 0, if filled { padded[&index] } else { Cell::Untouched })
            };
            indices(&ranges).into_iter().map(cell).collect()
        };
        (0..tiling.grid().size()).map(window).collect()
    }

    /// `count` cases on `ranks` ranks, the same in every process. Tiles are thin, often empty, and
    /// often narrower than the halo, whose widths reach `widest`.
    pub(crate) fn random(ranks: usize, widest: usize, count: usize) -> Vec<Self> {
        let factors = prime_factors(ranks);
        let grid = vec(0..D, factors.len()).prop_map(move |axes| {
            let mut grid = [1; D];
            axes.iter().zip(&factors).for_each(|(&axis, factor)| grid[axis] *= factor);
            grid
        });
        let lengths = grid.prop_flat_map(move |grid| {
            grid.map(|ranks| {
                let length = prop_oneof![3 => 0..3_usize, 2 => 1..widest + 3];
                vec(length, ranks).prop_filter("an axis has cells", |l| l.iter().any(|&n| n > 0))
            })
        });
        let rule = prop_oneof![
            Just(Boundary::Untouched),
            (1..100_u64).prop_map(Boundary::Constant),
            Just(Boundary::Edge),
            Just(Boundary::Mirror),
            Just(Boundary::Reflect),
        ];
        let widths = prop_oneof![(0..=widest, 0..=widest), (1..=widest).prop_map(|w| (w, w))];
        let wrap = prop_oneof![Just(Wrap::Periodic), Just(Wrap::Bounded)];
        let cases = (lengths, vec((wrap, widths, [rule.clone(), rule]), D), any::<bool>());
        let cases = cases.prop_map(|(lengths, axes, corners)| Self {
            lengths,
            wrap: from_fn(|axis| axes[axis].0),
            widths: from_fn(|axis| axes[axis].1),
            rules: from_fn(|axis| axes[axis].2),
            corners,
        });
        let mut runner = TestRunner::deterministic();
        (0..count).map(|_| cases.new_tree(&mut runner).unwrap().current()).collect()
    }
}

fn prime_factors(n: usize) -> Vec<usize> {
    match (2..=n).find(|factor| n.is_multiple_of(*factor)) {
        Some(factor) => [vec![factor], prime_factors(n / factor)].concat(),
        None => Vec::new(),
    }
}

/// Where ghosts start, above every cell's number and constant. Each ghost has a value of its own.
const STALE: u64 = 1 << 40;

/// The value of the global cell with this number.
pub(crate) fn value(number: usize) -> u64 {
    1000 + number as u64
}

/// The padded array of `rank` before an exchange.
pub(crate) fn before(rank: usize, window: &[(bool, Cell)]) -> Vec<u64> {
    let cell = |(offset, cell): (usize, &(bool, Cell))| match *cell {
        (true, Cell::Copy(number)) => value(number),
        _ => STALE + (rank * 1_000_003 + offset * 7) as u64,
    };
    window.iter().enumerate().map(cell).collect()
}

/// The same after an exchange.
pub(crate) fn exchanged(rank: usize, window: &[(bool, Cell)]) -> Vec<u64> {
    let cell = |(&(_, cell), stale)| match cell {
        Cell::Copy(number) => value(number),
        Cell::Constant(value) => value,
        Cell::Untouched => stale,
    };
    window.iter().zip(before(rank, window)).map(cell).collect()
}

/// Every rank's array after a reverse exchange that sums.
pub(crate) fn accumulated(windows: &[Vec<(bool, Cell)>]) -> Vec<Vec<u64>> {
    let mut arrays: Vec<_> = windows.iter().enumerate().map(|(rank, w)| before(rank, w)).collect();
    let mut totals = BTreeMap::<usize, u64>::new();
    for (&(_, cell), value) in windows.iter().flatten().zip(arrays.iter().flatten()) {
        if let Cell::Copy(number) = cell {
            *totals.entry(number).or_default() += value;
        }
    }
    for (cell, value) in windows.iter().flatten().zip(arrays.iter_mut().flatten()) {
        if let (true, Cell::Copy(number)) = cell {
            *value = totals[number];
        }
    }
    arrays
}
