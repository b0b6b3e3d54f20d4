//! `cargo xtask mpitest`: runs `cargo test`, with this program as the harness's launcher.

use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::{Context, Error, Result};
use serde::{Deserialize, Serialize};

use crate::install::{install_build_tools, python_with_numpy};
use crate::launch::{Cores, Launcher};
use crate::memory::{Checker, Tool};
use crate::mpi::Language;
use crate::nodes::Nodes;
use crate::process;
use crate::settings::{ONE_MACHINE, suggest};
use crate::transport::Transport;
use crate::workspace::Workspace;

/// Carries a [`Callback`] through cargo and the test, as JSON.
const CALLBACK: &str = "XTASK_CALLBACK";

#[derive(Default, clap::Args)]
pub(crate) struct Args {
    /// Run only tests whose name contains one of these
    filter: Vec<String>,
    /// Test only this crate
    #[arg(short, long)]
    package: Vec<String>,
    /// Run the slow tests instead, in release mode and one at a time
    #[arg(long)]
    heavy: bool,
    /// Run every rank under valgrind's memory checker
    #[arg(long)]
    valgrind: bool,
    /// Build the tests with AddressSanitizer; leaves out the doctests
    #[arg(long, conflicts_with = "valgrind")]
    asan: bool,
    /// Run only the tests under tests/: no unit tests, which need no MPI, and no doctests
    #[arg(long)]
    integration: bool,
    /// Run only the doctests
    #[arg(long, conflicts_with_all = ["integration", "asan"])]
    doc: bool,
    #[command(flatten)]
    nodes: Nodes,
    /// Have Open MPI use this stack instead of its own shared memory
    #[arg(long, value_enum, conflicts_with = "nodes")]
    transport: Option<Transport>,
    /// Arguments for the test binaries, such as --nocapture
    #[arg(last = true)]
    arguments: Vec<OsString>,
}

/// How to launch the tests' jobs.
#[derive(Serialize, Deserialize)]
struct Callback {
    launcher: Launcher,
    checker: Option<Checker>,
}

pub(crate) fn test(workspace: &Workspace, args: &Args) -> Result<()> {
    let mut cargo = workspace.cargo("test");
    cargo.args(["--all-features", "--no-fail-fast"]);
    if args.package.is_empty() {
        // A C program could not load a library that is built for the sanitizer.
        cargo.arg("--workspace").args(args.asan.then_some("--exclude=comm-c"));
    }
    cargo.args(args.package.iter().map(|name| format!("--package={name}")));
    if args.integration {
        cargo.arg("--test=*");
    } else if args.doc {
        cargo.arg("--doc");
    } else if args.heavy || args.asan {
        cargo.arg("--tests");
    }
    cargo.args(if args.heavy {
        // These tests are ignored for want of software or a GPU, and have stages of their own.
        &[
            "--release",
            "--",
            "--ignored",
            "--test-threads=1",
            "--skip=opencl::",
            "--skip=cuda::",
            "--skip=mounts::",
            "--skip=vtk::",
            "--skip=in_xarray",
        ][..]
    } else {
        &["--"]
    });
    // These tests use up a rank's address space. That cannot starve the sanitizer, which reserves its
    // heap at the start, and it breaks the transports that map buffers as they go.
    if args.asan || matches!(args.transport, Some(Transport::Ucx | Transport::Libfabric)) {
        cargo.arg("--skip=memory::a_rank_without_memory");
    }
    cargo.args(&args.filter).args(&args.arguments);
    // Doctests start MPI without a launcher.
    suggest(&mut cargo, ONE_MACHINE);
    if let Some(count) = args.nodes.count {
        cargo.env("COMM_TEST_NODES", count.to_string());
    }
    let tests = |name: &str| args.package.is_empty() || args.package.iter().any(|it| it == name);
    if tests("comm-c") {
        install_build_tools(workspace.may_install)?;
        let wrapper = |language: Language| (language.variable(), workspace.mpi.wrapper(language));
        cargo.envs([Language::Cxx, Language::Fortran].map(wrapper));
        cargo.env("COMM_TEST_XTASK", env::current_exe()?);
    }
    if tests("comm-io") && env::var_os("COMM_TEST_PYTHON").is_none() {
        cargo.env("COMM_TEST_PYTHON", python_with_numpy(workspace.may_install)?);
    }

    let checker = match (args.valgrind, args.asan) {
        (true, _) => Some(Checker::new(Tool::Valgrind, workspace)?),
        (_, true) => Some(Checker::new(Tool::AddressSanitizer, workspace)?),
        _ => None,
    };
    if let Some(checker) = &checker {
        checker.prepare(&mut cargo)?;
    }
    let mut launcher = Launcher::new(workspace, args.nodes)?.on_this_machine();
    if let Some(transport) = args.transport {
        launcher = launcher.over(transport)?;
    }
    launcher.confine(&mut cargo);
    let callback = Callback { launcher, checker };
    cargo.env("COMM_MPIRUN", env::current_exe()?).env(CALLBACK, serde_json::to_string(&callback)?);

    let tested = process::run(&mut cargo);
    callback.checker.as_ref().map_or(Ok(()), Checker::review).and(tested)
}

/// Whether this process was started by a test that [`test()`] is running.
pub(crate) fn is_callback() -> bool {
    env::var_os(CALLBACK).is_some()
}

/// Replaces this process by the launcher of `program`. Returns only on failure.
pub(crate) fn become_launcher(ranks: &OsStr, program: &[OsString]) -> Error {
    launcher(ranks).map_or_else(|error| error, |mut command| command.args(program).exec().into())
}

fn launcher(ranks: &OsStr) -> Result<Command> {
    let callback: Callback = serde_json::from_str(&env::var(CALLBACK)?)?;
    let ranks = ranks.to_string_lossy().parse().context("-n takes a number of ranks")?;
    let mut command = callback.launcher.command(ranks, Cores::Shared)?;
    if let Some(checker) = &callback.checker {
        checker.wrap(&mut command);
    }
    Ok(command)
}

#[cfg(test)]
mod tests {
    use crate::workspace::root;

    use super::*;

    /// `--integration` would skip such a test, and with it CI on all settings but one.
    #[test]
    fn no_unit_test_launches_ranks() {
        let mut search = Command::new("git");
        search.args(["grep", "-nE", r"^[^/]*(on_ranks|Job::on)\(", "--", "*/src/*", ":!xtask"]);
        let found = search.arg(":!comm-core/src/testing").current_dir(root()).output().unwrap();
        let lines = String::from_utf8_lossy(&found.stdout);
        assert_eq!(found.status.code(), Some(1), "these belong under tests/:\n{lines}");
    }
}
