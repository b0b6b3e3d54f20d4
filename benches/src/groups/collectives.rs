//! The collectives beside MPI's own. What a one-shot call loses is the price of its checks.

use comm_collectives::op::Sum;
use comm_collectives::{AllReduce, Collectives, Order};
use comm_core::Communicator;

use crate::{Entrant, Race, Suite, raw};

/// Elements per rank, for the groups that have no targets.
const LENGTHS: [usize; 3] = [1, 4096, 262_144];

pub(super) fn register(suite: &mut Suite) {
    let mut add = |group, len, target, body: fn(&Communicator, Race<'_>, usize)| {
        suite.case(group, len).target(target).body(move |world, race| body(world, race, len));
    };
    for (len, target) in [(1, 1.15), (262_144, 1.05)] {
        add("all_reduce", len, Some(target), all_reduce);
    }
    for (len, target) in [(1, 0.5), (512, 0.5), (4096, 0.4), (262_144, 0.6)] {
        add("all_reduce_plan", len, Some(target), all_reduce_plan);
    }
    LENGTHS.into_iter().for_each(|len| add("broadcast", len, None, broadcast));
    LENGTHS.into_iter().for_each(|len| add("all_gather", len, None, all_gather));
    LENGTHS.into_iter().for_each(|len| add("all_to_all", len, None, all_to_all));
}

/// A rank's input: whole numbers, so that every order of summation is exact.
fn values(rank: usize, len: usize) -> Vec<f64> {
    (0..len).map(|index| (1000 * index + rank + 1) as f64).collect()
}

fn sums(world: &Communicator, len: usize) -> Vec<f64> {
    let ranks = world.size();
    (0..len).map(|index| (1000 * index * ranks + ranks * (ranks + 1) / 2) as f64).collect()
}

/// The check that an entrant turns an output holding `before` into `after`.
fn turns(
    before: Vec<f64>,
    after: Vec<f64>,
) -> impl FnMut(&mut Vec<f64>, &mut Entrant<'_, Vec<f64>, ()>) {
    move |output, entrant| {
        output.clone_from(&before);
        entrant.run(output);
        assert!(*output == after, "{} gives a wrong answer", entrant.name());
    }
}

/// The check that an entrant fills its output with `wanted`.
fn fills(wanted: Vec<f64>) -> impl FnMut(&mut Vec<f64>, &mut Entrant<'_, Vec<f64>, ()>) {
    turns(vec![f64::NAN; wanted.len()], wanted)
}

fn all_reduce(world: &Communicator, race: Race<'_>, len: usize) {
    let input = values(world.rank(), len);
    race.ours(Vec::new(), |output| world.all_reduce_into(&input, output, Sum).unwrap())
        .baseline("MPI_Allreduce", |output| raw::all_reduce(world, &input, output))
        .check_and_time(fills(sums(world, len)));
}

/// The plan works in place, so MPI may too. Repeated in place, the sums soon reach infinity,
/// which is added as fast as any other number.
fn all_reduce_plan(world: &Communicator, race: Race<'_>, len: usize) {
    let input = values(world.rank(), len);
    let plan = AllReduce::new(world, len, Sum, Order::Tree).unwrap();
    race.ours((plan, input.clone()), |(plan, _)| _ = plan.run(len).unwrap())
        .baseline("MPI_Allreduce", |(_, output)| raw::all_reduce(world, &input, output))
        .baseline("MPI_Allreduce in place", |(_, output)| raw::all_reduce_in_place(world, output))
        .check_and_time(|state, entrant| {
            state.0.load(input.iter().copied()).unwrap();
            state.1.clone_from(&input);
            entrant.run(state);
            let answer = if entrant.is_ours() { state.0.buffer() } else { &state.1 };
            assert!(answer == sums(world, len), "{} gives a wrong answer", entrant.name());
        });
}

fn broadcast(world: &Communicator, race: Race<'_>, len: usize) {
    race.ours(Vec::new(), |data| world.broadcast_in_place(0, data).unwrap())
        .baseline("MPI_Bcast", |data| raw::broadcast(world, 0, data))
        .check_and_time(turns(values(world.rank(), len), values(0, len)));
}

fn all_gather(world: &Communicator, race: Race<'_>, len: usize) {
    let input = values(world.rank(), len);
    race.ours(Vec::new(), |output| world.all_gather_into(&input, output).unwrap())
        .baseline("MPI_Allgather", |output| raw::all_gather(world, &input, output))
        .check_and_time(fills((0..world.size()).flat_map(|rank| values(rank, len)).collect()));
}

fn all_to_all(world: &Communicator, race: Race<'_>, len: usize) {
    let blocks = |rank| values(rank, len * world.size());
    let input = blocks(world.rank());
    let mine = |rank| blocks(rank).into_iter().skip(len * world.rank()).take(len);
    race.ours(Vec::new(), |output| world.all_to_all_into(&input, output).unwrap())
        .baseline("MPI_Alltoall", |output| raw::all_to_all(world, &input, output))
        .check_and_time(fills((0..world.size()).flat_map(mine).collect()));
}
