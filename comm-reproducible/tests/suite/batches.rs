//! Roots, split phases and mistakes, which both plans handle alike.

use std::fmt::Debug;

use comm_core::testing::on_ranks;
use comm_reproducible::{
    Batch, Communicator, ErrorKind, ExactSum, IndexMap, Reduction, TreeReduce, map,
};

use crate::data::assert_fails;

/// Each rank has three ones.
const X: &[f64] = &[1.0; 3];

fn tree(world: &Communicator) -> TreeReduce<f64> {
    TreeReduce::new(&IndexMap::from_local_len(world, X.len()).unwrap()).unwrap()
}

fn check_batches<P: Reduction<f64> + Debug>(
    world: &Communicator,
    plan: &mut P,
    batch: fn(&mut P) -> Batch<'_, f64, P>,
) {
    let (size, last) = (world.size(), world.rank() == world.size() - 1);
    let (total, culprit) = (3.0 * size as f64, format!("rank {}", size - 1));
    let works = |plan: &mut P| {
        let sums = batch(plan).sum(X).sum(map(X, |x| -2.0 * x)).dot(X, X).finish();
        assert_eq!(sums.unwrap(), [total, -2.0 * total, total]);
    };
    assert_eq!(batch(plan).finish().unwrap(), []);
    let at_root = batch(plan).sum(X).to_root(size - 1).finish().unwrap();
    assert_eq!(at_root, last.then_some(&[total][..]));

    let mut pending = batch(plan).sum(X).start().unwrap();
    while !pending.poll().unwrap() {}
    assert_eq!(pending.poll(), Ok(true));
    assert_eq!(pending.finish().unwrap(), [total]);

    // Never started, dropped everywhere, dropped with a mistake in it, forgotten on one rank.
    drop(batch(plan).sum(X));
    drop(batch(plan).sum(X).start());
    drop(batch(plan).dot(X, &X[usize::from(last)..]).start());
    for forgetful in 0..size {
        let pending = batch(plan).sum(X).start().unwrap();
        if world.rank() == forgetful {
            #[expect(clippy::forget_non_drop, reason = "the plan must not rely on a destructor")]
            std::mem::forget(pending);
        } else {
            assert_eq!(pending.finish().unwrap(), [total]);
        }
        works(plan);
    }

    let uneven = batch(plan).sum(X).dot(X, &X[usize::from(last)..]).sum(X).finish();
    assert_fails(uneven, ErrorKind::Length, &[&culprit, "3 and 2"]);
    let overfull = (0..5).fold(batch(plan), |batch, _| batch.sum(X)).finish();
    assert_fails(overfull, ErrorKind::Length, &["5 reductions", "capacity is 4"]);
    let rootless = batch(plan).sum(X).to_root(size).finish();
    assert_fails(rootless, ErrorKind::InvalidArgument, &[&format!("no rank {size}")]);
    works(plan);
    if size > 1 {
        let counts = (0..=usize::from(last)).fold(batch(plan), |batch, _| batch.sum(X)).finish();
        assert_fails(counts, ErrorKind::Disagreement, &[&culprit, "reductions: 2"]);
        let roots = batch(plan).sum(X).to_root(usize::from(last)).finish();
        assert_fails(roots, ErrorKind::Disagreement, &["root: 0", "root: 1"]);
        works(plan);
    }
}

fn wrong_lengths(world: &Communicator) {
    let mut tree = tree(world);
    for (culprit, len) in (0..world.size()).flat_map(|rank| [0, 2, 4, 900].map(|len| (rank, len))) {
        let x = vec![1.0; if world.rank() == culprit { len } else { 3 }];
        let words = [&format!("rank {culprit}"), &format!("{len} values"), "expects 3"];
        assert_fails(tree.sum(&x), ErrorKind::Length, &words);
        assert_eq!(tree.sum(X), Ok(3.0 * world.size() as f64));
    }
    if world.size() > 1 {
        let mixed =
            if world.rank() == 0 { tree.reduce(X, f64::max) } else { tree.sum(X).map(Some) };
        assert_fails(mixed, ErrorKind::Disagreement, &["closure", "sum"]);
    }
}

/// The careless rank starts first, so it has combined nothing when it drops its closure. Those who
/// need it to combine get an error, and the others the right result.
fn dropped_closures(world: &Communicator) {
    // Who combines what depends on the nodes, so the ranks of one stand for all.
    let world = &world.node().unwrap();
    let (size, rank) = (world.size(), world.rank());
    let (mut tree, total) = (tree(world), 3.0 * size as f64);
    // With an odd number of ranks, rank 0 combines for all, and rank 1 only passes its values to it.
    let cases: &[_] = if size % 2 == 1 && size > 1 { &[(0, true), (1, false)] } else { &[] };
    for &(careless, is_needed) in cases.iter().chain((size == 2).then_some(&(1, false))) {
        if rank != careless {
            world.receive::<u8>(careless, 0).unwrap();
        }
        let pending = tree.batch_with(|a, b| a + b).reduce(X).reduce(X).start().unwrap();
        if rank == careless {
            (0..size).filter(|&to| to != rank).for_each(|to| world.send(to, 0, &0_u8).unwrap());
        } else if is_needed {
            let cause = format!("rank {careless} dropped its closure");
            assert_fails(pending.finish(), ErrorKind::Disagreement, &[&cause]);
        } else {
            assert_eq!(pending.finish().unwrap(), [total; 2]);
        }
        assert_eq!(tree.reduce(X, |a, b| a + b), Ok(Some(total)));
    }
}

fn two_plans_in_flight(world: &Communicator) {
    let (mut tree, mut exact) = (tree(world), ExactSum::new(world).unwrap());
    let first = tree.batch().sum(X).start().unwrap();
    let second = exact.batch().sum(&[0.5]).start().unwrap();
    assert_eq!(second.finish().unwrap(), [0.5 * world.size() as f64]);
    assert_eq!(first.finish().unwrap(), [3.0 * world.size() as f64]);
}

fn bad_plans(world: &Communicator) {
    let indices = &IndexMap::even(world, 100).unwrap();
    for (capacity, kind) in [(0, ErrorKind::InvalidArgument), (usize::MAX, ErrorKind::Limit)] {
        let words = [&*format!("capacity of {capacity}")];
        assert_fails(TreeReduce::<f64>::with_capacity(indices, capacity), kind, &words);
        assert_fails(ExactSum::<f64>::with_capacity(world, capacity), kind, &words);
    }
    let beyond_memory = TreeReduce::<[[f64; 4096]; 1024]>::with_capacity(indices, 1 << 20);
    assert_fails(beyond_memory, ErrorKind::Limit, &["memory"]);
    if world.size() > 1 {
        let first = world.rank() == 0;
        let other = &IndexMap::block_cyclic(world, 100, 1).unwrap();
        let maps = TreeReduce::<f64>::new(if first { indices } else { other });
        assert_fails(maps, ErrorKind::Disagreement, &["index map"]);
        let single = |comm| ExactSum::<f32>::new(comm).map(drop);
        let types = if first { single(world) } else { ExactSum::<f64>::new(world).map(drop) };
        assert_fails(types, ErrorKind::Disagreement, &["f32", "f64"]);
    }
}

#[test]
fn batches_finish_or_fail_alike_on_all_ranks() {
    on_ranks([1, 2, 3, 4, 7], |world| {
        check_batches(world, &mut tree(world), TreeReduce::batch);
        check_batches(world, &mut ExactSum::new(world).unwrap(), ExactSum::batch);
        wrong_lengths(world);
        dropped_closures(world);
        two_plans_in_flight(world);
        bad_plans(world);
    });
}
