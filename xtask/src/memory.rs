//! Runs tests under a memory checker, and reads its logs: an exit status would not do, as some jobs
//! are meant to fail.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use crate::install::{Need, install, on_path};
use crate::process;
use crate::settings::suggest;
use crate::workspace::{Workspace, root, shown};

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum Tool {
    Valgrind,
    AddressSanitizer,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Checker {
    tool: Tool,
    /// Gets a file from each process that the tool checks.
    logs: PathBuf,
}

impl Checker {
    pub(crate) fn new(tool: Tool, workspace: &Workspace) -> Result<Self> {
        if tool == Tool::Valgrind && on_path("valgrind").is_none() {
            install(&[Need::Valgrind], workspace.may_install)?;
        }
        let name = format!("{tool:?}").to_lowercase();
        fs::remove_dir_all(workspace.results(&name)?)?;
        Ok(Self { tool, logs: workspace.results(&name)? })
    }

    /// Opens each error report: the sanitizer's own words, which valgrind is told to imitate.
    fn marker(&self) -> String {
        format!("ERROR: {:?}", self.tool)
    }

    /// Sets up the `cargo test` that builds and runs the tests.
    pub(crate) fn prepare(&self, cargo: &mut Command) -> Result<()> {
        if self.tool == Tool::Valgrind {
            cargo.env("COMM_TEST_SLOWDOWN", "20");
            return Ok(());
        }
        // Naming the target keeps the flag away from build scripts and macros.
        let host = process::read(Command::new("rustc").arg("--print=host-tuple"))?;
        // MPI leaks, and tests ask for absurd allocations and for a floating-point trap. `atexit`
        // makes a clean process log too.
        let options = "detect_leaks=0:allocator_may_return_null=1:handle_sigfpe=0:atexit=1";
        cargo.envs([
            ("CARGO_BUILD_TARGET", host.trim()),
            ("RUSTC_BOOTSTRAP", "1"),
            ("RUSTFLAGS", "-Zsanitizer=address"),
            ("ASAN_OPTIONS", &format!("{options}:log_path='{}/log'", self.logs.display())),
            ("COMM_TEST_SLOWDOWN", "5"),
        ]);
        Ok(())
    }

    /// Adds what must come between a launcher's options and the program.
    pub(crate) fn wrap(&self, launcher: &mut Command) {
        if self.tool != Tool::Valgrind {
            return;
        }
        let suppressions = root().join("xtask/assets/valgrind.supp");
        // Valgrind reads the symbols of every library, and hwloc's plug-ins load dozens.
        suggest(launcher, &[("HWLOC_PLUGINS_PATH", "")]);
        launcher.args(["valgrind", "--quiet", "--read-inline-info=no", "--num-callers=40"]).args([
            format!("--error-markers={},", self.marker()),
            format!("--suppressions={}", suppressions.display()),
            format!("--log-file={}/%p.log", self.logs.display()),
        ]);
    }

    /// Fails on any report, and if the tool checked nothing.
    pub(crate) fn review(&self) -> Result<()> {
        let Self { tool, logs } = self;
        let (mut checked, mut faulty) = (0, 0);
        for entry in fs::read_dir(logs)? {
            let log = fs::read_to_string(entry?.path())?;
            checked += 1;
            if log.contains(&self.marker()) {
                faulty += 1;
                eprint!("{log}");
            }
        }
        ensure!(checked > 0, "no process ran under {tool:?}");
        ensure!(
            faulty == 0,
            "{tool:?} faults {faulty} of {checked} processes; see {}",
            shown(logs)
        );
        eprintln!("{tool:?} found no error in {checked} processes");
        Ok(())
    }
}
