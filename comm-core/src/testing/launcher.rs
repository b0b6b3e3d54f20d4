//! Finds the launcher of the linked MPI, and sees a launched job to its end.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};
use std::{env, io, thread};

use rustix::process::{Pid, Signal, kill_process};

use super::directory::JobDirectory;
use super::settings::{
    ONE_MACHINE, PERMISSIONS, SESSION_DIRECTORIES, SHARED_CORES, hide_allocation, suggest,
};
use crate::Vendor;

/// How long a process gets to go by itself before sterner means are used.
const GRACE: Duration = Duration::from_secs(3);

/// The command that runs the current test again on `ranks` ranks.
pub(super) fn relaunch(ranks: usize, scratch: &Path) -> io::Result<Command> {
    let mut command = launcher();
    command.arg("-n").arg(ranks.to_string()).arg(env::current_exe()?);
    match thread::current().name() {
        // A doctest, or a test without the standard harness.
        Some("main") => command.args(env::args_os().skip(1)),
        Some(test) => command.args([test, "--exact", "--include-ignored", "--nocapture", "-q"]),
        None => return Err(io::Error::other("a job must start on the test's own thread")),
    };
    for settings in [PERMISSIONS, SHARED_CORES, ONE_MACHINE] {
        suggest(&mut command, settings);
    }
    // Open MPI jobs that start side by side race to create and remove a common session directory.
    let scratch = &*scratch.to_string_lossy();
    suggest(&mut command, &SESSION_DIRECTORIES.map(|name| (name, scratch)));
    Ok(command)
}

fn launcher() -> Command {
    // A launcher of the user's choice may be the batch system's own, and need its variables.
    if let Some(chosen) = env::var_os("COMM_MPIRUN") {
        return Command::new(chosen);
    }
    let mut command = Command::new(linked_mpiexec());
    hide_allocation(&mut command);
    command
}

fn linked_mpiexec() -> PathBuf {
    // Debian installs several MPIs under one prefix, and tells their programs apart by a suffix.
    let suffixed = match crate::vendor() {
        Vendor::OpenMpi => "mpiexec.openmpi",
        Vendor::Mpich => "mpiexec.mpich",
        _ => "mpiexec",
    };
    let path = env::var_os("PATH").unwrap_or_default();
    let beside_library = linked_prefix().map(|prefix| prefix.join("bin/mpiexec"));
    let on_path = env::split_paths(&path).map(|directory| directory.join(suffixed));
    beside_library.into_iter().chain(on_path).find(|p| p.is_file()).unwrap_or("mpiexec".into())
}

/// The `PREFIX` of the `PREFIX/lib/libmpi*` that this process has loaded, where Linux tells.
fn linked_prefix() -> Option<PathBuf> {
    let maps = fs::read_to_string("/proc/self/maps").ok()?;
    let mut files = maps.lines().filter_map(|line| Some(Path::new(&line[line.find('/')?..])));
    let is_mpi = |name: &str| name.starts_with("libmpi.") || name.starts_with("libmpich.");
    let library =
        files.find(|file| file.file_name().and_then(|n| n.to_str()).is_some_and(is_mpi))?;
    Some(library.parent()?.parent()?.to_owned())
}

/// How a launcher ended.
pub(super) enum Exit {
    Alone(ExitStatus),
    LeavingRanks,
    TimedOut,
}

/// Runs `command`, and returns how it ended and all that it printed. No rank outlives the call.
pub(super) fn supervise(
    command: &mut Command,
    directory: &JobDirectory,
    timeout: Duration,
) -> io::Result<(Exit, String)> {
    let log_path = directory.0.join("output");
    let log = File::options().create(true).append(true).open(&log_path)?;
    let lifeline = directory.hold_lifeline()?;
    command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
    let mut launcher = command.spawn().map_err(|error| {
        let program = command.get_program().display();
        io::Error::other(format!("cannot start `{program}` ({error}); COMM_MPIRUN names another"))
    })?;

    let pid = Pid::from_child(&launcher);
    let mut ended = || !matches!(launcher.try_wait(), Ok(None));
    let in_time = within(timeout, &mut ended);
    let left_ranks = in_time && !within(GRACE, || !directory.anyone_alive());
    lifeline.unlock()?;
    // A launcher that sees its ranks die removes their files; one that is killed cannot.
    for signal in [Signal::TERM, Signal::KILL] {
        if !within(GRACE, &mut ended) {
            kill_process(pid, signal)?;
        }
    }
    let status = launcher.wait()?;
    within(GRACE, || !directory.anyone_alive());

    let output = String::from_utf8_lossy(&fs::read(log_path)?).replace("\nrunning 1 test\n", "");
    let exit = match (in_time, left_ranks) {
        (false, _) => Exit::TimedOut,
        (true, true) => Exit::LeavingRanks,
        (true, false) => Exit::Alone(status),
    };
    Ok((exit, output))
}

/// Whether `done` comes true within `limit`.
fn within(limit: Duration, mut done: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while !done() {
        if start.elapsed() > limit {
            return false;
        }
        thread::sleep(Duration::from_millis(5));
    }
    true
}
