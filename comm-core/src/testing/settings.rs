//! Environment variables that make a launcher fit for tests on one machine.
//!
//! Each MPI ignores the other's. `xtask`, which builds without MPI, includes this file by path.

use std::env;
use std::process::Command;

/// Lets any user start any number of ranks.
pub(crate) const PERMISSIONS: &[(&str, &str)] = &[
    ("OMPI_ALLOW_RUN_AS_ROOT", "1"),
    ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"),
    ("OMPI_MCA_rmaps_base_oversubscribe", "1"),
    ("PRTE_MCA_rmaps_default_mapping_policy", ":oversubscribe"),
];

/// Lets ranks, and jobs that run side by side, take turns on the cores.
pub(crate) const SHARED_CORES: &[(&str, &str)] = &[
    ("OMPI_MCA_hwloc_base_binding_policy", "none"),
    ("PRTE_MCA_hwloc_default_binding_policy", "none"),
    ("OMPI_MCA_mpi_yield_when_idle", "1"),
    ("MPIR_CVAR_CH4_PROGRESS_THROTTLE", "1"),
    ("MPIR_CVAR_CH4_PROGRESS_THROTTLE_NO_PROGRESS_COUNT", "1"),
];

const LOOPBACK: &str = if cfg!(target_os = "linux") { "lo" } else { "lo0" };

/// Keeps traffic on shared memory and loopback, which also spares the search for networks.
pub(crate) const ONE_MACHINE: &[(&str, &str)] = &[
    ("OMPI_MCA_pml", "ob1"),
    // Open MPI 5 calls it `sm`, and still knows the old name.
    ("OMPI_MCA_btl", "self,vader"),
    ("OMPI_MCA_osc", "sm"),
    // Open MPI 4 otherwise starts a daemon for a lone rank, and sleeps twice when a job aborts.
    ("OMPI_MCA_ess_singleton_isolated", "1"),
    ("OMPI_MCA_odls_base_sigkill_timeout", "0"),
    ("HYDRA_IFACE", LOOPBACK),
    ("UCX_TLS", "self,sm"),
    ("FI_TCP_IFACE", LOOPBACK),
    ("FI_SOCKETS_IFACE", LOOPBACK),
];

/// Where Open MPI 4 and 5 keep a job's sockets and files.
pub(crate) const SESSION_DIRECTORIES: [&str; 2] =
    ["OMPI_MCA_orte_tmpdir_base", "PRTE_MCA_prte_tmpdir_base"];

/// How the names start by which launchers recognise a batch system, and learn its hosts.
const BATCH_PREFIXES: [&str; 12] = [
    "SLURM",
    "PBS_",
    "LSB_",
    "LSF_",
    "SGE_",
    "PE_HOSTFILE",
    "LOADL",
    "COBALT_",
    "FLUX_",
    // Inside an allocation, these tell MPICH's launcher and Intel's to start ranks with `srun`.
    "HYDRA_BOOTSTRAP",
    "HYDRA_LAUNCHER_EXTRA_ARGS",
    "I_MPI_HYDRA_BOOTSTRAP",
];

/// Keeps `command` from seeing a batch allocation, over whose nodes a launcher would spread ranks.
pub(crate) fn hide_allocation(command: &mut Command) {
    for (name, _) in env::vars_os() {
        if BATCH_PREFIXES.iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
            command.env_remove(name);
        }
    }
}

/// Gives `command` each of `settings` that the user has not set.
pub(crate) fn suggest(command: &mut Command, settings: &[(&str, &str)]) {
    command.envs(settings.iter().copied().filter(|(name, _)| env::var_os(name).is_none()));
}
