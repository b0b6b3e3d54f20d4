//! Ghosts by index against a serial model, and the mistakes that a user can make with them.

use std::collections::{BTreeMap, BTreeSet};

use comm_collectives::Collectives;
use comm_core::testing::{Job, allocations, on_ranks};
use comm_topology::ErrorKind::{Disagreement, InvalidArgument, Length, Limit, PeerLeft};
use comm_topology::op::{Max, Sum};
use comm_topology::{Communicator, Ghosts};

use crate::support::{assert_error, assert_shared_error, deal, draw, on_last};

/// Every rank's lists.
struct Case {
    owned: Vec<Vec<u64>>,
    needed: Vec<Vec<u64>>,
    block: usize,
}

impl Case {
    fn random(seed: usize, ranks: usize) -> Self {
        let count = [0, 1, 5, 40, 300, 6000][seed % 6];
        let owned = deal(seed, count, ranks);
        let all = owned.concat();
        let needs = |rank: usize| -> Vec<u64> {
            let len = draw((seed, rank), 2 * count + 1) * draw((rank, seed, 1), 4).min(1);
            match draw((seed, rank, 2), 3) {
                0 => all.iter().copied().skip(draw(rank, count + 1)).take(len).collect(),
                _ => (0..len).map(|n| all[draw((seed, rank, n), count)]).collect(),
            }
        };
        Self { needed: (0..ranks).map(needs).collect(), owned, block: [1, 1, 3, 0, 40][seed % 5] }
    }

    /// The indices of which `rank` has a ghost.
    fn ghosts(&self, rank: usize) -> BTreeSet<u64> {
        let owned: BTreeSet<_> = self.owned[rank].iter().collect();
        self.needed[rank].iter().copied().filter(|index| !owned.contains(index)).collect()
    }
}

/// What `rank` starts out with, or the owner if there is none.
fn value(index: u64, item: usize, rank: Option<usize>) -> u64 {
    index.wrapping_mul(1009).wrapping_add(item as u64) ^ rank.map_or(0, |it| (it as u64 + 1) << 50)
}

fn check(world: &Communicator, case: &Case) {
    let (rank, block) = (world.rank(), case.block);
    let (owned, needed) = (&case.owned[rank], &case.needed[rank]);
    let lists = || (owned.iter().copied(), needed.iter().copied());
    let mut plan = Ghosts::<u64>::with_block(world, lists().0, lists().1, block).unwrap();

    let globals = plan.globals().to_vec();
    let (ours, ghosts) = globals.split_at(plan.owned_len());
    assert!(ours == owned && ghosts.len() == case.ghosts(rank).len());
    assert!(BTreeSet::from_iter(ghosts.iter().copied()) == case.ghosts(rank));
    assert!(globals.iter().enumerate().all(|(local, &it)| plan.to_local(it) == Some(local)));
    assert_eq!((plan.to_local(1), plan.array_len()), (None, globals.len() * block));
    let mut holders = BTreeMap::<u64, Vec<usize>>::new();
    for other in 0..world.size() {
        case.ghosts(other).into_iter().for_each(|it| holders.entry(it).or_default().push(other));
    }
    let shared = (0..owned.len()).filter(|&local| holders.contains_key(&owned[local]));
    assert!(shared.eq(plan.shared().iter().copied()));

    let array = |cell: &dyn Fn(u64, usize, bool) -> u64| -> Vec<u64> {
        let at = |n: usize| cell(globals[n / block], n % block, n / block >= owned.len());
        (0..globals.len() * block).map(at).collect()
    };
    let before = array(&|index, item, ghost| value(index, item, ghost.then_some(rank)));
    let after = array(&|index, item, _| value(index, item, None));
    // Not commutative, so it shows the order.
    let op = |entry: u64, ghost: u64| entry.wrapping_mul(31).wrapping_add(ghost);
    let combined = array(&|index, item, ghost| {
        let others = holders.get(&index).into_iter().flatten().filter(|_| !ghost);
        let start = value(index, item, ghost.then_some(rank));
        others.map(|&other| value(index, item, Some(other))).fold(start, op)
    });

    let [mut blocking, mut split, mut reverse] = [(); 3].map(|()| before.clone());
    let count = allocations(|| {
        plan.exchange(&mut blocking).unwrap();
        let mut pending = plan.start(&split).unwrap();
        split[..owned.len() * block].reverse();
        pending.poll().unwrap();
        pending.finish(&mut split).unwrap();
        split[..owned.len() * block].reverse();
        plan.reverse(&mut reverse, op).unwrap();
    });
    assert!(blocking == after && split == after && reverse == combined);
    assert_eq!(count, 0);

    let fields = |array: &[u64]| -> (Vec<_>, Vec<_>, Vec<_>) {
        array.iter().map(|&it| ([it as u8, 1, (it >> 50) as u8], it >> 50 & 1 == 1, it)).collect()
    };
    let mut plan = Ghosts::with_block(world, lists().0, lists().1, block).unwrap();
    let mut three = fields(&before);
    Ghosts::<([u8; 3], bool, u64)>::exchange(&mut plan, &mut three).unwrap();
    assert!(three == fields(&after));
}

fn random_cases(world: &Communicator) {
    // The longest lists do without the longest block.
    let seeds = (0..36).filter(|seed| seed % 30 != 29);
    seeds.for_each(|seed| check(world, &Case::random(seed, world.size())));
}

#[test]
fn ghosts_match_the_model() {
    on_ranks([1, 2, 3, 7], random_cases);
    Job::on(3).env("COMM_SHARED_MEMORY", "0").run(random_cases);
}

#[test]
fn bad_lists_are_one_error_on_every_rank() {
    on_ranks([3], |world| {
        let first = 100 * world.rank() as u64;
        let build = |extra: &[u64], needed: &[u64]| {
            let owned = (first..first + 10).chain(on_last(world, extra, &[]).iter().copied());
            Ghosts::<f32>::new(world, owned, on_last(world, &[][..], needed).iter().copied())
        };
        let refused = |result, words| assert_shared_error(world, result, InvalidArgument, &[words]);
        refused(build(&[], &[3, 999, 50]), "rank 0 needs index 50, but no rank owns it");
        refused(build(&[], &[u64::MAX]), "needs index 18446744073709551615");
        refused(build(&[107, 105], &[]), "index 105 is owned by both rank 1 and rank 2");
        refused(build(&[203], &[]), "index 203 is owned twice by rank 2");

        let blocks = |block| Ghosts::<f32>::with_block(world, [first], [], block);
        assert_shared_error(world, blocks(on_last(world, 3, 2)), Disagreement, &["block: 3"]);
        assert_shared_error(world, blocks(1 << 62), Limit, &["blocks"]);
        let endless = Ghosts::<f32>::new(world, 0..on_last(world, u64::MAX, 0), []);
        assert_shared_error(world, endless, Limit, &["4294967295"]);
        build(&[77], &[77]).unwrap();
    });
}

fn mistakes_while_running(world: &Communicator) {
    let rank = world.rank() as u64;
    let mut plan = Ghosts::<u64>::new(world, [rank], 0..3).unwrap();
    if rank == 1 {
        assert_error(plan.exchange(&mut [0; 4]), Length, &["3 cells", "has 4"]);
        assert_error(plan.start(&[0; 2]), Length, &["has 2"]);
        assert_error(plan.reverse(&mut [0; 2], Sum), Length, &["has 2"]);
    }
    let mut array = [rank; 3];
    let result = if rank == 2 { plan.reverse(&mut array, Max) } else { plan.exchange(&mut array) };
    assert_error(result, Disagreement, &["ghost plan", "rank 2 called `reverse`"]);

    // An abandoned exchange serves the others, even while this rank waits elsewhere.
    let mut array = [rank, 9, 9];
    let pending = plan.start(&array).unwrap();
    if rank > 0 {
        pending.finish(&mut array).unwrap();
        assert_eq!(array, plan.globals());
    }
    world.barrier().unwrap();
    let mut array = [rank + 10, 0, 0];
    plan.exchange(&mut array).unwrap();
    assert!(array.iter().map(|it| it - 10).eq(plan.globals().iter().copied()));

    if rank == 0 {
        assert_error(plan.exchange(&mut array), PeerLeft, &[]);
    }
}

#[test]
fn wrong_lengths_opposite_calls_and_dropped_plans_are_errors() {
    on_ranks([3], mistakes_while_running);
    Job::on(3).env("COMM_SHARED_MEMORY", "0").run(mistakes_while_running);
}
