//! Facts about the MPI library that the program is linked with.

use crate::sys;

/// The family of an MPI library.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Vendor {
    /// Open MPI.
    OpenMpi,
    /// MPICH, or a library derived from it that says so.
    Mpich,
    /// Any other; see [`library_version`].
    Other,
}

/// The family of the MPI library. Works before MPI starts.
pub fn vendor() -> Vendor {
    let version = library_version();
    if version.contains("Open MPI") {
        Vendor::OpenMpi
    } else if version.contains("MPICH") {
        Vendor::Mpich
    } else {
        Vendor::Other
    }
}

/// The first line of what the MPI library says about itself. Works before MPI starts.
pub fn library_version() -> String {
    let text = sys::library_version();
    text.lines().next().unwrap_or_default().split_whitespace().collect::<Vec<_>>().join(" ")
}

/// The version of the MPI standard that the library implements, such as `(3, 1)`.
pub fn standard_version() -> (u32, u32) {
    sys::standard_version()
}

/// Seconds since this process first asked, on a clock that never runs backwards.
///
/// Unlike `MPI_Wtime`, it works on any thread, and before and after MPI runs.
pub fn wall_time() -> f64 {
    static START: std::sync::LazyLock<std::time::Instant> =
        std::sync::LazyLock::new(std::time::Instant::now);
    START.elapsed().as_secs_f64()
}
