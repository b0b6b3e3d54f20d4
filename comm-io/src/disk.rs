//! What one rank does to make files last, and how a file's failure is worded. No MPI.

use std::fmt::Display;
use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::path::Path;

use comm_core::internal::error;
use comm_core::{Error, ErrorKind, Result};

/// An error that names a file.
pub(crate) fn fault(kind: ErrorKind, path: &Path, cause: impl Display) -> Error {
    error(kind, format!("{}: {cause}", path.display()))
}

/// The system's refusal, as an error of ours.
pub(crate) trait Attempt<T> {
    /// `action` completes the sentence "cannot ...".
    fn to(self, action: &str, path: &Path) -> Result<T>;
}

impl<T> Attempt<T> for io::Result<T> {
    fn to(self, action: &str, path: &Path) -> Result<T> {
        self.map_err(|cause| fault(ErrorKind::Io, path, format_args!("cannot {action}: {cause}")))
    }
}

/// For a rank that cannot reach what rank 0 can.
pub(crate) fn not_shared(cause: Error) -> Error {
    let advice = "rank 0 can, and the path must be on a file system that all ranks share";
    error(cause.kind(), format!("{cause}; {advice}"))
}

/// Refuses folders, and devices and pipes, which cannot be replaced and may block when opened.
pub(crate) fn regular(path: &Path) -> io::Result<fs::Metadata> {
    let found = fs::metadata(path)?;
    if found.is_file() {
        return Ok(found);
    }
    Err(io::Error::other(if found.is_dir() { "it is a folder" } else { "it is no regular file" }))
}

/// `None` in place of "no such file".
pub(crate) fn if_present<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// Sixteen hexadecimal digits that no other file's name has, on any node.
pub(crate) fn unique() -> String {
    format!("{:016x}", RandomState::new().hash_one(std::process::id()))
}

/// The folder that holds `path`.
pub(crate) fn parent(path: &Path) -> &Path {
    path.parent().filter(|it| !it.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Makes the names in a folder survive a loss of power, where the file system has a way.
pub(crate) fn sync_folder(folder: &Path) -> io::Result<()> {
    use io::ErrorKind::{InvalidInput, Unsupported};
    match File::open(folder)?.sync_all() {
        Err(cause) if matches!(cause.kind(), InvalidInput | Unsupported) => Ok(()),
        other => other,
    }
}
