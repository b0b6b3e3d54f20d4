//! Chooses the number of ranks along each axis. Integer arithmetic only, so every rank and every
//! MPI gets the same answer (`MPI_Dims_create` differs between MPIs and ignores the array's shape).

use std::cmp::Reverse;

/// The best way to spend some of the ranks on the last few axes.
#[derive(Clone, Copy)]
struct Choice<const D: usize> {
    /// Tiles that hold a cell.
    occupied: usize,
    /// Cells next to a cut, counted on one side of it.
    surface: u128,
    ranks: [usize; D],
}

/// Factorises `size` over the axes of an array of `shape` cells, keeping the `fixed` factors.
///
/// The fewest empty tiles win, then the smallest surface, then the most ranks on the slowest axes,
/// whose faces are contiguous. `None` if the fixed factors allow no grid of `size` ranks.
///
/// The caller has checked that `size` fits in 31 bits and the number of cells in 63.
pub(crate) fn factorise<const D: usize>(
    size: usize,
    shape: [usize; D],
    fixed: [Option<usize>; D],
) -> Option<[usize; D]> {
    let shape = shape.map(|extent| extent.max(1));
    let cells: u128 = shape.iter().map(|&extent| extent as u128).product();
    let divisors = divisors(size);

    // `best[i]` spends `divisors[i]` ranks on the axes seen so far. Each criterion composes axis by
    // axis, so no factorisation need be listed: there can be billions.
    let nothing = Choice { occupied: 1, surface: 0, ranks: [1; D] };
    let mut best: Vec<_> = divisors.iter().map(|&count| (count == 1).then_some(nothing)).collect();
    for axis in (0..D).rev() {
        let extend = |count: usize, here: usize| {
            let mut choice = best[divisors.binary_search(&(count / here)).ok()?]?;
            choice.occupied *= here.min(shape[axis]);
            choice.surface += (here as u128 - 1) * (cells / shape[axis] as u128);
            choice.ranks[axis] = here;
            Some(choice)
        };
        let best_for = |&count: &usize| {
            divisors
                .iter()
                .filter(|&&here| count % here == 0 && fixed[axis].is_none_or(|n| n == here))
                .filter_map(|&here| extend(count, here))
                .max_by_key(|choice| (choice.occupied, Reverse(choice.surface), choice.ranks))
        };
        best = divisors.iter().map(best_for).collect();
    }
    best.pop()?.map(|choice| choice.ranks)
}

/// The divisors of `n`, ascending.
fn divisors(n: usize) -> Vec<usize> {
    let small = (1..=n.isqrt()).filter(|&d| n.is_multiple_of(d));
    let mut all: Vec<_> = small.flat_map(|d| [d, n / d]).collect();
    all.sort_unstable();
    all.dedup();
    all
}
