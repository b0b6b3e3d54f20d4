//! Traces that cannot be used, jobs that die, and what `COMM_STRICT` takes from the trace.

use std::error::Error;
use std::fs;
use std::path::Path;
use std::process::ExitCode;

use comm_core::internal::binding::Key;
use comm_halo::{Array, Collectives, Communicator, Decomposition, Halo, Wrap::Periodic, trace};

use super::{clear, scratch, traced};
use crate::support::{Body, ending, job, shows};

/// The calls of `tests/version-1.trace`, which was recorded on 2 ranks.
fn labelled(world: &Communicator, steps: isize) -> Result<(), Box<dyn Error>> {
    let tiles = Decomposition::balanced(world, [6, 5], [Periodic; 2])?;
    let mut u = Array::new(&tiles, 0.0)?;
    for step in 0..steps {
        u.fill_with(|[y, x]| (100 * step + 10 * y + x) as f64);
        trace("u", &tiles, &u)?;
        world.barrier()?;
    }
    Ok(())
}

fn sample() -> &'static Path {
    Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/version-1.trace"))
}

#[test]
fn a_trace_of_version_1_is_read_and_an_unusable_one_is_refused() {
    let five: Body = |world| labelled(world, 5);
    ending(traced(3, "check", sample()), true, five, |output| shows(output, &["compared 5 calls"]));
    ending(
        traced(1, "check", sample()),
        false,
        |_| Ok(()),
        |output| {
            shows(output, &["could compare nothing", "any of the 5 in"]);
        },
    );
    ending(job(1).env("COMM_TRACE", "run.trace"), false, five, |output| {
        shows(output, &["COMM_TRACE is \"run.trace\", not record:FILE or check:FILE"]);
    });
    let path = scratch("unusable");
    ending(traced(2, "check", &path), false, five, |output| {
        shows(output, &["cannot read the trace", "unusable-", "No such file"]);
        assert_eq!(output.matches("error:").count(), 1, "{output}");
        fs::write(&path, "notes").unwrap();
    });
    ending(traced(1, "record", &path), false, five, |output| {
        shows(output, &["another kind of file is there"]);
        assert_eq!(fs::read(&path).unwrap(), b"notes");
        clear(&path);
    });
}

#[test]
fn a_job_that_dies_says_how_far_it_came() {
    let path = scratch("dying");
    let dies: Body = |world| {
        labelled(world, 3)?;
        assert!(world.rank() != 1, "negative density");
        Ok(world.barrier()?)
    };
    ending(traced(2, "record", &path), false, dies, |output| {
        shows(output, &["negative density", "ends early, with 3 calls recorded"]);
    });
    ending(traced(3, "check", sample()), false, dies, |output| {
        shows(output, &["negative density", "ends early, with 3 calls compared, and agreed"]);
    });
    let fails: Body = |world| labelled(world, 5).and(Err("no convergence".into()));
    ending(traced(3, "check", &path), false, fails, |output| {
        shows(
            output,
            &["no convergence", "compared 3 calls", "2 of this run", "which ended early"],
        );
        clear(&path);
    });
}

/// Speaks when it is dropped.
struct Farewell;

impl Drop for Farewell {
    fn drop(&mut self) {
        println!("farewell");
    }
}

#[test]
fn a_program_that_starts_mpi_is_traced_if_it_is_watched_and_else_told_so() {
    let main = |is_watched: bool| {
        let universe = mpi::initialize().unwrap();
        // SAFETY: MPI is running. It drops this in `MPI_Finalize`, after the library's own value.
        unsafe { Key::new().unwrap().set(mpi::ffi::RSMPI_COMM_SELF, Farewell).unwrap() };
        let world = Communicator::adopt(&universe.world()).unwrap();
        is_watched.then(|| world.watch().unwrap());
        labelled(&world, 5).unwrap();
        ExitCode::SUCCESS
    };
    let never_written = scratch("unwatched");
    for (verb, path, is_watched, text) in [
        ("check", sample(), true, "trace: compared 5 calls"),
        ("check", sample(), false, "error: COMM_TRACE is set, but nothing was traced"),
        ("record", &never_written, false, "warning: COMM_TRACE is set, but nothing was traced"),
    ] {
        traced(3, verb, path).launch(
            || main(is_watched),
            |report| {
                assert_eq!(report.success, !text.starts_with("error"), "{}", report.output);
                assert_eq!(report.output.matches(text).count(), 1, "{}", report.output);
                // A launcher can hang on a job that aborts while some ranks go on to end MPI.
                let gone = report.output.matches("farewell").count();
                assert_eq!(gone, if report.success { 3 } else { 0 }, "{}", report.output);
            },
        );
    }
}

#[test]
fn strict_ranks_warn_once_of_exchanges_in_another_order() {
    const FIRST: u32 = line!() + 7;
    let swaps: Body = |world| {
        let mut halo = Halo::builder(&Decomposition::balanced(world, [40], [Periodic])?).build()?;
        let (mut heat, mut salt) = (Array::new(&halo, 4.0)?, Array::new(&halo, 35.0)?);
        for turn in 0..1000 {
            let is_heat = (turn % 2 == 0) != (world.rank() == 2);
            if is_heat {
                halo.exchange(&mut heat)?;
            } else {
                halo.exchange(&mut salt)?;
            }
        }
        Ok(())
    };
    ending(job(4).env("COMM_STRICT", "1"), true, swaps, |output| {
        assert_eq!(output.matches("warning").count(), 1, "{output}");
        for (rank, line) in [(0, FIRST), (2, FIRST + 2)] {
            let (call, line) =
                (format!("rank {rank} made a halo exchange"), format!(".rs:{line}:"));
            assert!(output.lines().any(|it| it.contains(&call) && it.contains(&line)), "{output}");
        }
    });
}
