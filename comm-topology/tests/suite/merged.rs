//! Dot products over merged rows, against serial ones over the global array.

use comm_core::testing::on_ranks;
use comm_reproducible::{ExactSum, IndexMap, TreeReduce, serial};
use comm_topology::Wrap::Bounded;
use comm_topology::{Array, Decomposition, Layout, Split};

use crate::support::{cells, draw, lengths};

/// A whole number of up to 50 bits, so that products and their sums are rounded, but fit an `i128`.
fn value(field: u8, index: [isize; 3]) -> f64 {
    let bits = 30 + draw((field, index), 21);
    draw((index, field), 2 << bits) as f64 - (1_u64 << bits) as f64
}

#[test]
fn dots_keep_their_bits() {
    on_ranks([6], |world| {
        let mut exact = ExactSum::new(world).unwrap();
        for seed in 0..12 {
            let shape = [[9, 41, 3], [2, 5, 3], [7, 6, 1]][seed % 3];
            let grid = [[3, 2, 1], [1, 6, 1], [6, 1, 1], [1, 3, 2]][seed % 4];
            let cuts = [0, 1, 2].map(|axis| lengths((seed, axis), shape[axis], grid[axis]));
            let splits = cuts.each_ref().map(|cuts| Split::Lengths(cuts));
            let tiles = Decomposition::new(world, shape, [Bounded; 3], splits).unwrap();
            let layout = Layout::from(&tiles).padded([(1, 1), (2, 1), (0, 0)]);
            let [mut a, mut b] = [layout, (&tiles).into()].map(|it| Array::new(it, 1e9).unwrap());
            a.fill_with(|at| value(0, at));
            b.fill_with(|at| value(1, at));

            let all = cells(shape.map(|n| 0..n)).into_iter().map(|at| at.map(|n| n as isize));
            let products: Vec<_> = all.map(|at| value(0, at) * value(1, at)).collect();
            let total = products.iter().map(|&product| product as i128).sum::<i128>() as f64;
            let map = IndexMap::from_local_ranges(world, tiles.owned_ranges()).unwrap();
            let mut tree = TreeReduce::new(&map).unwrap();

            let (short, long, whole) = (a.owned(), a.owned().merged(), b.owned().merged());
            let [height, width, _] = if short.is_empty() { [0; 3] } else { short.shape() };
            let counts = [short, long, whole].map(|region| region.rows().len());
            assert_eq!(counts, [height * width, height, height.min(1)]);
            for (of_a, of_b) in [(short, short), (long, long), (long, whole), (short, whole)] {
                assert_eq!(exact.dot(a.rows(of_a), b.rows(of_b)).unwrap(), total);
                assert_eq!(tree.dot(a.rows(of_a), b.rows(of_b)).unwrap(), serial::sum(&products));
            }
        }
    });
}
