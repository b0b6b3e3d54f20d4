//! How a job ends when something is wrong: what is printed, and that nothing hangs.

use std::error::Error;
use std::thread::sleep;
use std::time::Duration;

use anyhow::Context;
use comm_core::internal::agreement::{Call, agree};
use comm_core::internal::progress::Site;
use comm_core::testing::Job;
use comm_core::{Communicator, run};

use crate::shows;

type Outcome = Result<(), Box<dyn Error>>;

/// The watchdog is off, so that the library has to find the mistake by itself.
fn job(ranks: usize) -> Job {
    Job::on(ranks).timeout(Duration::from_secs(60)).env("COMM_TIMEOUT", "0")
}

#[track_caller]
fn ends(job: Job, body: fn(&Communicator) -> Outcome, parts: &[&str]) {
    job.launch(
        || run(body),
        |report| {
            assert!(!report.success);
            shows(&report.output, parts);
        },
    );
}

fn barrier(world: &Communicator) -> comm_core::Result<()> {
    agree(world, &Call::new(Site::here("barrier")), Ok(()))
}

/// To be called before MPI starts.
pub(crate) fn set_on_rank_one(name: &str, value: &str) {
    let is_one = |variable| std::env::var(variable).is_ok_and(|rank| rank == "1");
    if ["OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK"].into_iter().any(is_one) {
        // SAFETY: the only other thread is the test harness's, which is waiting for this one.
        unsafe { std::env::set_var(name, value) };
    }
}

#[test]
fn a_panic_on_one_rank_ends_the_job() {
    let body = |world: &Communicator| {
        assert!(world.rank() != 2, "negative density");
        Ok(world.receive::<u8>(2, 0).map(drop)?)
    };
    ends(job(3), body, &["rank 2 panicked: negative density"]);
}

#[test]
fn an_error_on_one_rank_ends_the_job_with_its_causes() {
    let body = |world: &Communicator| {
        if world.rank() == 2 {
            "x".parse::<u8>().context("bad mesh")?;
        }
        Ok(world.receive::<u8>(2, 0).map(drop)?)
    };
    ends(job(3), body, &["rank 2 failed: bad mesh: invalid digit"]);
}

#[test]
fn the_first_cause_is_printed_and_not_what_follows_from_it() {
    let body = |world: &Communicator| {
        let copy = world.duplicate()?;
        if world.rank() == 2 { Err("bad mesh".into()) } else { Ok(barrier(&copy)?) }
    };
    ends(job(3), body, &["rank 2 failed: bad mesh"]);
}

#[test]
fn an_error_that_all_share_is_printed_once() {
    job(3).launch(
        || run(|_| Err("no such mesh".into())),
        |report| {
            assert!(!report.success);
            assert_eq!(report.output.matches("no such mesh").count(), 1);
        },
    );
}

#[test]
fn a_rank_that_returns_early_is_reported() {
    let on_world =
        |world: &Communicator| if world.rank() == 2 { Ok(()) } else { Ok(barrier(world)?) };
    ends(job(3), on_world, &["rank 0 called barrier", "rank 2 returned from `run`"]);
}

#[test]
fn a_rank_that_leaves_another_communicator_is_reported() {
    let on_copy = |world: &Communicator| {
        let copy = world.duplicate()?;
        if world.rank() == 1 { Ok(()) } else { Ok(barrier(&copy)?) }
    };
    ends(job(2), on_copy, &["rank 0 failed: barrier at ", "endings.rs:", "rank 1 dropped"]);
}

#[test]
fn abort_ends_the_job() {
    let body = |world: &Communicator| {
        if world.rank() == 1 {
            println!("giving up");
            world.abort(7);
        }
        Ok(barrier(world)?)
    };
    ends(job(2), body, &["giving up"]);
}

#[test]
fn the_watchdog_names_the_wait() {
    let body = |world: &Communicator| {
        if world.rank() == 1 {
            sleep(Duration::from_secs(600));
        }
        Ok(world.receive::<u8>(1, 0).map(drop)?)
    };
    let parts = ["rank 0 waited for rank 1 in receive at ", "endings.rs:", "COMM_TIMEOUT (2.5 s)"];
    ends(job(2).env("COMM_TIMEOUT", " 2.5"), body, &parts);
}

#[test]
fn a_malformed_variable_on_one_rank_is_reported_once() {
    let cases = [
        ("COMM_TIMEOUT", "10s"),
        ("COMM_TIMEOUT", "-1"),
        ("COMM_SHARED_MEMORY", "off"),
        ("COMM_SHARED_MEMORY_MIB", "1G"),
        ("COMM_STRICT", "yes"),
    ];
    for (name, value) in cases {
        let main = || {
            set_on_rank_one(name, value);
            run(|_| panic!("the body ran"))
        };
        job(3).launch(main, |report| {
            assert!(!report.success && !report.output.contains("the body ran"));
            assert_eq!(report.output.matches(&format!("{name} is {value:?}")).count(), 1);
            shows(&report.output, &["rank 1"]);
        });
    }
}

#[test]
fn another_mpis_launcher_is_reported() {
    // What the other family's launcher sets, in a process that is a world of its own.
    let foreign = match comm_core::vendor() {
        comm_core::Vendor::OpenMpi => "PMI_SIZE",
        _ => "OMPI_COMM_WORLD_SIZE",
    };
    let main = || {
        // SAFETY: the only other thread is the test harness's, which is waiting for this one.
        unsafe {
            std::env::remove_var("OMPI_COMM_WORLD_SIZE");
            std::env::set_var(foreign, "4");
        }
        run(|_| Ok(()))
    };
    job(1).launch(main, |report| {
        assert!(!report.success);
        shows(
            &report.output,
            &["started 4 processes", "a world of 1", &format!("env -u {foreign}")],
        );
    });
}

#[test]
fn a_second_run_is_refused() {
    let main = || {
        run(|_| Ok(()));
        run(|_| Ok(()))
    };
    job(1).launch(main, |report| {
        assert!(!report.success);
        shows(&report.output, &["call `run` once"]);
    });
}
