//! Solves a Poisson problem by conjugate gradients, and prints the same bits on any number of ranks.
//!
//! `cargo xtask run -n 6 poisson -- --size 257x190 --png poisson.png`

#[path = "../common/mod.rs"]
pub(crate) mod common;
mod kernels;
mod picture;
pub(crate) mod problem;
mod solver;

use std::error::Error;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Parser;
use comm_collectives::op::{Max, Sum};
use comm_collectives::{Collectives, Communicator};

use problem::Problem;
use solver::Solver;

/// How far the residual must fall. What is left of the error is then the grid's, not the solver's.
const TOLERANCE: f64 = 1e-12;

/// Solves a Poisson problem with a known solution by conjugate gradients.
#[derive(Parser)]
pub(crate) struct Arguments {
    /// The number of cells
    #[arg(long, value_name = "ROWSxCOLS", value_parser = common::size::<2>)]
    size: [usize; 2],
    /// Use local sums and an ordinary all-reduce, whose bits depend on the number of ranks
    #[arg(long)]
    plain: bool,
    /// Write a picture of the solution
    #[arg(long, value_name = "FILE")]
    png: Option<PathBuf>,
}

fn main() -> ExitCode {
    comm_halo::run(|world| {
        let Some(arguments) = common::arguments(world)? else { return Ok(()) };
        let line = solve(world, &arguments)?;
        if world.rank() == 0 {
            println!("{line}");
        }
        Ok(())
    })
}

pub(crate) fn solve(world: &Communicator, arguments: &Arguments) -> Result<String, Box<dyn Error>> {
    let problem = Problem { shape: arguments.size };
    let mut solver = Solver::new(world, problem, arguments.plain)?;
    if let Some(path) = &arguments.png {
        // A bad path should fail now, not after a long solve.
        write_on_root(world, path, || {
            File::options().append(true).create(true).open(path)?;
            Ok(())
        })?;
    }

    let (first, mut iterations) = (solver.residual(), 0);
    while solver.residual() > TOLERANCE * first {
        solver.step()?;
        iterations += 1;
        if iterations % 100 == 0 && world.rank() == 0 {
            eprintln!("iteration {iterations:>5}: residual {:.1e}", solver.residual() / first);
        }
    }

    // A maximum and a wrapping integer sum are the same in any order.
    let (mut error, mut checksum) = (0.0_f64, 0_u64);
    for (cell, at) in solver.halo.owned().cells() {
        error = error.max((solver.u[at] - problem.solution(cell)).abs());
        checksum = checksum.wrapping_add(common::hash(cell, solver.u[at]));
    }
    let (error, checksum) = (world.all_reduce(&error, Max)?, world.all_reduce(&checksum, Sum)?);

    if let Some(path) = &arguments.png {
        let cells = solver.halo.gather(0, &solver.u)?.unwrap_or_default();
        write_on_root(world, path, || Ok(fs::write(path, picture::draw(&cells, problem.shape)?)?))?;
    }
    let residual = solver.residual().to_bits();
    Ok(format!(
        "iterations={iterations} error={error:.6e} residual={residual:016X} checksum={checksum:016X}"
    ))
}

/// Runs `write` on rank 0. If it fails, all ranks fail alike, so that there is one message.
fn write_on_root(
    world: &Communicator,
    path: &Path,
    write: impl FnOnce() -> Result<(), Box<dyn Error>>,
) -> Result<(), Box<dyn Error>> {
    let written = if world.rank() == 0 { write() } else { Ok(()) };
    Ok(world
        .all_ok(written.map_err(|cause| format!("cannot write {}: {cause}", path.display())))?)
}
