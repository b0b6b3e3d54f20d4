//! The test harness must fail whenever a job did not do what the test says.

use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::panic::{UnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::process::{self, Command, ExitCode, Stdio};
use std::time::Duration;
use std::{env, fs, hint, thread};

use comm_core::testing::{CountingAllocator, Job, allocations, on_ranks};
use rustix::process::{Pid, test_kill_process};

#[global_allocator]
static ALLOCATOR: CountingAllocator = CountingAllocator;

/// The message with which `test` fails.
fn failure(test: impl FnOnce() + UnwindSafe) -> String {
    *catch_unwind(test).expect_err("the test passed").downcast().unwrap()
}

fn is_a_rank() -> bool {
    env::var_os("COMM_TEST_JOB").is_some()
}

/// Leaves an empty file called `name` where the test will look.
fn leave_note(name: String) {
    fs::write(PathBuf::from(env::var_os("NOTES").unwrap()).join(name), "").unwrap();
}

/// The sorted names of the notes left by the jobs that `test` runs with the given `NOTES`.
fn notes(test: impl FnOnce(PathBuf)) -> Vec<String> {
    if is_a_rank() {
        test(PathBuf::new());
        unreachable!("a rank exits when its job ends");
    }
    let directory = tempfile::tempdir().unwrap();
    test(directory.path().to_owned());
    let entries = fs::read_dir(&directory).unwrap();
    let mut names: Vec<_> =
        entries.map(|e| e.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

#[test]
fn each_job_of_a_test_runs_its_own_closure_on_every_rank() {
    let left = notes(|path| {
        for ranks in [1, 3] {
            let job = Job::on(ranks).env("NOTES", &path);
            job.run(|world| leave_note(format!("a {} of {}", world.rank(), world.size())));
        }
        Job::on(2).env("NOTES", &path).run(|world| leave_note(format!("b {}", world.rank())));
    });
    assert_eq!(left, ["a 0 of 1", "a 0 of 3", "a 1 of 3", "a 2 of 3", "b 0", "b 1"]);
}

#[test]
fn a_failure_on_the_last_rank_of_the_last_job_fails_the_test() {
    let message = failure(|| on_ranks([2, 3], |world| assert!(world.rank() < 2, "out of cheese")));
    for part in ["on 3 ranks failed", "rank 2", "out of cheese"] {
        assert!(message.contains(part), "{message}");
    }
}

#[test]
fn an_error_that_the_closure_returns_fails_the_test() {
    let message = failure(|| {
        on_ranks([2], |world| {
            world.send(2 * world.rank(), 0, &1)?;
            Ok(())
        });
    });
    assert!(message.contains("rank 1 failed") && message.contains("no rank 2"), "{message}");
}

#[test]
fn a_hang_fails_the_test_and_leaves_no_process() {
    let pids = notes(|path| {
        let job = Job::on(2).env("NOTES", path).timeout(Duration::from_secs(5));
        let message = failure(|| {
            job.run(|_| {
                leave_note(process::id().to_string());
                thread::sleep(Duration::MAX);
            });
        });
        assert!(message.contains("timed out"), "{message}");
    });
    assert_eq!(pids.len(), 2);
    for pid in pids {
        let zombie =
            fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|s| s.contains(") Z"));
        let gone = test_kill_process(Pid::from_raw(pid.parse().unwrap()).unwrap()).is_err();
        assert!(gone || zombie, "process {pid} is still running");
    }
}

#[test]
fn a_rank_that_outlives_its_launcher_fails_the_test() {
    // The rank starts a copy of itself, which joins the job but which no launcher knows.
    let main = || {
        if env::var_os("STRAY").is_some() {
            println!("joined");
            thread::sleep(Duration::MAX);
        }
        let mut copy = Command::new(env::current_exe().unwrap());
        copy.args(env::args_os().skip(1)).env("STRAY", "1").process_group(0);
        let output = copy.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap().stdout;
        BufReader::new(output.unwrap()).lines().find(|line| line.as_ref().unwrap() == "joined");
        ExitCode::SUCCESS
    };
    let message = failure(|| Job::on(1).timeout(Duration::from_secs(6)).launch(main, |_| {}));
    // MPICH's launcher waits for the sockets that the copy inherited.
    assert!(message.contains("left a rank running") || message.contains("timed out"), "{message}");
}

#[test]
fn jobs_stay_on_this_machine_inside_a_batch_allocation() {
    // A launcher that believed these would fail: it finds no file of hosts, or `false` for `ssh`.
    const REMOTE_SHELLS: [&str; 3] =
        ["OMPI_MCA_plm_rsh_agent", "PRTE_MCA_plm_ssh_agent", "HYDRA_LAUNCHER_EXEC"];
    const ALLOCATIONS: [&[(&str, &str)]; 3] = [
        &[
            ("SLURM_JOBID", "7"),
            ("SLURM_JOB_ID", "7"),
            ("SLURM_NODELIST", "127.0.0.2,127.0.0.3"),
            ("SLURM_NNODES", "2"),
            ("SLURM_TASKS_PER_NODE", "1(x2)"),
            ("HYDRA_BOOTSTRAP", "slurm"),
        ],
        &[("PBS_JOBID", "7"), ("PBS_ENVIRONMENT", "PBS_BATCH"), ("PBS_NODEFILE", "/no/hosts")],
        &[("SGE_ROOT", "/no"), ("ARC", "lx"), ("JOB_ID", "7"), ("PE_HOSTFILE", "/no/hosts")],
    ];
    if env::var_os("IN_ALLOCATION").is_some() {
        return on_ranks([2], |_| assert_eq!(env::var_os("SLURM_NODELIST"), None));
    }
    for allocation in ALLOCATIONS {
        let mut test = Command::new(env::current_exe().unwrap());
        test.args(["--exact", thread::current().name().unwrap()]).env("IN_ALLOCATION", "1");
        test.envs(allocation.iter().copied()).envs(REMOTE_SHELLS.map(|name| (name, "false")));
        let passes = |test: &mut Command| {
            let printed = String::from_utf8(test.output().unwrap().stdout).unwrap();
            assert!(printed.contains("ok. 1 passed"), "{test:?} printed {printed}");
        };
        // With the launcher of `cargo xtask mpitest`, if that runs us, and with the harness's own.
        if env::var_os("XTASK_CALLBACK").is_some() {
            passes(&mut test);
        }
        passes(test.env_remove("COMM_MPIRUN").env_remove("COMM_TEST_NODES"));
    }
}

#[test]
fn the_watchdog_is_on() {
    on_ranks([1], |_| assert!(env::var("COMM_TIMEOUT").unwrap().parse::<f64>().unwrap() > 0.0));
}

#[test]
fn a_job_that_the_ranks_never_reach_fails_the_test() {
    if !is_a_rank() {
        let message = failure(|| Job::on(2).fails::<()>(|_| panic!(), |_| {}));
        assert!(message.contains("reached by 0"), "{message}");
    }
}

#[test]
fn a_closure_that_exits_early_fails_the_test() {
    let message = failure(|| on_ranks::<()>([1], |_| process::exit(0)));
    assert!(message.contains("failed") || message.contains("to its end on 0"), "{message}");
}

#[test]
fn an_expected_failure_that_does_not_come_fails_the_test() {
    let message = failure(|| Job::on(2).fails(|_| {}, |_| {}));
    assert!(message.contains("should have failed"), "{message}");
}

#[test]
fn an_expected_failure_is_checked() {
    let check = |output: &str| assert!(output.contains("wine"), "no wine in {output}");
    let message = failure(|| Job::on(2).fails::<()>(|_| panic!("cheese"), check));
    assert!(message.starts_with("no wine in") && message.contains("cheese"), "{message}");
}

#[test]
fn a_body_with_its_own_main_is_reported() {
    for code in [0, 3] {
        let main = || {
            println!("leaving with {code}");
            ExitCode::from(code)
        };
        Job::on(1).launch(main, |report| {
            assert_eq!(report.success, code == 0);
            assert!(report.output.contains(&format!("leaving with {code}")));
        });
    }
}

#[test]
#[ignore = "heavy: not slow, but shows that an ignored test reaches its ranks"]
fn an_ignored_test_runs() {
    on_ranks([2], |world| assert_eq!(world.size(), 2));
}

#[test]
fn allocations_and_reallocations_are_counted() {
    let mut bytes = Vec::new();
    assert_eq!(allocations(|| hint::black_box(&mut bytes).push(1_u8)), 1);
    assert_eq!(allocations(|| hint::black_box(&mut bytes).clear()), 0);
    assert_eq!(allocations(|| hint::black_box(&mut bytes).reserve(4096)), 1);
}
