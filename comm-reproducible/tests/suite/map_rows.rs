//! Terms from a closure that writes. `exact.rs` and `tree.rs` give it their hard data too.

use comm_core::testing::on_ranks;
use comm_reproducible::{
    Accumulator, ErrorKind, ExactSum, IndexMap, TreeReduce, map_rows, serial, with_wide_vectors,
};

use crate::data::{Random, assert_fails, exact_sum, local_part};

#[test]
fn one_pass_updates_an_array_and_sums_terms_of_three() {
    on_ranks([1, 3, 4], |world| {
        let random = &mut Random(8);
        for len in [0, 3, 600, 5000] {
            let [r, a, b] = [(); 3].map(|()| random.moderate::<f64>(len));
            let updated: Vec<f64> = (0..len).map(|i| r[i] - 0.3 * a[i]).collect();
            let terms: Vec<f64> = (0..len).map(|i| updated[i] * b[i]).collect();
            let (indices, row) = (random.map(world, len), 1 + random.below(900));
            let [r, a, b, updated] = [r, a, b, updated].map(|all| local_part(&indices, &all));

            let (mut first, mut second) = (r.clone(), r);
            let rows = first.chunks_mut(row).zip(a.chunks(row)).zip(b.chunks(row));
            let sum = ExactSum::new(world).unwrap().sum(map_rows(rows, |((r, a), b)| {
                *r -= 0.3 * a;
                *r * b
            }));
            assert_eq!((sum, &first), (Ok(exact_sum(&terms)), &updated));

            let rows = [(&mut second[..], [&a[..], &b[..]])];
            let sum = TreeReduce::new(&indices).unwrap().sum(map_rows(rows, |(r, [a, b])| {
                *r -= 0.3 * a;
                *r * b
            }));
            assert_eq!((sum, &second), (Ok(serial::sum(&terms)), &updated));
        }
    });
}

#[test]
fn the_closure_sees_each_index_once_and_in_order() {
    let numbers: Vec<u32> = (0..2000).collect();
    let (mut seen, mut sum) = (Vec::new(), Accumulator::new());
    let rows = [&numbers[..0], &numbers[..700], &numbers[700..700], &numbers[700..]];
    let terms = map_rows(rows, |number| {
        seen.push(number);
        // Each buffer of these misses the bits that suited the one before.
        if number / 512 % 2 == 0 { 1e200 } else { -1e-200 }
    });
    sum.add(terms).unwrap();
    assert_eq!((seen, sum.value()), (numbers, 1024e200));
}

#[test]
fn wrong_lengths_on_one_rank_are_an_error_on_all() {
    on_ranks([3], |world| {
        let mut tree = TreeReduce::new(&IndexMap::from_local_len(world, 40).unwrap()).unwrap();
        let mut exact = ExactSum::new(world).unwrap();
        let x = [1.0; 700];
        let (right, wrong) = (&x[..40], &x[..if world.rank() == 1 { 700 } else { 40 }]);
        let uneven = || map_rows([(right, [right, wrong])], |(x, _)| x);
        assert_fails(exact.sum(uneven()), ErrorKind::Length, &["rank 1", "40 and 700"]);
        assert_fails(tree.sum(uneven()), ErrorKind::Length, &["rank 1", "40 and 700"]);
        assert_fails(tree.sum(map_rows([wrong], |x| x)), ErrorKind::Length, &["700", "expects 40"]);
        assert_eq!(exact.sum(map_rows([right], |x| x)), Ok(120.0));
        assert_eq!(tree.sum(map_rows([right], |x| x)), Ok(120.0));
    });
}

#[test]
fn wide_vectors_fuse_no_multiplication_with_an_addition() {
    // Fused, each result would be 2^-60.
    let x = std::hint::black_box([1.0 + 0.5_f64.powi(30); 100]);
    let results = with_wide_vectors(
        #[inline(always)]
        || x.map(|x| x * x - (1.0 + 0.5_f64.powi(29))),
    );
    assert_eq!(results, [0.0; 100]);
}
