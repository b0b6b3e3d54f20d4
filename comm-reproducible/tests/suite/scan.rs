//! Prefix sums against the oracle.

use comm_core::testing::on_ranks;
use comm_reproducible::internal::Backend;
use comm_reproducible::{Accumulator, Communicator, ErrorKind, ExactSum};

use crate::data::{Random, Real, assert_fails, bits, exact_sum};
use crate::exact::hard;

fn against_the_oracle<T: Real>(world: &Communicator, cases: usize) {
    let (random, mut exact) = (&mut Random(world.size() as u64), ExactSum::new(world).unwrap());
    for case in 0..cases {
        let len = random.below(4 << (case % 12));
        let mut all: Vec<T> = if case % 5 < 2 { hard(random, len) } else { random.moderate(len) };
        if case % 5 == 2 && len > 1 {
            // Only between the two is the sum too wide for the fast way.
            let [first, second] = [random.below(len), random.below(len)];
            for (place, sign) in [(first, T::one()), (second, -T::one())] {
                all[place] = sign * T::max_value();
                all.insert(place + 1, sign * T::with_bits(1));
            }
        }
        let mut cuts: Vec<_> = (1..world.size()).map(|_| random.below(all.len() + 1)).collect();
        cuts.extend([0, all.len()]);
        cuts.sort_unstable();
        let mine = cuts[world.rank()]..cuts[world.rank() + 1];

        // The big integers are too slow for every prefix, so they vouch for an accumulator.
        let mut running = Accumulator::new();
        let mut prefixes = vec![0];
        for &value in &all {
            running += value;
            prefixes.push(running.value().bits());
        }
        for end in [mine.start, mine.end, mine.start.midpoint(mine.end)] {
            assert_eq!(prefixes[end], exact_sum(&all[..end]).bits());
        }
        for backend in Backend::available() {
            exact.set_backend(backend);
            let mut sums = vec![T::one(); mine.len()];
            exact.prefix_sums_into(&all[mine.clone()], &mut sums).unwrap();
            assert_eq!(bits(&sums), prefixes[1..][mine.clone()], "case {case} on {backend:?}");
            exact.exclusive_prefix_sums_into(&all[mine.clone()], &mut sums).unwrap();
            assert_eq!(bits(&sums), prefixes[mine.clone()], "case {case} on {backend:?}");
        }
    }
}

#[test]
fn every_prefix_is_correctly_rounded() {
    on_ranks([1, 2, 3, 5, 8], |world| {
        let cases = if world.size() == 1 { 180 } else { 24 };
        against_the_oracle::<f64>(world, cases);
        against_the_oracle::<f32>(world, cases);

        let (mut exact, mut sums) = (ExactSum::new(world).unwrap(), [7.0; 3]);
        let values = &[-0.0; 4][..if world.rank() == world.size() - 1 { 4 } else { 3 }];
        assert_fails(
            exact.prefix_sums_into(values, &mut sums),
            ErrorKind::Length,
            &["4 values for 3"],
        );
        if world.size() > 1 {
            let result = match world.rank() {
                0 => exact.prefix_sums_into(&[1.0; 3], &mut sums),
                _ => exact.exclusive_prefix_sums_into(&[1.0; 3], &mut sums),
            };
            assert_fails(result, ErrorKind::Disagreement, &["exact scan", "exclusive scan"]);
        }
        assert_eq!(sums, [7.0; 3]);
        exact.exclusive_prefix_sums_into(&values[..3], &mut sums).unwrap();
        assert_eq!(bits(&sums), bits(&[if world.rank() == 0 { 0.0 } else { -0.0 }, -0.0, -0.0]));
    });
}
