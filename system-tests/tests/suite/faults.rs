//! A rank that dies, and ranks that wait for each other in ways that agreement cannot see.

use std::time::Duration;

use comm_collectives::{AllReduce, Collectives, Order, op::Sum};
use comm_core::testing::Job;

use crate::plans::KINDS;

/// The files behind this process's large shared mappings, which only our window is.
#[cfg(target_os = "linux")]
fn window_files() -> Vec<String> {
    let window = |line: &str| {
        let fields: Vec<&str> = line.split_whitespace().collect();
        let (start, end) = fields[0].split_once('-')?;
        let len = usize::from_str_radix(end, 16).ok()? - usize::from_str_radix(start, 16).ok()?;
        (fields[1] == "rw-s" && len >= 16 << 20).then(|| fields[5].to_owned())
    };
    std::fs::read_to_string("/proc/self/maps").unwrap().lines().filter_map(window).collect()
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "heavy: kills a job for each kind of plan"]
fn a_killed_rank_ends_the_job_and_leaves_nothing() {
    use rustix::process::{Signal, getpid, kill_process};

    for build in KINDS {
        // The harness fails a job that passes its timeout, or whose launcher leaves a rank behind.
        let job = Job::on(4).timeout(Duration::from_secs(10)).env("COMM_TIMEOUT", "0");
        job.env("COMM_SHARED_MEMORY", "1").fails(
            |world| {
                let mut plan = build(world).unwrap();
                window_files().iter().for_each(|file| println!("window {file}"));
                for round in 0.. {
                    plan(round, &mut || {
                        if round == 200 && world.rank() == 3 {
                            println!("dying");
                            std::thread::sleep(Duration::from_millis(100));
                            kill_process(getpid(), Signal::KILL).unwrap();
                        }
                    });
                }
            },
            |output| {
                let files: Vec<_> =
                    output.lines().filter_map(|it| it.strip_prefix("window ")).collect();
                assert!(output.contains("dying") && !files.is_empty(), "{output}");
                assert!(files.iter().all(|file| !std::path::Path::new(file).exists()), "{output}");
            },
        );
    }
}

#[test]
fn the_watchdog_names_a_rank_that_skips_a_plan() {
    for build in [KINDS[2], KINDS[4], KINDS[5], KINDS[6]] {
        Job::on(2).env("COMM_TIMEOUT", "3").fails(
            |world| {
                let mut plan = build(world).unwrap();
                if world.rank() == 1 {
                    std::thread::sleep(Duration::MAX);
                }
                plan(0, &mut || ());
            },
            |output| {
                let named = output.contains("rank 0 waited for rank 1 in ");
                assert!(named && output.contains("plans.rs:"), "{output}");
            },
        );
    }
}

#[test]
fn the_watchdog_finds_plans_run_in_opposite_orders() {
    Job::on(2).env("COMM_TIMEOUT", "3").fails(
        |world| {
            let new = |_| AllReduce::<f64>::new(world, 1, Sum, Order::Tree).unwrap();
            let mut plans = [0, 1].map(new);
            world.barrier().unwrap();
            plans[world.rank()].run(1).unwrap();
            plans[1 - world.rank()].run(1).unwrap();
        },
        |output| {
            let waited =
                |rank: usize| format!("rank {rank} waited for rank {} in AllReduce::run", 1 - rank);
            assert!((0..2).any(|rank| output.contains(&waited(rank))), "{output}");
            assert!(output.contains("faults.rs:"), "{output}");
        },
    );
}
