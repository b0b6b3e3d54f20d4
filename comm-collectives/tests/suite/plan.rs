//! The reusable all-reduce.

use comm_collectives::ErrorKind::{Disagreement, Length};
use comm_collectives::op::{Max, Named, Slices, Sum};
use comm_collectives::{AllReduce, Collectives, Order};
use comm_core::testing::{Job, allocations, on_ranks};

use crate::heap::HELD;
use crate::{compose, refused, value};

/// With its header, 498 is the least count that is split in two over MPI, and 998 the greatest.
const COUNTS: [usize; 15] =
    [0, 1, 2, 7, 497, 498, 499, 998, 999, 1023, 1024, 1025, 4097, 20_011, 1 << 17];

/// Floats of many sizes, so that any other grouping gives other bits.
fn float(seed: u64, rank: usize, index: usize) -> f64 {
    let bits = value(seed, rank, index);
    (bits as i32 as f64) * 1.1_f64.powi((bits >> 56) as i32)
}

fn tree_sum(values: &[f64]) -> f64 {
    match values {
        [one] => *one,
        _ => {
            let (left, right) = values.split_at(values.len().next_power_of_two() / 2);
            tree_sum(left) + tree_sum(right)
        }
    }
}

#[test]
fn runs_match_the_model() {
    on_ranks([1, 2, 3, 5, 6, 7, 8], |world| {
        let (rank, ranks) = (world.rank(), || 0..world.size());
        let mut tree = AllReduce::new(world, 1 << 17, Sum, Order::Tree).unwrap();
        let mut fastest = AllReduce::new(world, 1 << 17, compose, Order::Fastest).unwrap();
        assert_eq!(tree.capacity(), 1 << 17);
        for (seed, count) in (0..).zip(COUNTS) {
            assert_eq!(tree.load((0..count).map(|i| float(seed, rank, i))), Ok(count));
            fastest.load((0..count).map(|i| value(seed, rank, i))).unwrap();
            // Both are in flight at once.
            let (mut first, second) = (tree.start(count).unwrap(), fastest.start(count).unwrap());
            while seed % 2 == 0 && !first.poll().unwrap() {
                std::thread::yield_now();
            }
            let (sums, maps) = (first.finish().unwrap(), second.finish().unwrap());
            assert_eq!((sums.len(), maps.len()), (count, count));
            for i in 0..count {
                let column: Vec<f64> = ranks().map(|rank| float(seed, rank, i)).collect();
                assert_eq!(sums[i].to_bits(), tree_sum(&column).to_bits(), "{i} of {count}");
                assert_eq!(Some(maps[i]), ranks().map(|rank| value(seed, rank, i)).reduce(compose));
            }
        }
    });
}

#[test]
fn other_operations_and_elements() {
    on_ranks([3], |world| {
        let rank = world.rank() as u64;
        let subtract = Slices(|left: &mut [i64], right: &[i64]| {
            left.iter_mut().zip(right).for_each(|(left, right)| *left -= right);
        });
        let mut plan = AllReduce::new(world, 5000, subtract, Order::Tree).unwrap();
        for count in [300, 5000] {
            plan.buffer_mut().unwrap().fill([100, 10, 1][world.rank()]);
            assert_eq!(plan.run(count).unwrap(), vec![89; count]);
        }

        // Each rank has a NaN of its own, and all end with the same.
        let mut plan =
            AllReduce::new(world, 1, "sum".parse::<Named>().unwrap(), Order::Tree).unwrap();
        plan.load([f64::from_bits(0xFFF8 << 48 | (rank + 1))]).unwrap();
        assert_eq!(plan.run(1).unwrap()[0].to_bits(), 0x7FF8 << 48);

        // One element is longer than a chunk.
        let mut plan = AllReduce::new(world, 2, Max, Order::Tree).unwrap();
        plan.load([[rank; 9000], [9 - rank; 9000]]).unwrap();
        assert!(plan.run(2).unwrap() == [[2; 9000], [9; 9000]]);
    });
}

#[test]
fn mistakes_leave_the_buffer_and_the_plan_intact() {
    on_ranks([2, 5], |world| {
        let (odd, size) = (usize::from(world.rank() == world.size() - 1), world.size() as u64);
        let unequal = AllReduce::<u64>::new(world, 10 + odd, Sum, Order::Tree);
        refused(world, unequal, Disagreement, &["capacity: 10", "capacity: 11"]);
        let unequal = AllReduce::<u64>::new(world, 10, Sum, [Order::Tree, Order::Fastest][odd]);
        refused(world, unequal, Disagreement, &["order: tree", "order: fastest"]);

        for order in [Order::Tree, Order::Fastest] {
            let mut plan = AllReduce::new(world, 5000, Sum, order).unwrap();
            refused(world, plan.load(std::iter::repeat(1)), Length, &["5000"]);
            for counts in [[3, 4], [3, 5000], [4000, 5000], [3, 5001], [3, 0]] {
                let parts = counts.map(|count| format!("(count: {count})"));
                refused(world, plan.run(counts[odd]), Disagreement, &[&parts[0], &parts[1]]);
            }
            refused(world, plan.run(5001), Length, &["5001", "5000"]);
            assert_eq!(plan.run(5000).unwrap(), [size; 5000]);
        }
    });
}

#[test]
fn an_abandoned_run_is_finished_by_the_next() {
    on_ranks([3], |world| {
        let mut plan = AllReduce::new(world, 5000, Sum, Order::Tree).unwrap();
        for count in [2, 5000] {
            plan.buffer_mut().unwrap().fill(1_u64);
            let pending = plan.start(count).unwrap();
            match world.rank() {
                0 => assert_eq!(pending.finish().unwrap(), vec![3; count]),
                _ => drop(pending),
            }
            plan.buffer_mut().unwrap().fill(2);
            assert_eq!(plan.run(count).unwrap(), vec![6; count]);
        }
        drop(plan.start(5000));
        drop(plan);
        world.barrier().unwrap();
    });
}

#[test]
fn a_run_allocates_nothing() {
    for shared in ["1", "0"] {
        Job::on(3).env("COMM_SHARED_MEMORY", shared).run(|world| {
            let mut plan = AllReduce::<f64>::new(world, 1 << 17, Sum, Order::Tree).unwrap();
            let made = allocations(|| {
                for count in COUNTS {
                    plan.run(count).unwrap();
                    plan.start(count).unwrap().finish().unwrap();
                    world.all_reduce(&count, Max).unwrap();
                }
            });
            assert_eq!(made, 0);
        });
    }
}

#[test]
fn links_between_nodes_take_no_more_than_the_capacity_needs() {
    Job::on(3).env("COMM_SHARED_MEMORY", "0").run(|world| {
        const COUNT: usize = 3001;
        HELD.set([0; 2]);
        let mut plan = AllReduce::<u64>::new(world, COUNT, Sum, Order::Tree).unwrap();
        plan.buffer_mut().unwrap().fill(world.rank() as u64);
        assert_eq!(plan.run(COUNT).unwrap(), [3; COUNT]);
        let vectors = HELD.get()[0] as usize / (8 * COUNT);
        assert!((1..=20).contains(&vectors), "{vectors} times the capacity");
    });
}
