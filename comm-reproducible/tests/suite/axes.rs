//! Sums along axes against the oracle, over tiles that are cut at random.

use std::ops::Range;

use comm_core::testing::on_ranks;
use comm_reproducible::internal::Backend;
use comm_reproducible::{Communicator, ErrorKind, ExactSum, map, map_rows};

use crate::data::{Random, Real, assert_fails, bits, exact_sum};
use crate::exact::hard;

/// Cuts a tile in two until each rank has one. Some are empty.
fn tiles(random: &mut Random, shape: [usize; 3], ranks: usize) -> Vec<[Range<usize>; 3]> {
    let mut tiles = vec![shape.map(|extent| 0..extent)];
    while tiles.len() < ranks {
        let (which, axis) = (random.below(tiles.len()), random.below(3));
        let mut upper = tiles[which].clone();
        upper[axis].start += random.below(upper[axis].len() + 1);
        tiles[which][axis].end = upper[axis].start;
        tiles.push(upper);
    }
    tiles
}

fn against_the_oracle<T: Real>(world: &Communicator) {
    let (random, mut exact) = (&mut Random(world.size() as u64), ExactSum::new(world).unwrap());
    let shapes = [[3, 4, 5], [2, 3, 40], [5, 1, 3], [1, 9, 1], [2, 0, 3], [4, 2, 17], [2, 2, 1100]];
    for (case, shape) in shapes.into_iter().cycle().take(7 * 8).enumerate() {
        let axes: Vec<_> = (0..3).rev().filter(|axis| case >> axis & 1 == 1).collect();
        let len = shape.iter().product();
        if shape[2] > 1000 && !axes.contains(&2) {
            continue;
        }
        let mut all: Vec<T> = match random.below(4) {
            0 => hard(random, len),
            1 => random.awkward(len),
            _ => random.floats(len, T::EXPONENTS / 2 - 15..T::EXPONENTS / 2 + 15),
        };
        all.truncate(len);
        let tile = tiles(random, shape, world.size()).swap_remove(world.rank());

        let kept = || (0..3).filter(|axis| !axes.contains(axis));
        let (mut mine, mut cells) = (Vec::new(), vec![vec![]; kept().map(|a| shape[a]).product()]);
        for (flat, &value) in all.iter().enumerate() {
            let at = [flat / shape[2] / shape[1], flat / shape[2] % shape[1], flat % shape[2]];
            cells[kept().fold(0, |cell, axis| cell * shape[axis] + at[axis])].push(value);
            mine.extend((0..3).all(|axis| tile[axis].contains(&at[axis])).then_some(value));
        }
        let expected: Vec<_> = cells.iter().map(|terms| exact_sum(terms).bits()).collect();

        for (form, backend) in (case..).zip(Backend::available()) {
            exact.set_backend(backend);
            let (sums, tile) = (&mut vec![T::one(); cells.len()], tile.clone());
            let rows = mine.chunks(1 + random.below(70));
            match form % 4 {
                0 => exact.sum_axes_into(&mine, shape, tile, &axes, sums),
                1 => exact.sum_axes_into(rows, shape, tile, &axes, sums),
                2 => exact.sum_axes_into(map(&mine, |x| x), shape, tile, &axes, sums),
                _ => exact.sum_axes_into(map_rows(rows, |x| x), shape, tile, &axes, sums),
            }
            .unwrap();
            assert_eq!(bits(sums), expected, "{shape:?} along {axes:?} on {backend:?}");
        }
    }
}

fn mistakes(world: &Communicator) {
    use ErrorKind::{Disagreement, InvalidArgument, Length};

    let (mut exact, mut sums) = (ExactSum::new(world).unwrap(), [7.0; 4]);
    let is_last = world.rank() == world.size() - 1;
    let mut on_last_rank = |terms, rows, axes: &[usize], len| {
        let (terms, rows, axes, len) =
            if is_last { (terms, rows, axes, len) } else { (0, 0, &[1][..], 4) };
        exact.sum_axes_into(&vec![1.0; terms], [4, 4], [0..rows, 0..4], axes, &mut sums[..len])
    };
    assert_fails(on_last_rank(9, 2, &[1], 4), Length, &["9 terms", "[0..2, 0..4] has 8"]);
    assert_fails(on_last_rank(7, 2, &[1], 4), Length, &["7 terms"]);
    assert_fails(on_last_rank(20, 5, &[1], 4), InvalidArgument, &["[0..5, 0..4]", "[4, 4]"]);
    assert_fails(on_last_rank(8, 2, &[1, 2], 4), InvalidArgument, &["no axis 2"]);
    assert_fails(on_last_rank(8, 2, &[1, 1], 4), InvalidArgument, &["axis 1 is repeated"]);
    if world.size() > 1 {
        assert_fails(on_last_rank(8, 2, &[0], 4), Disagreement, &["axis: 0", "axis: 1"]);
    }
    let result = exact.sum_axes_into(&[1.0; 4], [4, 4], [0..1, 0..4], &[1], &mut sums[..3]);
    assert_fails(result, Length, &["leaves [4]", "3 sums"]);
    assert_eq!(sums, [7.0; 4]);
}

#[test]
fn any_tiles_give_the_correctly_rounded_sums() {
    on_ranks([1, 2, 3, 6], |world| {
        against_the_oracle::<f64>(world);
        against_the_oracle::<f32>(world);
        mistakes(world);
    });
}

/// The grids of a row follow from its largest term and its length.
#[test]
fn rows_at_the_ends_of_their_grids_lose_nothing() {
    on_ranks([1], |world| {
        let (mut exact, random) = (ExactSum::new(world).unwrap(), &mut Random(9));
        for exponent in (0..60).chain(1000..1003).chain(2030..2047) {
            for len in [8, 13, 64, 512] {
                let mut row = vec![f64::from_bits(exponent << 52 | ((1 << 52) - 1)); len];
                let stray = exponent.saturating_sub(random.below(60) as u64);
                row[random.below(len)] = random.floats(1, stray..stray + 1)[0];
                // A second row takes away all but the stray term.
                let large = row.iter().copied().fold(0.0, f64::max);
                row.extend(vec![-large; len - 1].into_iter().chain([0.0]));
                let (tile, mut sum) = ([0..1, 0..2 * len], [0.0]);
                exact.sum_axes_into(row.chunks(len), [1, 2 * len], tile, &[1], &mut sum).unwrap();
                assert_eq!(sum[0].to_bits(), exact_sum(&row).to_bits(), "{exponent}, {len}");
            }
        }
    });
}
