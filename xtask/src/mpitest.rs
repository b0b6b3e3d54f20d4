//! `cargo xtask mpitest`: runs `cargo test`, with this program as the harness's launcher.

use std::ffi::{OsStr, OsString};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Error, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::install::{Need, install, on_path};
use crate::launch::{Cores, Launcher};
use crate::nodes::Nodes;
use crate::process;
use crate::settings::{ONE_MACHINE, suggest};
use crate::workspace::{Workspace, root, shown};

/// Carries a [`Callback`] through cargo and the test, as JSON.
const CALLBACK: &str = "XTASK_CALLBACK";
/// Opens each of valgrind's error reports.
const VALGRIND_ERROR: &str = "MEMORY-ERROR";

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
    #[command(flatten)]
    nodes: Nodes,
    /// Arguments for the test binaries, such as --nocapture
    #[arg(last = true)]
    arguments: Vec<OsString>,
}

/// How to launch the tests' jobs.
#[derive(Serialize, Deserialize)]
struct Callback {
    launcher: Launcher,
    valgrind_logs: Option<PathBuf>,
}

pub(crate) fn test(workspace: &Workspace, args: &Args) -> Result<()> {
    let mut cargo = workspace.cargo("test");
    cargo.args(["--all-features", "--no-fail-fast"]);
    if args.package.is_empty() {
        cargo.arg("--workspace");
    }
    cargo.args(args.package.iter().map(|name| format!("--package={name}")));
    cargo.args(if args.heavy {
        &["--release", "--", "--ignored", "--test-threads=1"][..]
    } else {
        &["--"]
    });
    cargo.args(&args.filter).args(&args.arguments);
    // Doctests start MPI without a launcher.
    suggest(&mut cargo, ONE_MACHINE);
    if let Some(count) = args.nodes.count {
        cargo.env("COMM_TEST_NODES", count.to_string());
    }

    let mut valgrind_logs = None;
    if args.valgrind {
        if on_path("valgrind").is_none() {
            install(&[Need::Valgrind], workspace.may_install)?;
        }
        fs::remove_dir_all(workspace.results("valgrind")?)?;
        valgrind_logs = Some(workspace.results("valgrind")?);
        cargo.env("COMM_TEST_SLOWDOWN", "20");
    }
    let callback = Callback { launcher: Launcher::new(workspace, args.nodes)?, valgrind_logs };
    cargo.env("COMM_MPIRUN", env::current_exe()?).env(CALLBACK, serde_json::to_string(&callback)?);

    let tested = process::run(&mut cargo);
    callback.valgrind_logs.as_deref().map_or(Ok(()), review_valgrind_logs).and(tested)
}

/// Fails on any report: an exit status would not do, as some jobs are meant to fail.
fn review_valgrind_logs(directory: &Path) -> Result<()> {
    let (mut ranks, mut faulty) = (0, 0);
    for entry in fs::read_dir(directory)? {
        let log = fs::read_to_string(entry?.path())?;
        ranks += 1;
        if log.contains(VALGRIND_ERROR) {
            faulty += 1;
            eprint!("{log}");
        }
    }
    ensure!(ranks > 0, "no rank ran under valgrind");
    ensure!(faulty == 0, "valgrind faults {faulty} of {ranks} ranks; see {}", shown(directory));
    eprintln!("valgrind found no error in {ranks} ranks");
    Ok(())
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
    if let Some(logs) = callback.valgrind_logs {
        let suppressions = root().join("xtask/assets/valgrind.supp");
        // Valgrind reads the symbols of every library, and hwloc's plug-ins load dozens.
        suggest(&mut command, &[("HWLOC_PLUGINS_PATH", "")]);
        command.args(["valgrind", "--quiet", "--read-inline-info=no", "--num-callers=40"]).args([
            format!("--error-markers={VALGRIND_ERROR},"),
            format!("--suppressions={}", suppressions.display()),
            format!("--log-file={}/%p.log", logs.display()),
        ]);
    }
    Ok(command)
}
