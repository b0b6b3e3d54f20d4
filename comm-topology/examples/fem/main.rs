//! Linear finite elements for a Poisson problem on an irregular triangle mesh. The answer has the same
//! bits on any number of ranks, however the elements are dealt out.
//!
//! `cargo xtask run -n 5 fem -- --size 40 --partition scattered`

mod element;
pub(crate) mod mesh;

use std::process::ExitCode;

use clap::{Parser, value_parser};
use comm_collectives::{Collectives, op::Sum};
use comm_reproducible::{ExactSum, SumArray};
use comm_topology::{Communicator, Ghosts, Result};

use self::element::{Element, solution};
use self::mesh::{Mesh, Partition, scramble};

/// Solves a Poisson problem by finite elements, and prints the error and a checksum of every node.
#[derive(Parser)]
struct Arguments {
    /// The nodes along each side of the square
    #[arg(long, default_value_t = 40, value_parser = value_parser!(u64).range(2..=10_000))]
    size: u64,
    /// How the elements are dealt out
    #[arg(long, value_enum, default_value_t = Partition::Strips)]
    partition: Partition,
}

/// A rank's elements, and the nodes that it owns or touches.
struct System {
    elements: Vec<Element>,
    ghosts: Ghosts<f64>,
    sums: SumArray<f64>,
    /// The local indices of the nodes that are held at zero.
    fixed: Vec<usize>,
}

impl System {
    fn new(world: &Communicator, mesh: Mesh, partition: Partition) -> Result<Self> {
        let share = |count| partition.share(count, world.rank() as u64, world.size() as u64);
        let triangles: Vec<_> =
            share(mesh.triangles()).iter().map(|&it| mesh.corners(it)).collect();
        let ghosts = Ghosts::<f64>::new(world, share(mesh.nodes()), triangles.concat())?;
        let element = |corners: [u64; 3]| {
            let nodes = corners.map(|node| ghosts.to_local(node).expect("a node that we need"));
            Element::new(nodes, corners.map(|node| mesh.position(node)))
        };
        let elements = triangles.into_iter().map(element).collect();
        let on_boundary = |&local: &usize| mesh.is_on_boundary(ghosts.globals()[local]);
        let fixed = (0..ghosts.owned_len()).filter(on_boundary).collect();
        Ok(Self { elements, sums: SumArray::new(ghosts.array_len()), ghosts, fixed })
    }

    /// Sets each owned node of `out` to the sum of what its elements contribute, on whichever ranks.
    fn assemble(&mut self, out: &mut [f64], terms: impl Fn(&Element) -> [f64; 3]) -> Result<()> {
        self.sums.clear();
        for element in &self.elements {
            for (node, term) in element.nodes.into_iter().zip(terms(element)) {
                self.sums.add(node, term);
            }
        }
        self.ghosts.reverse_sums(&mut self.sums)?;
        self.sums.values_into(out)?;
        self.fixed.iter().for_each(|&node| out[node] = 0.0);
        Ok(())
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Answer {
    pub(crate) iterations: u64,
    /// The root mean square over the nodes.
    pub(crate) error: f64,
    pub(crate) checksum: u64,
}

/// Conjugate gradients, until the residual has fallen by a factor of 10¹⁰.
pub(crate) fn solve(world: &Communicator, mesh: Mesh, partition: Partition) -> Result<Answer> {
    let (mut system, mut exact) = (System::new(world, mesh, partition)?, ExactSum::new(world)?);
    let (owned, zeros) = (system.ghosts.owned_len(), vec![0.0; system.ghosts.array_len()]);
    let mut dot = |x: &[f64], y: &[f64]| exact.dot(&x[..owned], &y[..owned]);
    let (mut u, mut r, mut ap) = (zeros.clone(), zeros.clone(), zeros);
    system.assemble(&mut r, |element| [element.load; 3])?;

    let (mut p, mut rr, mut iterations) = (r.clone(), dot(&r, &r)?, 0);
    let goal = 1e-20 * rr;
    while rr > goal {
        system.ghosts.exchange(&mut p)?;
        system.assemble(&mut ap, |element| element.apply(&p))?;
        let alpha = rr / dot(&p, &ap)?;
        for node in 0..owned {
            u[node] += alpha * p[node];
            r[node] -= alpha * ap[node];
        }
        let before = std::mem::replace(&mut rr, dot(&r, &r)?);
        (0..owned).for_each(|node| p[node] = r[node] + rr / before * p[node]);
        iterations += 1;
    }

    let nodes = system.ghosts.globals().iter().zip(&u[..owned]);
    let errors: Vec<_> = nodes.clone().map(|(&n, u)| u - solution(mesh.position(n))).collect();
    let error = (dot(&errors, &errors)? / mesh.nodes() as f64).sqrt();
    let prints = nodes.map(|(&node, u)| scramble(scramble(node) ^ u.to_bits()));
    let checksum = world.all_reduce(&prints.fold(0, u64::wrapping_add), Sum)?;
    Ok(Answer { iterations, error, checksum })
}

fn main() -> ExitCode {
    comm_topology::run(|world| {
        let Arguments { size, partition } = match Arguments::try_parse() {
            Err(help) if !help.use_stderr() && world.rank() == 0 => return Ok(help.print()?),
            Err(help) if !help.use_stderr() => return Ok(()),
            parsed => parsed?,
        };
        let Answer { iterations, error, checksum } = solve(world, Mesh { size }, partition)?;
        if world.rank() == 0 {
            println!("iterations={iterations} error={error:.6e} checksum={checksum:016X}");
        }
        Ok(())
    })
}
