//! Heat flows through a block while the halo exchange overlaps with the computation. The checksum is
//! the same on any number of ranks.
//!
//! `cargo xtask run -n 4 heat3d -- --size 48x40x56 --steps 200`

pub(crate) mod common;

use std::process::ExitCode;

use clap::Parser;
use comm_collectives::{Collectives, op::Sum};
use comm_halo::Boundary::{Constant, Mirror, Reflect};
use comm_halo::Side::{High, Low};
use comm_halo::Wrap::{Bounded, Periodic};
use comm_halo::{Communicator, Decomposition, Halo, Region};
use comm_reproducible::ExactSum;

/// Diffuses heat through a block and prints its mean temperature and a checksum of every cell.
#[derive(Parser)]
struct Arguments {
    /// The cells along each axis
    #[arg(long, value_name = "ZxYxX", default_value = "48x40x56", value_parser = common::size::<3>)]
    size: [usize; 3],
    /// The number of time steps
    #[arg(long, value_name = "N", default_value_t = 200)]
    steps: u64,
}

/// Diffusivity times time step over spacing squared. The scheme is stable up to 1/6.
const RATE: f64 = 0.125;

fn main() -> ExitCode {
    comm_halo::run(|world| {
        let Some(Arguments { size, steps }) = common::arguments(world)? else { return Ok(()) };
        let (mean, checksum) = simulate(world, size, steps)?;
        if world.rank() == 0 {
            println!("mean={mean} checksum={checksum:016X}");
        }
        Ok(())
    })
}

/// The mean temperature after `steps` steps, and the checksum.
pub(crate) fn simulate(
    world: &Communicator,
    size: [usize; 3],
    steps: u64,
) -> comm_halo::Result<(f64, u64)> {
    let tiles = Decomposition::balanced(world, size, [Bounded, Bounded, Periodic])?;
    let mut halo = Halo::<f64, 3>::builder(&tiles)
        .corners(false)
        .boundary_at(0, Low, Constant(100.0)) // a hot floor
        .boundary_at(0, High, Constant(0.0)) // a cold lid
        .boundary_at(1, Low, Mirror) // an insulated wall
        .boundary_at(1, High, Reflect) // a plane of symmetry
        .build()?;

    // One corner of the block starts warm.
    let (mut u, mut next) = (halo.allocate(0.0)?, halo.allocate(0.0)?);
    for row in halo.owned().within(size.map(|n| 0..n as isize / 2)).rows() {
        row.of_mut(&mut u).fill(50.0);
    }

    for _ in 0..steps {
        let pending = halo.start(&u)?;
        diffuse(pending.core(), &u, &mut next);
        pending.finish(&mut u)?;
        for region in halo.rim() {
            diffuse(region, &u, &mut next);
        }
        std::mem::swap(&mut u, &mut next);
    }

    let cells = size.iter().product::<usize>() as f64;
    let mean = ExactSum::new(world)?.sum(halo.owned_rows(&u))? / cells;
    let hashes = halo.owned().cells().map(|(index, offset)| common::hash(index, u[offset]));
    let checksum: u64 = world.all_reduce(&hashes.fold(0, u64::wrapping_add), Sum)?;
    Ok((mean, checksum))
}

fn diffuse(region: Region<3>, u: &[f64], next: &mut [f64]) {
    const FACES: [[isize; 3]; 6] =
        [[-1, 0, 0], [1, 0, 0], [0, -1, 0], [0, 1, 0], [0, 0, -1], [0, 0, 1]];
    for row in region.rows() {
        let [below, above, north, south, west, east] = row.stencil(u, FACES);
        let (here, out) = (row.of(u), row.of_mut(next));
        for i in 0..row.len() {
            let around = (below[i] + above[i]) + (north[i] + south[i]) + (west[i] + east[i]);
            out[i] = here[i] + RATE * (around - 6.0 * here[i]);
        }
    }
}
