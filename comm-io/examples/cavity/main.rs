//! Flow in a lid-driven cavity, on a staggered grid with a multigrid pressure solve. It prints the
//! same bits on any number of ranks, also when it is stopped on one number and continued on another.
//!
//! `cargo xtask run -n 2 cavity -- --size 64 --reynolds 100 --png cavity.png`

pub(crate) mod flow;
pub(crate) mod multigrid;
mod picture;
mod restart;

use std::error::Error;
use std::fs::{self, File};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, value_parser};
use comm_halo::{Collectives, Communicator, op::Sum};

use flow::Flow;

const STEPS_BETWEEN_REPORTS: u64 = 250;
const STEPS_BETWEEN_SAVES: u64 = 1000;

/// Computes the flow in a square whose lid slides to the right.
#[derive(Parser)]
pub(crate) struct Arguments {
    /// The cells along each side
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(2..))]
    size: u16,
    /// The Reynolds number, from 0.001 to 10000
    #[arg(long, value_name = "R", value_parser = reynolds)]
    reynolds: f64,
    /// Stop this many steps after the start of the whole run, rather than when the flow is steady
    #[arg(long, value_name = "N")]
    steps: Option<u64>,
    /// Draw the streamlines
    #[arg(long, value_name = "FILE")]
    png: Option<PathBuf>,
    /// Save the flow in this folder every 1000 steps, and at the end
    #[arg(long, value_name = "DIR")]
    checkpoint: Option<PathBuf>,
    /// Go on from the flow that was saved in this folder
    #[arg(long, value_name = "DIR")]
    restart: Option<PathBuf>,
}

fn reynolds(text: &str) -> Result<f64, &'static str> {
    let number = text.parse().ok().filter(|number| (0.001..=10_000.0).contains(number));
    number.ok_or("expected a number from 0.001 to 10000")
}

fn main() -> ExitCode {
    comm_halo::run(|world| {
        let arguments = match Arguments::try_parse() {
            Err(help) if !help.use_stderr() && world.rank() == 0 => return Ok(help.print()?),
            Err(help) if !help.use_stderr() => return Ok(()),
            parsed => parsed?,
        };
        let line = summary(&mut simulate(world, &arguments)?)?;
        if world.rank() == 0 {
            println!("{line}");
        }
        Ok(())
    })
}

pub(crate) fn simulate(world: &Communicator, asked: &Arguments) -> Result<Flow, Box<dyn Error>> {
    let mut flow = Flow::new(world, asked.size.into(), asked.reynolds)?;
    if let Some(folder) = &asked.restart {
        restart::restore(&mut flow, folder)?;
    }
    if let Some(steps) = asked.steps.filter(|&steps| steps < flow.steps) {
        return Err(format!("--steps is {steps}, but the saved run has made {}", flow.steps).into());
    }

    // A bad path should fail now, not after a long run.
    let cannot_draw = |path: &PathBuf, cause| format!("cannot write {}: {cause}", path.display());
    let mine = asked.png.as_ref().filter(|_| world.rank() == 0);
    let open = |path| File::options().append(true).create(true).open(path);
    world.all_ok(mine.map(|path| open(path).map_err(|why| cannot_draw(path, why))).transpose())?;
    if let Some(folder) = &asked.checkpoint {
        drop(comm_io::Save::begin(world, folder)?);
    }

    while asked.steps.map_or(!flow.is_steady(), |steps| flow.steps < steps) {
        let cycles = flow.step()?;
        let (steps, change) = (flow.steps, flow.change);
        if !change.is_finite() {
            return Err(format!("the flow blew up in step {steps}; try a greater --size").into());
        }
        if steps.is_multiple_of(STEPS_BETWEEN_REPORTS) && world.rank() == 0 {
            let time = steps as f64 * flow.time_step();
            eprintln!("step {steps:>6}: time {time:.2}, change {change:.1e}, cycles {cycles}");
        }
        if let Some(folder) = &asked.checkpoint
            && steps.is_multiple_of(STEPS_BETWEEN_SAVES)
        {
            restart::save(&flow, folder)?;
        }
    }

    if let Some(folder) = &asked.checkpoint {
        restart::save(&flow, folder)?;
    }
    if let Some(path) = &asked.png {
        let u = flow.halo.field(1).gather(0, &flow.velocity[1])?;
        let picture = u.map(|u| picture::draw(&u, flow.size())).transpose()?;
        let written = picture.map(|picture| fs::write(path, picture)).transpose();
        world.all_ok(written.map_err(|why| cannot_draw(path, why)))?;
    }
    Ok(flow)
}

/// The result line. Its checksum covers the place and the bits of every velocity and pressure.
pub(crate) fn summary(flow: &mut Flow) -> comm_halo::Result<String> {
    let mut checksum = 0_u64;
    let [v, u] = &flow.velocity;
    for (field, array) in (0..).zip([v, u, &flow.pressure.finest.solution]) {
        for ([y, x], _) in array.owned().cells() {
            let hash = [field, y, x].iter().fold(array[[y, x]].to_bits(), |hash, &n| {
                (hash ^ n as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15).rotate_left(29)
            });
            checksum = checksum.wrapping_add(hash);
        }
    }
    let checksum = flow.cells.communicator().all_reduce(&checksum, Sum)?;
    let least = flow.least_u()?;
    Ok(format!("steps={} u_min={least:.6} checksum={checksum:016X}", flow.steps))
}
