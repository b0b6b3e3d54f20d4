//! The exact sum against known values and a big-integer oracle.

use comm_core::testing::on_ranks;
use comm_reproducible::internal::Backend;
use comm_reproducible::{Accumulator, Communicator, ErrorKind, ExactSum, map, map_rows, zip};

use crate::data::{Random, Real, assert_fails, exact_sum, local_part, products};

const TINY: f64 = 5e-324;
const HALF_ULP: f64 = f64::EPSILON / 2.0;
/// Half the distance from the largest finite value to the next power of two.
const HALF_LAST_ULP: f64 = f64::from_bits((1023 + 970) << 52);

pub(crate) const KNOWN: [(&[f64], f64); 17] = [
    (&[1e16, 1.0, -1e16, 1.0], 2.0),
    (&[1e308, 1e308, -1e308, -1e308, 1.0], 1.0),
    (&[f64::INFINITY, 1.0], f64::INFINITY),
    (&[f64::INFINITY, f64::NEG_INFINITY], f64::from_bits(0x7FF8 << 48)),
    (&[-f64::NAN, 1.0], f64::from_bits(0x7FF8 << 48)),
    (&[-1e308, -1e308], f64::NEG_INFINITY),
    (&[f64::MAX, HALF_LAST_ULP], f64::INFINITY),
    (&[f64::MAX, HALF_LAST_ULP, -TINY], f64::MAX),
    (&[1.0, HALF_ULP], 1.0),
    (&[1.0, HALF_ULP, TINY], 1.0 + f64::EPSILON),
    (&[1.0, f64::EPSILON, HALF_ULP], 1.0 + 2.0 * f64::EPSILON),
    (&[1.0, f64::EPSILON, HALF_ULP, -TINY], 1.0 + f64::EPSILON),
    (&[f64::MIN_POSITIVE, -TINY], f64::from_bits((1 << 52) - 1)),
    (&[], 0.0),
    (&[-0.0; 100], -0.0),
    (&[-0.0, 0.0], 0.0),
    (&[-1.0, 1.0], 0.0),
];

/// Terms of any range, often cancelling down to almost nothing or to a tie.
pub(crate) fn hard<T: Real>(random: &mut Random, len: usize) -> Vec<T> {
    let mut values = Vec::new();
    // Several stretches, so that what suited one block fails on the next.
    for _ in 0..=random.below(3) {
        let width = (1 + random.below([2, 30, 90, 400, 3000][len % 5]) as u64).min(T::EXPONENTS);
        let room = T::EXPONENTS - width;
        let low = [0, room, room / 2, random.word() % (room + 1)][random.below(4)];
        values.extend(random.floats::<T>(len, low..low + width));
    }
    match random.below(5) {
        0 => return random.awkward(len),
        1 => return values,
        2 => return values.iter().map(|x| x.abs()).collect(),
        _ => {}
    }
    let mut opposite: Vec<T> = values.iter().map(|&x| -x).collect();
    random.shuffle(&mut opposite);
    values.extend(opposite);
    let left: T = random.floats(1, 0..T::EXPONENTS)[0];
    let half_ulp = (T::with_bits(left.bits() ^ 1) - left) / T::nearest(2.0);
    let nudge = T::with_bits(1) * T::nearest(random.below(3) as f64 - 1.0);
    for extra in [left, half_ulp, nudge] {
        values.insert(random.below(values.len() + 1), extra);
    }
    values
}

fn against_the_oracle<T: Real>(world: &Communicator, cases: usize) {
    let random = &mut Random(world.size() as u64);
    let mut exact = ExactSum::with_capacity(world, 7).unwrap();
    for case in 0..cases {
        let len = random.below(2 << (case % 12));
        let all_x = hard::<T>(random, len);
        let all_y = random.moderate(all_x.len());
        let (sum, dot) = (exact_sum(&all_x).bits(), exact_sum(&products(&all_x, &all_y)).bits());
        let indices = random.map(world, all_x.len());
        let (x, y) = (&local_part(&indices, &all_x), &local_part(&indices, &all_y));
        let row = 1 + random.below(700);

        let (mut one_by_one, mut in_bulk) = (Accumulator::new(), Accumulator::new());
        let (front, back) = x.split_at(x.len() / 3);
        front.iter().rev().for_each(|&term| one_by_one += term);
        in_bulk.add(back).unwrap();
        in_bulk += &one_by_one;
        assert_eq!(one_by_one.value().bits(), exact_sum(front).bits());
        assert_eq!(exact.total(&x.iter().copied().collect()).unwrap().bits(), sum);

        for backend in Backend::available() {
            exact.set_backend(backend);
            let batch = exact.batch().sum(x).sum(x.chunks(row)).sum(map(x, |v| v)).total(&in_bulk);
            let batch = batch.sum(map_rows(x.chunks(row), |v| v));
            let results =
                batch.dot(x.chunks(row), y).sum(zip(x, y, |x, y| x * y)).finish().unwrap();
            let bits: Vec<u64> = results.iter().map(|result| result.bits()).collect();
            assert_eq!(bits, [sum, sum, sum, sum, sum, dot, dot], "case {case} on {backend:?}");
        }
    }
}

fn known_values(world: &Communicator) {
    let mut exact = ExactSum::new(world).unwrap();
    for (all, sum) in KNOWN {
        assert_eq!(exact_sum(all).to_bits(), sum.to_bits(), "the oracle on {all:?}");
        let x = local_part(&Random(3).map(world, all.len()), all);
        assert_eq!(exact.sum(&x).unwrap().to_bits(), sum.to_bits(), "{all:?}");
    }
}

fn elementwise(world: &Communicator) {
    let mut exact = ExactSum::new(world).unwrap();
    for len in [0, 1, 64, 65, 300] {
        let of_rank = |rank| Random(rank as u64).floats::<f64>(len, 990..1060);
        let all: Vec<Vec<f64>> = (0..world.size()).map(of_rank).collect();
        let column = |i: usize| exact_sum(&all.iter().map(|row| row[i]).collect::<Vec<_>>());
        let mut values = of_rank(world.rank());
        exact.sum_elementwise_in_place(&mut values).unwrap();
        assert_eq!(values, (0..len).map(column).collect::<Vec<_>>());

        // A subtotal rounded on each rank would lose the values.
        let terms = |&value| [1e300, value, if world.rank() == 0 { 0.0 } else { -1e300 }];
        let mut parts: Vec<Accumulator<f64>> =
            all[world.rank()].iter().map(|value| terms(value).into_iter().collect()).collect();
        parts.iter_mut().filter(|_| world.rank() == world.size() - 1).for_each(|it| *it += -1e300);
        let mut sums = vec![f64::NAN; len];
        exact.totals_into(&parts, &mut sums).unwrap();
        assert_eq!(sums, values);
    }
    let (parts, mut sums) = (vec![Accumulator::new(); 100 - world.rank().min(1)], [1.0; 99]);
    let result = exact.totals_into(&parts, &mut sums);
    assert_fails(result, ErrorKind::Length, &["rank 0", "100 accumulators for 99 sums"]);
    assert_eq!(sums, [1.0; 99]);
    if world.size() > 1 {
        let mut values = vec![1.0; if world.rank() == 1 { 0 } else { 200 }];
        let result = exact.sum_elementwise_in_place(&mut values);
        assert_fails(result, ErrorKind::Disagreement, &["count: 200", "count: 0"]);
        assert!(values.iter().all(|&value| value == 1.0));
    }
}

#[test]
fn any_distribution_gives_the_correctly_rounded_sum() {
    on_ranks([1, 2, 3, 5, 8], |world| {
        let cases = if world.size() == 1 { 1500 } else { 36 };
        known_values(world);
        against_the_oracle::<f64>(world, cases);
        against_the_oracle::<f32>(world, cases);
        elementwise(world);
    });
}

#[test]
fn single_precision_is_rounded_only_once() {
    let mut sum = Accumulator::new();
    sum.add(&[1.0, f32::EPSILON / 2.0, 1e-40]).unwrap();
    assert_eq!(sum.value(), 1.0 + f32::EPSILON);
}

#[test]
fn the_largest_significands_overflow_no_level_or_digit() {
    for exponent in (0..2047).step_by(7).chain(2030..2047) {
        let term = f64::from_bits(exponent << 52 | ((1 << 52) - 1));
        let (mut one_by_one, mut in_bulk) = (Accumulator::new(), Accumulator::new());
        (0..4096).for_each(|_| one_by_one += -term);
        in_bulk.add(&[term; 4096]).unwrap();
        let mut fused = Accumulator::new();
        fused.add(map_rows([&[term; 4096][..]], |term| -term)).unwrap();
        assert_eq!([-one_by_one.value(), in_bulk.value(), -fused.value()], [4096.0 * term; 3]);
    }
}

/// Each back end checks in its own way that a guessed window holds the terms.
#[test]
fn one_stray_term_among_many_alike_is_never_lost() {
    on_ranks([1], |world| {
        let mut exact = ExactSum::new(world).unwrap();
        let random = &mut Random(4);
        let exponents = (1023 - 140..1023 + 70).chain([0, 1, 2046, 2047]).map(|field| field << 52);
        let fractions = [0, 1, (1 << 32) - 1, (1 << 52) - (1 << 32) + 1, (1 << 52) - 1];
        for stray in exponents.flat_map(|bits| fractions.map(|fraction| bits | fraction)) {
            let stray = f64::from_bits(stray | random.word() << 63);
            // The others cancel. A spread of 40 bits takes three levels, and none two.
            let small = [1.0, 0.5_f64.powi(40)][random.below(2)];
            let mut x = [1.0, small, 0.0, -small, -1.0].repeat(21);
            x.insert(random.below(x.len() + 1), stray);
            let expected = exact_sum(&[stray, 0.0]).to_bits();
            for backend in Backend::available() {
                exact.set_backend(backend);
                let batch = exact.batch().sum(&x).sum(map_rows([&x[..]], |v| v));
                let bits: Vec<_> = batch.finish().unwrap().iter().map(|sum| sum.bits()).collect();
                assert_eq!(bits, [expected; 2], "{stray:e} on {backend:?}");
            }
        }
    });
}

#[test]
fn a_sum_doubled_without_end_stays_infinite() {
    let mut sum = Accumulator::new();
    sum += -f64::MAX;
    for _ in 0..300 {
        sum += &sum.clone();
        assert_eq!(sum.value(), f64::NEG_INFINITY);
    }
}

#[test]
fn operands_of_different_lengths_add_nothing() {
    let mut sum = Accumulator::new();
    sum += 1.0;
    assert_fails(sum.add_dot(&[1.0; 40], [1.0; 70].chunks(9)), ErrorKind::Length, &["40 and 70"]);
    let zipped = zip([1.0; 70].chunks(9), &[1u8; 40], |x, _| x);
    assert_fails(sum.add(zipped), ErrorKind::Length, &["70 and 40"]);
    assert_eq!(sum.value(), 1.0);
}
