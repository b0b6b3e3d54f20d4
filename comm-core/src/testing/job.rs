//! One multi-rank job of a test: what the test does with it, and what each rank does.

use std::cell::Cell;
use std::env;
use std::ffi::OsString;
use std::io::{self, Write};
use std::panic::Location;
use std::process::{self, ExitCode};
use std::time::Duration;

use super::Outcome;
use super::directory::{JobDirectory, Mark};
use super::launcher::{Exit, relaunch, supervise};
use super::settings::suggest;
use crate::Communicator;

/// Set for ranks: which of the test's jobs they are to run, and where its directory is.
const JOB: &str = "COMM_TEST_JOB";
const DIRECTORY: &str = "COMM_TEST_DIRECTORY";
/// Set by whoever fakes nodes: how many the ranks must see.
const NODES: &str = "COMM_TEST_NODES";
/// Set by whoever runs ranks under a slow tool: a factor on every timeout.
const SLOWDOWN: &str = "COMM_TEST_SLOWDOWN";

thread_local! {
    /// How many jobs this test has come to. Each test has a thread of its own.
    static JOBS: Cell<usize> = const { Cell::new(0) };
}

/// A job on a given number of ranks, for tests that need more than [`on_ranks`](super::on_ranks).
///
/// ```
/// use comm_core::testing::Job;
///
/// Job::on(2).fails(
///     |world| assert!(world.rank() == 0, "out of cheese"),
///     |output| assert!(output.contains("out of cheese")),
/// );
/// ```
#[derive(Debug, Clone)]
#[must_use = "a job does nothing until `run` or `fails` is called"]
pub struct Job {
    ranks: usize,
    timeout: Duration,
    env: Vec<(OsString, OsString)>,
}

/// How a job ended.
#[derive(Debug)]
#[non_exhaustive]
pub struct Report {
    /// Whether the launcher's exit status was 0.
    pub success: bool,
    /// The standard output and standard error of the ranks and the launcher.
    pub output: String,
}

impl Job {
    /// A job on `ranks` ranks, which may be more than there are cores.
    ///
    /// # Panics
    ///
    /// If `ranks` is 0.
    #[track_caller]
    pub fn on(ranks: usize) -> Self {
        assert!(ranks > 0, "a job needs at least one rank");
        Self { ranks, timeout: Duration::from_secs(120), env: Vec::new() }
    }

    /// Ends the job and fails the test after `timeout`; the default is two minutes.
    ///
    /// Unless `COMM_TIMEOUT` is set, the watchdog reports any single wait of half that length.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Sets an environment variable for the launcher and the ranks.
    pub fn env(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.env.push((name.into(), value.into()));
        self
    }

    /// Runs `body` on every rank.
    ///
    /// # Panics
    ///
    /// With the job's output, if it cannot start, a rank fails, the timeout passes, or `body` does
    /// not run to its end on every rank of one world of the right size.
    #[track_caller]
    pub fn run<R: Outcome>(&self, body: impl FnOnce(&Communicator) -> R) {
        let Some(ended) = self.execute(|directory| self.in_world(directory, body)) else { return };
        ended.require(ended.report.success, "failed");
        let finished = ended.finished;
        ended.require(finished == self.ranks, &format!("ran to its end on {finished} of them"));
        if let Some(nodes) = number(NODES) {
            let (seen, wanted) = (ended.nodes, self.ranks.min(nodes as usize));
            ended.require(seen == wanted, &format!("saw {seen} nodes instead of {wanted}"));
        }
        print!("{}", ended.report.output);
    }

    /// Runs `body` on every rank, expects the job to fail, and hands all it printed to `check`.
    ///
    /// # Panics
    ///
    /// If the job cannot start, succeeds, or is still running when the timeout passes.
    #[track_caller]
    pub fn fails<R: Outcome>(
        &self,
        body: impl FnOnce(&Communicator) -> R,
        check: impl FnOnce(&str),
    ) {
        let Some(ended) = self.execute(|directory| self.in_world(directory, body)) else { return };
        ended.require(!ended.report.success, "should have failed, but succeeded");
        print!("{}", ended.report.output);
        check(&ended.report.output);
    }

    /// Runs `main`, which starts MPI itself, on every rank, and hands the outcome to `check`.
    #[doc(hidden)]
    #[track_caller]
    pub fn launch(&self, main: impl FnOnce() -> ExitCode, check: impl FnOnce(&Report)) {
        let Some(ended) = self.execute(|_| main()) else { return };
        print!("{}", ended.report.output);
        check(&ended.report);
    }

    fn in_world<R: Outcome>(
        &self,
        directory: &JobDirectory,
        body: impl FnOnce(&Communicator) -> R,
    ) -> ExitCode {
        crate::run(|world| {
            if world.size() != self.ranks {
                directory.mark(Mark::WrongWorld)?;
                return Err(format!("the world has {} ranks", world.size()).into());
            }
            if world.node_rank() == 0 {
                directory.mark(Mark::LeadsNode)?;
            }
            body(world).into_result()?;
            directory.mark(Mark::Finished)?;
            Ok(())
        })
    }

    /// In the test, launches the job. In a rank of this job, runs `main` and exits. In a rank of
    /// a later job, returns `None`.
    #[track_caller]
    fn execute(&self, main: impl FnOnce(&JobDirectory) -> ExitCode) -> Option<Ended> {
        let turn = JOBS.replace(JOBS.get() + 1);
        let name = format!("job {turn}, on {} ranks, at {}", self.ranks, Location::caller());
        if let Some(directory) = env::var_os(DIRECTORY) {
            if env::var(JOB).is_ok_and(|wanted| wanted == name) {
                be_a_rank(&JobDirectory(directory.into()), main);
            }
            return None;
        }
        let ended = match self.start_and_wait(&name) {
            Ok(ended) => ended,
            Err(error) => panic!("the job on {} ranks could not be run: {error}", self.ranks),
        };
        if let Some(fault) = &ended.fault {
            ended.require(false, fault);
        }
        Some(ended)
    }

    fn start_and_wait(&self, name: &str) -> io::Result<Ended> {
        let scratch = tempfile::Builder::new().prefix("comm-").tempdir()?;
        let directory = JobDirectory(scratch.path().to_owned());
        let timeout = self.timeout.saturating_mul(number(SLOWDOWN).unwrap_or(1));
        let watchdog = (timeout.as_secs() / 2).clamp(1, u32::MAX.into()).to_string();

        let mut command = relaunch(self.ranks, scratch.path())?;
        suggest(&mut command, &[("COMM_TIMEOUT", &watchdog)]);
        command.envs(self.env.iter().cloned()).env(JOB, name).env(DIRECTORY, scratch.path());
        let (exit, output) = supervise(&mut command, &directory, timeout)?;

        let success = matches!(exit, Exit::Alone(status) if status.success());
        let arrived = directory.count(Mark::Arrived);
        let fault = if let Exit::TimedOut = exit {
            Some(format!("timed out after {timeout:?}"))
        } else if let Exit::LeavingRanks = exit {
            Some("ended, but left a rank running".into())
        } else if directory.count(Mark::WrongWorld) > 0 {
            Some("got a world of another size: COMM_MPIRUN must name this MPI's launcher".into())
        } else if arrived == 0 || (success && arrived != self.ranks) {
            Some(format!("was reached by {arrived} of them"))
        } else {
            None
        };
        Ok(Ended {
            ranks: self.ranks,
            report: Report { success, output },
            fault,
            finished: directory.count(Mark::Finished),
            nodes: directory.count(Mark::LeadsNode),
        })
    }
}

/// What the test knows when a job is over.
struct Ended {
    ranks: usize,
    report: Report,
    /// What went wrong, if it is nothing that a test may expect.
    fault: Option<String>,
    finished: usize,
    nodes: usize,
}

impl Ended {
    #[track_caller]
    fn require(&self, holds: bool, otherwise: &str) {
        let Self { ranks, report: Report { output, .. }, .. } = self;
        assert!(holds, "the job on {ranks} ranks {otherwise}. Its output:\n{output}");
    }
}

fn be_a_rank(directory: &JobDirectory, main: impl FnOnce(&JobDirectory) -> ExitCode) -> ! {
    directory.join().expect("ranks must run on the test's own machine");
    let code = main(directory);
    // `process::exit` runs no destructors, and `ExitCode` does not tell its number.
    let _ = io::stdout().flush();
    process::exit((0..=u8::MAX).find(|&n| ExitCode::from(n) == code).map_or(1, i32::from))
}

fn number(variable: &str) -> Option<u32> {
    let text = env::var(variable).ok()?;
    Some(text.parse().unwrap_or_else(|_| panic!("{variable} must be a number, not {text:?}")))
}
