//! Every collective, in every form, against a serial model.

use comm_collectives::op::{Commutative, Max, Op, Slices, Sum};
use comm_collectives::{Collectives, Communicator, Ragged};
use comm_core::testing::on_ranks;
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;

use crate::{compose, value};

/// The same on every rank.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Case {
    pub(crate) seed: u64,
    pub(crate) root: usize,
    pub(crate) len: usize,
}

impl Case {
    fn input(self, rank: usize, len: usize) -> Vec<u64> {
        (0..len).map(|index| value(self.seed, rank, index)).collect()
    }

    /// What `from` has for `to` in a ragged call. About a third are empty.
    fn block(self, from: usize, to: usize) -> Vec<u64> {
        let draw = value(!self.seed, from, to) as usize;
        self.input(
            from * 64 + to,
            if draw.is_multiple_of(3) { 0 } else { draw / 3 % (self.len + 1) },
        )
    }
}

/// What a call leaves in a buffer that starts as `start`.
fn after(
    start: &[u64],
    call: impl FnOnce(&mut Vec<u64>) -> comm_collectives::Result<()>,
) -> Vec<u64> {
    let mut buffer = start.to_vec();
    call(&mut buffer).unwrap();
    buffer
}

/// `assert_eq!` would print megabytes.
macro_rules! same {
    ($case:expr, $($got:expr, $wanted:expr);+ $(;)?) => {
        $(assert!($got == $wanted, "{} in {:?}", stringify!($got), $case);)+
    };
}

fn even(world: &Communicator, case: Case) {
    let (Case { root, len, .. }, rank, size) = (case, world.rank(), world.size());
    let (ours, is_root) = (case.input(rank, len), rank == root);
    let all: Vec<u64> = (0..size).flat_map(|rank| case.input(rank, len)).collect();
    let at_root = |values: &[u64]| if is_root { values.to_vec() } else { Vec::new() };
    let mut only_ours = vec![0; size * len];
    only_ours[rank * len..][..len].copy_from_slice(&ours);
    let (short, long) = (vec![0; len], vec![0; size * len]);
    same!(case,
        world.broadcast(root, &at_root(&ours)).unwrap(), case.input(root, len);
        after(&ours, |it| world.broadcast_in_place(root, it)), case.input(root, len);
        world.gather(root, &ours).unwrap(), is_root.then(|| all.clone());
        after(&at_root(&long), |it| world.gather_into(root, &ours, it)), at_root(&all);
        world.all_gather(&ours).unwrap(), all;
        after(&long, |it| world.all_gather_into(&ours, it)), all;
        after(&only_ours, |it| world.all_gather_in_place(it)), all;
        world.scatter(root, &at_root(&all)).unwrap(), ours;
        after(&short, |it| world.scatter_into(root, &at_root(&all), it)), ours;
    );

    let len = len.div_ceil(size);
    let sent = case.input(rank, size * len);
    let part = |from| case.input(from, size * len)[rank * len..][..len].to_vec();
    let wanted: Vec<u64> = (0..size).flat_map(part).collect();
    same!(case,
        world.all_to_all(&sent).unwrap(), wanted;
        after(&vec![0; size * len], |it| world.all_to_all_into(&sent, it)), wanted;
        after(&sent, |it| world.all_to_all_in_place(it)), wanted;
    );
}

fn ragged(world: &Communicator, case: Case) {
    let (root, rank, ranks) = (case.root, world.rank(), || 0..world.size());
    let (ours, is_root) = (case.block(rank, 0), rank == root);
    let all: Ragged<u64> = ranks().map(|from| case.block(from, 0)).collect();
    let at_root = if is_root { all.clone() } else { Ragged::new() };
    let sent: Ragged<u64> = ranks().map(|to| case.block(rank, to)).collect();
    let wanted: Ragged<u64> = ranks().map(|from| case.block(from, rank)).collect();
    let room = |like: &[u64]| vec![0; like.len()];
    same!(case,
        world.gather_ragged(root, &ours).unwrap(), is_root.then(|| all.clone());
        after(&room(at_root.flat()), |it| world.gather_ragged_into(root, &ours, it)), at_root.flat();
        world.all_gather_ragged(&ours).unwrap(), all;
        after(&room(all.flat()), |it| world.all_gather_ragged_into(&ours, it)), all.flat();
        world.scatter_ragged(root, &at_root).unwrap(), ours;
        after(&room(&ours), |it| world.scatter_ragged_into(root, &at_root, it)), ours;
        world.all_to_all_ragged(&sent).unwrap(), wanted;
        after(&room(wanted.flat()), |it| world.all_to_all_ragged_into(&sent, it)), wanted.flat();
    );
}

fn reductions(
    world: &Communicator,
    case: Case,
    op: impl Op<u64> + Copy,
    model: fn(u64, u64) -> u64,
) {
    let (Case { seed, root, len }, rank, size) = (case, world.rank(), world.size());
    let fold = |ranks: usize, index| (0..ranks).map(|rank| value(seed, rank, index)).reduce(model);
    let of_first =
        |ranks| (ranks > 0).then(|| (0..len).flat_map(|i| fold(ranks, i)).collect::<Vec<_>>());
    let (all, up_to, before) =
        (of_first(size).unwrap(), of_first(rank + 1).unwrap(), of_first(rank));
    let (ours, zeros, at_root) =
        (case.input(rank, len), vec![0; len], (rank == root).then_some(&all));
    same!(case,
        world.all_reduce(&ours, op).unwrap(), all;
        after(&zeros, |it| world.all_reduce_into(&ours, it, op)), all;
        after(&ours, |it| world.all_reduce_in_place(it, op)), all;
        world.reduce(root, &ours, op).unwrap().as_ref(), at_root;
        after(&zeros, |it| world.reduce_into(root, &ours, it, op)), *at_root.unwrap_or(&zeros);
        after(&ours, |it| world.reduce_in_place(root, it, op)), *at_root.unwrap_or(&ours);
        world.scan(&ours, op).unwrap(), up_to;
        after(&zeros, |it| world.scan_into(&ours, it, op)), up_to;
        after(&ours, |it| world.scan_in_place(it, op)), up_to;
        world.exclusive_scan(&ours, op).unwrap(), before;
        after(&zeros, |it| world.exclusive_scan_into(&ours, it, op)), *before.as_ref().unwrap_or(&zeros);
        after(&ours, |it| world.exclusive_scan_in_place(it, op)), *before.as_ref().unwrap_or(&ours);
    );
    let share = len / size;
    let (input, wanted) = (&ours[..share * size], &all[rank * share..][..share]);
    same!(case,
        world.reduce_scatter(input, op).unwrap(), wanted;
        after(&zeros[..share], |it| world.reduce_scatter_into(input, it, op)), wanted;
    );
}

pub(crate) fn check(world: &Communicator, case: Case) {
    even(world, case);
    ragged(world, case);
    reductions(world, case, Sum, u64::wrapping_add);
    reductions(world, case, compose, compose);
}

#[test]
fn collectives_match_the_model() {
    on_ranks([1, 2, 3, 5, 8], |world| {
        let mut runner = TestRunner::deterministic();
        // Around the most that the agreement round carries, alone and shared among the ranks.
        let edge = 128 / world.size();
        let lengths = [
            0..1,
            1..2,
            2..20,
            2..20,
            edge..edge + 1,
            edge + 1..edge + 2,
            128..129,
            129..130,
            130..3000,
        ];
        for len in lengths.into_iter().chain(std::iter::once(1 << 17..(1 << 17) + 1)) {
            let cases = (any::<u64>(), 0..world.size(), len);
            let (seed, root, len) = cases.new_tree(&mut runner).unwrap().current();
            check(world, Case { seed, root, len });
        }
    });
}

#[test]
fn every_form_of_closure_matches_the_model() {
    on_ranks([2, 5], |world| {
        let over_slices = Slices(|left: &mut [u64], right: &[u64]| {
            left.iter_mut().zip(right).for_each(|(left, right)| *left = compose(*left, *right));
        });
        for len in [5, 5000] {
            let case = Case { seed: 1, root: world.size() - 1, len };
            reductions(world, case, over_slices, compose);
            reductions(world, case, Commutative(|a: u64, b: u64| a ^ b), |a, b| a ^ b);
            reductions(world, case, Max, u64::max);
        }
    });
}

#[test]
fn scalars_give_scalars() {
    on_ranks([1, 3], |world| {
        let (rank, size) = (world.rank(), world.size());
        assert_eq!(world.broadcast(size - 1, &rank), Ok(size - 1));
        assert_eq!(world.all_gather(&rank), Ok((0..size).collect()));
        assert_eq!(world.all_reduce(&[1.0, 0.5], Sum), Ok([size as f64, size as f64 / 2.0]));
        assert_eq!(world.all_reduce(&[1; 300], Sum), Ok([size; 300]));
        assert_eq!(world.reduce(0, &rank, Max), Ok((rank == 0).then_some(size - 1)));
        assert_eq!(world.scan(&1, Sum), Ok(rank + 1));
        assert_eq!(world.exclusive_scan(&2, Sum), Ok((rank > 0).then_some(2 * rank)));
        let mut ours = 0;
        world.scatter_into(0, &[7, 8, 9][..size], &mut ours).unwrap();
        assert_eq!(ours, 7 + rank);
    });
}

/// An empty `u8` slice has the address 1, which Open MPI takes for `MPI_IN_PLACE`, and two of them
/// have one address, which MPICH refuses.
#[test]
fn empty_byte_slices_are_ordinary() {
    on_ranks([1, 3], |world| {
        let (none, rank): (&[u8], _) = (&[], world.rank());
        let empty: Ragged<u8> = (0..world.size()).map(|_| []).collect();
        assert_eq!(world.all_to_all_ragged(&empty).as_ref(), Ok(&empty));
        assert_eq!(world.all_gather_ragged(none).as_ref(), Ok(&empty));
        assert_eq!(world.scatter_ragged(0, &empty), Ok(vec![]));
        assert_eq!(world.all_to_all(none), Ok(vec![]));
        assert_eq!(world.scan(none, Sum), Ok(vec![]));
        let ours = if rank == 0 { none } else { &[5] };
        let gathered = world.gather_ragged(0, ours).unwrap().map(Ragged::into_flat);
        assert_eq!(gathered, (rank == 0).then(|| vec![5; world.size() - 1]));
    });
}
