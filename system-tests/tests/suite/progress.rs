//! Every wait and poll advances all work in flight, so legal programs finish as they do in MPI.

use comm_collectives::{AllReduce, Collectives, Order, op::Sum};
use comm_core::testing::on_ranks;
use comm_core::{Communicator, Result};
use comm_halo::{Decomposition, Halo, Transport, Wrap::Periodic};
use comm_reproducible::{ExactSum, IndexMap, TreeReduce};

use crate::plans::KINDS;

const RANKS: [usize; 5] = [2, 3, 4, 5, 7];
const COUNTS: [usize; 3] = [1, 1025, 100_000];

fn ones(world: &Communicator, count: usize, order: Order) -> Result<AllReduce<u64>> {
    let mut plan = AllReduce::new(world, count, Sum, order)?;
    plan.buffer_mut()?.fill(1);
    Ok(plan)
}

fn tree(world: &Communicator) -> Result<TreeReduce<f64>> {
    TreeReduce::new(&IndexMap::from_local_len(world, 1)?)
}

/// The ways in which rank 0 waits, between its start and its finish, for what the last rank sends
/// after its own finish.
const WAITS: [fn(&Communicator, usize); 4] = [
    |world, from| drop(world.receive::<u8>(from, 0).unwrap()),
    |world, from| drop(world.start_receive_into(from, 0, vec![0_u8]).unwrap().wait().unwrap()),
    |world, from| {
        let mut request = world.start_receive::<u8>(from, 0).unwrap();
        while !request.test() {
            std::thread::yield_now();
        }
    },
    |world, from| {
        while world.try_probe::<u8>(from, 0).unwrap().is_none() {
            std::thread::yield_now();
        }
        world.receive_into(from, 0, &mut 0_u8).unwrap();
    },
];

fn a_started_plan_advances_in_a_wait_for_a_message(world: &Communicator) -> Result<()> {
    let last = world.size() - 1;
    // The reductions and the packed halo.
    for build in &KINDS[..5] {
        let mut plan = build(world)?;
        for (round, wait) in (0..).zip(WAITS) {
            plan(round, &mut || {
                if world.rank() == 0 {
                    wait(world, last)
                }
            });
            if world.rank() == last {
                world.send(0, 0, &1_u8)?;
            }
        }
    }
    Ok(())
}

fn plans_finish_in_any_order(world: &Communicator) -> Result<()> {
    let (size, mut exact, mut tree) = (world.size(), ExactSum::new(world)?, tree(world)?);
    for (count, order) in COUNTS.into_iter().zip([Order::Tree, Order::Fastest, Order::Tree]) {
        let (mut first, mut second) = (ones(world, count, order)?, ones(world, 5000, order)?);
        let (first, second) = (first.start(count)?, second.start(5000)?);
        let (third, fourth) =
            (exact.batch().sum(&[1.0]).start()?, tree.batch().sum(&[1.0]).start()?);
        let mut finishes: [Box<dyn FnOnce()>; 4] = [
            Box::new(|| assert_eq!(first.finish().unwrap(), vec![size as u64; count])),
            Box::new(|| assert_eq!(second.finish().unwrap(), [size as u64; 5000])),
            Box::new(|| assert_eq!(third.finish().unwrap(), [size as f64])),
            Box::new(|| assert_eq!(fourth.finish().unwrap(), [size as f64])),
        ];
        finishes.rotate_left(world.rank() % 4);
        finishes.into_iter().for_each(|finish| finish());
    }
    Ok(())
}

fn ranks_off_the_root_may_drop_the_batch_and_the_plan(world: &Communicator) -> Result<()> {
    let size = world.size();
    for root in [0, 1, size - 1] {
        let (mut exact, mut tree, mut long) =
            (ExactSum::new(world)?, tree(world)?, ones(world, 50_000, Order::Tree)?);
        let first = exact.batch().sum(&[1.0]).to_root(root).start()?;
        let second = tree.batch().sum(&[1.0]).to_root(root).start()?;
        let third = long.start(50_000)?;
        if world.rank() == root {
            assert_eq!(third.finish()?, [size as u64; 50_000]);
            assert_eq!([first.finish()?, second.finish()?], [Some(&[size as f64][..]); 2]);
        }
        drop((exact, tree, long));
        world.barrier()?;
    }
    Ok(())
}

fn a_mistake_in_the_background_reaches_all_and_meets_no_other_call(
    world: &Communicator,
) -> Result<()> {
    let mut plan = ones(world, 10, Order::Tree)?;
    let pending = plan.start(5 + usize::from(world.rank() == 1))?;
    let early = world.rank().is_multiple_of(2);
    if !early {
        world.barrier()?;
    }
    assert_eq!(pending.finish().unwrap_err().ranks(), [0, 1]);
    if early {
        world.barrier()?;
    }
    assert_eq!(plan.run(10)?, [world.size() as u64; 10]);
    Ok(())
}

fn the_buffer_of_an_abandoned_run_does_not_change_under_its_reader(
    world: &Communicator,
) -> Result<()> {
    for count in COUNTS {
        let mut plan = ones(world, count + 1, Order::Fastest)?;
        #[expect(clippy::forget_non_drop, reason = "the plan must not rely on a destructor")]
        std::mem::forget(plan.start(count)?);
        let (shown, before) = (plan.buffer(), plan.buffer().to_vec());
        (0..20).try_for_each(|_| world.barrier())?;
        assert!(std::hint::black_box(shown) == before && shown[count..] == [1]);
        assert!(plan.buffer_mut()?[..count] == vec![world.size() as u64; count]);
    }
    Ok(())
}

/// Rank 1 sends a message that needs its receive, and joins only then.
fn a_poll_advances_a_receive(world: &Communicator) -> Result<()> {
    let (mut exact, mut tree, mut plan) =
        (ExactSum::new(world)?, tree(world)?, ones(world, 1, Order::Tree)?);
    let tiles = Decomposition::balanced(world, [world.size()], [Periodic])?;
    let mut halo = Halo::<u8, 1>::builder(&tiles).width(1).build()?;
    macro_rules! polls {
        ($($start:expr),*) => {$(
            for len in [8 << 10, 800 << 10] {
                let receive = (world.rank() == 0).then(|| world.start_receive::<u8>(1, 0)).transpose()?;
                if world.rank() == 1 {
                    world.send(0, 0, &vec![7_u8; len])?;
                }
                let mut pending = $start?;
                while !pending.poll()? {
                    std::thread::yield_now();
                }
                assert!(receive.is_none_or(|it| it.wait().unwrap().data == vec![7; len]));
            }
        )*};
    }
    polls!(
        exact.batch().sum(&[1.0]).start(),
        tree.batch_with(f64::max).reduce(&[1.0]).to_root(0).start(),
        plan.start(1),
        halo.start(&vec![0; 3])
    );
    Ok(())
}

#[test]
fn legal_programs_finish() {
    on_ranks(RANKS, |world| {
        a_started_plan_advances_in_a_wait_for_a_message(world)?;
        plans_finish_in_any_order(world)?;
        ranks_off_the_root_may_drop_the_batch_and_the_plan(world)?;
        a_mistake_in_the_background_reaches_all_and_meets_no_other_call(world)?;
        the_buffer_of_an_abandoned_run_does_not_change_under_its_reader(world)?;
        a_poll_advances_a_receive(world)?;
        Ok(())
    });
}

#[test]
fn every_plan_works_when_its_messages_must_be_cut() {
    on_ranks([3], |world| {
        // SAFETY: every rank does this here.
        unsafe { comm_core::internal::sys::set_chunk_limit(3000) };
        for build in KINDS {
            let mut plan = build(world)?;
            (0..3).for_each(|round| plan(round, &mut || ()));
        }
        let tiles = Decomposition::balanced(world, [12_000], [Periodic])?;
        for transport in [Transport::Packed, Transport::Datatypes] {
            let mut halo =
                Halo::<u16, 1>::builder(&tiles).width(3999).transport(transport).build()?;
            let (mut cells, value) =
                (halo.allocate(0)?, |[x]: [isize; 1]| x.rem_euclid(12_000) as u16);
            halo.owned().cells().for_each(|(at, offset)| cells[offset] = value(at));
            halo.exchange(&mut cells)?;
            assert!(halo.padded().cells().all(|(at, offset)| cells[offset] == value(at)));
        }
        let messages = [(0, vec![world.rank() as u8; 20_000])];
        let received = comm_topology::sparse_exchange(world, messages)?;
        assert!(received.iter().all(|(from, data)| *data == vec![*from as u8; 20_000]));
        assert_eq!(received.len(), if world.rank() == 0 { 3 } else { 0 });
        Ok(())
    });
}

#[test]
fn a_vector_of_many_chunks_is_reduced_in_rank_order() {
    on_ranks([2, 3, 4], |world| {
        // Composing the maps x -> ax + b is associative, and does not commute.
        let compose = |[a, b]: [u32; 2], [c, d]: [u32; 2]| {
            [a.wrapping_mul(c), b.wrapping_mul(c).wrapping_add(d)]
        };
        let (count, value) =
            (600_001, |rank: usize, i: usize| [2 * rank + 3, i + rank].map(|it| it as u32));
        let ours: Vec<_> = (0..count).map(|i| value(world.rank(), i)).collect();
        let column = |i| (0..world.size()).map(|rank| value(rank, i)).reduce(compose).unwrap();
        let (expected, mut output) =
            ((0..count).map(column).collect::<Vec<_>>(), vec![[0; 2]; count]);
        let mut plan = AllReduce::new(world, count, compose, Order::Fastest)?;
        plan.load(ours.iter().copied())?;
        assert!(plan.run(count)? == expected);
        world.all_reduce_into(&ours, &mut output, compose)?;
        assert!(output == expected);
        Ok(())
    });
}
