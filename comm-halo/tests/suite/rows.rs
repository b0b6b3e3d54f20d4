//! Rows shared out among threads, and rows that span several axes.

use std::array::from_fn;

use comm_core::testing::on_ranks;
use comm_halo::Wrap::{Bounded, Periodic};
use comm_halo::{Array, Communicator, Decomposition, Halo, Layout, Region, Row, RowsMut, Split};
use comm_reproducible::ExactSum;
use rayon::prelude::*;

use crate::oracle::{self, Case, indices};
use crate::related::panics;
use crate::window::signed;

/// The indices that `rows` cover, after taking one row and halving the rest, over and over.
fn halved(mut rows: RowsMut<'_, [isize; 3], 3>) -> Vec<[isize; 3]> {
    let Some((row, cells)) = rows.next() else { return Vec::new() };
    assert!((0..row.len()).map(|i| row.index(i)).eq(cells.iter().copied()));
    let count = rows.len();
    let (first, second) = rows.split();
    assert_eq!(second.as_ref().map(RowsMut::len), (count > 1).then(|| count.div_ceil(2)));
    [cells.to_vec(), halved(first), second.map(halved).unwrap_or_default()].concat()
}

fn check(world: &Communicator, case: &Case<3>, merged: bool) {
    let tiles = Decomposition::new(world, case.shape(), case.wrap, case.splits()).unwrap();
    let mut halo = signed(&tiles, case).build().unwrap();
    let (rank, long) = (world.rank(), |it: Region<3>| if merged { it.merged() } else { it });
    let window = &case.windows()[rank];

    // One array is padded as the plan says, the other not at all.
    let mut places: Vec<_> = indices(&halo.padded().ranges());
    let mut bare = Array::from_vec(&tiles, indices(&halo.owned().ranges())).unwrap();
    let part = halo.owned().within([0..9, 0..9, 1..9]);
    for region in halo.rim().chain([halo.core(), halo.owned(), part]).map(long) {
        assert_eq!(halved(region.rows_mut(&mut places)), indices(&region.ranges()));
        assert_eq!(halved(bare.rows_mut(region)), indices(&region.ranges()));
        assert!(bare.rows(region).eq(region.rows().map(|row| row.of(&places))));
        assert!(region.cells().all(|(index, at)| places[at] == index));
    }

    // Threads add each cell's two furthest neighbours, on the core while the ghosts travel.
    let low = case.widths.map(|(low, _)| -(low as isize));
    let high = case.widths.map(|(_, high)| high as isize);
    let mut u = Array::from_vec(&halo, oracle::before(rank, window)).unwrap();
    let (mut sums, mut plain) = (Array::new(&tiles, 0).unwrap(), vec![0; halo.padded_len()]);
    let mut sweep = |region: Region<3>, u: &Array<i64, 3>| {
        let add = |out: &mut [i64], [a, b]: [&[i64]; 2]| {
            (0..out.len()).for_each(|i| out[i] += a[i] + 3 * b[i]);
        };
        let rows = rayon::iter::split(sums.rows_mut(long(region)), RowsMut::split).flatten_iter();
        rows.for_each(|(row, out)| add(out, u.stencil(row, [low, high])));
        let rows = long(region).rows_mut(&mut plain).par_bridge();
        rows.for_each(|(row, out)| add(out, row.stencil(u.as_slice(), [low, high])));
    };
    let pending = halo.start(&u).unwrap();
    sweep(pending.core(), &u);
    pending.finish(&mut u).unwrap();
    halo.rim().for_each(|region| sweep(region, &u));

    let exchanged = oracle::exchanged(rank, window);
    for (index, at) in halo.padded().cells() {
        let cell = |shift: [isize; 3]| {
            let index: [isize; 3] = from_fn(|axis| index[axis] + shift[axis]);
            exchanged[places.binary_search(&index).unwrap()]
        };
        let expected = window[at].0.then(|| cell(low) + 3 * cell(high));
        assert_eq!((sums.get(index).copied(), plain[at]), (expected, expected.unwrap_or(0)));
    }
}

#[test]
fn threads_share_the_core_and_the_rim() {
    on_ranks([1, 3, 4], |world| {
        for (number, case) in Case::<3>::random(world.size(), 2, 12).into_iter().enumerate() {
            let bare_from = 3 - number % 4;
            let [widths, padding] = [case.widths, case.padding]
                .map(|it| from_fn(|axis| if axis < bare_from { it[axis] } else { (0, 0) }));
            let lengths = case.lengths.each_ref().map(|it| it.iter().map(|n| 2 * n).collect());
            let case = Case { lengths, widths, padding, shift: None, corners: true, ..case };
            check(world, &case, false);
            check(world, &case, true);
        }
    });
}

#[test]
fn merged_rows_span_the_features() {
    on_ranks([1, 3], |world| {
        let splits = [Split::Auto, Split::Whole, Split::Whole];
        let tiles = Decomposition::new(world, [6, 5, 3], [Periodic, Bounded, Bounded], splits);
        let tiles = tiles.unwrap();
        let halo = Halo::<f64, 3>::builder(&tiles).widths([(1, 1), (1, 1), (0, 0)]).build();
        let (owned, height) = (halo.as_ref().unwrap().owned(), tiles.tile()[0].len());
        let (mut u, mut bare) =
            (Array::new(&halo.unwrap(), 1e9).unwrap(), Array::new(&tiles, 0.0).unwrap());
        let lengths = |region: Region<3>| region.rows().map(|it| it.len()).collect::<Vec<_>>();
        assert_eq!(lengths(owned), vec![3; 5 * height]);
        assert_eq!(lengths(owned.merged()), vec![15; height]);
        assert_eq!(lengths(owned.merged().within([0..6, 1..3, 0..3])), vec![6; height]);
        assert_eq!(lengths(owned.merged().within([0..6, 0..5, 0..2])), vec![2; 5 * height]);
        assert_eq!(lengths(bare.owned().merged()), [15 * height]);

        u.fill_with(|[y, x, k]| (15 * y + 3 * x + k) as f64);
        bare.owned_rows_mut().for_each(|row| row.fill(2.0));
        let mut exact = ExactSum::new(world).unwrap();
        let dot = exact.dot(u.rows(owned.merged()), bare.rows(owned.merged())).unwrap();
        assert_eq!(dot, 89.0 * 90.0);

        if world.size() == 1 {
            let first = |region: Region<3>| -> Row<3> { region.merged().rows().next().unwrap() };
            let row = first(owned);
            panics(|| row.stencil(u.as_slice(), [[0, 0, 1]]), &["beyond the ghosts"]);
            panics(|| u.shifted(row, [0, 0, 1]), &["beyond the ghosts"]);
            panics(|| u.row(first(bare.owned())), &["[6, 5, 3] cells is not contiguous"]);
            let wider = Array::new(Layout::from(&tiles).padded([(1, 1); 3]), 0.0).unwrap();
            panics(|| wider.rows(owned.merged()), &["[1, 5, 3]", "[8, 7, 5]"]);
            panics(|| u.finer(row, [1; 3], [[0; 3]]), &["merged row of [1, 5, 3]"]);
            panics(|| u.coarser(row, [1; 3], [[0; 3]]), &["merged row of [1, 5, 3]"]);
            panics(|| owned.rows_mut(&mut [0; 5]).len(), &["168", "5"]);
        }
    });
}
