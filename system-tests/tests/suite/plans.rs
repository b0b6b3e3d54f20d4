//! One plan of each kind, behind a closure that runs it once and checks every value.

use comm_collectives::{AllReduce, Order, op::Sum};
use comm_halo::{Communicator, Decomposition, Halo, Result, Transport, Wrap::Periodic};
use comm_reproducible::{ExactSum, IndexMap, TreeReduce};
use comm_topology::{Graph, NeighbourExchange, sparse_exchange};

/// Runs a round. A plan that can be split calls the second argument between its start and finish.
pub(crate) type Plan = Box<dyn FnMut(u64, &mut dyn FnMut())>;

pub(crate) const KINDS: [fn(&Communicator) -> Result<Plan>; 8] = [
    |world| all_reduce(world, 3),
    |world| all_reduce(world, 3000),
    tree,
    exact,
    |world| halo(world, Transport::Packed),
    |world| halo(world, Transport::Datatypes),
    neighbours,
    sparse,
];

/// The sum over all ranks of `round + rank`.
fn total(world: &Communicator, round: u64) -> u64 {
    let size = world.size() as u64;
    size * round + size * (size - 1) / 2
}

fn all_reduce(world: &Communicator, count: usize) -> Result<Plan> {
    let (mut plan, world) = (AllReduce::new(world, count, Sum, Order::Tree)?, world.clone());
    Ok(Box::new(move |round, meanwhile| {
        plan.buffer_mut().unwrap().fill(round + world.rank() as u64);
        let pending = plan.start(count).unwrap();
        meanwhile();
        assert!(pending.finish().unwrap().iter().all(|&sum| sum == total(&world, round)));
    }))
}

fn tree(world: &Communicator) -> Result<Plan> {
    let (mut plan, world) = (TreeReduce::new(&IndexMap::from_local_len(world, 5)?)?, world.clone());
    Ok(Box::new(move |round, meanwhile| {
        let terms = [(round + world.rank() as u64) as f64; 5];
        let pending = plan.batch().sum(&terms).start().unwrap();
        meanwhile();
        assert_eq!(pending.finish().unwrap(), [5.0 * total(&world, round) as f64]);
    }))
}

fn exact(world: &Communicator) -> Result<Plan> {
    let (mut plan, world) = (ExactSum::new(world)?, world.clone());
    Ok(Box::new(move |round, meanwhile| {
        let terms = [1e100, (round + world.rank() as u64) as f64, -1e100];
        let pending = plan.batch().sum(&terms).start().unwrap();
        meanwhile();
        assert_eq!(pending.finish().unwrap(), [total(&world, round) as f64]);
    }))
}

fn halo(world: &Communicator, transport: Transport) -> Result<Plan> {
    let tiles = Decomposition::balanced(world, [12, 10], [Periodic; 2])?;
    let builder = Halo::<u64, 2>::builder(&tiles).width(1).corners(true);
    let mut plan = builder.transport(transport).build()?;
    let mut cells = plan.allocate(0)?;
    Ok(Box::new(move |round, meanwhile| {
        let value =
            |[y, x]: [isize; 2]| round * 120 + (y.rem_euclid(12) * 10 + x.rem_euclid(10)) as u64;
        plan.owned().cells().for_each(|(index, offset)| cells[offset] = value(index));
        if transport == Transport::Packed {
            let pending = plan.start(&cells).unwrap();
            meanwhile();
            pending.finish(&mut cells).unwrap();
        } else {
            meanwhile();
            plan.exchange(&mut cells).unwrap();
        }
        assert!(plan.padded().cells().all(|(index, offset)| cells[offset] == value(index)));
    }))
}

fn ring(world: &Communicator) -> (usize, usize) {
    ((world.rank() + world.size() - 1) % world.size(), (world.rank() + 1) % world.size())
}

fn neighbours(world: &Communicator) -> Result<Plan> {
    let ((left, right), rank) = (ring(world), world.rank());
    let mut plan = NeighbourExchange::new(&Graph::new(world, &[left], &[right])?, 2)?;
    Ok(Box::new(move |round, meanwhile| {
        meanwhile();
        assert_eq!(plan.exchange(&[round, rank as u64]).unwrap(), [round, left as u64]);
    }))
}

fn sparse(world: &Communicator) -> Result<Plan> {
    let ((left, right), world) = (ring(world), world.duplicate()?);
    Ok(Box::new(move |round, meanwhile| {
        meanwhile();
        assert_eq!(sparse_exchange(&world, [(right, [round])]).unwrap(), [(left, vec![round])]);
    }))
}
