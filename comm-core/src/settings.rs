//! What the environment tells this rank: the `COMM_*` variables, and the launcher's own.

use std::env;
use std::time::Duration;

use crate::error::{ErrorKind, Result, error};
use crate::library::library_version;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Settings {
    pub(crate) timeout: Option<Duration>,
    pub(crate) shared_memory: bool,
}

impl Settings {
    pub(crate) fn read() -> Result<Self> {
        let timeout = variable("COMM_TIMEOUT", "a number of seconds, or 0 for none", |text| {
            Duration::try_from_secs_f64(text.parse().ok()?).ok()
        })?;
        let shared_memory = variable("COMM_SHARED_MEMORY", "0 or 1", |text| match text {
            "0" => Some(false),
            "1" => Some(true),
            _ => None,
        })?;
        Ok(Self {
            timeout: timeout.filter(|timeout| !timeout.is_zero()),
            shared_memory: shared_memory.unwrap_or(true),
        })
    }
}

/// An empty variable counts as unset, as in `COMM_TIMEOUT= program`.
fn variable<T>(name: &str, wanted: &str, parse: fn(&str) -> Option<T>) -> Result<Option<T>> {
    let value = env::var_os(name).unwrap_or_default();
    let text = value.to_string_lossy();
    if text.trim().is_empty() {
        return Ok(None);
    }
    let malformed = || error(ErrorKind::Environment, format!("{name} is {text:?}, not {wanted}"));
    parse(text.trim()).map(Some).ok_or_else(malformed)
}

/// Refuses a world of one rank when a launcher says that it started several. That is what another
/// MPI's launcher does: every process runs alone and nothing complains.
pub(crate) fn check_launcher(world_size: usize) -> Result<()> {
    // Slurm's count is last: `mpirun` inside an allocation starts its own daemons as a Slurm step.
    let claim = ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"]
        .into_iter()
        .find_map(|name| Some((name, env::var(name).ok()?.parse::<usize>().ok()?)));
    match claim {
        Some((name, started)) if world_size == 1 && started > 1 => Err(error(
            ErrorKind::Environment,
            format!(
                "the launcher started {started} processes ({name}), but MPI sees a world of 1; \
                 use the launcher that belongs to this program's MPI: {}",
                library_version()
            ),
        )),
        _ => Ok(()),
    }
}
